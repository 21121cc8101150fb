//! The profile of the whole process, which `PJRT_RUST_CPU_PROFILE` asks for.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::Profile;

static REPORT: OnceLock<(Arc<Profile>, Option<PathBuf>)> = OnceLock::new();

/// The profile whose table goes to standard error at exit, and whose trace goes to the first path given.
pub(crate) fn reported_at_exit(trace: Option<PathBuf>) -> Arc<Profile> {
    let (profile, _) = REPORT.get_or_init(|| {
        // SAFETY: `report` does not unwind, and may run on any thread.
        unsafe { libc::atexit(report) };
        (Arc::new(Profile::new()), trace)
    });
    profile.clone()
}

extern "C" fn report() {
    let Some((profile, trace)) = REPORT.get() else { return };
    let mut text = profile.table();
    if let Some(path) = trace
        && let Err(error) = std::fs::write(path, profile.trace())
    {
        text += &format!("pjrt-rust-cpu: cannot write the trace to {}: {error}\n", path.display());
    }
    // At exit there is nobody left to tell of a closed stream.
    let _ = std::io::stderr().write_all(text.as_bytes());
}
