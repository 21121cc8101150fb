use fastrand::Rng;
use pjrt_cpu_kernels_linalg::{Element, Operation, Plan, PlanError, Solve};

use crate::dense::Dense;
use crate::{ELEMENTS, check_batch, is_single};

/// Batch sizes, rows and columns around the edges of lanes, tiles and panels.
const SHAPES: [[usize; 3]; 19] = [
    [2, 0, 0],
    [2, 0, 3],
    [2, 3, 0],
    [1, 1, 1],
    [1, 2, 2],
    [2, 3, 3],
    [1, 4, 4],
    [1, 7, 7],
    [1500, 3, 3],
    [11, 16, 16],
    [9, 5, 2],
    [9, 2, 5],
    [3, 17, 17],
    [1, 33, 33],
    [1, 73, 73],
    [1, 300, 1],
    [1, 49, 130],
    [1, 130, 49],
    [1, 161, 161],
];

fn for_each_case(mut test: impl FnMut(&mut Rng, Element, [usize; 3])) {
    let mut rng = Rng::with_seed(1);
    ELEMENTS.into_iter().for_each(|element| SHAPES.into_iter().for_each(|shape| test(&mut rng, element, shape)));
}

fn check_cholesky(rng: &mut Rng, element: Element, count: usize, order: usize, lower: bool) {
    let mut random = || Dense::random(rng, element, order, order).hermitian().with_diagonal(2.0 * order as f64);
    let problems: Vec<_> = (0..count).map(|_| vec![random().triangle(lower, f64::NAN)]).collect();
    check_batch(Operation::Cholesky { lower }, element, &problems, &|a, results, tolerance| {
        let factor = if lower { results[0].clone() } else { results[0].adjoint() };
        (&factor * &factor.adjoint()).triangle(lower, 0.0).is_near(&a[0].triangle(lower, 0.0), tolerance)
    });
}

#[test]
fn cholesky() {
    for_each_case(|rng, element, [count, rows, columns]| {
        if rows == columns {
            [false, true].into_iter().for_each(|lower| check_cholesky(rng, element, count, rows, lower));
        }
    });
    check_cholesky(&mut Rng::with_seed(1), Element::F64, 1, 530, true);
}

#[test]
fn cholesky_reports_the_first_bad_pivot() {
    for (count, order, bad) in [(1, 3, 1), (9, 5, 4), (1, 150, 70)] {
        let a = Dense::identity(order).map(|i, j, z| if i >= bad { -z } else { z + f64::from(u8::from(j > i)) });
        let problems = vec![vec![a]; count];
        check_batch(Operation::Potrf { lower: true }, Element::F32, &problems, &|_, results, _| {
            results[1].reals() == [bad as f64 + 1.0] && results[0][(0, 1)].re == 1.0
        });
        check_batch(Operation::Cholesky { lower: true }, Element::C128, &problems, &|_, results, _| {
            results[0].entries.iter().all(|z| z.re.is_nan())
        });
    }
}

fn check_lu(element: Element, problems: &[Vec<Dense>], info: f64) {
    check_batch(Operation::Getrf, element, problems, &|a, results, tolerance| {
        let (a, inner) = (&a[0], results[1].columns);
        let mut order: Vec<usize> = (0..a.rows).collect();
        results[1].reals().iter().enumerate().for_each(|(row, &other)| order.swap(row, other as usize - 1));
        let l = results[0].corner(a.rows, inner).triangle(true, 0.0).with_diagonal(1.0);
        let product = &l * &results[0].corner(inner, a.columns).triangle(false, 0.0);
        product.is_near(&a.map(|i, j, _| a[(order[i], j)]), tolerance)
            && l.largest() <= 2.0
            && results[2].reals() == [info]
    });
}

#[test]
fn lu() {
    for_each_case(|rng, element, [count, rows, columns]| {
        let problems: Vec<_> = (0..count).map(|_| vec![Dense::random(rng, element, rows, columns)]).collect();
        check_lu(element, &problems, 0.0);
        if let Some(empty) = rows.min(columns).checked_sub(2) {
            let singular = problems[0][0].map(|_, j, z| if j == empty { 0.0.into() } else { z });
            check_lu(element, &vec![vec![singular]; count], empty as f64 + 1.0);
        }
    });
}

