//! Transforms along an axis that is not the last.

use std::sync::Arc;

use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, SharedSlice, Target};
use rustfft::FftPlanner;

use super::strips::{Float, Strips};
use super::{COLUMN_BYTES, FftKind, task_len};
use crate::copy::transpose_matrix;

/// The transform of each column of some matrices, in place.
pub(super) struct Columns<T> {
    fft: Arc<dyn rustfft::Fft<T>>,
    strips: Option<Strips<T>>,
    width: usize,
}

impl<T: Float> Columns<T> {
    pub fn new(planner: &mut FftPlanner<T>, target: Target, kind: FftKind, len: usize, width: usize) -> Self {
        let strips = Strips::new(target, len, width, kind.is_inverse());
        Self { fft: planner.plan_fft(len, kind.direction()), strips, width }
    }

    pub fn transform(&self, cx: Context<'_>, data: &mut [Complex<T>]) -> Result<(), OutOfMemory> {
        let (len, width, total) = (self.fft.len(), self.width, data.len());
        let cx = if total < task_len(cx) { cx.serial() } else { cx };
        if let Some(strips) = &self.strips {
            return strips.transform_columns(cx, width, data);
        }
        let group_width = (COLUMN_BYTES / size_of::<Complex<T>>() * (task_len(cx) / 32).div_ceil(len)).min(width);
        let (groups, data) = (width.div_ceil(group_width), SharedSlice::new(data));
        cx.threads.try_run(total / (len * width) * groups, &|task, _| {
            let (matrix, first) = (task / groups, task % groups * group_width);
            let count = group_width.min(width - first);
            let mut rows = Scratch::<Complex<T>>::new(count * len)?;
            let mut scratch = Scratch::new(self.fft.get_inplace_scratch_len())?;
            let corner = data.as_mut_ptr().wrapping_add(matrix * len * width + first);
            // SAFETY: these columns of this matrix lie in `data`, and no other task has them.
            unsafe { transpose_matrix(cx.isa, [len, count], (corner, width), (rows.as_mut_ptr(), len)) };
            self.fft.process_with_scratch(&mut rows, &mut scratch);
            // SAFETY: as above.
            unsafe { transpose_matrix(cx.isa, [count, len], (rows.as_ptr(), len), (corner, width)) };
            Ok(())
        })
    }
}
