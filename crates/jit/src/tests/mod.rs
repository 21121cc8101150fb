//! Every back end against a plain interpreter, and the math functions against the C library.

mod batches;
mod generator;
mod guarded;
mod interpreter;
mod listings;
mod math;
mod random_kernels;

use pjrt_cpu_kernel_ir::{Address, Builder, Index, IndexOp, Kernel, Memory, Value};
use pjrt_cpu_kernels_base::Isa;
#[cfg(target_arch = "x86_64")]
use pjrt_cpu_kernels_base::{Target, Vendor};

use crate::code::Function;
use crate::{Code, cranelift};

/// One way to compile a kernel.
#[derive(Clone, Copy, Debug)]
enum Backend {
    Cranelift,
    /// Cranelift for the oldest CPU of this architecture.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Emitter(Isa, Vendor),
}

impl Backend {
    /// Those whose code this CPU runs, the fastest last.
    fn available() -> Vec<Self> {
        let backends = [Self::Baseline, Self::Cranelift].into_iter();
        #[cfg(target_arch = "x86_64")]
        let backends = backends.chain(
            Isa::available()
                .into_iter()
                .skip(1)
                .flat_map(|isa| Vendor::OPPOSITES.map(|vendor| Self::Emitter(isa, vendor))),
        );
        backends.collect()
    }

    fn function(self, kernel: &Kernel) -> Function {
        let function = match self {
            Self::Cranelift => cranelift::compile(kernel),
            Self::Baseline => cranelift::compile_for_baseline(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Emitter(isa, vendor) => {
                crate::code::compile_one(kernel, Target::avx512_server().with_isa(isa).with_vendor(vendor))
            }
        };
        function.unwrap_or_else(|error| panic!("{self:?}: {error}"))
    }

    fn compile(self, kernel: &Kernel) -> Code {
        Code::link(&[self.function(kernel)], &[0]).unwrap()
    }
}

/// Adjacent lanes of a buffer, from a position on.
fn lanes_at(b: &mut Builder, buffer: usize, memory: Memory, position: Index) -> Address {
    Address { memory, pointer: b.index(IndexOp::Buffer(buffer)), index: Some(position), offset: 0, stride: 1 }
}

/// A kernel that writes a function of the elements of buffers 0 and 1 to buffer 2.
fn elementwise(memory: Memory, function: impl Fn(&mut Builder, Value, Value) -> Value) -> Kernel {
    let mut b = Builder::new();
    let position = b.begin_for_lanes();
    let [x, y, result] = [0, 1, 2].map(|buffer| lanes_at(&mut b, buffer, memory, position));
    let [x, y] = [x, y].map(|address| b.load(address, None));
    let value = function(&mut b, x, y);
    b.store(result, value, None);
    let [begin, end] = [IndexOp::Begin, IndexOp::End].map(|op| b.index(op));
    b.end_for_lanes(position, begin, end);
    b.finish(1 << 16)
}

/// Runs an [`elementwise`] kernel of elements of type `T`.
fn apply<T: Copy>(code: &Code, kernel: usize, x: &[T], y: &[T]) -> Vec<T> {
    assert_eq!(x.len(), y.len());
    let mut result = x.to_vec();
    let buffers = [x.as_ptr().cast_mut().cast(), y.as_ptr().cast_mut().cast(), result.as_mut_ptr().cast()];
    // SAFETY: the kernel reads so many elements of the first two buffers, and writes as many to the third.
    unsafe { code.entry(kernel)(buffers.as_ptr(), 0, x.len() as i64) };
    result
}

/// Compiles a batch for an instruction set, on this thread.
fn compile_batch(kernels: &[&Kernel], isa: Isa) -> crate::Result<Code> {
    Code::compile(kernels, pjrt_cpu_kernels_base::Context { isa, ..Default::default() })
}
