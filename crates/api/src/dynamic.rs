//! Programs whose shapes are known only at the call. Each list of argument shapes gets a static executable.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pjrt_cpu_ffi::UserData;
use pjrt_cpu_ir::{Module, Sharding, ensure};
use pjrt_cpu_kernels::array::StridedCopy;
use pjrt_cpu_stablehlo::{Declared, Signature};

use crate::executable::Body;
use crate::{Argument, Array, Backend, Cancellation, Error, ErrorKind, Executable, Port, Program, Result, Shape};

/// Each executable has its own copy of the constants. Together they may take this much, or that of the two latest.
const KEPT_BYTES: usize = 512 << 20;

/// It is compiled once, by the first of the threads that want it.
type Slot = Arc<OnceLock<Result<Arc<Executable>>>>;

/// The executables of a dynamic program, the last used last.
#[derive(Default)]
pub(crate) struct Specializations(Mutex<Vec<(Vec<Shape>, Slot)>>);

impl Specializations {
    fn lock(&self) -> MutexGuard<'_, Vec<(Vec<Shape>, Slot)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slot(&self, shapes: &[Shape]) -> Slot {
        let mut all = self.lock();
        let known = all.iter().rposition(|(own, _)| own == shapes).map(|position| all.remove(position));
        let entry = known.unwrap_or_else(|| (shapes.to_vec(), Slot::default()));
        let slot = entry.1.clone();
        all.push(entry);
        slot
    }

    /// Forgets the failures, and the executables that have gone unused for longest.
    fn trim(&self, most: usize) {
        let mut all = self.lock();
        all.retain(|(_, slot)| !matches!(slot.get(), Some(Err(_))));
        let (mut kept, mut bytes) = (0, 0);
        for (_, slot) in all.iter().rev().take(most) {
            let stats = slot.get().into_iter().flatten().map(|executable| executable.memory_stats());
            bytes += stats.map(|stats| stats.constant_bytes + stats.code_bytes).sum::<usize>();
            kept += usize::from(kept < 2 || bytes <= KEPT_BYTES);
        }
        let forgotten = all.len() - kept;
        all.drain(..forgotten);
    }
}

/// The signature of a program that needs specializations, given what has come of reading it as it stands.
pub(crate) fn dynamic_signature(program: &Program, read: &Result<Module>) -> Option<Signature> {
    let has_open_parameters = |own: &Signature| own.parameters.iter().any(|own| !own.dynamic_axes.is_empty());
    match read {
        _ if program.argument_shapes.is_some() => None,
        Ok(module) if module.results.iter().any(|port| port.size_of_axis.is_some()) => program.signature().ok(),
        Err(error) if error.kind() == ErrorKind::Unimplemented => program.signature().ok().filter(has_open_parameters),
        _ => None,
    }
}

impl Executable {
    pub(crate) fn dynamic(backend: &Backend, program: Program, signature: Signature) -> Result<Self> {
        if program.grid().count() > 1 {
            return Err(Error::unimplemented("a program for several devices needs the shapes of its arguments"));
        }
        let port = |Declared { shape, dynamic_axes }| Port { dynamic_axes, ..Port::new(shape, Sharding::Replicated) };
        Ok(Self {
            backend: backend.clone(),
            program,
            name: signature.name,
            parameters: signature.parameters.into_iter().map(port).collect(),
            results: signature.results.into_iter().map(port).collect(),
            body: Body::Dynamic(Specializations::default()),
            devices: vec![0],
            signature: 0,
        })
    }

    /// Whether any of its parameters or results has [dynamic axes](Port::dynamic_axes).
    pub fn is_dynamic(&self) -> bool {
        matches!(self.body, Body::Dynamic(_))
    }

    /// The executable that a dynamic one uses for arguments of these shapes. It is compiled now, unless it is kept.
    ///
    /// A result with bounded axes has the sizes of the bounds there, and each true size follows it as a result.
    pub fn specialize(&self, arguments: &[Shape]) -> Result<Arc<Executable>> {
        let Body::Dynamic(specializations) = &self.body else {
            return Err(Error::invalid(format!("{} has static shapes already", self.name)));
        };
        let (slot, mut is_new) = (specializations.slot(arguments), false);
        let outcome = slot.get_or_init(|| {
            is_new = true;
            self.backend.compile(self.program.clone().with_argument_shapes(arguments)).map(Arc::new)
        });
        if is_new {
            specializations.trim(self.backend.options().kept_specializations);
        }
        outcome.clone()
    }

    pub(crate) fn specialize_for(&self, arguments: &[Argument]) -> Result<Arc<Executable>> {
        let expected = self.parameters.len();
        ensure!(arguments.len() == expected, "{} takes {expected} arguments, but got {}", self.name, arguments.len());
        let shape = |(index, (argument, port)): (usize, (&Argument, &Port))| {
            argument.shape_for(port).map_err(|error| error.context(format_args!("argument {index} of {}", self.name)))
        };
        self.specialize(&arguments.iter().zip(&self.parameters).enumerate().map(shape).collect::<Result<Vec<_>>>()?)
    }

    /// # Safety
    ///
    /// As for [`Executable::run_with`].
    pub(crate) unsafe fn run_dynamic(
        &self,
        arguments: &mut [Argument],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Array>> {
        let executable = self.specialize_for(arguments)?;
        // SAFETY: the caller's promise.
        let arrays = unsafe { executable.run_with_cancellation(arguments, user_data, cancellation) }?;
        let mut results: Vec<(Array, Shape)> = Vec::with_capacity(self.results.len());
        for (array, port) in arrays.into_iter().zip(executable.results()) {
            match (port.size_of_axis, results.last_mut()) {
                (Some(axis), Some((padded, shape))) => {
                    let size = usize::try_from(array.as_slice::<i32>()?[0]).unwrap_or(0);
                    shape.dims[axis] = size.min(padded.shape().dims[axis]);
                }
                _ => results.push((array, port.shape.clone())),
            }
        }
        results.into_iter().map(|(padded, shape)| self.without_padding(padded, shape)).collect()
    }

    fn without_padding(&self, padded: Array, shape: Shape) -> Result<Array> {
        if *padded.shape() == shape {
            return Ok(padded);
        }
        let size = shape.element.size();
        let strides: Vec<isize> = padded.shape().strides().iter().map(|stride| (stride * size) as isize).collect();
        let copy = StridedCopy::new(&shape.dims, &strides, size).map_err(|error| Error::internal(error.to_string()))?;
        Array::filled_by(shape, |bytes| copy.run(self.backend.context(), &padded.bytes()[..copy.source_len()], bytes))
    }
}
