//! The pass manager. It knows each pass and rewrite by name, and times, shows, verifies or skips it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pjrt_cpu_ir::{Computation, Error, ErrorKind, Result, verify};
use pjrt_cpu_target::Target;

macro_rules! passes {
    ($($variant:ident $name:literal $summary:literal,)*) => {
        /// A pass, or a rewrite that a pass makes along with others. They are listed in the order in which they first run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Pass {
            $(#[doc = $summary] $variant,)*
        }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in flags, dumps and errors.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it does.
            pub const fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }
    };
}

passes! {
    Partition "partition" "Propagates shardings, and writes the program of one device.",
    MergeDevices "merge_devices" "Runs a program once on whole arrays, if its devices would exchange more.",
    CombineAllReduces "combine_all_reduces" "Joins small all-reduces that do not wait for each other.",
    LowerCollectives "lower_collectives" "Turns collectives into exchanges of rows and arithmetic.",
    Simplify "simplify" "Inlines calls, expands rare operations, merges equal ones and removes dead ones.",
    ConstantFolding "constant_folding" "Does operations on small constants.",
    SimplifyElementwise "simplify_elementwise" "Applies identities, and moves broadcasts and transposes outward.",
    SimplifyViews "simplify_views" "Joins and cancels broadcasts, reshapes, transposes and reversals.",
    SimplifySlices "simplify_slices" "Joins and cancels slices, pads and concatenations.",
    SimplifyIndexing "simplify_indexing" "Turns gathers, scatters and dynamic slices into plainer operations.",
    SimplifyProducts "simplify_products" "Folds transposes and broadcasts into dots and convolutions.",
    SimplifyReductions "simplify_reductions" "Finds scans and whole reductions among windows, and drops idle axes.",
    MaskedUpdates "masked_updates" "Turns a select between updated arrays into updates in place.",
    SelectBranches "select_branches" "Turns a tiny case into selects.",
    UnrollLoops "unroll_loops" "Unrolls short loops.",
    HoistInvariants "hoist_invariants" "Moves work that is the same on every trip out of its loop.",
    SplitLoops "split_loops" "Does the work that needs no earlier trip for many trips at once.",
    Prepare "prepare" "Rewrites bitcasts, scans and `select_and_scatter` into forms that have code.",
    ReadBeforeUpdate "read_before_update" "Moves small reads before the update that overwrites their array.",
    ReduceComputedMatrices "reduce_computed_matrices" "Turns a vector times a computed matrix into a reduction.",
    MultiplyGroups "multiply_groups" "Multiplies only the rows of each group in a ragged dot.",
    SplitComplexVectors "split_complex_vectors" "Makes a real product of a few complex vectors times a large matrix.",
    ScanLongWindows "scan_long_windows" "Folds a long sliding window with two scans.",
    UnrollTinyLinalg "unroll_tiny_linalg" "Unrolls tiny factorizations and solves inside scalar code.",
    StageOverlappingUpdates "stage_overlapping_updates" "Computes first an update that reads its own target.",
    SplitScatters "split_scatters" "Cuts a large scatter into parts for threads.",
    HoistScatterIndices "hoist_scatter_indices" "Computes first the indices that many rows of a scatter share.",
    StackAlongLastAxis "stack_along_last_axis" "Stacks a few arrays where a transpose would put them.",
    LeaveOutputsUnset "leave_outputs_unset" "Does not fill the arrays that a loop overwrites row by row.",
    NativeControlFlow "native_control_flow" "Makes one kernel of a loop or a branch on small arrays.",
    TransposeLoopMatrices "transpose_loop_matrices" "Transposes or packs a matrix once, before the loop that reads it.",
    RotateLoops "rotate_loops" "Moves a loop's condition to the end of its body.",
    RecomputeScores "recompute_scores" "Lets the gradient of a large attention compute its scores again.",
    RowTiles "row_tiles" "Runs row programs, such as softmax and attention, tile by tile.",
    SkipMaskedColumns "skip_masked_columns" "Lets each tile of attention leave out the columns that its mask removes.",
    ImageBands "image_bands" "Runs a depthwise convolution and the pointwise layers around it band by band.",
    MirrorSymmetricDots "mirror_symmetric_dots" "Computes half of a matrix times its own transpose.",
    DotViews "dot_views" "Lets a library dot read slices, transposes and narrow arrays where they lie.",
    FinishProducts "finish_products" "Lets a library product add its bias and residual, and apply its rectifier.",
    Group "group" "Groups instructions into fusions.",
    OverlapExchanges "overlap_exchanges" "Lets a device compute while its messages to other processes are under way.",
    AssignStreams "assign_streams" "Lets independent thunks of the plan run at the same time.",
}

impl Pass {
    /// The pass with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|pass| pass.name() == name)
    }

    /// Whether a program compiles without it.
    pub fn is_optional(self) -> bool {
        !matches!(self, Self::Partition | Self::LowerCollectives | Self::Simplify | Self::Prepare | Self::Group)
    }
}

/// A set of passes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PassSet(u64);

impl PassSet {
    /// Whether it has a pass.
    pub fn contains(self, pass: Pass) -> bool {
        self.0 >> pass as u32 & 1 == 1
    }

