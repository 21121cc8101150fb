//! Problems over the same three arrays, brought to types that the CPU multiplies.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, Target, Threads};

use crate::axes::{Axis, Offsets, Pointers};
use crate::convert::Turn;
use crate::finish::Ending;
use crate::grouped::{Grouping, Regrouping, has_even_rows, regroup};
use crate::layout::Buffer;
use crate::micro::Kernels;
use crate::partition::shared_cycles;
use crate::problem::Problem;
use crate::product::{Choice, Product, Types};
use crate::sign_correction::SignCorrection;
use crate::subnormals::{LeastExponent, stays_normal};
use crate::{Conjugate, Element, Error, Packing, convert};

/// The cycles to convert an element of an operand and read it back.
const CONVERSION_CYCLES: f64 = 0.25;
/// The cycles to look at a `bf16` for a subnormal.
const SCAN_CYCLES: f64 = 0.05;

/// What the products read in place of an operand.
enum Preparation {
    /// To this type.
    Widen(Element),
    QuarterTurn(Turn),
    Regroup(Box<Regrouping>),
    /// The operand itself, whose pairs of `bf16` are words, or a copy if it starts within a word.
    Pairs,
    /// The operand itself, whose rows of `bf16` the microkernels pair.
    Rows,
}

impl Preparation {
    fn cycles(&self, operand: Buffer) -> f64 {
        match self {
            Preparation::Pairs | Preparation::Rows => operand.elements() as f64 * SCAN_CYCLES,
            Preparation::QuarterTurn(_) => operand.bytes as f64 * CONVERSION_CYCLES / 2.0,
            Preparation::Regroup(regrouping) => regrouping.cycles(),
            Preparation::Widen(_) => operand.elements() as f64 * CONVERSION_CYCLES,
        }
    }

    /// The most that the copy takes.
    fn bytes(&self, operand: Buffer) -> usize {
        match self {
            Preparation::Rows => 0,
            Preparation::Pairs => operand.bytes,
            Preparation::QuarterTurn(_) => 2 * operand.bytes,
            Preparation::Regroup(regrouping) => regrouping.bytes(),
            Preparation::Widen(sum) => operand.elements() * sum.size(),
        }
    }
}

/// One way to compute the problems.
pub struct Lowering {
    target: Target,
    buffers: [Buffer; 3],
    preparations: [Option<Preparation>; 2],
    choices: Vec<Choice>,
    correction: Option<SignCorrection>,
    /// What runs instead if the operands could lead to a subnormal number, which this way would lose.
    for_subnormals: Option<Box<Lowering>>,
}

impl Lowering {
    /// The cheapest way. `buffers` must hold the problems, and no two problems may share a result.
    pub fn new(
        target: Target,
        buffers: [Buffer; 3],
        problems: &[Problem],
        conjugate: Conjugate,
    ) -> Result<Lowering, Error> {
        let [lhs, rhs, out] = buffers.map(|buffer| buffer.element);
        let sum = if lhs == Element::S8 { rhs } else { lhs }.widened();
        let joins = |element: Element| element.widened() == sum || (element, sum) == (Element::S8, Element::F32);
        let unsupported = || Error::Unsupported(format!("a product of {lhs:?} and {rhs:?} that gives {out:?}"));
        let is_served = joins(lhs) && joins(rhs) && if sum == Element::F32 { out.widened() == sum } else { out == sum };
        let kernels = Kernels::of(target.isa, sum.real()).filter(|_| is_served).ok_or_else(unsupported)?;
        if sum != sum.real() {
            let ways =
                [false, true].map(|turns_lhs| Self::complex(target, kernels, buffers, problems, turns_lhs, conjugate));
            return cheapest(ways).ok_or_else(unsupported);
        }
        let widened = Self::cheapest_widened(target, kernels, buffers, problems).ok_or_else(unsupported)?;
        match Self::cheapest_grouped(target, buffers, problems) {
            Some(grouped) if grouped.cycles() < widened.cycles() => {
                Ok(Lowering { for_subnormals: (lhs == Element::Bf16).then(|| Box::new(widened)), ..grouped })
            }
            _ => Ok(widened),
        }
    }

