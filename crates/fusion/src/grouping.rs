//! Decides, from the results backwards, where each instruction is computed.
//!
//! An instruction is *inlined* into a unit that uses it, or has a *home*: the unit that writes it to memory. Free and
//! cheap instructions may be inlined into many units. Costly ones are computed once for each element, so they are
//! inlined only into a sole user that reads each element once.

use std::hash::{Hash, Hasher};

use pjrt_cpu_ir::{Computation, Instruction, Op, Value};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use crate::classify::{Class, classify, tiny_cost, view_offset};
use crate::expanded;
use crate::lifetimes::{Delay, Lifetimes};
use crate::recompute::{self, Recompute};
use crate::units::{Kind, Levels, UnitId, Units};
use pjrt_cpu_passes::forms::SHORT_ROW;
use pjrt_cpu_passes::overwrites::{base, overwritten, read_in_part, reads_same_box_or_none, updated_operands};
use pjrt_cpu_target::Target;

/// The most instructions in a loop fusion. A cut through a wide graph, such as a higher derivative, stores many arrays.
const LOOP_WEIGHT: usize = 3000;
/// The longest chain of them, which bounds the depth of the lowering's recursion.
const LOOP_DEPTH: usize = 400;
/// The most scalar instructions in a scalar fusion, for compile time grows faster than a function's size.
const SCALAR_WEIGHT: usize = 1500;
/// The most positions at which one fusion may compute a cheap value.
const MOST_ACCESSES: usize = 4;
/// The most operands of a concatenation that is read through guarded loads.
const INLINE_PIECES: usize = 3;
/// A scatter with more updates than this has them computed beforehand, unless it has rows to fill the lanes with.
const LONG_SCATTER: usize = 1024;
/// A gather that takes at most one element in this many may compute them, in place of reading them.
const SPARSE_GATHER: usize = 8;
/// Fusions that share an operand are merged if it has at least this many bytes.
const SHARED_BYTES: usize = 256;

/// Which element of a value a unit reads for each of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Access {
    /// It needs the array in memory.
    Memory,
    /// The one at the same row-major position.
    Same,
    /// Each of the row at that position, by constant columns: an index vector of a gather.
    Row,
    /// Some other, named by a hash of the way there. If `repeats`, it reads an element more than once.
    Other { way: u64, repeats: bool },
}

/// The ways in which one unit reads an instruction's results.
#[derive(Clone)]
struct Use {
    unit: UnitId,
    accesses: SmallVec<[Access; 2]>,
}

impl Use {
    fn is_same(&self) -> bool {
        self.accesses[..] == [Access::Same]
    }

    fn repeats(&self) -> bool {
        self.accesses.iter().any(|access| matches!(access, Access::Other { repeats: true, .. }))
    }
}

pub(crate) struct Groups {
    pub units: Units,
    /// For each instruction, the unit that writes it to memory, if any does.
    pub homes: Vec<Option<UnitId>>,
}

struct Grouper<'a> {
    computation: &'a Computation,
    target: Target,
    classes: Vec<Class>,
    estimates: Vec<Recompute>,
    is_expanded: Vec<bool>,
    lifetimes: Option<Lifetimes>,
    /// For an array, the next unit that overwrites it.
    overwriters: FxHashMap<Value, UnitId>,
    levels: Vec<Levels>,
    reads: Vec<Vec<(UnitId, Access)>>,
    is_result: Vec<bool>,
    units: Units,
    last_scalar: Option<UnitId>,
    next_side_effect: Option<UnitId>,
}

pub(crate) fn group(computation: &Computation, target: Target) -> Groups {
    let instructions = computation.instructions();
    let mut classes: Vec<Class> =
        instructions.iter().map(|instruction| classify(computation, instruction, target)).collect();
    let is_expanded = expanded::find(computation, &mut classes);
    let mut is_result = vec![false; instructions.len()];
    computation.results().iter().for_each(|result| is_result[result.instruction()] = true);
    let mut grouper = Grouper {
        computation,
        estimates: recompute::estimate(computation, &classes, target),
        target,
        is_expanded,
        lifetimes: Lifetimes::new(computation, &classes),
        overwriters: FxHashMap::default(),
        classes,
        levels: levels(computation),
        reads: vec![Vec::new(); instructions.len()],
        is_result,
        units: Units::default(),
        last_scalar: None,
        next_side_effect: None,
    };
    let mut homes: Vec<_> = (0..instructions.len()).rev().map(|position| grouper.place(position)).collect();
    homes.reverse();
    Groups { units: grouper.units, homes }
}

