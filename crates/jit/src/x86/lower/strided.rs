//! Accesses whose lanes are at any distance.
//!
//! Lanes that are close together are read as a few whole vectors and shuffled into place. The others go one by one,
//! or through a gather instruction if they have a mask.
//!
//! Where no instruction keeps a load to its lanes, it reads them all if they share a page with one that is wanted.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Address, Binary, Comparison, Type, Value};

use super::masks::Reach;
use super::{Active, Lowering, Parts, Unit, by_width};
use crate::mapping::SMALLEST_PAGE;
use crate::x86::opcodes as op;
use crate::x86::program::{Form, Inst, Mem, Reg};

/// The most stores with one stride that are merged into whole vectors.
const MOST_INTERLEAVED: i64 = 8;
/// With a longer stride, giving each vector its share of a mask takes longer than a gather.
const MOST_MASKED_WINDOWS: i64 = 4;

/// The most bytes that are read regardless of a mask. Any more would cross a page too often.
const MOST_UNMASKED_BYTES: usize = 128;

/// The lanes of one part in memory, counted in elements from the lowest.
#[derive(Clone, Copy)]
struct Span {
    /// The lowest, counted from the address.
    lowest: i64,
    length: usize,
    stride: i64,
}

impl Span {
    /// The span of `count` lanes from `first` on, if it is short enough for shuffles to pay.
    fn of(address: Address, first: usize, count: usize, lanes: usize) -> Option<Self> {
        let stride = address.stride;
        if stride.unsigned_abs() > (lanes as u64 / 2).max(2) {
            return None;
        }
        let lowest = stride * (if stride < 0 { first + count - 1 } else { first }) as i64;
        Some(Self { lowest, length: (count - 1) * stride.unsigned_abs() as usize + 1, stride })
    }

    fn element_of(self, lane: usize) -> Option<usize> {
        let distance = lane * self.stride.unsigned_abs() as usize;
        (distance < self.length).then(|| if self.stride < 0 { self.length - 1 - distance } else { distance })
    }

    fn lane_at(self, element: usize) -> Option<usize> {
        let step = self.stride.unsigned_abs() as usize;
        (element < self.length && element.is_multiple_of(step))
            .then(|| (if self.stride < 0 { self.length - 1 - element } else { element }) / step)
    }
}

