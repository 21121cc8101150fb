//! Chooses the tiles of a reduction, and the instructions around it that run on them too.

use pjrt_cpu_ir::{Computation, Instruction, Op, Shape, Value};
use rustc_hash::FxHashSet;

use super::axes::{Cut, operand_cuts, tile_dims};
use super::runs::Terms;
use super::scores::LARGE_BYTES;
use super::{Step, Survey};
use crate::classify::Class;
use pjrt_cpu_passes::forms::SHORT_ROW;
use pjrt_cpu_target::Target;

/// Tiles that are smaller than this are not worth their kernel calls.
const SMALLEST_TILE: usize = 1 << 10;
/// A tile that a dot makes or reads needs rows enough to repay the packing.
const DOT_ROWS: usize = 64;
/// Dots join only if that cuts their largest array into so many parts. Fewer keep little of it out of memory.
const FEWEST_DOT_TILES: usize = 8;
/// The largest tile of a value that takes no memory without tiles. Each thread may hold one.
const LARGEST_EXPANDED_TILE: usize = 256 << 10;
/// A reduction of a few elements needs tiles only if vectors can run along the axes after it.
const SHORTEST_MIXED_ROW: usize = 64;
/// No cache holds more, and it bounds the search for a divisor.
const MOST_TILE_ROWS: usize = 1 << 17;

/// Instructions that run tile by tile, and that need nothing from outside that depends on one of them.
pub(super) struct Group {
    pub tiles: usize,
    /// Their positions, in order.
    pub members: Vec<usize>,
    /// The members that are dots of whose sums each tile gives a term. No member reads those.
    pub sums: Vec<usize>,
}

/// Whether an instruction reduces an array that is too large for the cache, other than within short rows.
pub(super) fn may_be_seed(computation: &Computation, instruction: &Instruction, target: Target) -> bool {
    let Op::Reduce(axes) = &instruction.op else { return false };
    let input = computation.shape(instruction.operands[0]);
    let row = || axes.iter().min().map_or(1, |&first| input.dims[first..].iter().product());
    input.bytes() >= target.caches.l2_tile()
        && (input.count() > SHORT_ROW * instruction.shape().count() || row() >= SHORTEST_MIXED_ROW)
}

/// The group around such a reduction, from among the steps of a window, if it gains from tiles.
pub(super) fn around(survey: &Survey, window: &[Step], seed: usize) -> Option<Group> {
    let instruction = survey.instruction(seed);
    let Op::Reduce(axes) = &instruction.op else { return None };
    let input = survey.computation.shape(instruction.operands[0]);
    let leading = &input.dims[..*axes.iter().min()?];
    let rows: usize = leading.iter().product();
    let row_bytes = input.bytes() / rows;
    let grow = |tiles, takes_dots| {
        let with = |sums| Growth { survey, tiles, takes_dots, members: FxHashSet::default(), sums }.run(window, seed);
        let summed = || with_sums(survey, window, tiles, seed, &with);
        (takes_dots && input.bytes() >= LARGE_BYTES).then(summed).flatten().unwrap_or_else(|| with(Vec::new()))
    };
    // Tiles are for the first-level cache, or for the second if a dot makes or reads them.
    let with_dots = fewest_tiles(leading, (survey.target.caches.l2_tile() / 2 / row_bytes).max(DOT_ROWS))
        .filter(|&tiles| rows / tiles >= DOT_ROWS / 4)
        // A length with no such divisor, as 577 is, stays whole.
        .or_else(|| fewest_tiles(leading, *leading.last()?).filter(|&tiles| rows / tiles >= DOT_ROWS))
        .filter(|&tiles| tiles >= FEWEST_DOT_TILES)
        .map(|tiles| grow(tiles, true))
        .filter(|group| group.members.iter().any(|&member| survey.is_library_dot(member)));
    with_dots.or_else(|| {
        let tiles = fewest_tiles(leading, survey.target.caches.l1_tile() / row_bytes)?;
        (input.bytes() / tiles >= SMALLEST_TILE)
            .then(|| grow(tiles, false))
            .filter(|group| rereads(survey, group, instruction.shape().count()))
    })
}

