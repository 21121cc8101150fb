//! The evaluator against answers that are worked out by hand or published. The tests of the whole backend also hold
//! it against upstream's plugin.

use pjrt_cpu_eval::evaluate;
use pjrt_cpu_ir::ElementType::{self, BF16, C128, F16, F32, F64, S8, S32, U8, U32};
use pjrt_cpu_ir::{
    BinaryOp, Builder, Dims, FftKind, GatherDims, Literal, Op, PadDim, Scalar, ScatterDims, Shape, UnaryOp, Value,
    WindowDim,
};

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn array(b: &mut Builder, element: ElementType, dims: &[usize], values: &[f64]) -> Value {
    b.constant(Literal::from_fn(Shape::new(element, dims), |at| values[at].into()))
}

fn vector(b: &mut Builder, element: ElementType, values: &[f64]) -> Value {
    array(b, element, &[values.len()], values)
}

fn result(build: impl FnOnce(&mut Builder) -> Value) -> Literal {
    let mut builder = Builder::new();
    let value = build(&mut builder);
    evaluate(&builder.finish(&[value]).unwrap(), &[]).unwrap().remove(0)
}

/// Compares as text, which tells the zeros apart and lets NaN equal itself.
#[track_caller]
fn assert_gives(expected: &[f64], build: impl FnOnce(&mut Builder) -> Value) {
    let actual: Vec<f64> = result(build).values().map(Scalar::to_f64).collect();
    assert_eq!(format!("{actual:?}"), format!("{expected:?}"));
}

#[track_caller]
fn assert_binary(op: BinaryOp, element: ElementType, x: &[f64], y: &[f64], expected: &[f64]) {
    assert_gives(expected, |b| {
        let (x, y) = (vector(b, element, x), vector(b, element, y));
        b.binary(op, x, y)
    });
}

#[test]
fn integers_follow_xla_where_stablehlo_is_silent() {
    assert_binary(BinaryOp::Divide, S8, &[7., -128., -7.], &[0., -1., 2.], &[-1., -128., -3.]);
    assert_binary(BinaryOp::Divide, U8, &[7.], &[0.], &[255.]);
    assert_binary(BinaryOp::Remainder, S8, &[7., -128., -7.], &[0., -1., 2.], &[7., 0., -1.]);
    assert_binary(BinaryOp::ShiftLeft, S8, &[1., 1., 1.], &[7., 8., -1.], &[-128., 0., 0.]);
    assert_binary(BinaryOp::ShiftRightArithmetic, S8, &[-8., -8., 8.], &[1., 100., 100.], &[-4., -1., 0.]);
    assert_binary(BinaryOp::ShiftRightLogical, S8, &[-8., -8.], &[1., 8.], &[124., 0.]);
    assert_binary(BinaryOp::Power, S32, &[2., -1., 1., 0.], &[-1., -3., -2., 0.], &[0., -1., 1., 1.]);
}

#[test]
fn floats_keep_nan_and_order_the_zeros() {
    assert_binary(BinaryOp::Maximum, F32, &[NAN, 1., -0., 0.], &[1., NAN, 0., -0.], &[NAN, NAN, 0., 0.]);
    assert_binary(BinaryOp::Minimum, F32, &[NAN, 1., -0., 0.], &[1., NAN, 0., -0.], &[NAN, NAN, -0., -0.]);
}

#[test]
fn conversions_saturate_and_round_to_even() {
    let convert = |values: &'static [f64], to| {
        move |b: &mut Builder| {
            let x = vector(b, F32, values);
            b.convert(x, to)
        }
    };
    assert_gives(&[0., 127., -128., -1.], convert(&[NAN, 300., -INFINITY, -1.9], S8));
    assert_gives(&[0., 4_294_967_295.], convert(&[-5., 1e20], U32));
    assert_gives(&[256., 260.], convert(&[257., 259.], BF16));
    assert_gives(&[65504., INFINITY], convert(&[65519., 65520.], F16));
}

#[test]
fn special_functions_match_their_tables() {
    use std::f64::consts::PI;
    let unary = |op, x: f64| {
        result(|b| {
            let x = vector(b, F64, &[x]);
            b.unary(op, x)
        })
    };
    let binary = |op, x: f64, y: f64| {
        result(|b| {
            let (x, y) = (vector(b, F64, &[x]), vector(b, F64, &[y]));
            b.binary(op, x, y)
        })
    };
    for (actual, expected) in [
        (unary(UnaryOp::Digamma, 1.0), -0.577_215_664_901_532_9),
        (unary(UnaryOp::ErfInv, 0.5), 0.476_936_276_204_469_9),
        (unary(UnaryOp::BesselI1e, 1.0), 0.207_910_415_349_708_45),
        (binary(BinaryOp::Zeta, 2.0, 1.0), PI * PI / 6.0),
        (binary(BinaryOp::Polygamma, 1.0, 0.5), PI * PI / 2.0),
    ] {
        assert!((actual.get(0).to_f64() / expected - 1.0).abs() < 1e-14, "{actual:?} is not {expected}");
    }
}

