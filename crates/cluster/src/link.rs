//! This process's end of the job: its communicator, and what it knows of each peer.
//!
//! Beside the arrays, peers send each other short *notices*. A thread answers them while no run does, so a process that
//! computes, compiles or sleeps is never taken for dead.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use pjrt_cpu_ir::{Error, ErrorKind, Result};

use crate::mpi::{Communicator, Request};
use crate::{Card, Settings, start};

/// The tag of notices. Arrays have the higher ones.
pub const NOTICE_TAG: i32 = 0;
/// How often the thread looks for notices.
const ATTENTION: Duration = Duration::from_millis(10);
/// The same while a run computes beside a transfer, which moves only when MPI is called.
const CLOSE_ATTENTION: Duration = Duration::from_micros(100);
/// PJRT's code for a failure of the job.
const UNAVAILABLE: i32 = 14;

/// A run begins, with a number among those of the two processes, and its program's fingerprint and name.
const RUN: u32 = 0;
/// The sender waits, and wants a sign of life.
const PING: u32 = 1;
const PONG: u32 = 2;
/// The sender will begin no run from a number on.
const LEAVING: u32 = 3;
/// The job has ended, for a reason.
const FAILED: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Notice {
    kind: u32,
    sender: u32,
    number: u64,
    fingerprint: u64,
    text: [u8; 512],
}

impl Notice {
    fn new(kind: u32, number: u64, fingerprint: u64, text: &str) -> Self {
        let mut notice = Self { kind, number, fingerprint, ..Self::zeroed() };
        notice.text.iter_mut().zip(text.bytes()).for_each(|(slot, byte)| *slot = byte);
        notice
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.text.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

pub struct Peer {
    pub rank: usize,
    /// Such as `process 3 (on node17)`.
    pub name: String,
    /// When something last came from it.
    pub heard: Instant,
    /// When it was asked for a sign of life.
    pinged: Option<Instant>,
    /// The notices that the network has not taken yet.
    unsent: VecDeque<Box<Notice>>,
    /// How many runs this process has launched with it.
    pub launches: u64,
    /// The runs that it has begun, by their numbers.
    pub begun: BTreeMap<u64, (u64, String)>,
    /// The number of the first run that it will not take part in, and why.
    pub end: Option<(u64, String)>,
}

pub struct State {
    /// `None` once the process has begun to exit.
    communicator: Option<Communicator>,
    pub process: usize,
    pub peers: Vec<Peer>,
    pub timeout: Duration,
    /// How many transfers are under way while their runs compute.
    pub unattended: usize,
    failure: Option<Error>,
    /// Never freed, for a notice may come at any time.
    inbox: *mut Notice,
    listening: Option<Request>,
    outbox: Vec<(Request, Box<Notice>)>,
    /// The peers that may have unsent notices.
    refusing: Vec<usize>,
    /// The site's launcher takes a process for failed unless it ends MPI.
    must_close: bool,
}

// SAFETY: only the holder of the lock uses the inbox.
unsafe impl Send for State {}

pub struct Link {
    state: Mutex<State>,
    /// Told when a transfer is left to the thread.
    pub attention: Condvar,
    pid: u32,
}

static LINK: OnceLock<Link> = OnceLock::new();

impl Link {
    pub fn open(
        communicator: Communicator,
        settings: &Settings,
        cards: &[Card],
        ranks: &[usize],
        must_close: bool,
    ) -> Result<&'static Self> {
        let peer = |(process, (card, &rank)): (usize, (&Card, &usize))| {
            let name = format!("process {process} (on {})", card.machine.name);
            let (pinged, unsent, launches, begun, end) = Default::default();
            Peer { rank, name, heard: Instant::now(), pinged, unsent, launches, begun, end }
        };
        let state = State {
            communicator: Some(communicator),
            process: settings.process,
            peers: cards.iter().zip(ranks).enumerate().map(peer).collect(),
            timeout: settings.peer_timeout,
            unattended: 0,
            failure: None,
            inbox: Box::into_raw(Box::new(Notice::zeroed())),
            listening: None,
            outbox: Vec::new(),
            refusing: Vec::new(),
            must_close,
        };
        let link =
            LINK.get_or_init(|| Self { state: Mutex::new(state), attention: Condvar::new(), pid: std::process::id() });
        start::spawn("pjrt-mpi", move || {
            while let Ok(mut state) = link.lock() {
                state.attend();
                let pause = if state.unattended > 0 && state.failure.is_none() { CLOSE_ATTENTION } else { ATTENTION };
                drop(link.attention.wait_timeout(state, pause));
            }
        })?;
        // SAFETY: `stop` does not unwind, and may run on any thread.
        unsafe { libc::atexit(stop) };
        Ok(link)
    }

    pub fn lock(&self) -> Result<MutexGuard<'_, State>> {
        if self.pid != std::process::id() {
            return Err(Error::unimplemented("a forked child is no part of its parent's job"));
        }
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn report_loss(&self, process: usize, reason: &str) {
        if let Ok(mut state) = self.lock()
            && let Some(peer) = state.peers.get_mut(process)
        {
            peer.end.get_or_insert((0, format!("is lost: {reason}")));
        }
    }

    pub fn leave(&self) {
        let Ok(mut state) = self.lock() else { return };
        for process in state.others() {
            let notice = Notice::new(LEAVING, state.peers[process].launches, 0, "");
            if state.failure.is_none() {
                state.tell(process, notice);
            }
        }
    }
}

/// MPI's libraries are about to be torn down, so nothing may call them any more.
extern "C" fn stop() {
    let Some(Ok(mut state)) = LINK.get().map(Link::lock) else { return };
    let is_orderly = state.must_close && state.failure.is_none();
    if let (Some(communicator), Some(last), true) = (state.communicator.take(), state.listening.take(), is_orderly) {
        communicator.close(last);
    }
}

impl State {
    pub fn communicator(&mut self) -> Result<&mut Communicator> {
        self.communicator.as_mut().ok_or_else(|| Error::new(ErrorKind::Cancelled, "the process is exiting"))
    }

    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let own = self.process;
        (0..self.peers.len()).filter(move |&process| process != own)
    }

