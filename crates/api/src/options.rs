//! The settings of a backend, and the environment variables behind them.

use std::path::PathBuf;
use std::sync::Arc;

use pjrt_cpu_ir::{Computation, ensure};
use pjrt_cpu_kernels::base::default_thread_count;

use crate::{Error, Isa, Pass, PassSet, Profile, Result};

type Tamper = fn(&Computation) -> Computation;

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
    /// For how many lists of argument shapes a dynamic program keeps its executables. The default is 64.
    pub kept_specializations: usize,
    /// The optional passes that are skipped. From `--xla_disable_hlo_passes` in `XLA_FLAGS`.
    pub disabled_passes: PassSet,
    /// Whether a verifier follows every pass and the planning. It does in builds with debug assertions.
    pub verify_each_pass: bool,
    /// For tests: a change to the program after each pass that has made this rewrite.
    #[doc(hidden)]
    pub tamper: Option<(Pass, Tamper)>,
    /// For tests: whether results and temporary arrays end at pages that fault when touched.
    #[doc(hidden)]
    pub guard_pages: bool,
    /// The folder that gets each program as text, before and after optimization. From `--xla_dump_to` in `XLA_FLAGS`.
    pub dump_to: Option<PathBuf>,
    /// The passes after which the program is dumped too. From `--xla_dump_hlo_pass_re` in `XLA_FLAGS`.
    pub dumped_passes: PassSet,
    /// Collects the time of each pass and thunk. `PJRT_RUST_CPU_PROFILE` gives one that is reported at exit.
    pub profile: Option<Arc<Profile>>,
    /// How many devices a PJRT client has, unless it says. From `--xla_force_host_platform_device_count`.
    #[doc(hidden)]
    pub device_count: Option<usize>,
    /// Whether a program's devices may be in several processes.
    #[doc(hidden)]
    pub is_distributed: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: default_thread_count(),
            isa: Isa::best(),
            flush_to_zero: false,
            kept_specializations: 64,
            disabled_passes: PassSet::default(),
            verify_each_pass: cfg!(debug_assertions),
            tamper: None,
            guard_pages: false,
            dump_to: None,
            dumped_passes: PassSet::default(),
            profile: None,
            device_count: None,
            is_distributed: false,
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
            "xla_dump_hlo_pass_re" => {
                self.dumped_passes = passes_matching(value).map_err(|error| error.context(name))?
            }
            "xla_disable_hlo_passes" => {
                self.disabled_passes = optional_passes(value).map_err(|error| error.context(name))?
            }
            "xla_force_host_platform_device_count" => self.device_count = Some(positive(name, value)?),
            _ => {}
        }
        Ok(())
    }
}

/// The passes whose names have a match of a regular expression.
fn passes_matching(pattern: &str) -> Result<PassSet> {
    let regex = regex_lite::Regex::new(pattern).map_err(|error| Error::invalid(format!("{pattern:?}: {error}")))?;
    Ok(Pass::ALL.iter().copied().filter(|pass| !pattern.is_empty() && regex.is_match(pass.name())).collect())
}

/// The passes in a list of names. The other names may be those of XLA's own passes, for another backend of the process.
fn optional_passes(names: &str) -> Result<PassSet> {
    let passes: PassSet = names.split(',').filter_map(|name| Pass::from_name(name.trim())).collect();
    match passes.iter().find(|pass| !pass.is_optional()) {
        Some(pass) => Err(Error::invalid(format!("no program compiles without the pass {}", pass.name()))),
        None => Ok(passes),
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
    fn passes_are_named_in_lists_and_patterns() {
        let flags = "--xla_disable_hlo_passes=algsimp,split_loops,row_tiles --xla_dump_hlo_pass_re=^unroll";
        let options = with("XLA_FLAGS", flags).unwrap();
        assert!(options.disabled_passes.iter().eq([Pass::SplitLoops, Pass::RowTiles]));
        assert!(options.dumped_passes.iter().eq([Pass::UnrollLoops, Pass::UnrollTinyLinalg]));
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, value) in [
            ("PJRT_RUST_CPU_THREADS", "0"),
            ("PJRT_RUST_CPU_THREADS", "many"),
            ("PJRT_RUST_CPU_ISA", "sse9"),
            ("XLA_FLAGS", "--xla_cpu_ftz=perhaps"),
            ("XLA_FLAGS", "--xla_disable_hlo_passes=group"),
            ("XLA_FLAGS", "--xla_dump_hlo_pass_re=("),
        ] {
            assert!(with(name, value).is_err_and(|error| error.message().contains(name)), "{name}={value}");
        }
    }

    #[test]
    fn an_empty_variable_counts_as_unset() {
        assert_eq!(with("PJRT_RUST_CPU_THREADS", "").unwrap().threads, default_thread_count());
    }
}
