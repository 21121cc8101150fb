//! The kernels of all fusions of a program.

use std::sync::OnceLock;

use pjrt_cpu_codegen::{Lowered, lower};
use pjrt_cpu_ir::{Computation, FusionKind, Instruction, Op, Result};
use pjrt_cpu_kernel_ir::Kernel;
use pjrt_cpu_kernels_base::Threads;
use pjrt_cpu_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

/// The number of fused instructions from which waking other threads pays.
const PARALLEL_INSTRUCTIONS: usize = 200;

/// A lowered fusion.
pub(crate) struct Fusion {
    pub lowered: Lowered,
    /// The position of its first stage in the batch.
    pub first_kernel: usize,
}

/// Each distinct fusion, lowered once.
#[derive(Default)]
pub struct Kernels<'c> {
    numbers: FxHashMap<(FusionKind, &'c Computation), usize>,
    fusions: Vec<Fusion>,
}

impl<'c> Kernels<'c> {
    /// Lowers the fusions of a computation, at every depth, on these threads.
    pub fn lower(computation: &'c Computation, target: Target, threads: &Threads) -> Result<Self> {
        let mut kernels = Self::default();
        let distinct = kernels.find_fusions(computation);
        let size: usize = distinct.iter().map(|(_, fusion)| fusion.regions[0].instructions().len()).sum();
        let threads = if size < PARALLEL_INSTRUCTIONS { Threads::single() } else { threads };
        let outcomes: Vec<_> = distinct.iter().map(|_| OnceLock::new()).collect();
        threads.run(distinct.len(), &|task, _| {
            let (kind, fusion) = distinct[task];
            outcomes[task].get_or_init(|| {
                lower(kind, &fusion.regions[0], target).map_err(|error| error.context(fusion.describe()))
            });
        });
        let mut first_kernel = 0;
        for outcome in outcomes.into_iter().filter_map(OnceLock::into_inner) {
            let fusion = Fusion { lowered: outcome?, first_kernel };
            first_kernel += fusion.lowered.stages.len();
            kernels.fusions.push(fusion);
        }
        Ok(kernels)
    }

    /// Numbers the distinct fusions, and returns one instruction for each.
    fn find_fusions(&mut self, computation: &'c Computation) -> Vec<(FusionKind, &'c Instruction)> {
        let (mut distinct, mut seen, mut unvisited) = (Vec::new(), FxHashSet::default(), vec![computation]);
        while let Some(computation) = unvisited.pop() {
            for instruction in computation.instructions() {
                let regions = instruction.regions.iter().map(|region| &**region);
                match instruction.op {
                    Op::Fusion(kind @ (FusionKind::Loop | FusionKind::Scalar | FusionKind::Unset)) => {
                        self.numbers.entry((kind, &instruction.regions[0])).or_insert_with(|| {
                            distinct.push((kind, instruction));
                            distinct.len() - 1
                        });
                    }
                    Op::While | Op::Case | Op::RowTiles(_) => {
                        unvisited.extend(regions.filter(|&region| seen.insert(std::ptr::from_ref(region))));
                    }
                    _ => {}
                }
            }
        }
        distinct
    }

    /// The lowering of a fusion that is part of the program.
    pub(crate) fn get(&self, kind: FusionKind, region: &'c Computation) -> &Fusion {
        &self.fusions[self.numbers[&(kind, region)]]
    }

    /// Every kernel, in the order in which thunks number them.
    pub fn batch(&self) -> Vec<&Kernel> {
        self.fusions.iter().flat_map(|fusion| &fusion.lowered.stages).map(|stage| &stage.kernel).collect()
    }
}
