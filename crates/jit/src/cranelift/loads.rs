//! Loads.
//!
//! Lanes that are close together are read as whole vectors and shuffled into place. No instruction keeps a load to its
//! mask, so it reads all lanes if they share a page with one that is wanted.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use pjrt_cpu_kernel_ir::{Address, Binary, Memory, Type, Value};

use super::VECTOR_BYTES;
use super::frame::{SCRATCH_BYTES, Scratch};
use super::indices::Sum;
use super::translator::{Parts, Translator, lanes_per_vector, scalar_type, vector_type};
use crate::mapping::SMALLEST_PAGE;

const WINDOW: i64 = VECTOR_BYTES as i64;

pub fn unaligned() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

/// The bytes from one lane to the next.
pub fn step_of(address: Address) -> i64 {
    address.stride.wrapping_mul(address.memory.size() as i64)
}

/// The pieces in which the first bytes of a vector are moved: each with its offset, and the vectors of its size.
pub fn pieces(bytes: usize) -> impl Iterator<Item = (usize, ir::Type)> {
    let sizes =
        [types::F64X2, types::F32X4, types::I16X8, types::I8X16].map(|ty| (ty.lane_type().bytes() as usize, ty));
    sizes.into_iter().filter(move |(size, _)| bytes & size != 0).map(move |(size, ty)| (bytes & !(2 * size - 1), ty))
}

/// The bytes that some lanes span, counted from the address, unless they are far apart.
fn extent(address: Address, lanes: Range<usize>) -> Option<Range<i64>> {
    let step = Some(step_of(address)).filter(|_| address.stride.unsigned_abs() <= SCRATCH_BYTES as u64)?;
    let [first, last] = [lanes.start, lanes.end - 1].map(|lane| lane as i64 * step);
    Some(first.min(last)..first.max(last) + address.memory.size() as i64)
}

/// The starts of two vectors within `all` that take in as much of `part` as they can. Adjacent ones are best, for
/// Arm has one instruction that takes every other element of them.
fn windows(part: Range<i64>, all: Range<i64>) -> Option<[i64; 2]> {
    match (part.end - part.start, all.end - all.start) {
        (_, ..WINDOW) => None,
        (..=WINDOW, _) => Some([part.start.min(all.end - WINDOW); 2]),
        (needed, room) if needed <= 2 * WINDOW && room >= 2 * WINDOW => {
            let first = part.start.min(all.end - 2 * WINDOW);
            Some([first, first + WINDOW])
        }
        _ => Some([part.start, part.end - WINDOW]),
    }
}

impl<'a> Translator<'a> {
    fn load_at(&mut self, ty: ir::Type, place: Sum) -> ir::Value {
        let (base, offset) = self.split(place);
        // Without AVX, Cranelift would fold the load into a comparison, which then demands alignment. A cast hides it.
        let loaded = if ty.is_vector() && !self.target.has_native_fma() { types::I8X16 } else { ty };
        let bits = self.b.ins().load(loaded, unaligned(), base, offset);
        self.bitcast(bits, ty)
    }

    fn load_element(&mut self, memory: Memory, place: Sum) -> ir::Value {
        let ((base, offset), ins) = (self.split(place), self.b.ins());
        match memory {
            Memory::S8 => ins.sload8(types::I32, unaligned(), base, offset),
            Memory::U8 => ins.uload8(types::I32, unaligned(), base, offset),
            Memory::S16 => ins.sload16(types::I32, unaligned(), base, offset),
            Memory::U16 => ins.uload16(types::I32, unaligned(), base, offset),
            memory => ins.load(scalar_type(memory.lane_type()), unaligned(), base, offset),
        }
    }

    /// The place if a condition holds, and otherwise a harmless one.
    pub fn guarded(&mut self, place: Sum, condition: Option<ir::Value>) -> Sum {
        let Some(condition) = condition else { return place };
        let (pointer, sink) = (self.total(place), self.scratch_address(Scratch::Sink));
        Sum::of(self.b.ins().select(condition, pointer, sink))
    }

