//! The grain of a task: when work is worth a thread, and how to cut it.

use crate::Target;

/// Shorter tasks balance the load better, but claiming one and warming its cache take a larger share of the time.
const TASK_CYCLES: u64 = 16_000;
/// A task that moves no data needs only repay its job.
const DENSE_TASK_CYCLES: u64 = 4_500;
/// More tasks than threads let the others make up for one that starts late or is slowed down.
const TASKS_PER_THREAD: usize = 8;

impl Target {
    /// The least work that is worth a task of its own, in cycles. It does not depend on the number of threads.
    pub const fn task_cycles(self) -> u64 {
        TASK_CYCLES
    }

    /// What it costs to bring other threads into a job and to wait for them, beyond their work.
    pub const fn job_cycles(self) -> u64 {
        4 * self.handover_cycles
    }

    /// How many items of so many cycles each are worth a task, whatever the number of threads. A power of two.
    pub const fn task_items(self, cycles_each: usize) -> usize {
        (self.task_cycles() as usize).div_ceil(if cycles_each == 0 { 1 } else { cycles_each }).next_power_of_two()
    }

    /// How many bytes of a plain copy are worth a task, whatever the number of threads. A power of two.
    pub const fn task_bytes(self) -> usize {
        self.task_items(1) * self.copied_bytes_per_cycle() as usize
    }

    /// Whether work of so many cycles is finished sooner if other threads take part.
    pub const fn is_worth_threads(self, cycles: u64) -> bool {
        self.threads > 1 && cycles >= 2 * self.task_cycles()
    }

    /// Into how many tasks to cut work of so many cycles. Beyond the number of threads it is a multiple of that.
    pub fn task_count(self, cycles: u64) -> usize {
        if !self.is_worth_threads(cycles) {
            return 1;
        }
        let worthwhile = usize::try_from(cycles / self.task_cycles()).unwrap_or(usize::MAX);
        let tasks = worthwhile.min(self.threads.saturating_mul(TASKS_PER_THREAD));
        if tasks > self.threads { tasks - tasks % self.threads } else { tasks }
    }

    /// How many of `items`, which take `cycles` in all, make one task.
    ///
    /// The answer is a multiple of `alignment` unless it is all of them, and is never zero.
    pub fn task_size(self, items: usize, alignment: usize, cycles: u64) -> usize {
        share_of(items, alignment, self.task_count(cycles))
    }

    /// As [`Target::task_size`], for work on so many bytes. If they are few beside its cycles, there are no caches to
    /// warm, and a thread needs only enough to repay the job.
    pub fn task_size_on(self, bytes: usize, items: usize, alignment: usize, cycles: u64) -> usize {
        let shared = cycles.saturating_sub(2 * self.copy_cycles(bytes));
        let dense = (shared / self.dense_task_cycles()).min(self.threads as u64) as usize;
        share_of(items, alignment, self.task_count(cycles).max(dense))
    }

    /// The least work that is worth a thread if it moves no data.
    pub const fn dense_task_cycles(self) -> u64 {
        DENSE_TASK_CYCLES
    }
}

fn share_of(items: usize, alignment: usize, tasks: usize) -> usize {
    if tasks == 1 { items.max(1) } else { items.div_ceil(tasks).next_multiple_of(alignment.max(1)).max(1) }
}
