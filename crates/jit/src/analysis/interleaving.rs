//! Strided stores that fill each other's gaps, as the parts of complex numbers or of short rows do.

use pjrt_cpu_kernel_ir::{Address, Op, Statement, Value};

/// Stores with no mask that wait for those that fill the gaps between their lanes.
#[derive(Default)]
pub struct WaitingStores(Vec<(Address, Value)>);

impl WaitingStores {
    /// Whether a statement may go first: it touches no memory, or is one more store into the gaps.
    pub fn lets_pass(&self, statement: &Statement) -> bool {
        match *statement {
            _ if self.0.is_empty() => true,
            Statement::Let(_, op) => !matches!(op, Op::Load(..) | Op::Gather(..)),
            Statement::LetIndex(..) => true,
            Statement::Store(address, ..) => self.0.iter().all(|&(other, _)| {
                let distance = address.offset.abs_diff(other.offset);
                Address { offset: other.offset, ..address } == other && 0 < distance && distance < other.stride as u64
            }),
            _ => false,
        }
    }

    /// Adds a store that was let pass. If it fills the last gap, gives them all, the lowest first.
    pub fn add(&mut self, address: Address, value: Value) -> Option<Vec<(Address, Value)>> {
        self.0.push((address, value));
        (self.0.len() == address.stride as usize).then(|| {
            self.0.sort_unstable_by_key(|store| store.0.offset);
            self.take()
        })
    }

    /// Those that wait, in their order.
    pub fn take(&mut self) -> Vec<(Address, Value)> {
        std::mem::take(&mut self.0)
    }
}