/// The group with the dots that sum over the tiles of arrays as large as its seed's input, if it has any and can take them.
fn with_sums(
    survey: &Survey,
    window: &[Step],
    tiles: usize,
    seed: usize,
    grow: &dyn Fn(Vec<usize>) -> Group,
) -> Option<Group> {
    let count = survey.computation.shape(survey.instruction(seed).operands[0]).count();
    let terms = |dot: usize| Terms::of(survey.computation, survey.instruction(dot), tiles);
    let large = |dot: usize| {
        Some(survey.instruction(dot).operands[terms(dot)?.large])
            .filter(|&own| survey.computation.shape(own).count() == count)
    };
    let singles = window.iter().filter_map(|step| if let &Step::Single(own) = step { Some(own) } else { None });
    let mut sums: Vec<usize> = singles.filter(|&own| survey.is_library_dot(own) && large(own).is_some()).collect();
    while !sums.is_empty() {
        let group = grow(sums.clone());
        // A dot of another layer may have brought along an operand that only it reads.
        let connected = connected_members(survey, &group, seed);
        let is_member = |own: usize| connected.contains(&own);
        sums.retain(|&dot| is_member(dot) && large(dot).is_some_and(|own| is_member(own.instruction())));
        let counted = |dot: &usize| Some(terms(*dot)?.count);
        let first_count = sums.first().and_then(counted);
        sums.retain(|dot| counted(dot) == first_count);
        if sums.len() == group.sums.len() {
            return Some(group).filter(|group| !needs_itself(survey, window, group));
        }
    }
    None
}

/// The members that are reached from the seed by way of members.
fn connected_members(survey: &Survey, group: &Group, seed: usize) -> FxHashSet<usize> {
    let (mut reached, mut pending) = (FxHashSet::default(), vec![seed]);
    while let Some(own) = pending.pop() {
        if group.members.contains(&own) && reached.insert(own) {
            pending.extend(survey.instruction(own).operands.iter().map(|operand| operand.instruction()));
            pending.extend(survey.users[own].iter().copied());
        }
    }
    reached
}

/// Whether a member reads what is there only after all the tiles.
fn needs_itself(survey: &Survey, window: &[Step], group: &Group) -> bool {
    let members: FxHashSet<usize> = group.members.iter().copied().collect();
    let mut later: FxHashSet<usize> = group.sums.iter().copied().collect();
    window.iter().any(|step| {
        let reads = |set: &FxHashSet<usize>| survey.sources(step).any(|source| set.contains(&source));
        let (is_member, reads_later) = (step.positions().iter().any(|own| members.contains(own)), reads(&later));
        if !is_member && (reads_later || reads(&members)) {
            later.extend(step.positions());
        }
        is_member && reads_later
    })
}

/// The fewest tiles, but two at least, into which some axes can be cut so that none has more than so many rows.
fn fewest_tiles(leading: &[usize], most_rows: usize) -> Option<usize> {
    let rows: usize = leading.iter().product();
    let divisors =
        (1..=most_rows.clamp(1, MOST_TILE_ROWS).min(rows / 2)).rev().filter(|&length| rows.is_multiple_of(length));
    divisors.map(|length| rows / length).find(|&tiles| tile_dims(leading, tiles).is_some())
}

/// Whether a group goes over its rows again after a reduction to so many results. Otherwise one fusion does as well.
fn rereads(survey: &Survey, group: &Group, results: usize) -> bool {
    let mut follows_reduction = FxHashSet::default();
    group.members.iter().any(|&member| {
        let instruction = survey.instruction(member);
        let follows = instruction.operands.iter().any(|operand| follows_reduction.contains(&operand.instruction()));
        if follows || matches!(instruction.op, Op::Reduce(_)) {
            follows_reduction.insert(member);
        }
        let is_large =
            instruction.shape().count() > results && instruction.shape().bytes() >= survey.target.caches.l2_tile() / 4;
        follows && survey.classes[member] != Class::Free && is_large
    })
}

struct Growth<'a> {
    survey: &'a Survey<'a>,
    tiles: usize,
    takes_dots: bool,
    members: FxHashSet<usize>,
    sums: Vec<usize>,
}

