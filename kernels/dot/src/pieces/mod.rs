//! Bounds the working memory of a dot or a convolution.
//!
//! Converted operands, a padded input and staged results are copies of whole arrays. Where they would be large, the
//! dimensions are cut into pieces, which are planned as operations of their own and run in turn.

mod cutter;
mod part;
mod piece;

use pjrt_cpu_kernels_base::Threads;

use self::cutter::Cutter;
use self::part::Part;
use crate::contraction::{Contraction, Lowering, check_epilogue};
use crate::finish::Ending;
use crate::layout::Buffer;
use crate::padding::Padding;
use crate::{Error, Layout};

/// Working memory may be this much, and a share of the three arrays.
const FREE_BYTES: usize = 24 << 20;
const SHARE_OF_ARRAYS: usize = 4;

/// The working memory that an operation on these arrays should stay within.
pub fn allowed_bytes(buffers: [Buffer; 3]) -> usize {
    // Tests reach the cuts with small arrays.
    #[cfg(test)]
    if crate::tests::CUTS_EAGERLY.get() {
        return 0;
    }
    FREE_BYTES + buffers.iter().map(|buffer| buffer.bytes).sum::<usize>() / SHARE_OF_ARRAYS
}

/// An operation that is not cut.
pub struct Whole {
    /// Applies to the left operand.
    pub padding: Option<Padding>,
    pub contraction: Contraction,
    pub cycles: f64,
}

impl From<Lowering> for Whole {
    fn from(lowering: Lowering) -> Whole {
        Whole { padding: None, cycles: lowering.cycles(), contraction: lowering.into() }
    }
}

impl Whole {
    pub fn working_bytes(&self) -> usize {
        self.padding.as_ref().map_or(0, Padding::bytes) + self.contraction.working_bytes()
    }

    #[inline]
    fn run(
        &self,
        threads: &Threads,
        [lhs, rhs]: [&[u8]; 2],
        out: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        let padded = self.padding.as_ref().map(|padding| padding.apply(threads, lhs)).transpose()?;
        self.contraction.run(threads, [padded.as_deref().unwrap_or(lhs), rhs], out, ending)
    }
}

/// A dimension that may be cut: its place in the left operand, the right one and the result. One that is summed has
/// none in the result.
pub type Dimension = [Option<usize>; 3];

/// Plans the operation for parts of its arrays.
pub type Planner<'a> = &'a dyn Fn(&[Layout; 3]) -> Result<Whole, Error>;

pub enum Plan {
    Whole(Box<Whole>),
    Cut { result: Layout, parts: Vec<Part> },
}

impl Plan {
    /// Halves whichever dimension saves the most, until the working memory is small enough or no cut saves any.
    pub fn new(
        arrays: [&Layout; 3],
        buffers: [Buffer; 3],
        dimensions: &[Dimension],
        planner: Planner<'_>,
    ) -> Result<Plan, Error> {
        let arrays = arrays.map(Layout::clone);
        let whole = planner(&arrays)?;
        let allowed = allowed_bytes(buffers);
        if whole.working_bytes() <= allowed {
            return Ok(Plan::Whole(Box::new(whole)));
        }
        let cutter = Cutter { arrays: &arrays, dimensions, planner };
        let mut lens: Vec<usize> = (0..dimensions.len()).map(|index| cutter.size(index)).collect();
        let mut best = (whole.working_bytes(), None);
        // A first cut may cost a copy that only later ones repay, so the search goes on past a step that saves nothing.
        while best.0 > allowed {
            let halved = (0..lens.len()).filter(|&index| lens[index] > 1).map(|index| {
                let mut lens = lens.clone();
                lens[index] = lens[index].div_ceil(2);
                lens
            });
            let Some((bytes, next)) = halved.filter_map(|lens| Some((cutter.working_bytes(&lens)?, lens))).min() else {
                break;
            };
            lens = next;
            if bytes < best.0 - best.0 / 8 || bytes <= allowed {
                best = (bytes, Some(lens.clone()));
            }
        }
        Ok(match best.1 {
            Some(lens) => Plan::Cut { parts: cutter.parts(&lens)?, result: arrays[2].clone() },
            None => Plan::Whole(Box::new(whole)),
        })
    }

    /// The slices must have been checked against the arrays.
    #[inline]
    pub fn run(
        &self,
        threads: &Threads,
        operands: [&[u8]; 2],
        out: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        match self {
            Plan::Whole(whole) => whole.run(threads, operands, out, ending),
            Plan::Cut { result, parts } => {
                check_epilogue(result.element, ending)?;
                parts.iter().try_for_each(|part| {
                    part.run(threads, operands, &mut out[part.offset..])?;
                    ending.inspect(|ending| part.report(out, ending.epilogue));
                    Ok(())
                })
            }
        }
    }
}
