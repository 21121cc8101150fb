//! Fusion, and the lowering of fusions to the kernel IR.
//!
//! [`fuse`] takes a simplified computation and leaves, at every depth of control flow, only these instructions:
//!
//! - `parameter`, `constant` and `after_all`;
//! - views, which need no code: see [`view_offset`]; and `optimization_barrier`, whose results are its operands;
//! - `fusion`, which [`lower`] turns into kernels;
//! - library calls: `dot_general`, `convolution`, `transpose`, `sort`, `top_k`, `scan`, `fft`, `cholesky`,
//!   `triangular_solve` and `custom_call`;
//! - `while`, `case` and `row_tiles`.
//!
//! Their order is a valid schedule. An instruction that computes has a result with elements, or a side effect.
#![forbid(unsafe_code)]

mod lowered;

pub use lowered::{InPlace, Lowered, Stage};

// pub fn fuse(computation: &Computation) -> Result<Computation>;
//
// /// The byte offset in the first operand at which the instruction's result already lies, if it is a reshape, a
// /// contiguous slice or a bitcast that needs no code.
// pub fn view_offset(computation: &Computation, instruction: &Instruction) -> Option<usize>;
//
// /// The kernels of a fusion, from its kind and its region. Equal regions give equal kernels.
// pub fn lower(kind: FusionKind, region: &Computation) -> Result<Lowered>;
//
// /// A scalar kernel for a sort's comparator. Buffer `i` points at the element that is parameter `i`, and the
// /// buffer after those at a byte that gets 0 or 1.
// pub fn lower_comparator(region: &Computation) -> Result<Kernel>;
