//! The products and triangular solves that the factorizations are built from.
//!
//! They work in place on views of any strides. Each entry of a result is one chain of multiply-adds
//! whose order depends on the inner dimension alone, so work may be split in any way.

mod solve;
mod tile;
mod update;
mod vector;

use pjrt_cpu_kernels_base::Context;

use crate::Result;
use crate::view::MatMut;
pub(crate) use solve::{Triangle, solve_in_place};
pub(crate) use tile::prefetch;
pub(crate) use update::{Factor, Part, subtract_product};
pub(crate) use vector::{add_scaled, dot, largest, scale};

/// The multiplications that make a task worth handing to another thread. These routines reach half the rate of a dot.
pub(crate) fn task_cost(cx: Context<'_>) -> usize {
    let target = cx.target();
    target.task_items(1) * target.products_per_cycle() as usize / 2
}

/// The rows from which one column is worth a task.
pub(crate) const TALL: usize = 4096;

type BlockWork<'a, T> = &'a (dyn Fn(Context<'_>, usize, MatMut<'_, T>) -> Result + Sync);

/// Calls `work(context, first_column, block)` for each block of `width` columns, on any thread.
pub(crate) fn for_column_blocks<T: Send>(
    cx: Context<'_>,
    mut view: MatMut<'_, T>,
    width: usize,
    work: BlockWork<'_, T>,
) -> Result {
    if view.ncols() <= width {
        return work(cx, 0, view);
    }
    // A tall matrix has few blocks, each with work for many threads.
    let (mut blocks, inner) = (Vec::new(), if view.nrows() >= TALL { cx } else { cx.serial() });
    while view.ncols() > 0 {
        let (len, block);
        len = width.min(view.ncols());
        (block, view) = view.split_at_col_mut(len);
        blocks.push(Some(block));
    }
    cx.threads.try_for_each_chunk(&mut blocks, 1, |index, block| {
        block[0].take().map_or(Ok(()), |block| work(inner, index * width, block))
    })
}

/// A block width that shares out `columns`, each of `cost` multiplications, as far as that pays.
pub(crate) fn shared_width(cx: Context<'_>, columns: usize, cost: usize) -> usize {
    columns.div_ceil(cx.threads.count()).max(task_cost(cx) / cost.max(1)).max(1).next_multiple_of(16)
}
