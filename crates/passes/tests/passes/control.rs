//! Rewrites of loops and cases.

use pjrt_cpu_ir::ElementType::{F32, S32};
use pjrt_cpu_ir::{Builder, Computation, Direction, Instruction, Op, Shape, UnaryOp, Value, Values};

use crate::{assert_leaves, operations, optimized, parameter, region};

/// Runs `body` on the state so many times. It gets the counter and then the state, and gives the state.
fn repeat(b: &mut Builder, trips: i32, state: &[Value], body: fn(&mut Builder, &[Value]) -> Vec<Value>) -> Values {
    let operands = [&[b.splat(&Shape::scalar(S32), 0)], state].concat();
    let shapes: Vec<_> = operands.iter().map(|&value| b.shape(value).clone()).collect();
    let condition = region(&shapes, |b, state| {
        let end = b.splat_like(state[0], trips);
        vec![b.compare(Direction::Lt, state[0], end)]
    });
    let body = region(&shapes, |b, state| {
        let one = b.splat_like(state[0], 1);
        [vec![b.add(state[0], one)], body(b, state)].concat()
    });
    b.push_inferred(Op::While, &operands, vec![condition, body], &[])[1..].into()
}

fn the_loop(computation: &Computation) -> &Instruction {
    computation.instructions().iter().find(|node| node.op == Op::While).expect("the loop stays")
}

#[test]
fn only_a_short_loop_is_unrolled() {
    for (trips, left) in [(0, &[][..]), (2, &["add", "add"]), (100, &["while"])] {
        assert_leaves(left, |b| {
            let x = parameter(b, F32, &[4]);
            repeat(b, trips, &[x], |b, state| vec![b.add(state[1], state[1])])[0]
        });
    }
}

#[test]
fn invariant_work_leaves_a_loop() {
    let after = optimized(|b| {
        let state = [parameter(b, F32, &[4]), parameter(b, F32, &[4])];
        let body = |b: &mut Builder, state: &[Value]| {
            let step = b.unary(UnaryOp::Exp, state[2]);
            vec![b.add(state[1], step), state[2]]
        };
        repeat(b, 100, &state, body)[0]
    });
    assert_eq!(operations(&after), ["exponential", "while"]);
    assert_eq!(operations(&the_loop(&after).regions[1]), ["add", "add"]);
}

#[test]
fn state_that_nothing_reads_goes() {
    let after = optimized(|b| {
        let state = [parameter(b, F32, &[4]), parameter(b, F32, &[4])];
        repeat(b, 100, &state, |b, state| vec![b.add(state[1], state[1]), b.mul(state[1], state[2])])[0]
    });
    assert_eq!(the_loop(&after).operands.len(), 2);
}

#[test]
fn the_range_of_a_counter_decides_comparisons() {
    let after = optimized(|b| {
        let total = parameter(b, S32, &[]);
        let body = |b: &mut Builder, state: &[Value]| {
            let zero = b.splat_like(state[0], 0);
            let is_negative = b.compare(Direction::Lt, state[0], zero);
            let term = b.select(is_negative, zero, state[0]);
            vec![b.add(state[1], term)]
        };
        repeat(b, 100, &[total], body)[0]
    });
    assert_eq!(operations(&the_loop(&after).regions[1]), ["add", "add"]);
}

#[test]
fn a_case_is_picked_if_known_and_selected_if_tiny() {
    for (known, size, left) in [
        (Some(0), 100, &["negate"][..]),
        (Some(-1), 100, &["abs"]),
        (None, 2, &["abs", "compare", "negate", "select"]),
        (None, 100, &["case"]),
    ] {
        assert_leaves(left, |b| {
            let index = match known {
                Some(index) => b.splat(&Shape::scalar(S32), index),
                None => parameter(b, S32, &[]),
            };
            let x = parameter(b, F32, &[size]);
            let branch = |op| region(&[Shape::new(F32, &[size])], |b, x| vec![b.unary(op, x[0])]);
            b.push_inferred(Op::Case, &[index, x], vec![branch(UnaryOp::Negate), branch(UnaryOp::Abs)], &[])[0]
        });
    }
}