    /// The way with a packed right operand, whose first panel the problems describe.
    pub fn paneled(
        target: Target,
        [lhs, _, out]: [Buffer; 3],
        packing: &Packing,
        problems: &[Problem],
    ) -> Option<Self> {
        let rhs = packing.buffer();
        let kernels =
            Kernels::of(target.isa, rhs.element).filter(|_| [lhs.element, out.element] == [rhs.element; 2])?;
        let choose = |problem: &Problem| Choice::paneled(target, problem.clone(), kernels, packing.panel_step());
        Some(Self::plain(target, [lhs, rhs, out], [None, None], problems.iter().map(choose).collect::<Option<_>>()?))
    }

    /// Tries to widen every narrow operand first, and to leave each in turn for the microkernels to widen.
    fn cheapest_widened(
        target: Target,
        kernels: &'static Kernels,
        buffers: [Buffer; 3],
        problems: &[Problem],
    ) -> Option<Self> {
        let [lhs_is_narrow, rhs_is_narrow] = [0, 1].map(|side| buffers[side].element != kernels.element);
        let mut widenings = vec![[lhs_is_narrow, rhs_is_narrow]];
        if lhs_is_narrow {
            widenings.push([false, rhs_is_narrow]);
        }
        if rhs_is_narrow {
            widenings.push([lhs_is_narrow, false]);
        }
        cheapest(widenings.into_iter().map(|widen| Self::widened(target, kernels, buffers, problems, widen)))
    }

    /// Tries each instruction that multiplies several steps at once, with either operand or neither left in rows.
    fn cheapest_grouped(target: Target, buffers: [Buffer; 3], problems: &[Problem]) -> Option<Self> {
        let groupings = Grouping::serving([buffers[0].element, buffers[1].element]);
        cheapest(groupings.iter().flat_map(|&grouping| {
            [None, Some(1), Some(0)]
                .map(|left_in_rows| Self::grouped(target, grouping, left_in_rows, buffers, problems))
        }))
    }

    fn plain(
        target: Target,
        buffers: [Buffer; 3],
        preparations: [Option<Preparation>; 2],
        choices: Vec<Choice>,
    ) -> Self {
        Lowering { target, buffers, preparations, choices, correction: None, for_subnormals: None }
    }

    pub fn cycles(&self) -> f64 {
        let prepared = self.preparations.iter().zip(self.buffers);
        let conversion: f64 =
            prepared.filter_map(|(preparation, buffer)| Some(preparation.as_ref()?.cycles(buffer))).sum();
        let correction = self.correction.as_ref().map_or(0.0, SignCorrection::cycles);
        conversion + correction + self.choices.iter().map(Choice::cycles).sum::<f64>()
    }

    /// Widens some operands first. A narrow one that is left must be one that the microkernels can read.
    fn widened(
        target: Target,
        kernels: &'static Kernels,
        buffers: [Buffer; 3],
        problems: &[Problem],
        widen: [bool; 2],
    ) -> Option<Self> {
        let [lhs, rhs] = [0, 1].map(|side| if widen[side] { kernels.element } else { buffers[side].element });
        let [lhs_growth, rhs_growth] =
            [(lhs, buffers[0]), (rhs, buffers[1])].map(|(to, from)| (to.size() / from.element.size()) as isize);
        let choose = |problem: &Problem| {
            let mut problem = problem.clone();
            problem.map_offsets(|at| Offsets { lhs: at.lhs * lhs_growth, rhs: at.rhs * rhs_growth, out: at.out });
            Choice::new(target, &problem, kernels, Types { lhs, rhs, out: buffers[2].element })
        };
        let choices = problems.iter().map(choose).collect::<Option<_>>()?;
        Some(Self::plain(
            target,
            buffers,
            widen.map(|widen| widen.then_some(Preparation::Widen(kernels.element))),
            choices,
        ))
    }

