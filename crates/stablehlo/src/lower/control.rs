//! Control flow and calls, and the closing of regions over the values that they capture.

use std::ops::Range;
use std::sync::Arc;

use pjrt_cpu_ir::{BinaryOp, Builder, ElementType, Error, Literal, Op, Region, Result, Shape, Value, Values, ensure};

use super::site::Site;
use super::{Argument, dynamic, elementwise, reduction};
use crate::generic::{Attr, Block, Operation, ValueId};

/// The largest constant that is copied into a loop or a branch. A larger one is passed in, to exist only once.
const MAX_COPIED_BYTES: usize = 1024;

/// Every branch of a `case` takes all that any of them captures. Beyond so many branches and captures, it is split.
const MAX_FANOUT: usize = 32;

/// How a region gets an array from outside.
enum Capture {
    /// As one more parameter.
    Passed(Value),
    /// As a constant of its own, broadcast to a shape if it is a scalar.
    Copied(Literal, Shape),
}

/// The outside values that the regions of an operation use, with their arrays.
type Captures = Vec<(ValueId, Vec<Capture>)>;

fn passed(captures: &Captures) -> impl Iterator<Item = Value> {
    let arrays = captures.iter().flat_map(|(_, arrays)| arrays);
    arrays.filter_map(|capture| if let Capture::Passed(value) = capture { Some(*value) } else { None })
}

fn collect_uses(block: &Block, defined_before: ValueId, uses: &mut Vec<ValueId>) {
    for op in &block.operations {
        uses.extend(op.operands.iter().filter(|&&id| id < defined_before));
        op.regions.iter().for_each(|inner| collect_uses(inner, defined_before, uses));
    }
}

