//! How the host stops a kernel that loops.

use std::sync::atomic::AtomicU32;

/// What the pointer of a [`Statement::Poll`](pjrt_cpu_kernel_ir::Statement::Poll) points to.
#[repr(C)]
#[derive(Debug)]
pub struct Status {
    /// While this is zero, a poll is one load. Any thread may change it.
    pub flags: AtomicU32,
    /// Called with the status's own address at each poll that finds a flag. If it answers true, the kernel returns.
    pub must_stop: unsafe extern "C" fn(*const Status) -> bool,
}

impl Status {
    pub(crate) const MUST_STOP: i32 = std::mem::offset_of!(Status, must_stop) as i32;
}
