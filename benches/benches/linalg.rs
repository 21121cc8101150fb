//! Factorizations of `f64` matrices. Operations are counted by the leading term that LAPACK's notes give.

use bytemuck::cast_slice_mut;
use pjrt_cpu_benches::Bench;
use pjrt_cpu_kernels_base::Scratch;
use pjrt_cpu_kernels_linalg::{Array, Element, Operation, Plan, Solve};

const SOLVE: Solve = Solve { left_side: true, lower: true, unit_diagonal: false, transpose: false, conjugate: false };

/// A name, an operation, its operations as a multiple of `rows² · columns`, and each `[count, rows, columns]`.
type Case = (&'static str, Operation, f64, &'static [[usize; 3]]);

const SQUARES: &[[usize; 3]] = &[[10_000, 3, 3], [200, 32, 32], [1, 128, 128], [1, 512, 512], [1, 1024, 1024]];
const SPECTRAL: &[[usize; 3]] = &[[1000, 3, 3], [20, 32, 32], [1, 256, 256], [1, 512, 512]];
const CASES: &[Case] = &[
    ("cholesky", Operation::Potrf { lower: true }, 1.0 / 3.0, SQUARES),
    ("lu", Operation::Getrf, 2.0 / 3.0, SQUARES),
    ("solve", Operation::Trsm(SOLVE), 1.0, &[[10_000, 3, 3], [1, 512, 1], [1, 512, 64], [1, 1024, 1024]]),
    ("qr", Operation::Geqrf, 4.0 / 3.0, &[[1000, 3, 3], [200, 32, 32], [1, 128, 128], [1, 512, 512]]),
    ("eigenvalues", Operation::Heevd { lower: true, vectors: false }, 4.0 / 3.0, SPECTRAL),
    ("eigenvectors", Operation::Heevd { lower: true, vectors: true }, 14.0 / 3.0, SPECTRAL),
    ("singular values", Operation::Gesdd { full: false, left: false, right: false }, 8.0 / 3.0, SPECTRAL),
    ("svd", Operation::Gesdd { full: false, left: true, right: true }, 28.0 / 3.0, SPECTRAL),
    ("general eigenvectors", Operation::Geev { left: false, right: true }, 26.0, &[[1000, 3, 3], [1, 256, 256]]),
];

/// `count` random arrays. With a heavy diagonal, a matrix's lower triangle is that of a positive definite one.
fn random(array: &Array, count: usize, has_heavy_diagonal: bool) -> Scratch<u8> {
    let (len, columns) = (array.dims.iter().product::<usize>(), array.dims.last().copied().unwrap_or(1));
    let mut bytes =
        Scratch::new(count * len * array.element.map_or(4, |element| if element == Element::C128 { 16 } else { 8 }))
            .unwrap();
    if array.element.is_some() {
        let mut rng = fastrand::Rng::with_seed(0);
        for (index, entry) in cast_slice_mut::<u8, f64>(&mut bytes).iter_mut().enumerate() {
            let is_heavy = has_heavy_diagonal && (index % len).is_multiple_of(columns + 1);
            *entry = if is_heavy { columns as f64 } else { rng.f64() - 0.5 };
        }
    }
    bytes
}

fn main() {
    let bench = Bench::start();
    for &(name, operation, factor, shapes) in CASES {
        for &[count, rows, columns] in shapes {
            let name = format!("{name} {count}x{rows}x{columns}");
            if !bench.wants(&name) {
                continue;
            }
            let plan = Plan::new(operation, Element::F64, count, rows, columns).unwrap();
            let has_heavy_diagonal = matches!(operation, Operation::Potrf { .. } | Operation::Trsm(_));
            let [operands, mut results] = [plan.operands(), plan.results()]
                .map(|arrays| arrays.iter().map(|array| random(array, count, has_heavy_diagonal)).collect::<Vec<_>>());
            let bytes = operands.iter().chain(&results).map(|array| array.len()).sum();
            let operands: Vec<&[u8]> = operands.iter().map(|array| &**array).collect();
            let mut results: Vec<&mut [u8]> = results.iter_mut().map(|array| &mut **array).collect();
            let work = || plan.run(bench.context(), &operands, &mut results).unwrap();
            let operations = factor * (count * rows * rows * columns) as f64;
            println!("{}", bench.row(&name, work, operations as usize, 8, bytes));
        }
    }
}
