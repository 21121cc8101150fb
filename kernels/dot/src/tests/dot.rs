use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::{Dot, DotDimensions, Finish};

/// The sizes of the batch, row, column and summed dimensions.
type Sizes<'a> = [&'a [usize]; 4];

/// The left operand is `[batch, rows, depth]`, the right `[batch, depth, columns]`, in any order in memory.
fn check(sizes: Sizes<'_>, types: [Element; 3], mut array: impl FnMut(usize, Element, &[usize]) -> Array) {
    let [batch, rows, columns, depth] = sizes;
    let [b, m, n, k] = sizes.map(<[usize]>::len);
    let lhs = array(0, types[0], &[batch, rows, depth].concat());
    let rhs = array(1, types[1], &[batch, depth, columns].concat());
    let mut expected = array(2, types[2], &[batch, rows, columns].concat());
    let steps: Vec<_> = lhs.offsets(b + m..b + m + k).into_iter().zip(rhs.offsets(b..b + k)).collect();
    let (rhs_columns, mut results) = (rhs.offsets(b + k..b + k + n), expected.offsets(0..b + m + n).into_iter());
    for (left, right) in lhs.offsets(0..b).into_iter().zip(rhs.offsets(0..b)) {
        for row in lhs.offsets(b..b + m) {
            for column in &rhs_columns {
                let mut sum = [0, 0];
                steps
                    .iter()
                    .for_each(|(l, r)| add_product(&mut sum, lhs.at(left + row + l), rhs.at(right + column + r)));
                expected.values[results.next().unwrap()] = Some(sum);
            }
        }
    }
    let axes: Vec<usize> = (0..b + m + k).collect();
    let dimensions = DotDimensions { batch: [&axes[..b]; 2], contracting: [&axes[b + m..], &axes[b..b + k]] };
    for target in TARGETS {
        let dot = Dot::new(target, &lhs.layout(), &rhs.layout(), &expected.layout(), &dimensions).unwrap();
        let case = || format!("{target:?} and {dimensions:?}");
        assert_computes(&lhs, &rhs, &expected, &case, &|threads, lhs, rhs, result| dot.run(threads, lhs, rhs, result));
        let dot = Dot::for_weights(target, &lhs.layout(), &rhs.layout(), &expected.layout(), &dimensions).unwrap();
        if let Some(packed) = dot.packing().map(|packing| packed(packing, &rhs)) {
            assert_computes(&lhs, &rhs, &expected, &case, &|threads, lhs, _, result| {
                dot.run(threads, lhs, &packed, result)
            });
        }
    }
}

#[test]
fn packed_weights() {
    let mut rng = Rng::with_seed(3);
    let shapes: [Sizes<'_>; 6] = [
        [&[], &[7], &[200], &[300]],
        [&[], &[49], &[96], &[1001]],
        [&[], &[3, 7], &[144], &[5, 31]],
        [&[], &[13], &[1000], &[16]],
        [&[], &[400], &[160], &[700]],
        [&[], &[8], &[64], &[30_000]],
    ];
    for (sizes, types) in shapes.into_iter().zip([[F32; 3], [F64; 3]].into_iter().cycle()) {
        let before = PACKED_PLANS.get();
        check(sizes, types, |index, element, sizes| match index {
            1 => Array::scrambled(&mut rng, element, sizes),
            _ => Array::new(&mut rng, element, sizes, &Vec::from_iter(0..sizes.len()), 0),
        });
        assert!(PACKED_PLANS.get() > before, "no target packs {sizes:?}");
    }
}

#[test]
fn weights_that_come_in_panels() {
    let mut rng = Rng::with_seed(6);
    for width in [8, 16, 64] {
        check([&[], &[17], &[5, width], &[900]], [F32; 3], |index, element, sizes| {
            Array::new(&mut rng, element, sizes, [&[0, 1][..], &[1, 0, 2], &[0, 1, 2]][index], 0)
        });
    }
}

