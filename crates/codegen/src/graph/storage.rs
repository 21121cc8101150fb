//! Where the elements of an array are, and how they are read and written at known positions.

use std::rc::Rc;

use pjrt_cpu_ir::ElementType;
use pjrt_cpu_kernel_ir::{self as kir, Address, Builder, IndexBinary, IndexOp};

use crate::number::{self, Number, memory, part_count};

/// The lane loop over the members of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    /// The member in the first lane.
    pub first: kir::Index,
    /// The size of the whole batch.
    pub count: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Storage {
    Memory(kir::Index),
    Registers(Rc<[Number]>),
    /// One member's part of an array of the dimensions `[any, lanes.count, stride]`.
    Batched {
        pointer: kir::Index,
        stride: usize,
        lanes: Lanes,
    },
}

impl Storage {
    /// The address of the elements. Those in registers are copied to the stack first.
    pub fn pointer(&self, b: &mut Builder, element: ElementType) -> kir::Index {
        match self {
            Self::Memory(pointer) | Self::Batched { pointer, .. } => *pointer,
            Self::Registers(numbers) => {
                let pointer = b.index(IndexOp::Local(numbers.len() * element.size()));
                Self::Memory(pointer).set_all(b, element, numbers);
                pointer
            }
        }
    }

    /// The element at a known position.
    pub fn get(&self, b: &mut Builder, element: ElementType, position: usize) -> Number {
        if let Self::Registers(numbers) = self {
            return numbers[position];
        }
        let address = self.address(b, element, position);
        number::load(b, element, address, |b, at| b.load(at, None))
    }

    /// Writes the elements of an array in memory.
    pub fn set_all(&self, b: &mut Builder, element: ElementType, numbers: &[Number]) {
        for (position, &number) in numbers.iter().enumerate() {
            let address = self.address(b, element, position);
            number::store(b, element, address, number);
        }
    }

    fn address(&self, b: &mut Builder, element: ElementType, position: usize) -> Address {
        let (pointer, parts) = (self.pointer(b, element), part_count(element));
        let shared =
            Address { memory: memory(element), pointer, index: None, offset: position as i64 * parts, stride: 0 };
        let &Self::Batched { stride, lanes, .. } = self else { return shared };
        let offset = (position / stride * stride * lanes.count + position % stride) as i64 * parts;
        let step = b.index_const(stride as i64 * parts);
        let index = Some(b.index_binary(IndexBinary::Mul, lanes.first, step));
        Address { index, offset, stride: stride as i64 * parts, ..shared }
    }
}
