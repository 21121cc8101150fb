//! Transfers between a program and the run's [`Host`](pjrt_cpu_ffi::Host).

use pjrt_cpu_ffi::Transfer;
use pjrt_cpu_ir::{Attribute, CustomCall, ElementType, Error, Result, Shape};

use super::{Call, Routine, Site};

struct HostTransfer {
    channel: Option<i64>,
    /// Those of the operands that go out, or of the results that come in.
    shapes: Vec<Shape>,
    is_outward: bool,
}

pub(super) fn prepare(site: &Site<'_>, call: &CustomCall) -> Option<Box<dyn Routine>> {
    let (shapes, is_outward) = match &call.target[..] {
        CustomCall::TO_HOST => (site.operands.iter().copied().cloned().collect(), true),
        CustomCall::FROM_HOST => (site.instruction.shapes.to_vec(), false),
        _ => return None,
    };
    let channel = match call.attribute("channel") {
        Some(Attribute::Scalar(number)) => Some(number.bits(0) as i64),
        _ => None,
    };
    Some(Box::new(HostTransfer { channel, shapes, is_outward }))
}

impl Routine for HostTransfer {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let missing = || Error::invalid("the program has an infeed, outfeed, send or recv, but the run has no host");
        let host = call.environment.user_data.host().ok_or_else(missing)?;
        let transfer = Transfer::new(self.channel, call.environment.device.unwrap_or(0));
        for (index, shape) in self.shapes.iter().enumerate().filter(|(_, shape)| shape.element != ElementType::Token) {
            if self.is_outward {
                host.take(transfer, shape, call.operands[index])?;
            } else {
                host.give(transfer, shape, call.results[index])?;
            }
        }
        Ok(())
    }
}
