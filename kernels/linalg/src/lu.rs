//! The LU factorization with partial pivoting.
//!
//! A panel is factored in a column-major copy, as narrower panels again.

use num_traits::Float;
use pjrt_cpu_kernels_base::{Context, Isa};

use crate::Result;
use crate::blas::{self, Factor, Part, Triangle, for_column_blocks, solve_in_place, subtract_product};
use crate::matrix::{Matrix, copy};
use crate::panels::{self, Factorization};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The widest panel that is factored a column at a time.
const NARROW: usize = 16;

/// Factors `a` in place, writes the row swaps counted from one, and returns `info`.
pub(crate) fn factor<T: Scalar>(cx: Context<'_>, a: MatMut<'_, T>, pivots: &mut [i32]) -> Result<i32> {
    let width = panels::width_for(pivots.len());
    let outcome = factor_in_panels(cx, a, width)?;
    pivots.iter_mut().zip(outcome.swaps).for_each(|(pivot, row)| *pivot = row as i32 + 1);
    Ok(outcome.info)
}

struct Outcome {
    /// The row that each row was swapped with, in turn.
    swaps: Vec<usize>,
    info: i32,
}

fn factor_in_panels<T: Scalar>(cx: Context<'_>, mut a: MatMut<'_, T>, width: usize) -> Result<Outcome> {
    let outcomes = panels::factor(cx, &Lu, a.rb_mut(), width)?;
    let swaps: Vec<usize> = outcomes
        .iter()
        .zip((0..).step_by(width))
        .flat_map(|(panel, first)| panel.swaps.iter().map(move |row| first + row))
        .collect();
    // Each panel has yet to see the swaps of later ones.
    let cx = if swaps.len() > 128 { cx } else { cx.serial() };
    for_column_blocks(cx, a.subcols_mut(0, swaps.len()), width, &|_, first, block| {
        swap_rows(block, &swaps, first + width);
        Ok(())
    })?;
    Ok(Outcome { swaps, info: panels::first_failure(outcomes.iter().map(|panel| panel.info), width) })
}

/// Makes the swaps from the one at `first` on.
fn swap_rows<T>(mut a: MatMut<'_, T>, swaps: &[usize], first: usize) {
    for (row, &other) in swaps.iter().enumerate().skip(first).filter(|&(row, &other)| row != other) {
        a.swap_rows(row, other);
    }
}

struct Lu;

impl<T: Scalar> Factorization<T> for Lu {
    type Outcome = Outcome;

    fn factor(&self, cx: Context<'_>, panel: MatMut<'_, T>, _: bool) -> Result<Outcome> {
        if panel.row_stride() != 1 {
            let mut columns = Matrix::copy_of(panel.rb())?;
            let outcome = self.factor(cx, columns.view_mut(), true)?;
            copy(panel, columns.view(), false);
            Ok(outcome)
        } else if panel.ncols() > NARROW {
            factor_in_panels(cx.serial(), panel, NARROW)
        } else {
            Ok(factor_columns(cx.isa, panel))
        }
    }

    fn apply(
        &self,
        cx: Context<'_>,
        (panel, outcome): (MatRef<'_, T>, &Outcome),
        _: usize,
        mut block: MatMut<'_, T>,
    ) -> Result {
        swap_rows(block.rb_mut(), &outcome.swaps, 0);
        let ((diagonal, below), (mut top, bottom)) =
            (panel.split_at_row(panel.ncols()), block.split_at_row_mut(panel.ncols()));
        solve_in_place(
            cx,
            Triangle { matrix: diagonal, lower: true, unit_diagonal: true, conjugate: false },
            top.rb_mut(),
        )?;
        subtract_product(cx, bottom, Part::All, Factor::plain(below), Factor::plain(top.rb()))
    }
}

fn factor_columns<T: Scalar>(isa: Isa, panel: MatMut<'_, T>) -> Outcome {
    let mut columns: Vec<&mut [T]> = panel.into_columns().collect();
    let mut outcome = Outcome { swaps: Vec::with_capacity(columns.len()), info: 0 };
    for k in 0..columns.len() {
        let row = k + blas::largest(isa, &columns[k][k..]);
        outcome.swaps.push(row);
        columns.iter_mut().for_each(|column| column.swap(k, row));
        let (done, rest) = columns.split_at_mut(k + 1);
        let (pivot, below) = (done[k][k], &mut done[k][k + 1..]);
        if pivot.magnitude() >= Float::min_positive_value() {
            blas::scale(isa, below, T::ONE.over(pivot));
        } else if pivot != T::ZERO {
            below.iter_mut().for_each(|entry| *entry = entry.over(pivot));
        } else if outcome.info == 0 {
            outcome.info = k as i32 + 1;
        }
        for column in rest {
            let factor = -column[k];
            blas::add_scaled(isa, &mut column[k + 1..], factor, below);
        }
    }
    outcome
}