    /// Why the job has ended, if it has.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Ends the job unless it has ended, tells the others but for one that cannot hear, and returns the reason.
    pub fn fail(&mut self, reason: &str, deaf: Option<usize>) -> Error {
        if self.failure.is_none() {
            let others = self.others().filter(|&process| Some(process) != deaf);
            others.for_each(|process| self.tell(process, Notice::new(FAILED, 0, 0, reason)));
        }
        self.note_failure(reason)
    }

    fn note_failure(&mut self, reason: &str) -> Error {
        let error = || Error::new(ErrorKind::Foreign(UNAVAILABLE), format!("the job has failed: {reason}"));
        self.failure.get_or_insert_with(error).clone()
    }

    fn tell(&mut self, process: usize, notice: Notice) {
        self.peers[process].unsent.push_back(Box::new(Notice { sender: self.process as u32, ..notice }));
        self.post(process);
    }

    /// Sends a peer's notices as far as the network takes them. One that cannot be sent shows as the peer's silence.
    fn post(&mut self, process: usize) {
        while let Some(notice) = self.peers[process].unsent.pop_front() {
            let (rank, bytes) = (self.peers[process].rank, bytemuck::bytes_of(&*notice));
            let used = bytes.len() - notice.text.iter().rev().take_while(|&&byte| byte == 0).count().saturating_sub(1);
            // SAFETY: the outbox keeps the notice until it has been sent.
            match self.communicator().and_then(|own| unsafe { own.send(bytes.as_ptr(), used, rank, NOTICE_TAG) }) {
                Ok(Some(request)) => self.outbox.push((request, notice)),
                Ok(None) => {
                    self.peers[process].unsent.push_front(notice);
                    return self.refusing.push(process);
                }
                Err(_) => {}
            }
        }
    }

    pub fn announce(&mut self, process: usize, number: u64, fingerprint: u64, name: &str) {
        self.tell(process, Notice::new(RUN, number, fingerprint, name));
    }

    /// For how long a peer has left a question unanswered. It is asked if it has been silent for a while.
    pub fn silence(&mut self, process: usize) -> Duration {
        let peer = &mut self.peers[process];
        match peer.pinged.filter(|&pinged| pinged > peer.heard) {
            Some(pinged) => return pinged.elapsed(),
            None if peer.heard.elapsed() < self.timeout / 20 => {}
            None => {
                peer.pinged = Some(Instant::now());
                self.tell(process, Notice::new(PING, 0, 0, ""));
            }
        }
        Duration::ZERO
    }

    /// Takes the notices that have come.
    pub fn attend(&mut self) {
        // One at a time, for each try takes long. After a failure, the dead are not worth a core.
        if self.failure.is_none() && !self.refusing.is_empty() {
            let process = self.refusing.remove(0);
            self.post(process);
        }
        if let Some(communicator) = &mut self.communicator {
            self.outbox.retain_mut(|(request, _)| communicator.test(request) == Ok(None));
        }
        // An error is about some peer, and whoever waits for that one will name it.
        while let Ok(Some(notice)) = self.next_notice() {
            let process = notice.sender as usize;
            let Some(peer) = self.peers.get_mut(process) else { continue };
            peer.heard = Instant::now();
            match notice.kind {
                RUN => _ = peer.begun.insert(notice.number, (notice.fingerprint, notice.text())),
                LEAVING => peer.end = Some((notice.number, "has left the job".into())),
                FAILED => _ = self.note_failure(&notice.text()),
                PING => self.tell(process, Notice::new(PONG, 0, 0, "")),
                _ => {}
            }
        }
    }

    fn next_notice(&mut self) -> Result<Option<Notice>> {
        let (inbox, listening) = (self.inbox, self.listening.take());
        let communicator = self.communicator()?;
        // SAFETY: the inbox lives for good, and is read only between one request and the next.
        unsafe {
            let mut request = match listening {
                Some(request) => request,
                None => communicator.receive(inbox.cast(), size_of::<Notice>(), None, NOTICE_TAG)?,
            };
            if communicator.test(&mut request)?.is_some() {
                return Ok(Some(inbox.read()));
            }
            self.listening = Some(request);
        }
        Ok(None)
    }
}
