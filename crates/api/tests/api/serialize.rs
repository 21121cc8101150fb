use pjrt_cpu::{ErrorKind, Program};

use crate::{UPDATE, assert_updates, backend, backend_with, update};

#[test]
fn every_format_version_still_loads() {
    let executable = backend().load(include_bytes!("fixtures/version-1.bin")).unwrap();
    assert_eq!(executable.program().metadata(), b"kept");
    assert_updates(&executable);
}

/// Both fixtures give a broadcast of their second argument, and its sum with the first, which has two shards.
#[test]
fn a_stored_executable_keeps_the_shardings_that_its_client_knows() {
    let first = &include_bytes!("fixtures/version-1-sharded.bin")[..];
    let second = &include_bytes!("fixtures/version-2-sharded.bin")[..];
    let again = backend().load(first).unwrap().serialize().unwrap();
    for (bytes, length) in [(first, 4), (second, 2), (&again, 4)] {
        let results = backend().load(bytes).unwrap().run([&[1f32, 2.0][..], &[10.0], &[3.0, 4.0], &[10.0]]).unwrap();
        let values: Vec<&[f32]> = results.iter().map(|result| result.as_slice().unwrap()).collect();
        assert_eq!(values, [&[10.0; 4][..length], &[11.0, 12.0], &[10.0; 4][..length], &[13.0, 14.0]]);
    }
}

#[test]
fn a_stored_executable_loads_though_its_accuracy_cannot_be_had() {
    let loaded = backend().load(include_bytes!("fixtures/version-1-accuracy.bin")).unwrap();
    assert_eq!(loaded.run([&[0f64; 2]]).unwrap()[0].bytes(), [1f64.to_ne_bytes(); 2].concat());
    let again = backend().load(&loaded.serialize().unwrap()).unwrap();
    assert_eq!(again.run([&[0f64; 2]]).unwrap()[0].bytes(), [1f64.to_ne_bytes(); 2].concat());
}

#[test]
fn a_built_program_survives_with_its_donation() {
    let module = Program::detect(UPDATE).to_module().unwrap();
    let loaded = backend().load(&backend().compile(module).unwrap().serialize().unwrap()).unwrap();
    assert!(loaded.parameters()[0].is_donated);
    assert_updates(&loaded);
}

#[test]
fn flushing_is_part_of_the_executable() {
    let flushing = backend_with(|options| options.flush_to_zero = true).compile(Program::detect(UPDATE)).unwrap();
    let loaded = backend().load(&flushing.serialize().unwrap()).unwrap();
    assert_eq!(loaded.run([&[f32::from_bits(1); 4], &[1.0; 4]]).unwrap()[0].bytes(), [0; 16]);
}

#[test]
fn any_truncation_or_change_is_refused() {
    let (backend, bytes) = (backend(), update().serialize().unwrap());
    for position in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[position] ^= 1;
        for damaged in [&changed[..], &bytes[..position]] {
            assert_eq!(backend.load(damaged).unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
    }
}
