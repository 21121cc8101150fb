//! Loops.

use pjrt_cpu_ir::Result;
use pjrt_cpu_schedule::{Loop, Ring};

use super::copy::copy_bytes;
use super::frame::Frame;

impl Frame<'_> {
    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run_loop(&self, repeat: &Loop) -> Result<()> {
        self.enter_loop(repeat);
        // SAFETY: the caller's promise, and the rings' slots are now set.
        unsafe {
            loop {
                self.run(&repeat.condition)?;
                if !self.goes_on(repeat)? {
                    break;
                }
                self.run(&repeat.body)?;
                self.turn_rings(repeat);
            }
            self.leave_loop(repeat);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn enter_loop(&self, repeat: &Loop) {
        self.gather(&repeat.gathered, &self.gathered[repeat.gathered_at..]);
        for ring in &repeat.rings {
            for (slot, &home) in (ring.first_slot..).zip(&ring.homes) {
                self.slots[slot].set(self.address(home));
            }
        }
    }

    /// # Safety
    /// The loop's condition has just run.
    #[inline]
    pub(crate) unsafe fn goes_on(&self, repeat: &Loop) -> Result<bool> {
        // Here, for a trip may have no thunks, and a cancelled one leaves no predicate.
        self.shared.state.check()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.address(repeat.predicate).read() } != 0)
    }

    #[inline]
    pub(crate) fn turn_rings(&self, repeat: &Loop) {
        for ring in &repeat.rings {
            (ring.first_slot + 1..ring.first_slot + ring.homes.len())
                .for_each(|slot| self.slots[slot - 1].swap(&self.slots[slot]));
        }
    }

    /// # Safety
    /// The loop has been entered.
    #[inline]
    pub(crate) unsafe fn leave_loop(&self, repeat: &Loop) {
        // SAFETY: the caller's promise.
        repeat.rings.iter().for_each(|ring| unsafe { self.send_home(ring) });
    }

    /// # Safety
    /// The ring's slots hold its homes, in any order.
    unsafe fn send_home(&self, ring: &Ring) {
        let end = ring.first_slot + ring.homes.len();
        for (slot, &home) in (ring.first_slot..).zip(&ring.homes) {
            let (current, home) = (self.slots[slot].get(), self.address(home));
            let Some(holder) = (slot + 1..end).find(|&other| self.slots[other].get() == home) else { continue };
            // SAFETY: two slots of a ring are distinct buffers of its size.
            unsafe {
                if ring.ends_in_spare && holder == end - 1 {
                    copy_bytes(current, home, ring.bytes, self.shared.context.threads);
                } else {
                    std::ptr::swap_nonoverlapping(current, home, ring.bytes);
                }
            }
            self.slots[slot].swap(&self.slots[holder]);
        }
    }
}