    /// The set with one more pass.
    #[must_use]
    pub fn with(self, pass: Pass) -> Self {
        Self(self.0 | 1 << pass as u32)
    }

    /// Its passes, in order.
    pub fn iter(self) -> impl Iterator<Item = Pass> + Clone {
        Pass::ALL.iter().copied().filter(move |&pass| self.contains(pass))
    }
}

impl FromIterator<Pass> for PassSet {
    fn from_iter<Passes: IntoIterator<Item = Pass>>(passes: Passes) -> Self {
        passes.into_iter().fold(Self::default(), Self::with)
    }
}

/// The names, with commas between.
impl std::fmt::Debug for PassSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.iter().map(Pass::name).collect::<Vec<_>>().join(", "))
    }
}

/// Who is told about the passes.
pub trait Observer {
    /// A pass has taken this long.
    fn timed(&self, _pass: Pass, _time: Duration) {}

    /// A pass has made a computation, with these rewrites. Some passes work on one region at a time. The observer may
    /// put another computation in its place.
    fn made(&self, _pass: Pass, _rewrites: PassSet, computation: Computation) -> Result<Computation> {
        Ok(computation)
    }
}

/// The settings for the passes of one program.
pub struct PassManager<'a> {
    target: Target,
    /// The optional passes that are skipped.
    pub disabled: PassSet,
    /// Whether the verifier follows each pass.
    pub verifies: bool,
    /// Who is told about each pass.
    pub observer: Option<&'a dyn Observer>,
}

impl PassManager<'_> {
    /// All passes, for this machine, with no verifier and no observer.
    pub fn new(target: Target) -> Self {
        let target = target.with_threads(1);
        Self { target, disabled: PassSet::default(), verifies: false, observer: None }
    }

    /// The machine, as if it had one thread: a program must give the same bits on any number of them.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Runs a pass that makes rewrites of its own.
    pub fn run_with_rewrites(
        &self,
        pass: Pass,
        work: impl FnOnce(Rewrites) -> Result<(Computation, PassSet)>,
    ) -> Result<Computation> {
        let start = self.observer.map(|_| Instant::now());
        let (computation, made) = work(Rewrites { disabled: self.disabled, made: Cell::default() })?;
        self.end(pass, start, made, computation)
    }

    /// Runs a pass that always makes a computation.
    pub fn run(&self, pass: Pass, work: impl FnOnce() -> Result<Computation>) -> Result<Computation> {
        self.run_with_rewrites(pass, |_| Ok((work()?, PassSet::default())))
    }

    /// Runs a pass that gives `None` where it finds nothing to do, unless it is disabled.
    pub fn try_run(
        &self,
        pass: Pass,
        work: impl FnOnce() -> Result<Option<Computation>>,
    ) -> Result<Option<Computation>> {
        if self.disabled.contains(pass) {
            return Ok(None);
        }
        let start = self.observer.map(|_| Instant::now());
        let Some(computation) = work()? else {
            self.report_time(pass, start);
            return Ok(None);
        };
        self.end(pass, start, PassSet::default(), computation).map(Some)
    }

    fn report_time(&self, pass: Pass, start: Option<Instant>) {
        if let Some((observer, start)) = self.observer.zip(start) {
            observer.timed(pass, start.elapsed());
        }
    }

    fn end(&self, pass: Pass, start: Option<Instant>, made: PassSet, computation: Computation) -> Result<Computation> {
        self.report_time(pass, start);
        let computation = match self.observer {
            Some(observer) => observer.made(pass, made, computation)?,
            None => computation,
        };
        if self.verifies {
            verify_output(made.with(pass), &computation)?;
        }
        Ok(computation)
    }
}

/// Verifies what some passes have made. An error is their fault.
pub fn verify_output(passes: PassSet, computation: &Computation) -> Result<()> {
    verify(computation).map_err(|error| match error.kind() {
        // An array that was within the limits may be beyond them once it is widened.
        ErrorKind::ResourceExhausted => error,
        _ => Error::internal(format!("the passes {passes:?} made a malformed program: {error}")),
    })
}

/// The rewrites that one run of a pass may make, and those that it has made.
pub struct Rewrites {
    disabled: PassSet,
    made: Cell<PassSet>,
}

impl Rewrites {
    /// Whether a rewrite may be made.
    pub fn allows(&self, rewrite: Pass) -> bool {
        !self.disabled.contains(rewrite)
    }

    /// Notes that a rewrite has been made.
    pub fn note(&self, rewrite: Pass) {
        self.made.update(|made| made.with(rewrite));
    }

    /// Tries a rewrite, unless it is disabled.
    pub fn attempt<T>(&self, rewrite: Pass, work: impl FnOnce() -> Option<T>) -> Option<T> {
        self.allows(rewrite).then(work).flatten().inspect(|_| self.note(rewrite))
    }

    /// As [`Rewrites::attempt`], for one that can fail.
    pub fn try_attempt<T>(&self, rewrite: Pass, work: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
        self.attempt(rewrite, || work().transpose()).transpose()
    }

    /// Those that have been made.
    pub fn made(&self) -> PassSet {
        self.made.get()
    }
}