impl Growth<'_> {
    fn run(mut self, window: &[Step], seed: usize) -> Group {
        if self.cuts(seed).is_none() {
            return Group { tiles: self.tiles, members: Vec::new(), sums: self.sums };
        }
        self.members.insert(seed);
        // What depends on the group without being part of it has to run later, and so has all that depends on that.
        let mut later = FxHashSet::default();
        for step in window.iter().skip_while(|step| !step.is(seed)).skip(1) {
            let reads = |set: &FxHashSet<usize>| self.survey.sources(step).any(|source| set.contains(&source));
            let (reads_member, reads_later) = (reads(&self.members), reads(&later));
            match *step {
                Step::Single(position) if self.sums.contains(&position) => later.extend([position]),
                Step::Single(position) if reads_member && !reads_later && self.follows_members(position) => {
                    self.members.insert(position);
                }
                _ if reads_member || reads_later => later.extend(step.positions()),
                _ => {}
            }
        }
        for dot in self.sums.clone() {
            if self.follows_members(dot) {
                self.members.insert(dot);
            }
        }
        for step in window.iter().rev() {
            if let &Step::Single(position) = step
                && self.serves_members_alone(position)
            {
                self.members.insert(position);
            }
        }
        let members = window.iter().flat_map(Step::positions).copied().filter(|member| self.members.contains(member));
        Group { tiles: self.tiles, members: members.collect(), sums: self.sums }
    }

    /// The cuts of an instruction's operands, if it may be a member.
    fn cuts(&self, position: usize) -> Option<Vec<Cut>> {
        let instruction = self.survey.instruction(position);
        let is_too_large = |at: usize| {
            self.survey.is_expanded[at]
                && self.survey.instruction(at).shape().bytes() / self.tiles > LARGEST_EXPANDED_TILE
        };
        if is_too_large(position) || instruction.operands.iter().any(|operand| is_too_large(operand.instruction())) {
            return None;
        }
        let cuts = match self.sums.contains(&position) {
            true => Terms::of(self.survey.computation, instruction, self.tiles)?.cuts,
            false => operand_cuts(self.survey.computation, instruction, self.tiles)?,
        };
        (!self.survey.is_library_dot(position) || self.takes_dots && self.suits_dot(instruction, &cuts)).then_some(cuts)
    }

    /// Whether one of a dot's arrays is far the largest, as the scores of attention are, and is worth keeping out of
    /// memory at the price of reading the right operand for each tile.
    fn suits_dot(&self, dot: &Instruction, cuts: &[Cut]) -> bool {
        let count = |k: usize| self.survey.computation.shape(dot.operands[k]).count();
        let mut counts = [count(0), count(1), dot.shape().count()];
        counts.sort_unstable();
        let largest_part = cuts.iter().map(|cut| cut.dims().iter().product::<usize>()).max().unwrap_or(0);
        counts[2] >= 2 * counts[1] && largest_part <= 4 * (counts[2] / self.tiles)
    }

    /// Whether each operand that passes a test is read in the tiles in which a member would make it.
    fn reads_in_step(&self, position: usize, test: impl Fn(Value) -> bool) -> bool {
        let shape = |operand: Value| -> &Shape { self.survey.computation.shape(operand) };
        self.cuts(position).is_some_and(|cuts| {
            let mut pairs = self.survey.instruction(position).operands.iter().zip(cuts);
            pairs.all(|(&operand, cut)| !test(operand) || cut.is_contiguous(&shape(operand).dims, self.tiles))
        })
    }

    fn follows_members(&self, position: usize) -> bool {
        self.reads_in_step(position, |operand| self.members.contains(&operand.instruction()))
    }

    fn serves_members_alone(&self, position: usize) -> bool {
        let users = &self.survey.users[position];
        !users.is_empty()
            && !self.survey.is_result[position]
            && users.iter().all(|user| self.members.contains(user))
            && users.iter().all(|&user| self.reads_in_step(user, |operand| operand.instruction() == position))
            && self.follows_members(position)
    }
}
