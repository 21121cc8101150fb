//! The bias, the residual and the rectifier of a layer, which tiles apply before their sums leave the registers.

use bytemuck::cast_slice_mut;
use pjrt_cpu_kernels_base::Isa;

use crate::error::require;
use crate::layout::Buffer;
use crate::simd::Scalar;
use crate::{Element, Epilogue, Error};

/// What is done to each `f32` result, in this order. Each step rounds as it would alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finish<'a> {
    /// Added to each stretch of the result's memory that is as long as it.
    pub bias: Option<&'a [f32]>,
    /// Added to the results, whose layout it has.
    pub residual: Option<&'a [f32]>,
    /// Brings the results between a positive zero and this positive number, which may be infinite. NaN stays.
    pub ceiling: Option<f32>,
}

/// What follows the sums. The epilogue does all of it, and a product that can use the finish does so instead.
pub struct Ending<'a> {
    pub epilogue: &'a Epilogue<'a>,
    pub finish: Option<Finish<'a>>,
}

impl Finish<'_> {
    /// Calls `run` with this as its ending.
    pub(crate) fn end(
        self,
        isa: Isa,
        result: Buffer,
        run: impl FnOnce(&Ending<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        require!(result.element == Element::F32, "only results of f32 can be finished");
        require!(self.bias.is_none_or(|bias| !bias.is_empty()), "the bias is empty");
        require!(self.residual.is_none_or(|own| own.len() >= result.elements()), "the residual is too short");
        require!(self.ceiling.is_none_or(|ceiling| ceiling > 0.0), "the ceiling must be positive");
        let epilogue = |first: usize, results: &mut [u8]| {
            isa.vectorize(
                #[inline(always)]
                || self.apply(first, cast_slice_mut(results)),
            );
        };
        run(&Ending { epilogue: &epilogue, finish: Some(self) })
    }

    /// A row of the bias at a time, so that the steps find it in the first-level cache.
    #[inline(always)]
    fn apply(&self, mut first: usize, mut results: &mut [f32]) {
        let period = self.bias.map_or(1024, <[f32]>::len);
        let mut column = first % period;
        while !results.is_empty() {
            let row;
            (row, results) = results.split_at_mut(results.len().min(period - column));
            for terms in [self.bias.map(|bias| &bias[column..]), self.residual.map(|all| &all[first..])] {
                row.iter_mut().zip(terms.unwrap_or_default()).for_each(|(sum, term)| *sum += term);
            }
            if let Some(ceiling) = self.ceiling {
                row.iter_mut().for_each(|sum| *sum = sum.rectified(ceiling));
            }
            (first, column) = (first + row.len(), 0);
        }
    }
}

/// A [`Finish`] as the microkernels take it.
#[derive(Clone, Copy)]
pub struct Finishing {
    /// The term of the first column.
    pub bias: Option<*const u8>,
    /// Added to the address of a result, it gives that of its residual.
    pub residual: Option<*const u8>,
    pub ceiling: Option<f32>,
}

// SAFETY: the pointers are those of shared slices.
unsafe impl Sync for Finishing {}

impl Finishing {
    pub fn new(Finish { bias, residual, ceiling }: Finish<'_>, result: *const u8) -> Self {
        let residual = residual.map(|all| all.as_ptr().cast::<u8>().wrapping_sub(result.addr()));
        Self { bias: bias.map(|bias| bias.as_ptr().cast()), residual, ceiling }
    }
}
