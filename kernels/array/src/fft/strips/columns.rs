//! Columns of a matrix, which lie side by side already.

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, SharedSlice};

use super::{Float, Strips};

/// The columns of several strips are read side by side, so that rows are read in runs of at least so many bytes.
const RUN_BYTES: usize = 256;

impl<T: Float> Strips<T> {
    /// Transforms the columns of each matrix of `width` columns in `data`.
    pub fn transform_columns(&self, cx: Context<'_>, width: usize, data: &mut [Complex<T>]) -> Result<(), OutOfMemory> {
        match self.lanes * size_of::<Complex<T>>() {
            64 => self.in_lines::<64>(cx, width, data),
            32 => self.in_lines::<32>(cx, width, data),
            _ => self.in_lines::<16>(cx, width, data),
        }
    }

    /// `LINE` is the size of a point.
    fn in_lines<const LINE: usize>(
        &self,
        cx: Context<'_>,
        width: usize,
        data: &mut [Complex<T>],
    ) -> Result<(), OutOfMemory>
    where
        [u8; LINE]: Pod,
    {
        let (len, lanes, matrices) = (self.len, self.lanes, data.len() / (self.len * width));
        let group_width = lanes * if len > 1024 { RUN_BYTES / 2 } else { RUN_BYTES * (256 / len).max(1) } / LINE;
        let (groups, data) = (width.div_ceil(group_width), SharedSlice::new(data));
        cx.threads.try_run(matrices * groups, &|task, _| {
            let (corner, first) = (task / groups * len * width, task % groups * group_width);
            let count = group_width.min(width - first);
            // The spare line keeps the strips from sharing cache sets.
            let strip_len = len + 1;
            let mut strips = Scratch::<[u8; LINE]>::new(count.div_ceil(lanes) * strip_len)?;
            strips[count / lanes * strip_len..].fill([0; LINE]);
            let row = |index: usize| {
                let start = corner + index * width + first;
                // SAFETY: no other task has these columns of this matrix.
                cast_slice_mut::<_, u8>(unsafe { data.part(start..start + count) }).as_chunks_mut::<LINE>()
            };
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for index in 0..len {
                        let (lines, rest) = row(index);
                        lines.iter().enumerate().for_each(|(strip, line)| strips[strip * strip_len + index] = *line);
                        if !rest.is_empty() {
                            strips[lines.len() * strip_len + index][..rest.len()].copy_from_slice(rest);
                        }
                    }
                },
            );
            for strip in strips.chunks_exact_mut(strip_len) {
                self.transform(cast_slice_mut(&mut strip[..len]));
            }
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for (index, &place) in self.places.iter().enumerate() {
                        let ((lines, rest), points) = (row(index), &strips[usize::from(place)..]);
                        lines.iter_mut().enumerate().for_each(|(strip, line)| *line = points[strip * strip_len]);
                        if !rest.is_empty() {
                            rest.copy_from_slice(&points[lines.len() * strip_len][..rest.len()]);
                        }
                    }
                },
            );
            Ok(())
        })
    }
}