/// Checks a batch of matrix products, with each array transposed if its bit of `transposed` is set.
fn check_matrices([batch, m, n, k]: [usize; 4], types: [Element; 3], transposed: usize) {
    let mut rng = Rng::with_seed(1);
    check([&[batch], &[m], &[n], &[k]], types, |index, element, sizes| {
        Array::new(&mut rng, element, sizes, if transposed >> index & 1 == 1 { &[0, 2, 1] } else { &[0, 1, 2] }, 0)
    });
}

#[test]
fn sizes_around_tile_edges() {
    for types in [[F32; 3], [F64; 3]] {
        for m in [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 67] {
            for n in (1..=18).chain([23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 97, 129]) {
                (0..4).for_each(|transposed| check_matrices([1, m, n, 13], types, transposed));
            }
        }
    }
}

#[test]
fn tiny_batches() {
    for shape in 0..5 * 5 * 5 {
        let sizes = [37, shape % 5 + 1, shape / 5 % 5 + 1, shape / 25 + 1];
        TYPES[..3].iter().for_each(|&types| check_matrices(sizes, types, shape % 8));
    }
}

#[test]
fn small_matrices_that_are_packed_in_groups() {
    let mut rng = Rng::with_seed(5);
    for [m, n, k] in [[3, 32, 3], [2, 53, 2], [8, 5, 5], [7, 27, 2], [9, 21, 19], [12, 7, 6]] {
        for nesting in [[0, 1, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1]] {
            for types in [[F32; 3], [F64; 3], [Bf16; 3], [S8, S8, S32]] {
                check([&[61], &[m], &[n], &[k]], types, |index, element, sizes| {
                    Array::new(&mut rng, element, sizes, if index == 1 { &nesting } else { &[0, 1, 2] }, 0)
                });
            }
        }
    }
}

#[test]
fn many_narrow_results_are_rounded_a_strip_at_a_time() {
    for sizes in [[70, 41, 50, 3], [2, 301, 350, 5], [1, 9001, 17, 2]] {
        [[Bf16; 3], [F16; 3]].into_iter().for_each(|types| check_matrices(sizes, types, 0));
    }
}

#[test]
fn vectors_of_every_type() {
    for types in TYPES {
        for (n, k) in [(1, 1000), (5, 7), (10, 200), (200, 10), (77, 131), (403, 65)] {
            for (m, transposed) in [(1, 0), (1, 2), (3, 1), (3, 2), (3, 3), (7, 0)] {
                check_matrices([1, m, n, k], types, transposed);
                check_matrices([1, n, m, k], types, transposed);
            }
        }
    }
}

const LARGE_SHAPES: [[usize; 4]; 13] = [
    [1, 310, 330, 420],
    [2, 100, 520, 400],
    [1, 70, 300, 290],
    [1, 8, 4500, 70],
    [2, 5, 300, 1001],
    [1, 1, 4200, 150],
    [1, 20, 17, 9000],
    [1, 2, 9, 20_000],
    [1, 1, 1, 600_000],
    [1, 3000, 3, 40],
    [1, 400, 7, 1300],
    [3, 50, 65, 33],
    [20_000, 4, 4, 4],
];

#[test]
fn sizes_beyond_cache_blocks() {
    for sizes in LARGE_SHAPES {
        [0, 1, 2, 7].into_iter().for_each(|transposed| check_matrices(sizes, [F32; 3], transposed));
    }
    for (index, types) in TYPES.into_iter().enumerate() {
        [0, 3].into_iter().for_each(|transposed| check_matrices([1, 41 + index, 130, 301 + index], types, transposed));
    }
}

