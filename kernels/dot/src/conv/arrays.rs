//! Checks a convolution, and turns it into problems.
//!
//! Outputs that use the same taps form a box, and over such a box a convolution is one problem that reads the
//! input in place. The holes of a dilated input make one box for each phase, so they are never multiplied.
//! Padding either makes further boxes along the borders, or is written out in a copy, whichever is cheaper.

use pjrt_cpu_kernels_base::Target;

use super::window::Span;
use super::{ConvolutionDimensions, Window};
use crate::axes::{Axis, Offsets};
use crate::contraction::Lowering;
use crate::error::require;
use crate::layout::Buffer;
use crate::padding::Padding;
use crate::pieces::{Whole, allowed_bytes};
use crate::problem::Problem;
use crate::{Conjugate, Error, Layout, Packing};

/// More boxes than this take too long to plan, so borders get boxes only if a padded copy is out of reach.
const FEW_BOXES: usize = 32;
/// As many as this are still better than a copy that exceeds the allowed working memory.
const MANY_BOXES: usize = 1 << 12;
/// Without such a copy to fall back on, a convolution of more boxes than this is refused.
const MOST_BOXES: usize = 1 << 16;
/// The cycles to start one box, and to copy a byte of the input and read it back.
const BOX_CYCLES: f64 = 1000.0;
const PADDING_CYCLES: f64 = 0.15;
/// Where not even those suffice, a padded copy may be this many times as large as the three arrays together.
const PADDING_GROWTH: usize = 16;

/// The arrays of a convolution, and the roles of their dimensions.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub input: &'a Layout,
    pub kernel: &'a Layout,
    pub result: &'a Layout,
    pub roles: &'a ConvolutionDimensions<'a>,
    /// With this, the kernel's layout is that of its first panel.
    pub packing: Option<&'a Packing>,
}

/// A way to compute the sums.
pub struct Direct {
    pub padding: Option<Padding>,
    pub lowering: Lowering,
    pub cycles: f64,
}

impl From<Direct> for Whole {
    fn from(Direct { padding, lowering, cycles }: Direct) -> Whole {
        Whole { padding, contraction: lowering.into(), cycles }
    }
}

