//! The nest of a `dynamic_update_slice` or a `scatter`, which writes in place.

use pjrt_cpu_ir::{Computation, Instruction, Op, Result, ScatterDims};

use super::nest::{Nest, Role};

pub(super) fn nest(region: &Computation, root: &Instruction) -> Result<Nest> {
    let (dims, roles) = match &root.op {
        Op::Scatter(scatter) => {
            let dims = &region.shape(root.operands[root.shapes.len() + 1]).dims;
            (dims, scatter_roles(scatter, root, dims.len()))
        }
        _ => (&region.shape(root.operands[1]).dims, vec![Role::Free; root.shape().rank()]),
    };
    // Single elements have no use for lanes, and a branch around each takes a third of the instructions of a clamp.
    let long_roles = dims.iter().zip(&roles).filter(|axis| *axis.0 > 1).map(|axis| *axis.1);
    let (branches, mut condition) = (long_roles.max() == Some(Role::Ordered), None);
    let mut nest = Nest::trace(region, dims, &roles, |tracer, index, loops| {
        let counters: Vec<_> = loops.iter().map(|level| level.counter).collect();
        let first_result = region.parameters().len();
        match &root.op {
            Op::Scatter(scatter) if branches => {
                let (stores, fits) = tracer.unclamped_stores(root, scatter, index, first_result, &counters)?;
                condition = fits;
                Ok(stores)
            }
            _ => tracer.update_stores(root, index, first_result, &counters),
        }
    })?;
    nest.condition = condition;
    nest.graph.needs_one_lane |= condition.is_some();
    // Windows must be taken one after another, so the loops within a window go inside.
    nest.loops.sort_by_key(|level| level.role);
    Ok(nest)
}

/// The role of each axis of a scatter's updates.
fn scatter_roles(dims: &ScatterDims, scatter: &Instruction, rank: usize) -> Vec<Role> {
    let kept = scatter.shape().other_axes(&[&dims.inserted_window_dims[..], &dims.input_batching_dims].concat());
    let mut axes_of_indices = (0..).filter(|&axis| axis != dims.index_vector_dim);
    let role = |axis| match dims.update_window_dims.iter().position(|&window| window == axis) {
        Some(k) if dims.scatter_dims_to_operand_dims.contains(&kept[k]) => Role::Window,
        Some(_) => Role::FreeInside,
        None if axes_of_indices.next().is_some_and(|axis| dims.scatter_indices_batching_dims.contains(&axis)) => {
            Role::Free
        }
        None => Role::Ordered,
    };
    (0..rank).map(role).collect()
}
