//! HLO's syntax of shardings, which `mhlo.sharding` holds as a string.

use pjrt_cpu_ir::{Dims, Error, Result, Sharding, ensure, row_major_strides};

use super::{Scan, Scanner};
use crate::generic::Attr;
use crate::limits::{self, MAX_DEVICES};

/// The sharding of an array, or those of a tuple's arrays. One that is left to the backend is `None`.
pub fn hlo_shardings(source: &str) -> Result<Vec<Option<Sharding>>> {
    let mut text = Scanner::new(source);
    let mut inside = text.clone();
    match inside.eat("{") && (inside.sees("{") || inside.sees("}")) {
        true => text.list("{", "}", Scanner::hlo_sharding),
        false if source.is_empty() => Ok(Vec::new()),
        false => Ok(vec![text.hlo_sharding()?]),
    }
}

/// The numbers from zero on, in an array of these dimensions, read in the order of its transposition.
pub fn transposed_iota(dims: &[usize], permutation: &[usize]) -> Result<Vec<usize>> {
    let count = dims.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    limits::check("the number of devices", count.max(dims.len()), MAX_DEVICES)?;
    let mut sorted = permutation.to_vec();
    sorted.sort_unstable();
    ensure!(sorted.into_iter().eq(0..dims.len()), "{permutation:?} does not permute {} axes", dims.len());
    let (strides, mut devices) = (row_major_strides(dims), vec![0]);
    for &axis in permutation.iter().filter(|&&axis| dims[axis] != 1) {
        let stride = strides[axis];
        devices = devices.into_iter().flat_map(|start| (0..dims[axis]).map(move |at| start + at * stride)).collect();
    }
    Ok(devices)
}

impl Scanner<'_> {
    /// Sizes or axes between two delimiters.
    pub fn sizes(&mut self, open: &str, close: &str) -> Result<Dims> {
        self.list(open, close, |text| Attr::size_of(text.integer()?)).map(Dims::from_vec)
    }

    /// `[2,4]T(1,0)`, which lists devices.
    pub fn device_iota(&mut self) -> Result<Vec<usize>> {
        let dims = self.sizes("[", "]")?;
        let permutation = if self.eat("T") { self.sizes("(", ")")? } else { (0..dims.len()).collect() };
        transposed_iota(&dims, &permutation)
    }

    fn hlo_sharding(&mut self) -> Result<Option<Sharding>> {
        self.expect("{")?;
        let sharding = match self.word()? {
            "replicated" | "maximal" | "single_device" | "maximal_mesh" => Some(Sharding::Replicated),
            "unknown" | "manual" => None,
            "devices" => Some(self.tiled_sharding()?),
            kind => return Err(Error::unimplemented(format!("shardings of the kind `{kind}` are not supported"))),
        };
        while !self.eat("}") {
            self.skip_group()?;
        }
        Ok(sharding)
    }

    /// `=[2,1,2]<=[4] last_tile_dim_replicate` or `=[2,1]0,1`
    fn tiled_sharding(&mut self) -> Result<Sharding> {
        self.expect("=")?;
        let tiles = self.sizes("[", "]")?;
        let mut partitions = Vec::new();
        if self.eat("<=") {
            partitions = self.device_iota()?;
        }
        while partitions.is_empty() || self.eat(",") {
            partitions.push(Attr::size_of(self.integer()?)?);
        }
        let mut are_terms = vec![false; usize::from(self.eat_word("last_tile_dim_replicate"))];
        if self.eat("last_tile_dims=") {
            are_terms = self.list("{", "}", |text| Ok(text.word()? == "unreduced"))?;
        }
        tile_assignment(tiles, partitions, &are_terms)
    }
}

/// The sharding of devices that are listed in an array of these dimensions. Its last axes do not cut the array: each
/// holds copies of a tile, or the terms of its sum.
pub fn tile_assignment(mut tiles: Dims, mut partitions: Vec<usize>, are_terms: &[bool]) -> Result<Sharding> {
    let count = tiles.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(count == partitions.len() && count > 0, "{tiles:?} tiles do not match {} devices", partitions.len());
    let (rank, mut terms) = (tiles.len().saturating_sub(are_terms.len()), 1);
    if let Some(axis) = (rank..tiles.len()).find(|axis| are_terms[axis - rank]) {
        let order: Dims = (0..tiles.len()).filter(|&own| own != axis).chain([axis]).collect();
        partitions = transposed_iota(&tiles, &order)?.into_iter().map(|place| partitions[place]).collect();
        terms = tiles[axis];
    }
    tiles.truncate(rank);
    let is_whole = terms == 1 && tiles.iter().all(|&size| size == 1);
    Ok(if is_whole { Sharding::Replicated } else { Sharding::Tiled { tiles, partitions, terms } })
}