impl Arrays<'_> {
    pub fn buffers(&self) -> Result<[Buffer; 3], Error> {
        Ok([self.input.buffer("input")?, self.kernel.buffer("kernel")?, self.result.result_buffer()?])
    }

    /// The sizes of the input, the kernel and the result in the dimension that has role `index`.
    pub fn sizes(&self, index: usize) -> [usize; 3] {
        let Arrays { input, kernel, result, roles, .. } = self;
        [input.sizes[roles.input[index]], kernel.sizes[roles.kernel[index]], result.sizes[roles.result[index]]]
    }

    /// As [`Arrays::sizes`], for strides.
    pub fn steps(&self, index: usize) -> [isize; 3] {
        let Arrays { input, kernel, result, roles, .. } = self;
        [input.step(roles.input[index]), kernel.step(roles.kernel[index]), result.step(roles.result[index])]
    }

    pub fn check(&self) -> Result<(), Error> {
        let ConvolutionDimensions { input, kernel, result, windows, feature_groups, batch_groups } = *self.roles;
        let rank = windows.len() + 2;
        for (name, layout, roles) in
            [("input", self.input, input), ("kernel", self.kernel, kernel), ("result", self.result, result)]
        {
            let has_rank = layout.other_axes(name, &[roles])?.is_empty() && roles.len() == rank;
            require!(has_rank, "the {name} needs {rank} dimensions, each with a role");
        }
        require!(feature_groups.min(batch_groups) == 1, "one group count must be 1, and neither may be 0");
        let [batch, kernel_outputs, result_batch] = self.sizes(0);
        let [features, kernel_inputs, result_features] = self.sizes(1);
        require!(
            kernel_inputs.checked_mul(feature_groups) == Some(features),
            "{features} input features are not {feature_groups} groups of the kernel's {kernel_inputs}"
        );
        require!(
            result_batch.checked_mul(batch_groups) == Some(batch),
            "an input batch of {batch} is not {batch_groups} groups of the result's {result_batch}"
        );
        require!(
            kernel_outputs == result_features && kernel_outputs % (feature_groups * batch_groups) == 0,
            "the kernel's {kernel_outputs} output features must be the result's {result_features}, in equal groups"
        );
        for (index, window) in windows.iter().enumerate() {
            let [input, taps, outputs] = self.sizes(index + 2);
            let expected = window.output_size(input, taps)?;
            require!(outputs == expected, "spatial dimension {index} of the result has size {outputs}, not {expected}");
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.input.is_empty() || self.kernel.is_empty() || self.result.is_empty()
    }

    /// The cheapest way to compute the sums.
    pub fn direct(&self, target: Target) -> Result<Direct, Error> {
        if self.is_empty() {
            let lowering = Lowering::new(target, self.buffers()?, self.zeros().as_slice(), Conjugate::Neither)?;
            return Ok(Direct { padding: None, lowering, cycles: 0.0 });
        }
        let phases = self.phases()?;
        let padded = self.lower_padded(target, &phases)?;
        let allowed = allowed_bytes(self.buffers()?);
        if padded.iter().flat_map(|direct| &direct.padding).any(|padding| padding.bytes() > allowed)
            && let Some(clipped) = self.lower_clipped(target, &phases, MANY_BOXES)?
        {
            return Ok(clipped);
        }
        let clipped = self.lower_clipped(target, &phases, if padded.is_some() { FEW_BOXES } else { MOST_BOXES })?;
        let cheapest = clipped.into_iter().chain(padded).min_by(|a, b| a.cycles.total_cmp(&b.cycles));
        cheapest.ok_or_else(|| Error::Unsupported(format!("a convolution with windows {:?}", self.roles.windows)))
    }

    /// The problem that fills the result with empty sums, unless it has no elements.
    fn zeros(&self) -> Option<Problem> {
        let axis = |(axis, &size): (usize, &usize)| Axis::new(size, 0, 0, self.result.step(axis));
        let columns = self.result.sizes.iter().enumerate().map(axis).collect();
        (!self.result.is_empty()).then(|| Problem { columns, depth: vec![Axis::new(0, 0, 0, 0)], ..Problem::default() })
    }

    /// The phases of each spatial dimension.
    fn phases(&self) -> Result<Vec<Vec<Span>>, Error> {
        let phases = |(index, window): (usize, &Window)| {
            let [_, taps, outputs] = self.sizes(index + 2);
            window.phases(outputs, taps)
        };
        self.roles.windows.iter().enumerate().map(phases).collect()
    }

    fn lower_clipped(&self, target: Target, phases: &[Vec<Span>], most_boxes: usize) -> Result<Option<Direct>, Error> {
        let clip = |(index, spans): (usize, &Vec<Span>)| {
            spans.iter().flat_map(|span| span.clipped(self.sizes(index + 2)[0])).take(most_boxes + 1).collect()
        };
        self.lower(target, &phases.iter().enumerate().map(clip).collect::<Vec<_>>(), most_boxes)
    }

    /// `None` if there is no padding to write out, or too much.
    fn lower_padded(&self, target: Target, phases: &[Vec<Span>]) -> Result<Option<Direct>, Error> {
        let (mut phases, mut zeros) = (phases.to_vec(), vec![[0, 0]; self.input.sizes.len()]);
        for (spans, &axis) in phases.iter_mut().zip(&self.roles.input[2..]) {
            let overhangs = spans.iter().map(|span| span.overhang(self.input.sizes[axis]));
            zeros[axis] = overhangs.fold([0, 0], |most, next| [most[0].max(next[0]), most[1].max(next[1])]);
            spans.iter_mut().for_each(|span| span.input += zeros[axis][0] as isize);
        }
        let limit = self.buffers()?.iter().map(|buffer| buffer.bytes).sum::<usize>().saturating_mul(PADDING_GROWTH);
        let padding = Padding::new(self.input, &zeros, limit).filter(|_| zeros.iter().any(|&zeros| zeros != [0, 0]));
        let Some(padding) = padding else { return Ok(None) };
        let padded = Arrays { input: &padding.layout, ..*self };
        let copying = padded.buffers()?[0].bytes as f64 * PADDING_CYCLES;
        let direct = padded.lower(target, &phases, MOST_BOXES)?;
        Ok(direct.map(|direct| Direct { padding: Some(padding), cycles: direct.cycles + copying, ..direct }))
    }

    /// Makes a box of each way to take one span from every spatial dimension, unless there are too many.
    fn lower(&self, target: Target, spans: &[Vec<Span>], most_boxes: usize) -> Result<Option<Direct>, Error> {
        let boxes = spans.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if boxes > most_boxes {
            return Ok(None);
        }
        let problem = |mut number: usize| {
            let pick = |spans: &Vec<Span>| {
                let span = spans[number % spans.len()];
                number /= spans.len();
                span
            };
            self.problem(&spans.iter().map(pick).collect::<Vec<_>>())
        };
        let problems: Vec<_> = (0..boxes).map(problem).collect();
        let lowering = match self.packing {
            Some(packing) => Lowering::paneled(target, self.buffers()?, packing, &problems),
            None => Some(Lowering::new(target, self.buffers()?, &problems, Conjugate::Neither)?),
        };
        let starting = BOX_CYCLES * boxes as f64;
        Ok(lowering.map(|lowering| Direct { padding: None, cycles: lowering.cycles() + starting, lowering }))
    }

    fn problem(&self, spans: &[Span]) -> Problem {
        let [input_batch, kernel_output, result_batch] = self.steps(0);
        let [input_feature, kernel_input, result_feature] = self.steps(1);
        let ([_, outputs, batch], [_, inputs, _]) = (self.sizes(0), self.sizes(1));
        let groups = self.roles.feature_groups * self.roles.batch_groups;
        let group_outputs = (outputs / groups) as isize;
        let input_group =
            if self.roles.batch_groups > 1 { batch as isize * input_batch } else { inputs as isize * input_feature };
        let mut problem = Problem {
            origin: Offsets::default(),
            batch: vec![Axis::new(groups, input_group, group_outputs * kernel_output, group_outputs * result_feature)],
            rows: vec![Axis::new(batch, input_batch, 0, result_batch)],
            columns: vec![Axis::new(group_outputs as usize, 0, kernel_output, result_feature)],
            depth: vec![Axis::new(inputs, input_feature, kernel_input, 0)],
        };
        let is_empty = spans.iter().any(|span| span.taps.count == 0);
        for (index, &Span { outputs, taps, input, per_output, per_tap }) in spans.iter().enumerate() {
            let [lhs, rhs, out] = self.steps(index + 2);
            let (lhs, rhs) = if is_empty { (0, 0) } else { (lhs, rhs) };
            problem.origin =
                problem.origin + Offsets { lhs: input * lhs, rhs: taps.start * rhs, out: outputs.start * out };
            // A step that is never taken may be too large to multiply.
            if outputs.count > 1 {
                problem.rows.push(Axis::new(outputs.count, per_output * lhs, 0, outputs.step * out));
            }
            if taps.count > 1 {
                problem.depth.push(Axis::new(taps.count, per_tap * lhs, taps.step * rhs, 0));
            }
        }
        if is_empty {
            problem.depth = vec![Axis::new(0, 0, 0, 0)];
        }
        problem
    }
}
