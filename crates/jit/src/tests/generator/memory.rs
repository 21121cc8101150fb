//! Random loads and stores, each with a buffer of its own.

use pjrt_cpu_kernel_ir::{Address, Comparison, IndexBinary, IndexOp, Memory, Type, Value};

use super::{Generator, ROWS};

impl Generator {
    fn memory_for(&mut self, ty: Type) -> Memory {
        match ty {
            Type::F32 => Memory::F32,
            Type::F64 => Memory::F64,
            Type::I64 => Memory::I64,
            _ if self.rng.bool() => Memory::I32,
            _ => self.choose(&[Memory::S8, Memory::U8, Memory::S16, Memory::U16]),
        }
    }

    /// The start of the present row in a new buffer with so many elements in each.
    fn new_buffer(&mut self, memory: Memory, elements: i64) -> Address {
        let rows = if self.row.is_some() { ROWS } else { 1 };
        let element = |_| self.bits(memory.lane_type()).to_le_bytes().into_iter().take(memory.size());
        let bytes = (0..rows * elements).flat_map(element).collect();
        let mut pointer = self.b.index(IndexOp::Buffer(self.buffers.len()));
        self.buffers.push((memory, bytes));
        if let Some(row) = self.row {
            let row_bytes = self.b.index_const(elements * memory.size() as i64);
            let skipped = self.b.index_binary(IndexBinary::Mul, row, row_bytes);
            pointer = self.b.index_binary(IndexBinary::Add, pointer, skipped);
        }
        Address { memory, pointer, index: None, offset: 0, stride: 0 }
    }

    /// An element for each of the first `count` positions, with `spare` more after the highest.
    fn strided(&mut self, memory: Memory, count: i64, stride: i64, spare: i64) -> Address {
        let Some(position) = self.position else { return self.new_buffer(memory, 1 + spare) };
        let span = (count - 1) * stride.abs();
        let address = self.new_buffer(memory, span + 1 + spare);
        let step = self.b.index_const(stride);
        let index = Some(self.b.index_binary(IndexBinary::Mul, position, step));
        Address { index, offset: if stride < 0 { span } else { 0 } - self.begin * stride, stride, ..address }
    }

    /// A mask or none, and how many of the first positions it may hold.
    fn access_mask(&mut self) -> (Option<Value>, i64) {
        let ty = self.integer_type();
        match (self.rng.u8(..8), self.position) {
            (0, _) => (Some(self.pick(ty.mask())), self.length),
            (1, Some(position)) => {
                let count = self.rng.i64(1..=self.length);
                let (first, lane, limit) =
                    (self.b.splat(ty, position), self.b.lane_number(ty), self.b.int(ty, self.begin + count));
                let positions = self.b.add(first, lane);
                (Some(self.b.compare(Comparison::Lt, positions, limit)), count)
            }
            _ => (None, self.length),
        }
    }

    fn stride(&mut self) -> i64 {
        self.choose(&[1, 1, 1, 1, 1, 1, -1, -1, 2, 2, 3, 4, -2, -3, 7, 70])
    }

    pub(super) fn load_uniform(&mut self, ty: Type) -> Value {
        let memory = self.memory_for(ty);
        let address = self.new_buffer(memory, 1);
        self.b.load(address, None)
    }

    pub(super) fn load(&mut self, ty: Type) -> Value {
        let (memory, (mask, count)) = (self.memory_for(ty), self.access_mask());
        let value = match self.rng.u8(..12) {
            0 => return self.load_uniform(ty),
            1 => self.gather(memory, mask),
            kind => {
                let stride = if kind == 2 { 0 } else { self.stride() };
                let address = self.strided(memory, count, stride, 0);
                self.b.load(address, mask)
            }
        };
        self.keep(value, mask)
    }

    /// Zero in the lanes that a load leaves open.
    fn keep(&mut self, value: Value, mask: Option<Value>) -> Value {
        let zero = self.b.constant(self.b.type_of(value), 0);
        mask.map_or(value, |mask| self.b.select(mask, value, zero))
    }

    fn gather(&mut self, memory: Memory, mask: Option<Value>) -> Value {
        let (address, ty) = (self.new_buffer(memory, 8), self.integer_type());
        let (offsets, [seven, wild]) = (self.pick(ty), [7, 1 << 30].map(|number| self.b.int(ty, number)));
        let offsets = self.b.and(offsets, seven);
        let offsets = self.b.sub(offsets, seven);
        let offsets = mask.map_or(offsets, |mask| self.b.select(mask, offsets, wild));
        self.b.gather(Address { offset: 7, ..address }, offsets, mask)
    }

    pub(super) fn store(&mut self, mut value: Value) {
        let ty = self.b.type_of(value);
        if ty.is_mask() {
            let one = self.b.int(ty.integer(), 1);
            value = self.keep(one, Some(value));
        }
        let ty = self.b.type_of(value);
        let (memory, (mask, count), stride) = (self.memory_for(ty), self.access_mask(), self.stride());
        // The other parts of complex numbers or of short rows.
        let others: Vec<_> = (1..if self.rng.bool() { stride } else { 0 }).map(|_| self.pick(ty)).collect();
        let address = self.strided(memory, count, stride, others.len() as i64);
        if self.rng.u8(..10) == 0 {
            value = self.through_local(value, memory);
        }
        self.b.store(address, value, mask);
        for (at, other) in others.into_iter().enumerate().rev() {
            self.b.store(Address { offset: address.offset + 1 + at as i64, ..address }, other, mask);
        }
    }

    /// Stores a value on the stack, loads it, and overwrites it there.
    fn through_local(&mut self, value: Value, memory: Memory) -> Value {
        let bytes = (self.begin + self.length) as usize * memory.size() + self.choose(&[0, 9000]);
        let pointer = self.b.index(IndexOp::Local(bytes));
        let address =
            Address { memory, pointer, index: self.position, offset: 0, stride: self.position.is_some().into() };
        self.b.store(address, value, None);
        let (loaded, zero) = (self.b.load(address, None), self.b.constant(memory.lane_type(), 0));
        self.b.store(address, zero, None);
        loaded
    }
}
