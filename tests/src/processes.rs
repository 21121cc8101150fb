//! Runs [sharded](crate::sharded) programs across processes. Each must get the bits that it gets when it runs all the
//! devices itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pjrt_cpu::ffi::UserData;
use pjrt_cpu::{Argument, Array, Error, Placement};
use pjrt_cpu_cluster::{Cluster, Route, Settings, Store};

use crate::backend::Backend;
use crate::{Outcome, random, sharded};

/// A store with a file for each key.
struct Folder(PathBuf);

impl Store for Folder {
    fn put(&self, key: &str, value: &[u8]) -> pjrt_cpu::Result<()> {
        let path = self.0.join(key.replace('/', "-"));
        let written = std::fs::write(path.with_extension("new"), value);
        written
            .and_then(|()| std::fs::rename(path.with_extension("new"), path))
            .map_err(|error| Error::internal(error.to_string()))
    }

    fn get(&self, key: &str, timeout: Duration) -> pjrt_cpu::Result<Vec<u8>> {
        let start = Instant::now();
        loop {
            match std::fs::read(self.0.join(key.replace('/', "-"))) {
                Err(_) if start.elapsed() < timeout => std::thread::sleep(Duration::from_millis(5)),
                read => return read.map_err(|error| Error::internal(error.to_string())),
            }
        }
    }
}

/// Joins the processes that share a folder.
pub fn join(folder: &Path, process: usize, processes: usize, mpi: &Path) -> Outcome<Cluster> {
    let (packaged_mpi, peer_timeout) = (Some(mpi.into()), Duration::from_secs(30));
    let settings = Settings { process, processes, devices: 1, named_mpi: None, packaged_mpi, peer_timeout };
    Ok(Cluster::join(Arc::new(Folder(folder.into())), &settings)?)
}

/// Checks the program of a seed, with its devices dealt out at random. All processes call this alike.
pub fn check_seed(cluster: &Cluster, seed: u64) -> Outcome {
    let case = random::generate(seed);
    let executable = Backend::distributed().compile(sharded::spread(&case, seed)?)?;
    let (mut rng, count) = (fastrand::Rng::with_seed(seed), executable.device_count());
    let mut homes: Vec<usize> = (0..count).map(|device| device % cluster.device_counts().count()).collect();
    rng.shuffle(&mut homes);
    let devices: Vec<u32> = (0..count as u32).filter(|&device| homes[device as usize] == cluster.process()).collect();
    if devices.is_empty() {
        return Ok(());
    }
    let arguments = sharded::shards(&case, &executable);
    let expected = Backend::call(&executable, &arguments)?;
    let own = |all: &[pjrt_cpu_ir::Literal]| -> Vec<_> {
        let each = all.len() / count;
        devices.iter().flat_map(|&device| &all[device as usize * each..][..each]).cloned().collect()
    };
    let arrays = own(&arguments).into_iter().map(|own| Ok(Array::from_bytes(own.shape().clone(), own.bytes())?.into()));
    let mut arrays: Vec<Argument> = arrays.collect::<Outcome<_>>()?;
    let launch = cluster.launch(&Arc::new(Route::new(homes, executable.signature(), executable.name())))?;
    let placement = Placement { devices: &devices, network: Some(&launch) };
    // SAFETY: there is no user data, and the arguments own their memory.
    #[expect(unsafe_code)]
    let results = unsafe { executable.run_placed(placement, &mut arrays, &UserData::new(), None) };
    launch.end(results.as_ref().err());
    match results?.iter().zip(own(&expected)).position(|(actual, expected)| actual.bytes() != expected.bytes()) {
        Some(index) => {
            Err(format!("result {index} of the devices {devices:?} is not what it is in one process").into())
        }
        None => Ok(()),
    }
}
