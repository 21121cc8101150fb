//! Where a process runs, as far as that tells what it shares with another.

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    /// Two machines may have one name.
    boot: String,
    /// Containers on one machine may not see each other's memory.
    namespaces: Vec<String>,
    /// The cores on which it may run.
    cores: String,
}

impl Machine {
    /// Other systems than Linux have only the name.
    pub fn this() -> Self {
        let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
        let namespace =
            |kind| std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default().display().to_string();
        Self {
            name: gethostname::gethostname().to_string_lossy().into_owned(),
            boot: read("/proc/sys/kernel/random/boot_id"),
            namespaces: ["net", "pid", "ipc", "user"].map(namespace).into(),
            cores: read("/proc/self/status").lines().filter(|line| line.starts_with("Cpus_allowed_list")).collect(),
        }
    }

    fn is(&self, other: &Self) -> bool {
        (&self.name, &self.boot) == (&other.name, &other.boot)
    }

    pub fn has_cores_of(&self, other: &Self) -> bool {
        self.is(other) && self.cores == other.cores
    }

    #[cfg(unix)]
    pub fn shares_memory_with(&self, other: &Self) -> bool {
        self.is(other) && self.namespaces == other.namespaces
    }
}
