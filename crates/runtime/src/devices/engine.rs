//! What moves the bytes of an exchange.

use pjrt_cpu_ir::Result;
use pjrt_cpu_kernels::base::Threads;

use super::pattern::Pattern;
use crate::executor::copy_bytes;

/// A device's operand and result in an exchange.
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    pub operand: *const u8,
    pub result: *mut u8,
}

// SAFETY: the operands are only read, and each message has its own part of a result.
unsafe impl Sync for Buffers {}

/// The devices of one party of an exchange, once those of this process have all come to it.
pub struct Meeting<'a> {
    pub(super) pattern: &'a Pattern,
    pub(super) party: &'a [usize],
    /// For each member. Those in other processes have none.
    pub(super) buffers: &'a [Option<Buffers>],
    /// Whether the devices have other work, so that nobody will ask about the transfer for a while.
    pub is_overlapped: bool,
}

/// Bytes that go from one device to another, of which one is in this process.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// The sender, by its number in the program.
    pub from: usize,
    /// The receiver, likewise.
    pub to: usize,
    /// The memory at this process's end. The sender's is only read.
    pub data: *mut u8,
    /// The size.
    pub bytes: usize,
}

impl Meeting<'_> {
    fn local(&self) -> impl Iterator<Item = (usize, Buffers)> {
        self.buffers.iter().enumerate().filter_map(|(place, buffers)| Some((place, (*buffers)?)))
    }

    fn message(&self, sender: usize, receiver: usize, data: *mut u8) -> Message {
        Message { from: self.party[sender], to: self.party[receiver], data, bytes: self.pattern.bytes }
    }

    /// The messages from other processes.
    pub fn incoming(&self) -> impl Iterator<Item = Message> {
        self.local().flat_map(move |(receiver, own)| {
            let remote = self.pattern.senders(self.party, receiver).filter(|&sender| self.buffers[sender].is_none());
            let part = move |sender| own.result.wrapping_add(self.pattern.offsets(sender, receiver).1);
            remote.map(move |sender| self.message(sender, receiver, part(sender)))
        })
    }

    /// The messages to other processes.
    pub fn outgoing(&self) -> impl Iterator<Item = Message> {
        self.local().flat_map(move |(sender, own)| {
            // Each sender starts behind itself, so that they do not all call on one receiver at once.
            let others = (sender..self.party.len()).chain(0..sender);
            let remote = others.filter(move |&receiver| {
                self.buffers[receiver].is_none() && self.pattern.senders(self.party, receiver).contains(&sender)
            });
            let part = move |receiver| own.operand.wrapping_add(self.pattern.offsets(sender, receiver).0).cast_mut();
            remote.map(move |receiver| self.message(sender, receiver, part(receiver)))
        })
    }
}

/// Names the messages of a meeting that are under way.
#[derive(Clone, Copy, Debug)]
pub struct Transfer(pub usize);

/// Moves some of the messages of each meeting. Those from one device to another arrive in the order of their start.
pub trait Engine {
    /// Starts them. `None` if they have all arrived already.
    ///
    /// # Safety
    /// The meeting's memory stays alive, and nothing else writes it or reads its results, until the transfer has ended.
    /// After an error, that is for good.
    unsafe fn start(&self, meeting: &Meeting<'_>) -> Result<Option<Transfer>>;

    /// Gets on with the work without waiting. Once it has said that a transfer has ended, that is not asked about again.
    fn has_ended(&self, transfer: Transfer) -> Result<bool>;
}

/// The engine between the devices of one process. They all stand still, so it only has to copy.
pub(super) struct SharedMemory<'a>(pub &'a Threads);

impl Engine for SharedMemory<'_> {
    unsafe fn start(&self, meeting: &Meeting<'_>) -> Result<Option<Transfer>> {
        let (pattern, threads) = (meeting.pattern, self.0);
        let fill = |receiver: usize, _| {
            let Some(own) = meeting.buffers[receiver] else { return };
            let senders = pattern.senders(meeting.party, receiver);
            // SAFETY: the pattern was checked against the sizes of the arrays, and a result overlaps no operand.
            unsafe {
                if senders.is_empty() {
                    own.result.write_bytes(0, pattern.bytes);
                }
                for (sender, other) in senders.filter_map(|sender| Some((sender, meeting.buffers[sender]?))) {
                    let (from, to) = pattern.offsets(sender, receiver);
                    copy_bytes(other.operand.add(from), own.result.add(to), pattern.bytes, threads);
                }
            }
        };
        let (count, local) = (meeting.party.len(), meeting.local().count());
        let bytes =
            pattern.bytes.max(64).saturating_mul(local * pattern.senders(meeting.party, 0).len().clamp(1, local));
        if local > 1 && bytes > threads.target().task_bytes() { threads } else { threads.serial() }.run(count, &fill);
        Ok(None)
    }

    fn has_ended(&self, _: Transfer) -> Result<bool> {
        Ok(true)
    }
}
