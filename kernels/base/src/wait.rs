//! Short waits for another thread.

/// Spins between offers of the core to other threads, which matter when cores are scarce.
pub(crate) const SPINS_PER_YIELD: usize = 512;

/// Spins until `is_over` says so. It is for work that another thread has under way.
#[inline]
pub fn wait_until(mut is_over: impl FnMut() -> bool) {
    let mut spins = 0;
    while !is_over() {
        spins += 1;
        if spins % SPINS_PER_YIELD == 0 {
            std::thread::yield_now();
        }
        std::hint::spin_loop();
    }
}
