//! The geometry of one spatial dimension.

use crate::Error;
use crate::error::require;
use crate::layout::SIZE_LIMIT;

/// Input dilation makes at most this many phases in one dimension.
const MOST_PHASES: usize = 4096;

/// How a kernel slides along one spatial dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The step between outputs.
    pub stride: usize,
    /// The zeros before and after the dilated input. A negative count removes elements.
    pub padding: [i64; 2],
    /// The step between input elements, with zeros in between.
    pub input_dilation: usize,
    /// The step between the kernel's taps.
    pub kernel_dilation: usize,
    /// Whether the kernel is read backwards.
    pub reversed: bool,
}

impl Default for Window {
    /// Steps of one and no padding.
    fn default() -> Window {
        Window { stride: 1, padding: [0, 0], input_dilation: 1, kernel_dilation: 1, reversed: false }
    }
}

/// Evenly spaced indices.
#[derive(Clone, Copy, Debug)]
pub(super) struct Progression {
    pub start: isize,
    pub step: isize,
    pub count: usize,
}

impl Progression {
    fn slice(self, start: usize, end: usize) -> Progression {
        Progression { start: self.start + start as isize * self.step, step: self.step, count: end - start }
    }
}

/// Outputs that use the same taps. Output `j` meets tap `u` at input `input + j·per_output + u·per_tap`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub outputs: Progression,
    pub taps: Progression,
    pub input: isize,
    pub per_output: isize,
    pub per_tap: isize,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Window {
    /// The size of the result along this dimension.
    pub fn output_size(&self, input: usize, taps: usize) -> Result<usize, Error> {
        let steps = [self.stride, self.input_dilation, self.kernel_dilation];
        require!(!steps.contains(&0), "a stride or a dilation of {self:?} is zero");
        let dilated = |size: usize, step: usize| {
            size.checked_sub(1).map_or(0, |gaps| gaps.saturating_mul(step).saturating_add(1))
        };
        let (input, window) = (dilated(input, self.input_dilation), dilated(taps, self.kernel_dilation));
        let lengths = [input, window].into_iter().chain(steps).map(|length| length as u64);
        let longest = lengths.chain(self.padding.map(i64::unsigned_abs)).max().unwrap_or(0);
        require!(longest <= SIZE_LIMIT as u64, "the dilated or padded input of {self:?} is too large");
        let padded = input as i64 + self.padding[0] + self.padding[1];
        Ok(if padded <= 0 || padded < window as i64 { 0 } else { (padded as usize - window) / self.stride + 1 })
    }

    /// Groups the outputs by the taps that miss the holes of the dilated input. Those taps may reach the padding.
    pub(super) fn phases(&self, outputs: usize, taps: usize) -> Result<Vec<Span>, Error> {
        let dilation = self.input_dilation;
        let (output_period, tap_period) =
            (dilation / gcd(self.stride, dilation), dilation / gcd(self.kernel_dilation, dilation));
        if output_period.min(outputs) > MOST_PHASES {
            return Err(Error::Unsupported(format!("a convolution with an input dilation of {dilation}")));
        }
        let phase = |output: usize| {
            let position =
                |tap: usize| (output * self.stride + tap * self.kernel_dilation) as isize - self.padding[0] as isize;
            let first_tap = (0..tap_period.min(taps)).find(|&tap| position(tap) % dilation as isize == 0);
            let from = |start: usize, step: usize, end: usize| Progression {
                start: start as isize,
                step: step as isize,
                count: (end - start).div_ceil(step),
            };
            let forward = from(first_tap.unwrap_or(taps), tap_period, taps);
            let backward = Progression { start: taps as isize - 1 - forward.start, step: -forward.step, ..forward };
            Span {
                outputs: from(output, output_period, outputs),
                taps: if self.reversed { backward } else { forward },
                input: first_tap.map_or(0, |tap| position(tap) / dilation as isize),
                per_output: (self.stride / gcd(self.stride, dilation)) as isize,
                per_tap: (self.kernel_dilation / gcd(self.kernel_dilation, dilation)) as isize,
            }
        };
        Ok((0..output_period.min(outputs)).map(phase).collect())
    }
}

impl Span {
    /// The zeros that the span reads before and after an input of `size`.
    pub fn overhang(&self, size: usize) -> [usize; 2] {
        let Some(last_tap) = self.taps.count.checked_sub(1) else { return [0, 0] };
        let last = self.input + (self.outputs.count as isize - 1) * self.per_output + last_tap as isize * self.per_tap;
        [-self.input, last + 1 - size as isize].map(|zeros| zeros.max(0) as usize)
    }

    /// Cuts the span into spans that read only an input of `size`, and none of its padding.
    pub fn clipped(self, size: usize) -> impl Iterator<Item = Span> {
        let taps_within = move |output: usize| {
            let first_input = self.input + output as isize * self.per_output;
            let taps_before = |input: isize| ((input - first_input).max(0) as usize).div_ceil(self.per_tap as usize);
            [0, size as isize].map(|input| taps_before(input).min(self.taps.count))
        };
        let mut start = 0;
        std::iter::from_fn(move || {
            let [first_tap, end_tap] = (start < self.outputs.count).then(|| taps_within(start))?;
            // Both bounds only fall from one output to the next, so a binary search finds the next change.
            let (mut same, mut end) = (start, self.outputs.count);
            while end - same > 1 {
                let middle = same.midpoint(end);
                *(if taps_within(middle) == [first_tap, end_tap] { &mut same } else { &mut end }) = middle;
            }
            let input = self.input + start as isize * self.per_output + first_tap as isize * self.per_tap;
            let outputs = self.outputs.slice(std::mem::replace(&mut start, end), end);
            Some(Span { outputs, taps: self.taps.slice(first_tap, end_tap), input, ..self })
        })
    }
}
