//! Loads and runs serialized executables. An input is one without its checksum, which no mutation would get right.
#![no_main]

use pjrt_cpu_fuzz::{accepted, backend, run_if_small};
use sha2::{Digest, Sha256};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(executable) = accepted(backend().load(&[bytes, &Sha256::digest(bytes)].concat())) {
        run_if_small(&executable);
    }
});
