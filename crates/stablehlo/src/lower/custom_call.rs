//! Custom calls: those that are operations of the IR or annotations, and those that stay.

use pjrt_cpu_ir::{
    Attribute, CustomCall, Dims, Error, Literal, Op, Reinterpretation, Result, RngAlgorithm, Shape, UnaryOp, Value,
    Values, ensure,
};

use super::site::{Site, identity};
use super::{collective, elementwise, reduction, sharding};
use crate::generic::{Attr, Attributes, Type};

/// The `api_version` of the typed FFI.
pub const TYPED_FFI: u32 = 4;

/// The collectives of which JAX makes asynchronous pairs.
const COLLECTIVES: [&str; 5] = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute"];

pub fn custom_call(site: &mut Site) -> Result<Values> {
    let target = site.attributes.text("call_target_name")?;
    site.take_shape_operands()?;
    let mut regions = site.called_computations()?;
    let api_version = site.attributes.size_or("api_version", 1)?.try_into().unwrap_or(u32::MAX);
    let config = typed_config(site.attributes, api_version, target)?;
    let fields = config.as_ref().map(Attr::fields).transpose()?;
    if target == "stablehlo.dynamic_reduce_window" {
        return reduction::dynamic_reduce_window(site, regions);
    }
    if matches!(target, "ApproxTopK" | "stablehlo.dynamic_approx_top_k")
        && let Some(comparator) = regions.pop()
    {
        return reduction::approximate_top_k(site, fields.unwrap_or_default(), comparator);
    }
    if let Some(name) = target.strip_suffix("-start").filter(|name| COLLECTIVES.contains(name)) {
        return collective::start(site, name, regions);
    }
    if let Some(results) = built_in(site, target)? {
        return Ok(results);
    }
    if site.attributes.items("result_tilings")?.iter().any(|tiles| !tiles.items().is_ok_and(<[_]>::is_empty)) {
        return Err(Error::unimplemented("tiled layouts are not supported"));
    }
    let opaque = site.attributes.optional("backend_config", Attr::bytes).ok().flatten().filter(|_| fields.is_none());
    let mut operand_layouts = layouts(site.attributes, "operand_layouts")?;
    // The shape operands had layouts too.
    let shape_operands = site.attributes.dims("indices_of_shape_operands")?.len();
    operand_layouts.truncate(operand_layouts.len().saturating_sub(shape_operands));
    let aliases = aliases(site)?;
    for &(operand, result) in &aliases {
        site.refine_like(result, &site.operands.get(operand).map(|&own| site.shape(own).dims).unwrap_or_default());
    }
    let call = CustomCall {
        target: target.to_owned(),
        api_version: if fields.is_some() { TYPED_FFI } else { api_version },
        attributes: typed_attributes(site, fields.unwrap_or_default())?,
        opaque: opaque.unwrap_or_default().to_vec(),
        has_side_effect: site.attributes.flag("has_side_effect")?,
        operand_layouts,
        result_layouts: layouts(site.attributes, "result_layouts")?,
        aliases,
        partition: sharding::placement(site)?,
        factors: match target {
            CustomCall::PARTITIONED_BY_CLIENT => sharding::declared_factors(site)?,
            _ => sharding::batch_factors(site),
        },
    };
    site.emit_with(Op::CustomCall(Box::new(call)), regions)
}

