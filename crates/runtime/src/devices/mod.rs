//! Runs one program on the devices of a process.
//!
//! The devices go on in rounds. In each, the threads take those that can go on up to their next stop. Then the run's own
//! thread serves the stops: it calls the client's callbacks, and moves the bytes of each exchange whose devices have all
//! come. So no device needs a thread of its own, none ever blocks one, and a deadlock is plain to see.

mod device;
mod engine;
mod pattern;
mod stops;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use pjrt_cpu_ir::{Error, Result};
use pjrt_cpu_schedule::{LibraryCall, Thunk};

use self::device::{Device, State};
use self::engine::{Buffers, SharedMemory};
pub use self::engine::{Engine, Meeting, Message, Transfer};
pub(crate) use self::pattern::Pattern;
pub(crate) use self::stops::{Stop, Stops};
use crate::Program;
use crate::executor::Shared;

/// A run that waits for other processes keeps its core for so long, and then naps between its looks.
const SPIN_TIME: Duration = Duration::from_micros(20);
const YIELD_TIME: Duration = Duration::from_millis(50);
const NAP_TIME: Duration = Duration::from_micros(50);

/// The devices of a program that run in this process, and the way to the others.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    /// Their numbers in the program, in the order of their arguments.
    pub devices: &'a [u32],
    /// It is needed if there are other devices, and these exchange anything with them.
    pub network: Option<&'a dyn Engine>,
}

pub(crate) struct Team<'p> {
    program: &'p Program,
    shared: Shared<'p>,
    network: Option<&'p dyn Engine>,
    devices: Vec<Mutex<Device<'p>>>,
    /// For each device of the program, its place among these.
    places: Vec<Option<usize>>,
    /// With the devices that wait for each.
    transfers: Vec<(Transfer, Vec<usize>)>,
}

