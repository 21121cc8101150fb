//! Hands jobs to helpers without a system call.
//!
//! Waking a sleeping thread takes tens of microseconds, longer than many kernels. So an idle helper watches a mailbox
//! of its own, and sleeps only when nothing has come for a while. A caller claims as many idle helpers as its job has
//! seats for, and writes to them alone, so a job costs what its own workers cost. It works on the job too, takes back the
//! invitations that nobody has read, and waits for the helpers that came.
//!
//! A job that finds too few helpers idle is *listed*. Helpers that come free join it, and so do threads that wait for a
//! job of which it is a part. No job needs help to end.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use smallvec::SmallVec;

use super::job::{Job, Work};
use super::sync::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Backoff, Condvar, Mutex, fence};

/// The helpers that each thread wakes. More would delay its own work, and fewer the last helper.
const FAN_OUT: usize = 4;
/// The low bit of a letter that points to an [`Errand`] and not to a [`Job`].
const ERRAND: usize = 1;

/// Work that nobody waits for.
pub type Errand = Box<dyn FnOnce() + Send>;

#[repr(align(128))]
struct Padded<T>(T);

#[repr(align(128))]
struct Mailbox {
    /// Null, or the job or errand of whoever has claimed the helper.
    letter: AtomicPtr<()>,
    seat: AtomicUsize,
    /// Whether the helper is to get up from its present sleep, or else from its next.
    is_called: Mutex<bool>,
    alarm: Condvar,
}

/// A job with free seats.
struct Vacancy {
    job: *const Job<'static>,
    next_seat: usize,
}

// SAFETY: a job's work is `Sync`, and its caller takes it off the list before it ends.
unsafe impl Send for Vacancy {}

/// Changes only when the list does, so watching it costs nothing.
struct Notice {
    listed: AtomicUsize,
    /// Counts the jobs that have ever been listed.
    edition: AtomicUsize,
    is_closed: AtomicBool,
}

pub struct Board {
    mailboxes: Box<[Mailbox]>,
    /// A bit for each helper. Whoever clears it has claimed that helper.
    idle: Box<[Padded<AtomicU64>]>,
    /// Likewise. Whoever clears it wakes the helper.
    asleep: Box<[Padded<AtomicU64>]>,
    notice: Padded<Notice>,
    list: Padded<Mutex<Vec<Vacancy>>>,
}

fn bit(helper: usize) -> u64 {
    1 << (helper % 64)
}

/// The helpers whose bits are set in one word.
fn members(word: usize, bits: u64) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(move |rest| 64 * word + rest.trailing_zeros() as usize)
}

/// Clears up to `most` of the lowest bits that are set in a word and in `allowed`, and returns those.
fn take_bits(word: &AtomicU64, allowed: u64, most: usize) -> u64 {
    let mut bits = word.load(Relaxed);
    loop {
        let wanted = members(0, bits & allowed).take(most).map(bit).sum::<u64>();
        if wanted == 0 {
            return 0;
        }
        match word.compare_exchange(bits, bits & !wanted, AcqRel, Relaxed) {
            Ok(_) => return wanted,
            Err(changed) => bits = changed,
        }
    }
}

impl Board {
    /// A board for so many helpers, none of which is there yet.
    pub fn new(helpers: usize) -> Self {
        let mailbox = |_| Mailbox {
            letter: AtomicPtr::new(null_mut()),
            seat: AtomicUsize::new(0),
            is_called: Mutex::new(false),
            alarm: Condvar::new(),
        };
        let words = || (0..helpers.div_ceil(64)).map(|_| Padded(AtomicU64::new(0))).collect();
        let (listed, edition) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self {
            mailboxes: (0..helpers).map(mailbox).collect(),
            idle: words(),
            asleep: words(),
            notice: Padded(Notice { listed, edition, is_closed: AtomicBool::new(false) }),
            list: Padded(Mutex::new(Vec::new())),
        }
    }

    /// Lets callers claim a helper: once its thread has been started, and after each job.
    pub fn set_idle(&self, helper: usize) {
        self.idle[helper / 64].0.fetch_or(bit(helper), Release);
    }

