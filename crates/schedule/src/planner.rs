//! Plans a program, and each function in it.

use std::cell::Cell;
use std::rc::Rc;

use pjrt_cpu_ir::{Computation, Donation, Result, Shape};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::buffers::{Access, Binding, Buffers};
use crate::constants::{Constant, Constants};
use crate::donation::pair_donors;
use crate::gather::gather_ahead;
use crate::kernels::Kernels;
use crate::layout::ALIGNMENT;
use crate::library::Library;
use crate::thunk::{Function, Place, number, relocate};
use crate::verify::verify;
use crate::{overlap, streams};

/// How a program is planned.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The machine, with the threads that large thunks are split over.
    pub target: Target,
    /// For tests: whether each temporary gets memory of its own, to end at a page that faults when touched.
    pub guard_pages: bool,
    /// Whether the verifier checks each function. It always sees the temporaries laid out in an arena.
    pub verifies: bool,
    /// Whether independent thunks may run at the same time.
    pub has_streams: bool,
    /// Whether exchanges take time, so that other thunks should run meanwhile.
    pub overlaps_exchanges: bool,
}

/// A planned program.
pub struct Plan<'c> {
    /// The function to run.
    pub main: Function,
    /// The number of kernels that its thunks call.
    pub kernel_count: usize,
    /// The size of each argument.
    pub argument_sizes: Vec<usize>,
    /// The size of each result.
    pub result_sizes: Vec<usize>,
    /// What each result's address must be a multiple of. Temporaries of other types may live in it.
    pub result_alignments: Vec<usize>,
    /// For each result, the parameter whose memory it takes.
    pub donors: Vec<Option<usize>>,
    /// The size of the block of constants.
    pub constant_bytes: usize,
    /// What is in that block.
    pub constants: Vec<Constant<'c>>,
}

/// Plans a fused computation. `donations` has an entry for each parameter, or none at all.
pub fn plan<'c>(
    computation: &'c Computation,
    donations: &[Donation],
    kernels: &'c Kernels<'c>,
    library: &mut dyn Library,
    options: Options,
) -> Result<Plan<'c>> {
    let (donors, (constants, analyses)) = (pair_donors(computation, donations)?, Default::default());
    let mut compiler = Compiler { kernels, library, options, constants, analyses, planned: 0, widest_element: 1 };
    let mut main = compiler.function(computation, &donors, options.target, Results::Lent)?;
    number(&mut main.thunks, &mut 0);
    let result_alignments = result_alignments(computation, &may_be_lent(&mut main, &donors), compiler.widest_element);
    let (constant_bytes, constants) = compiler.constants.into_parts();
    let argument_sizes = computation.parameter_shapes().map(Shape::bytes).collect();
    let result_sizes = computation.result_shapes().map(Shape::bytes).collect();
    Ok(Plan {
        main,
        kernel_count: kernels.batch().len(),
        argument_sizes,
        result_sizes,
        result_alignments,
        donors,
        constant_bytes,
        constants,
    })
}

/// A result may first hold a value of a wider type and the same size, or host temporaries of any size.
fn result_alignments(computation: &Computation, may_be_lent: &[bool], widest_element: usize) -> Vec<usize> {
    let alignment = |(shape, &may_be_lent): (&Shape, &bool)| match shape.bytes() {
        0 => 1,
        bytes if may_be_lent && bytes.is_multiple_of(ALIGNMENT) => ALIGNMENT,
        bytes => widest_element.min(1 << bytes.trailing_zeros()).max(shape.element.real().size()),
    };
    computation.result_shapes().zip(may_be_lent).map(alignment).collect()
}

/// A result that only one thunk names holds nothing else, and neither does one with a donor.
fn may_be_lent(main: &mut Function, donors: &[Option<usize>]) -> Vec<bool> {
    let mentions = vec![Cell::new(0usize); main.slot_count];
    relocate(&mut main.thunks, &|place| {
        mentions[place.base].update(|count| count + 1);
        place
    });
    let results = &mentions[Function::FIRST_PARAMETER + main.parameter_count..];
    results.iter().zip(donors).map(|(count, donor)| count.get() > 1 && donor.is_none()).collect()
}

