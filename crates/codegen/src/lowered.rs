//! What the runtime gets for a fusion.

use pjrt_cpu_kernel_ir::Kernel;

/// The code of a fusion. Every stage's buffers are the fusion's operands, then its results, then the scratch.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernels, each to be finished before the next starts. There may be none.
    pub stages: Vec<Stage>,
    /// The size of the scratch buffer, which all stages and threads share.
    pub scratch_bytes: usize,
    /// For each result, which operands may share its memory.
    pub in_place: Vec<InPlace>,
}

/// One kernel and the work that it is to do.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The code.
    pub kernel: Kernel,
    /// The number of work items. Any ranges that cover them once, in any order and on any threads, give the same bits.
    pub items: usize,
    /// A range is fastest if it starts at a multiple of this.
    pub item_alignment: usize,
    /// A rough count of the cycles that all items take on one core.
    pub cycles: u64,
    /// Whether it has loops that may never end. They poll the run's status, which is one more buffer.
    pub polls: bool,
}

/// How a result's memory relates to the operands'.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InPlace {
    /// The result may start where one of these operands does, if no other operand overlaps it. They have its size.
    May(Vec<usize>),
    /// The result must hold this operand's contents before the first stage, which updates it. The kernels read the
    /// operand only through the result. No other operand may overlap the result.
    Must(usize),
}
