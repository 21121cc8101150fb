//! Convolutions, which take over the transposes, reversals and widenings around them.

use pjrt_cpu_ir::{Convolution, Instruction, Op, Shape, Value};

use crate::axes::argsort;
use crate::rewriter::Rewriter;

fn rename(first: &mut usize, second: &mut usize, spatial: &mut [usize], names: &[usize]) {
    [first, second].into_iter().chain(spatial).for_each(|axis| *axis = names[*axis]);
}

impl Rewriter {
    pub(super) fn simplify_convolution(
        &mut self,
        old: &Convolution,
        operands: &[Value],
        shape: &Shape,
    ) -> Option<Value> {
        let (mut new, mut factors) = (Box::new(old.clone()), [operands[0], operands[1]]);
        let (input, kernel) = (self.definition(factors[0]), self.definition(factors[1]));
        match (&input.op, &kernel.op) {
            (Op::Transpose(names), _) => {
                rename(&mut new.input_batch, &mut new.input_feature, &mut new.input_spatial, names);
                factors[0] = input.operands[0];
            }
            (_, Op::Transpose(names)) => {
                rename(&mut new.kernel_input_feature, &mut new.kernel_output_feature, &mut new.kernel_spatial, names);
                factors[1] = kernel.operands[0];
            }
            (_, Op::Reverse(axes)) if axes.iter().all(|axis| old.kernel_spatial.contains(axis)) => {
                new.window
                    .iter_mut()
                    .zip(&old.kernel_spatial)
                    .for_each(|(dim, axis)| dim.reversed ^= axes.contains(axis));
                factors[1] = kernel.operands[0];
            }
            _ => factors = self.narrow_factors(factors, shape.element)?,
        }
        Some(self.emit(Op::Convolution(new), &factors, shape.clone()))
    }

    pub(super) fn transpose_convolution(
        &mut self,
        old: &Convolution,
        node: &Instruction,
        value: Value,
        permutation: &[usize],
    ) -> Option<Value> {
        self.has_one_use(value).then(|| {
            let mut new = Box::new(old.clone());
            rename(&mut new.output_batch, &mut new.output_feature, &mut new.output_spatial, &argsort(permutation));
            let shape = Shape::new(node.shape().element, &node.shape().sizes_of(permutation));
            self.emit(Op::Convolution(new), &node.operands, shape)
        })
    }
}