/// What the functions of one program share while they are planned.
pub(crate) struct Compiler<'l, 'c> {
    pub kernels: &'c Kernels<'c>,
    pub library: &'l mut dyn Library,
    pub options: Options,
    pub constants: Constants<'c>,
    /// By a region's address and the number of threads that it runs with.
    pub analyses: FxHashMap<(*const Computation, usize), Rc<Analysis<'c>>>,
    /// How many instructions have been planned, counting a region once for each use.
    pub planned: usize,
    /// The largest alignment that the elements of any of its arrays have, scalars aside.
    pub widest_element: usize,
}

/// What a function may do with the memory of its results.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Results {
    /// Temporaries may use it before the results do.
    Lent,
    Kept,
}

/// Plans one [`Function`].
pub(crate) struct Planner<'p, 'l, 'c> {
    pub compiler: &'p mut Compiler<'l, 'c>,
    pub target: Target,
    pub buffers: Buffers,
    pub slot_count: usize,
    pub widest_call: usize,
    /// The buffer of the run's status.
    pub status: usize,
}

impl<'c> Compiler<'_, 'c> {
    /// `donors` has, for each result, the parameter whose memory it takes.
    pub fn function(
        &mut self,
        computation: &'c Computation,
        donors: &[Option<usize>],
        target: Target,
        results: Results,
    ) -> Result<Function> {
        let (parameter_count, result_count) = (computation.parameters().len(), computation.results().len());
        let first_result = Function::FIRST_PARAMETER + parameter_count;
        let mut buffers = Buffers::new();
        let mut port = |(shape, slot): (&Shape, usize), access| buffers.add(shape.bytes(), Binding::Slot(slot), access);
        let parameters = computation.parameter_shapes().zip(Function::FIRST_PARAMETER..);
        let mut parameters: Vec<usize> = parameters.map(|parameter| port(parameter, Access::ReadOnly)).collect();
        let targets: Vec<usize> =
            computation.result_shapes().zip(first_result..).map(|result| port(result, Access::Target)).collect();
        let mut hosts = Vec::new();
        for (&target, donor) in targets.iter().zip(donors) {
            match *donor {
                Some(donor) => parameters[donor] = target,
                None if results == Results::Lent => hosts.push(target),
                None => {}
            }
        }

        let slot_count = first_result + result_count;
        let status = buffers.add(0, Binding::Slot(Function::STATUS), Access::ReadOnly);
        let mut planner = Planner { compiler: self, target, buffers, slot_count, widest_call: 0, status };
        let filled: Vec<usize> = targets.iter().zip(donors).filter(|own| own.1.is_none()).map(|own| *own.0).collect();
        let targets: Vec<_> = targets.into_iter().map(Some).collect();
        let (mut thunks, spans) = planner.region(computation, &parameters, &targets)?;
        planner.move_results(computation, &spans, &targets, &mut thunks);
        let Planner { mut buffers, mut slot_count, widest_call, .. } = planner;
        if self.options.has_streams && target.threads > 1 && results == Results::Lent {
            streams::assign(&mut thunks, &mut buffers, target);
        }

        if self.options.overlaps_exchanges {
            overlap::defer_waits(&mut thunks, &mut buffers);
        }
        if self.options.verifies {
            let mut packed = buffers.clone();
            packed.pack(&hosts);
            verify(&thunks, &packed, &filled)?;
        }
        let (arena_bytes, guarded) = match self.options.guard_pages {
            true => (0, buffers.separate(&mut slot_count)),
            false => (buffers.pack(&hosts), Vec::new()),
        };
        relocate(&mut thunks, &|place: Place| buffers.resolve(place));
        let gathered_count = gather_ahead(&mut thunks, 0);
        Ok(Function {
            thunks,
            parameter_count,
            result_count,
            slot_count,
            widest_call,
            gathered_count,
            arena_bytes,
            guarded,
        })
    }
}