fn lock<'a, 'p>(device: &'a Mutex<Device<'p>>) -> MutexGuard<'a, Device<'p>> {
    device.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'p> Team<'p> {
    /// # Safety
    /// As for [`Program::run_on`].
    pub unsafe fn run(
        program: &'p Program,
        shared: Shared<'p>,
        placement: Placement<'p>,
        arguments: &'p [*const u8],
        results: &'p [*mut u8],
    ) -> Result<()> {
        let count = placement.devices.len().max(1);
        let (taken, given, mut places) =
            (arguments.len() / count, results.len() / count, vec![None; program.devices()]);
        let device = |(place, number): (usize, &'p u32)| {
            places[*number as usize] = Some(place);
            Mutex::new(Device::new(
                program,
                number,
                &arguments[place * taken..][..taken],
                &results[place * given..][..given],
            ))
        };
        let devices = placement.devices.iter().enumerate().map(device).collect();
        let mut team = Self { program, shared, network: placement.network, devices, places, transfers: Vec::new() };
        // SAFETY: the caller's promise.
        let outcome = unsafe { team.take_rounds() };
        if outcome.is_err() && team.network.is_some() {
            // Another process may yet read or write the arenas.
            std::mem::forget(team);
        }
        outcome
    }

    fn device(&mut self, place: usize) -> &mut Device<'p> {
        self.devices[place].get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    unsafe fn take_rounds(&mut self) -> Result<()> {
        let (mut ready, mut idle_since) = (Vec::with_capacity(self.devices.len()), None);
        loop {
            let mut cycles = 0u64;
            ready.clear();
            for place in 0..self.devices.len() {
                if let State::Ready(own) = self.device(place).state {
                    ready.push(place);
                    cycles = cycles.saturating_add(own);
                }
            }
            if !ready.is_empty() {
                idle_since = None;
                // SAFETY: as for `run`.
                unsafe { self.advance(&ready, cycles).and_then(|()| self.serve(&ready)) }?;
            } else if self.transfers.is_empty() {
                return self.check_ended();
            } else {
                self.shared.state.check()?;
                pause(idle_since.get_or_insert_with(Instant::now).elapsed());
            }
            self.collect_transfers()?;
        }
    }

    unsafe fn advance(&mut self, ready: &[usize], cycles: u64) -> Result<()> {
        let (program, shared, devices, failure) = (self.program, self.shared, &self.devices, OnceLock::new());
        let advance = |task: usize, _| {
            if failure.get().is_some() {
                return;
            }
            // SAFETY: as for `run`.
            if let Err(error) = unsafe { lock(&devices[ready[task]]).advance(program, shared) } {
                failure.get_or_init(|| error);
            }
        };
        let threads = shared.context.threads;
        let threads = if threads.target().is_worth_threads(cycles) { threads } else { threads.serial() };
        threads.run_attending(ready.len(), &advance, &|| _ = shared.state.must_stop());
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Serves the stops to which these devices have just come.
    unsafe fn serve(&mut self, arrived: &[usize]) -> Result<()> {
        let (program, shared) = (self.program, self.shared);
        for &place in arrived {
            let State::Stopped(thunk, call) = self.device(place).state else { continue };
            // SAFETY: as for `run`, and the device stands at this call.
            unsafe {
                if let Some(pattern) = program.stops.exchange_at(call.routine) {
                    self.meet(place, pattern, call).map_err(|error| thunk.label.blame(error))?;
                } else {
                    let outcome = self.device(place).with_frame(program, shared, |frame| frame.call_library(call));
                    outcome.map_err(|error| thunk.label.blame(error))?;
                    self.release(place);
                }
            }
        }
        Ok(())
    }

    fn release(&mut self, place: usize) {
        if let State::Stopped(thunk, _) | State::InTransfer(thunk) = self.device(place).state {
            self.device(place).state = State::Ready(self.program.stops.cycles_after(thunk).unwrap_or(0));
        }
    }

    /// A device's operand and result, if it stands at an exchange of this pattern.
    fn buffers(&mut self, place: usize, pattern: &Pattern) -> Option<Buffers> {
        let (program, shared) = (self.program, self.shared);
        let device = self.device(place);
        let State::Stopped(_, call) = device.state else { return None };
        let is_alike = program.stops.exchange_at(call.routine).is_some_and(|own| std::ptr::eq(own, pattern));
        is_alike.then(|| {
            device.with_frame(program, shared, |frame| Buffers {
                operand: frame.address(call.operands[0].place),
                result: frame.address(call.results[0].place),
            })
        })
    }

    /// Starts a device's exchange, if it is the last of its party in this process to come.
    unsafe fn meet(&mut self, place: usize, pattern: &Pattern, call: &LibraryCall) -> Result<()> {
        let Some(party) = pattern.party(*self.device(place).number as usize) else {
            // SAFETY: the result has this size, and the device stands still.
            self.buffers(place, pattern)
                .into_iter()
                .for_each(|own| unsafe { own.result.write_bytes(0, call.results[0].bytes) });
            self.release(place);
            return Ok(());
        };
        let mut buffers = smallvec::SmallVec::<[_; 8]>::with_capacity(party.len());
        for &member in party {
            match self.places[member].map(|place| self.buffers(place, pattern)) {
                Some(None) => return Ok(()),
                own => buffers.push(own.flatten()),
            }
        }
        let meeting = Meeting { pattern, party, buffers: &buffers, is_overlapped: call.overlapped > 0 };
        // SAFETY: the plan keeps the devices away from this memory until the transfer has ended, and it is kept after an error.
        let transfer = unsafe {
            let transfer = match self.network {
                _ if buffers.iter().all(Option::is_some) => None,
                Some(network) => network.start(&meeting)?,
                None => return Err(Error::invalid("it needs devices that are not in this process")),
            };
            SharedMemory(self.shared.context.threads).start(&meeting)?;
            transfer
        };
        let mut waiting = Vec::new();
        for &member in party {
            let Some(place) = self.places[member] else { continue };
            let device = self.device(place);
            device.is_in_transfer = transfer.is_some();
            waiting.extend(transfer.map(|_| place));
            match device.state {
                State::Stopped(thunk, own) if transfer.is_some() && own.overlapped == 0 => {
                    device.state = State::InTransfer(thunk)
                }
                _ => self.release(place),
            }
        }
        self.transfers.extend(transfer.map(|transfer| (transfer, waiting)));
        Ok(())
    }

    fn collect_transfers(&mut self) -> Result<()> {
        let Some(network) = self.network else { return Ok(()) };
        for at in (0..self.transfers.len()).rev() {
            if network.has_ended(self.transfers[at].0)? {
                for place in self.transfers.swap_remove(at).1 {
                    self.device(place).is_in_transfer = false;
                    self.release(place);
                }
            }
        }
        Ok(())
    }

    /// When none can go on, any that has not ended never will.
    fn check_ended(&mut self) -> Result<()> {
        for place in 0..self.devices.len() {
            let device = self.device(place);
            if let State::Stopped(thunk, _) = device.state {
                return Err(blame_deadlock(thunk, *device.number));
            }
        }
        Ok(())
    }
}

fn blame_deadlock(thunk: &Thunk, device: u32) -> Error {
    thunk.label.blame(Error::invalid(format!(
        "device {device} of the program waits here for others of its group, which have taken another path"
    )))
}

fn pause(waited: Duration) {
    match waited {
        _ if waited < SPIN_TIME => std::hint::spin_loop(),
        _ if waited < YIELD_TIME => std::thread::yield_now(),
        _ => std::thread::sleep(NAP_TIME),
    }
}