impl<'a> Site<'_, 'a> {
    fn captures(&mut self, capture: fn(&Self, Value) -> Result<Capture>) -> Result<Captures> {
        self.captures_of(&self.op.regions, capture)
    }

    fn captures_of(&mut self, blocks: &[Block], capture: fn(&Self, Value) -> Result<Capture>) -> Result<Captures> {
        let mut ids = Vec::new();
        blocks.iter().for_each(|block| collect_uses(block, block.arguments.start, &mut ids));
        ids.sort_unstable();
        ids.dedup();
        let mut captures = Vec::with_capacity(ids.len());
        for id in ids {
            let arrays = self.lowering.bindings[id].clone();
            let arrays = arrays.ok_or_else(|| Error::invalid("a region uses a value that is not yet defined"))?;
            self.lowering.count_arrays(arrays.len().saturating_mul(blocks.len().min(MAX_FANOUT)))?;
            captures.push((id, arrays.into_iter().map(|value| capture(self, value)).collect::<Result<_>>()?));
        }
        Ok(captures)
    }

    /// The constant that a value is, or whose one element it repeats.
    fn literal_behind(&self, value: Value) -> Option<&Literal> {
        let definition = self.builder.definition(value);
        match (&definition.op, &definition.operands[..]) {
            (Op::Constant(literal), _) => Some(literal),
            (Op::Broadcast(axes), &[scalar]) if axes.is_empty() => match &self.builder.definition(scalar).op {
                Op::Constant(literal) => Some(literal),
                _ => None,
            },
            _ => None,
        }
    }

    fn copy_or_pass(&self, value: Value) -> Result<Capture> {
        let small = self.literal_behind(value).filter(|literal| literal.bytes().len() <= MAX_COPIED_BYTES);
        let known = small.cloned().or_else(|| self.known_size(value));
        Ok(known.map_or(Capture::Passed(value), |literal| Capture::Copied(literal, self.shape(value))))
    }

    fn known_size(&self, value: Value) -> Option<Literal> {
        self.lowering.has_open_sizes.then(|| dynamic::known_size(self.builder, value))?
    }

    fn copy(&self, value: Value) -> Result<Capture> {
        let literal = self.literal_behind(value).cloned().or_else(|| self.fold(value));
        let varying = || Error::unimplemented("its body uses a value from outside that is not a constant");
        Ok(Capture::Copied(literal.ok_or_else(varying)?, self.shape(value)))
    }

    /// The regions of an operation that can pass them nothing but their arguments.
    pub fn scalar_regions(&mut self) -> Result<Vec<Region>> {
        let captures = self.captures(Self::copy)?;
        self.close_all(&captures, &[])
    }

    /// The operands as the arguments of a region.
    pub fn arguments(&self) -> Vec<Argument> {
        self.operands.iter().map(|&value| (self.shape(value), None)).collect()
    }

    /// The regions, with what they capture added to their parameters and to the operands.
    pub fn capturing_regions(&mut self, arguments: &[Argument]) -> Result<Vec<Region>> {
        let captures = self.captures(Self::copy_or_pass)?;
        self.operands.extend(passed(&captures));
        self.close_all(&captures, arguments)
    }

    /// The functions that a custom call names, or that HLO has in the place of regions.
    pub fn called_computations(&mut self) -> Result<Vec<Region>> {
        self.attributes
            .items("called_computations")?
            .iter()
            .map(|name| self.lowering.function(name.text()?, Vec::new()))
            .collect()
    }

    fn close_all(&mut self, captures: &Captures, arguments: &[Argument]) -> Result<Vec<Region>> {
        let mut regions = self.called_computations()?;
        for index in 0..self.op.regions.len() {
            regions.push(self.close(index, captures, arguments, false)?);
        }
        Ok(regions)
    }

    /// Lowers a region. A loop's body hands the captured values on to the next iteration.
    fn close(
        &mut self,
        index: usize,
        captures: &Captures,
        arguments: &[Argument],
        returns_captures: bool,
    ) -> Result<Region> {
        let block = &self.op.regions[index];
        let mut inner = Builder::new();
        inner.set_location(self.op.location.clone());
        self.lowering.add_parameters(&mut inner, block, arguments)?;
        let (mut results, added) =
            self.within(&mut inner, captures, |site| site.lowering.block(site.builder, block))?;
        if returns_captures {
            results.extend(added);
        }
        inner.finish(&results).map(Arc::new)
    }

    /// Builds the inside of a region that has these captures. Gives its results, and the parameters that were added.
    fn within(
        &mut self,
        inner: &mut Builder,
        captures: &Captures,
        build: impl FnOnce(&mut Site<'_, 'a>) -> Result<Values>,
    ) -> Result<(Values, Values)> {
        let mut added = Values::new();
        let mut outer_bindings = Vec::with_capacity(captures.len());
        for (id, arrays) in captures {
            let arrays = arrays.iter().map(|capture| self.receive(capture, inner, &mut added)).collect();
            outer_bindings.push((*id, self.lowering.bindings[*id].replace(arrays)));
        }
        let (op, attributes, shapes) = (self.op, self.attributes, self.shapes.clone());
        let results = build(&mut Site {
            lowering: self.lowering,
            builder: inner,
            op,
            attributes,
            operands: Values::new(),
            shapes,
        })?;
        for (id, binding) in outer_bindings {
            self.lowering.bindings[id] = binding;
        }
        Ok((results, added))
    }

    /// A `case` of some of the operation's branches. Many branches with many captures become a tree of cases.
    fn switch(&mut self, index: Value, branches: Range<usize>) -> Result<Values> {
        let captures = self.captures_of(&self.op.regions[branches.clone()], Self::copy_or_pass)?;
        if branches.len().min(captures.len()) <= MAX_FANOUT {
            let regions = branches.map(|branch| self.close(branch, &captures, &[], false)).collect::<Result<_>>()?;
            self.operands = [index].into_iter().chain(passed(&captures)).collect();
            return self.emit_with(Op::Case, regions);
        }
        let (width, mut regions) = (branches.len().div_ceil(MAX_FANOUT), Vec::new());
        for start in branches.clone().step_by(width) {
            let mut inner = Builder::new();
            inner.set_location(self.op.location.clone());
            let (place, group) = (inner.parameter(self.shape(index)), start..branches.end.min(start + width));
            let (results, _) = self.within(&mut inner, &captures, |site| site.switch(place, group))?;
            regions.push(Arc::new(inner.finish(&results)?));
        }
        // An index that is out of range chooses the last branch, and a negative one is a large unsigned one.
        let builder = &mut *self.builder;
        let unsigned = builder.bitcast(index, ElementType::U32);
        let [last, width] = [branches.len() - 1, width].map(|number| builder.splat_like(unsigned, number as i64));
        let branch = builder.min(unsigned, last);
        let choices = [builder.div(branch, width), builder.binary(BinaryOp::Remainder, branch, width)];
        self.operands =
            choices.map(|own| builder.bitcast(own, ElementType::S32)).into_iter().chain(passed(&captures)).collect();
        self.emit_with(Op::Case, regions)
    }

    fn receive(&self, capture: &Capture, inner: &mut Builder, parameters: &mut Values) -> Value {
        match capture {
            Capture::Passed(value) => {
                let parameter = inner.parameter(self.shape(*value));
                parameters.push(parameter);
                parameter
            }
            Capture::Copied(literal, shape) => {
                let constant = inner.constant(literal.clone());
                if literal.shape() == shape { constant } else { inner.broadcast(constant, &shape.dims, &[]) }
            }
        }
    }
}