fn levels(computation: &Computation) -> Vec<Levels> {
    let mut levels: Vec<Levels> = Vec::with_capacity(computation.instructions().len());
    for instruction in computation.instructions() {
        let level =
            instruction.operands.iter().map(|operand| levels[operand.instruction()].least + 1).max().unwrap_or(0);
        levels.push(Levels { least: level, greatest: level });
    }
    levels
}

fn fits_one_loop(weight: usize, levels: Levels) -> bool {
    weight <= LOOP_WEIGHT && weight.min(levels.greatest - levels.least) <= LOOP_DEPTH
}

fn takes_single_elements(gather: &Instruction) -> bool {
    matches!(&gather.op, Op::Gather(dims) if dims.slice_sizes.iter().all(|&size| size == 1))
}

impl<'a> Grouper<'a> {
    fn instruction(&self, position: usize) -> &'a Instruction {
        &self.computation.instructions()[position]
    }

    fn uses(&self, position: usize) -> Vec<Use> {
        let mut reads: Vec<_> =
            self.reads[position].iter().map(|&(unit, access)| (self.units.find(unit), access)).collect();
        reads.sort_unstable_by_key(|&(unit, access)| (self.units[unit].key, unit, access));
        reads.dedup();
        let uses = reads.chunk_by(|a, b| a.0 == b.0);
        uses.map(|reads| Use { unit: reads[0].0, accesses: reads.iter().map(|read| read.1).collect() }).collect()
    }

    /// Inlines an instruction where that is best, and returns its home if it needs one.
    fn place(&mut self, position: usize) -> Option<UnitId> {
        let instruction = self.instruction(position);
        if self.reads[position].is_empty() && !self.is_result[position] && !instruction.has_side_effect() {
            return None;
        }
        if self.classes[position] != Class::Free {
            self.merge_siblings(position);
        }
        let uses = self.uses(position);
        let tiny = tiny_cost(self.computation, instruction, self.target);
        let mut choices = self.choose_inlining(position, &uses, tiny.is_some());
        if !self.try_delay(position, &uses, &choices) {
            choices.fill(false);
        }
        let mut remaining = Vec::new();
        for (used, inline) in uses.into_iter().zip(choices) {
            if inline { self.inline(position, &used) } else { remaining.push(used) }
        }
        let needs_home = !remaining.is_empty() || self.is_result[position] || instruction.has_side_effect();
        needs_home.then(|| self.make_home(position, &remaining, tiny))
    }

    /// Lets an instruction's operands live until the uses that are to compute it, unless storing it is better by far.
    fn try_delay(&mut self, position: usize, uses: &[Use], choices: &[bool]) -> bool {
        let instruction = self.instruction(position);
        let last = uses.iter().zip(choices).rfind(|(_, inline)| **inline);
        let (Some(lifetimes), Some((last, _))) = (&mut self.lifetimes, last) else { return true };
        let delay = Delay {
            kept: instruction.operands.iter().map(|&operand| (operand, self.units.position(last.unit))).collect(),
            spared: (!choices.contains(&false) && !self.is_result[position]).then_some(position),
        };
        if lifetimes.is_worth_storing(Value::new(position, 0), instruction.shape()) && !self.is_expanded[position] {
            return lifetimes.try_delay(&delay);
        }
        lifetimes.delay(&delay);
        true
    }

    /// Makes one unit of two, if their order and the memory allow it.
    fn merge(&mut self, a: UnitId, b: UnitId, kind: Kind) -> bool {
        let (instructions, lifetimes) = (self.computation.instructions(), &mut self.lifetimes);
        self.units.merge((a, b), kind, |units, moved, late| {
            let Some(lifetimes) = lifetimes else { return true };
            let (together, mut delay) = (units.position(late), Delay::default());
            for &unit in moved {
                let until = if unit == moved[0] { together } else { lifetimes.next_checkpoint(together) };
                let operands = units[unit].members.iter().flat_map(|&member| &instructions[member].operands);
                delay.kept.extend(operands.map(|&operand| (operand, until)));
            }
            lifetimes.try_delay(&delay)
        })
    }

    /// The unit that overwrites the array of which an instruction reads a small part. It has to run after that read.
    fn overwriter(&self, instruction: &Instruction) -> Option<UnitId> {
        let unit = self.overwriters.get(&read_in_part(self.computation, instruction)?)?;
        Some(self.units.find(*unit))
    }

    /// For each use, whether the instruction is computed there without being written.
    fn choose_inlining(&self, position: usize, uses: &[Use], is_tiny: bool) -> Vec<bool> {
        let (instruction, estimate) = (self.instruction(position), &self.estimates[position]);
        let is_scalar = instruction.shapes.first().is_some_and(|shape| shape.count() == 1);
        let in_loop = |used: &Use| self.units[used.unit].kind != Kind::Scalar && self.can_inline(position, used);
        let everywhere = |test: &dyn Fn(&Use) -> bool| {
            vec![!self.is_result[position] && uses.iter().all(|used| in_loop(used) && test(used)); uses.len()]
        };
        let few = |used: &Use| used.accesses.len() <= MOST_ACCESSES;
        match self.classes[position] {
            Class::Free => {
                uses.iter().map(|used| in_loop(used) || is_tiny && self.can_inline(position, used)).collect()
            }
            Class::Opaque if is_tiny && matches!(instruction.op, Op::Constant(_)) => {
                uses.iter().map(|used| self.units[used.unit].kind == Kind::Scalar).collect()
            }
            Class::Compute(_) if self.is_expanded[position] => everywhere(&few),
            Class::Compute(_) if is_scalar && estimate.is_cheap => uses.iter().map(in_loop).collect(),
            Class::Compute(_) if is_scalar => everywhere(&|_| uses.len() == 1),
            Class::Compute(_) if estimate.is_cheap => {
                everywhere(&|used| few(used) && (!used.repeats() || estimate.is_trivial()))
            }
            Class::Compute(_) => everywhere(&|used| uses.len() == 1 && used.accesses.len() == 1 && !used.repeats()),
            Class::Concatenate
                if instruction.op == Op::Concatenate(instruction.shape().rank() - 1)
                    && uses.iter().all(|used| used.accesses[..] == [Access::Row]) =>
            {
                everywhere(&|_| uses.len() == 1)
            }
            Class::Concatenate => {
                let only_moved = |operand: &Value| self.estimates[operand.instruction()].cost == 0;
                let plain = instruction.operands.len() <= INLINE_PIECES && instruction.operands.iter().all(only_moved);
                everywhere(&|used| plain && !is_tiny && uses.len() == 1 && few(used) && !used.repeats())
            }
            Class::Opaque | Class::LongReduction | Class::Root => vec![false; uses.len()],
        }
    }

    fn can_inline(&self, position: usize, used: &Use) -> bool {
        let (instruction, unit) = (self.instruction(position), &self.units[used.unit]);
        let has_room = unit.kind == Kind::Scalar
            || self.is_weightless(position)
            || fits_one_loop(unit.weight + 1, unit.levels.and(self.levels[position]));
        if self.updates_own_element(instruction, used) {
            return has_room && self.overwriter(instruction).is_none_or(|overwriter| overwriter == used.unit);
        }
        let is_in_time = self.overwriter(instruction).is_none_or(|overwriter| unit.key < self.units[overwriter].key);
        has_room
            && is_in_time
            && !used.accesses.contains(&Access::Memory)
            && !self.reads_target(instruction, unit.kind.clone())
    }

    /// Whether a use is an update in place that reads, by this instruction, no element after it has written it.
    fn updates_own_element(&self, instruction: &Instruction, used: &Use) -> bool {
        let Kind::Rooted(root) = self.units[used.unit].kind else { return false };
        let update = self.instruction(root);
        update.op == Op::DynamicUpdateSlice
            && used.accesses[..] == [Access::Other { way: 1, repeats: false }]
            && reads_same_box_or_none(instruction, &update.operands, self.computation.shape(update.operands[1]))
    }

    /// Whether an instruction adds nothing to a loop's body, as a constant or a repeated scalar does.
    fn is_weightless(&self, position: usize) -> bool {
        let instruction = self.instruction(position);
        let is_splat = matches!(&instruction.op, Op::Broadcast(axes) if axes.is_empty());
        is_splat || self.classes[position] == Class::Free && instruction.operands.is_empty()
    }

    /// Whether an instruction reads an array that a unit of this kind updates in place.
    fn reads_target(&self, instruction: &Instruction, kind: Kind) -> bool {
        let Kind::Rooted(root) = kind else { return false };
        let root = self.instruction(root);
        let base = |&value: &Value| base(self.computation, value);
        let targets = root.operands[..updated_operands(root)].iter().map(base);
        targets.into_iter().any(|target| instruction.operands.iter().map(base).any(|operand| operand == target))
    }

    fn inline(&mut self, position: usize, used: &Use) {
        let (is_weightless, overwriter) = (self.is_weightless(position), self.overwriter(self.instruction(position)));
        let unit = &mut self.units[used.unit];
        unit.successors.extend(overwriter.filter(|&overwriter| overwriter != used.unit));
        unit.members.push(position);
        if !is_weightless {
            (unit.weight, unit.levels) = (unit.weight + 1, unit.levels.and(self.levels[position]));
        }
        used.accesses.iter().for_each(|&access| self.record_reads(position, used.unit, access));
    }

    /// Notes how a unit that computes an instruction with this access reads its operands.
    fn record_reads(&mut self, position: usize, unit: UnitId, access: Access) {
        let instruction = self.instruction(position);
        let is_root = self.units[unit].kind == Kind::Rooted(position);
        for (k, operand) in instruction.operands.iter().enumerate() {
            let read = match self.units[unit].kind {
                Kind::Opaque => Access::Memory,
                Kind::Scalar => Access::Same,
                _ if k < updated_operands(instruction) => Access::Memory,
                // Only what costs next to nothing goes into a scatter that has no lanes.
                _ if is_root => Access::Other { way: k as u64, repeats: self.is_serial(instruction) },
                _ => self.access_through(position, k, access),
            };
            self.reads[operand.instruction()].push((unit, read));
        }
    }

    fn is_serial(&self, instruction: &Instruction) -> bool {
        let Op::Scatter(dims) = &instruction.op else { return false };
        let updates = self.computation.shape(instruction.operands[instruction.shapes.len() + 1]);
        updates.count() > LONG_SCATTER
            && updates.sizes_of(&dims.update_window_dims).iter().product::<usize>() <= SHORT_ROW
    }

    fn access_through(&self, position: usize, k: usize, access: Access) -> Access {
        let instruction = self.instruction(position);
        let (count, result) = (self.computation.shape(instruction.operands[k]).count(), instruction.shape().count());
        let repeats = match &instruction.op {
            op if op.is_elementwise() => return access,
            Op::Concatenate(_) if access == Access::Row => {
                let is_column = self.computation.shape(instruction.operands[k]).dims.last() == Some(&1);
                return if is_column { Access::Same } else { access };
            }
            Op::Reshape | Op::Bitcast if access != Access::Row => return access,
            Op::Broadcast(axes) if count == result && axes.is_sorted() && access != Access::Row => return access,
            Op::Reduce(_) if self.classes[position] == Class::LongReduction && k < instruction.shapes.len() => {
                return access;
            }
            Op::Gather(_) if k == 1 && count == result && takes_single_elements(instruction) => return access,
            Op::Gather(dims)
                if k == 1
                    && access == Access::Same
                    && takes_single_elements(instruction)
                    && dims.index_vector_dim + 1 == self.computation.shape(instruction.operands[k]).rank() =>
            {
                return Access::Row;
            }
            _ if count == 1 => return Access::Other { way: 0, repeats: true },
            Op::Broadcast(_) | Op::Dot(_) | Op::Convolution(_) | Op::Concatenate(_) => true,
            Op::Pad(_) => result > count + count / 2,
            Op::Gather(_) => k == 0 && result > count / SPARSE_GATHER,
            Op::ReduceWindow(window) => window.iter().any(|dim| dim.size > dim.stride || dim.base_dilation > 1),
            _ => false,
        };
        let mut hasher = FxHasher::default();
        (access, &instruction.op, &instruction.shape().dims).hash(&mut hasher);
        if matches!(instruction.op, Op::DynamicSlice | Op::Gather(_) | Op::Concatenate(_)) {
            (position, k).hash(&mut hasher);
        }
        Access::Other {
            way: hasher.finish(),
            repeats: repeats || matches!(access, Access::Other { repeats: true, .. }),
        }
    }

    /// Merges the loop fusions that read a value in step, so that it is read or computed once.
    fn merge_siblings(&mut self, position: usize) {
        if self.reads[position].len() < 2 || self.instruction(position).shape().bytes() < SHARED_BYTES {
            return;
        }
        let uses = self.uses(position);
        let siblings: Vec<UnitId> = uses.iter().filter(|used| used.is_same()).map(|used| used.unit).collect();
        for (k, &later) in siblings.iter().enumerate() {
            for &earlier in siblings[..k].iter().rev().take(4) {
                let (earlier, later) = (self.units.find(earlier), self.units.find(later));
                if earlier == later || !self.units.are_adjacent(earlier, later) && self.merge_loops(earlier, later) {
                    break;
                }
            }
        }
    }

    fn merge_loops(&mut self, a: UnitId, b: UnitId) -> bool {
        let (Kind::Loop { count, reduction }, Kind::Loop { count: other_count, reduction: other }) =
            (&self.units[a].kind, &self.units[b].kind)
        else {
            return false;
        };
        let fits = |count: usize, own: usize, dims: &[usize]| count == own || count == dims.iter().product();
        let keeper = match (reduction, other) {
            (Some((dims, _)), None) if fits(*other_count, *count, dims) => a,
            (None, Some((dims, _))) if fits(*count, *other_count, dims) => b,
            _ if reduction == other && count == other_count => a,
            _ => return false,
        };
        fits_one_loop(self.units[a].weight + self.units[b].weight, self.units[a].levels.and(self.units[b].levels))
            && self.merge(a, b, self.units[keeper].kind.clone())
    }

    fn make_home(&mut self, position: usize, uses: &[Use], tiny: Option<usize>) -> UnitId {
        let instruction = self.instruction(position);
        // A view of an array that is updated in place would force a copy of all of it.
        let is_view = view_offset(self.computation, instruction).is_some()
            && (instruction.op == Op::Reshape
                || !uses.iter().any(|used| self.reads_target(instruction, self.units[used.unit].kind.clone())))
            && self.may_keep_viewed(position, uses);
        let kind = match (self.classes[position], &instruction.op) {
            _ if is_view || matches!(instruction.op, Op::Constant(_)) => Kind::Opaque,
            _ if tiny.is_some() => Kind::Scalar,
            (Class::Opaque, _) => Kind::Opaque,
            (Class::Concatenate | Class::Root, _) => Kind::Rooted(position),
            (Class::LongReduction, Op::Reduce(axes)) => {
                let input = self.computation.shape(instruction.operands[0]);
                let reduction = Some((input.dims.clone(), input.other_axes(&input.other_axes(axes))));
                Kind::Loop { count: instruction.shape().count(), reduction }
            }
            _ => Kind::Loop { count: instruction.shape().count(), reduction: None },
        };
        let mut successors: Vec<UnitId> = uses.iter().map(|used| used.unit).collect();
        successors.extend(self.overwriter(instruction));
        if instruction.has_side_effect() {
            successors.extend(self.next_side_effect);
        }
        let home = self.units.add(kind.clone(), position, tiny.unwrap_or(0) + 1, self.levels[position], successors);
        self.record_reads(position, home, Access::Same);
        self.overwriters.extend(overwritten(self.computation, instruction).map(|array| (array, home)));
        if instruction.has_side_effect() {
            self.next_side_effect = Some(home);
        }
        match kind {
            Kind::Scalar => self.join_scalar(home, uses),
            Kind::Loop { .. } if self.classes[position] != Class::Free => self.join_user(home, uses),
            _ => {}
        }
        home
    }

    /// Whether the whole of an array may live as long as a view of a small part of it does.
    fn may_keep_viewed(&mut self, position: usize, uses: &[Use]) -> bool {
        let instruction = self.instruction(position);
        let (Some(lifetimes), Some(_)) = (&mut self.lifetimes, read_in_part(self.computation, instruction)) else {
            return true;
        };
        let last_use = uses.last().filter(|_| !self.is_result[position]).map(|used| self.units.position(used.unit));
        let kept = vec![(instruction.operands[0], last_use.unwrap_or(self.classes.len() - 1))];
        lifetimes.try_delay(&Delay { kept, spared: None })
    }

    /// Makes a new loop unit one more result of the first user that reads it in step.
    fn join_user(&mut self, home: UnitId, uses: &[Use]) {
        let Kind::Loop { count, reduction } = self.units[home].kind.clone() else { return };
        for used in uses.iter().filter(|used| used.is_same()).take(2) {
            // A reduction's result is ready only after its loops, which rules out the user's own reduced loops.
            let after_loops = matches!(self.units[used.unit].kind, Kind::Loop { count: theirs, .. } if theirs == count);
            if (reduction.is_none() || after_loops) && self.merge_loops(home, used.unit) {
                return;
            }
        }
    }

    /// Merges a new scalar unit with its scalar users, or else with the scalar unit before.
    fn join_scalar(&mut self, home: UnitId, uses: &[Use]) {
        let users = uses.iter().map(|used| used.unit).filter(|&unit| self.units[unit].kind == Kind::Scalar);
        for other in users.take(4).chain(self.last_scalar).collect::<Vec<_>>() {
            let (own, other) = (self.units.find(home), self.units.find(other));
            if own != other && self.units[own].weight + self.units[other].weight <= SCALAR_WEIGHT {
                self.merge(own, other, Kind::Scalar);
            }
        }
        self.last_scalar = Some(home);
    }
}
