//! Chooses the number of lanes of each lane loop. Loops that share a variable get the same.

use pjrt_cpu_kernel_ir::{Index, IndexOp, Op, Statement, Type, Var};
use rustc_hash::FxHashMap;

use super::{Facts, LoopLoad, Needed};

/// The most groups of lanes that run side by side.
const MOST_GROUPS: usize = 8;
const _: () = assert!(MOST_GROUPS * 16 <= pjrt_cpu_kernel_ir::MOST_LANES);

/// What a back end has to offer.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub vector_bytes: usize,
    /// The vector registers that a loop can count on.
    pub registers: usize,
    /// The instructions for each register from which a loop waits for their latency, more than for spills.
    pub long_chain: usize,
    /// The size of a loop beyond which compiling it takes too long.
    pub most_instructions: usize,
}

/// The lanes of a loop, as groups that each fill one register of the narrowest type.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The bytes of a register.
    pub width: u8,
    pub group_lanes: usize,
    pub groups: usize,
}

impl Shape {
    /// The lanes of a type in one register.
    pub fn lanes_in(self, ty: Type) -> usize {
        usize::from(self.width) >> if ty.bits() == 32 { 2 } else { 3 }
    }

    /// The registers of a value.
    pub fn parts(self, ty: Type) -> usize {
        self.groups << usize::from(self.lanes_in(ty) < self.group_lanes)
    }

    pub fn lanes(self) -> usize {
        self.groups * self.group_lanes
    }
}

/// What some loops, folds and variables that belong together ask for.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The one that this was merged into, or itself.
    leader: usize,
    has_32_bit_lanes: bool,
    positions: usize,
    /// For 32-bit groups.
    load: LoopLoad,
    has_accumulator: bool,
    is_folded: bool,
    /// Whether the positions are only the usual number, and threads may share them.
    is_shared: bool,
    has_inner_loop: bool,
    is_repeated: bool,
}

impl Demand {
    fn shape(self, machine: Machine, footprint: usize) -> Shape {
        let (widest, registers) = (machine.vector_bytes, machine.registers);
        let lane_bytes = if self.has_32_bit_lanes { 4 } else { 8 };
        let width = self.positions.clamp(1, widest).next_power_of_two().saturating_mul(lane_bytes).clamp(16, widest);
        let (group_lanes, load) = (width / lane_bytes, self.load.for_lanes_of(lane_bytes));
        // Independent groups hide the latency of long chains and of accumulators, which is worth some spills if the
        // chains are long. A loop that runs only briefly is not worth the time to compile many.
        let filled = match self.positions.div_ceil(group_lanes) {
            // One pass that is not full is quicker than a full one and a rest.
            few @ ..=MOST_GROUPS if !self.is_shared && !self.is_folded => few.next_power_of_two(),
            // A thread's share is a multiple of 64 positions, and what does not fill a pass goes group by group.
            ..64 if self.is_shared && self.has_inner_loop => (self.positions / group_lanes).clamp(1, 64 / group_lanes),
            _ => (self.positions / group_lanes).max(1),
        };
        let wanted =
            if load.instructions > 12 || self.has_inner_loop || (self.has_accumulator && filled >= 4 * MOST_GROUPS) {
                MOST_GROUPS
            } else {
                4
            };
        let worth_spills = match load.instructions / load.registers.max(1) {
            _ if self.has_accumulator || self.has_inner_loop => 4,
            ..4 => 1,
            length if length >= machine.long_chain => MOST_GROUPS,
            _ => 4,
        };
        let registers = (worth_spills * load.registers).clamp(registers, 3 * registers);
        let budget = match self.positions {
            _ if self.positions >= 1 << 15 || footprint >= 1 << 18 => machine.most_instructions,
            _ if self.is_repeated || self.has_inner_loop => 1000,
            2048.. => 400,
            _ => 64,
        };
        let groups = load.unrolling(wanted.min(filled), registers, budget);
        // Folds halve the lanes, and short loops mostly have round lengths.
        let groups = if self.is_folded || filled < 64 { 1 << groups.ilog2() } else { groups };
        Shape { width: width as u8, group_lanes, groups }
    }
}

pub struct Shapes {
    /// The shape of what varies outside lane loops and folds.
    pub outside: Shape,
    /// The shape of each variable, and then of each loop.
    shapes: Vec<Shape>,
    loops: FxHashMap<Index, usize>,
    loads: FxHashMap<Index, LoopLoad>,
}

struct Survey<'a> {
    facts: &'a Facts<'a>,
    needed: &'a Needed,
    /// For each variable, for what is outside, and for each loop.
    demands: Vec<Demand>,
    loops: FxHashMap<Index, usize>,
    constants: FxHashMap<Index, i64>,
    loads: FxHashMap<Index, LoopLoad>,
    /// Whether a value outside loops and folds varies. Any loop may then read it.
    varies_outside: bool,
}

