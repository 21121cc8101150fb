//! Runs a program and compares it with the reference evaluator.

use std::sync::Arc;

use pjrt_cpu_ffi::UserData;
use pjrt_cpu_ir::{Computation, Donation, Literal};
use pjrt_cpu_kernels::base::Threads;
use pjrt_cpu_runtime::{Memory, Options, Program};

pub fn on_threads(count: usize) -> Options {
    Options { threads: Arc::new(Threads::new(count)), ..Options::default() }
}

pub fn compile(fused: &Computation, donations: &[Donation], options: &Options) -> pjrt_cpu::Result<Program> {
    pjrt_cpu::compile_fused(fused, donations, options, true)
}

pub fn arguments(computation: &Computation) -> Vec<Literal> {
    let mut random = fastrand::Rng::with_seed(7);
    computation.parameter_shapes().map(|shape| Literal::from_bits_fn(shape.clone(), |_| random.u128(..5))).collect()
}

pub fn bytes(literals: &[Literal]) -> Vec<&[u8]> {
    literals.iter().map(Literal::bytes).collect()
}

fn guarded_copy(bytes: &[u8]) -> Memory {
    let mut memory = Memory::guarded(bytes.len()).unwrap();
    memory.copy_from_slice(bytes);
    memory
}

/// Runs the program with its donors in place and not, and checks its results and that it spares the other arguments.
pub fn check(computation: &Computation, donations: &[Donation], options: &Options) -> Program {
    let program = compile(computation, donations, options).unwrap();
    let given = arguments(computation);
    let expected = pjrt_cpu_eval::evaluate(computation, &given).unwrap();
    for in_place in [false, true] {
        let inputs: Vec<Memory> = given.iter().map(|argument| guarded_copy(argument.bytes())).collect();
        let fresh: Vec<Memory> = expected.iter().map(|result| Memory::guarded(result.bytes().len()).unwrap()).collect();
        let donors: Vec<_> = (0..fresh.len()).map(|result| program.donor(result).filter(|_| in_place)).collect();
        let outputs: Vec<&Memory> =
            donors.iter().zip(&fresh).map(|(donor, own)| donor.map_or(own, |donor| &inputs[donor])).collect();
        let arguments: Vec<_> = inputs.iter().map(|input| input.address().cast_const()).collect();
        let results: Vec<_> = outputs.iter().map(|output| output.address()).collect();
        // SAFETY: each array is memory of its own, except for a result that is its donor.
        unsafe { program.run(&arguments, &results, &UserData::default(), None) }.unwrap();

        let context = || format!("in place: {in_place}, {donations:?}\n{computation}\n{}", program.explain());
        for (index, (output, expected)) in outputs.iter().zip(&expected).enumerate() {
            assert!(output[..] == *expected.bytes(), "result {index} is wrong; {}", context());
        }
        for (index, (input, given)) in inputs.iter().zip(&given).enumerate() {
            let is_intact = donors.contains(&Some(index)) || input[..] == *given.bytes();
            assert!(is_intact, "argument {index} has changed; {}", context());
        }
    }
    program
}
