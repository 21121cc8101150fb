//! Tests of the threads, the working memory and the instruction set choice.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use pjrt_cpu_kernels_base::{Context, FloatMode, Isa, OutOfMemory, Scratch, Streams, Target, Threads, wait_until};

/// Runs `work` on both of two threads. A worker that has a task cannot take the other as well.
fn on_both(threads: &Threads, work: impl Fn(usize) + Sync) {
    let barrier = Barrier::new(2);
    threads.run(2, &|_, worker| {
        barrier.wait();
        work(worker);
    });
}

fn assert_each_task_runs_once(threads: &Threads, tasks: usize) {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    threads.run(tasks, &|task, worker| {
        assert!(worker < threads.count().min(tasks));
        runs[task].fetch_add(1, Ordering::Relaxed);
    });
    assert!(runs.into_iter().all(|count| count.into_inner() == 1));
}

#[test]
fn each_task_runs_once() {
    for threads in [1, 2, 7, 70].map(Threads::new) {
        (0..300).for_each(|tasks| assert_each_task_runs_once(&threads, tasks));
    }
}

#[test]
fn calls_may_nest_and_overlap() {
    let threads = Threads::new(3);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| threads.run(50, &|task, _| assert_each_task_runs_once(&threads, task)));
        }
    });
}

#[test]
fn a_helpers_panic_reaches_the_caller() {
    let threads = Threads::new(2);
    let outcome = catch_unwind(AssertUnwindSafe(|| on_both(&threads, |worker| assert!(worker == 0, "from a helper"))));
    assert_eq!(outcome.unwrap_err().downcast_ref::<&str>(), Some(&"from a helper"));
    assert_each_task_runs_once(&threads, 10);
}

#[test]
fn a_job_is_closed_even_if_dropping_a_panic_panics() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("from a payload");
        }
    }
    let (threads, barrier, has_finished) = (Threads::new(3), Barrier::new(3), AtomicBool::new(false));
    let work = |_, worker| {
        barrier.wait();
        // The pauses only make it likely that the caller panics second, with a helper still at work.
        std::thread::sleep(Duration::from_millis([50, 0, 200][worker]));
        match worker {
            0 => panic_any(Bomb),
            1 => panic!("from a helper"),
            _ => has_finished.store(true, Ordering::Relaxed),
        }
    };
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| threads.run(3, &work))).unwrap_err());
    assert!(has_finished.load(Ordering::Relaxed));
    on_both(&threads, |_| ());
}

#[test]
fn a_failure_reaches_the_caller() {
    assert_eq!(Threads::new(2).try_run(9, &|task, _| if task == 7 { Err(task) } else { Ok(()) }), Err(7));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn helpers_take_the_callers_float_mode() {
    let threads = Threads::new(2);
    let subnormal = || (black_box(f32::MIN_POSITIVE) / 2.0).to_bits();
    let guard = FloatMode::FLUSH_TO_ZERO.enter();
    on_both(&threads, |_| assert_eq!(subnormal(), 0));
    drop(guard);
    on_both(&threads, |_| assert_ne!(subnormal(), 0));
}

#[test]
fn overlapping_and_nested_jobs_all_get_help() {
    let threads = Threads::new(4);
    let barrier = Barrier::new(4);
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| on_both(&threads, |_| _ = barrier.wait()))));
    on_both(&threads, |_| on_both(&threads, |_| _ = barrier.wait()));
    // Here only the caller is left to help.
    let two = Threads::new(2);
    on_both(&two, |worker| (0..worker).for_each(|_| on_both(&two, |_| ())));
}

#[test]
fn a_thread_keeps_its_share_from_job_to_job() {
    let (threads, barrier) = (Threads::new(5), Barrier::new(5));
    let owners = || {
        let mut owners = [None; 5];
        threads.for_each_chunk(&mut owners, 1, |_, owner| {
            barrier.wait();
            owner[0] = Some(std::thread::current().id());
        });
        owners
    };
    let first = owners();
    (0..20).for_each(|_| assert_eq!(owners(), first));
}

#[test]
fn spawned_work_goes_to_an_idle_thread_or_else_to_the_caller() {
    let (threads, caller) = (Threads::new(2), std::thread::current().id());
    let ((report, reports), (release, released)) = (channel(), channel::<()>());
    let again = report.clone();
    threads.spawn(move || {
        report.send(std::thread::current().id()).unwrap();
        released.recv().unwrap();
    });
    assert_ne!(reports.recv().unwrap(), caller);
    threads.spawn(move || again.send(std::thread::current().id()).unwrap());
    assert_eq!(reports.recv().unwrap(), caller);
    release.send(()).unwrap();
}

