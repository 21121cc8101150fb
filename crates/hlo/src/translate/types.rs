//! From the shapes and constants of protos to those of the IR.

use hlo_proto::{LiteralProto, PrimitiveType, ShapeProto};
use pjrt_cpu_ir::{Dims, ElementType, Error, Result, Shape, ensure};
use pjrt_cpu_stablehlo::internal::Type;

const ELEMENT_TYPES: [(PrimitiveType, ElementType); 31] = {
    use {ElementType as E, PrimitiveType as P};
    [
        (P::F32, E::F32),
        (P::S32, E::S32),
        (P::Pred, E::Pred),
        (P::F64, E::F64),
        (P::S2, E::S2),
        (P::S4, E::S4),
        (P::S8, E::S8),
        (P::S16, E::S16),
        (P::S64, E::S64),
        (P::U2, E::U2),
        (P::U4, E::U4),
        (P::U8, E::U8),
        (P::U16, E::U16),
        (P::U32, E::U32),
        (P::U64, E::U64),
        (P::F4e2m1fn, E::F4E2M1FN),
        (P::F6e2m3fn, E::F6E2M3FN),
        (P::F6e3m2fn, E::F6E3M2FN),
        (P::F8e3m4, E::F8E3M4),
        (P::F8e4m3, E::F8E4M3),
        (P::F8e4m3fn, E::F8E4M3FN),
        (P::F8e4m3fnuz, E::F8E4M3FNUZ),
        (P::F8e4m3b11fnuz, E::F8E4M3B11FNUZ),
        (P::F8e5m2, E::F8E5M2),
        (P::F8e5m2fnuz, E::F8E5M2FNUZ),
        (P::F8e8m0fnu, E::F8E8M0FNU),
        (P::Bf16, E::BF16),
        (P::F16, E::F16),
        (P::C64, E::C64),
        (P::C128, E::C128),
        (P::Token, E::Token),
    ]
};

/// The type with this name in HLO text.
pub fn primitive_type(name: &str) -> Option<PrimitiveType> {
    ELEMENT_TYPES.iter().find(|(_, element)| element.name() == name).map(|&(primitive, _)| primitive)
}

pub fn value_type(shape: &ShapeProto) -> Result<Type> {
    let primitive = shape.element_type();
    if primitive == PrimitiveType::Tuple {
        return Type::tuple(shape.tuple_shapes.iter().map(value_type).collect::<Result<_>>()?);
    }
    if !shape.is_dynamic_dimension.contains(&true) {
        return array_shape(shape).map(Type::Array);
    }
    // A dynamic size is given as its bound, which is negative if there is none.
    let is_dynamic = |axis: usize| shape.is_dynamic_dimension.get(axis) == Some(&true);
    let size = |(axis, &size): (usize, &i64)| if is_dynamic(axis) { Ok(-1) } else { sizes(&[size]).map(|_| size) };
    let sizes = shape.dimensions.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?;
    Type::tensor(&sizes, &shape.dimensions, &Type::Element(element_type(shape)?))
}

fn element_type(shape: &ShapeProto) -> Result<ElementType> {
    let primitive = shape.element_type();
    ensure!(!matches!(primitive, PrimitiveType::Invalid | PrimitiveType::Tuple), "expected the shape of an array");
    let found = ELEMENT_TYPES.iter().find(|(known, _)| *known == primitive).map(|own| own.1);
    found.ok_or_else(|| Error::unimplemented(format!("the type {primitive:?} is not supported")))
}

pub fn array_shape(shape: &ShapeProto) -> Result<Shape> {
    if shape.is_dynamic_dimension.contains(&true) {
        return Err(Error::unimplemented("it cannot have dynamic dimensions"));
    }
    let shape = Shape { element: element_type(shape)?, dims: sizes(&shape.dimensions)? };
    shape.check().map(|()| shape)
}

pub fn sizes(values: &[i64]) -> Result<Dims> {
    values
        .iter()
        .map(|&value| usize::try_from(value).map_err(|_| Error::invalid(format!("{value} is negative"))))
        .collect()
}

/// The axes of an array in the order in which they lie in memory, the slowest first.
pub fn major_to_minor(shape: &ShapeProto) -> Result<Dims> {
    let (array, layout) = (array_shape(shape)?, shape.layout.as_ref());
    let Some(layout) = layout.filter(|layout| !layout.minor_to_major.is_empty()) else {
        return Ok(array.other_axes(&[]));
    };
    if !layout.tiles.is_empty() {
        return Err(Error::unimplemented("tiled layouts are not supported"));
    }
    let mut order = sizes(&layout.minor_to_major)?;
    ensure!(order.len() == array.rank() && array.other_axes(&order).is_empty(), "{order:?} is not a layout of {array}");
    order.reverse();
    Ok(order)
}

/// The arrays of a shape, in order.
pub fn leaves(shape: &ShapeProto) -> Vec<&ShapeProto> {
    match shape.element_type() {
        PrimitiveType::Tuple => shape.tuple_shapes.iter().flat_map(leaves).collect(),
        _ => vec![shape],
    }
}

/// The bytes of a constant's elements, from whichever field holds them.
pub fn literal_bytes(it: &LiteralProto) -> Vec<u8> {
    let raw = [
        &it.u8s,
        &it.s8s,
        &it.u16s,
        &it.s16s,
        &it.f16s,
        &it.bf16s,
        &it.u2s,
        &it.s2s,
        &it.u4s,
        &it.s4s,
        &it.f4e2m1fns,
        &it.f6e2m3fns,
        &it.f6e3m2fns,
        &it.f8e3m4s,
        &it.f8e4m3s,
        &it.f8e4m3b11fnuzs,
        &it.f8e4m3fns,
        &it.f8e4m3fnuzs,
        &it.f8e5m2s,
        &it.f8e5m2fnuzs,
        &it.f8e8m0fnus,
    ];
    let mut bytes = raw.map(Vec::as_slice).concat();
    bytes.extend(it.preds.iter().map(|&value| u8::from(value)));
    bytes.extend(it.s32s.iter().flat_map(|value| value.to_le_bytes()));
    bytes.extend(it.u32s.iter().flat_map(|value| value.to_le_bytes()));
    bytes.extend(it.s64s.iter().flat_map(|value| value.to_le_bytes()));
    bytes.extend(it.u64s.iter().flat_map(|value| value.to_le_bytes()));
    bytes.extend(it.f32s.iter().chain(&it.c64s).flat_map(|value| value.to_le_bytes()));
    bytes.extend(it.f64s.iter().chain(&it.c128s).flat_map(|value| value.to_le_bytes()));
    bytes
}
