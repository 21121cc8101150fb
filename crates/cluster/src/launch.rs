//! One run of a program across processes: the engine that sends its messages over MPI.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use pjrt_cpu_ir::{Error, Result};
use pjrt_cpu_runtime::{Engine, Meeting, Transfer};

use crate::link::{Link, NOTICE_TAG, State};
use crate::mpi::Request;

/// A longer message goes in parts, each of which is a sign of life on a slow network.
const PART_BYTES: usize = 16 << 20;
/// A peer that is alive may keep a run waiting for so many times the time for which it may be silent.
const PATIENCE: u32 = 60;

/// Where the devices of a program are, and what the processes must agree on.
pub struct Route {
    /// For each device: its process, and its place among the program's devices there.
    homes: Vec<(usize, usize)>,
    /// The most devices that one process has.
    width: usize,
    /// The processes, in ascending order.
    processes: Vec<usize>,
    fingerprint: u64,
    name: String,
}

impl Route {
    /// The route of a program with each device in one of these processes.
    pub fn new(homes: impl IntoIterator<Item = usize>, fingerprint: u64, name: &str) -> Self {
        let mut counts = std::collections::BTreeMap::<usize, usize>::new();
        let seat = |process| (process, *counts.entry(process).and_modify(|last| *last += 1).or_default());
        let homes = homes.into_iter().map(seat).collect();
        let width = counts.values().max().map_or(0, |last| last + 1);
        Self { homes, width, processes: counts.into_keys().collect(), fingerprint, name: name.to_owned() }
    }
}

/// A part of a message that is under way.
struct Part {
    request: Request,
    process: usize,
    /// Its size, if it comes in.
    expected: Option<usize>,
}

struct Pending {
    parts: VecDeque<Part>,
    /// When the last part ended.
    since: Instant,
    is_overlapped: bool,
}

/// A run that has its place in the order of runs. If it is dropped before it [ends](Launch::end), the job fails.
pub struct Launch {
    link: &'static Link,
    route: Arc<Route>,
    /// Its number among the runs with each of the route's processes, until that one is known to run the same.
    numbers: RefCell<Vec<Option<u64>>>,
    transfers: RefCell<Vec<Pending>>,
    has_ended: bool,
}

impl Launch {
    pub(crate) fn new(link: &'static Link, route: Arc<Route>) -> Result<Self> {
        let mut state = link.lock()?;
        state.check()?;
        let announce = |&process: &usize| {
            let number = state.peers[process].launches;
            state.peers[process].launches += 1;
            (process != state.process).then(|| state.announce(process, number, route.fingerprint, &route.name))?;
            Some(number)
        };
        let numbers = RefCell::new(route.processes.iter().map(announce).collect());
        Ok(Self { link, route, numbers, transfers: RefCell::default(), has_ended: false })
    }

    /// Says how the run has ended.
    pub fn end(mut self, failure: Option<&Error>) {
        self.has_ended = true;
        self.wind_up(failure.map(Error::message));
    }

    fn wind_up(&self, failure: Option<&str>) {
        let Ok(mut state) = self.link.lock() else { return };
        if let Some(failure) = failure {
            let reason = format!("in {}, {} has failed: {failure}", state.peers[state.process].name, self.route.name);
            state.fail(&reason, None);
        }
        for (&process, number) in self.route.processes.iter().zip(self.numbers.borrow().iter()) {
            number.inspect(|number| state.peers[process].begun.retain(|own, _| own > number));
        }
    }

    /// Whether a process is known to run this program. It is an error if it runs another, or never will.
    fn agrees(&self, state: &mut State, process: usize) -> Result<bool> {
        let place = self.route.processes.partition_point(|&other| other < process);
        let Some(number) = self.numbers.borrow()[place] else { return Ok(true) };
        let (own, name) = (state.peers[state.process].name.clone(), &self.route.name);
        let peer = &mut state.peers[process];
        let reason = match (peer.begun.remove(&number), &peer.end) {
            (Some((fingerprint, _)), _) if fingerprint == self.route.fingerprint => {
                self.numbers.borrow_mut()[place] = None;
                return Ok(true);
            }
            (Some((_, other)), _) => format!("{} runs another program, {other}, while {own} runs {name}", peer.name),
            (None, Some((end, reason))) if *end <= number => format!("{} {reason}, while {own} runs {name}", peer.name),
            (None, _) => return Ok(false),
        };
        Err(state.fail(&reason, None))
    }

