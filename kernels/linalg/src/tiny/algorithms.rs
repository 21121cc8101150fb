//! Textbook factorizations of row-major matrices. Pivots and `info` are kept as entries.

use super::entry::Entry;
use crate::Solve;

/// Factors one triangle in place, and returns `info`.
#[inline(always)]
pub(super) fn cholesky<E: Entry>(a: &mut [E], order: usize, lower: bool) -> E {
    let at = |i: usize, j: usize| if lower { i * order + j } else { j * order + i };
    let (a, zero) = (&mut a[..order * order], E::number(0));
    let mut info = zero;
    for j in 0..order {
        for i in j..order {
            let mut sum = a[at(i, j)];
            for k in 0..j {
                sum = sum.less_product(a[at(i, k)], a[at(j, k)].conjugated());
            }
            if i == j {
                info = sum.choose(PartialOrd::gt, zero, info, info.choose(PartialEq::eq, zero, E::number(j + 1), info));
            }
            a[at(i, j)] = if i == j { sum.root() } else { sum.divided(a[at(j, j)]) };
        }
    }
    info
}

/// Factors a square matrix in place, writes the row swaps counted from one, and returns `info`.
#[inline(always)]
pub(super) fn lu<E: Entry>(a: &mut [E], order: usize, pivots: &mut [E]) -> E {
    let (a, zero) = (&mut a[..order * order], E::number(0));
    let mut info = zero;
    for k in 0..order {
        let (mut best, mut row) = (a[k * order + k].size(), E::number(k + 1));
        for i in k + 1..order {
            let size = a[i * order + k].size();
            row = size.choose(PartialOrd::gt, best, E::number(i + 1), row);
            best = size.choose(PartialOrd::gt, best, size, best);
        }
        pivots[k] = row;
        for i in k + 1..order {
            let number = E::number(i + 1);
            if row.any_equal(number) {
                for j in 0..order {
                    let (upper, lower) = (a[k * order + j], a[i * order + j]);
                    a[k * order + j] = row.choose(PartialEq::eq, number, lower, upper);
                    a[i * order + j] = row.choose(PartialEq::eq, number, upper, lower);
                }
            }
        }
        info = best.choose(PartialEq::eq, zero, info.choose(PartialEq::eq, zero, E::number(k + 1), info), info);
        let pivot = best.choose(PartialEq::eq, zero, E::number(1), a[k * order + k]);
        for i in k + 1..order {
            let factor = a[i * order + k].divided(pivot);
            a[i * order + k] = factor;
            for j in k + 1..order {
                a[i * order + j] = a[i * order + j].less_product(factor, a[k * order + j]);
            }
        }
    }
    info
}

/// Replaces the `count` right-hand sides in `b` by the solutions.
#[inline(always)]
pub(super) fn solve<E: Entry>(solve: Solve, a: &[E], order: usize, b: &mut [E], count: usize) {
    let is_transposed = solve.transpose == solve.left_side;
    let (a_down, a_across) = if is_transposed { (1, order) } else { (order, 1) };
    let (b_down, b_across) = if solve.left_side { (count, 1) } else { (1, order) };
    let unknown = |step: usize| if solve.lower != is_transposed { step } else { order - 1 - step };
    let coefficient = |i: usize, k: usize| {
        let entry = a[i * a_down + k * a_across];
        if solve.conjugate { entry.conjugated() } else { entry }
    };
    for side in 0..count {
        for step in 0..order {
            let at = |i: usize| i * b_down + side * b_across;
            let i = unknown(step);
            let mut sum = b[at(i)];
            for earlier in 0..step {
                sum = sum.less_product(coefficient(i, unknown(earlier)), b[at(unknown(earlier))]);
            }
            b[at(i)] = if solve.unit_diagonal { sum } else { sum.divided(coefficient(i, i)) };
        }
    }
}
