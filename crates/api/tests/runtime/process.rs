//! The runtime as a guest in someone's process: threads, forks, memory and the floating-point mode.

use std::sync::Arc;

use pjrt_cpu_ir::{Computation, ElementType, ErrorKind, Location, Shape};
use pjrt_cpu_kernels::base::FloatMode;
use pjrt_cpu_runtime::{Memory, Options, Profile, Program};

use crate::build::{computation, fusion, mix, repeat, reverse, vector};
use crate::generate::program;
use crate::harness::{arguments, bytes, check, on_threads};

/// A program that is split over threads, and takes large blocks from the recycler.
fn large_program() -> Computation {
    computation(&[vector(1 << 18)], |b, p| {
        let (backwards, mixed) = (reverse(b, p[0]), mix(b, p[0], p[0]));
        vec![mix(b, backwards, mixed)]
    })
}

fn results(program: &Program, arguments: &[&[u8]]) -> Vec<Vec<u8>> {
    program.call(arguments).unwrap().iter().map(|result| result.to_vec()).collect()
}

#[test]
fn sixteen_threads_compile_and_run_at_once() {
    let (options, large) = (on_threads(3), large_program());
    let (shared, given) = (crate::harness::compile(&large, &[], &options).unwrap(), arguments(&large));
    let expected = results(&crate::harness::compile(&large, &[], &Options::default()).unwrap(), &bytes(&given));
    let work = |thread: u64| {
        for (computation, donations) in (thread * 4..).take(4).map(program) {
            check(&computation, &donations, &options);
            assert!(results(&shared, &bytes(&given)) == expected);
        }
    };
    std::thread::scope(|scope| (0..16).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

#[cfg(unix)]
#[test]
fn a_forked_child_goes_on_running_programs() {
    let large = large_program();
    let (program, given) = (crate::harness::compile(&large, &[], &on_threads(2)).unwrap(), arguments(&large));
    let expected = results(&program, &bytes(&given));
    // SAFETY: the child only runs the program and exits, without returning to the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let is_right = program.call(&bytes(&given)).is_ok_and(|results| results[0][..] == expected[0]);
            libc::_exit(i32::from(!is_right));
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn memory_is_aligned_and_large_blocks_are_recycled() {
    for len in [0, 1, 63, 1000, 5000, 1 << 16, 3 << 20] {
        let memory = Memory::new(len).unwrap();
        assert_eq!((memory.len(), memory.address().addr() % 64), (len, 0));
    }
    // A size that no other test asks for. Fresh pages are zero, and a busy recycler may be passed by.
    let is_recycled = |_| {
        let mut memory = Memory::new(77 << 20).unwrap();
        let was_used = memory[8192] == 1;
        memory[..16384].fill(1);
        was_used
    };
    assert!((0..10).any(is_recycled));
}

#[test]
fn a_failed_allocation_names_its_size() {
    for len in [1 << 60, usize::MAX] {
        let error = Memory::new(len).unwrap_err();
        let reason = format!("could not allocate {len} bytes");
        assert!(error.kind() == ErrorKind::ResourceExhausted && error.message().contains(&reason), "{error}");
    }
}

#[test]
fn the_callers_float_mode_is_ignored_and_kept() {
    let doubling =
        computation(&[Shape::scalar(ElementType::F32)], |b, p| fusion(b, p, |b, p| vec![b.add(p[0], p[0])]).to_vec());
    for (caller, flush_to_zero, expected) in [(FloatMode::FLUSH_TO_ZERO, false, 2_u32), (FloatMode::IEEE, true, 0)] {
        let _mode = caller.enter();
        let program =
            crate::harness::compile(&doubling, &[], &Options { flush_to_zero, ..Options::default() }).unwrap();
        assert_eq!(results(&program, &[&1_u32.to_le_bytes()]), [expected.to_le_bytes()]);
        assert_eq!(FloatMode::current(), caller);
    }
}

#[test]
fn a_profile_counts_passes_and_thunks() {
    let looped = computation(&[vector(8)], |b, p| {
        repeat(b, 5, p, |b, _, state| {
            b.set_location(Location::new("jit(f)/\"rev\""));
            vec![reverse(b, state[0])]
        })
    });
    let profile = Arc::new(Profile::new());
    let program =
        crate::harness::compile(&looped, &[], &Options { profile: Some(profile.clone()), ..Options::default() })
            .unwrap();
    program.call(&bytes(&arguments(&looped))).unwrap();

    let rows = profile.rows();
    let count = |name: &str| rows.iter().find(|row| row.name.starts_with(name)).map(|row| (row.depth, row.calls));
    assert_eq!(
        [count("plan memory"), count("while"), count("fusion(reverse)")],
        [Some((0, 1)), Some((1, 1)), Some((2, 5))]
    );
    let table = profile.table();
    let titles: Vec<_> = table.lines().filter_map(|line| Some(line.split_once("us a call  ")?.1)).collect();
    assert_eq!(titles, ["costliest thunks", "kind", "pass or operation"]);
    assert!(table.lines().any(|line| line.ends_with("  fusion") && line.contains(" 16 ")), "{table}");
    assert!(table.contains("fusion(reverse) -> s32[8]  # jit(f)/\"rev\""));
    let trace: serde_json::Value = serde_json::from_str(&profile.trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.len() as u64, rows.iter().map(|row| row.calls).sum::<u64>());
    assert!(events.iter().any(|event| event["args"]["location"] == "jit(f)/\"rev\""));
    profile.clear();
    assert_eq!(profile.rows(), []);
}
