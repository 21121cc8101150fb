//! Arrays with no elements.

use pjrt_cpu_ir::{Dims, ElementType, Instruction, Op, Shape, Shapes, Value, Values};

use crate::rewriter::{Rewriter, one};

impl Rewriter {
    pub(super) fn expand_empty(&mut self, node: &Instruction) -> Option<Values> {
        let no_results = node.shapes.iter().all(|shape| shape.count() == 0);
        let is_empty = |&value: &Value| self.shape(value).count() == 0;
        if !(no_results || node.operands.iter().any(is_empty)) {
            return None;
        }
        let operands = &node.operands;
        Some(match &node.op {
            Op::Constant(_) | Op::CustomCall(_) | Op::While | Op::Case | Op::Barrier | Op::RowTiles(_) => return None,
            _ if no_results => node.shapes.iter().map(|shape| self.splat(shape, 0)).collect(),
            Op::Concatenate(axis) => {
                let pieces: Values = operands.iter().copied().filter(|value| !is_empty(value)).collect();
                one(self.concatenate(&pieces, *axis))
            }
            Op::DynamicUpdateSlice => one(operands[0]),
            Op::Scatter(_) if is_empty(&operands[operands.len() - 1]) => operands[..node.shapes.len()].into(),
            Op::Scatter(_) | Op::Gather(_) if !is_empty(&operands[0]) => self.index_a_unit_axis(node),
            // The last operands are the padding or the initial values.
            Op::Pad(_) | Op::Reduce(_) | Op::ReduceWindow(_) | Op::SelectAndScatter(_) => {
                let fills = operands[operands.len() - node.shapes.len()..].iter().zip(&node.shapes);
                fills.map(|(&fill, shape)| self.broadcast(fill, &shape.dims, &[])).collect()
            }
            _ => node.shapes.iter().map(|shape| self.splat(shape, 0)).collect(),
        })
    }

    /// Gives index vectors that have no entries a single zero, which indexes a new last axis of size one.
    fn index_a_unit_axis(&mut self, node: &Instruction) -> Values {
        let (count, axis) = (node.shapes.len(), self.shape(node.operands[0]).rank());
        let mut operands = node.operands.clone();
        for array in &mut operands[..count] {
            *array = self.reshape(*array, &[&self.shape(*array).dims[..], &[1]].concat());
        }
        let sizes: Dims = self.shape(operands[count]).dims.iter().map(|&size| size.max(1)).collect();
        operands[count] = self.splat(&Shape::new(ElementType::S32, &sizes), 0);
        let (mut op, mut shapes) = (node.op.clone(), node.shapes.clone());
        if let Op::Gather(dims) = &mut op {
            dims.start_index_map.push(axis);
            dims.collapsed_slice_dims.push(axis);
            dims.slice_sizes.push(1);
        } else if let Op::Scatter(dims) = &mut op {
            dims.scatter_dims_to_operand_dims.push(axis);
            dims.inserted_window_dims.push(axis);
            shapes = operands[..count].iter().map(|&array| self.shape(array).clone()).collect::<Shapes>();
        }
        let results = self.emit_many(op, &operands, node.regions.clone(), shapes);
        self.reshape_all(&results, &node.shape().dims)
    }

    /// Several arrays under the same new dimensions.
    pub fn reshape_all(&mut self, values: &[Value], dims: &[usize]) -> Values {
        values.iter().map(|&value| self.reshape(value, dims)).collect()
    }
}