#[test]
fn triangular_solves() {
    for_each_case(|rng, element, [count, rows, columns]| {
        for options in (0..32).filter(|options| count * rows * columns < 200 || options % 7 == rows % 7) {
            let [left_side, lower, unit_diagonal, transpose, conjugate] =
                [1, 2, 4, 8, 16].map(|bit| options & bit != 0);
            let order = if left_side { rows } else { columns };
            let mut random = || {
                let a = Dense::random(rng, element, order, order)
                    .map(|i, j, z| if i == j { z + 2.0 } else { z / order as f64 });
                let a = if unit_diagonal { a.with_diagonal(f64::NAN) } else { a };
                vec![a.triangle(lower, f64::NAN), Dense::random(rng, element, rows, columns)]
            };
            let problems: Vec<_> = (0..count).map(|_| random()).collect();
            let solve = Solve { left_side, lower, unit_diagonal, transpose, conjugate };
            check_batch(Operation::Trsm(solve), element, &problems, &|operands, x, tolerance| {
                let a = operands[0].triangle(lower, 0.0).map(|_, _, z| if conjugate { z.conj() } else { z });
                let a = if unit_diagonal { a.with_diagonal(1.0) } else { a };
                let a = if transpose { a.transpose() } else { a };
                (if left_side { &a * &x[0] } else { &x[0] * &a }).is_near(&operands[1], tolerance)
            });
        }
    });
}

/// Multiplies `c` by the reflections one by one.
fn times_q(vectors: &Dense, taus: &Dense, mut c: Dense) -> Dense {
    for (k, tau) in taus.entries.iter().enumerate().rev() {
        let v = Dense::new(c.rows, 1, |i, _| if i > k { vectors[(i, k)] } else { f64::from(u8::from(i == k)).into() });
        let weights = &v.adjoint() * &c;
        c = c.map(|i, j, z| z - tau * v.entries[i] * weights.entries[j]);
    }
    c
}

#[test]
fn qr() {
    for_each_case(|rng, element, [count, rows, columns]| {
        let extreme = if is_single(element) { 1e30 } else { 1e250 };
        let scale = |index: usize| [1.0, extreme, 1.0 / extreme][index % 3];
        let problems: Vec<_> = (0..count)
            .map(|index| vec![Dense::random(rng, element, rows, columns).map(|_, _, z| z * scale(index))])
            .collect();
        check_batch(Operation::Geqrf, element, &problems, &|a, results, tolerance| {
            let r = results[0].triangle(false, 0.0);
            let is_opposed =
                rows < 2 || columns == 0 || r[(0, 0)].im == 0.0 && (r[(0, 0)].re > 0.0) != (a[0][(0, 0)].re > 0.0);
            is_opposed && times_q(&results[0], &results[1], r).is_near(&a[0], tolerance)
        });
        if columns <= rows {
            let reflectors = columns - columns / 4;
            let taus = Dense::random(rng, element, 1, reflectors).map(|_, _, z| z / rows as f64);
            let problem = vec![Dense::random(rng, element, rows, columns), taus];
            let expected = times_q(&problem[0], &problem[1], Dense::identity(rows).corner(rows, columns));
            check_batch(Operation::Orgqr { reflectors }, element, &[problem], &|_, q, tolerance| {
                q[0].is_near(&expected, tolerance)
            });
        }
    });
}

#[test]
fn tridiagonal_solves() {
    for_each_case(|rng, element, [count, order, columns]| {
        let mut random =
            || [(1, order), (1, order), (1, order), (order, columns)].map(|(m, n)| Dense::random(rng, element, m, n));
        let problems: Vec<_> = (0..count).map(|_| random().to_vec()).collect();
        check_batch(Operation::Gtsv, element, &problems, &|operands, results, tolerance| {
            let a =
                Dense::new(
                    order,
                    order,
                    |i, j| if i.abs_diff(j) <= 1 { operands[j + 1 - i].entries[i] } else { 0.0.into() },
                );
            (&a * &results[3]).is_within(&operands[3], tolerance * results[3].largest()) && results[4].reals() == [0.0]
        });
    });
    let zeros = [(1, 3), (1, 3), (1, 3), (3, 1)].map(|(m, n)| Dense::new(m, n, |_, _| 0.0));
    check_batch(Operation::Gtsv, Element::F64, &[zeros.to_vec()], &|_, results, _| results[4].reals() == [1.0]);
}

#[test]
fn nan_spreads_without_a_panic() {
    for (count, order) in [(1, 3), (9, 3), (1, 70)] {
        let problems =
            vec![vec![Dense::new(order, order, |i, _| if i == 0 { f64::INFINITY } else { f64::NAN })]; count];
        for operation in [Operation::Getrf, Operation::Geqrf, Operation::Potrf { lower: true }] {
            check_batch(operation, Element::F64, &problems, &|_, results, _| results[0][(2, 2)].is_nan());
        }
    }
}

#[test]
fn bad_shapes_are_refused() {
    let error = |operation, rows, columns| Plan::new(operation, Element::F32, 1, rows, columns).unwrap_err();
    assert_eq!(error(Operation::Potrf { lower: true }, 2, 3), PlanError::NotSquare);
    assert_eq!(error(Operation::Orgqr { reflectors: 3 }, 4, 2), PlanError::TooManyReflectors);
    assert_eq!(error(Operation::Getrf, 1 << 31, 1), PlanError::TooLarge);
}
