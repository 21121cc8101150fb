//! The processes of a job, and the exchanges between them.
//!
//! The processes find each other through the client's key-value [`Store`], and their arrays travel over MPI. That is
//! loaded at run time through its standard ABI, and only moves bytes: the program does all arithmetic itself.
//!
//! Any failure of a run that crosses processes ends the job, for its messages are then out of step. Every process is told
//! why, and each later such run fails with that reason.

mod launch;
mod link;
mod machine;
mod mpi;
#[cfg(unix)]
mod pmi;
mod start;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use pjrt_cpu_ir::{Error, ErrorKind, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use crate::launch::{Launch, Route};
use crate::link::Link;
use crate::machine::Machine;
use crate::mpi::Library;

/// How long a process waits for the others to join.
const JOIN_TIME: Duration = Duration::from_secs(300);

/// The client's key-value store, which all processes share. A key is written once.
pub trait Store: Send + Sync {
    /// Writes a value.
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    /// Waits for a value.
    fn get(&self, key: &str, timeout: Duration) -> Result<Vec<u8>>;
}

/// How a process takes part.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Its number.
    pub process: usize,
    /// How many there are.
    pub processes: usize,
    /// How many devices it has.
    pub devices: usize,
    /// The MPI library that the user has named.
    pub named_mpi: Option<PathBuf>,
    /// The one that came with the package.
    pub packaged_mpi: Option<PathBuf>,
    /// A process that is silent for so long is taken for dead.
    pub peer_timeout: Duration,
}

/// What a process tells the others about itself.
#[derive(Clone, Serialize, Deserialize)]
struct Card {
    devices: usize,
    /// Random, and the same for all clients of the process.
    token: u64,
    machine: Machine,
    /// Why it has no MPI.
    obstacle: Option<String>,
}

/// A job that this process has joined.
pub struct Cluster {
    process: usize,
    cards: Vec<Card>,
    link: Result<&'static Link>,
}

/// MPI starts once in a process, so a later client shares the link of the first.
static LINK: OnceLock<(Vec<u64>, Result<&'static Link>)> = OnceLock::new();

impl Cluster {
    /// Waits for the other processes. If one has no MPI, only the runs that need it fail.
    pub fn join(store: Arc<dyn Store>, settings: &Settings) -> Result<Self> {
        static CLIENTS: AtomicUsize = AtomicUsize::new(0);
        static TOKEN: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()));
        let Settings { process, processes, devices, .. } = *settings;
        ensure!(process < processes, "there is no process {process} among {processes}");
        let library = Library::find(settings);
        let obstacle = library.as_ref().err().map(Error::to_string);
        let card = Card { devices, token: *TOKEN, machine: Machine::this(), obstacle };
        let cards: Vec<Card> =
            share(&*store, &format!("card/{}", CLIENTS.fetch_add(1, Ordering::Relaxed)), settings, &card)?;
        let members: Vec<_> = cards.iter().map(|card| card.token).collect();
        let (first_members, link) = LINK.get_or_init(|| {
            let lacking = cards.iter().enumerate().find_map(|(process, card)| Some((process, card.obstacle.as_ref()?)));
            let link = match lacking {
                Some((process, reason)) => Err(Error::new(ErrorKind::NotFound, format!("process {process} {reason}"))),
                None => library.and_then(|library| start::start(library, &store, settings, &cards)),
            };
            (members.clone(), link)
        });
        let has_changed =
            || Error::unimplemented("this process has been part of another job, and MPI starts only once");
        Ok(Self { process, cards, link: if *first_members == members { link.clone() } else { Err(has_changed()) } })
    }

    /// The number of this process.
    pub fn process(&self) -> usize {
        self.process
    }

    /// How many devices each process has.
    pub fn device_counts(&self) -> impl Iterator<Item = usize> {
        self.cards.iter().map(|card| card.devices)
    }

    /// This process's share of some cores, which the others that may run on just these have too.
    pub fn share_of(&self, cores: usize) -> usize {
        let is_rival = |card: &&Card| card.machine.has_cores_of(&self.cards[self.process].machine);
        let (before, rivals) =
            (self.cards[..self.process].iter().filter(is_rival).count(), self.cards.iter().filter(is_rival).count());
        (cores / rivals + usize::from(before < cores % rivals)).max(1)
    }

    /// Gives a run its place in the order of this process's runs. They must then take place one at a time, in that order.
    pub fn launch(&self, route: &Arc<Route>) -> Result<Launch> {
        Launch::new(self.link.clone()?, route.clone())
    }

    /// Notes that the client has lost a process, so that no run waits for it.
    pub fn report_loss(&self, process: usize, reason: &str) {
        self.link.iter().for_each(|link| link.report_loss(process, reason));
    }
}

/// Tells the other processes that this one will start no more runs.
pub fn leave() {
    LINK.get().iter().flat_map(|(_, link)| link).for_each(|link| link.leave());
}

/// What each process says about a subject.
fn share<T: Serialize + DeserializeOwned>(
    store: &dyn Store,
    subject: &str,
    settings: &Settings,
    own: &T,
) -> Result<Vec<T>> {
    let unreadable = |error| Error::invalid(format!("its pjrt-rust-cpu seems to be of another version: {error}"));
    store.put(&format!("{subject}/{}", settings.process), &serde_json::to_vec(own).map_err(unreadable)?)?;
    let of = |process: usize| {
        let bytes = store.get(&format!("{subject}/{process}"), JOIN_TIME);
        let said = bytes.and_then(|bytes| serde_json::from_slice(&bytes).map_err(unreadable));
        said.map_err(|error| error.context(format_args!("process {process} has not joined the job")))
    };
    (0..settings.processes).map(of).collect()
}
