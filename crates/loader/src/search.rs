//! Finding a plugin by the name of its platform.

use std::collections::HashMap;
use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Error, Result};

const LIBRARY_PATH: &str = "PJRT_PLUGIN_LIBRARY_PATH";

/// A Python package that holds a plugin.
struct Wheel {
    platforms: &'static [&'static str],
    /// What to give to `pip install`.
    package: &'static str,
    /// The folders, under `site-packages`, of its releases, the newest first.
    folders: &'static [&'static str],
    file: &'static str,
}

const WHEELS: &[Wheel] = &[
    Wheel {
        platforms: &["cpu", "xla-cpu"],
        package: "xla-cpu-pjrt",
        folders: &["xla_plugins/xla_cpu_pjrt"],
        file: "xla_cpu_pjrt.so",
    },
    Wheel {
        platforms: &["cuda"],
        package: "jax[cuda13]",
        folders: &["jax_plugins/xla_cuda13", "jax_plugins/xla_cuda12"],
        file: "xla_cuda_plugin.so",
    },
    Wheel {
        platforms: &["rocm"],
        package: "jax-rocm7-pjrt",
        folders: &["jax_plugins/xla_rocm7", "jax_plugins/xla_rocm60"],
        file: "xla_rocm_plugin.so",
    },
    Wheel { platforms: &["tpu"], package: "libtpu", folders: &["libtpu"], file: "libtpu.so" },
];

/// Finds the library of a platform, such as `cuda`, in the environment of this process. A path stands for itself.
///
/// See [`Search`] for the places that are tried.
pub fn find_plugin(platform_or_path: &str) -> Result<PathBuf> {
    Search::from_env().find(platform_or_path)
}

/// The places to look for plugins. Nothing is ever downloaded.
///
/// 1. The file named by `PJRT_PLUGIN_PATH_<PLATFORM>`, in capitals and with `_` for `-`.
/// 2. The folders of `PJRT_PLUGIN_LIBRARY_PATH`.
/// 3. Installed wheels, for the platforms `cpu`, `xla-cpu`, `cuda`, `rocm` and `tpu`. They are sought in the
///    folders given to [`site_packages`](Self::site_packages), in `VIRTUAL_ENV` and `CONDA_PREFIX`, and last
///    wherever the `python3` on the `PATH` imports from. For `cpu`, this project's wheel comes before upstream's.
#[derive(Clone, Default)]
pub struct Search {
    variables: HashMap<OsString, OsString>,
    site_packages: Vec<PathBuf>,
}

impl Search {
    /// A search guided by the environment variables of this process.
    pub fn from_env() -> Search {
        Search { variables: std::env::vars_os().collect(), site_packages: Vec::new() }
    }

    /// Searches as if an environment variable had this value.
    pub fn variable(mut self, name: &str, value: impl Into<OsString>) -> Search {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Adds a folder of installed Python packages.
    pub fn site_packages(mut self, folder: impl Into<PathBuf>) -> Search {
        self.site_packages.push(folder.into());
        self
    }

    /// Finds the library of a platform. A name with a dot or a path separator is taken as a path.
    pub fn find(&self, platform_or_path: &str) -> Result<PathBuf> {
        if platform_or_path.contains(|c| c == '.' || std::path::is_separator(c)) {
            return existing(platform_or_path.into(), "there is no such file");
        }
        let platform = platform_or_path.to_lowercase();
        let variable = format!("PJRT_PLUGIN_PATH_{}", platform.to_uppercase().replace('-', "_"));
        if let Some(path) = self.get(&variable) {
            return existing(path.into(), &format!("{variable} names it, but there is no such file"));
        }
        let mut searched = vec![format!("{variable}, which is not set")];
        if self.get(LIBRARY_PATH).is_none() {
            searched.push(format!("{LIBRARY_PATH}, which is not set"));
        }
        for path in self.library_candidates(&platform).into_iter().chain(self.wheel_candidates(&platform)) {
            if path.is_file() {
                return Ok(path);
            }
            let place = path.display().to_string();
            if !searched.contains(&place) {
                searched.push(place);
            }
        }
        let advice = match wheel_of(&platform) {
            Some(wheel) => format!("Install one with `pip install '{}'`, or set {variable}.", wheel.package),
            None => format!("Set {variable}, or name one of cpu, xla-cpu, cuda, rocm and tpu."),
        };
        Err(Error::NotFound { platform, searched, advice })
    }

    fn get(&self, name: &str) -> Option<&OsString> {
        self.variables.get(std::ffi::OsStr::new(name)).filter(|value| !value.is_empty())
    }

    fn library_candidates(&self, platform: &str) -> Vec<PathBuf> {
        let names = [
            format!("pjrt_c_api_{platform}_plugin"),
            format!("pjrt_plugin_{platform}"),
            format!("pjrt-plugin-{platform}"),
        ];
        let folders = self.get(LIBRARY_PATH).into_iter().flat_map(std::env::split_paths);
        folders
            .filter(|folder| !folder.as_os_str().is_empty())
            .flat_map(|folder| names.iter().map(move |name| folder.join(name).with_extension(DLL_EXTENSION)))
            .collect()
    }

    /// Python is started only if the iterator gets that far.
    fn wheel_candidates(&self, platform: &str) -> impl Iterator<Item = PathBuf> {
        let mut files = Vec::new();
        if platform == "cpu" {
            files.push(PathBuf::from(format!("pjrt_rust_cpu/{DLL_PREFIX}pjrt_rust_cpu.{DLL_EXTENSION}")));
        }
        if let Some(wheel) = wheel_of(platform) {
            files.extend(wheel.folders.iter().map(|folder| Path::new(folder).join(wheel.file)));
        }
        let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| self.get(name));
        let from_python = (!files.is_empty()).then_some(self).into_iter().flat_map(Search::python_import_path);
        let folders = self.site_packages.iter().cloned().chain(prefixes.flat_map(site_packages_under));
        folders
            .chain(from_python)
            .flat_map(move |folder| files.iter().map(|file| folder.join(file)).collect::<Vec<_>>())
    }

    fn python_import_path(&self) -> Vec<PathBuf> {
        let Some(path) = self.get("PATH") else { return Vec::new() };
        let output = Command::new(if cfg!(windows) { "python" } else { "python3" })
            .args(["-X", "utf8", "-c", "import sys; print(*sys.path, sep='\\n')"])
            .env("PATH", path)
            .stdin(Stdio::null())
            .output();
        let listing = output.map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listing).lines().map(PathBuf::from).filter(|folder| folder.is_dir()).collect()
    }
}

fn wheel_of(platform: &str) -> Option<&'static Wheel> {
    WHEELS.iter().find(|wheel| wheel.platforms.contains(&platform))
}

fn existing(path: PathBuf, reason: &str) -> Result<PathBuf> {
    if path.is_file() { Ok(path) } else { Err(Error::Open { path, reason: reason.to_owned() }) }
}

fn site_packages_under(prefix: &OsString) -> Vec<PathBuf> {
    // Windows has no folder for Python's version.
    let library = Path::new(prefix).join("lib");
    let versions = library.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<_> =
        versions.chain([library]).map(|folder| folder.join("site-packages")).filter(|folder| folder.is_dir()).collect();
    folders.sort();
    folders
}