    /// Calls `work(0)`, and `work(seat)` on each helper that comes in time. A worker's panic reaches the caller, which
    /// calls `attend` now and then while it waits for the others.
    pub fn run(&self, seats: usize, work: &Work<'_>, attend: &dyn Fn()) {
        let job = Job::new(seats, work);
        let invited = self.claim(seats - 1);
        job.admit(invited.len());
        // The lowest helpers come first, so each has the same seat in every job while no other is under way.
        for (&helper, seat) in invited.iter().zip(1..) {
            self.mailboxes[helper].seat.store(seat, Relaxed);
            self.mailboxes[helper].letter.store(job.address().cast_mut().cast(), Release);
        }
        let is_listed = invited.len() + 1 < seats;
        if is_listed {
            self.edit_list(|list| list.push(Vacancy { job: job.address(), next_seat: invited.len() + 1 }));
            self.notice.0.edition.fetch_add(1, Release);
        }
        self.wake_some();

        job.work(0);

        if is_listed {
            self.edit_list(|list| list.retain(|vacancy| vacancy.job != job.address()));
        }
        if !job.is_deserted() {
            self.recall(&job, &invited);
            let mut waiter = Waiter::new(self, job.address(), attend);
            while !job.is_deserted() {
                waiter.pause();
            }
        }
        if let Some(panic) = job.into_first_panic() {
            resume_unwind(panic);
        }
    }

    /// Gives an errand to an idle helper, or gives it back.
    pub fn try_send(&self, errand: Errand) -> Result<(), Errand> {
        let Some(&helper) = self.claim(1).first() else { return Err(errand) };
        let letter = Box::into_raw(Box::new(errand)).cast::<()>().map_addr(|address| address | ERRAND);
        self.mailboxes[helper].letter.store(letter, Release);
        self.wake_some();
        Ok(())
    }

    fn claim(&self, most: usize) -> SmallVec<[usize; 16]> {
        let mut helpers = SmallVec::new();
        for (number, word) in self.idle.iter().enumerate() {
            helpers.extend(members(number, take_bits(&word.0, u64::MAX, most - helpers.len())));
        }
        helpers
    }

    /// Takes back the invitations that have not been read.
    fn recall(&self, job: &Job<'_>, invited: &[usize]) {
        let (own, mut has_freed) = (job.address().cast_mut().cast(), false);
        for &helper in invited {
            let letter = &self.mailboxes[helper].letter;
            if letter.load(Relaxed) == own && letter.compare_exchange(own, null_mut(), Relaxed, Relaxed).is_ok() {
                self.set_idle(helper);
                // SAFETY: the helper was admitted, and never learns of it.
                unsafe { Job::leave(job) };
                has_freed = true;
            }
        }
        if has_freed {
            self.wake_some();
        }
    }

    /// Wakes a few sleepers for whom there is work. Each wakes a few more, so that none spends long in system calls.
    fn wake_some(&self) {
        // Pairs with the fence in `sleep`: the helper sees the work, or this thread sees the sleeper.
        fence(SeqCst);
        let mut left = FAN_OUT;
        for (number, (asleep, idle)) in self.asleep.iter().zip(&self.idle).enumerate() {
            if asleep.0.load(Relaxed) != 0 {
                let is_wanted = if self.has_vacancy() { u64::MAX } else { !idle.0.load(Relaxed) };
                for helper in members(number, take_bits(&asleep.0, is_wanted, left)) {
                    self.wake(helper);
                    left -= 1;
                }
            }
        }
    }

    fn wake(&self, helper: usize) {
        let mailbox = &self.mailboxes[helper];
        *mailbox.is_called.lock().unwrap_or_else(PoisonError::into_inner) = true;
        mailbox.alarm.notify_one();
    }

    fn has_vacancy(&self) -> bool {
        self.notice.0.listed.load(Relaxed) > 0
    }

    fn edit_list<R>(&self, edit: impl FnOnce(&mut Vec<Vacancy>) -> R) -> R {
        let mut list = self.list.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = list.len();
        let outcome = edit(&mut list);
        if list.len() != before {
            self.notice.0.listed.store(list.len(), Relaxed);
        }
        outcome
    }

