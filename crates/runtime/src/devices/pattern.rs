//! Who sends which bytes to whom in an exchange.

use std::ops::Range;

use pjrt_cpu_ir::{Collective, CollectiveKind, Error, GroupMode, Result, Shape};

/// An exchange. Equal ones are one object, so devices can meet from different places of a program.
pub(crate) struct Pattern {
    kind: CollectiveKind,
    /// The size of one message.
    pub bytes: usize,
    /// The devices that meet: a group, or the pairs of a permutation that hang together.
    parties: Vec<Vec<usize>>,
    /// For each device, its party and its place there.
    seats: Vec<Option<(usize, usize)>>,
    /// In a permutation, the device from which each one receives.
    sources: Vec<Option<usize>>,
}

impl Pattern {
    /// The pattern of one of the collectives that lowering leaves, for so many devices.
    pub fn new(collective: &Collective, operands: &[&Shape], results: &[Shape], devices: usize) -> Result<Self> {
        let Collective { kind, groups, mode } = collective;
        let malformed = || Error::internal("a collective has reached the runtime without being lowered");
        let ([operand], [result], GroupMode::FlattenedIds) = (operands, results, mode) else { return Err(malformed()) };
        let members = groups.first().map_or(1, Vec::len).max(1);
        let (sent, received) = match kind {
            CollectiveKind::AllGather(0) => (1, members),
            CollectiveKind::AllToAll { split: 0, concat: 0 } => (members, members),
            CollectiveKind::Permute | CollectiveKind::Broadcast => (1, 1),
            _ => return Err(malformed()),
        };
        let bytes = operand.bytes() / sent;
        let fits = (operand.bytes(), result.bytes()) == (bytes * sent, bytes * received)
            && groups.iter().all(|group| group.len() == members || *kind == CollectiveKind::Broadcast)
            && groups.iter().flatten().all(|&device| device < devices);
        if !fits {
            return Err(malformed());
        }
        let (mut parties, mut sources) = (groups.clone(), Vec::new());
        if *kind == CollectiveKind::Permute {
            sources = vec![None; devices];
            groups.iter().for_each(|pair| sources[pair[1]] = Some(pair[0]));
            parties = connected(groups, devices);
        }
        let mut seats = vec![None; devices];
        for (party, members) in parties.iter().enumerate() {
            for (place, &device) in members.iter().enumerate() {
                seats[device].replace((party, place)).map_or(Ok(()), |_| Err(malformed()))?;
            }
        }
        Ok(Self { kind: *kind, bytes, parties, seats, sources })
    }

    /// The devices that one meets, itself among them. `None` if it takes no part.
    pub fn party(&self, device: usize) -> Option<&[usize]> {
        self.seats[device].map(|(party, _)| &self.parties[party][..])
    }

    /// The places in its party of those that send to the device at a place.
    pub fn senders(&self, party: &[usize], receiver: usize) -> Range<usize> {
        match self.kind {
            CollectiveKind::Broadcast => 0..1,
            CollectiveKind::Permute => {
                let seat = self.sources[party[receiver]].and_then(|source| self.seats[source]);
                seat.map_or(0..0, |(_, place)| place..place + 1)
            }
            _ => 0..party.len(),
        }
    }

    /// Where a message starts in the sender's operand and in the receiver's result.
    pub fn offsets(&self, sender: usize, receiver: usize) -> (usize, usize) {
        match self.kind {
            CollectiveKind::AllGather(_) => (0, sender * self.bytes),
            CollectiveKind::AllToAll { .. } => (receiver * self.bytes, sender * self.bytes),
            _ => (0, 0),
        }
    }
}

/// The sets of devices that pairs join, each in ascending order.
fn connected(pairs: &[Vec<usize>], devices: usize) -> Vec<Vec<usize>> {
    let mut neighbours = vec![Vec::new(); devices];
    for pair in pairs {
        neighbours[pair[0]].push(pair[1]);
        neighbours[pair[1]].push(pair[0]);
    }
    let mut parties = Vec::new();
    for first in 0..devices {
        let (mut party, mut pending) = (Vec::new(), vec![first]);
        while let Some(device) = pending.pop() {
            party.extend((!neighbours[device].is_empty()).then_some(device));
            pending.append(&mut neighbours[device]);
        }
        party.sort_unstable();
        parties.extend((!party.is_empty()).then_some(party));
    }
    parties
}
