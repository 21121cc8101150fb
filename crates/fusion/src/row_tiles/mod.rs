//! Runs whole row programs, such as softmax, layer norm and attention, on one tile of rows after another.
//!
//! Each pass over a tile then finds it in cache, and what lies between the passes never fills an array of full size.
//! A group is [grown](grow) around each large reduction, and [built](build) as a `row_tiles`.

mod axes;
mod build;
mod grow;
mod masked;
mod runs;
mod scores;

use pjrt_cpu_ir::{Computation, Instruction, Op, Result};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::classify::{Class, classify};
use crate::expanded;
use crate::lifetimes::{Delay, Lifetimes};
use grow::Group;
pub(crate) use masked::skip_masked_columns;
pub(crate) use scores::recompute_scores;

/// How many steps before and after a reduction may join it, which keeps the search linear.
const REACH: usize = 160;
/// A group may leave so many arrays for later elementwise work, and further ones of so many bytes in all.
const MOST_UNFINISHED: usize = 2;
const UNFINISHED_BYTES: usize = 4 << 20;

/// One place in the order of execution.
enum Step {
    Single(usize),
    Tiled(Group),
    /// The place of an instruction that has joined a group.
    Vacant,
}

impl Step {
    fn positions(&self) -> &[usize] {
        match self {
            Self::Single(position) => std::slice::from_ref(position),
            Self::Tiled(group) => &group.members,
            Self::Vacant => &[],
        }
    }

    fn is(&self, position: usize) -> bool {
        matches!(self, Self::Single(own) if *own == position)
    }
}

/// What is known about each instruction.
struct Survey<'a> {
    computation: &'a Computation,
    target: Target,
    classes: Vec<Class>,
    is_expanded: Vec<bool>,
    users: Vec<SmallVec<[usize; 2]>>,
    is_result: Vec<bool>,
}

impl<'a> Survey<'a> {
    fn new(computation: &'a Computation, target: Target) -> Self {
        let instructions = computation.instructions();
        let mut classes: Vec<_> =
            instructions.iter().map(|instruction| classify(computation, instruction, target)).collect();
        let is_expanded = expanded::find(computation, &mut classes);
        let (mut users, mut is_result) = (vec![SmallVec::new(); instructions.len()], vec![false; instructions.len()]);
        for (user, instruction) in instructions.iter().enumerate() {
            instruction.operands.iter().for_each(|operand| users[operand.instruction()].push(user));
        }
        computation.results().iter().for_each(|result| is_result[result.instruction()] = true);
        Self { computation, target, classes, is_expanded, users, is_result }
    }

    fn instruction(&self, position: usize) -> &'a Instruction {
        &self.computation.instructions()[position]
    }

    /// The instructions whose results a step reads.
    fn sources(&self, step: &Step) -> impl Iterator<Item = usize> {
        let operands = step.positions().iter().flat_map(|&position| &self.instruction(position).operands);
        operands.map(|operand| operand.instruction())
    }

    fn is_library_dot(&self, position: usize) -> bool {
        self.classes[position] == Class::Opaque && matches!(self.instruction(position).op, Op::Dot(_))
    }
}

