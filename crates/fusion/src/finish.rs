//! Fuses a library product with the bias, the residual and the rectifier after it, which its tiles apply in registers.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, ElementType, FusionKind, Instruction, Op, Result, Shape, Value, ValueMap, Values,
};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashMap;

use crate::classify::{Class, classify};

/// The product waits for its last step, and keeps its operands alive meanwhile. So that must be near.
const FARTHEST_STEP: usize = 24;
/// The library finishes a row at a time. A loop fusion is faster on rows that do not fill a vector.
const SHORTEST_ROW: usize = 16;

/// A dot fusion that holds a product and its finish. Its operands are the factors, the bias and the residual.
pub struct Finished<'a> {
    /// The dot or the convolution.
    pub product: &'a Instruction,
    /// Whether a vector is added to each row.
    pub has_bias: bool,
    /// Whether an array of the result's shape is added then.
    pub has_residual: bool,
    /// The upper bound of a rectifier, which may be infinite.
    pub ceiling: Option<f32>,
}

impl<'a> Finished<'a> {
    /// `None` for a dot fusion of views.
    pub fn of(region: &'a Computation) -> Option<Self> {
        let instructions = region.instructions();
        let last = Some(region.definition(region.results()[0])).filter(|last| matches!(last.op, Op::Binary(_)))?;
        let mut terms = region.parameter_shapes().skip(2);
        // A bias of the result's own shape is as good as a residual.
        let has_bias = region.parameters().len() == 4 || terms.any(|shape| shape != last.shape());
        let ceiling = match last.op {
            Op::Binary(BinaryOp::Minimum) => splat(region, last.operands[1]),
            Op::Binary(BinaryOp::Maximum) => Some(f32::INFINITY),
            _ => None,
        };
        let has_residual = region.parameters().len() > 2 + usize::from(has_bias);
        Some(Self { product: instructions.iter().find(|own| is_product(own))?, has_bias, has_residual, ceiling })
    }
}

fn is_product(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Dot(_) | Op::Convolution(_))
}

fn splat(computation: &Computation, value: Value) -> Option<f32> {
    match computation.definition(value) {
        Instruction { op: Op::Broadcast(_), operands, .. } => splat(computation, operands[0]),
        Instruction { op: Op::Constant(literal), .. } if literal.shape().count() == 1 => {
            Some(f32::from_bits(literal.bits(0) as u32))
        }
        _ => None,
    }
}

/// A product and the steps that have been found after it.
#[derive(Clone, Copy)]
struct Chain {
    product: usize,
    bias: Option<Value>,
    residual: Option<Value>,
    ceiling: Option<f32>,
}

struct Finder<'a> {
    computation: &'a Computation,
    target: Target,
    /// For each instruction, the live ones that read it. A result is read by one past the last.
    users: Vec<Vec<usize>>,
}

impl Finder<'_> {
    fn is_opaque(&self, instruction: &Instruction) -> bool {
        classify(self.computation, instruction, self.target) == Class::Opaque
    }

    /// Whether a value goes to memory anyway. Otherwise the steps cost nothing in the loop that takes it.
    fn is_stored(&self, position: usize) -> bool {
        self.users[position].iter().any(|&user| match self.computation.instructions().get(user) {
            Some(own) if own.op == Op::Reshape => self.is_stored(user),
            Some(own) => {
                is_product(own) || matches!(own.op, Op::ReduceWindow(_) | Op::RowTiles(_) | Op::Fusion(FusionKind::Dot))
            }
            None => true,
        })
    }

    /// The position of the last step after a product, and the steps.
    fn chain(&self, product: usize) -> Option<(usize, Chain)> {
        let (instructions, mut found) = (self.computation.instructions(), None);
        let (mut chain, mut position) = (Chain { product, bias: None, residual: None, ceiling: None }, product);
        let is_in_the_way = |own: &Instruction| !own.operands.is_empty() && self.is_opaque(own);
        while let &[user] = &self.users[position][..]
            && user < instructions.len().min(product + FARTHEST_STEP)
            && !instructions[position + 1..user].iter().any(is_in_the_way)
            && let Some(longer) = self.extended(chain, position, &instructions[user])
        {
            (chain, position) = (longer, user);
            if instructions[user].op != Op::Reshape && self.is_stored(user) {
                found = Some((user, chain));
            }
        }
        found
    }

    fn extended(&self, chain: Chain, position: usize, step: &Instruction) -> Option<Chain> {
        let Op::Binary(op) = step.op else { return (step.op == Op::Reshape).then_some(chain) };
        let other = *step.operands.iter().find(|operand| operand.instruction() != position)?;
        let (source, bound) = (self.computation.definition(other), splat(self.computation, other));
        let row = self.computation.instructions()[chain.product].shape().dims.last();
        match (op, chain.ceiling, &source.op) {
            (BinaryOp::Add, None, _) if chain.residual.is_some() => None,
            (BinaryOp::Add, None, Op::Broadcast(axes)) => {
                let is_row = axes.len() == 1 && axes[0] + 1 == step.shape().rank() && step.shape().dims.last() == row;
                let is_whole = Some(&self.computation.shape(source.operands[0]).count()) == row;
                (chain.bias.is_none() && is_row && is_whole)
                    .then_some(Chain { bias: Some(source.operands[0]), ..chain })
            }
            (BinaryOp::Add, None, _) => {
                let array = pjrt_cpu_passes::overwrites::base(self.computation, other);
                let is_there =
                    self.is_opaque(self.computation.definition(array)) || self.is_stored(array.instruction());
                is_there.then_some(Chain { residual: Some(other), ..chain })
            }
            (BinaryOp::Maximum, None, _) => {
                (bound?.to_bits() == 0).then_some(Chain { ceiling: Some(f32::INFINITY), ..chain })
            }
            (BinaryOp::Minimum, Some(f32::INFINITY), _) => (bound? > 0.0).then_some(Chain { ceiling: bound, ..chain }),
            _ => None,
        }
    }
}

