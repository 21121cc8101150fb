//! That each kind of program gets the form that is meant for it. The answers are checked in `tests/`.

use std::sync::Arc;

use pjrt_cpu_codegen::{fuse, lower};
use pjrt_cpu_ir::{BinaryOp, Builder, Computation, Direction, ElementType, FusionKind, Op, Shape, UnaryOp, Value};

fn floats(dims: &[usize]) -> Shape {
    Shape::new(ElementType::F32, dims)
}

/// The instructions that compute, after fusion.
fn fused(computation: &Computation) -> Vec<Op> {
    let fused = fuse(computation).unwrap();
    for instruction in fused.instructions() {
        if let Op::Fusion(kind) = instruction.op {
            lower(kind, &instruction.regions[0]).unwrap();
        }
    }
    let ops = fused.instructions().iter().map(|instruction| instruction.op.clone());
    ops.filter(|op| !matches!(op, Op::Parameter(_) | Op::Constant(_))).collect()
}

fn row_sums(b: &mut Builder, x: Value) -> Value {
    let (dims, zero) = (b.shape(x).dims.clone(), b.splat(&floats(&[]), 0));
    let sums = b.reduce(BinaryOp::Add, x, zero, &[1]);
    b.broadcast(sums, &dims, &[0])
}

fn normalized(dims: &[usize]) -> Computation {
    let mut b = Builder::new();
    let x = b.parameter(floats(dims));
    let powers = b.unary(UnaryOp::Exp, x);
    let sums = row_sums(&mut b, powers);
    let shares = b.binary(BinaryOp::Divide, powers, sums);
    b.finish(&[shares]).unwrap()
}

/// A hundred trips of a function of one array.
fn repeated(dims: &[usize], step: impl Fn(&mut Builder, Value) -> Value) -> Computation {
    let on_state = |results: &dyn Fn(&mut Builder, Value, Value) -> Vec<Value>| {
        let mut b = Builder::new();
        let (counter, x) = (b.parameter(Shape::scalar(ElementType::S32)), b.parameter(floats(dims)));
        let results = results(&mut b, counter, x);
        b.finish(&results).unwrap()
    };
    let condition = Arc::new(on_state(&|b, counter, _| {
        let limit = b.splat_like(counter, 100);
        vec![b.compare(Direction::Lt, counter, limit)]
    }));
    let body = Arc::new(on_state(&|b, counter, x| {
        let one = b.splat_like(counter, 1);
        vec![b.binary(BinaryOp::Add, counter, one), step(b, x)]
    }));
    on_state(&|b, counter, x| {
        b.push_inferred(Op::While, &[counter, x], vec![condition.clone(), body.clone()], &[]).to_vec()
    })
}

#[test]
fn results_that_share_costly_work_come_from_one_loop() {
    let mut b = Builder::new();
    let x = b.parameter(floats(&[1000]));
    let shared = b.unary(UnaryOp::Exp, x);
    let results = [b.binary(BinaryOp::Add, shared, x), b.binary(BinaryOp::Multiply, shared, x)];
    assert_eq!(fused(&b.finish(&results).unwrap()), [Op::Fusion(FusionKind::Loop)]);
}

#[test]
fn only_a_large_row_program_runs_in_tiles() {
    assert!(matches!(&fused(&normalized(&[1024, 512]))[..], [Op::RowTiles(tiles)] if tiles.count == 128));
    assert_eq!(fused(&normalized(&[32, 512])), vec![Op::Fusion(FusionKind::Loop); 2]);
}

#[test]
fn a_tile_makes_nothing_as_long_as_all_rows() {
    let mut b = Builder::new();
    let (x, zero) = (b.parameter(floats(&[5000, 1024])), b.splat(&floats(&[]), 0));
    let sums = b.reduce(BinaryOp::Add, x, zero, &[1]);
    let (length, rows) = (b.splat_like(sums, 1000), b.iota(floats(&[5000]), 0));
    let means = b.binary(BinaryOp::Divide, sums, length);
    let shifts = b.binary(BinaryOp::Add, means, rows);
    let shifts = b.broadcast(shifts, &[5000, 1024], &[0]);
    let centred = b.binary(BinaryOp::Subtract, x, shifts);
    let fused = fuse(&b.finish(&[centred]).unwrap()).unwrap();
    let tile = &fused.definition(fused.results()[0]).regions[0];
    let made = tile.instructions().iter().filter(|instruction| matches!(instruction.op, Op::Fusion(_)));
    assert_eq!(made.map(|fusion| fusion.shape().dims[0]).max(), Some(4));
}

