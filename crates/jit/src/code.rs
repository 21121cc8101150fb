//! A batch of compiled kernels.

use std::sync::OnceLock;

use pjrt_cpu_kernel_ir::{Kernel, verify};
use pjrt_cpu_kernels_base::{Context, Isa, Target};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::mapping::Mapping;

/// A compiled kernel: `(buffers, begin, end)`.
///
/// The caller keeps the [`Code`] alive, and passes buffers that hold all that the kernel reads and writes.
/// On x86-64 it has System V's convention under Windows too, so its caller saves the vector registers.
#[cfg(target_arch = "x86_64")]
pub type Entry = unsafe extern "sysv64" fn(*const *mut u8, i64, i64);
/// A compiled kernel: `(buffers, begin, end)`.
///
/// The caller keeps the [`Code`] alive, and passes buffers that hold all that the kernel reads and writes.
#[cfg(not(target_arch = "x86_64"))]
pub type Entry = unsafe extern "C" fn(*const *mut u8, i64, i64);

/// Every function is placed at a multiple of this, and may align its constants and loops by it.
const ALIGNMENT: usize = 64;

/// The number of values in a batch from which waking other threads pays. Each kernel counts as so many more.
const PARALLEL_VALUES: usize = 400;
const VALUES_OF_A_KERNEL: usize = 30;

/// The code and constants of one kernel, which run at any aligned address.
pub(crate) struct Function {
    pub bytes: Vec<u8>,
    /// The offset at which it is called.
    pub entry: usize,
}

/// The machine code of some kernels, in memory that is freed with it.
#[derive(Debug)]
pub struct Code {
    mapping: Mapping,
    offsets: Vec<usize>,
}

impl Code {
    /// Compiles kernels. Equal ones share their code.
    pub fn compile(kernels: &[&Kernel], context: Context) -> Result<Code> {
        let mut numbers = FxHashMap::default();
        let mut distinct = Vec::new();
        let mut number_of = |kernel| {
            *numbers.entry(kernel).or_insert_with(|| {
                distinct.push(kernel);
                distinct.len() - 1
            })
        };
        let numbers: Vec<usize> = kernels.iter().map(|&kernel| number_of(kernel)).collect();
        Self::link(&compile_each(&distinct, context)?, &numbers)
    }

    /// Maps some functions. Each kernel has the function with its number.
    pub(crate) fn link(functions: &[Function], numbers: &[usize]) -> Result<Code> {
        let mut image = Vec::new();
        let mut entries = Vec::with_capacity(functions.len());
        for function in functions {
            image.resize(image.len().next_multiple_of(ALIGNMENT), 0);
            entries.push(image.len() + function.entry);
            image.extend_from_slice(&function.bytes);
        }
        Ok(Code { mapping: Mapping::new(&image)?, offsets: numbers.iter().map(|&number| entries[number]).collect() })
    }

    /// The function of the kernel at this place in the batch.
    ///
    /// # Panics
    /// If the batch had no such kernel.
    pub fn entry(&self, kernel: usize) -> Entry {
        let address = self.bytes()[self.offsets[kernel]..].as_ptr();
        // SAFETY: a function with this signature starts there, in executable memory.
        unsafe { std::mem::transmute::<*const u8, Entry>(address) }
    }

    /// All the machine code and its constants.
    pub fn bytes(&self) -> &[u8] {
        self.mapping.bytes()
    }
}

fn compile_each(kernels: &[&Kernel], context: Context) -> Result<Vec<Function>> {
    let target = context.target().with_isa(context.isa.or_narrower());
    if kernels.iter().map(|kernel| kernel.value_types.len() + VALUES_OF_A_KERNEL).sum::<usize>() < PARALLEL_VALUES {
        return kernels.iter().map(|kernel| compile_one(kernel, target)).collect();
    }
    let functions: Vec<_> = kernels.iter().map(|_| OnceLock::new()).collect();
    context.threads.run(kernels.len(), &|task, _| {
        functions[task].get_or_init(|| compile_one(kernels[task], target));
    });
    functions.into_iter().map(|function| function.into_inner().expect("every task has run")).collect()
}

pub(crate) fn compile_one(kernel: &Kernel, target: Target) -> Result<Function> {
    if cfg!(debug_assertions) {
        verify(kernel)?;
    }
    match target.isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 => crate::x86::compile(kernel, target),
        _ => crate::cranelift::compile(kernel),
    }
}

/// The assembly of a kernel for an instruction set, which this CPU need not have. Nothing is mapped or run.
///
/// Other architectures than x86-64 have only the portable back end, and show its code for any `isa`.
pub fn disassemble(kernel: &Kernel, isa: Isa) -> Result<String> {
    verify(kernel)?;
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 => Ok(crate::x86::listing(&crate::x86::compile(kernel, isa.into())?)),
        _ => crate::cranelift::listing(kernel),
    }
}
