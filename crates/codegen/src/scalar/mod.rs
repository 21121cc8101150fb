//! Lowers small computations, loops and branches included, to straight scalar code.
//!
//! A small array lives in registers. A large one stays in its buffer, where it is only read in small pieces or updated
//! in place: see [`placements`]. The same code runs the bodies of reductions, scatters and sorts.

mod control;
pub(crate) mod lanes;

use pjrt_cpu_ir::{Computation, Error, Instruction, Op, Result, Shape, Value};
use pjrt_cpu_kernel_ir::{Builder, IndexOp, Kernel};
use smallvec::SmallVec;

use crate::graph::{Affine, Emitter, Lanes, Node, Storage, Store, Tracer};
use crate::number::Number;
use crate::{InPlace, Lowered, Stage, arithmetic};
use pjrt_cpu_fusion::likely_trips;
use pjrt_cpu_fusion::scalar::UNROLL_LIMIT;
use pjrt_cpu_fusion::scalar::placement::{Placement, placements};
use pjrt_cpu_fusion::scalar::residence::Residence;
use pjrt_cpu_passes::BODY_ELEMENTS;

type Storages = SmallVec<[Storage; 2]>;

/// What holds for all the code of one kernel.
#[derive(Clone, Copy)]
struct Mode {
    residence: Residence,
    lanes: Option<Lanes>,
    /// The buffer that loops poll, so that the host can stop them.
    status: Option<usize>,
}

pub(crate) fn lower(region: &Computation) -> Result<Lowered> {
    lower_polling(region, status_buffer(region))
}

/// The buffer after the scratch, if the region has a loop.
fn status_buffer(region: &Computation) -> Option<usize> {
    fn has_loop(region: &Computation) -> bool {
        let mut instructions = region.instructions().iter();
        instructions.any(|own| own.op == Op::While || own.op == Op::Case && own.regions.iter().any(|own| has_loop(own)))
    }
    has_loop(region).then(|| region.parameters().len() + region.results().len() + 1)
}

/// The elements that the loops of a region are likely to compute, over all their trips.
fn looped_elements(region: &Computation, is_in_loop: bool) -> u64 {
    let elements = |instruction: &Instruction| {
        let inside = |is_in_loop| instruction.regions.iter().map(move |inner| looped_elements(inner, is_in_loop));
        match instruction.op {
            Op::While => inside(true).fold(0, u64::saturating_add).saturating_mul(likely_trips(instruction)),
            Op::Case => inside(is_in_loop).max().unwrap_or(0),
            Op::Parameter(_) | Op::Constant(_) | Op::Reshape | Op::Barrier | Op::Slice(_) | Op::Broadcast(_) => 0,
            Op::DynamicUpdateSlice | Op::Scatter(_) => u64::from(is_in_loop),
            _ => u64::from(is_in_loop) * instruction.shape().count() as u64,
        }
    };
    region.instructions().iter().map(elements).fold(0, u64::saturating_add)
}

fn lower_polling(region: &Computation, status: Option<usize>) -> Result<Lowered> {
    let Placement { residence, owners } =
        placements(region).next().ok_or_else(|| Error::internal("a scalar fusion copies a large array"))?;
    let (mut b, operand_count) = (Builder::new(), region.parameters().len());
    let argument = |operand| {
        let result = owners.iter().position(|&owner| owner == Some(operand));
        Storage::Memory(b.index(IndexOp::Buffer(result.map_or(operand, |result| operand_count + result))))
    };
    let arguments: Vec<Storage> = (0..operand_count).map(argument).collect();
    let results = run(&mut b, region, &arguments, Mode { residence, lanes: None, status })?;

    // Everything is read before anything is written, so a small result may replace any small operand.
    let small = results.iter().zip(region.result_shapes()).enumerate().filter(|(result, _)| owners[*result].is_none());
    let small: Vec<_> =
        small.map(|(result, (storage, shape))| (result, shape, elements(&mut b, storage, shape))).collect();
    let mut in_place: Vec<_> =
        owners.iter().map(|owner| owner.map_or(InPlace::May(Vec::new()), InPlace::Must)).collect();
    for (result, shape, numbers) in small {
        let pointer = b.index(IndexOp::Buffer(operand_count + result));
        Storage::Memory(pointer).set_all(&mut b, shape.element, &numbers);
        let fitting = region
            .parameter_shapes()
            .enumerate()
            .filter(|(_, operand)| !residence.is_large(operand) && operand.bytes() == shape.bytes());
        in_place[result] = InPlace::May(fitting.map(|(operand, _)| operand).collect());
    }
    let kernel = b.finish(0);
    let cycles = looped_elements(region, false).saturating_add(kernel.value_types.len() as u64);
    let stage = Stage { kernel, items: 1, item_alignment: 1, cycles, polls: status.is_some() };
    Ok(Lowered { stages: vec![stage], scratch_bytes: 0, in_place })
}

