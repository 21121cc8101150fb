//! Makes a dot fusion of a matrix times its own transpose, so that the library sees that both factors are one.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, DotDims, FusionKind, Op, Result, UnaryOp, ValueMap};
use pjrt_cpu_passes::dot_route::{Route, route, sole_factor};
use pjrt_cpu_target::Target;

/// A dot fusion whose only operand is both factors.
pub struct Symmetric<'a> {
    /// The dot's attributes.
    pub dims: &'a DotDims,
    /// The factor that is conjugated, if either is.
    pub conjugated: Option<usize>,
}

impl<'a> Symmetric<'a> {
    /// `None` for any other dot fusion.
    pub fn of(region: &'a Computation) -> Option<Self> {
        let dot = region.definition(region.results()[0]);
        let (Op::Dot(dims), &[matrix]) = (&dot.op, region.parameters()) else { return None };
        Some(Self { dims, conjugated: dot.operands.iter().position(|&factor| factor != matrix) })
    }
}

/// The computation with such fusions, or `None` if there are none. What they replace stays behind, dead.
pub(crate) fn absorb(computation: &Computation, target: Target) -> Result<Option<Computation>> {
    let instructions = computation.instructions();
    if !instructions.iter().any(|own| sole_factor(computation, own).is_some()) {
        return Ok(None);
    }
    let (mut builder, mut map, uses) = (Builder::new(), ValueMap::default(), computation.use_counts());
    for dot in instructions {
        let is_mirrored = || route(computation, &uses, dot, target).0 == Route::Mirrored;
        let Some(matrix) = sole_factor(computation, dot).filter(|_| is_mirrored()) else {
            map.push(&builder.copy(dot, &map.all(&dot.operands)));
            continue;
        };
        let (mut region, shape) = (Builder::new(), computation.shape(matrix));
        let own = region.parameter(shape.clone());
        let factors = [0, 1].map(|k| {
            if dot.operands[k] == matrix {
                return own;
            }
            let [re, im] = [UnaryOp::Real, UnaryOp::Imag].map(|part| region.unary(part, own));
            let negated = region.unary(UnaryOp::Negate, im);
            region.copy(computation.definition(dot.operands[k]), &[re, negated])[0]
        });
        let product = region.copy(dot, &factors);
        builder.set_location(dot.location.clone());
        let regions = vec![Arc::new(region.finish(&product)?)];
        map.push(&builder.push_inferred(Op::Fusion(FusionKind::Dot), &[map.get(matrix)], regions, &[]));
    }
    builder.finish(&map.all(computation.results())).map(Some)
}
