//! Running an executable: checking arguments, and finding memory for results.

use std::sync::Arc;

use pjrt_cpu_ffi::{Host, UserData};
use pjrt_cpu_ir::ensure;
use pjrt_cpu_runtime::Memory;
use smallvec::SmallVec;

use crate::argument::{Claim, Data, is_aligned};
use crate::{Argument, Array, Cancellation, Error, ErrorKind, Executable, Output, Placement, Port, Result, Shape};

/// Long enough that most runs allocate only their results.
type List<T> = SmallVec<[T; 8]>;

impl Executable {
    /// Runs the program, and gives its results in new arrays.
    pub fn run<'a>(&self, arguments: impl IntoIterator<Item: Into<Argument<'a>>>) -> Result<Vec<Array>> {
        let mut arguments: List<Argument> = arguments.into_iter().map(Into::into).collect();
        // SAFETY: there is no user data.
        unsafe { self.run_with(&mut arguments, &UserData::new()) }
    }

    /// As [`Executable::run`], which another thread may stop. A cancelled run has used up its donated arguments.
    pub fn run_cancellable<'a>(
        &self,
        arguments: impl IntoIterator<Item: Into<Argument<'a>>>,
        cancellation: &Cancellation,
    ) -> Result<Vec<Array>> {
        let mut arguments: List<Argument> = arguments.into_iter().map(Into::into).collect();
        // SAFETY: there is no user data.
        unsafe { self.run_with_cancellation(&mut arguments, &UserData::new(), Some(cancellation)) }
    }

    /// As [`Executable::run`], with a host for the program's `infeed`, `outfeed`, `send` and `recv`.
    pub fn run_with_host<'a>(
        &self,
        arguments: impl IntoIterator<Item: Into<Argument<'a>>>,
        host: Arc<dyn Host>,
    ) -> Result<Vec<Array>> {
        let (mut arguments, mut user_data): (List<Argument>, _) =
            (arguments.into_iter().map(Into::into).collect(), UserData::new());
        user_data.set_host(host);
        // SAFETY: the user data has no values.
        unsafe { self.run_with(&mut arguments, &user_data) }
    }

    /// Runs the program, and writes its results into the caller's memory.
    ///
    /// An output that the program also uses as working memory is written through a copy, unless it is aligned to 64
    /// bytes. So is one that is not aligned for the program's widest element type.
    pub fn run_into<'a>(
        &self,
        arguments: impl IntoIterator<Item: Into<Argument<'a>>>,
        outputs: impl IntoIterator<Item: Into<Output<'a>>>,
    ) -> Result<()> {
        let arguments: List<Argument> = arguments.into_iter().map(Into::into).collect();
        self.write_outputs(&arguments, outputs.into_iter().map(Into::into).collect())
    }

    fn write_outputs(&self, arguments: &[Argument], outputs: List<Output>) -> Result<()> {
        if self.is_dynamic() {
            return self.specialize_for(arguments)?.write_outputs(arguments, outputs);
        }
        let (code, mut copies) = (self.code()?, Vec::new());
        let inputs = self.input_addresses(arguments, self.device_count(), &mut copies)?;
        let expected = self.results().len() * self.device_count();
        ensure!(outputs.len() == expected, "{} has {expected} results, but got {} outputs", self.name(), outputs.len());
        let (mut addresses, mut detours) = (List::new(), Vec::new());
        for (index, (output, shape)) in outputs.into_iter().zip(self.shapes(self.results())).enumerate() {
            let bytes = output.checked_bytes(shape).map_err(|error| error.context(format!("output {index}")))?;
            if bytes.as_ptr().addr().is_multiple_of(code.result_alignment(index % self.code_ports(code).1)) {
                addresses.push(bytes.as_mut_ptr());
            } else {
                let aligned = Memory::new(bytes.len())?;
                addresses.push(aligned.address());
                detours.push((bytes, aligned));
            }
        }
        // SAFETY: every address was checked for size and alignment, and the outputs are exclusive borrows.
        unsafe { self.run_code(self.everywhere(), &inputs, &addresses, &UserData::new(), None) }?;
        detours.into_iter().for_each(|(bytes, aligned)| bytes.copy_from_slice(&aligned));
        Ok(())
    }

    /// As [`Executable::run`], with data for FFI handlers.
    ///
    /// If the arguments are wrong or memory runs out, they stay intact and [`Argument::into_array`] gives them back.
    ///
    /// # Safety
    ///
    /// The user data is what the program's handlers expect under its type ids, and is alive.
    pub unsafe fn run_with(&self, arguments: &mut [Argument], user_data: &UserData) -> Result<Vec<Array>> {
        // SAFETY: the caller's promise.
        unsafe { self.run_with_cancellation(arguments, user_data, None) }
    }

    /// As [`Executable::run_with`] and [`Executable::run_cancellable`] together.
    ///
    /// # Safety
    ///
    /// As for [`Executable::run_with`].
    pub unsafe fn run_with_cancellation(
        &self,
        arguments: &mut [Argument],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Array>> {
        // SAFETY: the caller's promise.
        unsafe { self.run_placed(self.everywhere(), arguments, user_data, cancellation) }
    }

    /// As [`Executable::run_with_cancellation`], on those of its devices that are in this process.
    ///
    /// # Safety
    ///
    /// As for [`Executable::run_with`]. With a network, the arguments own their memory.
    #[doc(hidden)]
    pub unsafe fn run_placed(
        &self,
        placement: Placement,
        arguments: &mut [Argument],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<Vec<Array>> {
        if self.is_dynamic() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_dynamic(arguments, user_data, cancellation) };
        }
        let (code, mut copies, devices) = (self.code()?, Vec::new(), placement.devices.len());
        let inputs = self.input_addresses(arguments, devices, &mut copies)?;
        let mut results = Vec::with_capacity(self.results().len() * devices);
        let mut reused = List::new();
        let (taken, given) = self.code_ports(code);
        for (place, shape) in self.shapes(self.results()).take(self.results().len() * devices).enumerate() {
            let (run, index) = if place < given { (0, place) } else { (place / given, place % given) };
            // A donor may have a narrower type than the result, and lie in a client's memory.
            let is_aligned = |&donor: &usize| inputs[donor].addr().is_multiple_of(code.result_alignment(index));
            let donor = code.donor(index).map(|donor| run * taken + donor).filter(is_aligned);
            let donated = donor.and_then(|donor| Some((donor, exclusive(&mut arguments[donor], inputs[donor])?)));
            results.push(match donated {
                Some((donor, array)) => {
                    reused.push(donor);
                    array.with_shape(shape.clone())?
                }
                None => self.allocate(shape)?,
            });
        }
        let outputs: List<*mut u8> = results.iter().map(Array::address).collect();
        // SAFETY: the inputs were checked. Each result is new, or is its donor's memory, which nothing else can see.
        let outcome = unsafe { self.run_code(placement, &inputs, &outputs, user_data, cancellation) };
        if outcome.is_err() && placement.network.is_some() {
            // Another process may yet read or write them.
            let taken: Vec<Data> = arguments.iter_mut().map(|own| std::mem::replace(&mut own.0, Data::Spent)).collect();
            std::mem::forget((taken, copies, std::mem::take(&mut results)));
        }
        if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceExhausted) {
            reused.iter().for_each(|&donor| arguments[donor].0 = Data::Spent);
        }
        outcome.map(|()| results)
    }

    /// How many arguments and results its code has: those of one device, or of all if they are merged.
    fn code_ports(&self, code: &pjrt_cpu_runtime::Program) -> (usize, usize) {
        let devices = if code.devices() == 1 { self.device_count() } else { 1 };
        (self.parameters().len() * devices, self.results().len() * devices)
    }

    fn everywhere(&self) -> Placement<'_> {
        Placement { devices: &self.devices, network: None }
    }

    /// # Safety
    ///
    /// As for [`pjrt_cpu_runtime::Program::run_on`].
    #[inline]
    unsafe fn run_code(
        &self,
        placement: Placement,
        inputs: &[*const u8],
        outputs: &[*mut u8],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<()> {
        let code = self.code()?;
        // SAFETY: the caller's promise.
        unsafe {
            if code.devices() == 1 {
                return code.run(inputs, outputs, user_data, cancellation);
            }
            let user_data = user_data.in_grid(self.program().replicas(), self.program().partitions());
            code.run_on(placement, inputs, outputs, &user_data, cancellation)
        }
    }

    /// Checks arrays of these shapes as a run would check their [flat](Argument::flat) forms.
    #[doc(hidden)]
    pub fn check_flat_arguments<'a>(&self, given: impl Iterator<Item = &'a Shape>) -> Result<()> {
        for (index, (given, expected)) in given.zip(self.shapes(self.parameters())).enumerate() {
            let claim = Claim { element: given.element, dims: None };
            claim.check(given.bytes(), expected).map_err(|error| self.blame(index, error))?;
        }
        Ok(())
    }

    /// The shapes of these ports on every device in turn.
    fn shapes<'a>(&self, ports: &'a [Port]) -> impl Iterator<Item = &'a Shape> + use<'a> {
        (0..self.device_count()).flat_map(move |_| ports.iter().map(|port| &port.shape))
    }

    /// Checks the arguments. Those that are not aligned go into `copies`.
    fn input_addresses(
        &self,
        arguments: &[Argument],
        devices: usize,
        copies: &mut Vec<Memory>,
    ) -> Result<List<*const u8>> {
        let expected = self.parameters().len() * devices;
        ensure!(arguments.len() == expected, "{} takes {expected} arguments, but got {}", self.name(), arguments.len());
        let mut addresses = List::with_capacity(expected);
        for (index, (argument, shape)) in arguments.iter().zip(self.shapes(self.parameters())).enumerate() {
            let bytes = argument.checked_bytes(shape).map_err(|error| self.blame(index, error))?;
            if is_aligned(bytes, shape) {
                addresses.push(bytes.as_ptr());
            } else {
                let copy = Memory::copy_of(bytes)?;
                addresses.push(copy.address().cast_const());
                copies.push(copy);
            }
        }
        Ok(addresses)
    }

    fn blame(&self, index: usize, error: Error) -> Error {
        let (device, position) = (index / self.parameters().len(), index % self.parameters().len());
        match self.device_count() {
            1 => error.context(format_args!("argument {position} of {}", self.name())),
            _ => error.context(format_args!("argument {position} of {} on its device {device}", self.name())),
        }
    }

    fn allocate(&self, shape: &Shape) -> Result<Array> {
        let allocate = if self.backend.options().guard_pages { Memory::guarded } else { Memory::new };
        Ok(Array::from_memory(shape.clone(), allocate(shape.bytes())?))
    }
}

/// The argument's array, if a result may take over its memory and the run reads it there rather than in a copy.
fn exclusive<'a>(argument: &'a mut Argument, read_at: *const u8) -> Option<&'a Array> {
    let Data::Owned { array, .. } = &mut argument.0 else { return None };
    (array.is_exclusive() && array.address().cast_const() == read_at).then_some(array)
}
