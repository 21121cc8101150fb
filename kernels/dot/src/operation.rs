//! What the plan of a dot and that of a convolution have in common.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Isa, Threads};

use crate::finish::Ending;
use crate::layout::Buffer;
use crate::pieces::{Plan, Whole, allowed_bytes};
use crate::{Epilogue, Error, Finish, Packing};

pub struct Operation {
    pub isa: Isa,
    /// What errors call the arrays.
    pub names: [&'static str; 3],
    pub buffers: [Buffer; 3],
    pub plan: Plan,
    pub packing: Option<Packing>,
}

impl Operation {
    /// Takes another plan instead, if that is faster. Returns whether it did.
    pub fn prefer(&mut self, whole: Whole) -> bool {
        let is_faster = matches!(&self.plan, Plan::Whole(own) if whole.cycles < own.cycles);
        let is_better = is_faster && whole.working_bytes() <= allowed_bytes(self.buffers);
        if is_better {
            self.plan = Plan::Whole(Box::new(whole));
        }
        is_better
    }

    /// The same for a plan whose right operand is packed.
    pub fn prefer_packed(&mut self, packing: Packing, whole: Whole) {
        if self.prefer(whole) {
            (self.buffers[1], self.packing) = (packing.buffer(), Some(packing));
        }
    }

    pub fn run(
        &self,
        threads: &Threads,
        (lhs, rhs): (&[impl Pod], &[impl Pod]),
        result: &mut [impl Pod],
        epilogue: Option<&Epilogue<'_>>,
    ) -> Result<(), Error> {
        let ending = epilogue.map(|epilogue| Ending { epilogue, finish: None });
        self.run_bytes(threads, [cast_slice(lhs), cast_slice(rhs)], cast_slice_mut(result), ending.as_ref())
    }

    pub fn run_and_finish(
        &self,
        threads: &Threads,
        (lhs, rhs): (&[impl Pod], &[impl Pod]),
        result: &mut [impl Pod],
        finish: Finish<'_>,
    ) -> Result<(), Error> {
        let (operands, result) = ([cast_slice(lhs), cast_slice(rhs)], cast_slice_mut(result));
        finish.end(self.isa, self.buffers[2], |ending| self.run_bytes(threads, operands, result, Some(ending)))
    }

    fn run_bytes(
        &self,
        threads: &Threads,
        operands: [&[u8]; 2],
        result: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        for (index, slice) in [operands[0], operands[1], result].into_iter().enumerate() {
            self.buffers[index].check(self.names[index], slice)?;
        }
        self.plan.run(threads, operands, result, ending)
    }
}
