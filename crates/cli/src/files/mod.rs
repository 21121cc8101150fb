//! Arrays in files.

mod npy;
mod safetensors;

use std::path::{Path, PathBuf};

use pjrt_cpu::ir::Literal;

use crate::failure::{Blame, Result, Status};

type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An array from a file.
pub struct Named {
    /// Where it is from, for messages.
    pub name: String,
    pub array: Literal,
    /// Whether the file gives only the size of an element, as NumPy does for `bfloat16` and the like.
    pub is_untyped: bool,
}

/// The arrays of `FILE`, or the one of `FILE:NAME`. The contents tell the format.
pub fn read(path: &Path) -> Fallible<Vec<Named>> {
    let selection = path.to_str().filter(|_| !path.exists()).and_then(|text| text.split_once(".safetensors:"));
    let file = selection.map_or(path.to_owned(), |(stem, _)| format!("{stem}.safetensors").into());
    let bytes = std::fs::read(&file)?;
    if bytes.starts_with(npy::MAGIC) {
        let (array, is_untyped) = npy::read(&bytes)?;
        return Ok(vec![Named { name: file.display().to_string(), array, is_untyped }]);
    }
    if bytes.get(8) != Some(&b'{') {
        return Err("it is neither a .npy nor a .safetensors file".into());
    }
    let arrays = safetensors::read(&bytes, selection.map(|(_, name)| name))?;
    let named = |(name, array)| Named { name: format!("{}:{name}", file.display()), array, is_untyped: false };
    Ok(arrays.into_iter().map(named).collect())
}

/// Where results go.
pub enum Destination<'a> {
    Safetensors(&'a Path),
    Npy(&'a [PathBuf]),
}

impl<'a> Destination<'a> {
    /// Checks that the files can take this many results. `None` if there are no files.
    pub fn new(paths: &'a [PathBuf], results: usize) -> Result<Option<Destination<'a>>> {
        let is = |path: &Path, wanted: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
        match paths {
            [] => Ok(None),
            [path] if is(path, "safetensors") => Ok(Some(Destination::Safetensors(path))),
            _ if paths.len() == results && paths.iter().all(|path| is(path, "npy")) => {
                Ok(Some(Destination::Npy(paths)))
            }
            _ => Err(Status::Usage.because(format_args!(
                "--output takes one .safetensors file, or one .npy file for each of the {results} results"
            ))),
        }
    }

    pub fn write(&self, results: &[Literal]) -> Result<()> {
        let save = |path: &Path, bytes: Fallible<Vec<u8>>| {
            bytes.and_then(|bytes| Ok(std::fs::write(path, bytes)?)).blame(Status::BadFile, path.display())
        };
        match self {
            Destination::Safetensors(path) => save(path, safetensors::write(results)),
            Destination::Npy(paths) => {
                paths.iter().zip(results).try_for_each(|(path, array)| save(path, npy::write(array)))
            }
        }
    }
}
