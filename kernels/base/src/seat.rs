//! Wakes helpers, and keeps each on a CPU of its own.
//!
//! Linux often wakes a thread on its waker's CPU, above all in virtual machines, and can leave two busy threads
//! there for a second while other CPUs idle. So a helper that would share a CPU has it taken out of its affinity
//! mask, and puts it back once it runs elsewhere. No thread stays pinned.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{JoinHandle, Thread};

const NO_CPU: usize = usize::MAX;

/// What the other workers know of one.
#[repr(align(128))]
pub(crate) struct Seat {
    /// Whether it is watching for jobs or about to.
    pub awake: AtomicBool,
    /// Where it last ran, unless it has been sent away since.
    cpu: AtomicUsize,
    is_confined: AtomicBool,
    /// Its own affinity, while it is confined to less.
    affinity: Mutex<Option<system::Affinity>>,
    thread: OnceLock<(Thread, system::Id)>,
}

impl Seat {
    pub fn new(worker: usize) -> Seat {
        Seat {
            awake: AtomicBool::new(worker == 0),
            cpu: AtomicUsize::new(NO_CPU),
            is_confined: AtomicBool::new(false),
            affinity: Mutex::new(None),
            thread: OnceLock::new(),
        }
    }

    /// Names the helper, which must not be joined while anything else uses the seat.
    pub fn assign(&self, helper: &JoinHandle<()>) {
        self.thread.get_or_init(|| (helper.thread().clone(), system::id(helper)));
    }

    /// For the seat's own thread.
    pub fn publish_cpu(&self) {
        let cpu = system::current_cpu().unwrap_or(NO_CPU);
        // An unchanged line stays in the caches of those who read it.
        if self.cpu.load(Relaxed) != cpu {
            self.cpu.store(cpu, Relaxed);
        }
    }

    /// Gets the helper running, and not behind one of the `busy` workers.
    pub fn call(&self, busy: [&Seat; 2]) {
        let was_asleep = !self.awake.load(SeqCst) && !self.awake.swap(true, SeqCst);
        if was_asleep || busy.iter().any(|other| self.shares_cpu_with(other)) {
            self.confine(busy.into_iter());
        }
        if let Some((thread, _)) = self.thread.get().filter(|_| was_asleep) {
            thread.unpark();
        }
    }

    /// For the seat's own thread: leaves a CPU that one of `others` is on, and takes back its affinity.
    pub fn settle(&self, others: &[Seat]) {
        let busy = || others.iter().filter(|other| other.awake.load(Relaxed));
        self.publish_cpu();
        if busy().any(|other| self.shares_cpu_with(other)) {
            self.confine(busy());
            self.publish_cpu();
        }
        if self.is_confined.load(Relaxed)
            && let (Ok(mut affinity), Some(&(_, id))) = (self.affinity.try_lock(), self.thread.get())
        {
            affinity.take().inspect(|affinity| affinity.apply(id));
            self.is_confined.store(false, Relaxed);
        }
    }

    fn shares_cpu_with(&self, other: &Seat) -> bool {
        let cpu = self.cpu.load(Relaxed);
        cpu != NO_CPU && cpu == other.cpu.load(Relaxed)
    }

    fn confine<'a>(&self, busy: impl Iterator<Item = &'a Seat>) {
        let (Ok(mut saved), Some(&(_, id))) = (self.affinity.try_lock(), self.thread.get()) else { return };
        let Some(own) = saved.or_else(|| system::Affinity::of(id)) else { return };
        if let Some(rest) = own.without(busy.map(|seat| seat.cpu.load(Relaxed))) {
            self.cpu.store(NO_CPU, Relaxed);
            *saved = Some(own);
            self.is_confined.store(true, Relaxed);
            rest.apply(id);
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::thread::JoinHandleExt;
    use std::thread::JoinHandle;

    /// A `pthread_t`.
    pub type Id = usize;

    pub fn id(helper: &JoinHandle<()>) -> Id {
        helper.as_pthread_t() as Id
    }

    pub fn current_cpu() -> Option<usize> {
        // SAFETY: the call has no requirements.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// A bit for each CPU, as in a `cpu_set_t`.
    #[derive(Clone, Copy)]
    pub struct Affinity([u64; 16]);

    impl Affinity {
        pub fn of(thread: Id) -> Option<Affinity> {
            let mut bits = [0; 16];
            // SAFETY: the thread has not been joined, and the size is that of `bits`.
            let status =
                unsafe { libc::pthread_getaffinity_np(thread as _, size_of_val(&bits), bits.as_mut_ptr().cast()) };
            (status == 0).then_some(Affinity(bits))
        }

        /// `None` if no CPU is left.
        pub fn without(mut self, cpus: impl Iterator<Item = usize>) -> Option<Affinity> {
            for cpu in cpus {
                self.0.get_mut(cpu / 64).into_iter().for_each(|bits| *bits &= !(1 << (cpu % 64)));
            }
            (self.0 != [0; 16]).then_some(self)
        }

        /// A refusal costs only speed.
        pub fn apply(&self, thread: Id) {
            // SAFETY: as in `of`.
            unsafe { libc::pthread_setaffinity_np(thread as _, size_of_val(&self.0), self.0.as_ptr().cast()) };
        }
    }
}

/// Other systems place threads as they see fit.
#[cfg(not(target_os = "linux"))]
mod system {
    #[derive(Clone, Copy)]
    pub struct Id;

    pub fn id(_: &std::thread::JoinHandle<()>) -> Id {
        Id
    }

    pub fn current_cpu() -> Option<usize> {
        None
    }

    #[derive(Clone, Copy)]
    pub enum Affinity {}

    impl Affinity {
        pub fn of(_: Id) -> Option<Affinity> {
            None
        }

        pub fn without(self, _: impl Iterator<Item = usize>) -> Option<Affinity> {
            match self {}
        }

        pub fn apply(&self, _: Id) {
            match *self {}
        }
    }
}
