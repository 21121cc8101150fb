//! Moves lanes and bytes between places of vectors.

use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::Type;

use super::VECTOR_BYTES;
use super::translator::{Parts, Translator};

impl Translator<'_> {
    /// Whether any pattern is an instruction or a few. Otherwise only the regular ones of whole lanes are.
    pub fn has_byte_shuffles(&self) -> bool {
        !cfg!(target_arch = "x86_64") || self.target.has_x86_pshufb_lowering()
    }

    /// Element `i` of the result, of so many bytes, is element `source(i)` of `a` followed by `b`.
    pub fn shuffle(&mut self, a: ir::Value, b: ir::Value, size: usize, source: &dyn Fn(usize) -> usize) -> ir::Value {
        let bytes: [u8; VECTOR_BYTES] = std::array::from_fn(|byte| (source(byte / size) * size + byte % size) as u8);
        let (ty, pattern) = (self.type_in_ir(a), self.b.func.dfg.immediates.push(bytes.as_slice().into()));
        // Cranelift has shorter code for one source, which it knows by the same operand.
        let first = self.bitcast(a, types::I8X16);
        let second = if a == b { first } else { self.bitcast(b, types::I8X16) };
        let shuffled = self.b.ins().shuffle(first, second, pattern);
        self.bitcast(shuffled, ty)
    }

    /// A shuffle of lanes.
    pub fn permute(&mut self, a: ir::Value, b: ir::Value, ty: Type, source: &dyn Fn(usize) -> usize) -> ir::Value {
        self.shuffle(a, b, ty.bits() as usize / 8, source)
    }

    /// Halves the number of vectors by keeping every other element of so many bytes: the lower half of each wider one.
    pub fn lower_halves(&mut self, parts: &[ir::Value], size: usize) -> Parts {
        parts.chunks(2).map(|pair| self.shuffle(pair[0], pair[pair.len() - 1], size, &|at| 2 * at)).collect()
    }
}
