//! Rewrites of straight code.

use pjrt_cpu_ir::ElementType::{BF16, F32, S32, S64, U32};
use pjrt_cpu_ir::{BinaryOp, Builder, Dims, Direction, GatherDims, Op, ScatterDims, Shape, UnaryOp, Value, WindowDim};
use pjrt_cpu_passes::{Options, optimize};

use crate::{assert_leaves, operations, optimized, parameter, program, region};

fn with_constant(b: &mut Builder, op: BinaryOp, x: Value, constant: f64) -> Value {
    let constant = b.splat_like(x, constant);
    b.binary(op, x, constant)
}

#[test]
fn identities_go_only_where_every_value_is_kept() {
    for (element, op, constant, left) in [
        (F32, BinaryOp::Multiply, 1.0, &[][..]),
        (F32, BinaryOp::Add, -0.0, &[]),
        (F32, BinaryOp::Add, 0.0, &["add"]),
        (F32, BinaryOp::Multiply, 0.0, &["multiply"]),
        (F32, BinaryOp::Divide, 4.0, &["multiply"]),
        (F32, BinaryOp::Divide, 3.0, &["divide"]),
        (F32, BinaryOp::Power, 2.0, &["multiply"]),
        (S32, BinaryOp::Multiply, 0.0, &[]),
        (U32, BinaryOp::Divide, 4.0, &["shift_right_logical"]),
        (S32, BinaryOp::Divide, 4.0, &["divide"]),
    ] {
        assert_leaves(left, |b| {
            let x = parameter(b, element, &[5]);
            with_constant(b, op, x, constant)
        });
    }
}

#[test]
fn float_arithmetic_is_neither_reassociated_nor_cancelled() {
    for (element, left) in [(F32, &["add", "add"][..]), (S32, &["add"])] {
        assert_leaves(left, |b| {
            let x = parameter(b, element, &[5]);
            let once = with_constant(b, BinaryOp::Add, x, 1.0);
            with_constant(b, BinaryOp::Add, once, 2.0)
        });
    }
    assert_leaves(&["exponential", "log"], |b| {
        let x = parameter(b, F32, &[5]);
        let grown = b.unary(UnaryOp::Exp, x);
        b.unary(UnaryOp::Log, grown)
    });
}

#[test]
fn a_mask_compares_its_positions_in_32_bits_if_they_fit() {
    for (shift, compared) in [(-1.0, S32), (-f64::from(i32::MIN) - 3.0, S64)] {
        let after = optimized(|b| {
            let [rows, columns] = [0, 1].map(|axis| b.iota(Shape::new(S64, &[90, 90]), axis));
            let [rows, columns] = [rows, columns].map(|positions| with_constant(b, BinaryOp::Add, positions, shift));
            let below = b.compare(Direction::Ge, rows, columns);
            let [yes, no] = [1, 0].map(|truth| b.splat_like(below, truth));
            b.select(below, yes, no)
        });
        let mask = after.definition(after.results()[0]);
        assert_eq!((mask.op.name(), after.shape(mask.operands[0]).element), ("compare", compared));
    }
}

#[test]
fn only_a_round_trip_through_a_wider_type_goes() {
    for (own, other, left) in [(BF16, F32, &[][..]), (F32, BF16, &["convert", "convert"])] {
        assert_leaves(left, |b| {
            let x = parameter(b, own, &[5]);
            let there = b.convert(x, other);
            b.convert(there, own)
        });
    }
}

#[test]
fn equal_instructions_merge_and_dead_ones_go() {
    assert_leaves(&["multiply", "subtract"], |b| {
        let (x, y) = (parameter(b, F32, &[5]), parameter(b, F32, &[5]));
        b.unary(UnaryOp::Exp, x);
        let (first, second) = (b.mul(x, y), b.mul(y, x));
        b.sub(first, second)
    });
}

#[test]
fn constants_fold_unless_that_is_turned_off() {
    let build = |b: &mut Builder| {
        let two = b.splat(&Shape::new(F32, &[1000]), 2.0);
        b.unary(UnaryOp::Sqrt, two)
    };
    assert_leaves(&[], build);
    let unfolded = optimize(&program(build), &Options { fold_constants: false, observer: None }).unwrap();
    assert_eq!(operations(&unfolded), ["sqrt"]);
}

#[test]
fn the_fixup_of_negative_indices_goes_where_there_are_none() {
    assert_leaves(&["iota"], |b| {
        let index = b.iota(Shape::new(S32, &[1000]), 0);
        let zero = b.splat_like(index, 0);
        let (is_negative, wrapped) =
            (b.compare(Direction::Lt, index, zero), with_constant(b, BinaryOp::Add, index, 9.));
        b.select(is_negative, wrapped, index)
    });
}

