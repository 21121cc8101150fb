//! Stands in for `mpiexec`. MPICH asks its launcher a few questions, as lines of text in the PMI-1 protocol, and these
//! are answered from the client's store.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::Weak;

use pjrt_cpu_ir::{Error, Result};

use crate::{Settings, Store, share};

/// Answers until MPI closes its end. `nodes` has the numbers of processes that share memory, by ascending ranks.
///
/// MPI names that memory after the job, so no two jobs may have one number.
pub fn serve(
    socket: &UnixStream,
    store: &Weak<dyn Store>,
    settings: &Settings,
    job: u64,
    nodes: &[usize],
) -> Result<()> {
    let broken = |error: std::io::Error| Error::internal(format!("cannot talk to MPI as its launcher: {error}"));
    let mut known = HashMap::from([("PMI_process_mapping".to_owned(), mapping(nodes))]);
    let (mut unsent, mut barriers) = (Vec::new(), 0);
    for line in BufReader::new(socket).lines() {
        let line = line.map_err(broken)?;
        let field =
            |name: &str| line.split(' ').find_map(|own| own.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default();
        let answer = match field("cmd") {
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=0".to_owned(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0".to_owned(),
            "get_appnum" => "appnum appnum=0 rc=0".to_owned(),
            "get_my_kvsname" => format!("my_kvsname kvsname=job{job:x} rc=0"),
            "get_universe_size" => format!("universe_size size={} rc=0", settings.processes),
            "put" => {
                unsent.push((field("key").to_owned(), field("value").to_owned()));
                "put_result rc=0".to_owned()
            }
            "get" => match known.get(field("key")) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=unknown_key".to_owned(),
            },
            "barrier_in" => {
                let store = store.upgrade().ok_or_else(|| Error::internal("MPI asks for a barrier after its start"))?;
                barriers += 1;
                known.extend(
                    share(&*store, &format!("pmi/{barriers}"), settings, &std::mem::take(&mut unsent))?.concat(),
                );
                "barrier_out rc=0".to_owned()
            }
            "finalize" => "finalize_ack rc=0".to_owned(),
            _ => return Err(Error::internal(format!("MPI says to its launcher: {line}"))),
        };
        { socket }.write_all(format!("cmd={answer}\n").as_bytes()).map_err(broken)?;
    }
    Ok(())
}

/// Runs of nodes, each as the first one, how many there are, and the processes on each.
fn mapping(nodes: &[usize]) -> String {
    let (mut text, mut first) = ("(vector".to_owned(), 0);
    for run in nodes.chunk_by(|a, b| a == b) {
        text += &format!(",({first},{},{})", run.len(), run[0]);
        first += run.len();
    }
    text + ")"
}
