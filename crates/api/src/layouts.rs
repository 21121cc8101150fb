//! Arguments and results that lie in memory in another order than row-major.

use pjrt_cpu_ir::{Builder, Computation, Dims, Module, Op, Reinterpretation, Result, Value};

use crate::Port;

/// How far a result is followed back, so that many results of one long chain take linear time.
const MOST_STEPS: usize = 64;

/// Gives each result that leaves its layout open the one in which the transpositions before it move nothing.
pub(crate) fn choose_layouts(module: &mut Module) {
    let (entry, parameters) = (&module.entry, &module.parameters);
    for (port, &result) in module.results.iter_mut().zip(entry.results()).filter(|(port, _)| port.has_open_layout) {
        // For each axis of the result, the axis of `source` that it comes from.
        let (mut source, mut axes) = (entry.definition(result), entry.shape(result).other_axes(&[]));
        for _ in 0..MOST_STEPS {
            match &source.op {
                Op::Transpose(permutation) => axes.iter_mut().for_each(|axis| *axis = permutation[*axis]),
                op if op.is_elementwise() || matches!(op, Op::Constraint(_)) => {}
                _ => break,
            }
            source = entry.definition(source.operands[0]);
        }
        let given = if let Op::Parameter(index) = source.op { parameters[index].layout.clone() } else { None };
        let minor_to_major = given.unwrap_or_else(|| (0..axes.len()).rev().collect());
        port.layout = minor_to_major.iter().map(|axis| axes.iter().position(|own| own == axis)).collect();
    }
}

/// The computation that reads and writes its arrays in their ports' layouts, if any has one.
///
/// It serves so many devices, each with all the ports. The transpositions fuse with the work next to them.
pub(crate) fn laid_out(
    computation: &Computation,
    parameters: &[Port],
    results: &[Port],
    devices: usize,
) -> Result<Option<Computation>> {
    if parameters.iter().chain(results).all(|port| port.layout.is_none()) {
        return Ok(None);
    }
    let layout = |ports: &'_ [Port], index: usize| {
        (index < ports.len() * devices).then(|| ports[index % ports.len()].layout.clone()).flatten()
    };
    let (mut builder, mut arguments) = (Builder::new(), Vec::new());
    for (index, shape) in computation.parameter_shapes().enumerate() {
        let memory = builder.parameter(shape.clone());
        arguments.push(reinterpret(&mut builder, memory, None, layout(parameters, index)));
    }
    let arrays = builder.inline(computation, &arguments).into_iter().enumerate();
    let memory: Vec<_> =
        arrays.map(|(index, own)| reinterpret(&mut builder, own, layout(results, index), None)).collect();
    builder.finish(&memory).map(Some)
}

fn reinterpret(builder: &mut Builder, value: Value, written: Option<Dims>, read: Option<Dims>) -> Value {
    let steps = Reinterpretation::new(builder.shape(value), written.as_ref(), read.as_ref());
    builder.reinterpret(value, &steps)
}
