//! Moves numbers between lanes.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Binary, Type};

use super::registers::Derived;
use super::{Lowering, Parts, Unit, bytes_of};
use crate::x86::opcodes as op;
use crate::x86::program::{Class, Fold, Inst, Reg};

impl Lowering<'_> {
    fn shuffle_words(&mut self, reg: Reg, width: u8, order: u8) -> Reg {
        self.vector(Inst::unary(op::SHUFFLE_WORDS.at(width), width, reg).byte(order))
    }

    fn block_of(&mut self, reg: Reg, block: u8) -> Reg {
        if block == 0 {
            return reg;
        }
        let width = if block == 1 { 32 } else { 64 };
        let extract = Inst::unary(op::EXTRACT_128.at(width), width, reg).result_size(16).byte(block);
        self.derive(Derived::Block(block), reg, &mut |this| this.vector(extract))
    }

    /// The register from this lane on, as far as the next multiple of the lane's number.
    pub(super) fn lanes_from(&mut self, reg: Reg, ty: Type, lane: usize) -> Reg {
        match lane as u8 * bytes_of(ty) {
            0 => reg,
            _ if self.class(reg) == Class::Mask => self.shift_mask(Code::VEX_Kshiftrw_kr_kr_imm8, reg, lane),
            32 => self.vector(Inst::unary(op::EXTRACT_256.at(64), 64, reg).result_size(32).byte(1)),
            byte => {
                let (block, words) = (self.block_of(reg, byte / 16), byte % 16 / 4);
                if words == 0 { block } else { self.shuffle_words(block, 16, 0b11_10_01_00 >> (2 * words)) }
            }
        }
    }

    pub(super) fn lane_in_general(&mut self, reg: Reg, ty: Type, lane: usize) -> Reg {
        let first = self.lanes_from(reg, ty, lane);
        self.in_general(first, ty)
    }

    /// The two halves of a part of 32-bit lanes.
    pub(super) fn halves(&mut self, reg: Reg) -> [Reg; 2] {
        [reg, self.lanes_from(reg, Type::I32, self.shape.lanes_in(Type::I64))]
    }

    /// So many bytes, of which each register gives half.
    pub(super) fn join(&mut self, low: Reg, high: Reg, bytes: u8) -> Reg {
        self.vector(match bytes {
            8 => Inst::binary(op::ZIP_32.at(16), 16, low, high),
            16 => Inst::binary(op::ZIP_64.at(16), 16, low, high),
            32 => Inst::binary(op::INSERT_128.at(32), 32, low, high).second_size(16).byte(1),
            _ => Inst::binary(op::INSERT_256.at(64), 64, low, high).second_size(32).byte(1),
        })
    }

    /// A part that is put together from a scalar for each lane.
    pub(super) fn by_lanes(&mut self, ty: Type, lane: &mut dyn FnMut(&mut Self, usize) -> Reg) -> Reg {
        self.first_by_lanes(ty, self.shape.lanes_in(ty), lane)
    }

    /// Likewise, but lanes from `count` on hold anything.
    pub(super) fn first_by_lanes(
        &mut self,
        ty: Type,
        count: usize,
        lane: &mut dyn FnMut(&mut Self, usize) -> Reg,
    ) -> Reg {
        // Runs of lanes are joined as soon as two are equally long, which keeps few registers live.
        let mut runs = Parts::new();
        for at in 0..self.shape.lanes_in(ty) {
            let mut run = Reg::NONE;
            if at < count {
                let scalar = lane(self, at);
                run = self.in_first_lane(scalar, ty);
            }
            for step in 0..at.trailing_ones() {
                let low = runs.pop().expect("each set bit stands for a run");
                let bytes = bytes_of(ty) << (step + 1);
                // A vector must have its full width, in case it is saved.
                let high = if run.is_some() || bytes <= 16 { run } else { low };
                run = if high.is_some() { self.join(low, high, bytes) } else { low };
            }
            runs.push(run);
        }
        runs[0]
    }

    /// A part whose lane `l` is lane `picks(l)` of the sources laid end to end, or anything.
    pub(super) fn shuffle(&mut self, ty: Type, sources: &[Reg], picks: &dyn Fn(usize) -> Option<usize>) -> Reg {
        let (width, per_lane) = (self.shape.width, usize::from(bytes_of(ty) / 4));
        let words = usize::from(width / 4);
        // The source and the word in it.
        let origin = |word: usize| {
            picks(word / per_lane).map(|lane| lane * per_lane + word % per_lane).map(|at| (at / words, at % words))
        };
        let from = |source, word| origin(word).filter(|origin| origin.0 == source).map(|origin| origin.1);
        let mut used = (0..sources.len()).filter(|&source| (0..words).any(|word| from(source, word).is_some()));
        let first = used.next().unwrap_or(0);
        let mut used = used.peekable();
        if used.peek().is_none() || !self.has_avx512 {
            let alone = self.permute(sources[first], &|word| from(first, word));
            return used.fold(alone, |merged, source| {
                let moved = self.permute(sources[source], &|word| from(source, word));
                let taken = (0..words).map(|word| u8::from(from(source, word).is_some()) << word).sum();
                self.vector(Inst::binary(op::BLEND_WORDS.at(width), width, merged, moved).byte(taken))
            });
        }
        used.enumerate().fold(sources[first], |merged, (step, source)| {
            let kept = |word| if step == 0 { from(first, word).unwrap_or(word) } else { word };
            let table = self.table(4, &|word| from(source, word).map_or(kept(word), |at| words + at) as i64);
            self.vector(
                Inst::tied(op::PERMUTE_TWO.at(width), width, merged, table).third(sources[source]).folding(Fold::Last),
            )
        })
    }

    fn permute(&mut self, reg: Reg, picks: &dyn Fn(usize) -> Option<usize>) -> Reg {
        let (width, pick) = (self.shape.width, |word| picks(word).unwrap_or(word));
        if (0..usize::from(width / 4)).all(|word| pick(word) == word) {
            return reg;
        } else if width == 16 {
            return self.shuffle_words(reg, 16, (0..4).map(|word| (pick(word) as u8) << (2 * word)).sum());
        }
        let table = self.table(4, &|word| pick(word) as i64);
        self.apply(Unit::Lanes, op::PERMUTE, table, reg, Fold::Last)
    }

    /// A part whose first `distance` lanes are those that follow them in `reg`.
    pub(super) fn move_down(&mut self, reg: Reg, ty: Type, distance: usize) -> Reg {
        let width = self.shape.width;
        match (self.class(reg), distance as u8 * bytes_of(ty)) {
            (Class::Mask, _) => self.lanes_from(reg, ty, distance),
            (_, 4) => self.shuffle_words(reg, width, 0b10_11_00_01),
            (_, 8) => self.shuffle_words(reg, width, 0b01_00_11_10),
            (_, bytes) if width == 64 => {
                let order = if bytes == 32 { 0b01_00_11_10 } else { 0b10_11_00_01 };
                self.vector(Inst::binary(op::SHUFFLE_BLOCKS.at(64), 64, reg, reg).byte(order))
            }
            _ => self.shuffle(ty, &[reg], &|lane| Some(lane ^ distance)),
        }
    }

    /// The low halves of the lanes of two parts of AVX2, or the low bytes of those of four, in one vector.
    pub(super) fn pack_parts(&mut self, parts: &[Reg]) -> Reg {
        let (unit, low_bits) = (Unit::Lanes, if parts.len() == 2 { 0xffff } else { 0xff });
        let mut regs: Parts =
            parts.iter().map(|&part| self.with(unit, Binary::And, Type::I32, part, low_bits)).collect();
        for family in [op::PACK_TO_16, op::PACK_TO_8].into_iter().take(parts.len() / 2) {
            regs = regs.chunks(2).map(|pair| self.apply(unit, family, pair[0], pair[1], Fold::Last)).collect();
        }
        // Each 128-bit block has had its own half of every part.
        let words = 4 / parts.len();
        self.permute(regs[0], &|word| Some(word / words % 2 * 4 + word / words / 2 * words + word % words))
    }

    /// The low `size` bytes of each 32-bit lane of a vector of this width, side by side.
    pub(super) fn pack(&mut self, reg: Reg, size: usize, width: u8) -> Reg {
        if self.has_avx512 {
            let family = if size == 1 { op::TRUNCATE_TO_8 } else { op::TRUNCATE_TO_16 };
            return self.vector(Inst::unary(family.at(width), width, reg).result_size(width / 4 * size as u8));
        }
        // Bytes cannot cross between the 128-bit blocks, so each block's go to their own places and the two are merged.
        let table = self.table(1, &|byte| {
            let lane = (byte % 16 / size).wrapping_sub(byte / 16 * 4);
            if lane < 4 { (4 * lane + byte % size) as i64 } else { -1 }
        });
        let placed = self.vector(Inst::binary(op::SHUFFLE_BYTES.at(width), width, reg, table).folding(Fold::Last));
        if width == 16 {
            return placed;
        }
        let upper = self.block_of(placed, 1);
        self.binary(Unit::First, Binary::Or, Type::I32, placed, upper)
    }
}
