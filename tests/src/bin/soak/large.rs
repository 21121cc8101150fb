//! Arrays whose positions do not fit in 32 bits.

use pjrt_cpu::{Array, Backend};
use pjrt_cpu_ir::{BinaryOp, Builder, Dims, DotDims, ElementType, GatherDims, Literal, Op, PadDim, Shape, Value};
use pjrt_cpu_tests::Outcome;

const ROWS: usize = 65_537;
const COLUMNS: usize = 32_771;
const COUNT: usize = ROWS * COLUMNS;

/// The argument's element at a row-major position.
fn x(position: usize) -> u8 {
    (position % 251) as u8
}

fn row_sum(row: usize) -> u8 {
    (row * COLUMNS..(row + 1) * COLUMNS).map(x).fold(0, u8::wrapping_add)
}

fn zero(builder: &mut Builder) -> Value {
    builder.constant(Literal::scalar(ElementType::U8, 0))
}

/// A start that is clamped to the last place where a box fits, and that the simplifier cannot see.
fn far(builder: &mut Builder) -> Value {
    let start = builder.constant(Literal::scalar(ElementType::S64, i64::MAX));
    builder.push(Op::Barrier, &[start], Shape::scalar(ElementType::S64))
}

/// A name, a program of the matrix, and the element at each position of its result.
type Case = (&'static str, fn(&mut Builder, Value) -> Value, fn(usize) -> u8);

const CASES: &[Case] = &[
    ("add", |b, m| b.add(m, m), |at| x(at).wrapping_mul(2)),
    ("transpose", |b, m| b.transpose(m, &[1, 0]), |at| x(at % ROWS * COLUMNS + at / ROWS)),
    (
        "reverse",
        |b, m| b.push_inferred(Op::Reverse(Dims::from_slice(&[0, 1])), &[m], vec![], &[])[0],
        |at| x(COUNT - 1 - at),
    ),
    ("iota", |b, _| b.iota(Shape::new(ElementType::U8, &[COUNT]), 0), |at| at as u8),
    (
        "pad",
        |b, m| {
            let (flat, zero) = (b.reshape(m, &[COUNT]), zero(b));
            b.pad(flat, zero, &[PadDim { low: 3, high: -3, interior: 0 }])
        },
        |at| at.checked_sub(3).map_or(0, x),
    ),
    (
        "concatenate",
        |b, m| {
            let first_row = b.slice_axis(m, 0, 0, 1);
            b.concatenate(&[m, first_row], 0)
        },
        |at| x(at % COUNT),
    ),
    (
        "reduce rows",
        |b, m| {
            let zero = zero(b);
            b.reduce(BinaryOp::Add, m, zero, &[1])
        },
        row_sum,
    ),
    (
        "reduce all",
        |b, m| {
            let zero = zero(b);
            b.reduce(BinaryOp::Add, m, zero, &[0, 1])
        },
        |_| (COUNT / 251 * (250 * 251 / 2) + (0..COUNT % 251).sum::<usize>()) as u8,
    ),
    (
        "dot",
        |b, m| {
            let ones = b.splat(&Shape::new(ElementType::U8, &[COLUMNS]), 1);
            let ones = b.push_inferred(Op::Barrier, &[ones], vec![], &[])[0];
            let (lhs_contracting, rhs_contracting) = (Dims::from_slice(&[1]), Dims::from_slice(&[0]));
            b.dot(m, ones, DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() }, ElementType::U8)
        },
        row_sum,
    ),
    (
        "dynamic update",
        |b, m| {
            let (flat, start, update) =
                (b.reshape(m, &[COUNT]), far(b), b.splat(&Shape::new(ElementType::U8, &[9]), 255));
            b.dynamic_update_slice(flat, update, &[start])
        },
        |at| if at < COUNT - 9 { x(at) } else { 255 },
    ),
    (
        "gather",
        |b, m| {
            let rows = b.iota(Shape::new(ElementType::S32, &[ROWS]), 0);
            let (axis, slice_sizes) = (Dims::from_slice(&[0]), Dims::from_slice(&[1, 2]));
            let (offset_dims, start_index_map) = (Dims::from_slice(&[1]), axis.clone());
            let dims = GatherDims {
                offset_dims,
                collapsed_slice_dims: axis,
                start_index_map,
                slice_sizes,
                index_vector_dim: 1,
                ..GatherDims::default()
            };
            b.push_inferred(Op::Gather(dims.into()), &[m, rows], vec![], &[])[0]
        },
        |at| x(at / 2 * COLUMNS + at % 2),
    ),
];

pub fn check() -> Outcome {
    let (backend, shape) = (Backend::from_env()?, Shape::new(ElementType::U8, &[ROWS, COLUMNS]));
    let period: [u8; 251] = std::array::from_fn(x);
    let fill = |bytes: &mut [u8]| bytes.chunks_mut(251).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    let matrix = Array::filled_by(shape.clone(), fill)?;
    for (name, build, expected) in CASES {
        let mut builder = Builder::new();
        let parameter = builder.parameter(shape.clone());
        let result = build(&mut builder, parameter);
        let results = backend.compile(builder.finish(&[result])?)?.run([&matrix])?;
        let (bytes, count) = (results[0].bytes(), results[0].bytes().len());
        let mut samples = (0..count).step_by(count / 1000 + 1).chain(count.saturating_sub(1000)..count);
        if let Some(at) = samples.find(|&at| bytes[at] != expected(at)) {
            return Err(format!("{name}: element {at} is {}, not {}", bytes[at], expected(at)).into());
        }
        println!("{name}: right");
    }
    Ok(())
}
