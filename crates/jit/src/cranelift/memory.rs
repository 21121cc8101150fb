//! Loads and stores.

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use pjrt_cpu_kernel_ir::{Address, Memory, Value};

use super::translator::{Parts, Translator, lanes_per_vector, scalar_type, vector_type};

fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Translator<'_> {
    fn advance(&mut self, pointer: ir::Value, elements: ir::Value, memory: Memory) -> ir::Value {
        let bytes = self.b.ins().ishl_imm_u(elements, i64::from(memory.size().ilog2()));
        self.b.ins().iadd(pointer, bytes)
    }

    fn lane_address(&mut self, address: Address, lane: usize) -> ir::Value {
        let mut pointer = self.index(address.pointer);
        if let Some(index) = address.index {
            pointer = self.advance(pointer, self.index(index), address.memory);
        }
        let elements = address.offset.wrapping_add(address.stride.wrapping_mul(lane as i64));
        self.offset(pointer, elements.wrapping_mul(address.memory.size() as i64))
    }

    /// Loads one lane. A value that does not vary is loaded if the mask is set in any lane.
    pub fn load_lane(
        &mut self,
        address: Address,
        offsets: Option<Value>,
        mask: Option<Value>,
        lane: usize,
    ) -> ir::Value {
        let mut pointer = self.lane_address(address, lane);
        if let Some(offsets) = offsets {
            let elements = self.lane_as_index(offsets, lane);
            pointer = self.advance(pointer, elements, address.memory);
        }
        if let Some(mask) = mask {
            let varies = offsets.map_or(address.stride != 0, |offsets| self.facts.varies(offsets));
            let wanted = if varies { self.lane(mask, lane) } else { self.any(mask) };
            pointer = self.b.ins().select(wanted, pointer, self.sink);
        }
        let ins = self.b.ins();
        match address.memory {
            Memory::S8 => ins.sload8(types::I32, unaligned(), pointer, 0),
            Memory::U8 => ins.uload8(types::I32, unaligned(), pointer, 0),
            Memory::S16 => ins.sload16(types::I32, unaligned(), pointer, 0),
            Memory::U16 => ins.uload16(types::I32, unaligned(), pointer, 0),
            memory => ins.load(scalar_type(memory.lane_type()), unaligned(), pointer, 0),
        }
    }

    /// Loads whole vectors, if the lanes are adjacent and two bytes or wider.
    pub fn load_vectors(&mut self, address: Address, mask: Option<Value>) -> Option<Parts> {
        if address.stride != 1 || address.memory.size() == 1 {
            return None;
        }
        let Some(mask) = mask else { return Some(self.load_adjacent(address)) };
        // A mask is mostly full, for it marks the edge of a pad or a window.
        let ty = address.memory.lane_type();
        let [whole, partial, join] = [(); 3].map(|()| self.b.create_block());
        let masks = self.vectors(mask);
        let common = masks[1..].iter().fold(masks[0], |common, &part| self.b.ins().band(common, part));
        let is_full = self.b.ins().vall_true(common);
        self.b.ins().brif(is_full, whole, &[], partial, &[]);
        for block in [whole, partial] {
            self.b.switch_to_block(block);
            self.b.seal_block(block);
            let parts = if block == whole {
                self.load_adjacent(address)
            } else {
                self.lane_by_lane(ty, &mut |this, lane| this.load_lane(address, None, Some(mask), lane))
            };
            self.b.ins().jump(join, &parts.into_iter().map(Into::into).collect::<Vec<_>>());
        }
        let parts = masks.iter().map(|_| self.b.append_block_param(join, vector_type(ty))).collect();
        self.b.switch_to_block(join);
        self.b.seal_block(join);
        Some(parts)
    }

    fn load_adjacent(&mut self, address: Address) -> Parts {
        let ty = address.memory.lane_type();
        let firsts = (0..self.lanes).step_by(lanes_per_vector(ty));
        let load = |first| {
            let (pointer, ins) = (self.lane_address(address, first), self.b.ins());
            match address.memory {
                Memory::S16 => ins.sload16x4(unaligned(), pointer, 0),
                Memory::U16 => ins.uload16x4(unaligned(), pointer, 0),
                _ => ins.load(vector_type(ty), unaligned(), pointer, 0),
            }
        };
        firsts.map(load).collect()
    }

    pub fn store(&mut self, address: Address, value: Value, mask: Option<Value>) {
        let ty = address.memory.lane_type();
        let fills_vectors = self.lanes >= lanes_per_vector(ty);
        if fills_vectors && address.stride == 1 && address.memory.size() >= 4 && mask.is_none() {
            for (part, first) in self.vectors(value).into_iter().zip((0..).step_by(lanes_per_vector(ty))) {
                let pointer = self.lane_address(address, first);
                self.b.ins().store(unaligned(), part, pointer, 0);
            }
            return;
        }
        for lane in 0..if address.stride == 0 { 1 } else { self.lanes } {
            let (mut pointer, scalar) = (self.lane_address(address, lane), self.lane(value, lane));
            if let Some(mask) = mask {
                let wanted = self.lane(mask, lane);
                pointer = self.b.ins().select(wanted, pointer, self.sink);
            }
            match address.memory.size() {
                1 => self.b.ins().istore8(unaligned(), scalar, pointer, 0),
                2 => self.b.ins().istore16(unaligned(), scalar, pointer, 0),
                _ => self.b.ins().store(unaligned(), scalar, pointer, 0),
            };
        }
    }
}