#[test]
fn a_loop_on_a_few_elements_is_one_scalar_function() {
    assert_eq!(fused(&repeated(&[1, 3], row_sums)), [Op::Fusion(FusionKind::Scalar)]);
}

#[test]
fn a_loop_on_many_independent_rows_is_one_vector_function() {
    assert_eq!(fused(&repeated(&[1000, 3], row_sums)), [Op::Fusion(FusionKind::Loop)]);
}

/// The values in the code of a loop that adds each row of a table to the row before.
fn code_size_of_scan(trips: usize, members: usize) -> usize {
    let shapes = [Shape::scalar(ElementType::S32), floats(&[1, members]), floats(&[trips, members])];
    let on_state = |results: &dyn Fn(&mut Builder, [Value; 3]) -> Vec<Value>| {
        let mut b = Builder::new();
        let state = shapes.clone().map(|shape| b.parameter(shape));
        let results = results(&mut b, state);
        Arc::new(b.finish(&results).unwrap())
    };
    let condition = on_state(&|b, [counter, ..]| {
        let limit = b.splat_like(counter, trips as i64);
        vec![b.compare(Direction::Lt, counter, limit)]
    });
    let body = on_state(&|b, [counter, total, table]| {
        let [zero, one] = [0, 1].map(|number| b.splat_like(counter, number));
        let row = b.dynamic_slice(table, &[counter, zero], &[1, members]);
        let total = b.add(total, row);
        vec![b.add(counter, one), total, b.dynamic_update_slice(table, total, &[counter, zero])]
    });
    let scan =
        on_state(&|b, state| b.push_inferred(Op::While, &state, vec![condition.clone(), body.clone()], &[]).to_vec());
    let fused = fuse(&scan).unwrap();
    let native = fused.definition(fused.results()[0]);
    let Op::Fusion(kind) = native.op else { panic!("the loop is not one function") };
    lower(kind, &native.regions[0]).unwrap().stages[0].kernel.value_types.len()
}

#[test]
fn a_short_scan_leaves_its_rows_in_memory_as_a_long_one_does() {
    for members in [1, 200] {
        assert_eq!(code_size_of_scan(50, members), code_size_of_scan(500, members));
    }
}

#[test]
fn a_shallow_dot_and_a_short_scan_are_generated_code() {
    let mut b = Builder::new();
    let (points, weights) = (b.parameter(floats(&[5000, 3])), b.parameter(floats(&[3, 4])));
    let product = b.matmul(points, weights);
    let scan = Op::Scan { axis: 1, reverse: false, combine: BinaryOp::Add };
    let totals = b.push(scan, &[product], floats(&[5000, 4]));
    let result = b.unary(UnaryOp::Tanh, totals);
    let ops = fused(&b.finish(&[result]).unwrap());
    assert!(ops.iter().all(|op| *op == Op::Fusion(FusionKind::Loop)), "{ops:?}");
}

#[test]
fn independent_loops_run_side_by_side() {
    let flipped = |b: &mut Builder, x| b.push(Op::Reverse([0].into_iter().collect()), &[x], floats(&[2000]));
    let (one, mut b) = (repeated(&[2000], flipped), Builder::new());
    let mut results = Vec::new();
    for _ in 0..2 {
        let arguments: Vec<Value> = one.parameter_shapes().map(|shape| b.parameter(shape.clone())).collect();
        results.extend(b.inline(&one, &arguments));
    }
    let ops = fuse(&b.finish(&results).unwrap()).unwrap().instructions().to_vec();
    assert_eq!(ops.last().map(|last| &last.op), Some(&Op::Fusion(FusionKind::SideBySide)));
}

#[test]
fn a_loop_that_mixes_its_rows_stays_a_loop_of_thunks() {
    let flipped = |b: &mut Builder, x| b.push(Op::Reverse([0].into_iter().collect()), &[x], floats(&[1000, 3]));
    assert!(fused(&repeated(&[1000, 3], flipped)).contains(&Op::While));
}
