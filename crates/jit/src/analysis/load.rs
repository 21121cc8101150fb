//! What lane loops ask of the machine, from which the number of lanes is chosen.

use pjrt_cpu_kernel_ir::{Address, Index, Op, Operand, Statement, Value};
use rustc_hash::FxHashMap;

use super::Facts;

/// The heaviest demands of a kernel's lane loops, for as many lanes of 32 bits as fill one register.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopLoad {
    /// The most registers that varying values fill at once.
    pub registers: usize,
    /// A rough count of the instructions in all lane loops.
    pub instructions: usize,
}

/// The cost of an access that goes lane by lane.
const SCATTERED_ACCESS: usize = 12;

impl LoopLoad {
    /// The load of each lane loop by its counter.
    pub fn of_each(facts: &Facts) -> FxHashMap<Index, Self> {
        let is_live = vec![false; facts.kernel.value_types.len()];
        let mut meter = Meter { facts, is_live, live: 0, load: Self::default() };
        let mut loads = FxHashMap::default();
        Statement::walk(&facts.kernel.body, &mut |statement| {
            if let Statement::ForLanes { counter, body, .. } = statement {
                meter.live = 0;
                meter.block(body);
                loads.insert(*counter, std::mem::take(&mut meter.load));
            }
        });
        loads
    }

    /// The load for as many lanes of so many bytes as fill one register.
    pub fn for_lanes_of(self, bytes: usize) -> Self {
        Self { registers: self.registers / (bytes / 4), instructions: self.instructions / (bytes / 4) }
    }

    /// The load of two loops.
    pub fn and(self, other: Self) -> Self {
        Self { registers: self.registers.max(other.registers), instructions: self.instructions + other.instructions }
    }

    /// How many registers a value can take, up to `most`, if there are so many `registers` and the loops are to stay
    /// within so many `instructions`.
    pub fn unrolling(self, most: usize, registers: usize, instructions: usize) -> usize {
        most.min(registers / self.registers.max(1)).min(instructions / self.instructions.max(1)).max(1)
    }
}

/// Walks backwards, and counts the registers of the values that are yet to be defined.
struct Meter<'a> {
    facts: &'a Facts<'a>,
    is_live: Vec<bool>,
    live: usize,
    load: LoopLoad,
}

impl Meter<'_> {
    fn width(&self, value: Value) -> usize {
        if self.facts.varies(value) { (self.facts.type_of(value).bits() / 32) as usize } else { 0 }
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block.iter().rev() {
            self.load.instructions += self.cost(statement);
            if let Statement::Let(value, _) = *statement
                && std::mem::take(&mut self.is_live[value.0 as usize])
            {
                self.live = self.live.saturating_sub(self.width(value));
            }
            if !matches!(statement, Statement::If { rare: true, .. }) {
                statement.blocks().into_iter().rev().for_each(|inner| self.block(inner));
            }
            statement.for_each_operand(&mut |operand| {
                if let Operand::Value(value) = operand
                    && !std::mem::replace(&mut self.is_live[value.0 as usize], true)
                {
                    self.live += self.width(value);
                }
            });
            self.load.registers = self.load.registers.max(self.live);
        }
    }

    fn cost(&self, statement: &Statement) -> usize {
        let access = |address: Address| if address.stride.unsigned_abs() > 2 { SCATTERED_ACCESS } else { 1 };
        match *statement {
            Statement::Let(value, Op::Gather(..)) if self.facts.varies(value) => 2 * SCATTERED_ACCESS,
            Statement::Let(_, Op::Load(address, _)) | Statement::Store(address, ..) => access(address),
            Statement::Let(value, _) => self.width(value),
            _ => 0,
        }
    }
}
