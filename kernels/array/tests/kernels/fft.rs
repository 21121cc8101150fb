use std::f64::consts::TAU;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fastrand::Rng;
use num_complex::Complex64;
use pjrt_cpu_kernels_array::{Fft, FftKind, Precision};

use crate::context_pairs;

const LENGTHS: [&[usize]; 30] = [
    &[3, 4],
    &[5, 6],
    &[7, 9],
    &[11, 30],
    &[9, 2 * 127],
    &[3, 263],
    &[3, 251],
    &[3 * 5 * 7, 18],
    &[3, 9 * 59],
    &[2 * 11 * 13, 19],
    &[4, 1200],
    &[3, 1024],
    &[27, 25, 16],
    &[400, 3],
    &[2, 16],
    &[32, 8],
    &[3, 512],
    &[1024, 11],
    &[8, 2, 2],
    &[1],
    &[2],
    &[15],
    &[64],
    &[97],
    &[1, 1],
    &[6, 17],
    &[33, 40],
    &[128, 70],
    &[3, 4, 5],
    &[4, 1, 18],
];
const BATCH: usize = 3;

/// The discrete Fourier transform by its definition, along each of the trailing axes.
fn dft(mut data: Vec<Complex64>, lengths: &[usize], is_inverse: bool) -> Vec<Complex64> {
    let mut stride = 1;
    for &len in lengths.iter().rev() {
        let (radius, turn) = if is_inverse { (1.0 / len as f64, TAU) } else { (1.0, -TAU) };
        let roots: Vec<_> = (0..len).map(|k| Complex64::from_polar(radius, turn * k as f64 / len as f64)).collect();
        let entry = |index: usize| {
            let k = index / stride % len;
            (0..len).map(|j| data[index - k * stride + j * stride] * roots[j * k % len]).sum()
        };
        data = (0..data.len()).map(entry).collect();
        stride *= len;
    }
    data
}

fn check_in<T: Pod + Into<f64>>(fft: &Fft, input: &[T], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(0.0, |scale: f64, x| scale.max(x.abs()));
    for pair in context_pairs() {
        let [serial, parallel] = pair.map(|cx| {
            let mut output = vec![T::zeroed(); expected.len()];
            fft.run(cx, cast_slice(input), cast_slice_mut(&mut output)).unwrap();
            output
        });
        assert!(cast_slice::<T, u8>(&serial) == cast_slice::<T, u8>(&parallel), "{fft:?}");
        assert!(serial.iter().zip(expected).all(|(&x, y)| (x.into() - y).abs() <= tolerance * scale), "{fft:?}");
    }
}

fn check(kind: FftKind, lengths: &[usize], input: &[f64], expected: &[f64]) {
    let single: Vec<f32> = input.iter().map(|&x| x as f32).collect();
    check_in(&Fft::new(kind, Precision::Single, BATCH, lengths).unwrap(), &single, expected, 1e-5);
    check_in(&Fft::new(kind, Precision::Double, BATCH, lengths).unwrap(), input, expected, 1e-13);
}

#[test]
fn a_nan_stays_in_its_own_signal() {
    for len in [12, 15] {
        let (fft, width) = (Fft::new(FftKind::RealForward, Precision::Single, 20, &[len]).unwrap(), 2 * (len / 2 + 1));
        let mut input = vec![1f32; 20 * len];
        input[3 * len] = f32::NAN;
        for cx in context_pairs().flatten() {
            let mut output = vec![0f32; 20 * width];
            fft.run(cx, cast_slice(&input), cast_slice_mut(&mut output)).unwrap();
            for (row, spectrum) in output.chunks(width).enumerate() {
                assert_eq!(spectrum.iter().any(|part| part.is_nan()), row == 3, "row {row} of length {len}");
            }
        }
    }
}

#[test]
fn all_kinds_match_the_definition() {
    let mut rng = Rng::with_seed(1);
    for lengths in LENGTHS {
        let (count, len) = (BATCH * lengths.iter().product::<usize>(), lengths[lengths.len() - 1]);
        let signal: Vec<_> = (0..count).map(|_| Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5)).collect();
        for (kind, is_inverse) in [(FftKind::Forward, false), (FftKind::Inverse, true)] {
            check(kind, lengths, cast_slice(&signal), cast_slice(&dft(signal.clone(), lengths, is_inverse)));
        }

        let halve =
            |full: &[Complex64]| full.chunks(len).flat_map(|row| &row[..len / 2 + 1]).copied().collect::<Vec<_>>();
        let real: Vec<f64> = signal.iter().map(|z| z.re).collect();
        let spectrum = dft(real.iter().map(|&x| x.into()).collect(), lengths, false);
        check(FftKind::RealForward, lengths, &real, cast_slice(&halve(&spectrum)));

        // Any input is allowed: an entry that stands for its mirror image too counts twice, in the real part.
        let weight = |k: usize| if k == 0 || 2 * k == len { 1.0 } else { f64::from(2 * u8::from(2 * k < len)) };
        let weighted = signal.iter().enumerate().map(|(index, z)| z * weight(index % len)).collect();
        let expected: Vec<f64> = dft(weighted, lengths, true).iter().map(|z| z.re).collect();
        check(FftKind::RealInverse, lengths, cast_slice(&halve(&signal)), &expected);
    }
}

#[test]
fn long_transforms_of_a_few_points_are_their_waves() {
    let mut rng = Rng::with_seed(2);
    for len in [1 << 18, 2 * 3 * 5 * 7 * 9 * 11 * 13, 2 * 131_101] {
        let places: Vec<[usize; 3]> = (0..BATCH).map(|_| [0, 1, len / 2].map(|low| rng.usize(low..=len / 2))).collect();
        let mut signal = vec![Complex64::ZERO; BATCH * len];
        for (row, places) in signal.chunks_mut(len).zip(&places) {
            places.iter().for_each(|&place| row[place] = Complex64::new(rng.f64() + 1.0, rng.f64()));
        }
        let waves = |data: &[Complex64], radius: f64, turn: f64| -> Vec<Complex64> {
            let transform = |row: &[Complex64]| {
                let points: Vec<_> =
                    row.iter().copied().enumerate().filter(|point| point.1 != Complex64::ZERO).collect();
                let root = |power: usize| Complex64::from_polar(radius, turn * (power % len) as f64 / len as f64);
                (0..len).map(|k| points.iter().map(|&(j, value)| value * root(j * k)).sum()).collect::<Vec<_>>()
            };
            data.chunks(len).flat_map(transform).collect()
        };
        check(FftKind::Forward, &[len], cast_slice(&signal), cast_slice(&waves(&signal, 1.0, -TAU)));
        check(FftKind::Inverse, &[len], cast_slice(&signal), cast_slice(&waves(&signal, 1.0 / len as f64, TAU)));

        let real: Vec<f64> = signal.iter().map(|z| z.re).collect();
        let spectrum = waves(&real.iter().map(|&x| x.into()).collect::<Vec<_>>(), 1.0, -TAU);
        let half: Vec<_> = spectrum.chunks(len).flat_map(|row| &row[..len / 2 + 1]).copied().collect();
        check(FftKind::RealForward, &[len], &real, cast_slice(&half));
        check(FftKind::RealInverse, &[len], cast_slice(&half), &real);
    }
}
