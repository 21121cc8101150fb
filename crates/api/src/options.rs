//! The settings of a backend, and the environment variables behind them.

use std::path::PathBuf;
use std::sync::Arc;

use pjrt_cpu_ir::ensure;
use pjrt_cpu_kernels::base::default_thread_count;

use crate::{Error, Isa, Profile, Result};

/// The settings of a [`Backend`](crate::Backend). [`Default`] ignores the environment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How many threads share the work of a run, counting the caller. From `PJRT_RUST_CPU_THREADS`.
    pub threads: usize,
    /// The widest instruction set to use, if the CPU has it. From `PJRT_RUST_CPU_ISA`.
    pub isa: Isa,
    /// Whether subnormal numbers count as zero. From `--xla_cpu_ftz` in `XLA_FLAGS`.
    pub flush_to_zero: bool,
    /// Whether constants are folded. Tests turn it off, so that their programs reach the kernels.
    #[doc(hidden)]
    pub fold_constants: bool,
    /// For tests: whether results and temporary arrays end at pages that fault when touched.
    #[doc(hidden)]
    pub guard_pages: bool,
    /// The folder that gets each program as text, before and after optimization. From `--xla_dump_to` in `XLA_FLAGS`.
    pub dump_to: Option<PathBuf>,
    /// Collects the time of each pass and thunk. `PJRT_RUST_CPU_PROFILE` gives one that is reported at exit.
    pub profile: Option<Arc<Profile>>,
    /// How many devices a PJRT client has, unless it says. From `--xla_force_host_platform_device_count`.
    #[doc(hidden)]
    pub device_count: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: default_thread_count(),
            isa: Isa::best(),
            flush_to_zero: false,
            fold_constants: true,
            guard_pages: false,
            dump_to: None,
            profile: None,
            device_count: None,
        }
    }
}

impl Options {
    /// The defaults, changed by the environment variables. Other flags in `XLA_FLAGS` are ignored.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| lookup(name).filter(|value| !value.trim().is_empty());
        let mut options = Self::default();
        if let Some(value) = variable("PJRT_RUST_CPU_THREADS") {
            options.threads = positive("PJRT_RUST_CPU_THREADS", &value)?;
        }
        if let Some(value) = variable("PJRT_RUST_CPU_ISA") {
            options.isa = available_isa(&value).map_err(|error| error.context("PJRT_RUST_CPU_ISA"))?;
        }
        if let Some(value) = variable("PJRT_RUST_CPU_PROFILE").filter(|value| value != "0") {
            options.profile = Some(crate::profile::reported_at_exit((value != "1").then(|| value.into())));
        }
        for flag in words(&variable("XLA_FLAGS").unwrap_or_default()) {
            let (name, value) = flag.split_once('=').unwrap_or((&flag, ""));
            options.apply_xla_flag(name.trim_start_matches('-'), value).map_err(|error| error.context("XLA_FLAGS"))?;
        }
        Ok(options)
    }

    pub(crate) fn apply_xla_flag(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            // Dumps are always text, and an executable always keeps its program.
            "xla_dump_hlo_as_text" | "xla_embed_ir_in_executable" => _ = boolean(name, value)?,
            "xla_cpu_ftz" => self.flush_to_zero = boolean(name, value)?,
            "xla_dump_to" => self.dump_to = (!value.is_empty()).then(|| value.into()),
            "xla_force_host_platform_device_count" => self.device_count = Some(positive(name, value)?),
            _ => {}
        }
        Ok(())
    }
}

fn available_isa(name: &str) -> Result<Isa> {
    let isa = name.trim().parse::<Isa>().map_err(|error| Error::invalid(error.to_string()))?;
    ensure!(isa.is_available(), "this CPU does not have {isa}; its best is {}", Isa::best());
    Ok(isa)
}

fn positive(name: &str, value: &str) -> Result<usize> {
    let number = value.trim().parse().ok().filter(|&number| number > 0);
    number.ok_or_else(|| Error::invalid(format!("{name} must be a positive whole number, not {value:?}")))
}

fn boolean(name: &str, value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(Error::invalid(format!("{name} must be true or false: {value:?} is not a valid bool value."))),
    }
}

/// Splits at white space outside of quotes, and drops the quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for character in text.chars() {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if character.is_whitespace() => words.push(std::mem::take(&mut word)),
            (Some(open), _) if open == character => quote = None,
            _ => word.push(character),
        }
    }
    words.push(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Options> {
        Options::from_variables(|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn known_flags_apply_and_others_are_ignored() {
        let flags = "--xla_gpu_cuda_data_dir=/x  --xla_dump_to='/a b' --xla_dump_hlo_as_text\n\
            --xla_cpu_ftz=true --xla_force_host_platform_device_count=3";
        let options = with("XLA_FLAGS", flags).unwrap();
        assert_eq!(options.dump_to, Some("/a b".into()));
        assert_eq!((options.flush_to_zero, options.device_count), (true, Some(3)));
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, value) in [
            ("PJRT_RUST_CPU_THREADS", "0"),
            ("PJRT_RUST_CPU_THREADS", "many"),
            ("PJRT_RUST_CPU_ISA", "sse9"),
            ("XLA_FLAGS", "--xla_cpu_ftz=perhaps"),
        ] {
            assert!(with(name, value).is_err_and(|error| error.message().contains(name)), "{name}={value}");
        }
    }

    #[test]
    fn an_empty_variable_counts_as_unset() {
        assert_eq!(with("PJRT_RUST_CPU_THREADS", "").unwrap().threads, default_thread_count());
    }
}