pub fn get_tuple_element(site: &mut Site) -> Result<Values> {
    ensure!(site.op.operands.len() == 1, "takes one operand, but has {}", site.op.operands.len());
    let tuple = &site.lowering.program.types[site.op.operands[0]];
    Ok(Values::from_slice(&site.operands[tuple.arrays_at(&[site.attributes.size("index")?])?]))
}

pub fn while_loop(site: &mut Site) -> Result<Values> {
    if site.op.regions.is_empty() {
        return run_region(site, Op::While);
    }
    ensure!(site.op.regions.len() == 2, "takes two regions, but has {}", site.op.regions.len());
    let (captures, state) = (site.captures(Site::copy_or_pass)?, site.arguments());
    let regions = vec![site.close(0, &captures, &state, false)?, site.close(1, &captures, &state, true)?];
    let state_size = site.operands.len();
    site.operands.extend(passed(&captures));
    let shapes = site.operands.iter().map(|&value| site.shape(value)).collect();
    let mut results = site.builder.try_push(Op::While, &site.operands, regions, shapes)?;
    results.truncate(state_size);
    Ok(results)
}

pub fn run_region(site: &mut Site, op: Op) -> Result<Values> {
    let regions = site.capturing_regions(&site.arguments())?;
    site.emit_with(op, regions)
}

pub fn case(site: &mut Site) -> Result<Values> {
    let [index] = site.exactly()?;
    ensure!(site.shape(index) == Shape::scalar(ElementType::S32), "the index is {}, not s32[]", site.shape(index));
    site.switch(index, 0..site.op.regions.len())
}

pub fn if_else(site: &mut Site) -> Result<Values> {
    let [predicate] = site.exactly()?;
    ensure!(site.shape(predicate) == Shape::scalar(ElementType::Pred), "cannot branch on {}", site.shape(predicate));
    ensure!(site.op.regions.len() == 2, "takes two regions, but has {}", site.op.regions.len());
    site.operands[0] = site.builder.convert(predicate, ElementType::S32);
    let mut regions = site.capturing_regions(&[])?;
    regions.reverse();
    site.emit_with(Op::Case, regions)
}

/// Calls the function that this attribute names.
pub fn call(site: &mut Site, attribute: &str) -> Result<Values> {
    let operands = if site.lowering.has_open_sizes { &site.operands[..] } else { &[] };
    let arguments = operands.iter().map(|&value| (site.shape(value), site.known_size(value))).collect();
    let callee = site.lowering.function(site.attributes.text(attribute)?, arguments)?;
    let mut results = site.emit_with(Op::Call, vec![callee.clone()])?;
    // Arithmetic on sizes may be in a function of its own.
    for (result, &returned) in results.iter_mut().zip(callee.results()).filter(|_| site.lowering.has_open_sizes) {
        if let Op::Constant(literal) = &callee.definition(returned).op {
            *result = site.builder.constant(literal.clone());
        }
    }
    Ok(results)
}

/// The function of the IR that a composite stands for.
pub fn wrapped_function<'a>(op: &'a Operation) -> Option<&'a str> {
    let name = op.attributes().text("name").ok().filter(|_| op.name == "composite")?;
    let name = name.strip_prefix("chlo.").or(name.strip_prefix("pjrt_rust_cpu."))?;
    (name == "top_k" || elementwise::function_named(name).is_some()).then_some(name)
}

/// A composite is its decomposition, unless it stands for a function that the IR has.
///
/// jaxlib wraps functions of CHLO this way, and the Python package those that jaxlib would expand less accurately.
pub fn composite(site: &mut Site) -> Result<Values> {
    let name = wrapped_function(site.op).unwrap_or_default();
    if name == "top_k" {
        return reduction::top_k(
            site,
            site.attributes.optional("composite_attributes", Attr::fields)?.unwrap_or_default(),
        );
    }
    match elementwise::function_named(name) {
        Some(op) => site.emit(op),
        None => call(site, "decomposition"),
    }
}
