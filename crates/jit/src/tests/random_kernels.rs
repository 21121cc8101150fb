//! Random kernels give the interpreter's bits, and stay inside their buffers.

use pjrt_cpu_kernel_ir::{Kernel, Memory, verify};

use super::Backend;
use super::generator::{Case, generate};
use super::guarded::Guarded;
use super::interpreter::interpret;

fn is_same(memory: Memory, a: &[u8], b: &[u8]) -> bool {
    let is_nan = |bytes: &[u8]| match memory {
        Memory::F32 => f32::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        Memory::F64 => f64::from_le_bytes(bytes.try_into().unwrap()).is_nan(),
        _ => false,
    };
    a == b || (is_nan(a) && is_nan(b))
}

fn check(seed: u64, backend: Backend) {
    let Case { kernel, buffers, begin, end } = generate(seed);
    let mut expected: Vec<_> = buffers.iter().map(|(_, bytes)| bytes.clone()).collect();
    interpret(&kernel, &mut expected, begin, end);

    let mut rng = fastrand::Rng::with_seed(seed);
    let guarded: Vec<_> = buffers.iter().map(|(_, bytes)| Guarded::new(bytes, rng.u8(..3) != 0)).collect();
    let pointers: Vec<_> = guarded.iter().map(|buffer| buffer.start).collect();
    let code = backend.compile(&kernel);
    // SAFETY: the interpreter has shown that the kernel stays inside buffers of these sizes.
    unsafe { code.entry(0)(pointers.as_ptr(), begin, end) };

    for (number, ((memory, _), (actual, expected))) in buffers.iter().zip(guarded.iter().zip(&expected)).enumerate() {
        for (at, (actual, expected)) in
            actual.bytes().chunks(memory.size()).zip(expected.chunks(memory.size())).enumerate()
        {
            assert!(
                is_same(*memory, actual, expected),
                "{backend:?}, seed {seed}: element {at} of buffer {number} is {actual:02x?} and not {expected:02x?}"
            );
        }
    }
}

/// `PJRT_RUST_CPU_TEST_SEEDS=FIRST..END` asks for other kernels than the first `count`.
fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("PJRT_RUST_CPU_TEST_SEEDS").map_or(0..count, |text| {
        let (first, end) = text.split_once("..").expect("a range");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
fn kernels_verify_and_survive_printing_and_parsing() {
    for seed in seeds(300) {
        let kernel = generate(seed).kernel;
        assert_eq!(verify(&kernel), Ok(()), "seed {seed}");
        let text = kernel.to_string();
        let parsed: Kernel = text.parse().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(parsed == kernel && parsed.to_string() == text, "seed {seed}:\n{text}");
    }
}

#[test]
fn cranelift_agrees_with_the_interpreter() {
    seeds(300).for_each(|seed| check(seed, if seed % 4 == 0 { Backend::Baseline } else { Backend::Cranelift }));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn emitter_agrees_with_the_interpreter() {
    for backend in Backend::available().into_iter().filter(|backend| matches!(backend, Backend::Emitter(..))) {
        seeds(300).for_each(|seed| check(seed, backend));
    }
}