    /// `a · b = re(a) · b + im(a) · ib`, which is a real problem with twice the depth and twice the columns.
    /// The left operand plays `b` if `turns_lhs`.
    fn complex(
        target: Target,
        kernels: &'static Kernels,
        buffers: [Buffer; 3],
        problems: &[Problem],
        turns_lhs: bool,
        conjugate: Conjugate,
    ) -> Option<Self> {
        let (real, part) = (kernels.element, kernels.word() as isize);
        let choose = |problem: &Problem| {
            let mut problem = problem.clone().swapped_if(turns_lhs);
            problem.depth.push(Axis::new(2, part, buffers[usize::from(!turns_lhs)].bytes as isize, 0));
            problem.columns.push(Axis::new(2, 0, part, part));
            Choice::new(target, &problem.swapped_if(turns_lhs), kernels, Types { lhs: real, rhs: real, out: real })
        };
        let turn = match conjugate {
            Conjugate::Neither => Turn::Plain,
            _ if (conjugate == Conjugate::Left) == turns_lhs => Turn::Conjugated,
            _ => Turn::Backwards,
        };
        let preparations = [turns_lhs, !turns_lhs].map(|turns| turns.then_some(Preparation::QuarterTurn(turn)));
        Some(Self::plain(target, buffers, preparations, problems.iter().map(choose).collect::<Option<_>>()?))
    }

    /// Multiplies several steps at a time. Overlapping operands, as of a convolution, would grow too much.
    fn grouped(
        target: Target,
        grouping: Grouping,
        left_in_rows: Option<usize>,
        buffers: [Buffer; 3],
        problems: &[Problem],
    ) -> Option<Self> {
        let ([problem], [lhs, rhs, out]) = (problems, buffers) else { return None };
        if left_in_rows.is_some_and(|side| grouping != Grouping::Bf16Pairs || !has_even_rows(problem, side)) {
            return None;
        }
        let [batch, rows, columns, depth] = problem.sizes();
        let fits = |free: usize, buffer: Buffer| (batch * free).saturating_mul(depth) <= buffer.elements();
        let kernels =
            Kernels::of_groups(target, grouping).filter(|_| depth > 0 && fits(rows, lhs) && fits(columns, rhs))?;
        let (problem, regroupings) = regroup(problem, [lhs.element, rhs.element], grouping, left_in_rows);
        let mut elements = [kernels.element; 2];
        let mut preparations = regroupings
            .map(|regrouping| Some(regrouping.map_or(Preparation::Pairs, |it| Preparation::Regroup(Box::new(it)))));
        if let Some(side) = left_in_rows {
            (elements[side], preparations[side]) = (Element::Bf16, Some(Preparation::Rows));
        }
        let types = Types { lhs: elements[0], rhs: elements[1], out: out.element };
        let mut lowering =
            Self::plain(target, buffers, preparations, vec![Choice::new(target, &problem, kernels, types)?]);
        if grouping == Grouping::ByteQuads && lhs.element == Element::S8 {
            lowering.correction = Some(SignCorrection::new(target, &problem, kernels, types)?);
        }
        Some(lowering)
    }
}

/// The cheapest of the ways that are possible, and the first of equals.
fn cheapest(ways: impl IntoIterator<Item = Option<Lowering>>) -> Option<Lowering> {
    ways.into_iter().flatten().min_by(|a, b| a.cycles().total_cmp(&b.cycles()))
}

/// A [`Lowering`] that is ready to run.
pub struct Contraction {
    target: Target,
    buffers: [Buffer; 3],
    preparations: [Option<Preparation>; 2],
    /// The largest first. They run at once, each on its share of the threads.
    products: Vec<Product>,
    is_shared: bool,
    correction: Option<SignCorrection>,
    for_subnormals: Option<Box<Contraction>>,
}

impl From<Lowering> for Contraction {
    fn from(
        Lowering { target, buffers, preparations, mut choices, correction, for_subnormals }: Lowering,
    ) -> Contraction {
        choices.sort_by(|a, b| b.cycles().total_cmp(&a.cycles()));
        let cycles: f64 = choices.iter().map(Choice::cycles).sum();
        let is_shared = choices.len() > 1 && cycles >= shared_cycles(target);
        let products = choices.into_iter().map(|choice| Product::new(choice, cycles)).collect();
        let for_subnormals = for_subnormals.map(|lowering| Box::new(Contraction::from(*lowering)));
        Contraction { target, buffers, preparations, products, is_shared, correction, for_subnormals }
    }
}