    /// Prepares to read each lane of an integer or a mask, which is then any integer but zero where it is set.
    pub fn lanes_of(&mut self, value: Value, scratch: Scratch) -> impl Fn(&mut Self, usize) -> ir::Value + use<'a> {
        let slot = self.is_in_vectors(value).then(|| self.scratch(scratch));
        slot.into_iter().for_each(|slot| self.lay_out(value, slot));
        let ty = scalar_type(self.facts.type_of(value).integer());
        move |this: &mut Self, lane| match slot {
            Some(slot) => this.b.ins().stack_load(types::I64, ty, slot, (lane * ty.bytes() as usize) as i32),
            None => this.lane(value, 0),
        }
    }

    /// Loads the one element of all lanes, if the mask is set in any.
    pub fn load_scalar(&mut self, address: Address, offsets: Option<Value>, mask: Option<Value>) -> ir::Value {
        let mut place = self.place(address);
        if let Some(offsets) = offsets {
            let elements = self.lane_as_index(offsets, 0);
            place = self.advance(place, elements, address.memory);
        }
        let wanted = mask.map(|mask| self.any(mask));
        let place = self.guarded(place, wanted);
        self.load_element(address.memory, place)
    }

    /// Loads each lane from its own place.
    pub fn gather(&mut self, address: Address, offsets: Option<Value>, mask: Option<Value>) -> Parts {
        let first = self.place(address);
        // A register that holds all that the lanes share leaves the index to the instruction.
        let first = if offsets.is_some() { self.in_one_register(first) } else { first };
        let offsets = offsets.map(|offsets| self.lanes_of(offsets, Scratch::First));
        let mask = mask.map(|mask| self.lanes_of(mask, Scratch::Second));
        self.lane_by_lane(address.memory.lane_type(), &mut |this, lane| {
            let mut place = first.plus(step_of(address).wrapping_mul(lane as i64));
            if let Some(offsets) = &offsets {
                let elements = offsets(this, lane);
                let elements = this.as_index(elements);
                place = this.advance(place, elements, address.memory);
            }
            let wanted = mask.as_ref().map(|mask| mask(this, lane));
            let place = this.guarded(place, wanted);
            this.load_element(address.memory, place)
        })
    }

    fn in_one_register(&mut self, place: Sum) -> Sum {
        Sum::of(self.total(place))
    }

    pub fn load_vectors(&mut self, address: Address, mask: Option<Value>) -> Parts {
        let all = extent(address, 0..self.pass.lanes);
        let Some(all) = all.filter(|all| mask.is_none() || all.end - all.start <= SCRATCH_BYTES as i64) else {
            return self.gather(address, None, mask);
        };
        let mut place = self.place(address);
        if let Some(mask) = mask {
            place = self.readable(address, place.plus(all.start), all.clone(), mask).plus(-all.start);
        }
        let (memory, ty) = (address.memory, address.memory.lane_type());
        if address.stride == 1 {
            let place = self.start_of_vectors(place);
            return self.load_adjacent(memory, place);
        }
        let firsts = (0..self.pass.lanes).step_by(lanes_per_vector(ty));
        let load = |first| {
            self.load_by_windows(address, place, first, all.clone()).unwrap_or_else(|| {
                let place_of = |lane| place.plus(lane as i64 * step_of(address));
                self.part_by_lanes(ty, first, &mut |this, lane| this.load_element(memory, place_of(lane)))
            })
        };
        firsts.map(load).collect()
    }

    /// A place at which all the bytes from `lowest` on can be read, and which has the lanes that are in the mask.
    fn readable(&mut self, address: Address, lowest: Sum, all: Range<i64>, mask: Value) -> Sum {
        let (lowest, wanted) = (self.in_one_register(lowest), self.any(mask));
        let start = self.guarded(lowest, Some(wanted));
        if !self.is_in_vectors(mask) {
            return start;
        }
        let (start, outcome) = (self.total(start), self.readable);
        self.b.def_var(outcome, start);
        let within = self.b.ins().band_imm_u(start, SMALLEST_PAGE as i64 - 1);
        let crosses =
            self.b.ins().icmp_imm_s(IntCC::SignedGreaterThan, within, SMALLEST_PAGE as i64 - (all.end - all.start));
        self.branch(crosses, true, &mut |this, crosses| {
            let Some(is_full) = crosses.then(|| this.all(mask)) else { return };
            this.branch(is_full, false, &mut |this, is_full| {
                if !is_full {
                    let copy = this.copy_wanted(address, lowest, -all.start, mask);
                    this.b.def_var(outcome, copy);
                }
            });
        });
        Sum::of(self.b.use_var(outcome))
    }

    /// Copies the lanes that are in a mask to the sink. The first is so many bytes above `lowest`.
    fn copy_wanted(&mut self, address: Address, lowest: Sum, first: i64, mask: Value) -> ir::Value {
        let (ty, slot) = (self.facts.type_of(mask).integer(), self.scratch(Scratch::First));
        self.lay_out(mask, slot);
        let (lowest, element) = (self.total(lowest), ir::Type::int_with_byte_size(address.memory.size() as u16));
        let element = element.expect("an element has the size of an integer");
        self.count(Sum::constant(0), Sum::constant(self.pass.lanes as i64), 1, &mut |this, lane| {
            let (lane, masks) = (this.total(lane), this.scratch_address(Scratch::First));
            let place = this.advance(Sum::of(masks), lane, if ty == Type::I32 { Memory::I32 } else { Memory::I64 });
            let wanted = this.load_at(scalar_type(ty), place);
            let (distance, sink) =
                (this.b.ins().imul_imm_s(lane, step_of(address)), this.scratch_address(Scratch::Sink));
            let [from, to] = [lowest, sink].map(|start| Sum(Some(this.b.ins().iadd(start, distance)), first));
            let from = this.guarded(from, Some(wanted));
            let bits = this.load_at(element, from);
            this.store_at(bits, to);
        });
        self.scratch_address(Scratch::Sink)
    }

    /// A vector that starts with so many bytes of memory.
    fn load_bytes(&mut self, ty: ir::Type, place: Sum, bytes: usize) -> ir::Value {
        if bytes >= VECTOR_BYTES {
            return self.load_at(ty, place);
        }
        let vector = pieces(bytes).fold(None, |vector, (offset, ty)| {
            let vector = vector.map(|vector| self.bitcast(vector, ty));
            let piece = self.load_at(ty.lane_type(), place.plus(offset as i64));
            Some(match vector {
                Some(vector) => {
                    self.b.ins().insertlane(vector, piece, (offset / ty.lane_type().bytes() as usize) as u8)
                }
                None => self.b.ins().splat(ty, piece),
            })
        });
        self.bitcast(vector.expect("a pass has a lane"), ty)
    }

    fn load_adjacent(&mut self, memory: Memory, place: Sum) -> Parts {
        let (ty, bytes) = (memory.lane_type(), self.pass.lanes * memory.size());
        let narrow = [types::I8X16, types::I16X8].get(memory.size().ilog2() as usize).copied();
        let load =
            |done: usize| self.load_bytes(narrow.unwrap_or(vector_type(ty)), place.plus(done as i64), bytes - done);
        let mut parts: Parts = (0..bytes).step_by(VECTOR_BYTES).map(load).collect();
        while self.type_in_ir(parts[0]) != vector_type(ty) {
            let is_signed = matches!(memory, Memory::S8 | Memory::S16);
            parts = parts.into_iter().flat_map(|part| self.widen(part, is_signed)).collect();
        }
        parts.truncate(self.pass.parts(ty));
        parts
    }

    /// The part that starts at lane `first`, if two vectors within `all` hold its lanes.
    fn load_by_windows(&mut self, address: Address, place: Sum, first: usize, all: Range<i64>) -> Option<ir::Value> {
        let (memory, ty, step) = (address.memory, address.memory.lane_type(), step_of(address));
        let (size, width) = (memory.size(), lanes_per_vector(ty));
        let lanes = first..self.pass.lanes.min(first + width);
        if !self.has_byte_shuffles() || step.abs() > WINDOW || lanes.len() == 1 {
            return None;
        }
        let [low, high] = windows(extent(address, lanes.clone())?, all)?;
        let source = |lane: usize| match (first + lane).min(lanes.end - 1) as i64 * step {
            start if start < low + WINDOW => Some((start - low) as usize / size),
            start => (start >= high).then(|| (WINDOW + start - high) as usize / size),
        };
        let sources: Vec<usize> = (0..width).map(source).collect::<Option<_>>()?;
        let a = self.load_at(vector_type(ty), place.plus(low));
        let b = if high == low { a } else { self.load_at(vector_type(ty), place.plus(high)) };
        // A narrow element fills its lane with copies, and a shift then extends the highest.
        let copies = VECTOR_BYTES / width / size;
        let (vector, spare) = (self.shuffle(a, b, size, &|at| sources[at / copies]), 32 - 8 * size as i64);
        Some(match memory {
            Memory::S8 | Memory::S16 => self.shift_by(Binary::ShiftRightSigned, vector, spare as u64),
            Memory::U8 | Memory::U16 => self.shift_by(Binary::ShiftRight, vector, spare as u64),
            _ => vector,
        })
    }
}