/// The computation with its row programs in tiles, or `None` if it has none.
pub(crate) fn tile(computation: &Computation, target: Target) -> Result<Option<Computation>> {
    let is_seed = |instruction: &Instruction| grow::may_be_seed(computation, instruction, target);
    if !computation.instructions().iter().any(is_seed) {
        return Ok(None);
    }
    let survey = Survey::new(computation, target);
    let mut lifetimes = Lifetimes::new(computation, &survey.classes);
    let mut steps: Vec<Step> = (0..computation.instructions().len()).map(Step::Single).collect();
    let (mut tried, mut at, mut found) = (FxHashSet::default(), 0, false);
    'seeds: while at < steps.len() {
        if let Step::Single(seed) = steps[at]
            && is_seed(survey.instruction(seed))
            && tried.insert(seed)
        {
            // A group that keeps too much alive may do without its farthest members.
            for reach in [REACH, REACH / 4, REACH / 16] {
                // Steps change places within the window, which those with side effects must not do.
                let is_free =
                    |step: &&Step| !step.positions().iter().any(|&own| survey.instruction(own).has_side_effect());
                let start = at - steps[..at].iter().rev().take(reach).take_while(is_free).count();
                let end = at + steps[at..].iter().take(reach).take_while(is_free).count();
                let window = &mut steps[start..end];
                let Some(group) = grow::around(&survey, window, seed) else { break };
                let fits = |own: &mut Lifetimes| {
                    !cuts_an_expression(&survey, &group) && own.try_delay(&delay(&survey, own, window, &group))
                };
                if lifetimes.as_mut().is_none_or(fits) {
                    gather(&survey, window, group);
                    (at, found) = (start, true);
                    continue 'seeds;
                }
            }
        }
        at += 1;
    }
    found.then(|| build::build(&survey, &steps)).transpose()
}

/// For each step of a window up to a group's last member, whether it is a member or needs one.
fn waiting_for(survey: &Survey, window: &[Step], group: &Group) -> Vec<bool> {
    let last = window.iter().rposition(|step| step.is(group.members[group.members.len() - 1])).unwrap_or(0);
    let mut dependent: FxHashSet<usize> = group.members.iter().copied().collect();
    let waits = |step: &Step| {
        let waits = step.positions().iter().copied().chain(survey.sources(step)).any(|own| dependent.contains(&own));
        dependent.extend(step.positions().iter().filter(|_| waits));
        waits
    };
    window[..=last].iter().map(waits).collect()
}

/// Whether a group ends in the middle of a wide expression, so that it would store much that one fusion would not.
fn cuts_an_expression(survey: &Survey, group: &Group) -> bool {
    let goes_on = |&&member: &&usize| {
        let mut outside = survey.users[member].iter().filter(|user| !group.members.contains(user));
        !survey.is_result[member] && outside.all(|&user| matches!(survey.classes[user], Class::Compute(_)))
    };
    let (written, _) = build::exits(survey, group);
    let mut sizes: Vec<_> =
        written.iter().filter(goes_on).map(|&own| survey.instruction(own).shape().bytes()).collect();
    sizes.sort_unstable();
    sizes.iter().rev().skip(MOST_UNFINISHED).fold(0, |sum, &bytes| bytes.saturating_add(sum)) > UNFINISHED_BYTES
}

/// What lives longer if a group is gathered: all that it and the steps behind it take from outside.
fn delay(survey: &Survey, lifetimes: &Lifetimes, window: &[Step], group: &Group) -> Delay {
    let members: FxHashSet<usize> = group.members.iter().copied().collect();
    let (together, mut delay) = (group.members.iter().copied().max().unwrap_or(0), Delay::default());
    let waiting = window.iter().zip(waiting_for(survey, window, group)).filter(|(_, waits)| *waits);
    for position in waiting.flat_map(|(step, _)| step.positions()) {
        let operands = survey.instruction(*position).operands.iter().copied();
        if members.contains(position) {
            delay.kept.extend(operands.filter(|own| !members.contains(&own.instruction())).map(|own| (own, together)));
        } else {
            delay.kept.extend(operands.map(|own| (own, lifetimes.next_checkpoint(together))));
        }
    }
    delay
}

/// Puts a group in the place of its last member, and the steps before that which need it, behind it.
fn gather(survey: &Survey, window: &mut [Step], group: Group) {
    let (waiting, members) = (waiting_for(survey, window, &group), FxHashSet::from_iter(group.members.clone()));
    let (mut before, mut behind) = (Vec::new(), vec![Step::Tiled(group)]);
    for (waits, place) in waiting.into_iter().zip(window.iter_mut()) {
        let step = std::mem::replace(place, Step::Vacant);
        if !step.positions().iter().all(|position| members.contains(position)) {
            if waits { &mut behind } else { &mut before }.push(step);
        }
    }
    window.iter_mut().zip(before.into_iter().chain(behind)).for_each(|(place, step)| *place = step);
}
