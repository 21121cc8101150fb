//! A compiled program.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use pjrt_cpu_ffi::{Environment, UserData};
use pjrt_cpu_ir::{Error, ErrorKind, Result, ensure};
use pjrt_cpu_jit::{Code, Entry};
use pjrt_cpu_kernels::base::{Context, FloatMode, Isa, Threads};
use pjrt_cpu_schedule::{Action, Estimate, Function, Plan};
use smallvec::SmallVec;

use crate::cancellation::NEVER;
use crate::devices::{Placement, Stop, Stops, Team};
use crate::error::from_panic;
use crate::executor::{Frame, Shared, copy_bytes};
use crate::library::{Routine, Routines};
use crate::profile::{self, Timers};
use crate::{Cancellation, Memory, Profile};

/// An arena up to this size lives on the stack.
const STACK_ARENA_BYTES: usize = 4096;

/// How a program is compiled and run.
#[derive(Clone, Debug)]
pub struct Options {
    /// The widest instruction set to use.
    pub isa: Isa,
    /// The threads that compiling and large thunks are split over.
    pub threads: Arc<Threads>,
    /// Whether subnormal operands and results become zero.
    pub flush_to_zero: bool,
    /// For tests: whether each temporary array ends at a page that faults when touched.
    pub guard_pages: bool,
    /// Where to record the time of compiling and of each thunk.
    pub profile: Option<Arc<Profile>>,
    /// What profiles call the program.
    pub name: String,
    /// Whether independent thunks may run at the same time.
    pub has_streams: bool,
    /// How many devices run the program. With several, its last parameter is the device's number, which a run supplies.
    pub devices: usize,
    /// Whether they should compute while their messages to other processes are under way.
    pub overlaps_exchanges: bool,
}

impl Default for Options {
    /// The best instruction set, on the calling thread alone.
    fn default() -> Self {
        let threads = Arc::new(Threads::new(1));
        Self {
            isa: Isa::best(),
            threads,
            flush_to_zero: false,
            guard_pages: false,
            profile: None,
            name: String::new(),
            has_streams: true,
            devices: 1,
            overlaps_exchanges: false,
        }
    }
}

impl Options {
    /// What kernels may use.
    pub fn context(&self) -> Context<'_> {
        Context { isa: self.isa, threads: &self.threads }
    }

    /// Does some work, under this name in the profile.
    pub fn time<R>(&self, name: &str, pass: impl FnOnce() -> R) -> R {
        match &self.profile {
            Some(profile) => profile.time(name, pass),
            None => pass(),
        }
    }
}

/// The memory that a program needs, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// All arguments.
    pub argument_bytes: usize,
    /// All results.
    pub result_bytes: usize,
    /// The results that take the memory of a donated argument.
    pub alias_bytes: usize,
    /// The arena of one run.
    pub temporary_bytes: usize,
    /// The constants, which all runs share.
    pub constant_bytes: usize,
    /// The machine code.
    pub code_bytes: usize,
}

/// What can be told about a program's runs before they start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    /// A rough count of the cycles that one takes.
    pub cycles: u64,
    /// Whether it has loops or branches, so that one run tells little about the next.
    pub is_variable: bool,
    /// Whether it calls foreign handlers or has side effects, so that it cannot be run twice for once.
    pub has_effects: bool,
    /// Whether it calls handlers that rely on the thread and the moment of the client's call.
    pub needs_caller: bool,
    /// Whether its devices exchange anything.
    pub communicates: bool,
}

/// A computation that is ready to run, on many threads at once and from within its own handlers.
pub struct Program {
    pub(crate) main: Function,
    pub(crate) stops: Stops,
    entries: Vec<Entry>,
    /// Owns what `entries` point to.
    code: Code,
    routines: Vec<Box<dyn Routine>>,
    constants: Memory,
    argument_sizes: Vec<usize>,
    result_sizes: Vec<usize>,
    donors: Vec<Option<usize>>,
    result_alignments: Vec<usize>,
    options: Options,
    outlook: Outlook,
    /// Tells it from other programs in a profile.
    serial: u64,
}

impl Program {
    /// A program that follows a plan.
    ///
    /// # Safety
    /// The plan is that of a verified computation, and was made with these routines and with the kernels of this code.
    /// The routines' comparators are those of their regions.
    pub unsafe fn new(plan: Plan<'_>, code: Code, routines: Routines<'_>, options: Options) -> Result<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let Plan { main, mut argument_sizes, result_sizes, result_alignments, donors, .. } = plan;
        if options.devices > 1 {
            ensure!(argument_sizes.pop() == Some(size_of::<u32>()), "the program does not take its device's number");
        }
        let mut constants = Memory::new(plan.constant_bytes)?;
        plan.constants.iter().try_for_each(|constant| routines.store(constant, &mut constants[constant.offset..]))?;
        let has = |is_of_kind: &dyn Fn(&Action) -> bool| main.thunks.iter().any(|thunk| thunk.has(is_of_kind));

