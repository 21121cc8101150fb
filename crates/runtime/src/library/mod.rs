//! Library calls: the operations that run on tuned routines rather than on generated code.

mod array;
mod comparator;
mod conv;
mod dot;
mod finished;
mod foreign;
mod gram;
mod host;
mod lapack;
mod seed;
mod sparse;
mod strided_dot;

use std::collections::HashMap;
use std::sync::Arc;

use pjrt_cpu_ffi::Environment;
use pjrt_cpu_fusion::{Finished, Symmetric};
use pjrt_cpu_ir::{Collective, Computation, Error, Instruction, Op, Result, Shape};
use pjrt_cpu_jit::Code;
use pjrt_cpu_kernels::base::Context;
use pjrt_cpu_kernels::dot::Packing;
use pjrt_cpu_schedule::{Constant, InPlace, Library, Needs, Packed};

use crate::devices::{Pattern, Stop};
pub(crate) use comparator::Comparator;

/// A library call whose shapes are known. Many threads may run one at once.
pub(crate) trait Routine: Send + Sync {
    /// The size of [`Call::scratch`].
    fn scratch_bytes(&self) -> usize {
        0
    }

    /// Which operands, each of the result's size, may or must share this result's memory. An operand that does is
    /// empty in [`Call::operands`], and the result starts out holding its contents.
    fn in_place(&self, _result: usize) -> InPlace {
        InPlace::May(Vec::new())
    }

    /// Whether it calls a foreign handler.
    fn is_foreign(&self) -> bool {
        false
    }

    /// How it takes its second operand, if the site owns that and it is better packed.
    fn packing(&self) -> Option<&Packing> {
        None
    }

    /// Computes the results.
    fn run(&self, call: Call<'_, '_>) -> Result<()>;
}

/// The memory of one run of a [`Routine`]. Each slice has its array's size and is aligned for its element type, also
/// when it is empty.
pub(crate) struct Call<'a, 'm> {
    /// The operands. See [`Routine::in_place`].
    pub operands: &'a [&'m [u8]],
    /// The results, with any contents.
    pub results: &'a mut [&'m mut [u8]],
    /// Working memory with any contents, aligned to 64 bytes.
    pub scratch: &'m mut [u8],
    /// The same as [`Site::context`] was.
    pub context: Context<'a>,
    /// What foreign handlers can reach.
    pub environment: &'a Environment<'a>,
}

/// An instruction for which a [`Routine`] is wanted.
#[derive(Clone)]
pub(crate) struct Site<'a> {
    /// The operation, its regions and the shapes of its results.
    pub instruction: &'a Instruction,
    /// The shapes of the operands.
    pub operands: Vec<&'a Shape>,
    /// For each result, whether anything reads it. The others have memory, but need not be computed.
    pub is_read: Vec<bool>,
    /// Whether the second operand is a constant that nothing else reads.
    pub owns_weights: bool,
    /// The instruction set and the threads that it will run with: one thread inside most row tiles.
    pub context: Context<'a>,
    pub compile_comparator: ComparatorCompiler<'a>,
}

/// Gives the machine code of a sort's comparator. Buffer `i` points at the element that is parameter `i`, and the buffer
/// after those at a byte that gets 0 or 1.
type ComparatorCompiler<'a> = &'a dyn Fn(&Computation) -> Result<Code>;

/// The routines of one program, which the planner asks for one by one.
pub struct Routines<'a> {
    context: Context<'a>,
    compile_comparator: ComparatorCompiler<'a>,
    pub(crate) prepared: Vec<Box<dyn Routine>>,
    /// The first routine with each packing.
    packers: HashMap<Packing, usize>,
    /// How many devices the program has.
    devices: usize,
    /// By their collective and the size of its operand.
    patterns: HashMap<(Collective, usize), Arc<Pattern>>,
    /// For each routine, why a device stops at it.
    pub(crate) stops: Vec<Option<Stop>>,
}

impl<'a> Routines<'a> {
    /// No routines yet. A comparator that the sorts do not know is compiled by the function.
    pub fn new(context: Context<'a>, devices: usize, compile_comparator: ComparatorCompiler<'a>) -> Self {
        let (prepared, packers, patterns, stops) = Default::default();
        Self { context, compile_comparator, prepared, packers, devices, patterns, stops }
    }

