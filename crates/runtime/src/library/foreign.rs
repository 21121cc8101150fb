//! Custom calls that run a registered XLA FFI handler, with the layouts, the packing and the aliasing that it expects.

use std::ops::Range;

use pjrt_cpu_ffi::{Environment, Packing};
use pjrt_cpu_ir::{CustomCall, Dims, Error, Result, Shape};
use pjrt_cpu_kernels::array::StridedCopy;
use pjrt_cpu_schedule::InPlace;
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
    packing: Option<Packing>,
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

/// The axes from the slowest to the fastest, unless the handler expects the bytes that the array has anyway.
fn axis_order(shape: &Shape, minor_to_major: Option<&Dims>) -> Option<Dims> {
    let order = minor_to_major.map_or_else(|| shape.other_axes(&[]), |layout| layout.iter().rev().copied().collect());
    let is_row_major = order.iter().filter(|&&axis| shape.dims[axis] > 1).is_sorted();
    (shape.bytes() > 0 && (!is_row_major || Packing::of(shape.element).is_some())).then_some(order)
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
            None => Port { home: Home::Result(self.results.len()), copy: None, packing: None },
            Some(order) => {
                let mut inverse = order.clone();
                order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
                let copy = transpose(&shape.sizes_of(&order), &inverse, shape.element.size())?;
                Port { home: self.reserve(shape.bytes()), copy: Some(copy), packing: Packing::of(shape.element) }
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
        self.operands.push(Port { home, copy, packing: Packing::of(shape.element) });
        Ok(())
    }
}

impl Routine for Foreign {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn is_foreign(&self) -> bool {
        true
    }

    fn in_place(&self, result: usize) -> InPlace {
        let update = self.updates.iter().find(|update| update.1 == result);
        update.map_or(InPlace::May(Vec::new()), |update| InPlace::Must(update.0))
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        for (port, source) in self.operands.iter().zip(call.operands) {
            let (copy, home) = match (&port.copy, &port.home) {
                (Some(copy), Home::Result(result)) => (copy, &mut *call.results[*result]),
                (Some(copy), Home::Scratch(range)) => (copy, &mut call.scratch[range.clone()]),
                _ => continue,
            };
            copy.run(call.context, source, home);
            if let Some(packing) = port.packing {
                packing.pack(home);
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
        let device = call.environment.device.unwrap_or(0);
        let device_ordinal = call.environment.user_data.device_ordinal(device);
        let environment = Environment { device_ordinal, device: Some(device), ..*call.environment };
        // SAFETY: each home has its array's size and alignment, and only an alias shares one.
        unsafe { self.handler.run(&operands, &results, environment)? };
        for (port, result) in self.results.iter().zip(call.results) {
            if let (Some(copy), Home::Scratch(range)) = (&port.copy, &port.home) {
                let home = &mut call.scratch[range.clone()];
                if let Some(packing) = port.packing {
                    packing.unpack(home);
                }
                copy.run(call.context, home, result);
            }
        }
        Ok(())
    }
}
