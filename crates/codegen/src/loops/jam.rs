//! Computes a few neighbouring pixels at once, so that windows which overlap share their loads and their weights.

use pjrt_cpu_ir::{Computation, Op, Result};

use super::nest::{Nest, Role};
use crate::graph::{Affine, Index, Node, Store, Tracer};

/// The pixels of a row that are taken together, the best first. Their sums and a window's taps must fit the registers.
const WIDTHS: [usize; 5] = [4, 7, 5, 3, 2];
const MOST_PIXELS: usize = 8;
/// The features fill the lanes.
const FEWEST_FEATURES: usize = 16;
/// A smaller nest does not repay the longer code, and a larger body would spill.
const SMALLEST_NEST: usize = 4096;
const MOST_NODES: usize = 96;

fn loads(nest: &Nest) -> usize {
    nest.graph.nodes().filter(|info| matches!(info.node, Node::Load { .. })).count()
}

/// A nest that does what `plain` does with at most two thirds of the loads, if the region convolves an image whose
/// features come last. Pooling has no weights to share, and is slower so.
pub(super) fn windows(
    region: &Computation,
    dims: &[usize],
    plain: &Nest,
    body: &mut impl FnMut(&mut Tracer, &[Affine]) -> Result<Vec<Store>>,
) -> Result<Option<Nest>> {
    let has_windows = region.instructions().iter().any(|own| matches!(own.op, Op::Convolution(_)));
    let [outer @ .., columns, features] = dims else { return Ok(None) };
    let suits = has_windows
        && *features >= FEWEST_FEATURES
        && dims.iter().product::<usize>() >= SMALLEST_NEST
        && plain.graph.folds.is_empty()
        && plain.graph.nodes().count() <= MOST_NODES;
    let Some(width) = WIDTHS.into_iter().find(|&width| suits && columns.is_multiple_of(width)) else { return Ok(None) };
    let height = if outer.last().is_some_and(|rows| rows % 2 == 0) && 2 * width <= MOST_PIXELS { 2 } else { 1 };
    let (across, down) = (outer.len(), outer.len().saturating_sub(1));
    let mut blocks = dims.to_vec();
    blocks[across] /= width;
    blocks[down] /= height;
    let jammed = Nest::trace(region, &blocks, &vec![Role::Free; dims.len()], |tracer, index, _| {
        let (mut stores, mut own): (_, Index) = (Vec::new(), index.iter().cloned().collect());
        for (column, row) in (0..width).flat_map(|column| (0..height).map(move |row| (column, row))) {
            own[down] = index[down].scaled(height as i64).shifted(row as i64);
            own[across] = index[across].scaled(width as i64).shifted(column as i64);
            stores.extend(body(tracer, &own)?);
        }
        Ok(stores)
    })?;
    Ok((3 * loads(&jammed) <= 2 * width * height * loads(plain)).then_some(jammed))
}
