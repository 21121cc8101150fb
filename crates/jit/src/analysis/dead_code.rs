//! Finds the statements on which a store depends.

use pjrt_cpu_kernel_ir::{Kernel, Operand, Statement};

/// The mark of a value that an earlier pass found to be needed, and this one has not met yet.
const KNOWN: u8 = 0x80;

/// Which values, indices and variables are needed.
pub struct Needed {
    /// How often each value is used, up to twice.
    values: Vec<u8>,
    indices: Vec<bool>,
    vars: Vec<bool>,
    /// The variables of which a `Set` was passed over as not needed.
    passed_vars: Vec<bool>,
    /// Whether something turned out to be needed after its definition was passed over.
    is_stale: bool,
}

impl Needed {
    pub fn of(kernel: &Kernel) -> Self {
        let mut needed = Self {
            values: vec![0; kernel.value_types.len()],
            indices: vec![false; kernel.index_count],
            vars: vec![false; kernel.var_types.len()],
            passed_vars: vec![false; kernel.var_types.len()],
            is_stale: true,
        };
        while std::mem::take(&mut needed.is_stale) {
            needed.values.iter_mut().for_each(|uses| *uses = if *uses == 0 { 0 } else { KNOWN });
            needed.mark_block(&kernel.body);
        }
        needed
    }

    /// Whether a statement is needed for itself, and not for what it holds.
    pub fn has(&self, statement: &Statement) -> bool {
        match *statement {
            Statement::Let(value, _) => self.values[value.0 as usize] != 0,
            Statement::LetIndex(index, _) => self.indices[index.0 as usize],
            Statement::Set(var, _) => self.vars[var.0 as usize],
            Statement::Store(..) | Statement::Poll(_) => true,
            _ => false,
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn is_used_once(&self, value: pjrt_cpu_kernel_ir::Value) -> bool {
        self.values[value.0 as usize] == 1
    }

    /// Whether a statement is needed, for itself or for what it holds.
    pub fn has_any(&self, statement: &Statement) -> bool {
        self.has(statement) || statement.blocks().into_iter().flatten().any(|inner| self.has_any(inner))
    }

    fn mark_block(&mut self, block: &[Statement]) -> bool {
        block.iter().rev().fold(false, |any, statement| self.mark_statement(statement) | any)
    }

    fn mark_statement(&mut self, statement: &Statement) -> bool {
        let [first, second] = statement.blocks();
        let is_needed = self.has(statement) || (self.mark_block(second) | self.mark_block(first));
        match *statement {
            Statement::Set(var, _) if !is_needed => self.passed_vars[var.0 as usize] = true,
            Statement::While { condition, .. } if is_needed => self.is_stale |= self.values[condition.0 as usize] == 0,
            _ => {}
        }
        if is_needed {
            statement.for_each_operand(&mut |operand| self.mark(operand));
        }
        is_needed
    }

    fn mark(&mut self, operand: Operand) {
        match operand {
            Operand::Value(value) => {
                self.values[value.0 as usize] = (self.values[value.0 as usize] & !KNOWN).min(1) + 1
            }
            Operand::Index(index) => self.indices[index.0 as usize] = true,
            Operand::Var(var) => {
                self.is_stale |= std::mem::take(&mut self.passed_vars[var.0 as usize]);
                self.vars[var.0 as usize] = true;
            }
        }
    }
}