#[test]
fn a_pad_interleaves_and_crops() {
    assert_gives(&[9., 2., 9., 3., 9.], |b| {
        let (x, fill) = (vector(b, S32, &[1., 2., 3.]), array(b, S32, &[], &[9.]));
        b.pad(x, fill, &[PadDim { low: -1, high: 1, interior: 1 }])
    });
}

#[test]
fn a_gather_clamps_its_starts() {
    assert_gives(&[10., 11., 11., 12., 12., 13.], |b| {
        let operands = [vector(b, S32, &[10., 11., 12., 13.]), vector(b, S32, &[-5., 1., 99.])];
        let dims = GatherDims {
            offset_dims: Dims::from_slice(&[1]),
            start_index_map: Dims::from_slice(&[0]),
            index_vector_dim: 1,
            slice_sizes: Dims::from_slice(&[2]),
            ..GatherDims::default()
        };
        b.push_inferred(Op::Gather(Box::new(dims)), &operands, Vec::new(), &[])[0]
    });
}

#[test]
fn a_scatter_takes_whole_windows_in_turn_and_drops_those_that_do_not_fit() {
    // Each column of the updates is a window. The second overwrites half of the first, and the third sticks out.
    assert_gives(&[1., 2., 5., 0.], |b| {
        let updates = array(b, S32, &[2, 3], &[1., 2., 3., 4., 5., 6.]);
        let operands = [vector(b, S32, &[0.; 4]), vector(b, S32, &[0., 1., 3.]), updates];
        let mut body = Builder::new();
        let [_, update] = [(); 2].map(|()| body.parameter(Shape::scalar(S32)));
        let dims = ScatterDims {
            update_window_dims: Dims::from_slice(&[0]),
            scatter_dims_to_operand_dims: Dims::from_slice(&[0]),
            index_vector_dim: 1,
            ..ScatterDims::default()
        };
        b.push_inferred(Op::Scatter(Box::new(dims)), &operands, vec![body.finish(&[update]).unwrap().into()], &[])[0]
    });
}

#[test]
fn a_window_takes_its_initial_value_once_and_skips_its_padding() {
    assert_gives(&[101., 103., 106., 104.], |b| {
        let operands = [vector(b, S32, &[1., 2., 4.]), array(b, S32, &[], &[100.])];
        let window = vec![WindowDim { size: 2, low: 1, high: 1, ..WindowDim::UNIT }];
        let regions = vec![b.binary_region(BinaryOp::Add, S32).unwrap()];
        b.push_inferred(Op::ReduceWindow(window), &operands, regions, &[])[0]
    });
}

#[test]
fn a_sum_of_floats_is_rounded_once() {
    assert_gives(&[16_777_218.], |b| {
        let (x, zero) = (vector(b, F32, &[16_777_216., 1., 1.]), array(b, F32, &[], &[0.]));
        b.reduce(BinaryOp::Add, x, zero, &[0])
    });
}

#[test]
fn products_factors_and_transforms() {
    assert_gives(&[17., 39.], |b| {
        let (a, x) = (array(b, F32, &[2, 2], &[1., 2., 3., 4.]), vector(b, F32, &[5., 6.]));
        b.matmul(a, x)
    });
    let cholesky = |values: [f64; 4]| {
        move |b: &mut Builder| {
            let a = array(b, F64, &[2, 2], &values);
            b.push_inferred(Op::Cholesky { lower: true }, &[a], Vec::new(), &[])[0]
        }
    };
    assert_gives(&[2., 0., 1., 3.], cholesky([4., 99., 2., 10.]));
    assert_gives(&[NAN; 4], cholesky([1., 0., 2., 1.]));

    let spectrum = result(|b| {
        let x = vector(b, C128, &[0., 1., 0., 0.]);
        b.push_inferred(Op::Fft(FftKind::Fft, Dims::from_slice(&[4])), &[x], Vec::new(), &[])[0]
    });
    for (actual, (real, imaginary)) in spectrum.values().zip([(1., 0.), (0., -1.), (-1., 0.), (0., 1.)]) {
        let Scalar::Complex(x, y) = actual else { panic!("{actual:?} is not complex") };
        assert!((x - real).hypot(y - imaginary) < 1e-15, "{spectrum:?}");
    }
}

#[test]
fn arguments_of_the_wrong_shape_are_refused() {
    let mut builder = Builder::new();
    let x = builder.parameter(Shape::new(F32, &[2]));
    let error = evaluate(&builder.finish(&[x]).unwrap(), &[Literal::scalar(F32, 1.0)]).unwrap_err();
    assert!(error.message().contains("f32[2]"), "{error}");
}