#[test]
fn steps_follow_what_they_wait_for_on_any_number_of_threads() {
    let (mut streams, mut all) = (Streams::default(), Vec::new());
    for number in 0..200 {
        let waits: Vec<_> = all.iter().rev().skip(number % 5).step_by(7).take(number % 3).copied().collect();
        all.push(streams.push(number * number % 11 % 6, &waits));
    }
    for threads in [1, 2, 3, 9].map(Threads::new) {
        let done: Vec<_> = (0..streams.count()).map(|_| AtomicUsize::new(0)).collect();
        let step = |stream: usize, step: usize| {
            assert!(streams.steps(stream)[step].iter().all(|on| on.step < done[on.stream].load(Ordering::Relaxed)));
            assert_each_task_runs_once(&threads, step % 4);
            assert_eq!(done[stream].fetch_add(1, Ordering::Relaxed), step);
        };
        threads.run_streams(&streams, &step, &|| ());
        assert_eq!(done.into_iter().map(AtomicUsize::into_inner).sum::<usize>(), 200);
        let fail = |stream, step| assert!((stream, step) != (1, 3));
        assert!(catch_unwind(AssertUnwindSafe(|| threads.run_streams(&streams, &fail, &|| ()))).is_err());
    }
}

#[test]
fn a_caller_that_waits_long_is_attended() {
    let (threads, barrier, is_attended) = (Threads::new(2), Barrier::new(2), AtomicBool::new(false));
    let work = |_, worker| {
        barrier.wait();
        wait_until(|| worker == 0 || is_attended.load(Ordering::Relaxed));
    };
    threads.run_attending(2, &work, &|| is_attended.store(true, Ordering::Relaxed));
    assert!(is_attended.into_inner());
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_gets_new_threads() {
    let threads = Threads::new(2);
    on_both(&threads, |_| ());
    let mut status = -1;
    // SAFETY: the child uses only the pool and the allocator, and exits without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            on_both(&threads, |_| ());
            libc::_exit(0);
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn helpers_end_with_their_set() {
    static ENDED: AtomicUsize = AtomicUsize::new(0);
    struct Witness;
    impl Drop for Witness {
        fn drop(&mut self) {
            ENDED.fetch_add(1, Ordering::Relaxed);
        }
    }
    thread_local!(static WITNESS: Witness = const { Witness });
    let (threads, barrier) = (Threads::new(7), Barrier::new(7));
    threads.run(7, &|_, _| {
        barrier.wait();
        WITNESS.with(|_| ());
    });
    drop(threads);
    assert_eq!(ENDED.load(Ordering::Relaxed), 6);
}

#[test]
fn scratch_is_aligned_recycled_and_fallible() {
    let first = Scratch::<f32>::new(5000).unwrap();
    let address = first.as_ptr().addr();
    assert_eq!((first.len(), address % 64), (5000, 0));
    assert_ne!(Scratch::<u8>::new(1).unwrap().as_ptr().addr(), address);
    drop(first);
    assert_eq!(Scratch::<f64>::new(2000).unwrap().as_ptr().addr(), address);
    assert_eq!(Scratch::<u8>::new(1 << 62).err(), Some(OutOfMemory { bytes: 1 << 62 }));
}

#[test]
fn instruction_sets_parse_from_their_names() {
    assert_eq!(Isa::available().last(), Some(&Isa::best()));
    for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
        assert_eq!(isa.to_string().parse(), Ok(isa));
    }
    assert!("sse".parse::<Isa>().unwrap_err().to_string().contains("\"sse\""));
}

#[test]
fn a_thread_that_is_left_alone_foresees_its_tasks() {
    for threads in [1, 2].map(Threads::new) {
        let (barrier, taken) = (Barrier::new(threads.count()), AtomicUsize::new(0));
        threads.share(9, &|mut tasks| {
            if tasks.worker() == 0 {
                let mut guesses = Vec::new();
                while let (guess, Some(task)) = (tasks.likely_next(), tasks.next()) {
                    guesses.push(guess.map(|guess| guess == task));
                    taken.fetch_add(1, Ordering::Relaxed);
                }
                // Only the first task that it takes from another's share comes unannounced.
                assert_eq!(guesses.iter().filter(|&&guess| guess == Some(true)).count(), 10 - threads.count());
            }
            barrier.wait();
        });
        assert_eq!(taken.into_inner(), 9);
    }
}

#[test]
fn a_context_keeps_its_target_on_one_thread() {
    let laptop = Target::avx2_laptop();
    let (own, host) = (Threads::for_target(laptop), Threads::new(3));
    for (threads, target) in [(&own, laptop), (&host, Target::host().with_threads(3))] {
        let (context, target) = (Context { isa: Isa::Portable, threads }, target.with_isa(Isa::Portable));
        assert_eq!(context.target(), target);
        assert_eq!(context.serial().serial().target(), target.with_threads(1));
    }
}