        let outlook = Outlook {
            cycles: Estimate::of(&main.thunks).span.saturating_mul(options.devices as u64),
            is_variable: has(&|action| action.is_loop() || matches!(action, Action::Case { .. })),
            has_effects: has(&|action| matches!(action, Action::Library(call) if call.is_ordered && !call.is_exchange)),
            needs_caller: routines.stops.iter().any(|stop| matches!(stop, Some(Stop::Caller))),
            communicates: routines.stops.iter().any(|stop| matches!(stop, Some(Stop::Exchange(_)))),
        };
        Ok(Self {
            stops: if options.devices > 1 { Stops::new(&main.thunks, routines.stops) } else { Stops::default() },
            outlook,
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            main,
            entries: (0..plan.kernel_count).map(|kernel| code.entry(kernel)).collect(),
            code,
            routines: routines.prepared,
            constants,
            argument_sizes,
            result_sizes,
            result_alignments,
            donors,
            options,
        })
    }

    /// What its runs will be like.
    pub fn outlook(&self) -> Outlook {
        self.outlook
    }

    /// The donated parameter whose memory this result is planned to take.
    pub fn donor(&self, result: usize) -> Option<usize> {
        self.donors.get(result).copied().flatten()
    }

    /// What a result's address must be a multiple of. Temporaries of other types may live in it.
    pub fn result_alignment(&self, result: usize) -> usize {
        self.result_alignments[result]
    }

    /// Runs the program on the calling thread, with help from the others.
    ///
    /// A result with a [donor](Self::donor) is computed in place if it has that argument's address. Given other memory,
    /// it leaves the argument intact. After an [`ErrorKind::ResourceExhausted`] all arguments are intact.
    ///
    /// # Safety
    /// Each pointer is not null, is aligned for its element type, and has its array's size in initialized bytes. A result
    /// also has its [alignment](Self::result_alignment). Nothing else writes the arguments or uses the results
    /// during the call. A result overlaps no other array, except that it may be exactly its donor.
    pub unsafe fn run(
        &self,
        arguments: &[*const u8],
        results: &[*mut u8],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<()> {
        ensure!(self.options.devices == 1, "the program is for {} devices", self.options.devices);
        self.supervise(1, arguments, results, user_data, cancellation, |shared| {
            with_arena(self.main.arena_bytes, |arena| {
                // SAFETY: the caller's promise, and the arena has the planned size.
                Frame::with(&self.main, shared, arena, |frame| unsafe {
                    self.bind(frame, arguments.iter().copied(), arguments, results);
                    frame.run(&self.main.thunks).map_err(|error| self.note_loss(error, arguments, results))
                })
            })
        })
    }

    /// As [`Program::run`] for a program of several devices, with the arguments and results of one after another.
    ///
    /// # Safety
    /// As for [`Program::run`]. If it fails and has a network, the arguments and results must stay alive for good.
    pub unsafe fn run_on(
        &self,
        placement: Placement<'_>,
        arguments: &[*const u8],
        results: &[*mut u8],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
    ) -> Result<()> {
        let (devices, count) = (placement.devices, self.options.devices);
        let is_valid =
            count > 1 && devices.is_sorted_by(|a, b| a < b) && devices.iter().all(|&own| (own as usize) < count);
        ensure!(is_valid, "{devices:?} are not some of the program's {count} devices");
        self.supervise(devices.len(), arguments, results, user_data, cancellation, |shared| {
            // SAFETY: the caller's promise.
            unsafe { Team::run(self, shared, placement, arguments, results) }
                .map_err(|error| self.note_loss(error, arguments, results))
        })
    }

    /// How many devices run it.
    pub fn devices(&self) -> usize {
        self.options.devices
    }

    /// What every run does around its thunks.
    #[inline]
    fn supervise(
        &self,
        devices: usize,
        arguments: &[*const u8],
        results: &[*mut u8],
        user_data: &UserData,
        cancellation: Option<&Cancellation>,
        work: impl FnOnce(Shared<'_>) -> Result<()>,
    ) -> Result<()> {
        let wanted = (self.argument_sizes.len() * devices, self.result_sizes.len() * devices);
        let given = (arguments.len(), results.len());
        ensure!(wanted == given, "the program has {wanted:?} arguments and results, but {given:?} are given");
        let timers = self.timers();
        let _mode = if self.options.flush_to_zero { FloatMode::FLUSH_TO_ZERO } else { FloatMode::IEEE }.enter();
        let context = self.options.context();
        let environment = &Environment {
            user_data,
            threads: context.threads,
            device_ordinal: 0,
            device: None,
            run_id: next_run_id(),
        };
        let shared = Shared {
            entries: &self.entries,
            routines: &self.routines,
            timers: &timers,
            state: cancellation.map_or(&NEVER, Cancellation::state),
            constants: &self.constants,
            environment,
            context,
        };
        let start = shared.start_timing();
        let outcome = catch_panic(|| work(shared));
        shared.end_timing(None, start);
        // The last thunk may have been cut short.
        outcome.and_then(|()| shared.state.check())
    }

    /// The timers of its own profile, and of one that watches all programs.
    #[inline]
    fn timers(&self) -> SmallVec<[Arc<Timers>; 2]> {
        let mut timers = SmallVec::new();
        for profile in [&self.options.profile, &profile::watcher()].into_iter().flatten() {
            timers.push(profile.timers(self.serial, &self.options.name, &self.main.thunks));
        }
        timers
    }

    /// Gives a frame its parameters and results, and each result that has a donor its contents.
    ///
    /// # Safety
    /// As for [`Program::run`], with a frame of the main function. The parameters begin with the arguments.
    #[inline]
    pub(crate) unsafe fn bind(
        &self,
        frame: &Frame<'_>,
        parameters: impl Iterator<Item = *const u8>,
        arguments: &[*const u8],
        results: &[*mut u8],
    ) {
        let pointers = parameters.map(<*const u8>::cast_mut).chain(results.iter().copied());
        frame.ports(&self.main).iter().zip(pointers).for_each(|(port, pointer)| port.set(pointer));
        for ((&result, donor), &bytes) in results.iter().zip(&self.donors).zip(&self.result_sizes) {
            if let Some(argument) = donor.map(|donor| arguments[donor]).filter(|&argument| argument != result) {
                // SAFETY: a donor has its result's size, and they do not overlap unless they are the same.
                unsafe { copy_bytes(argument, result, bytes, &self.options.threads) };
            }
        }
    }

    /// Memory that runs out promises intact arguments, which a run that has overwritten one cannot give.
    #[cold]
    fn note_loss(&self, error: Error, arguments: &[*const u8], results: &[*mut u8]) -> Error {
        let is_in_place = |(at, &result): (usize, &*mut u8)| {
            let (device, place) = (at / self.donors.len(), at % self.donors.len());
            self.donors[place].is_some_and(|donor| arguments[device * self.argument_sizes.len() + donor] == result)
        };
        if error.kind() == ErrorKind::ResourceExhausted && results.iter().enumerate().any(is_in_place) {
            return Error::internal(format!("{error}, and the donated arguments are lost"));
        }
        error
    }

    /// Runs the program on copies of the arguments' bytes, and returns its results in new memory.
    pub fn call(&self, arguments: &[&[u8]]) -> Result<Vec<Memory>> {
        let sizes: Vec<usize> = arguments.iter().map(|argument| argument.len()).collect();
        ensure!(sizes == self.argument_sizes, "the arguments have sizes {sizes:?}, not {:?}", self.argument_sizes);
        let allocate = if self.options.guard_pages { Memory::guarded } else { Memory::new };
        let allocate_all = |sizes: &[usize]| sizes.iter().map(|&bytes| allocate(bytes)).collect::<Result<Vec<_>>>();
        let (mut copies, results) = (allocate_all(&sizes)?, allocate_all(&self.result_sizes)?);
        copies.iter_mut().zip(arguments).for_each(|(copy, argument)| copy.copy_from_slice(argument));
        let inputs: Vec<_> = copies.iter().map(|copy| copy.address().cast_const()).collect();
        let outputs: Vec<_> = results.iter().map(Memory::address).collect();
        // SAFETY: each array is new memory of its size.
        unsafe { self.run(&inputs, &outputs, &UserData::default(), None)? };
        Ok(results)
    }

    /// The planned sizes.
    pub fn memory_stats(&self) -> MemoryStats {
        let aliased = self.donors.iter().flatten().map(|&donor| self.argument_sizes[donor]);
        MemoryStats {
            argument_bytes: self.argument_sizes.iter().copied().fold(0, usize::saturating_add),
            result_bytes: self.result_sizes.iter().copied().fold(0, usize::saturating_add),
            alias_bytes: aliased.fold(0, usize::saturating_add),
            temporary_bytes: self.main.arena_bytes,
            constant_bytes: self.constants.len(),
            code_bytes: self.code.bytes().len(),
        }
    }

    /// The thunks in order, one a line, with the memory that each uses.
    pub fn explain(&self) -> String {
        format!("{:?}\n{}", self.memory_stats(), self.main)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("memory", &self.memory_stats()).finish_non_exhaustive()
    }
}

fn next_run_id() -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn catch_panic<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(from_panic(panic.as_ref())))
}

#[inline]
fn with_arena(bytes: usize, work: impl FnOnce(*mut u8) -> Result<()>) -> Result<()> {
    #[repr(C, align(64))]
    struct Small([u8; STACK_ARENA_BYTES]);

    if bytes > STACK_ARENA_BYTES {
        return work(Memory::new(bytes)?.address());
    }
    let mut small = MaybeUninit::<Small>::uninit();
    let arena = small.as_mut_ptr().cast::<u8>();
    // SAFETY: the bytes lie in `small`. Routines get slices of them, which must be initialized.
    unsafe { arena.write_bytes(0, bytes) };
    work(arena)
}
