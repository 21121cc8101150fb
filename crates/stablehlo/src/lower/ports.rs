//! What the entry function says about its arguments and results.

use pjrt_cpu_ir::{Constraint, Dims, Donation, Open, Port, Result, Shape, Sharding, ensure};
use rustc_hash::FxHashMap;

use super::{Lowering, result_types};
use crate::generic::{Attr, Attributes, Block, Operation, Type};
use crate::text::{Scanner, hlo_shardings};

impl Lowering<'_> {
    /// The ports of the parameters and of the results.
    pub(super) fn ports(&mut self, function: &Operation) -> Result<(Vec<Port>, Vec<Port>)> {
        let (attributes, program) = (function.attributes(), self.program);
        let arguments = &program.types[function.regions[0].arguments.clone()];
        let mut results = self.port_list(result_types(function)?, attributes.items("res_attrs")?, "result")?;
        keep_constrained_layouts(&function.regions[0], &program.types, &mut results)?;
        let mut parameters = self.port_list(arguments, attributes.items("arg_attrs")?, "argument")?;
        // An argument has its true sizes.
        parameters.retain(|port| port.size_of_axis.is_none());
        for port in &parameters {
            if let Donation::Result(index) = port.donation {
                ensure!(index < results.len(), "an argument is donated to result {index}, which does not exist");
            }
        }
        Ok((parameters, results))
    }

    fn port_list(&mut self, types: &[Type], attributes: &[Attr], what: &str) -> Result<Vec<Port>> {
        let mut ports = Vec::with_capacity(types.len());
        for (index, port_type) in types.iter().enumerate() {
            let shapes = self.tensors(std::slice::from_ref(port_type))?;
            let attributes = attributes.get(index).map(Attr::fields).transpose()?.unwrap_or_default();
            self.add_ports(&shapes, attributes, &mut ports)
                .map_err(|error| error.context(format_args!("{what} {index}")))?;
        }
        Ok(ports)
    }

    fn add_ports(&mut self, shapes: &[(Shape, &[usize])], attributes: Attributes, ports: &mut Vec<Port>) -> Result<()> {
        let shardings = self.port_shardings(attributes)?;
        let donation = match attributes.optional("tf.aliasing_output", |index| Attr::size_of(index.int()?))? {
            Some(result) => Donation::Result(result),
            None if attributes.flag("jax.buffer_donor")? => Donation::Any,
            None => Donation::None,
        };
        for (index, (shape, bounded)) in shapes.iter().enumerate() {
            let given = shardings.get(index).or(shardings.first()).cloned().flatten();
            let (sharding, open) = given.map(|given| (Some(given.sharding), given.open)).unwrap_or_default();
            ensure!(open.dims.iter().all(|&dim| dim < shape.rank()), "a sharding has more dimensions than {shape}");
            if let Some(sharding @ Sharding::Tiled { tiles, .. }) = &sharding {
                ensure!(tiles.len() == shape.rank(), "{shape} cannot be cut into {tiles:?} tiles");
                self.count_partitions(sharding)?;
            }
            let memory_kind = attributes.optional("mhlo.memory_kind", Attr::text)?.map(str::to_owned);
            let layout = attributes.optional("mhlo.layout_mode", |mode| layout(mode.text()?, shape))?.flatten();
            let has_open_layout = attributes.optional("mhlo.layout_mode", Attr::text)? == Some("auto");
            ports.push(Port { sharding, open, memory_kind, layout, has_open_layout, donation, size_of_axis: None });
            ports.extend(bounded.iter().map(|&axis| Port { size_of_axis: Some(axis), ..Port::default() }));
        }
        Ok(())
    }

    /// One sharding for each array, or one for all, or none.
    fn port_shardings(&self, attributes: Attributes) -> Result<Vec<Option<Constraint>>> {
        let shardy = attributes.optional("sdy.sharding", |sharding| self.constraint(sharding))?;
        let gspmd = attributes.optional("mhlo.sharding", |text| hlo_shardings(text.text()?))?.unwrap_or_default();
        let closed =
            |sharding: Option<Sharding>| sharding.map(|sharding| Constraint { sharding, open: Open::default() });
        Ok(shardy.map_or_else(|| gspmd.into_iter().map(closed).collect(), |own| vec![Some(own.unwrap_or_default())]))
    }
}

/// A result that leaves its layout open has that of the constraint that it comes from.
fn keep_constrained_layouts(body: &Block, types: &[Type], ports: &mut [Port]) -> Result<()> {
    let mut layouts = FxHashMap::default();
    for op in body.operations.iter().filter(|op| op.results.len() == 1) {
        let (attributes, first) = (op.attributes(), op.operands.first());
        let layout = match (attributes.text("call_target_name").unwrap_or(op.name), &types[op.results.start]) {
            ("LayoutConstraint", Type::Array(shape)) => {
                let order = attributes.items("result_layouts")?.first().map(Attr::dims).transpose()?;
                order.filter(|order| order.len() == shape.rank() && shape.other_axes(order).is_empty())
            }
            ("Sharding" | "sharding_constraint", _) => first.and_then(|id| layouts.get(id).cloned()),
            _ => None,
        };
        layouts.extend(layout.map(|layout| (op.results.start, layout)));
    }
    let mut place = 0;
    for id in body.operations.last().iter().flat_map(|last| &last.operands) {
        if let (Some(port), Some(layout)) = (ports.get_mut(place).filter(|port| port.has_open_layout), layouts.get(id))
        {
            (port.layout, port.has_open_layout) = (Some(layout.clone()), false);
        }
        place += types[*id].array_count();
    }
    Ok(())
}

/// The minor-to-major order in `{0,1}` or `{0,1:T(8)}`. `default` and `auto` have none.
fn layout(mode: &str, shape: &Shape) -> Result<Option<Dims>> {
    let mut text = Scanner::new(mode);
    if !text.eat("{") {
        return Ok(None);
    }
    let mut order = Dims::new();
    while !text.sees("}") && !text.sees(":") {
        order.push(Attr::size_of(text.integer()?)?);
        text.eat(",");
    }
    ensure!(order.len() == shape.rank() && shape.other_axes(&order).is_empty(), "{mode} is not a layout of {shape}");
    Ok(Some(order))
}
