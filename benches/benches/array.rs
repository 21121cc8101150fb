//! Sorts, top-k, transposes, scans and Fourier transforms. Sorts stand beside the standard library's.

use bytemuck::{cast_slice, cast_slice_mut};
use pjrt_cpu_benches::{Bench, median_seconds};
use pjrt_cpu_kernels_array::{
    Fft, FftKind, Number, Precision, Scan, ScanOp, ScanType, Sort, SortKey, StridedCopy, TopK,
};
use pjrt_cpu_kernels_base::Scratch;

/// `count` floats of `size` bytes, each a sum of two uniform numbers.
fn floats(size: usize, count: usize) -> Scratch<u8> {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(0), Scratch::new(size * count).unwrap());
    let mut next = || rng.f64() - rng.f64();
    if size == 8 {
        cast_slice_mut(&mut bytes).fill_with(next);
    } else {
        cast_slice_mut(&mut bytes).fill_with(|| next() as f32);
    }
    bytes
}

fn sort(bench: &Bench, name: &str, size: usize, [rows, len]: [usize; 2], with_indices: bool) {
    let infinity = if size == 8 { f64::INFINITY.to_bits() } else { f32::INFINITY.to_bits().into() };
    let key = SortKey { operand: 0, part: 0, number: Number::Canonical { size, infinity }, descending: false };
    let sizes = &[size, 4][..1 + usize::from(with_indices)];
    let plan = Sort::new(&[rows, len], 1, sizes).unwrap().by_keys(&[key]).unwrap();
    let (values, indices) = (floats(size, rows * len), (0..(rows * len) as u32).collect::<Vec<_>>());
    let (operands, mut result) =
        ([&values, cast_slice(&indices)], floats(if with_indices { 4 } else { size }, rows * len));
    let seconds = median_seconds(|| {
        let results = &mut [None, Some(&mut *result)][2 - sizes.len()..];
        plan.run(bench.context(), &operands[..sizes.len()], results).unwrap();
    });
    let keys: Vec<u64> = cast_slice::<u8, u32>(&values).iter().take(rows * len).map(|&bits| bits.into()).collect();
    let standard = median_seconds(|| keys.clone().chunks_mut(len).for_each(<[u64]>::sort_unstable));
    let [ours, standard] = [seconds, standard].map(|seconds| seconds * 1e9 / (rows * len) as f64);
    let row = bench.traffic_row(name, seconds, values.len() + result.len());
    println!("{row} {ours:>6.2} ns a key, sort_unstable on one thread {standard:>5.2}");
}

fn main() {
    let bench = Bench::start();
    let cx = bench.context();
    for shape @ [rows, len] in [[1, 1 << 19], [1, 10_000], [100, 4096], [4096, 100], [50_000, 8]] {
        for (size, with_indices) in [(4, false), (4, true), (8, false), (8, true)] {
            let name = format!("{} f{} {rows}x{len}", if with_indices { "argsort" } else { "sort" }, 8 * size);
            if bench.wants(&name) {
                sort(&bench, &name, size, shape, with_indices);
            }
        }
    }
    let measure = |name: String, [input, output]: [usize; 2], run: &dyn Fn(&[u8], &mut [u8])| {
        if bench.wants(&name) {
            let (input, mut output) = (floats(4, input / 4), floats(4, output / 4));
            let seconds = median_seconds(|| run(&input, &mut output));
            println!("{}", bench.traffic_row(&name, seconds, input.len() + output.len()));
        }
    };
    for [rows, len, k] in [[32, 50_000, 40], [1, 1_000_000, 100], [4096, 64, 4], [256, 1000, 10], [16, 50_000, 1000]] {
        let plan = TopK::new(rows, len, k, &Number::TotalOrder(4), true).unwrap();
        measure(format!("top-k {rows}x{len} {k}"), [4 * rows * len, 8 * rows * k], &|input, output| {
            let (values, indices) = output.split_at_mut(4 * rows * k);
            plan.run(cx, input, values, indices).unwrap();
        });
    }
    let transposes: [(usize, &[usize], &[usize]); 9] = [
        (4, &[2048, 2048], &[1, 0]),
        (4, &[1000, 1000], &[1, 0]),
        (4, &[256, 256], &[1, 0]),
        (8, &[1024, 1024], &[1, 0]),
        (2, &[2048, 2048], &[1, 0]),
        (4, &[8, 3136, 64], &[0, 2, 1]),
        (4, &[8, 50_176, 3], &[0, 2, 1]),
        (4, &[8, 3, 50_176], &[0, 2, 1]),
        (4, &[4, 256, 8, 64], &[0, 2, 1, 3]),
    ];
    for (size, dims, permutation) in transposes {
        let plan = StridedCopy::transpose(dims, permutation, size).unwrap();
        measure(format!("transpose {size}B {dims:?}"), [plan.source_len(); 2], &|from, to| plan.run(cx, from, to));
    }
    for [rows, len] in [[2048, 1024], [1, 1 << 21]] {
        let plan = Scan::new(rows, len, ScanType::F32, ScanOp::Add, false).unwrap();
        measure(format!("cumsum {rows}x{len}"), [4 * rows * len; 2], &|from, to| plan.run(cx, from, to).unwrap());
    }
    for (batch, lengths) in [(1, &[1024, 1024][..]), (1024, &[1024]), (1, &[1 << 20]), (1, &[64, 64, 64])] {
        let plan = Fft::new(FftKind::Forward, Precision::Single, batch, lengths).unwrap();
        let bytes = 8 * batch * lengths.iter().product::<usize>();
        measure(format!("fft c64 {batch}x{lengths:?}"), [bytes; 2], &|from, to| plan.run(cx, from, to).unwrap());
    }
}
