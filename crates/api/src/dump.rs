//! The text files that `--xla_dump_to` asks for, named as XLA names them.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Result};

const MAX_NAME_LENGTH: usize = 100;

/// The folder and the start of the file names for one program, if dumps are wanted.
pub(crate) struct Dump<'a>(Option<(&'a Path, String)>);

impl<'a> Dump<'a> {
    pub(crate) fn new(folder: Option<&'a Path>, name: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self(folder.map(|folder| {
            let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            let name: String = name.chars().take(MAX_NAME_LENGTH).map(plain).collect();
            (folder, format!("module_{:04}.{name}", COUNT.fetch_add(1, Ordering::Relaxed)))
        }))
    }

    pub(crate) fn write(&self, stage: &str, text: impl FnOnce() -> String) -> Result<()> {
        let Some((folder, prefix)) = &self.0 else { return Ok(()) };
        let path = folder.join(format!("{prefix}.{stage}.txt"));
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, text()))
            .map_err(|error| Error::invalid(format!("--xla_dump_to: cannot write {}: {error}", path.display())))
    }
}