    fn stop(&mut self, site: &Site<'_>, routine: &dyn Routine) -> Result<Option<Stop>> {
        Ok(match &site.instruction.op {
            Op::Collective(collective) => {
                let pattern = Pattern::new(collective, &site.operands, &site.instruction.shapes, self.devices)?;
                let known = self.patterns.entry((Collective::clone(collective), site.operands[0].bytes()));
                Some(Stop::Exchange(known.or_insert(Arc::new(pattern)).clone()))
            }
            Op::CustomCall(call) if routine.is_foreign() && (call.is_python_callback() || call.has_side_effect) => {
                Some(Stop::Caller)
            }
            _ => None,
        })
    }

    /// Writes a constant to the start of `to`, in the form that the plan has for it.
    pub(crate) fn store(&self, constant: &Constant<'_>, to: &mut [u8]) -> Result<()> {
        match constant.packer.and_then(|packer| self.prepared[packer].packing()) {
            Some(packing) => packing.pack(self.context.threads, constant.contents, to).map_err(dot::from_kernels)?,
            None => to[..constant.contents.len()].copy_from_slice(constant.contents),
        }
        Ok(())
    }
}

impl Library for Routines<'_> {
    fn prepare(&mut self, site: pjrt_cpu_schedule::Site<'_>) -> Result<Needs> {
        let pjrt_cpu_schedule::Site { instruction, operands, is_read, is_serial, owns_weights } = site;
        let context = if is_serial { self.context.serial() } else { self.context };
        let compile_comparator = self.compile_comparator;
        let site = Site { instruction, operands, is_read, owns_weights, context, compile_comparator };
        let routine = prepare(&site)?;
        let in_place = (0..instruction.shapes.len()).map(|result| routine.in_place(result)).collect();
        let stop = self.stop(&site, &*routine)?;
        self.stops.push(stop);
        // Nothing says that a handler may run beside itself.
        let is_ordered = routine.is_foreign() || instruction.has_side_effect();
        let number = self.prepared.len();
        let packed = routine.packing().map(|packing| Packed {
            packer: *self.packers.entry(packing.clone()).or_insert(number),
            bytes: packing.bytes(),
        });
        let needs = Needs { routine: number, scratch_bytes: routine.scratch_bytes(), in_place, is_ordered, packed };
        self.prepared.push(routine);
        Ok(needs)
    }
}

/// JAX's `dce_sink`, which does nothing but make the program compute its operand.
struct Sink;

impl Routine for Sink {
    fn run(&self, _: Call<'_, '_>) -> Result<()> {
        Ok(())
    }
}

/// The place of an exchange, which the devices' [team](crate::devices) serves.
struct Exchange;

impl Routine for Exchange {
    fn run(&self, _: Call<'_, '_>) -> Result<()> {
        Err(Error::internal("a device has come to an exchange on its own"))
    }
}

/// The routine for an instruction. Built-in targets win over registered handlers.
fn prepare(site: &Site<'_>) -> Result<Box<dyn Routine>> {
    match &site.instruction.op {
        Op::Dot(dims) => dot::prepare(site, dims),
        Op::Fusion(_) if let Some(layer) = Finished::of(&site.instruction.regions[0]) => finished::prepare(site, layer),
        Op::Fusion(_) if let Some(dot) = Symmetric::of(&site.instruction.regions[0]) => gram::prepare(site, dot),
        Op::Fusion(_) => strided_dot::prepare(site),
        Op::Convolution(convolution) => Ok(Box::new(conv::plan(site, convolution)?)),
        Op::Transpose(_)
        | Op::Sort(_)
        | Op::TopK { .. }
        | Op::Scan { .. }
        | Op::Fft(..)
        | Op::Cholesky { .. }
        | Op::TriangularSolve(_) => array::prepare(site),
        Op::Collective(_) => Ok(Box::new(Exchange)),
        Op::CustomCall(call) if call.target == seed::TARGET => seed::prepare(site),
        Op::CustomCall(call) if call.target == "dce_sink" && site.instruction.shapes.is_empty() => Ok(Box::new(Sink)),
        Op::CustomCall(call) if let Some(transfer) = host::prepare(site, call) => Ok(transfer),
        Op::CustomCall(call) if let Some(product) = sparse::prepare(site, call) => Ok(product),
        Op::CustomCall(call) => lapack::prepare(site, call)?.map_or_else(|| foreign::prepare(site, call), Ok),
        op => Err(Error::internal(format!("{} reached the runtime outside a fusion", op.name()))),
    }
}
