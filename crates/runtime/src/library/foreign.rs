//! Custom calls that run a registered XLA FFI handler, with the layouts and the aliasing that it asks for.

use std::ops::Range;

use pjrt_cpu_codegen::InPlace;
use pjrt_cpu_ir::{CustomCall, Dims, Error, Result, Shape};
use pjrt_cpu_kernels::array::StridedCopy;
use smallvec::SmallVec;

use super::{Call, Routine, Site};
use crate::memory::ALIGNMENT;

/// Where the handler finds an array.
#[derive(Clone)]
enum Home {
    Operand(usize),
    Result(usize),
    Scratch(Range<usize>),
}

/// An array as the handler sees it, and the copy between that and the row-major one.
struct Port {
    home: Home,
    copy: Option<StridedCopy>,
}

struct Foreign {
    handler: pjrt_cpu_ffi::Call,
    operands: Vec<Port>,
    results: Vec<Port>,
    /// Pairs of an operand and a result that the memory plan puts in one buffer.
    updates: Vec<(usize, usize)>,
    scratch_bytes: usize,
}

pub(super) fn prepare(site: &Site<'_>, call: &CustomCall) -> Result<Box<dyn Routine>> {
    let operand_shapes: Vec<Shape> = site.operands.iter().copied().cloned().collect();
    let handler = pjrt_cpu_ffi::Call::new(call, &operand_shapes, &site.instruction.shapes)?;
    let mut foreign =
        Foreign { handler, operands: Vec::new(), results: Vec::new(), updates: Vec::new(), scratch_bytes: 0 };
    for (result, shape) in site.instruction.shapes.iter().enumerate() {
        foreign.add_result(shape, axis_order(shape, call.result_layouts.get(result)))?;
    }
    for (operand, shape) in operand_shapes.iter().enumerate() {
        let alias = call.aliases.iter().find(|alias| alias.0 == operand).map(|alias| alias.1);
        foreign.add_operand(shape, axis_order(shape, call.operand_layouts.get(operand)), alias)?;
    }
    Ok(Box::new(foreign))
}

/// The axes from the slowest to the fastest, unless that gives the same bytes as row-major order.
fn axis_order(shape: &Shape, minor_to_major: Option<&Dims>) -> Option<Dims> {
    let order: Dims = minor_to_major?.iter().rev().copied().collect();
    (shape.bytes() > 0 && !order.iter().filter(|&&axis| shape.dims[axis] > 1).is_sorted()).then_some(order)
}

fn transpose(dims: &[usize], permutation: &[usize], element_size: usize) -> Result<StridedCopy> {
    StridedCopy::transpose(dims, permutation, element_size).map_err(|error| Error::invalid(error.to_string()))
}

impl Foreign {
    fn reserve(&mut self, bytes: usize) -> Home {
        let start = self.scratch_bytes;
        self.scratch_bytes = start.saturating_add(bytes.next_multiple_of(ALIGNMENT));
        Home::Scratch(start..start.saturating_add(bytes))
    }

    fn add_result(&mut self, shape: &Shape, order: Option<Dims>) -> Result<()> {
        let port = match order {
            None => Port { home: Home::Result(self.results.len()), copy: None },
            Some(order) => {
                let mut inverse = order.clone();
                order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
                let copy = transpose(&shape.sizes_of(&order), &inverse, shape.element.size())?;
                Port { home: self.reserve(shape.bytes()), copy: Some(copy) }
            }
        };
        self.results.push(port);
        Ok(())
    }

    fn add_operand(&mut self, shape: &Shape, order: Option<Dims>, alias: Option<usize>) -> Result<()> {
        let operand = self.operands.len();
        let (home, order) = match (alias.map(|result| self.results[result].home.clone()), order) {
            (None, None) => (Home::Operand(operand), None),
            (None, order) => (self.reserve(shape.bytes()), order),
            (Some(Home::Result(result)), None) => {
                self.updates.push((operand, result));
                (Home::Result(result), None)
            }
            (Some(home), order) => (home, order.or_else(|| Some((0..shape.rank()).collect()))),
        };
        let copy = order.map(|order| transpose(&shape.dims, &order, shape.element.size())).transpose()?;
        self.operands.push(Port { home, copy });
        Ok(())
    }
}

impl Routine for Foreign {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn in_place(&self, result: usize) -> InPlace {
        let update = self.updates.iter().find(|update| update.1 == result);
        update.map_or(InPlace::May(Vec::new()), |update| InPlace::Must(update.0))
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        for (port, source) in self.operands.iter().zip(call.operands) {
            match (&port.copy, &port.home) {
                (Some(copy), Home::Result(result)) => copy.run(call.context, source, call.results[*result]),
                (Some(copy), Home::Scratch(range)) => copy.run(call.context, source, &mut call.scratch[range.clone()]),
                _ => {}
            }
        }
        let scratch = call.scratch.as_mut_ptr();
        let starts: SmallVec<[_; 8]> = call.results.iter_mut().map(|result| result.as_mut_ptr()).collect();
        let address = |port: &Port| match &port.home {
            Home::Operand(operand) => call.operands[*operand].as_ptr().cast_mut(),
            Home::Result(result) => starts[*result],
            Home::Scratch(range) => scratch.wrapping_add(range.start),
        };
        let operands: SmallVec<[_; 8]> = self.operands.iter().map(|port| address(port).cast_const()).collect();
        let results: SmallVec<[_; 8]> = self.results.iter().map(address).collect();
        // SAFETY: each home has its array's size and alignment, and only an alias shares one.
        unsafe { self.handler.run(&operands, &results, *call.environment)? };
        for (port, result) in self.results.iter().zip(call.results) {
            if let (Some(copy), Home::Scratch(range)) = (&port.copy, &port.home) {
                copy.run(call.context, &call.scratch[range.clone()], result);
            }
        }
        Ok(())
    }
}
