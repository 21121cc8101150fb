//! Handing the client over to another plugin.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use pjrt_c_api::PJRT_Error_Code;
use pjrt_cpu::{Error, Result, catch_panic};
use pjrt_loader::{Plugin, Search};

use crate::error::with_code;

const VARIABLE: &str = "PJRT_RUST_CPU_DELEGATE";
const HAS_CODE_GENERATOR: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"));

thread_local! {
    /// Set while the other plugin is opened, which calls back here if it is this one.
    static IS_OPENING: Cell<bool> = const { Cell::new(false) };
}

/// Where the Python of this process imports from, if it has said.
static IMPORT_PATH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a folder in which to seek upstream's wheels.
pub fn search_in(folder: PathBuf) {
    IMPORT_PATH.lock().unwrap_or_else(PoisonError::into_inner).push(folder);
}

/// The plugin that serves clients in our place, if any. The first call decides for the whole process.
pub fn chosen() -> Result<Option<&'static Plugin>> {
    static CHOSEN: OnceLock<Result<Option<Plugin>>> = OnceLock::new();
    if IS_OPENING.get() {
        return Ok(None);
    }
    CHOSEN.get_or_init(|| catch_panic(choose)).as_ref().map(Option::as_ref).map_err(Error::clone)
}

fn choose() -> Result<Option<Plugin>> {
    let (name, reason) = match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
        Some(name) => (name.to_string_lossy().into_owned(), format!("{VARIABLE}={}", name.display())),
        None if HAS_CODE_GENERATOR => return Ok(None),
        None => ("xla-cpu".into(), format!("pjrt-rust-cpu cannot generate code for {}", std::env::consts::ARCH)),
    };
    let failure =
        |cause: &dyn std::fmt::Display| with_code(PJRT_Error_Code::FAILED_PRECONDITION, format!("{reason}: {cause}"));
    let import_path = IMPORT_PATH.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let search = import_path.into_iter().chain(own_site_packages()).fold(Search::from_env(), Search::site_packages);
    IS_OPENING.set(true);
    let plugin = search.find(&name).and_then(Plugin::open);
    IS_OPENING.set(false);
    match plugin.map_err(|error| failure(&error))? {
        plugin if plugin.raw_api() == crate::table::api() => Err(failure(&"pjrt-rust-cpu cannot delegate to itself")),
        plugin => Ok(Some(plugin)),
    }
}

/// The folder above the library's own. If the library came in a wheel, upstream's wheels are there too.
fn own_site_packages() -> Option<PathBuf> {
    Some(crate::own_library::path()?.parent()?.parent()?.to_owned())
}
