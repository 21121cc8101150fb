//! The thread that keeps time for runs, so that they need read no clock. It exists only while it is of use.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pjrt_cpu::kernels::base::PerProcess;

pub const TICK: Duration = Duration::from_millis(5);
/// It ends after so many ticks with nothing to watch.
const IDLE_TICKS: u32 = 40;

/// Called at each tick, with the number of ticks so far, until it answers false. It must not call into this module.
type Duty = Box<dyn FnMut(u32) -> bool + Send>;

#[derive(Default)]
struct Duties {
    /// Each with its number, and its ticks.
    list: Vec<(u64, u32, Duty)>,
    count: u64,
    is_running: bool,
}

fn duties() -> MutexGuard<'static, Duties> {
    static DUTIES: PerProcess<Mutex<Duties>> = PerProcess::new();
    DUTIES.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends a duty when it is dropped.
pub struct Watch(u64);

impl Drop for Watch {
    fn drop(&mut self) {
        duties().list.retain(|duty| duty.0 != self.0);
    }
}

pub fn watch(duty: impl FnMut(u32) -> bool + Send + 'static) -> Watch {
    let mut duties = duties();
    duties.count += 1;
    let number = duties.count;
    duties.list.push((number, 0, Box::new(duty)));
    if !duties.is_running {
        duties.is_running = std::thread::Builder::new().name("pjrt-watchdog".into()).spawn(keep_time).is_ok();
    }
    Watch(number)
}

fn keep_time() {
    let (mut idle, mut count) = (0, 0);
    loop {
        std::thread::sleep(TICK);
        let mut duties = duties();
        duties.list.retain_mut(|(_, ticks, duty)| {
            *ticks = ticks.wrapping_add(1);
            duty(*ticks)
        });
        idle = if std::mem::replace(&mut count, duties.count) == duties.count && duties.list.is_empty() {
            idle + 1
        } else {
            0
        };
        if idle == IDLE_TICKS {
            duties.is_running = false;
            return;
        }
    }
}
