//! Reads, compiles and runs StableHLO bytecode.
#![no_main]

use pjrt_cpu::{Format, Program};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pjrt_cpu_fuzz::exercise(&Program::new(Format::StableHloBytecode, bytes)));
