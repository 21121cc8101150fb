//! Each stage of a program's compilation, as text.

use std::cell::RefCell;
use std::fmt::Write;

use pjrt_cpu_ir::{Computation, Op};
use pjrt_cpu_kernel_ir::Kernel;
use pjrt_cpu_passes::{Observer, PassManager, dot_route};
use pjrt_cpu_schedule::Kernels;
use pjrt_cpu_target::Target;

use crate::guard::with_room;
use crate::{Error, Executable, Pass, PassSet, Result};

/// A stage of compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The IR as it was read.
    Read,
    /// What a pass made, each time that it ran. For a rewrite, what the pass that it is part of made with it.
    After(Pass),
    /// The IR after simplification.
    Simplified,
    /// The route of each dot and convolution that simplification leaves, and the reason for it.
    Routes,
    /// The IR after fusion.
    Fused,
    /// The kernel IR of each kernel, by the numbers in the plan.
    Kernels,
    /// The thunks and their memory, as [`Executable::explain`] gives them.
    Plan,
    /// The disassembly of each kernel.
    Assembly,
}

const NAMED: [(&str, Stage); 7] = [
    ("read", Stage::Read),
    ("simplified", Stage::Simplified),
    ("routes", Stage::Routes),
    ("fused", Stage::Fused),
    ("kernels", Stage::Kernels),
    ("plan", Stage::Plan),
    ("assembly", Stage::Assembly),
];

/// Takes the name of a stage in lower case, or that of a pass.
impl std::str::FromStr for Stage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = NAMED.iter().find(|own| own.0 == name).map(|own| own.1);
        named.or(Pass::from_name(name).map(Self::After)).ok_or_else(|| {
            let (stages, passes) = (NAMED.map(|own| own.0).join(", "), PassSet::from_iter(Pass::ALL.iter().copied()));
            Error::invalid(format!("{name:?} is neither a stage ({stages}) nor a pass ({passes:?})"))
        })
    }
}

/// Collects the text of what one pass makes.
struct Listing(Pass, RefCell<String>);

impl Observer for Listing {
    fn made(&self, pass: Pass, rewrites: PassSet, computation: Computation) -> Result<Computation> {
        if rewrites.with(pass).contains(self.0) {
            let _ = writeln!(self.1.borrow_mut(), "// {:?}\n{}", rewrites.with(pass), computation.abbreviated());
        }
        Ok(computation)
    }
}

impl Executable {
    /// A stage of the program's compilation, for people to read. The program is compiled again up to there.
    pub fn explain_stage(&self, stage: Stage) -> Result<String> {
        let simplified = |passes: &PassManager| self.backend.simplified(self.program(), passes).map(|own| own.0);
        let fused = |passes: &PassManager| pjrt_cpu_fusion::fuse(&simplified(passes)?, passes);
        with_room(|| {
            let passes = self.backend.plain_passes(self.backend.target());
            match stage {
                Stage::Read => Ok(self.program().to_module()?.entry.abbreviated().to_string()),
                Stage::After(pass) => {
                    let listing = Listing(pass, RefCell::default());
                    let mut passes: PassManager = passes;
                    passes.observer = Some(&listing);
                    fused(&passes)?;
                    let text = listing.1.into_inner();
                    Ok(if text.is_empty() { format!("// {} changed nothing\n", pass.name()) } else { text })
                }
                Stage::Simplified => Ok(simplified(&passes)?.abbreviated().to_string()),
                Stage::Routes => Ok(routes(&simplified(&passes)?, passes.target())),
                Stage::Fused => Ok(fused(&passes)?.abbreviated().to_string()),
                Stage::Kernels => self.each_kernel(&fused(&passes)?, |kernel| Ok(kernel.to_string())),
                Stage::Plan => Ok(self.code()?.explain()),
                Stage::Assembly => self.each_kernel(&fused(&passes)?, |kernel| {
                    pjrt_cpu_jit::disassemble(kernel, self.backend.options().isa).map_err(crate::code::from_jit)
                }),
            }
        })
    }

    fn each_kernel(&self, fused: &Computation, show: impl Fn(&Kernel) -> Result<String>) -> Result<String> {
        let kernels = Kernels::lower(fused, self.backend.target(), self.backend.context().threads)?;
        let numbered = kernels.batch().into_iter().enumerate();
        numbered.map(|(number, kernel)| Ok(format!("// kernel {number}\n{}\n", show(kernel)?))).collect()
    }
}

/// A line for each product in a computation and its regions.
fn routes(computation: &Computation, target: Target) -> String {
    let (uses, mut text) = (computation.use_counts(), String::new());
    for instruction in computation.instructions() {
        if matches!(instruction.op, Op::Dot(_) | Op::Convolution(_)) {
            let (route, reason) = dot_route::route(computation, &uses, instruction, target);
            let [lhs, rhs] = [0, 1].map(|k| computation.shape(instruction.operands[k]));
            let _ = writeln!(text, "{} of {lhs} and {rhs}: {route}, for {reason}", instruction.describe());
        }
        text.extend(instruction.regions.iter().map(|region| routes(region, target)));
    }
    text
}