#[test]
fn transposes_cancel_across_elementwise_work_and_vanish_into_dots() {
    assert_leaves(&["negate"], |b| {
        let x = parameter(b, F32, &[3, 5]);
        let turned = b.transpose(x, &[1, 0]);
        let negated = b.unary(UnaryOp::Negate, turned);
        b.transpose(negated, &[1, 0])
    });
    assert_leaves(&["dot_general"], |b| {
        let (x, y) = (parameter(b, S32, &[3, 5]), parameter(b, S32, &[3, 4]));
        let turned = b.transpose(x, &[1, 0]);
        let product = b.matmul(turned, y);
        b.transpose(product, &[1, 0])
    });
}

#[test]
fn work_on_a_broadcast_is_done_before_it() {
    let after = optimized(|b| {
        let x = parameter(b, F32, &[3]);
        let wide = b.broadcast(x, &[3, 50], &[0]);
        b.unary(UnaryOp::Exp, wide)
    });
    let exp = after.instructions().iter().find(|node| node.op == Op::Unary(UnaryOp::Exp));
    assert_eq!(exp.unwrap().shape().count(), 3);
}

#[test]
fn a_slice_looks_through_a_concatenation() {
    assert_leaves(&[], |b| {
        let pieces = [parameter(b, F32, &[3]), parameter(b, F32, &[4])];
        let joined = b.concatenate(&pieces, 0);
        b.slice_axis(joined, 0, 3, 7)
    });
}

#[test]
fn gathers_and_scatters_of_one_window_become_slices_and_updates() {
    let first = || Dims::from_slice(&[0]);
    assert_leaves(&["dynamic_slice"], |b| {
        let operands = [parameter(b, F32, &[5, 3]), parameter(b, S32, &[1])];
        let dims = GatherDims {
            offset_dims: first(),
            collapsed_slice_dims: first(),
            start_index_map: first(),
            slice_sizes: Dims::from_slice(&[1, 3]),
            ..GatherDims::default()
        };
        b.push_inferred(Op::Gather(Box::new(dims)), &operands, Vec::new(), &[])[0]
    });
    let after = optimized(|b| {
        let operands = [parameter(b, F32, &[3, 3]), parameter(b, S32, &[1]), parameter(b, F32, &[3])];
        let dims = ScatterDims {
            update_window_dims: first(),
            inserted_window_dims: first(),
            scatter_dims_to_operand_dims: first(),
            ..ScatterDims::default()
        };
        let regions = vec![b.binary_region(BinaryOp::Add, F32).unwrap()];
        b.push_inferred(Op::Scatter(Box::new(dims)), &operands, regions, &[])[0]
    });
    assert_eq!(operations(&after).last(), Some(&"dynamic_update_slice"));
}

#[test]
fn a_window_from_one_end_is_a_scan() {
    for (low, high, left) in [(8, 0, "scan"), (0, 8, "scan"), (4, 4, "reduce_window")] {
        assert_leaves(&[left], |b| {
            let operands = [parameter(b, S32, &[9]), b.splat(&Shape::scalar(S32), 0)];
            let window = vec![WindowDim { size: 9, low, high, ..WindowDim::UNIT }];
            let regions = vec![b.binary_region(BinaryOp::Add, S32).unwrap()];
            b.push_inferred(Op::ReduceWindow(window), &operands, regions, &[])[0]
        });
    }
}

#[test]
fn the_short_head_of_a_sort_is_a_top_k() {
    for (kept, left) in [(3, &["top_k"][..]), (30, &["sort", "slice"])] {
        assert_leaves(left, |b| {
            let keys = parameter(b, S32, &[40]);
            let scalars = [Shape::scalar(S32), Shape::scalar(S32)];
            let descending = region(&scalars, |b, pair| vec![b.compare(Direction::Gt, pair[0], pair[1])]);
            let sorted = b.push_inferred(Op::Sort(0), &[keys], vec![descending], &[])[0];
            b.slice_axis(sorted, 0, 0, kept)
        });
    }
}

/// Every value of the expansion is used twice, so a rule that forgets its work would not finish.
#[test]
fn a_slice_of_a_deep_expansion_stays_small() {
    let sliced = |keep| {
        let before = program(|b| {
            let x = parameter(b, F32, &[64]);
            let y = b.unary(UnaryOp::BesselI1e, x);
            b.slice_axis(y, 0, 0, keep)
        });
        optimize(&before, &Options::default()).unwrap().instructions().len()
    };
    assert!(sliced(8) <= 2 * sliced(64));
}