    /// Takes the notices that have come, and fails if the wait for a process is in vain.
    fn keep_waiting(&self, state: &mut State, process: usize, since: Instant) -> Result<()> {
        state.attend();
        state.check()?;
        let (timeout, silence) = (state.timeout, state.silence(process));
        let peer = &state.peers[process].name;
        if silence > timeout {
            let reason = format!("{peer} has not answered for {timeout:?}, so it has died or is cut off");
            return Err(state.fail(&reason, Some(process)));
        }
        if since.elapsed() > timeout * PATIENCE {
            let reason = format!("{peer} has kept {} waiting for {:?}", self.route.name, timeout * PATIENCE);
            return Err(state.fail(&reason, None));
        }
        Ok(())
    }
}

fn blame(state: &mut State, process: usize, error: &Error) -> Error {
    state.fail(&format!("the connection to {} is broken: {error}", state.peers[process].name), Some(process))
}

impl Engine for Launch {
    unsafe fn start(&self, meeting: &Meeting<'_>) -> Result<Option<Transfer>> {
        let (mut state, mut parts) = (self.link.lock()?, VecDeque::new());
        state.check()?;
        let since = Instant::now();
        let incoming = meeting.incoming().map(|message| (message, true));
        for (message, comes_in) in incoming.chain(meeting.outgoing().map(|message| (message, false))) {
            let (from, to) = (self.route.homes[message.from], self.route.homes[message.to]);
            // Each pair of devices has a tag, for the pairs keep no order among them.
            let (process, tag) =
                (if comes_in { from.0 } else { to.0 }, NOTICE_TAG + 1 + (from.1 * self.route.width + to.1) as i32);
            let rank = state.peers[process].rank;
            for offset in (0..message.bytes).step_by(PART_BYTES) {
                let (data, bytes) = (message.data.wrapping_add(offset), PART_BYTES.min(message.bytes - offset));
                let request = loop {
                    let communicator = state.communicator()?;
                    // SAFETY: the caller's promise.
                    let started = unsafe {
                        match comes_in {
                            true => communicator.receive(data, bytes, Some(rank), tag).map(Some),
                            false => communicator.send(data, bytes, rank, tag),
                        }
                    };
                    match started.map_err(|error| blame(&mut state, process, &error))? {
                        Some(request) => break request,
                        None => self.keep_waiting(&mut state, process, since)?,
                    }
                };
                parts.push_back(Part { request, process, expected: comes_in.then_some(bytes) });
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        if meeting.is_overlapped {
            state.unattended += 1;
            self.link.attention.notify_one();
        }
        let pending = Pending { parts, since, is_overlapped: meeting.is_overlapped };
        let mut transfers = self.transfers.borrow_mut();
        let place = transfers.iter().take_while(|own| !own.parts.is_empty()).count();
        match transfers.get_mut(place) {
            Some(ended) => *ended = pending,
            None => transfers.push(pending),
        }
        Ok(Some(Transfer(place)))
    }

    fn has_ended(&self, transfer: Transfer) -> Result<bool> {
        let (mut state, pending) = (self.link.lock()?, &mut self.transfers.borrow_mut()[transfer.0]);
        while let Some(part) = pending.parts.front_mut() {
            // What comes from another program must not be taken for an answer.
            let tested = if self.agrees(&mut state, part.process)? {
                state.communicator()?.test(&mut part.request)
            } else {
                Ok(None)
            };
            let Some(bytes) = tested.map_err(|error| blame(&mut state, part.process, &error))? else {
                return self.keep_waiting(&mut state, part.process, pending.since).map(|()| false);
            };
            if part.expected.is_some_and(|expected| expected != bytes) {
                let reason =
                    format!("{} has taken another path through {}", state.peers[part.process].name, self.route.name);
                return Err(state.fail(&reason, None));
            }
            pending.since = Instant::now();
            if part.expected.is_some() {
                state.peers[part.process].heard = pending.since;
            }
            pending.parts.pop_front();
        }
        state.unattended -= usize::from(pending.is_overlapped);
        Ok(true)
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        if !self.has_ended {
            self.wind_up(Some("its run was given up, for an argument had failed or it was interrupted"));
        }
    }
}