impl Lowering<'_> {
    fn lane_count(&self, ty: Type, reach: Reach) -> usize {
        if let Reach::First(count) = reach { count } else { self.shape.lanes_in(ty) }
    }

    /// The place of a lane, or a harmless one if it is out of reach.
    fn guarded(&mut self, mem: Mem, ty: Type, reach: Reach, lane: usize) -> Mem {
        let Reach::Mask(mask) = reach else { return mem };
        let first = self.lanes_from(mask, ty, lane);
        self.place_if(mem, &mut |this| this.test(first))
    }

    pub(super) fn load_part(&mut self, address: Address, mask: Option<Value>, part: usize) -> Reg {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        let (lanes, reach) = (self.shape.lanes_in(ty), self.reach(ty, mask, part));
        let (first, count) = (part * lanes, self.lane_count(ty, reach));
        if count == 0 {
            return self.constant(Unit::Lanes, ty, 0);
        }
        self.prefetch(address, first);
        let place = |this: &mut Self, element: i64| this.mem(address, element);
        let span = Span::of(address, first, count, lanes);
        if let Some(reg) = span.and_then(|span| self.load_span(address, span, reach, &place)) {
            return reg;
        }
        match Span::of(address, first, lanes, lanes)
            .filter(|all| count > 2 && all.length * memory.size() <= MOST_UNMASKED_BYTES)
        {
            Some(all) => self.load_within_page(address, all, reach, first),
            None => self.load_apart(address, reach, first),
        }
    }

    /// Loads `all` the lanes of a part, unless they lie in two pages.
    fn load_within_page(&mut self, address: Address, all: Span, reach: Reach, first: usize) -> Reg {
        let (ty, size) = (address.memory.lane_type(), address.memory.size());
        let mem = self.mem(address, all.lowest);
        let start = match reach {
            Reach::Mask(mask) => self.place_if(mem, &mut |this| this.test_any_of(ty.mask(), vec![mask])).base,
            Reach::First(_) => self.general(Inst::load(Code::Lea_r64_m, 8, mem)),
        };
        let within = self.with(Unit::General, Binary::And, Type::I32, start, SMALLEST_PAGE as u64 - 1);
        let last = self.immediate((SMALLEST_PAGE - all.length * size) as u64);
        let crosses = self.compare_general(Comparison::Lt, Type::I32, last, within);
        self.either(crosses, &mut |this, crosses| {
            let place = |_: &mut Self, element: i64| Mem::at(start, ((element - all.lowest) * size as i64) as i32);
            let whole = (!crosses).then(|| this.load_span(address, all, Reach::First(this.shape.lanes_in(ty)), &place));
            whole.flatten().unwrap_or_else(|| this.load_apart(address, reach, first))
        })
    }

    fn load_apart(&mut self, address: Address, reach: Reach, first: usize) -> Reg {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        let count = self.lane_count(ty, reach);
        let start = address.stride.wrapping_mul(first as i64);
        if let Reach::Mask(mask) = reach
            && memory.size() >= 4
            && address.stride.unsigned_abs() < 1 << 26
        {
            let (mem, offsets) = (self.mem(address, start), self.lane_numbers(ty, 0, address.stride));
            return self.gather_instruction(mem, ty, (offsets, ty), mask);
        }
        self.first_by_lanes(ty, count, &mut |this, lane| {
            let mem = this.mem(address, start.wrapping_add(address.stride.wrapping_mul(lane as i64)));
            let mem = this.guarded(mem, ty, reach, lane);
            this.load_one(memory, mem, true)
        })
    }

    /// `place` finds an element, counted from the address.
    fn load_span(
        &mut self,
        address: Address,
        span: Span,
        reach: Reach,
        place: &dyn Fn(&mut Self, i64) -> Mem,
    ) -> Option<Reg> {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        let lanes = self.shape.lanes_in(ty);
        let window_reach = match reach {
            Reach::First(_) => Reach::First(span.length.min(lanes)),
            Reach::Mask(_) if span.stride == 1 => reach,
            Reach::Mask(mask) if span.stride == -1 => Reach::Mask(self.shuffle_mask(ty, mask, &|at| span.lane_at(at))),
            Reach::Mask(mask) if self.has_avx512 && span.stride.abs() <= MOST_MASKED_WINDOWS => {
                return Some(self.load_masked_span(address, span, mask));
            }
            Reach::Mask(_) => return None,
        };
        if !self.can_access(memory, window_reach) {
            return None;
        }
        // The last window overlaps the one before it, so as not to read past the last lane.
        let start_of = |window: usize| (window * lanes).min(span.length.saturating_sub(lanes));
        let load = |window| {
            let mem = place(self, span.lowest + start_of(window) as i64);
            self.load_adjacent(memory, mem, window_reach)
        };
        let windows: Parts = (0..span.length.div_ceil(lanes)).map(load).collect();
        if span.stride == 1 {
            return Some(windows[0]);
        }
        Some(self.shuffle(ty, &windows, &|lane| {
            span.element_of(lane).map(|at| at / lanes * lanes + at - start_of(at / lanes))
        }))
    }

    fn load_masked_span(&mut self, address: Address, span: Span, mask: Reg) -> Reg {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        let lanes = self.shape.lanes_in(ty);
        let load = |start: usize| {
            let reach = self.spread_mask(ty, mask, &|at| span.lane_at(start + at));
            let mem = self.mem(address, span.lowest + start as i64);
            self.load_adjacent(memory, mem, reach)
        };
        let windows: Parts = (0..span.length).step_by(lanes).map(load).collect();
        self.shuffle(ty, &windows, &|lane| span.element_of(lane))
    }

    /// The elements of a window that belong to a lane in the mask.
    fn spread_mask(&mut self, ty: Type, mask: Reg, lane_at: &dyn Fn(usize) -> Option<usize>) -> Reach {
        let (moved, own) = (self.shuffle_mask(ty, mask, lane_at), self.lanes_where(ty, &|at| lane_at(at).is_some()));
        Reach::Mask(self.binary(Unit::Lanes, Binary::And, ty.mask(), moved, own))
    }

    pub(super) fn store_lanes(&mut self, address: Address, value: Value, mask: Option<Value>) {
        let is_whole = matches!(self.active, Active::All)
            || (matches!(self.active, Active::First(_)) && address.memory.size() >= 4);
        if mask.is_some() || !is_whole || !(2..=MOST_INTERLEAVED).contains(&address.stride) {
            self.flush_stores();
            return self.store_parts(address, value, mask);
        }
        if let Some(stores) = self.waiting.add(address, value) {
            self.store_interleaved(&stores);
        }
    }

    pub(super) fn flush_stores(&mut self) {
        for (address, value) in self.waiting.take() {
            self.store_parts(address, value, None);
        }
    }

    /// Stores values whose lanes together leave no gap as whole vectors.
    fn store_interleaved(&mut self, stores: &[(Address, Value)]) {
        let (address, ty, stride) = (stores[0].0, stores[0].0.memory.lane_type(), stores.len());
        let lanes = self.shape.lanes_in(ty);
        for part in 0..self.shape.parts(ty) {
            let reach = self.reach(ty, None, part);
            let length = self.lane_count(ty, reach) * stride;
            let sources: Parts = stores.iter().map(|store| self.part(store.1, part)).collect();
            for start in (0..length).step_by(lanes) {
                let window =
                    self.shuffle(ty, &sources, &|at| Some((start + at) % stride * lanes + (start + at) / stride));
                let mem = self.mem(address, (part * lanes * stride + start) as i64);
                self.store_adjacent(address.memory, mem, Reach::First(lanes.min(length - start)), window);
            }
        }
    }

    fn store_parts(&mut self, address: Address, value: Value, mask: Option<Value>) {
        let (size, count, mut done) = (address.memory.size(), self.shape.parts(address.memory.lane_type()), 0);
        // AVX2 has no narrowing store, but packs several parts into a vector at once.
        if size < 4 && !self.has_avx512 && self.shape.width == 32 && address.stride == 1 && mask.is_none() {
            while done + 4 / size <= count
                && matches!(self.reach(Type::I32, None, done + 4 / size - 1), Reach::First(8))
            {
                let parts: Parts = (done..done + 4 / size).map(|part| self.part(value, part)).collect();
                self.prefetch(address, 8 * done);
                let (packed, mem) = (self.pack_parts(&parts), self.mem(address, 8 * done as i64));
                self.emit(Inst::store(op::STORE[0].at(32), 32, mem, packed));
                done += parts.len();
            }
        }
        (done..count).for_each(|part| self.store_part(address, value, mask, part));
    }

    fn store_part(&mut self, address: Address, value: Value, mask: Option<Value>, part: usize) {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        let (lanes, reach) = (self.shape.lanes_in(ty), self.reach(ty, mask, part));
        let (first, count, reg) = (part * lanes, self.lane_count(ty, reach), self.part(value, part));
        if count == 0 {
            return;
        } else if mask.is_none() && self.traffic.bypassing.contains(&address) {
            let (mem, width) = (self.mem(address, first as i64), self.shape.width);
            return self.emit(Inst::store(op::STORE_PAST_CACHES.at(width), width, mem, reg));
        }
        self.prefetch(address, first);
        // AVX2's masked stores are slow on many CPUs.
        let is_quick = |span: &Span| self.has_avx512 || (span.stride.abs() == 1 && self.can_access(memory, reach));
        if let Some(span) = Span::of(address, first, count, lanes).filter(is_quick) {
            return self.store_span(address, span, reach, reg);
        }
        for lane in 0..count {
            let mem = self.mem(address, address.stride.wrapping_mul((first + lane) as i64));
            let (mem, scalar) = (self.guarded(mem, ty, reach, lane), self.lanes_from(reg, ty, lane));
            self.store_one(memory, mem, scalar);
        }
    }

    fn store_span(&mut self, address: Address, span: Span, reach: Reach, reg: Reg) {
        let (memory, ty) = (address.memory, address.memory.lane_type());
        for start in (0..span.length).step_by(self.shape.lanes_in(ty)) {
            let mem = self.mem(address, span.lowest + start as i64);
            if span.stride == 1 {
                return self.store_adjacent(memory, mem, reach, reg);
            }
            let lane_at = |at| span.lane_at(start + at);
            let window_reach = match reach {
                Reach::First(_) if span.stride == -1 => reach,
                Reach::First(_) => Reach::Mask(self.lanes_where(ty, &|at| lane_at(at).is_some())),
                Reach::Mask(mask) => self.spread_mask(ty, mask, &lane_at),
            };
            let window = self.shuffle(ty, &[reg], &lane_at);
            self.store_adjacent(memory, mem, window_reach, window);
        }
    }

    pub(super) fn gather(&mut self, address: Address, offsets: Value, mask: Option<Value>) -> Parts {
        let (memory, ty, offset_type) = (address.memory, address.memory.lane_type(), self.facts.type_of(offsets));
        let (lanes, offset_lanes) = (self.shape.lanes_in(ty), self.shape.lanes_in(offset_type));
        let offsets = self.parts(offsets);
        let offsets_from =
            |this: &mut Self, lane| this.lanes_from(offsets[lane / offset_lanes], offset_type, lane % offset_lanes);
        let gather_part = |part| {
            let (reach, first) = (self.reach(ty, mask, part), part * lanes);
            let count = self.lane_count(ty, reach);
            if count == 0 {
                return self.constant(Unit::Lanes, ty, 0);
            } else if memory.size() < 4 {
                return self.first_by_lanes(ty, count, &mut |this, lane| {
                    let offset = offsets_from(this, first + lane);
                    let mem = this.mem_at_offset(address, offset, offset_type);
                    let mem = this.guarded(mem, ty, reach, lane);
                    this.load_one(memory, mem, true)
                });
            }
            let mask = self.mask_of(ty, reach).unwrap_or_else(|| self.constant(Unit::Lanes, ty.mask(), 1));
            let mem = self.mem(address, 0);
            if offset_lanes >= lanes {
                let offsets = offsets_from(self, first);
                return self.gather_instruction(mem, ty, (offsets, offset_type), mask);
            }
            let masks = self.halves(mask);
            let [low, high] = [0, 1]
                .map(|half| self.gather_instruction(mem, ty, (offsets[2 * part + half], offset_type), masks[half]));
            self.join(low, high, self.shape.width)
        };
        (0..offsets.len() * offset_lanes / lanes).map(gather_part).collect()
    }

    /// Gathers as many lanes as the wider of the two types has in a register.
    fn gather_instruction(&mut self, mem: Mem, ty: Type, (offsets, offset_type): (Reg, Type), mask: Reg) -> Reg {
        let width = self.shape.width;
        let size_of = |own: Type, other: Type| if own.bits() < other.bits() { width / 2 } else { width };
        let family = [op::GATHER_BY_32, op::GATHER_BY_64][by_width(offset_type)][by_width(ty)];
        let mem = self.indexed(mem, offsets, ty.bits() as usize / 8);
        let load = Inst::load(family.at(width), size_of(ty, offset_type), mem).second_size(size_of(offset_type, ty));
        self.vector(Inst { form: Form::Gather, ..load.masked(mask) })
    }
}
