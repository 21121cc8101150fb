//! Which values are constant, and which differ between lanes.

use pjrt_cpu_kernel_ir::{Binary, Kernel, Op, Operand, Statement, Type, Value, Var};

/// What is known of a kernel's values and variables.
pub struct Facts<'a> {
    pub kernel: &'a Kernel,
    pub has_lane_loop: bool,
    definitions: Vec<Option<&'a Op>>,
    varying_values: Vec<bool>,
    vars: Vec<VarFacts>,
    changed: bool,
}

#[derive(Clone, Copy, Default)]
struct VarFacts {
    varies: bool,
    /// Whether its first `Set` is outside lane loops and folds.
    is_outer: bool,
    /// Whether it was folded and cannot have been set since, at the present point of the walk.
    is_folded: bool,
}

impl<'a> Facts<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        let mut facts = Self {
            kernel,
            has_lane_loop: false,
            definitions: vec![None; kernel.value_types.len()],
            varying_values: vec![false; kernel.value_types.len()],
            vars: vec![VarFacts::default(); kernel.var_types.len()],
            changed: true,
        };
        Statement::walk(&kernel.body, &mut |statement| match statement {
            Statement::Let(value, op) => facts.definitions[value.0 as usize] = Some(op),
            Statement::ForLanes { .. } => facts.has_lane_loop = true,
            _ => {}
        });
        while facts.has_lane_loop && std::mem::take(&mut facts.changed) {
            facts.propagate(&kernel.body, false);
        }
        facts
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.kernel.value_types[value.0 as usize]
    }

    pub fn var_type(&self, var: Var) -> Type {
        self.kernel.var_types[var.0 as usize]
    }

    pub fn definition(&self, value: Value) -> Option<&'a Op> {
        self.definitions[value.0 as usize]
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Some(&Op::Const(bits)) = self.definition(value) { Some(bits) } else { None }
    }

    /// Whether the value's lanes may differ.
    pub fn varies(&self, value: Value) -> bool {
        self.varying_values[value.0 as usize]
    }

    pub fn var_varies(&self, var: Var) -> bool {
        self.vars[var.0 as usize].varies
    }

    /// Whether the variable outlives a pass through a lane loop, so that its inactive lanes must be kept.
    pub fn is_outer(&self, var: Var) -> bool {
        self.vars[var.0 as usize].is_outer
    }

    /// The value and the amount, if the operation rotates left.
    pub fn as_rotation(&self, op: Op) -> Option<(Value, u8)> {
        let Op::Binary(Binary::Or, a, b) = op else { return None };
        let shift = |wanted| {
            [a, b].into_iter().find_map(|value| match *self.definition(value)? {
                Op::Binary(op, source, amount) if op == wanted => Some((source, self.constant(amount)?)),
                _ => None,
            })
        };
        let ((source, left), (other, right)) = (shift(Binary::ShiftLeft)?, shift(Binary::ShiftRight)?);
        let bits = self.type_of(a).bits().into();
        (source == other && (1..bits).contains(&left) && right == bits - left).then_some((source, left as u8))
    }

    fn propagate(&mut self, block: &[Statement], in_lanes: bool) {
        for statement in block {
            match *statement {
                Statement::Let(value, ref op) => self.varying_values[value.0 as usize] = self.op_varies(op),
                Statement::Set(var, value) => {
                    let facts = &mut self.vars[var.0 as usize];
                    (facts.is_outer, facts.is_folded) = (facts.is_outer || !in_lanes, false);
                    if (in_lanes && facts.is_outer) || self.varies(value) {
                        self.make_varying(var);
                    }
                }
                Statement::FoldLanes { ref pairs, ref body } => {
                    for &(var, other) in pairs {
                        self.make_varying(var);
                        self.vars[var.0 as usize].is_folded = false;
                        self.varying_values[other.0 as usize] = true;
                    }
                    self.propagate(body, true);
                    pairs.iter().for_each(|(var, _)| self.vars[var.0 as usize].is_folded = true);
                }
                _ => {
                    let in_lanes = in_lanes || matches!(statement, Statement::ForLanes { .. });
                    // A block may run again or not at all, so what it sets is not known to be folded around it.
                    self.forget_folds(statement);
                    for inner in statement.blocks() {
                        self.propagate(inner, in_lanes);
                        self.forget_folds(statement);
                    }
                }
            }
        }
    }

    fn forget_folds(&mut self, statement: &Statement) {
        for block in statement.blocks() {
            Statement::walk(block, &mut |inner| {
                if let Statement::Set(var, _) = inner {
                    self.vars[var.0 as usize].is_folded = false;
                }
            });
        }
    }

    fn make_varying(&mut self, var: Var) {
        self.changed |= !std::mem::replace(&mut self.vars[var.0 as usize].varies, true);
    }

    fn op_varies(&self, op: &Op) -> bool {
        match *op {
            Op::LaneNumber => true,
            Op::Get(var) => self.var_varies(var) && !self.vars[var.0 as usize].is_folded,
            // Lanes outside the mask may hold anything, and so also what the others do.
            Op::Load(address, _) => address.stride != 0,
            Op::Gather(_, offsets, _) => self.varies(offsets),
            _ => {
                let mut varies = false;
                op.for_each_operand(&mut |operand| varies |= matches!(operand, Operand::Value(a) if self.varies(a)));
                varies
            }
        }
    }
}
