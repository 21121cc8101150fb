//! Signs of life during long work.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Runs `work`, and meanwhile says on standard error how long it has taken: every second on one line of a terminal,
/// and otherwise on a new line every ten seconds. Quick work prints nothing.
pub fn with_progress<T>(activity: &str, work: impl FnOnce() -> T) -> T {
    let is_terminal = std::io::stderr().is_terminal();
    let (period, end) = if is_terminal { (Duration::from_secs(1), '\r') } else { (Duration::from_secs(10), '\n') };
    let (working, finished) = channel::<()>();
    std::thread::scope(|scope| {
        // If no thread can start, the work is done in silence.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let (start, mut width) = (Instant::now(), 0);
            while finished.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let line = format!("{activity}: {} s", start.elapsed().as_secs());
                width = line.len();
                let _ = write!(std::io::stderr(), "{line}{end}");
            }
            if is_terminal && width > 0 {
                let _ = write!(std::io::stderr(), "{:width$}\r", "");
            }
        });
        let _ends_the_thread = working;
        work()
    })
}