/// A scalar kernel for a sort's comparator. Buffer `i` points at the element that is parameter `i`, and the buffer
/// after those at a byte that gets 0 or 1.
pub fn lower_comparator(region: &Computation) -> Result<Kernel> {
    let mut lowered = lower_polling(region, None)?;
    Ok(lowered.stages.remove(0).kernel)
}

/// Runs the body of a reduction or a scatter on scalars.
pub(crate) fn call(b: &mut Builder, region: &Computation, arguments: &[Number]) -> Result<Vec<Number>> {
    let arguments: Vec<Storage> = arguments.iter().map(|&number| Storage::Registers([number].into())).collect();
    let results = run(b, region, &arguments, Mode { residence: Residence::USUAL, lanes: None, status: None })?;
    Ok(results.iter().zip(region.result_shapes()).map(|(result, shape)| result.get(b, shape.element, 0)).collect())
}

fn elements(b: &mut Builder, storage: &Storage, shape: &Shape) -> Vec<Number> {
    (0..shape.count()).map(|position| storage.get(b, shape.element, position)).collect()
}

fn run(b: &mut Builder, computation: &Computation, arguments: &[Storage], mode: Mode) -> Result<Storages> {
    let mut values: Vec<Storages> = Vec::with_capacity(computation.instructions().len());
    let find = |values: &[Storages], value: &Value| values[value.instruction()][value.result()].clone();
    for instruction in computation.instructions() {
        let operands: Storages = instruction.operands.iter().map(|operand| find(&values, operand)).collect();
        values.push(match &instruction.op {
            Op::Parameter(index) => Storages::from_elem(arguments[*index].clone(), 1),
            Op::Reshape | Op::Barrier => operands,
            Op::While => control::while_loop(b, instruction, &operands, mode)?,
            Op::Case => control::case(b, instruction, &operands, mode)?,
            _ => compute(b, computation, instruction, Value::new(values.len(), 0), operands, mode)
                .map_err(|error| error.context(instruction.describe()))?,
        });
    }
    Ok(computation.results().iter().map(|result| find(&values, result)).collect())
}

fn compute(
    b: &mut Builder,
    computation: &Computation,
    instruction: &Instruction,
    value: Value,
    mut operands: Storages,
    Mode { residence, lanes, .. }: Mode,
) -> Result<Storages> {
    let shape = instruction.shape();
    let is_constant = |start: &Value| matches!(computation.definition(*start).op, Op::Constant(_));
    match instruction.op {
        Op::DynamicUpdateSlice if !residence.is_large(shape) && instruction.operands[2..].iter().all(is_constant) => {}
        Op::DynamicUpdateSlice | Op::Scatter(_) => {
            return match lanes {
                Some(lanes) => lanes::update(b, computation, instruction, operands, residence, lanes),
                None => update(b, computation, instruction, operands, residence),
            };
        }
        Op::DynamicSlice | Op::Gather(_) if lanes.is_none() => {
            operands[0] = Storage::Memory(operands[0].pointer(b, shape.element))
        }
        _ => {}
    }
    if shape.count() > BODY_ELEMENTS {
        return Err(Error::unimplemented(format!("{shape} is too large for the body of a reduction, scatter or sort")));
    }
    if instruction.op.is_elementwise() {
        let types: SmallVec<[_; 3]> =
            instruction.operands.iter().map(|&operand| computation.shape(operand).element).collect();
        let element = |position| {
            let numbers: SmallVec<[Number; 3]> =
                operands.iter().zip(&types).map(|(operand, &ty)| operand.get(b, ty, position)).collect();
            arithmetic::apply(b, &instruction.op, types[types.len() - 1], shape.element, &numbers)
        };
        return Ok(Storages::from_elem(Storage::Registers((0..shape.count()).map(element).collect::<Result<_>>()?), 1));
    }

    let mut tracer = tracer(computation, instruction, &operands, lanes);
    let mut nodes = vec![Vec::new(); instruction.shapes.len()];
    for position in 0..shape.count() as i64 {
        let index = tracer.graph.unflatten(&Affine::constant(position), &shape.dims);
        for (result, nodes) in nodes.iter_mut().enumerate() {
            nodes.push(tracer.element(Value::new(value.instruction(), result), &index, None)?);
        }
    }
    let mut emitter = Emitter::in_scalar_code(b, &tracer, operands.into_vec(), lanes);
    let registers = |nodes: Vec<_>| {
        nodes.into_iter().map(|node| emitter.number(node)).collect::<Result<_>>().map(Storage::Registers)
    };
    nodes.into_iter().map(registers).collect()
}