/// The results, if the target is an annotation or an operation of the IR.
fn built_in(site: &mut Site, target: &str) -> Result<Option<Values>> {
    let results = match target {
        "Sharding" => sharding::hlo_constraint(site),
        _ if target.strip_suffix("-done").is_some_and(|name| COLLECTIVES.contains(&name)) => identity(site),
        "LayoutConstraint"
        | "annotate_device_placement"
        | "MoveToHost"
        | "MoveToDevice"
        | "Pin"
        | "Unpin"
        | "ResultSharding"
        | "xla.sdy.FuncResultSharding"
        | "xla.sdy.PropagationBarrier" => identity(site),
        // The order of work whose results do not depend on it is the backend's to choose.
        "xla.sdy.ShardingGroup" | "control_dep" if site.shapes.is_empty() => Ok(Values::new()),
        "CreateBuffer" | "AllocateBuffer" => Ok(site.shapes.iter().map(|shape| site.builder.splat(shape, 0)).collect()),
        "shape_assertion" => shape_assertion(site),
        "cpu_lgamma_ffi" => on_memory(site, Op::Unary(UnaryOp::Lgamma)),
        "cpu_digamma_ffi" => on_memory(site, Op::Unary(UnaryOp::Digamma)),
        "TopK" => on_memory(site, Op::TopK { largest: true }),
        "mhlo.topk" => {
            reduction::top_k(site, site.attributes.optional("mhlo.attributes", Attr::fields)?.unwrap_or_default())
        }
        "stablehlo.dynamic_top_k" => reduction::dynamic_top_k(site),
        "stablehlo.dynamic_rng_bit_generator" => {
            let [state, sizes] = site.exactly()?;
            site.refine(0, &site.shape(state).dims)?;
            site.refine(1, &site.constant_dims(sizes)?)?;
            site.operands.truncate(1);
            site.emit(Op::RngBitGenerator(site.attributes.case("rng_algorithm", RngAlgorithm::from_name)?))
        }
        _ => match target.strip_prefix("mhlo.").and_then(elementwise::function_named) {
            Some(op) => site.emit(op),
            None => return Ok(None),
        },
    };
    results.map(Some)
}

/// An operation that XLA runs as a routine, which takes memory to be row-major whichever layouts the call has.
fn on_memory(site: &mut Site, op: Op) -> Result<Values> {
    let [operand] = site.exactly()?;
    site.operands[0] = reinterpret(site, operand, layouts(site.attributes, "operand_layouts")?.first(), None)?;
    let (results, layouts) = (site.emit(op)?, layouts(site.attributes, "result_layouts")?);
    results.into_iter().enumerate().map(|(at, result)| reinterpret(site, result, None, layouts.get(at))).collect()
}

fn reinterpret(site: &mut Site, value: Value, written: Option<&Dims>, read: Option<&Dims>) -> Result<Value> {
    let (Some(layout), shape) = (written.or(read), site.shape(value)) else { return Ok(value) };
    ensure!(layout.len() == shape.rank() && shape.other_axes(layout).is_empty(), "{layout:?} is no layout of {shape}");
    Ok(site.builder.reinterpret(value, &Reinterpretation::new(&shape, written, read)))
}

/// A check on the sizes for which a shape-polymorphic program was specialized.
fn shape_assertion(site: &mut Site) -> Result<Values> {
    let condition = site.operands.first().and_then(|&value| site.fold(value));
    let condition = condition.ok_or_else(|| Error::unimplemented("it must follow from the shapes of the arguments"))?;
    if condition.bytes().contains(&0) {
        let mut message = site.attributes.text("error_message").unwrap_or("an assertion on shapes fails").to_owned();
        for (index, &value) in site.operands[1..].iter().enumerate() {
            if let Ok([size]) = site.constant_ints(value).as_deref() {
                message = message.replace(&format!("{{{index}}}"), &size.to_string());
            }
        }
        return Err(Error::invalid(message));
    }
    Ok(Values::new())
}

/// The dictionary of a typed call. JAX hides it in `mhlo.backend_config`, and HLO has it as text.
fn typed_config<'a>(attributes: Attributes<'a>, api_version: u32, target: &str) -> Result<Option<Attr<'a>>> {
    match attributes.find("mhlo.backend_config").or(attributes.find("backend_config")) {
        Some(dictionary @ Attr::Dictionary(_)) => Ok(Some(dictionary.clone())),
        Some(text) if (api_version == TYPED_FFI || target == "ApproxTopK") && !text.bytes()?.is_empty() => {
            crate::text::parse_attribute(text.text()?).map(Some).map_err(|error| error.context("in `backend_config`"))
        }
        _ => Ok(None),
    }
}

fn typed_attributes(site: &mut Site, fields: Attributes) -> Result<Vec<(String, Attribute)>> {
    let mut attributes = Vec::with_capacity(fields.0.len());
    for (name, value) in fields.0 {
        let value = typed_attribute(site, value).map_err(|error| error.context(format_args!("attribute `{name}`")))?;
        site.lowering.count_bytes(name.len())?;
        attributes.push(((*name).to_owned(), value));
    }
    attributes.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(attributes)
}

