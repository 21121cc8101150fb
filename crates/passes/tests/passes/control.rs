//! Rewrites of loops and cases.

use pjrt_cpu_ir::ElementType::{BF16, F32, S8, S32, U8};
use pjrt_cpu_ir::{BinaryOp, Builder, Computation, Direction, Instruction, Op, Shape, UnaryOp, Value, Values};
use pjrt_cpu_passes::{Options, optimize};

use crate::{assert_leaves, operations, optimized, parameter, program, region};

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
fn the_widening_of_weights_stays_only_where_the_dot_does_it() {
    for (rows, outside) in [(2, &["while"][..]), (17, &["convert", "while"])] {
        let before = program(|b| {
            let state = [parameter(b, BF16, &[rows, 1024]), parameter(b, S8, &[1024, 1024])];
            let body = |b: &mut Builder, state: &[Value]| {
                let weights = b.convert(state[2], BF16);
                vec![b.matmul(state[1], weights), state[2]]
            };
            repeat(b, 100, &state, body)[0]
        });
        assert_eq!(operations(&optimize(&before, &Options::default()).unwrap()), outside);
    }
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
            let term = b.select(is_negative, zero, state[1]);
            vec![b.add(state[1], term)]
        };
        repeat(b, 100, &[total], body)[0]
    });
    assert_eq!(operations(&the_loop(&after).regions[1]), ["add", "add"]);
}

/// The row of a table that the counter names.
fn row(b: &mut Builder, table: Value, counter: Value) -> Value {
    let (zero, width) = (b.splat_like(counter, 0), b.shape(table).dims[1]);
    let row = b.dynamic_slice(table, &[counter, zero], &[1, width]);
    b.reshape(row, &[width])
}

#[test]
fn a_loop_that_only_maps_rows_vanishes() {
    assert_leaves(&["exponential"], |b| {
        let state = [parameter(b, F32, &[100, 3]), parameter(b, F32, &[100, 3])];
        let body = |b: &mut Builder, state: &[Value]| {
            let (input, zero) = (row(b, state[1], state[0]), b.splat_like(state[0], 0));
            let output = b.unary(UnaryOp::Exp, input);
            let output = b.reshape(output, &[1, 3]);
            vec![state[1], b.dynamic_update_slice(state[2], output, &[state[0], zero])]
        };
        repeat(b, 100, &state, body)[1]
    });
}

#[test]
fn a_total_leaves_a_loop_only_if_its_order_cannot_matter() {
    type Body = fn(&mut Builder, &[Value]) -> Vec<Value>;
    fn join(b: &mut Builder, state: &[Value], op: BinaryOp) -> Vec<Value> {
        let term = row(b, state[1], state[0]);
        vec![state[1], b.binary(op, state[2], term)]
    }
    let [sum, largest]: [Body; 2] =
        [|b, state| join(b, state, BinaryOp::Add), |b, state| join(b, state, BinaryOp::Maximum)];
    for (element, body, left) in
        [(S32, sum, &["reduce", "add"][..]), (F32, largest, &["reduce", "maximum"]), (F32, sum, &["while"])]
    {
        assert_leaves(left, |b| {
            let state = [parameter(b, element, &[100, 3]), parameter(b, element, &[3])];
            repeat(b, 100, &state, body)[1]
        });
    }
}

#[test]
fn the_products_of_a_recurrences_inputs_become_one() {
    let after = optimized(|b| {
        let state = [parameter(b, F32, &[50, 32]), parameter(b, F32, &[32, 5]), parameter(b, F32, &[5])];
        let body = |b: &mut Builder, state: &[Value]| {
            let input = row(b, state[1], state[0]);
            let forcing = b.matmul(input, state[2]);
            vec![state[1], state[2], b.sub(forcing, state[3])]
        };
        repeat(b, 50, &state, body)[2]
    });
    assert_eq!(operations(&after), ["dot_general", "while"]);
    assert!(!operations(&the_loop(&after).regions[1]).contains(&"dot_general"), "{after}");
}

#[test]
fn a_second_counter_still_wraps() {
    let after = optimized(|b| {
        let state = [b.splat(&Shape::scalar(U8), 250), b.splat(&Shape::scalar(S32), 0), parameter(b, S32, &[])];
        let body = |b: &mut Builder, state: &[Value]| {
            let (step, wide) = (b.splat_like(state[1], 7), b.convert(state[1], S32));
            vec![b.add(state[1], step), b.add(state[2], state[0]), b.add(state[3], wide)]
        };
        let ends = repeat(b, 200, &state, body);
        let (wrapped, totals) = (b.convert(ends[0], S32), b.add(ends[1], ends[2]));
        b.add(wrapped, totals)
    });
    assert!(operations(&after).contains(&"while"), "{after}");
}

#[test]
fn work_stays_in_a_loop_if_all_trips_would_take_much_memory() {
    let before = crate::program(|b| {
        let state = [parameter(b, F32, &[5000, 1]), parameter(b, F32, &[5000]), parameter(b, F32, &[])];
        let body = |b: &mut Builder, state: &[Value]| {
            let point = row(b, state[1], state[0]);
            let (point, start) = (b.broadcast(point, &[5000], &[0]), b.splat_like(state[3], 0));
            let products = b.mul(point, state[2]);
            let term = b.reduce(BinaryOp::Add, products, start, &[0]);
            vec![state[1], state[2], b.binary(BinaryOp::Maximum, state[3], term)]
        };
        repeat(b, 5000, &state, body)[2]
    });
    assert_eq!(operations(&crate::optimize(&before, &crate::Options::default()).unwrap()), ["while"]);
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