/// A tracer of one instruction, whose operands are its buffers. Scalar constants stay known, for they may be indices.
fn tracer<'a>(
    computation: &'a Computation,
    instruction: &'a Instruction,
    buffers: &[Storage],
    lanes: Option<Lanes>,
) -> Tracer<'a> {
    let mut tracer = Tracer::new(computation, &instruction.operands, UNROLL_LIMIT);
    if let Some(lanes) = lanes {
        let shapes = instruction.operands.iter().map(|&operand| computation.shape(operand)).chain(&instruction.shapes);
        let stride = |(buffer, shape): (&Storage, &Shape)| match buffer {
            &Storage::Batched { stride, .. } => Some(stride),
            // A scalar has no axis of the batch, so all lanes agree on it.
            Storage::Registers(_) if shape.rank() > 0 => Some(0),
            _ => None,
        };
        tracer.member = Some(tracer.graph.counter(lanes.count));
        tracer.member_strides = buffers.iter().zip(shapes).map(stride).collect();
    }
    for &operand in &instruction.operands {
        if let Op::Constant(literal) = &computation.definition(operand).op
            && literal.shape().count() == 1
        {
            let constant = tracer.graph.add(Node::Constant(literal.bits(0)), literal.shape().element);
            tracer.given.insert(operand, constant);
        }
    }
    tracer
}

/// Updates a large array in place, or a copy of a small one.
fn update(
    b: &mut Builder,
    computation: &Computation,
    instruction: &Instruction,
    operands: Storages,
    residence: Residence,
) -> Result<Storages> {
    let target = |(operand, shape): (&Storage, &Shape)| match operand {
        Storage::Memory(_) if residence.is_large(shape) => operand.clone(),
        _ => Storage::Memory(Storage::Registers(elements(b, operand, shape).into()).pointer(b, shape.element)),
    };
    let results: Storages = operands.iter().zip(&instruction.shapes).map(target).collect();
    let buffers: Vec<Storage> = operands.iter().chain(&results).cloned().collect();
    let mut tracer = tracer(computation, instruction, &buffers, None);
    let steps = steps(&mut tracer, instruction)?;
    let mut emitter = Emitter::new(b, &tracer.graph, buffers, None);
    steps.iter().try_for_each(|stores| emitter.stores(stores))?;
    Ok(results)
}

/// What each element of the updates writes, in order. The results are the buffers after the operands.
fn steps(tracer: &mut Tracer, instruction: &Instruction) -> Result<Vec<Vec<Store>>> {
    // A scatter takes one window after another, wherever the windows' axes lie in the updates.
    let (updates, inner) = match &instruction.op {
        Op::Scatter(dims) => (instruction.shapes.len() + 1, &dims.update_window_dims[..]),
        _ => (1, &[][..]),
    };
    let updates = tracer.computation.shape(instruction.operands[updates]);
    let (order, member) = ([&updates.other_axes(inner)[..], inner].concat(), tracer.member);
    let stores = |position| {
        let step = tracer.graph.unflatten(&Affine::constant(position), &updates.sizes_of(&order));
        let mut index = step.clone();
        order.iter().zip(step).for_each(|(&axis, at)| index[axis] = at);
        tracer.update_stores(instruction, &index, instruction.operands.len(), member.as_slice())
    };
    (0..updates.count() as i64).map(stores).collect()
}
