//! Where the tests find what lies outside the workspace.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

fn path_from(variable: &str, default: &str) -> PathBuf {
    std::env::var_os(variable).map_or_else(|| root().join(default), PathBuf::from)
}

/// The folder of the public test programs, if it is there.
pub fn corpus() -> Option<PathBuf> {
    Some(path_from("PJRT_TEST_CORPUS", "../shared/corpus")).filter(|folder| folder.is_dir())
}

/// This project's plugin, as `cargo build --release` leaves it.
pub fn library() -> PathBuf {
    path_from("PJRT_TEST_LIBRARY", &format!("target/release/{DLL_PREFIX}pjrt_rust_cpu{DLL_SUFFIX}"))
}

/// A command that starts the Python that has JAX, `pypjrt` and `xla-cpu-pjrt`.
pub fn python() -> Command {
    Command::new(path_from("PJRT_TEST_PYTHON", ".venv/bin/python"))
}

/// The folder of that Python's packages.
pub fn site_packages() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let script =
            "import importlib.util, pathlib; print(pathlib.Path(importlib.util.find_spec('jaxlib').origin).parents[1])";
        output_of(python().args(["-c", script])).trim().into()
    });
    &FOLDER
}

/// What a command prints. Panics unless it succeeds.
pub fn output_of(command: &mut Command) -> String {
    let program = command.get_program().display().to_string();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}. See docs/testing.md"));
    assert!(output.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
