//! The helper threads, and the protocol by which they share work.

mod board;
mod job;
mod streams;
mod sync;
mod tasks;

use std::sync::Arc;
use std::thread::JoinHandle;

pub(crate) use board::Board;
pub(crate) use streams::Run;
pub use streams::{Streams, Wait};
pub(crate) use tasks::Shares;
pub use tasks::Tasks;

/// As much as a main thread's, so that what runs on the caller also runs on a helper.
pub const STACK_BYTES: usize = 8 << 20;

pub(crate) struct Pool {
    pub board: Arc<Board>,
    /// Fewer than were asked for if the system would not start more threads.
    helpers: Vec<JoinHandle<()>>,
}

impl Pool {
    pub(crate) fn new(helpers: usize) -> Pool {
        let board = Arc::new(Board::new(helpers));
        let start = |helper: usize| {
            let (builder, shared) = (std::thread::Builder::new().stack_size(STACK_BYTES), Arc::clone(&board));
            let thread = builder.name(format!("pjrt-cpu-{}", helper + 1)).spawn(move || shared.serve(helper)).ok()?;
            board.set_idle(helper);
            Some(thread)
        };
        let helpers = (0..helpers).map_while(start).collect();
        Pool { board, helpers }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.close();
        for helper in self.helpers.drain(..) {
            // A helper catches the panics of its work, and has no others.
            let _ = helper.join();
        }
    }
}

/// Waits until `is_over` says so. It is for work that another thread has under way.
#[inline]
pub fn wait_until(mut is_over: impl FnMut() -> bool) {
    let mut backoff = sync::Backoff::default();
    while !is_over() {
        backoff.pause();
    }
}
