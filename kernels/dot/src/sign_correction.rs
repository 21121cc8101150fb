//! Takes back the 128 that [`Grouping::ByteQuads`](crate::grouped::Grouping) adds to a signed left operand.

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, Target};

use crate::axes::{Axes, Offsets, Pointers, make_dense};
use crate::convert::for_each_chunk;
use crate::micro::Kernels;
use crate::problem::Problem;
use crate::product::{Choice, Product, Types};

/// Subtracts from each row of the results the product that a row of nothing but 128 gives.
pub struct SignCorrection {
    excess: Product,
    excess_len: usize,
    /// The loops over the results, with the excess as their left operand.
    results: Axes,
    out_origin: isize,
}

impl SignCorrection {
    /// `problem` is over words, and has its loops ordered.
    pub fn new(target: Target, problem: &Problem, kernels: &'static Kernels, types: Types) -> Option<SignCorrection> {
        let mut one_row = Problem { rows: Vec::new(), ..problem.clone() };
        one_row.map_offsets(|at| Offsets { lhs: 0, rhs: at.rhs, out: 0 });
        let mut all = problem.clone();
        all.map_offsets(|at| Offsets { lhs: 0, rhs: 0, out: at.out });
        let row_bytes = make_dense(&mut one_row.columns, 4, |stride| &mut stride.out);
        make_dense(&mut one_row.batch, row_bytes, |stride| &mut stride.out);
        make_dense(&mut all.columns, 4, |stride| &mut stride.lhs);
        make_dense(&mut all.batch, row_bytes, |stride| &mut stride.lhs);
        Some(SignCorrection {
            excess: Product::new(Choice::new(target, &one_row, kernels, types)?, 0.0),
            excess_len: one_row.result_count(),
            results: Axes::new(&[all.batch, all.rows, all.columns].concat()),
            out_origin: all.origin.out,
        })
    }

    /// About how long it takes.
    pub fn cycles(&self) -> f64 {
        self.excess.cycles() + self.results.len as f64 * (0.25 + 18.0 / self.results.inner.size as f64)
    }

    /// # Safety
    /// As for [`Product::run`] on the problem.
    pub unsafe fn apply(&self, cx: Context<'_>, arrays: Pointers) -> Result<(), OutOfMemory> {
        let (offset, mut excess) = (0x8080_8080u32, Scratch::<i32>::new(self.excess_len)?);
        let one_row = Pointers { lhs: (&raw const offset).cast(), rhs: arrays.rhs, out: excess.as_mut_ptr().cast() };
        // SAFETY: the caller promises the right operand. The left one is a single word, and `excess` holds the results.
        unsafe { self.excess.run(cx, one_row, None)? };
        let at = Pointers { lhs: excess.as_ptr().cast(), out: arrays.out.wrapping_offset(self.out_origin), ..arrays };
        // SAFETY: the loops stay within `excess` and the results, and the chunks do not overlap.
        let subtract = |at: Pointers| unsafe {
            *at.out.cast::<i32>() = (*at.out.cast::<i32>()).wrapping_sub(*at.lhs.cast());
        };
        for_each_chunk(cx.threads, self.results.len, &|chunk| {
            // With constant strides the loop vectorizes.
            const DENSE: Offsets = Offsets { lhs: 4, rhs: 0, out: 4 };
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for (start, run) in self.results.runs(chunk) {
                        let first = at + start;
                        if run.stride == DENSE {
                            (0..run.size).for_each(|index| subtract(first + DENSE * index));
                        } else {
                            (0..run.size).for_each(|index| subtract(first + run.stride * index));
                        }
                    }
                },
            );
        });
        Ok(())
    }
}
