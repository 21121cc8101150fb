//! Checks the pool's own source under `loom`, which tries the interleavings of its threads and the stale values that a
//! weakly ordered CPU may read. It reports data races on the cells, lost wake-ups and deadlocks.
#![allow(dead_code, reason = "the models use only a part of each file")]

#[path = "../../src/pool/board.rs"]
mod board;
#[path = "../../src/pool/job.rs"]
mod job;
#[path = "../../src/pool/streams.rs"]
mod streams;
mod sync;
#[path = "../../src/pool/tasks.rs"]
mod tasks;

use std::sync::Arc;

use board::Board;
use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex};
use pjrt_cpu_kernels_base::FloatMode;
use streams::{Run, Streams};
use tasks::Shares;

/// Plain memory, which only the protocol keeps threads from using at once.
#[derive(Default)]
struct Counter(UnsafeCell<usize>);

// SAFETY: `loom` checks each access.
unsafe impl Sync for Counter {}

impl Counter {
    fn add_one(&self) {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe { *count += 1 });
    }

    fn get(&self) -> usize {
        // SAFETY: as above.
        self.0.with(|count| unsafe { *count })
    }
}

#[derive(Default)]
struct Latch(Mutex<bool>, Condvar);

impl Latch {
    fn open(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }

    fn wait(&self) {
        let mut is_open = self.0.lock().unwrap();
        while !*is_open {
            is_open = self.1.wait(is_open).unwrap();
        }
    }
}

/// Runs `test` in each interleaving with up to so many preemptions.
fn model(helpers: usize, preemptions: usize, test: fn(&Arc<Board>)) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(move || {
        let board = Arc::new(Board::new(helpers));
        let start = |helper| {
            let own = board.clone();
            let thread = loom::thread::spawn(move || own.serve(helper));
            board.set_idle(helper);
            thread
        };
        let threads: Vec<_> = (0..helpers).map(start).collect();
        test(&board);
        board.close();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

fn run(board: &Board, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
    let shares = Shares::new(tasks, tasks);
    board.run(tasks, &|seat| shares.tasks(seat).for_each(work), &|| ());
}

fn count_once_each(board: &Board, tasks: usize) {
    let counters: Vec<_> = (0..tasks).map(|_| Counter::default()).collect();
    run(board, tasks, &|task| counters[task].add_one());
    assert!(counters.iter().all(|counter| counter.get() == 1));
}

/// A job that ends only if a helper comes.
fn need_help(board: &Board) {
    let arrival = Latch::default();
    board.run(2, &|seat| if seat == 0 { arrival.wait() } else { arrival.open() }, &|| ());
}

#[test]
fn each_task_runs_once_and_its_writes_reach_the_caller() {
    model(1, 2, |board| (0..2).for_each(|_| count_once_each(board, 2)));
}

#[test]
fn two_helpers_share_a_job() {
    model(2, 1, |board| count_once_each(board, 3));
}

#[test]
fn no_invitation_leaves_a_helper_asleep() {
    model(1, 3, |board| (0..2).for_each(|_| need_help(board)));
}

#[test]
fn a_listed_job_gets_the_helper_when_that_is_free() {
    model(1, 1, |board| {
        let own = board.clone();
        let other = loom::thread::spawn(move || count_once_each(&own, 2));
        need_help(board);
        other.join().unwrap();
    });
}

#[test]
fn jobs_nest() {
    model(1, 2, |board| run(board, 2, &|_| count_once_each(board, 2)));
}

#[test]
fn an_errand_is_done_before_the_helper_ends() {
    model(1, 3, |board| {
        let done = Arc::new(Latch::default());
        let own = done.clone();
        assert!(board.try_send(Box::new(move || own.open())).is_ok());
        count_once_each(board, 2);
        done.wait();
    });
}

#[test]
fn a_step_sees_the_writes_of_those_before_it() {
    model(1, 2, |board| {
        let mut streams = Streams::default();
        let first = streams.push(1, &[]);
        let second = streams.push(0, &[first]);
        let third = streams.push(2, &[second]);
        streams.push(1, &[third]);
        let (run, counter) = (Run::new(&streams), Counter::default());
        board.run(2, &|seat| run.work(board, seat, &|_, _| counter.add_one(), &|| ()), &|| ());
        assert_eq!(counter.get(), 4);
    });
}