    /// Takes a seat in the oldest listed job that suits.
    fn take_seat(&self, suits: impl Fn(&Job<'_>) -> bool) -> Option<(*const Job<'static>, usize)> {
        self.edit_list(|list| {
            // SAFETY: a listed job is alive.
            let (at, job) = list.iter().map(|own| unsafe { &*own.job }).enumerate().find(|(_, job)| suits(job))?;
            job.admit(1);
            let seat = list[at].next_seat;
            list[at].next_seat += 1;
            if seat + 1 == job.seats {
                list.remove(at);
            }
            Some((job.address(), seat))
        })
    }

    /// A helper's life, until the board is closed.
    pub fn serve(&self, helper: usize) {
        let mailbox = &self.mailboxes[helper];
        let mut backoff = Backoff::default();
        loop {
            // Read first, so that an errand that was sent before the board closed is seen.
            let is_closed = self.notice.0.is_closed.load(Acquire);
            let letter = mailbox.letter.load(Relaxed);
            if !letter.is_null() {
                self.answer(helper, letter);
            } else if is_closed {
                return;
            } else if self.has_vacancy() && take_bits(&self.idle[helper / 64].0, bit(helper), 1) != 0 {
                match self.take_seat(|_| true) {
                    // SAFETY: the helper has been admitted.
                    Some((job, seat)) => unsafe { self.visit(helper, job, seat) },
                    None => self.set_idle(helper),
                }
            } else if backoff.is_tired() {
                self.sleep(helper);
            } else {
                backoff.pause();
                continue;
            }
            backoff = Backoff::default();
        }
    }

    fn answer(&self, helper: usize, letter: *mut ()) {
        let mailbox = &self.mailboxes[helper];
        // It fails if the invitation has been recalled.
        let Ok(letter) = mailbox.letter.compare_exchange(letter, null_mut(), Acquire, Relaxed) else { return };
        if letter.addr() & ERRAND != 0 {
            // SAFETY: `try_send` gave up this box.
            let errand = unsafe { Box::from_raw(letter.map_addr(|address| address & !ERRAND).cast::<Errand>()) };
            // The panic hook has reported it, and there is no caller to tell.
            std::mem::forget(catch_unwind(AssertUnwindSafe(errand)));
            self.set_idle(helper);
        } else {
            // SAFETY: the helper was admitted with the invitation, which can no longer be recalled.
            unsafe { self.visit(helper, letter.cast(), mailbox.seat.load(Relaxed)) };
        }
    }

    /// # Safety
    /// The helper has been admitted to the job.
    unsafe fn visit(&self, helper: usize, job: *const Job<'static>, seat: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            (*job).work(seat);
            // Before it leaves, so that the caller's next job finds it.
            self.set_idle(helper);
            Job::leave(job);
        }
    }

    fn sleep(&self, helper: usize) {
        let (mailbox, asleep) = (&self.mailboxes[helper], &self.asleep[helper / 64].0);
        asleep.fetch_or(bit(helper), Relaxed);
        fence(SeqCst);
        if mailbox.letter.load(Relaxed).is_null() && !self.has_vacancy() {
            let mut is_called = mailbox.is_called.lock().unwrap_or_else(PoisonError::into_inner);
            while !std::mem::take(&mut *is_called) {
                is_called = mailbox.alarm.wait(is_called).unwrap_or_else(PoisonError::into_inner);
            }
        }
        asleep.fetch_and(!bit(helper), AcqRel);
        self.wake_some();
    }

    /// Makes the helpers return. No job is under way.
    pub fn close(&self) {
        self.notice.0.is_closed.store(true, Release);
        (0..self.mailboxes.len()).for_each(|helper| self.wake(helper));
    }
}

/// A thread that waits within a job, and meanwhile helps with the parts of that job. Other work could hold it for longer
/// than the job lasts.
pub struct Waiter<'a> {
    board: &'a Board,
    job: *const Job<'static>,
    attend: &'a dyn Fn(),
    pub backoff: Backoff,
    /// The edition of the list in which it found nothing.
    seen: usize,
}

impl<'a> Waiter<'a> {
    pub fn new(board: &'a Board, job: *const Job<'static>, attend: &'a dyn Fn()) -> Self {
        Self { board, job, attend, backoff: Backoff::default(), seen: 0 }
    }

    pub fn pause(&mut self) {
        let edition = self.board.notice.0.edition.load(Acquire);
        if edition != self.seen && self.board.has_vacancy() {
            let Some((job, seat)) = self.board.take_seat(|job| job.is_part_of(self.job)) else {
                self.seen = edition;
                return;
            };
            // SAFETY: this thread has been admitted.
            unsafe {
                (*job).work(seat);
                Job::leave(job);
            }
            self.backoff = Backoff::default();
        } else {
            self.backoff.pause();
            if self.backoff.is_tired() {
                (self.attend)();
            }
        }
    }
}