pub fn check_epilogue(result: Element, ending: Option<&Ending<'_>>) -> Result<(), Error> {
    if ending.is_some() && (result == Element::S32 || result != result.real()) {
        return Err(Error::Unsupported("an epilogue on integer or complex results".into()));
    }
    Ok(())
}

impl Contraction {
    /// The most that a run takes for copies of the arrays. A thread's own blocks are not counted.
    pub fn working_bytes(&self) -> usize {
        let prepared = self.preparations.iter().zip(self.buffers);
        let copies: usize =
            prepared.filter_map(|(preparation, buffer)| Some(preparation.as_ref()?.bytes(buffer))).sum();
        let staged = self.products.iter().map(Product::staged_bytes).fold(0, usize::saturating_add);
        copies.saturating_add(staged).max(self.for_subnormals.as_ref().map_or(0, |other| other.working_bytes()))
    }

    pub fn run(
        &self,
        threads: &Threads,
        [lhs, rhs]: [&[u8]; 2],
        out: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        self.buffers[0].check("left operand", lhs)?;
        self.buffers[1].check("right operand", rhs)?;
        self.buffers[2].check("result", out)?;
        check_epilogue(self.buffers[2].element, ending)?;
        let (cx, lhs, rhs) =
            (Context { isa: self.target.isa, threads }, &lhs[..self.buffers[0].bytes], &rhs[..self.buffers[1].bytes]);
        let run = |lhs: &[u8], rhs: &[u8], out: &mut [u8]| {
            let arrays = Pointers { lhs: lhs.as_ptr(), rhs: rhs.as_ptr(), out: out.as_mut_ptr() };
            // SAFETY: the slices are aligned and hold the problems, and `out` is borrowed mutably.
            unsafe {
                if self.is_shared {
                    let (arrays, next) = (&arrays, AtomicUsize::new(0));
                    // In order, whichever thread comes, so that the smallest are left for the end.
                    let take = |_, _| self.products[next.fetch_add(1, Relaxed)].run(cx, *arrays, ending);
                    threads.try_run(self.products.len(), &take)?;
                } else {
                    self.products.iter().try_for_each(|product| product.run(cx, arrays, ending))?;
                }
                self.correction.iter().try_for_each(|correction| correction.apply(cx, arrays))
            }
        };
        if let [None, None] = self.preparations {
            return Ok(run(lhs, rhs, out)?);
        }
        let least = [LeastExponent::new(), LeastExponent::new()];
        let (new_lhs, new_rhs) = (self.prepare(cx, 0, lhs, &least[0])?, self.prepare(cx, 1, rhs, &least[1])?);
        if let Some(other) = self.for_subnormals.as_ref().filter(|_| !stays_normal(least)) {
            drop((new_lhs, new_rhs));
            return other.run(threads, [lhs, rhs], out, ending);
        }
        Ok(run(new_lhs.as_deref().unwrap_or(lhs), new_rhs.as_deref().unwrap_or(rhs), out)?)
    }

    fn prepare(
        &self,
        cx: Context<'_>,
        side: usize,
        operand: &[u8],
        least: &LeastExponent,
    ) -> Result<Option<Scratch<u8>>, OutOfMemory> {
        let (element, Some(preparation)) = (self.buffers[side].element, &self.preparations[side]) else {
            return Ok(None);
        };
        Ok(Some(match preparation {
            &Preparation::Widen(sum) => convert::widen(cx.threads, [element, sum], operand)?,
            &Preparation::QuarterTurn(turn) => convert::with_quarter_turn(cx.threads, element, turn, operand)?,
            Preparation::Regroup(regrouping) => regrouping.words(cx, operand, least)?,
            Preparation::Pairs | Preparation::Rows => {
                least.include_in_parallel(cx, operand);
                if matches!(preparation, Preparation::Rows) || operand.as_ptr().cast::<u32>().is_aligned() {
                    return Ok(None);
                }
                let mut copy = Scratch::new(operand.len())?;
                copy.copy_from_slice(operand);
                copy
            }
        }))
    }
}