/// A list of anything but numbers of one type becomes a dictionary whose names are `0000`, `0001` and so on.
fn typed_attribute(site: &mut Site, value: &Attr) -> Result<Attribute> {
    let attribute = match value {
        &Attr::Number(element, bits) => {
            Attribute::Scalar(Literal::from_bits_fn(Shape::scalar(element), |_| bits.into()))
        }
        Attr::Text(_) | Attr::Bytes(_) => Attribute::String(value.bytes()?.to_vec()),
        Attr::Dense(dense) => Attribute::Array(dense.to_literal()?),
        Attr::Dictionary(entries) => Attribute::Dictionary(typed_attributes(site, Attributes(entries))?),
        Attr::List(items) => match number_array(items) {
            Some(array) => Attribute::Array(array),
            None => {
                let entry = |(index, item)| Ok((format!("{index:04}"), typed_attribute(site, item)?));
                Attribute::Dictionary(items.iter().enumerate().map(entry).collect::<Result<_>>()?)
            }
        },
        Attr::Type(_) | Attr::Opaque => {
            return Err(Error::unimplemented(
                "only numbers, strings, arrays and dictionaries can be passed to a handler",
            ));
        }
    };
    site.lowering.count_bytes(match &attribute {
        Attribute::Array(literal) | Attribute::Scalar(literal) => literal.bytes().len(),
        Attribute::String(bytes) => bytes.len(),
        Attribute::Dictionary(_) => 0,
    })?;
    Ok(attribute)
}

fn number_array(items: &[Attr]) -> Option<Literal> {
    let &Attr::Number(element, _) = items.first()? else { return None };
    let bits = items.iter().map(|item| match *item {
        Attr::Number(own, bits) if own == element => Some(bits),
        _ => None,
    });
    let bits = bits.collect::<Option<Vec<u64>>>()?;
    Some(Literal::from_bits_fn(Shape::new(element, &[bits.len()]), |position| bits[position].into()))
}

fn layouts(attributes: Attributes, name: &str) -> Result<Vec<Dims>> {
    let mut layouts = Vec::new();
    for layout in attributes.items(name)? {
        let layout = layout.dims()?;
        ensure!(layout.len() <= pjrt_cpu_ir::MAX_RANK, "attribute `{name}`: a layout has too many axes");
        layouts.push(layout);
    }
    let is_row_major = |layout: &Dims| layout.iter().copied().eq((0..layout.len()).rev());
    Ok(if layouts.iter().all(is_row_major) { Vec::new() } else { layouts })
}

/// The pairs of an operand and a result that share a buffer, once tuples are flattened.
fn aliases(site: &mut Site) -> Result<Vec<(usize, usize)>> {
    let declared = site.attributes.items("output_operand_aliases")?;
    if declared.is_empty() {
        return Ok(Vec::new());
    }
    let types = &site.lowering.program.types;
    let operands = Type::tuple(site.op.operands.iter().map(|&id| types[id].clone()).collect())?;
    let results = match &types[site.op.results.clone()] {
        [only] => only.clone(),
        several => Type::tuple(several.to_vec())?,
    };
    let mut aliases = Vec::new();
    for alias in declared {
        let alias = alias.fields()?;
        let mut path = alias.dims("operand_tuple_indices")?;
        path.insert(0, alias.size_or("operand_index", 0)?);
        aliases.extend(operands.arrays_at(&path)?.zip(results.arrays_at(&alias.dims("output_tuple_indices")?)?));
        ensure!(aliases.len() <= site.shapes.len(), "there are more aliases than results");
    }
    Ok(aliases)
}

/// An operation of a dialect that the caller asked to keep.
pub fn foreign(site: &mut Site) -> Result<Values> {
    let call = CustomCall {
        target: format!("{}.{}", site.op.dialect, site.op.name),
        api_version: TYPED_FFI,
        attributes: typed_attributes(site, site.attributes)?,
        has_side_effect: true,
        ..CustomCall::default()
    };
    site.emit(Op::CustomCall(Box::new(call)))
}
