//! A host for programs with `infeed`, `outfeed`, `send` and `recv`.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use pjrt_cpu::{Error, Host, Result, Shape, Transfer};

/// A queue of arrays for each channel. What a program sends, it or another can receive.
#[derive(Default)]
pub struct Mailboxes(Mutex<HashMap<Option<i64>, VecDeque<Vec<u8>>>>);

impl Mailboxes {
    /// Queues an array.
    pub fn post(&self, channel: Option<i64>, bytes: &[u8]) {
        self.0.lock().unwrap().entry(channel).or_default().push_back(bytes.to_vec());
    }

    /// The oldest array of a channel.
    pub fn collect(&self, channel: Option<i64>) -> Option<Vec<u8>> {
        self.0.lock().unwrap().get_mut(&channel)?.pop_front()
    }
}

impl Host for Mailboxes {
    fn take(&self, transfer: Transfer, _: &Shape, bytes: &[u8]) -> Result<()> {
        self.post(transfer.channel, bytes);
        Ok(())
    }

    fn give(&self, transfer: Transfer, shape: &Shape, bytes: &mut [u8]) -> Result<()> {
        let next = self.collect(transfer.channel).filter(|next| next.len() == bytes.len());
        bytes.copy_from_slice(&next.ok_or_else(|| Error::invalid(format!("no {shape} is waiting")))?);
        Ok(())
    }
}
