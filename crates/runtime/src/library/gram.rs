//! Dot fusions that multiply a matrix by its own transpose.

use pjrt_cpu_fusion::Symmetric;
use pjrt_cpu_ir::Result;
use pjrt_cpu_kernels::dot::{Conjugate, Gram, Layout};

use super::dot::{element, from_kernels};
use super::{Call, Routine, Site};

pub(super) fn prepare(site: &Site<'_>, Symmetric { dims, conjugated }: Symmetric<'_>) -> Result<Box<dyn Routine>> {
    let matrix = Layout::dense(element(site.operands[0])?, &site.operands[0].dims);
    let conjugate = conjugated.map_or(Conjugate::Neither, |side| [Conjugate::Left, Conjugate::Right][side]);
    let (result, axes) = (element(site.instruction.shape())?, [&dims.lhs_batch[..], &dims.lhs_contracting]);
    Ok(Box::new(Gram::new(site.context.target(), &matrix, result, axes, conjugate).map_err(from_kernels)?))
}

impl Routine for Gram {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        Gram::run(self, call.context.threads, call.operands[0], call.results[0]).map_err(from_kernels)
    }
}