impl Shapes {
    pub fn of(facts: &Facts, needed: &Needed, machine: Machine) -> Self {
        if !facts.has_lane_loop {
            let outside = Demand::default().shape(machine, facts.kernel.footprint);
            return Self { outside, shapes: Vec::new(), loops: FxHashMap::default(), loads: FxHashMap::default() };
        }
        let outside = facts.kernel.var_types.len();
        let demands = (0..=outside).map(|leader| Demand { leader, ..Demand::default() }).collect();
        let (loops, constants, loads) = (FxHashMap::default(), FxHashMap::default(), LoopLoad::of_each(facts));
        let mut survey = Survey { facts, needed, demands, loops, constants, loads, varies_outside: false };
        survey.block(&facts.kernel.body, outside, false);
        let count = survey.demands.len();
        if survey.varies_outside {
            (0..count).for_each(|at| survey.merge(outside, at));
        }
        let shape_of = |at| {
            let leader = survey.leader(at);
            survey.demands[leader].shape(machine, facts.kernel.footprint)
        };
        let shapes: Vec<_> = (0..count).map(shape_of).collect();
        let widest = shapes.iter().copied().max_by_key(|shape| shape.width).expect("there is a shape for outside");
        Self { outside: widest, shapes, loops: survey.loops, loads: survey.loads }
    }

    pub fn of_var(&self, var: Var) -> Shape {
        self.shapes[var.0 as usize]
    }

    pub fn of_loop(&self, counter: Index) -> Shape {
        self.shapes[self.loops[&counter]]
    }

    /// What one group of a loop's lanes asks for.
    pub fn load_of(&self, counter: Index) -> LoopLoad {
        let shape = self.of_loop(counter);
        self.loads[&counter].for_lanes_of(usize::from(shape.width) / shape.group_lanes)
    }
}

impl Survey<'_> {
    fn leader(&mut self, mut at: usize) -> usize {
        while self.demands[at].leader != at {
            self.demands[at].leader = self.demands[self.demands[at].leader].leader;
            at = self.demands[at].leader;
        }
        at
    }

    fn merge(&mut self, a: usize, b: usize) {
        let (leader, other) = (self.leader(a), self.leader(b));
        if leader == other {
            return;
        }
        let (a, b) = (self.demands[leader], self.demands[other]);
        self.demands[other].leader = leader;
        self.demands[leader] = Demand {
            leader,
            has_32_bit_lanes: a.has_32_bit_lanes || b.has_32_bit_lanes,
            positions: a.positions.max(b.positions),
            load: a.load.and(b.load),
            has_accumulator: a.has_accumulator || b.has_accumulator,
            is_folded: a.is_folded || b.is_folded,
            is_shared: a.is_shared || b.is_shared,
            has_inner_loop: a.has_inner_loop || b.has_inner_loop,
            is_repeated: a.is_repeated || b.is_repeated,
        };
    }

    fn note(&mut self, owner: usize, ty: Type) {
        let leader = self.leader(owner);
        self.demands[leader].has_32_bit_lanes |= ty.bits() == 32;
    }

    fn block(&mut self, block: &[Statement], owner: usize, is_repeated: bool) {
        let (facts, outside) = (self.facts, self.facts.kernel.var_types.len());
        for statement in block.iter().filter(|statement| self.needed.has_any(statement)) {
            match *statement {
                Statement::LetIndex(index, IndexOp::Const(value)) => drop(self.constants.insert(index, value)),
                Statement::Let(value, op) if facts.varies(value) => {
                    self.note(owner, facts.type_of(value));
                    self.varies_outside |= owner == outside;
                    if let Op::Get(var) = op {
                        self.merge(owner, var.0 as usize);
                    }
                }
                Statement::Store(address, ..) if address.stride != 0 => self.note(owner, address.memory.lane_type()),
                Statement::Set(var, value) if facts.var_varies(var) => {
                    self.note(var.0 as usize, facts.var_type(var));
                    if owner != outside || facts.varies(value) {
                        self.merge(owner, var.0 as usize);
                        let leader = self.leader(owner);
                        self.demands[leader].has_accumulator |= facts.is_outer(var);
                    }
                }
                Statement::ForLanes { counter, start, end, ref body } => {
                    let known = self.constants.get(&start).zip(self.constants.get(&end));
                    let positions =
                        known.map_or(facts.kernel.lane_run, |(start, end)| end.saturating_sub(*start).max(0) as usize);
                    let (leader, load) = (self.demands.len(), self.loads[&counter]);
                    self.demands.push(Demand {
                        leader,
                        positions: positions.max(1),
                        load,
                        is_repeated,
                        is_shared: known.is_none(),
                        ..Demand::default()
                    });
                    self.loops.insert(counter, leader);
                    self.block(body, leader, is_repeated);
                }
                Statement::FoldLanes { ref pairs, ref body } => {
                    for &(var, _) in pairs {
                        self.merge(pairs[0].0.0 as usize, var.0 as usize);
                        self.note(var.0 as usize, facts.var_type(var));
                        let leader = self.leader(var.0 as usize);
                        self.demands[leader].is_folded = true;
                    }
                    self.block(body, pairs.first().map_or(owner, |pair| pair.0.0 as usize), is_repeated);
                }
                Statement::If { ref then, ref otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|arm| self.block(arm, owner, is_repeated));
                }
                Statement::For { .. } | Statement::While { .. } => {
                    let leader = self.leader(owner);
                    self.demands[leader].has_inner_loop |= owner != outside;
                    statement.blocks().into_iter().for_each(|inner| self.block(inner, owner, true));
                }
                _ => {}
            }
        }
    }
}
