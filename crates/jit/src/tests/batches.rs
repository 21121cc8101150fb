//! Batches of kernels.

use pjrt_cpu_kernel_ir::{Address, Builder, IndexOp, Kernel, Memory, Type};
use pjrt_cpu_kernels_base::{Context, Isa, Threads};

use super::{apply, compile_batch, elementwise};
use crate::Code;

/// Adds `y` to `x` so many times.
fn additions(count: usize) -> Kernel {
    elementwise(Memory::I32, |b, x, y| (0..count).fold(x, |sum, _| b.add(sum, y)))
}

#[test]
fn equal_kernels_share_their_code() {
    let code = compile_batch(&[&additions(1), &additions(2), &additions(1)], Isa::best()).unwrap();
    assert_eq!(code.entry(0) as usize, code.entry(2) as usize);
    assert_eq!([0, 1, 2].map(|kernel| apply(&code, kernel, &[5], &[10])[0]), [15, 25, 15]);
}

#[test]
fn a_large_batch_keeps_its_order_on_several_threads() {
    let kernels: Vec<_> = (0..80).map(additions).collect();
    let context = Context { isa: Isa::best(), threads: &Threads::new(3) };
    let code = Code::compile(&kernels.iter().collect::<Vec<_>>(), context).unwrap();
    for count in 0..kernels.len() {
        assert_eq!(apply(&code, count, &[1; 37], &[2; 37]), [1 + 2 * count as i32; 37]);
    }
}

#[test]
fn an_empty_batch_has_no_code() {
    assert!(compile_batch(&[], Isa::best()).unwrap().bytes().is_empty());
}

#[test]
fn a_frame_that_could_overflow_the_stack_is_refused() {
    let mut b = Builder::new();
    let (pointer, zero) = (b.index(IndexOp::Local(usize::MAX)), b.int(Type::I32, 0));
    b.store(Address { memory: Memory::I32, pointer, index: None, offset: 0, stride: 0 }, zero, None);
    let kernel = b.finish(0);
    for isa in Isa::available() {
        assert!(compile_batch(&[&kernel], isa).unwrap_err().to_string().contains("bytes of stack"));
    }
}

#[test]
fn code_cannot_be_written() {
    let code = compile_batch(&[&additions(1)], Isa::best()).unwrap();
    assert_eq!(region::query(code.bytes().as_ptr()).unwrap().protection(), region::Protection::READ_EXECUTE);
}

#[test]
fn a_loop_may_carry_far_more_values_than_there_are_registers() {
    const COUNT: usize = 3000;
    let mut b = Builder::new();
    let pointer = b.index(IndexOp::Buffer(2));
    let at = |k: usize| Address { memory: Memory::F64, pointer, index: None, offset: k as i64, stride: 0 };
    let initial: Vec<_> = (0..COUNT).map(|k| b.load(at(k), None)).collect();
    let vars: Vec<_> = initial.into_iter().map(|value| b.var(value)).collect();
    let counter = b.begin_for();
    let state: Vec<_> = vars.iter().map(|&var| b.get(var)).collect();
    for (k, &var) in vars.iter().enumerate() {
        let next = if k % 3 == 0 { state[(k + 3) % COUNT] } else { b.sub(state[k], state[7 * k % COUNT]) };
        b.set(var, next);
    }
    let [start, end] = [0, 5].map(|bound| b.index_const(bound));
    b.end_for(counter, start, end);
    for (k, &var) in vars.iter().enumerate() {
        let last = b.get(var);
        b.store(at(k), last, None);
    }
    let kernel = b.finish(0);

    let start: Vec<f64> = (0..COUNT).map(|k| (k * k) as f64).collect();
    let expected = (0..5).fold(start.clone(), |x, _| {
        (0..COUNT).map(|k| if k % 3 == 0 { x[(k + 3) % COUNT] } else { x[k] - x[7 * k % COUNT] }).collect()
    });
    for isa in Isa::available() {
        assert_eq!(apply(&compile_batch(&[&kernel], isa).unwrap(), 0, &start, &start), expected);
    }
}
