use std::fmt::Debug;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fastrand::Rng;
use pjrt_cpu_kernels_array::{Scan, ScanOp, ScanType};
use pjrt_cpu_kernels_base::Context;

use crate::{context_pairs, contexts};

fn run<T: Pod>(scan: &Scan, cx: Context<'_>, input: &[T]) -> Vec<T> {
    let mut output = vec![T::zeroed(); input.len()];
    scan.run(cx, cast_slice(input), cast_slice_mut(&mut output)).unwrap();
    output
}

/// The values must combine exactly, in any order.
fn check<T: Pod + PartialEq + Debug>(element: ScanType, op: ScanOp, random: fn(&mut Rng) -> T, combine: fn(T, T) -> T) {
    let mut rng = Rng::with_seed(1);
    for (rows, len) in [(2, 1), (9000, 3), (3, 8), (3, 13), (3, 255), (3, 256), (70, 257), (2, 2000), (1, 70_001)] {
        let input: Vec<T> = (0..rows * len).map(|_| random(&mut rng)).collect();
        for reverse in [false, true] {
            let mut expected = input.clone();
            for row in expected.chunks_mut(len) {
                let at = |step: usize| if reverse { len - 1 - step } else { step };
                (1..len).for_each(|step| row[at(step)] = combine(row[at(step - 1)], row[at(step)]));
            }
            let scan = Scan::new(rows, len, element, op, reverse).unwrap();
            for cx in contexts() {
                assert!(run(&scan, cx, &input) == expected, "{element:?} {op:?} {rows}x{len} {reverse} {cx:?}");
            }
        }
    }
}

#[test]
fn exact_results() {
    check(ScanType::F32, ScanOp::Add, |rng| f32::from(rng.i8(..)), |a, b| a + b);
    check(ScanType::F64, ScanOp::Add, |rng| f64::from(rng.i32(..)), |a, b| a + b);
    check(ScanType::F32, ScanOp::Mul, |rng| if rng.bool() { 1f32 } else { -1.0 }, |a, b| a * b);
    check(ScanType::F32, ScanOp::Max, |rng| rng.f32() - 2.0, f32::max);
    check(ScanType::F64, ScanOp::Min, Rng::f64, f64::min);
    check(ScanType::I32, ScanOp::Add, |rng| rng.i32(..), i32::wrapping_add);
    check(ScanType::I32, ScanOp::Min, |rng| rng.i32(..), i32::min);
    check(ScanType::U32, ScanOp::Max, |rng| rng.u32(..), u32::max);
    check(ScanType::I64, ScanOp::Mul, |rng| rng.i64(..) | 1, i64::wrapping_mul);
    check(ScanType::I64, ScanOp::Max, |rng| rng.i64(..), i64::max);
    check(ScanType::U64, ScanOp::Min, |rng| rng.u64(..), u64::min);
}

#[test]
fn long_sums_are_accurate_and_independent_of_threads() {
    let input = vec![0.1f32; 1 << 21];
    let scan = Scan::new(1, input.len(), ScanType::F32, ScanOp::Add, false).unwrap();
    for [serial, parallel] in context_pairs() {
        let sums = run(&scan, serial, &input);
        assert!(sums == run(&scan, parallel, &input));
        assert!(sums.iter().zip(1..).all(|(&sum, count)| (f64::from(sum) / f64::from(count) - 0.1).abs() < 1e-6));
    }
}

#[test]
fn nan_survives_and_zeros_keep_their_sign() {
    let mut input = [-0.0f32; 600];
    (input[10], input[21]) = (0.0, f32::NAN);
    for (op, negative_zeros) in [(ScanOp::Add, 10), (ScanOp::Max, 10), (ScanOp::Min, 21)] {
        for cx in contexts() {
            let output = run(&Scan::new(1, input.len(), ScanType::F32, op, false).unwrap(), cx, &input);
            assert!(output[..negative_zeros].iter().all(|x| x.to_bits() == 1 << 31), "{op:?}");
            assert!(output[negative_zeros..21].iter().all(|x| x.to_bits() == 0), "{op:?}");
            assert!(output[21..].iter().all(|x| x.is_nan()), "{op:?}");
        }
    }
}

#[test]
fn threads_keep_the_bits_of_a_long_row_with_several_nans() {
    let mut input: Vec<f32> = (0..300_000).map(|index| (index as f32).sin()).collect();
    [100_000, 150_001, 200_007].into_iter().for_each(|at| input[at] = f32::from_bits(0x7fc0_0000 + at as u32));
    for (op, reverse) in [ScanOp::Add, ScanOp::Max].into_iter().flat_map(|op| [(op, false), (op, true)]) {
        let scan = Scan::new(1, input.len(), ScanType::F32, op, reverse).unwrap();
        for pair in context_pairs() {
            let [serial, parallel] =
                pair.map(|cx| run(&scan, cx, &input).into_iter().map(f32::to_bits).collect::<Vec<_>>());
            assert!(serial == parallel, "{op:?}");
        }
    }
}