/// The computation with such fusions, or `None` if there are none. What they replace stays behind, dead.
pub(crate) fn absorb(computation: &Computation, target: Target) -> Result<Option<Computation>> {
    let instructions = computation.instructions();
    let is_wanted = |own: &Instruction| {
        is_product(own) && own.shape().element == ElementType::F32 && own.shape().dims.last() >= Some(&SHORTEST_ROW)
    };
    if !instructions.iter().any(is_wanted) {
        return Ok(None);
    }
    let (mut users, live) = (vec![Vec::new(); instructions.len()], computation.live_instructions());
    let readers = instructions.iter().map(|own| &own.operands[..]).chain([computation.results()]).enumerate();
    for (user, operands) in readers.filter(|&(user, _)| live.get(user) != Some(&false)) {
        operands.iter().for_each(|operand| users[operand.instruction()].push(user));
    }
    let finder = Finder { computation, target, users };
    let products = instructions.iter().enumerate().filter(|(_, own)| is_wanted(own) && finder.is_opaque(own));
    let chains: FxHashMap<usize, Chain> = products.filter_map(|(position, _)| finder.chain(position)).collect();
    if chains.is_empty() {
        return Ok(None);
    }
    let (mut builder, mut map) = (Builder::new(), ValueMap::default());
    for (position, instruction) in instructions.iter().enumerate() {
        let Some(chain) = chains.get(&position) else {
            map.push(&builder.copy(instruction, &map.all(&instruction.operands)));
            continue;
        };
        let product = &instructions[chain.product];
        builder.set_location(product.location.clone());
        let mut operands = map.all(&product.operands);
        operands.extend(chain.bias.map(|bias| map.get(bias)));
        operands.extend(chain.residual.map(|residual| builder.reshape(map.get(residual), &product.shape().dims)));
        let shapes = operands.iter().map(|&operand| builder.shape(operand).clone());
        let regions = vec![Arc::new(region(product, chain, shapes)?)];
        let fused = builder.push_inferred(Op::Fusion(FusionKind::Dot), &operands, regions, &[])[0];
        map.push(&[builder.reshape(fused, &instruction.shape().dims)]);
    }
    builder.finish(&map.all(computation.results())).map(Some)
}

fn region(product: &Instruction, chain: &Chain, shapes: impl Iterator<Item = Shape>) -> Result<Computation> {
    let (mut builder, shape) = (Builder::new(), product.shape());
    let parameters: Values = shapes.map(|shape| builder.parameter(shape)).collect();
    let mut steps = Vec::new();
    let sums = builder.copy(product, &parameters[..2])[0];
    if chain.bias.is_some() {
        steps.push((BinaryOp::Add, builder.broadcast(parameters[2], &shape.dims, &[shape.rank() - 1])));
    }
    steps.extend(chain.residual.map(|_| (BinaryOp::Add, parameters[parameters.len() - 1])));
    steps.extend(chain.ceiling.map(|_| (BinaryOp::Maximum, builder.splat(shape, 0.0))));
    let ceiling = chain.ceiling.filter(|ceiling| ceiling.is_finite());
    steps.extend(ceiling.map(|ceiling| (BinaryOp::Minimum, builder.splat(shape, f64::from(ceiling)))));
    let result = steps.into_iter().fold(sums, |value, (op, other)| builder.binary(op, value, other));
    builder.finish(&[result])
}
