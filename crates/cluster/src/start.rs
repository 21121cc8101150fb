//! Starts MPI, with the site's launcher or with none.

use std::ffi::OsString;
use std::sync::{Arc, mpsc};

use pjrt_cpu_ir::{Error, Result, ensure};

use crate::link::Link;
use crate::mpi::{Communicator, Library};
use crate::{Card, JOIN_TIME, Settings, Store, share};

/// Launchers set one of these.
const LAUNCHER_SIGNS: [&str; 3] = ["PMIX_RANK", "PMI_RANK", "PMI_ID"];

pub fn start(library: Library, store: &Arc<dyn Store>, settings: &Settings, cards: &[Card]) -> Result<&'static Link> {
    let is_running = library.is_sites && library.load()?.is_running();
    let has_launcher = library.is_sites && LAUNCHER_SIGNS.iter().any(|name| std::env::var_os(name).is_some());
    let (sender, receiver) = mpsc::channel();
    let mut variables = Variables::default();
    if !is_running && !has_launcher {
        play_launcher(&mut variables, store, settings, cards, sender.clone())?;
    }
    // On a thread of its own, for MPI does not come back if its launcher has failed.
    spawn("pjrt-mpi-start", move || _ = sender.send(library.load().and_then(Communicator::open)))?;
    let opened = receiver.recv_timeout(JOIN_TIME).unwrap_or_else(|_| Err(Error::internal("MPI's start has timed out")));
    drop(variables);
    let own = opened.as_ref().map(|own| (own.rank, own.size)).map_err(Error::to_string);
    let mut ranks = Vec::new();
    for (process, said) in share(&**store, "rank", settings, &own)?.into_iter().enumerate() {
        let (rank, size) =
            said.map_err(|reason| Error::internal(format!("process {process} cannot start MPI: {reason}")))?;
        ensure!(size == cards.len() && !ranks.contains(&rank), "the MPI job of process {process} is not JAX's job");
        ranks.push(rank);
    }
    if !is_running && !has_launcher {
        unlink_shared_memory();
    }
    Link::open(opened?, settings, cards, &ranks, has_launcher && !is_running)
}

/// MPICH leaves this to its end, which a process that dies never reaches. All processes have mapped it by now.
fn unlink_shared_memory() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| line.find("/dev/shm/mpich_").map(|start| &line[start..]));
    paths.for_each(|path| _ = std::fs::remove_file(path));
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Error::exhausted(format!("cannot start a thread: {error}")))
}

#[cfg(unix)]
fn play_launcher(
    variables: &mut Variables,
    store: &Arc<dyn Store>,
    settings: &Settings,
    cards: &[Card],
    failures: mpsc::Sender<Result<Communicator>>,
) -> Result<()> {
    use std::os::fd::IntoRawFd;

    // The processes of a node get ranks in a row. A node goes by its first process.
    let node_of = |own: &Card| cards.iter().take_while(|card| !card.machine.shares_memory_with(&own.machine)).count();
    let mut order: Vec<(usize, usize)> = cards.iter().map(node_of).zip(0..).collect();
    order.sort_unstable();
    let nodes: Vec<usize> = order.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).collect();
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().map_err(|error| Error::exhausted(error.to_string()))?;
    variables.set("PMI_FD", theirs.into_raw_fd());
    variables.set("PMI_RANK", order.iter().take_while(|own| own.1 != settings.process).count());
    variables.set("PMI_SIZE", cards.len());
    variables.set("MPIR_CVAR_PMI_VERSION", 1);
    // UCX would take over the host's signals and its allocator.
    variables.suggest("UCX_ERROR_SIGNALS", "");
    variables.suggest("UCX_DEBUG_SIGNO", "0");
    variables.suggest("UCX_MEM_EVENTS", "no");
    // Left to itself, MPICH may take a provider with which its start never ends.
    variables.suggest("MPIR_CVAR_CH4_NETMOD", "ofi");
    variables.suggest("FI_PROVIDER", "tcp");
    if nodes.len() == 1 {
        // All goes through shared memory, yet MPI opens a port.
        variables.suggest("FI_TCP_IFACE", if cfg!(target_os = "macos") { "lo0" } else { "lo" });
    }
    let (store, settings, job) = (Arc::downgrade(store), settings.clone(), cards[0].token);
    spawn("pjrt-mpi-launcher", move || {
        if let Err(error) = crate::pmi::serve(&ours, &store, &settings, job, &nodes) {
            _ = failures.send(Err(error));
            // MPI ends the process if its launcher hangs up.
            std::mem::forget(ours);
        }
    })
}

#[cfg(not(unix))]
fn play_launcher(
    _: &mut Variables,
    _: &Arc<dyn Store>,
    _: &Settings,
    _: &[Card],
    _: mpsc::Sender<Result<Communicator>>,
) -> Result<()> {
    Err(Error::unimplemented("on this system, MPI must be started by its own launcher"))
}

/// Changes to the environment, which is MPI's only way in. They are undone, so that no child process inherits them.
#[derive(Default)]
struct Variables(Vec<(&'static str, Option<OsString>)>);

#[cfg(unix)]
impl Variables {
    fn set(&mut self, name: &'static str, value: impl ToString) {
        self.0.push((name, std::env::var_os(name)));
        // SAFETY: as for any change by the host, such as Python's to `os.environ`: it is made while the client starts.
        unsafe { std::env::set_var(name, value.to_string()) };
    }

    /// Leaves the user's own choice alone.
    fn suggest(&mut self, name: &'static str, value: &str) {
        if std::env::var_os(name).is_none() {
            self.set(name, value);
        }
    }
}

impl Drop for Variables {
    fn drop(&mut self) {
        for (name, earlier) in self.0.drain(..) {
            // SAFETY: as in `set`.
            unsafe { earlier.map_or_else(|| std::env::remove_var(name), |value| std::env::set_var(name, value)) };
        }
    }
}