#[test]
fn products_that_are_cut_into_pieces() {
    CUTS_EAGERLY.set(true);
    let mut rng = Rng::with_seed(14);
    let shapes: [Sizes<'_>; 4] = [
        [&[], &[], &[], &[1001]],
        [&[], &[37], &[45], &[51]],
        [&[3], &[2], &[3], &[9, 31]],
        [&[2], &[5, 21], &[70], &[3]],
    ];
    for (types, sizes) in TYPES.into_iter().flat_map(|types| shapes.map(|sizes| (types, sizes))) {
        check(sizes, types, |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
    }
}

#[test]
fn an_epilogue_sees_each_piece() {
    CUTS_EAGERLY.set(true);
    for [m, n, k] in [[41, 50, 30], [3, 2, 5000]] {
        let [lhs, rhs] = [[m, k], [k, n]].map(|sizes| Layout::dense(F16, &sizes));
        let dot =
            Dot::new(Isa::Portable, &lhs, &rhs, &Layout::dense(F32, &[m, n]), &DotDimensions::MATRIX_PRODUCT).unwrap();
        let (ones, mut result) = (vec![f16::ONE; m.max(n) * k], vec![0f32; m * n]);
        let add_index = |start: usize, run: &mut [u8]| {
            bytemuck::cast_slice_mut::<_, f32>(run).iter_mut().zip(start..).for_each(|(x, i)| *x += i as f32);
        };
        dot.run_with_epilogue(&THREADS[1], &ones, &ones, &mut result, &add_index).unwrap();
        assert!(result.iter().enumerate().all(|(index, &value)| value == (k + index) as f32));
    }
}

#[test]
fn pieces_of_a_large_right_operand() {
    // Several blocks of each kind, a last panel that is narrower, a batch, and too many rows to fetch ahead.
    for sizes in [[1, 304, 470, 810], [3, 301, 200, 401], [1, 610, 70, 1000]] {
        [0, 1].into_iter().for_each(|transposed| check_matrices(sizes, [F32; 3], transposed));
    }
    check_matrices([1, 302, 210, 420], [F64; 3], 0);
    check_matrices([1, 302, 210, 840], [Bf16, Bf16, F32], 0);
}

#[test]
fn the_first_tile_packs_for_the_others() {
    // Every size of the last tile, a narrower last panel, one band and several, and a batch.
    for (index, types) in TYPES.into_iter().enumerate() {
        check_matrices([2, 12 + index, 320 + 7 * index, 200 + 21 * index], types, index % 2);
    }
    // Too few rows for a whole tile on each thread, and matrices that all tiles, or the last, fetch ahead.
    for sizes in [[1, 32, 64, 2100], [1, 31, 1030, 530], [1, 101, 700, 850]] {
        check_matrices(sizes, [F32; 3], 0);
    }
    check_matrices([1, 31, 1030, 1100], [Bf16, Bf16, F32], 0);
}

#[test]
fn many_rows_times_a_few_columns() {
    // Every size of the last tile, of the last group of columns and of the last chunk, and sums of several passes.
    for n in 2..=19 {
        for types in [[F32; 3], [F64; 3], [S32; 3]] {
            check_matrices([2, 150 + n, n, 301 + n], types, n % 2 * 2);
        }
    }
    check_matrices([1, 5, 300, 2111], [F32; 3], 2);
    // Runs that are shorter than a register, or end within one, and that are not consecutive on the right.
    let mut rng = Rng::with_seed(6);
    for (run, gap) in [(11, 1), (37, 1), (64, 3), (21, 0)] {
        check([&[], &[200], &[3], &[31, run]], [F32; 3], |index, element, sizes| {
            Array::new(
                &mut rng,
                element,
                sizes,
                [&[0, 1, 2][..], &[1, 2, 0], &[0, 1]][index],
                gap * usize::from(index < 2),
            )
        });
    }
}

#[test]
fn rows_of_bf16_are_paired_as_they_are_read() {
    // Few rows and many, a last panel that is narrower, a last group of steps that is shorter, and an odd depth.
    for [m, n, k] in [[4, 640, 200], [9, 333, 1402], [16, 1100, 64], [40, 200, 808], [70, 450, 900], [12, 300, 301]] {
        check_matrices([2, m, n, k], [Bf16, Bf16, F32], 0);
        check_matrices([1, n, m, k], [Bf16; 3], 7);
    }
}

#[test]
fn a_small_complex_matrix_times_long_rows() {
    for (types, side) in [([C64; 3], 2), ([C64; 3], 8), ([C128; 3], 3)] {
        (0..8).for_each(|transposed| check_matrices([1, side, 1001, side], types, transposed));
    }
}

#[test]
fn columns_in_another_order_than_the_results() {
    let mut rng = Rng::with_seed(4);
    for rows in [1, 5, 70] {
        check([&[], &[rows], &[33, 50], &[21]], [F32; 3], |index, element, sizes| {
            Array::new(&mut rng, element, sizes, [&[0, 1][..], &[0, 2, 1], &[0, 1, 2]][index], 0)
        });
    }
}

#[test]
fn bf16_operands_may_start_within_a_word() {
    const SIDE: usize = 96;
    let [operand, result] = [Bf16, F32].map(|element| Layout::dense(element, &[SIDE, SIDE]));
    let by_rows = DotDimensions { contracting: [&[1], &[1]], ..DotDimensions::MATRIX_PRODUCT };
    let dot = Dot::new(Isa::best(), &operand, &operand, &result, &by_rows).unwrap();
    let values: Vec<_> = (0..SIDE * SIDE + 1).map(|index| bf16::from_f32((index % 7) as f32)).collect();
    let (lhs, rhs, mut product) = (&values[1..], &values[..SIDE * SIDE], vec![0f32; SIDE * SIDE]);
    dot.run(&THREADS[1], lhs, rhs, &mut product).unwrap();
    for (index, &actual) in product.iter().enumerate() {
        let terms = lhs[index / SIDE * SIDE..].iter().zip(&rhs[index % SIDE * SIDE..][..SIDE]);
        assert_eq!(actual, terms.map(|(a, b)| a.to_f32() * b.to_f32()).sum::<f32>());
    }
}

#[test]
fn long_sums_over_several_dimensions() {
    let mut rng = Rng::with_seed(2);
    for types in TYPES {
        check([&[2], &[7], &[9], &[70, 3, 23]], types, |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
    }
}

#[test]
fn any_dimensions_strides_and_types() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..1500 {
        let sizes = [0; 4].map(|_| {
            let (rank, largest) = [(0, 1), (1, 40), (1, 20), (2, 6)][rng.usize(..4)];
            (0..rank).map(|_| if rng.u8(..40) == 0 { 0 } else { rng.usize(1..=largest) }).collect::<Vec<_>>()
        });
        let types = random_types(&mut rng);
        check(sizes.each_ref().map(Vec::as_slice), types, |_, element, sizes| {
            Array::scrambled(&mut rng, element, sizes)
        });
    }
}

/// A dense `f32` product whose right operand, or result, may be transposed.
fn plan([batch, m, n, k]: [usize; 4], rhs_transposed: bool, result_transposed: bool) -> Dot {
    let layout = |rows, columns, transposed| {
        let strides = if transposed { [rows * columns, 1, rows] } else { [rows * columns, columns, 1] };
        Layout::strided(F32, &[batch, rows, columns], &strides)
    };
    let (lhs, rhs, result) = (layout(m, k, false), layout(k, n, rhs_transposed), layout(m, n, result_transposed));
    Dot::new(Isa::best(), &lhs, &rhs, &result, &DotDimensions { batch: [&[0], &[0]], contracting: [&[2], &[1]] })
        .unwrap()
}

#[test]
fn bits_do_not_depend_on_the_thread_count() {
    for sizes @ [batch, m, n, k] in LARGE_SHAPES {
        for dot in [plan(sizes, false, false), plan(sizes, true, false)] {
            let lens = [batch * m * k, batch * k * n, batch * m * n];
            assert_ignores_thread_count(lens, &|threads, lhs, rhs, result| dot.run(threads, lhs, rhs, result));
        }
    }
}

#[test]
fn an_epilogue_sees_each_finished_result_once() {
    for sizes @ [batch, m, n, k] in LARGE_SHAPES {
        for dot in [plan(sizes, false, false), plan(sizes, false, true)] {
            let (lhs, rhs) = (vec![1f32; batch * m * k], vec![1f32; batch * k * n]);
            let (mut result, seen) = (vec![0f32; batch * m * n], AtomicUsize::new(0));
            let add_index = |start: usize, run: &mut [u8]| {
                seen.fetch_add(run.len() / 4, Ordering::Relaxed);
                bytemuck::cast_slice_mut::<_, f32>(run).iter_mut().zip(start..).for_each(|(x, i)| *x += i as f32);
            };
            dot.run_with_epilogue(&THREADS[1], &lhs, &rhs, &mut result, &add_index).unwrap();
            assert_eq!(seen.into_inner(), result.len());
            assert!(result.iter().enumerate().all(|(index, &value)| value == (k + index) as f32), "{sizes:?}");
        }
    }
}

#[test]
fn an_epilogue_sees_each_strip_of_narrow_results() {
    for [batch, m, n] in [[1, 1500, 130], [70, 50, 60]] {
        let [lhs, rhs, out] = [[batch, m, 3], [batch, 3, n], [batch, m, n]].map(|sizes| Layout::dense(Bf16, &sizes));
        let dimensions = DotDimensions { batch: [&[0], &[0]], contracting: [&[2], &[1]] };
        let dot = Dot::new(Isa::best(), &lhs, &rhs, &out, &dimensions).unwrap();
        let (ones, mut result) = (vec![bf16::ONE; batch * m.max(n) * 3], vec![bf16::ZERO; batch * m * n]);
        let mark = |index: usize| bf16::from_f32((index % 101) as f32);
        let add_mark = |start: usize, run: &mut [u8]| {
            bytemuck::cast_slice_mut::<_, bf16>(run).iter_mut().zip(start..).for_each(|(x, index)| *x += mark(index));
        };
        dot.run_with_epilogue(&THREADS[1], &ones, &ones, &mut result, &add_mark).unwrap();
        assert!(result.iter().enumerate().all(|(index, &value)| (value - mark(index)).to_f32() == 3.0));
    }
}

#[test]
fn subnormals_infinities_and_nan_survive() {
    let subnormal = f32::MIN_POSITIVE / 64.0;
    let shapes = [[1, 4, 4, 4], [1, 1, 21, 19], [1, 21, 1, 19], [1, 19, 21, 19], [1, 200, 3, 301], [1, 3, 200, 301]];
    for (sizes @ [_, m, n, k], transposed) in shapes.into_iter().flat_map(|sizes| [(sizes, false), (sizes, true)]) {
        for (value, expected) in
            [(subnormal, k as f32 * subnormal), (f32::INFINITY, f32::INFINITY), (f32::NAN, f32::NAN)]
        {
            let (dot, mut result) = (plan(sizes, transposed, false), vec![0f32; m * n]);
            dot.run(&THREADS[0], &vec![value; m * k], &vec![1f32; k * n], &mut result).unwrap();
            assert!(result.iter().all(|&x| x == expected || x.is_nan() && expected.is_nan()), "{value} in {sizes:?}");
        }
    }
}

#[test]
fn bad_requests_are_errors() {
    let matrix = |sizes: &[usize]| Layout::dense(F32, sizes);
    let (square, product) = (matrix(&[2, 2]), DotDimensions::MATRIX_PRODUCT);
    let twice = DotDimensions { batch: [&[1], &[1]], ..product };
    let cases = [
        (matrix(&[2, 3]), square.clone(), product, "contracting dimensions have sizes [3] and [2]"),
        (square.clone(), matrix(&[2, 3]), product, "the result has sizes [2, 3]"),
        (square.clone(), square.clone(), twice, "named twice"),
        (square.clone(), Layout::strided(F32, &[2, 2], &[1, 1]), product, "overlap"),
        (matrix(&[usize::MAX, 2]), square.clone(), product, "too large"),
        (Layout::dense(F64, &[2, 2]), square.clone(), product, "F64 and F32"),
    ];
    for (lhs, result, dimensions, cause) in cases {
        let error = Dot::new(Isa::best(), &lhs, &square, &result, &dimensions).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let (dot, values) = (plan([1, 2, 2, 2], false, false), [0f32; 5]);
    let misaligned = &bytemuck::cast_slice::<_, u8>(&values)[1..];
    assert!(matches!(dot.run(&THREADS[0], &values, &values, &mut [0f32; 3]), Err(Error::Invalid(_))));
    assert!(matches!(dot.run(&THREADS[0], misaligned, &values, &mut [0f32; 4]), Err(Error::Invalid(_))));
}

#[test]
fn bf16_keeps_subnormal_operands_and_sums() {
    const SIDE: usize = 96;
    let [operand, result] = [Bf16, F32].map(|element| Layout::dense(element, &[SIDE, SIDE]));
    let dot = Dot::new(Isa::best(), &operand, &operand, &result, &DotDimensions::MATRIX_PRODUCT).unwrap();
    for exponents in [[-130, 40], [40, -130], [-70, -70], [-56, -56], [0, 0]] {
        let [left, right] = exponents.map(|exponent| 2f64.powi(exponent));
        let [mut lhs, mut rhs] = [0; 2].map(|_| vec![bf16::ZERO; SIDE * SIDE]);
        (lhs[SIDE * SIDE - 1], rhs[SIDE * SIDE - 1]) = (bf16::from_f64(-left), bf16::from_f64(right));
        let mut product = vec![1f32; SIDE * SIDE];
        dot.run(&THREADS[1], &lhs, &rhs, &mut product).unwrap();
        assert_eq!(f64::from(product[SIDE * SIDE - 1]), -left * right, "{exponents:?}");
    }
}

#[test]
fn a_finish_has_the_bits_of_its_steps() {
    let mut rng = Rng::with_seed(2);
    let mut numbers = |len: usize| (0..len).map(|_| f32::from(rng.i8(-3..4))).collect::<Vec<_>>();
    // In registers: whole and partial tiles, several blocks of the sum. Then the methods that need a pass.
    for [m, n, k] in [[67, 129, 13], [31, 200, 1700], [400, 90, 900], [1, 300, 70], [50, 3, 40], [9, 17, 9000]] {
        let [lhs, rhs, mut bias, residual] = [m * k, k * n, n, m * n].map(&mut numbers);
        bias[1] = f32::NAN;
        let [a, b, c] = [[m, k], [k, n], [m, n]].map(|sizes| Layout::dense(F32, &sizes));
        for (target, threads) in TARGETS.into_iter().zip(THREADS.iter().cycle()) {
            let dot = Dot::new(target, &a, &b, &c, &DotDimensions::MATRIX_PRODUCT).unwrap();
            let [mut sums, mut finished] = [(); 2].map(|()| vec![0f32; m * n]);
            dot.run(threads, &lhs, &rhs, &mut sums).unwrap();
            for (bias, residual, ceiling) in [
                (Some(&bias[..]), Some(&residual[..]), Some(6.0)),
                (Some(&bias[..2]), None, None),
                (None, None, Some(f32::INFINITY)),
            ] {
                dot.run_and_finish(threads, &lhs, &rhs, &mut finished, Finish { bias, residual, ceiling }).unwrap();
                for (at, (&sum, &got)) in sums.iter().zip(&finished).enumerate() {
                    let sum = sum + bias.map_or(0.0, |own| own[at % own.len()]) + residual.map_or(0.0, |own| own[at]);
                    let want = ceiling.map_or(sum, |ceiling| sum.clamp(0.0, ceiling));
                    assert!(got.to_bits() == want.to_bits(), "{got} for {want} at {at} of {m} x {n} x {k}");
                }
            }
        }
    }
}

#[test]
fn a_rectifier_gives_a_positive_zero() {
    // The products underflow to negative zeros.
    let square = Layout::dense(F32, &[64, 64]);
    let ([lhs, rhs], mut result) = ([-1e-30f32, 1e-30].map(|value| vec![value; 64 * 64]), vec![1f32; 64 * 64]);
    for target in TARGETS {
        let dot = Dot::new(target, &square, &square, &square, &DotDimensions::MATRIX_PRODUCT).unwrap();
        let finish = Finish { ceiling: Some(1.0), ..Finish::default() };
        dot.run_and_finish(&THREADS[0], &lhs, &rhs, &mut result, finish).unwrap();
        assert!(result.iter().all(|value| value.to_bits() == 0));
    }
}
