//! What a program says about how its arrays are spread: constraints, groups, manual regions and the rules of calls.

use pjrt_cpu_ir::{Constraint, Dims, Factors, Manual, MeshAxes, Op, Open, Result, Sharding, Value, Values, ensure};

use super::dynamic::known_size;
use super::site::Site;
use crate::generic::Attr;
use crate::text::hlo_shardings;

impl Site<'_, '_> {
    fn constrain(&mut self, value: Value, constraint: Option<Constraint>) -> Result<Value> {
        // A scalar cannot be cut, and a constraint on one would hide what a reducer does.
        let is_plain_scalar =
            |own: &Constraint| self.builder.shape(value).rank() == 0 && own.sharding == Sharding::Replicated;
        let Some(constraint) = constraint.filter(|own| !is_plain_scalar(own)) else { return Ok(value) };
        self.lowering.count_partitions(&constraint.sharding)?;
        self.lowering.count_partitions(&constraint.open.replicated)?;
        self.push(Op::Constraint(Box::new(constraint)), &[value], self.shape(value))
    }

    /// The values, each under the sharding that a list has for it.
    fn constrain_all(&mut self, mut values: Values, shardings: &[Attr]) -> Result<Values> {
        for (value, sharding) in values.iter_mut().zip(shardings) {
            *value = self.constrain(*value, self.lowering.constraint(sharding)?)?;
        }
        Ok(values)
    }
}

pub fn constraint(site: &mut Site) -> Result<Values> {
    let asked = site.attributes.find("sharding").map(std::slice::from_ref).unwrap_or_default();
    site.constrain_all(site.operands.clone(), asked)
}

/// A constraint as GSPMD has it. One that leaves dimensions open, or that cannot be read, is only a hint.
pub fn hlo_constraint(site: &mut Site) -> Result<Values> {
    let given = site.attributes.text("mhlo.sharding").and_then(hlo_shardings).unwrap_or_default();
    let is_open = site.attributes.text("backend_config").is_ok_and(|text| text.contains("unspecified_dims"));
    let (&[value], [Some(sharding)], false) = (&site.operands[..], &given[..], is_open) else {
        return Ok(site.operands.clone());
    };
    let constraint = Constraint { sharding: sharding.clone(), open: Open::default() };
    site.constrain(value, Some(constraint)).map(|value| [value][..].into())
}

pub fn group(site: &mut Site) -> Result<Values> {
    let ([value], number) = (site.exactly()?, site.attributes.size_or("group_id", 0)?);
    let member = site.push(Op::ShardingGroup(number), &[value], site.shape(value))?;
    Ok(site.shapes.iter().map(|_| member).take(1).collect())
}

fn tile_counts(sharding: &Sharding) -> &[usize] {
    if let Sharding::Tiled { tiles, .. } = sharding { tiles } else { &[] }
}

pub fn manual_computation(site: &mut Site) -> Result<Values> {
    let names = site.attributes.items("manual_axes")?.iter().map(Attr::text).collect::<Result<Vec<_>>>()?;
    let is_manual = |axis: &str| names.contains(&axis);
    let (inputs, outputs) = (site.attributes.items("in_shardings")?, site.attributes.items("out_shardings")?);
    let mut tiles = |shardings: &[Attr]| -> Result<Vec<Sharding>> {
        let sharding = |attribute: &Attr| {
            let sharding = site.lowering.sharding(attribute, is_manual)?;
            site.lowering.count_partitions(&sharding).map(|()| sharding)
        };
        shardings.iter().map(sharding).collect()
    };
    let mut manual = Manual { operands: tiles(inputs)?, results: tiles(outputs)?, axes: MeshAxes::Replicated };
    if let Some(first) = inputs.iter().chain(outputs).next() {
        let mesh = first.fields()?.get("mesh", |mesh| site.lowering.mesh(mesh))?;
        if mesh.has_other_axes(is_manual) {
            manual.axes = mesh.named(is_manual);
        }
    }
    // The manual region itself says nothing about the other axes.
    let is_partial = manual.axes != MeshAxes::Replicated;
    site.operands = site.constrain_all(site.operands.clone(), if is_partial { inputs } else { &[] })?;
    let mut arguments = site.arguments();
    for ((argument, sharding), &value) in arguments.iter_mut().zip(&manual.operands).zip(&site.operands) {
        if tile_counts(sharding).len() == argument.0.rank() {
            argument.0 = sharding.shard_shape(&argument.0);
        }
        let is_shared = site.lowering.has_open_sizes && *sharding == Sharding::Replicated;
        argument.1 = is_shared.then(|| known_size(site.builder, value)).flatten();
    }
    let regions = site.capturing_regions(&arguments)?;
    for (result, (tile, sharding)) in
        regions.iter().flat_map(|own| own.result_shapes()).zip(&manual.results).enumerate()
    {
        let counts = tile_counts(sharding).iter().chain(std::iter::repeat(&1));
        site.refine_like(
            result,
            &tile.dims.iter().zip(counts).map(|(size, &count)| size.saturating_mul(count)).collect::<Dims>(),
        );
    }
    ensure!(manual.operands.len() <= site.operands.len(), "there are more shardings than operands");
    manual.operands.resize(site.operands.len(), Sharding::Replicated);
    let results = site.emit_with(if names.is_empty() { Op::Call } else { Op::Manual(Box::new(manual)) }, regions)?;
    site.constrain_all(results, if is_partial { outputs } else { &[] })
}

/// The partition on which a custom call is placed.
pub fn placement(site: &Site) -> Result<usize> {
    let Some(sharding) = site.attributes.items("sdy.sharding")?.first() else { return Ok(0) };
    Ok(sharding.fields()?.get("mesh", |mesh| site.lowering.mesh(mesh))?.only_device().unwrap_or(0))
}

/// The factors of a call that comes with a partitioner of its own.
pub fn declared_factors(site: &mut Site) -> Result<Factors> {
    let Some(rule) = site.attributes.optional("sdy.sharding_rule", Attr::fields)? else {
        return Ok(Factors::default());
    };
    let mut arrays = Vec::new();
    for array in rule.items("operands")?.iter().chain(rule.items("results")?) {
        let dims = array.items()?.iter().map(Attr::dims).collect::<Result<Vec<_>>>()?;
        site.lowering.count_arrays(dims.iter().map(|own| 1 + own.len()).sum())?;
        arrays.push(dims);
    }
    Ok(Factors { sizes: rule.dims("sizes")?, arrays, whole: rule.dims("whole")? })
}

/// The factors of a call that says how many of its first dimensions are a batch.
pub fn batch_factors(site: &Site) -> Factors {
    let frontend = site.attributes.get("mhlo.frontend_attributes", Attr::fields).unwrap_or_default();
    let count = frontend.text("num_batch_dims").ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    let shapes = || site.operands.iter().map(|&value| site.builder.shape(value)).chain(&site.shapes);
    let batch = shapes().next().and_then(|shape| shape.dims.get(..count)).unwrap_or_default();
    if batch.is_empty() || !shapes().all(|shape| shape.dims.starts_with(batch)) {
        return Factors::default();
    }
    let dims = |rank: usize| (0..rank).map(|dim| (dim < count).then_some(dim).into_iter().collect()).collect();
    Factors { sizes: batch.into(), arrays: shapes().map(|shape| dims(shape.rank())).collect(), whole: Dims::new() }
}
