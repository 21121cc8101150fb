//! Runs whole row programs, such as softmax, layer norm and attention, on one tile of rows after another.
//!
//! Each pass over a tile then finds it in cache, and what lies between the passes never fills an array of full size.
//! A group is [grown](grow) around each large reduction, and [built](build) as a `row_tiles`.

mod axes;
mod build;
mod grow;

use pjrt_cpu_ir::{Computation, Instruction, Op, Result};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::classify::{Class, classify};
use grow::Group;

/// How many steps before and after a reduction may join it, which keeps the search linear.
const REACH: usize = 160;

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
    classes: Vec<Class>,
    users: Vec<SmallVec<[usize; 2]>>,
    is_result: Vec<bool>,
}

impl<'a> Survey<'a> {
    fn new(computation: &'a Computation) -> Self {
        let instructions = computation.instructions();
        let classes = instructions.iter().map(|instruction| classify(computation, instruction)).collect();
        let (mut users, mut is_result) = (vec![SmallVec::new(); instructions.len()], vec![false; instructions.len()]);
        for (user, instruction) in instructions.iter().enumerate() {
            instruction.operands.iter().for_each(|operand| users[operand.instruction()].push(user));
        }
        computation.results().iter().for_each(|result| is_result[result.instruction()] = true);
        Self { computation, classes, users, is_result }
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
pub(super) fn tile(computation: &Computation) -> Result<Option<Computation>> {
    let is_seed = |instruction: &Instruction| grow::may_be_seed(computation, instruction);
    if !computation.instructions().iter().any(is_seed) {
        return Ok(None);
    }
    let survey = Survey::new(computation);
    let mut steps: Vec<Step> = (0..computation.instructions().len()).map(Step::Single).collect();
    let (mut tried, mut at, mut found) = (FxHashSet::default(), 0, false);
    while at < steps.len() {
        if let Step::Single(seed) = steps[at]
            && is_seed(survey.instruction(seed))
            && tried.insert(seed)
        {
            // Steps change places within the window, which those with side effects must not do.
            let is_free = |step: &&Step| !step.positions().iter().any(|&own| survey.instruction(own).has_side_effect());
            let start = at - steps[..at].iter().rev().take(REACH).take_while(is_free).count();
            let end = at + steps[at..].iter().take(REACH).take_while(is_free).count();
            if let Some(group) = grow::around(&survey, &steps[start..end], seed) {
                gather(&survey, &mut steps[start..end], group);
                (at, found) = (start, true);
                continue;
            }
        }
        at += 1;
    }
    found.then(|| build::build(&survey, &steps)).transpose()
}

/// Puts a group in the place of its last member, and the steps before that which need it, behind it.
fn gather(survey: &Survey, window: &mut [Step], group: Group) {
    let last = window.iter().rposition(|step| step.is(group.members[group.members.len() - 1])).unwrap_or(0);
    let members: FxHashSet<usize> = group.members.iter().copied().collect();
    let (mut before, mut behind, mut dependent) = (Vec::new(), vec![Step::Tiled(group)], members.clone());
    for step in window[..=last].iter_mut().map(|step| std::mem::replace(step, Step::Vacant)) {
        if step.positions().iter().all(|position| members.contains(position)) {
        } else if survey.sources(&step).any(|source| dependent.contains(&source)) {
            dependent.extend(step.positions());
            behind.push(step);
        } else {
            before.push(step);
        }
    }
    window.iter_mut().zip(before.into_iter().chain(behind)).for_each(|(place, step)| *place = step);
}
