//! Stores. Lanes that leave no gap between them go as whole vectors.

use cranelift_codegen::ir::{self, InstBuilder};
use pjrt_cpu_kernel_ir::{Address, Memory, Value};

use super::VECTOR_BYTES;
use super::frame::Scratch;
use super::indices::Sum;
use super::loads::{pieces, step_of, unaligned};
use super::translator::{Parts, Translator, lanes_per_vector};

impl Translator<'_> {
    pub fn store_at(&mut self, bits: ir::Value, place: Sum) {
        let (base, offset) = self.split(place);
        self.b.ins().store(unaligned(), bits, base, offset);
    }

    pub fn store(&mut self, address: Address, value: Value, mask: Option<Value>) {
        let has_vectors = self.pass.lanes > 1 && (address.memory.size() >= 4 || self.has_byte_shuffles());
        if has_vectors && mask.is_none() && matches!(address.stride, 2 | 4 | 8) {
            return self.waiting.add(address, value).into_iter().for_each(|stores| self.store_interleaved(&stores));
        }
        self.flush_stores();
        let is_whole = self.pass.last_lanes(address.memory.lane_type()).is_none();
        if !has_vectors || !(address.stride == 1 || (address.stride == -1 && is_whole)) {
            return self.store_apart(address, value, mask);
        }
        let Some(mask) = mask else { return self.store_vectors(address, value) };
        // A mask is mostly full, for it marks the edge of a pad or a window.
        let is_full = self.all(mask);
        self.branch(is_full, false, &mut |this, is_full| match is_full {
            true => this.store_vectors(address, value),
            false if this.is_in_vectors(mask) => this.store_apart(address, value, Some(mask)),
            false => {}
        });
    }

    pub fn flush_stores(&mut self) {
        self.waiting.take().into_iter().for_each(|(address, value)| self.store_apart(address, value, None));
    }

    fn store_apart(&mut self, address: Address, value: Value, mask: Option<Value>) {
        let (first, mask) = (self.place(address), mask.map(|mask| self.lanes_of(mask, Scratch::Second)));
        for lane in 0..if address.stride == 0 { 1 } else { self.pass.lanes } {
            let wanted = mask.as_ref().map(|mask| mask(self, lane));
            let place = self.guarded(first.plus(step_of(address).wrapping_mul(lane as i64)), wanted);
            let ((base, offset), scalar) = (self.split(place), self.lane(value, lane));
            match address.memory.size() {
                1 => self.b.ins().istore8(unaligned(), scalar, base, offset),
                2 => self.b.ins().istore16(unaligned(), scalar, base, offset),
                _ => self.b.ins().store(unaligned(), scalar, base, offset),
            };
        }
    }

    /// For a stride of 1, or of -1 if the vectors are full.
    fn store_vectors(&mut self, address: Address, value: Value) {
        let (ty, lanes) = (address.memory.lane_type(), self.pass.lanes);
        let (mut place, mut parts) = (self.place(address), self.vectors(value));
        if address.stride < 0 {
            let last = lanes_per_vector(ty) - 1;
            parts = parts.into_iter().rev().map(|part| self.permute(part, part, ty, &|lane| last - lane)).collect();
            place = place.plus(step_of(address) * (lanes as i64 - 1));
        }
        self.store_adjacent(address.memory, place, parts, lanes);
    }

    /// Perfect shuffles, one for each halving of the stride, bring the lanes into the order of memory.
    fn store_interleaved(&mut self, stores: &[(Address, Value)]) {
        let (address, stride, ty) = (stores[0].0, stores.len(), stores[0].0.memory.lane_type());
        let (sources, width): (Vec<Parts>, _) =
            (stores.iter().map(|store| self.vectors(store.1)).collect(), lanes_per_vector(ty));
        let mut parts = Parts::new();
        for part in 0..self.pass.parts(ty) {
            let mut vectors: Parts = sources.iter().map(|source| source[part]).collect();
            for _ in 0..stride.ilog2() {
                let zip = |at: usize| {
                    let source = |lane: usize| lane % 2 * width + at % 2 * width / 2 + lane / 2;
                    self.permute(vectors[at / 2], vectors[at / 2 + stride / 2], ty, &source)
                };
                vectors = (0..stride).map(zip).collect();
            }
            parts.extend(vectors);
        }
        let place = self.place(address);
        self.store_adjacent(address.memory, place, parts, stride * self.pass.lanes);
    }

    /// Stores the first `count` lanes of some vectors.
    fn store_adjacent(&mut self, memory: Memory, place: Sum, mut parts: Parts, count: usize) {
        for size in [2, 1].into_iter().filter(|&size| size >= memory.size()) {
            parts = self.lower_halves(&parts, size);
        }
        let (place, bytes) = (self.start_of_vectors(place), count * memory.size());
        for (part, done) in parts.into_iter().zip((0..bytes).step_by(VECTOR_BYTES)) {
            if bytes - done >= VECTOR_BYTES {
                self.store_at(part, place.plus(done as i64));
                continue;
            }
            for (offset, ty) in pieces(bytes - done) {
                let vector = self.bitcast(part, ty);
                let piece = self.b.ins().extractlane(vector, (offset / ty.lane_type().bytes() as usize) as u8);
                self.store_at(piece, place.plus((done + offset) as i64));
            }
        }
    }
}
