//! Our products and factorizations beside those of `gemm` and `faer`, on one thread. A ratio above 1 is in our favour.

use std::hint::black_box;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::traits::ComplexField;
use faer::traits::math_utils::{from_f64, one, zero};
use faer::{Accum, MatMut, MatRef, Par, Side, c32, c64};
use pjrt_cpu_benches::{Bench, median_seconds};
use pjrt_cpu_kernels_base::Scratch;
use pjrt_cpu_kernels_dot::{self as dot, Dot, DotDimensions, Layout};
use pjrt_cpu_kernels_linalg::{self as linalg, Array, Operation, Plan, Solve};

const PRODUCTS: [[usize; 3]; 5] = [[8, 8, 8], [64, 64, 64], [512, 512, 512], [8, 3072, 768], [1, 3072, 768]];
const ORDERS: [usize; 3] = [8, 64, 512];
const SOLVE: Solve = Solve { left_side: true, lower: true, unit_diagonal: false, transpose: false, conjugate: false };

/// Numbers below a half in each part, whose real ones have the type `R`.
fn random<T: Pod, R: Pod + ComplexField>(count: usize) -> Scratch<T> {
    let (mut numbers, mut rng) = (Scratch::new(count).unwrap(), fastrand::Rng::with_seed(0));
    cast_slice_mut::<T, R>(&mut numbers).fill_with(|| from_f64(rng.f64() - 0.5));
    numbers
}

fn report(name: &str, ours: f64, others: &[(&str, f64)]) {
    print!("{name:<32} {:>11.3} µs", ours * 1e6);
    others.iter().for_each(|(library, seconds)| print!("   {library} {:>5.2}", seconds / ours));
    println!();
}

fn products<T: Pod + ComplexField<Real: Pod>>(bench: &Bench, element: dot::Element) {
    for [m, n, k] in PRODUCTS {
        let name = format!("dot {element:?} {m}x{n}x{k}");
        if !bench.wants(&name) {
            continue;
        }
        let [a, b, mut c] = [m * k, k * n, m * n].map(random::<T, T::Real>);
        let [lhs, rhs, result] = [[m, k], [k, n], [m, n]].map(|sizes| Layout::dense(element, &sizes));
        let dot = Dot::new(bench.isa, &lhs, &rhs, &result, &DotDimensions::MATRIX_PRODUCT).unwrap();
        let ours = median_seconds(|| dot.run(bench.threads.serial(), &a, &b, &mut c).unwrap());
        let faer = median_seconds(|| {
            let (a, b) = (MatRef::from_row_major_slice(&a, m, k), MatRef::from_row_major_slice(&b, k, n));
            matmul(MatMut::from_row_major_slice_mut(&mut c, m, n), Accum::Replace, a, b, one::<T>(), Par::Seq);
        });
        let (to, wide, deep, alone) = (c.as_mut_ptr(), n as isize, k as isize, gemm::Parallelism::None);
        // SAFETY: the three are dense matrices of these sizes.
        let gemm = median_seconds(|| unsafe {
            let (a, b) = (a.as_ptr(), b.as_ptr());
            gemm::gemm(m, n, k, to, 1, wide, false, a, 1, deep, b, 1, wide, zero(), one(), false, false, false, alone);
        });
        report(&name, ours, &[("faer", faer), ("gemm", gemm)]);
    }
}

fn factorizations<T: Pod + ComplexField<Real = f64>>(bench: &Bench, element: linalg::Element) {
    type Case<T> = (&'static str, Operation, fn(MatRef<'_, T>));
    let cases: [Case<T>; 6] = [
        ("cholesky", Operation::Potrf { lower: true }, |a| drop(black_box(a.llt(Side::Lower).unwrap()))),
        ("lu", Operation::Getrf, |a| drop(black_box(a.partial_piv_lu()))),
        ("solve", Operation::Trsm(SOLVE), |a| {
            solve_lower_triangular_in_place(a, black_box(a.to_owned().as_mut()), Par::Seq)
        }),
        ("qr", Operation::Geqrf, |a| drop(black_box(a.qr()))),
        ("eigenvectors", Operation::Heevd { lower: true, vectors: true }, |a| {
            drop(black_box(a.self_adjoint_eigen(Side::Lower).unwrap()))
        }),
        ("svd", Operation::Gesdd { full: false, left: true, right: true }, |a| drop(black_box(a.thin_svd().unwrap()))),
    ];
    for ((name, operation, theirs), order) in cases.into_iter().flat_map(|case| ORDERS.map(|order| (case, order))) {
        let name = format!("{name} {element:?} {order}");
        if !bench.wants(&name) {
            continue;
        }
        // With a heavy diagonal, either triangle is that of a positive definite matrix.
        let mut matrix = random::<T, f64>(order * order);
        matrix.iter_mut().step_by(order + 1).for_each(|entry| *entry = from_f64(order as f64));
        let plan = Plan::new(operation, element, 1, order, order).unwrap();
        let operands: Vec<&[u8]> = plan.operands().iter().map(|_| cast_slice(&matrix)).collect();
        let size = |array: &Array| array.element.map_or(4, |own| if own == element { size_of::<T>() } else { 8 });
        let allocate = |array: &Array| Scratch::<u8>::new(array.dims.iter().product::<usize>() * size(array)).unwrap();
        let mut results: Vec<_> = plan.results().iter().map(allocate).collect();
        let mut results: Vec<&mut [u8]> = results.iter_mut().map(|array| &mut **array).collect();
        let ours = median_seconds(|| plan.run(bench.context().serial(), &operands, &mut results).unwrap());
        let faer = median_seconds(|| theirs(MatRef::from_column_major_slice(&matrix, order, order)));
        report(&name, ours, &[("faer", faer)]);
    }
}

fn main() {
    let bench = Bench::start();
    products::<f32>(&bench, dot::Element::F32);
    products::<f64>(&bench, dot::Element::F64);
    products::<c32>(&bench, dot::Element::C64);
    products::<c64>(&bench, dot::Element::C128);
    factorizations::<f64>(&bench, linalg::Element::F64);
    factorizations::<c64>(&bench, linalg::Element::C128);
}
