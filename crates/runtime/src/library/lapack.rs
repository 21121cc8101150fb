//! Cholesky factors, triangular solves and JAX's `lapack_*_ffi` calls.

use pjrt_cpu_ir::{CustomCall, ElementType, Error, Result, Scalar, Shape, Transposition, TriangularSolve, ensure};
use pjrt_cpu_kernels::base::Scratch;
use pjrt_cpu_kernels::linalg::{Array, Element, Operation, Plan, PlanError, Solve};

use super::{Call, Routine, Site};
use crate::error::from_scratch;

pub(super) fn element(element: ElementType) -> Option<Element> {
    Some(match element {
        ElementType::F32 => Element::F32,
        ElementType::F64 => Element::F64,
        ElementType::C64 => Element::C64,
        ElementType::C128 => Element::C128,
        _ => return None,
    })
}

/// The routine for a custom call, or `None` if it is not one of those that are built in.
pub(super) fn prepare(site: &Site<'_>, call: &CustomCall) -> Result<Option<Box<dyn Routine>>> {
    let Some((Some(element), name)) = call.lapack_routine().map(|(own, name)| (element(own), name)) else {
        return Ok(None);
    };
    let prepare = || -> Result<_> {
        let Some(operation) = operation(name, site, call)? else { return Ok(None) };
        ensure!(call.has_lapack_layouts(&site.operands, &site.instruction.shapes), "the matrices must be column-major");
        let plan = plan(site, operation, element)?;
        let batch = batch_dims(site, operation)?.0;
        check_shapes("operands", &plan.operands(), batch, site.operands.iter().copied())?;
        check_shapes("results", &plan.results(), batch, site.instruction.shapes.iter())?;
        Ok(Some(Box::new(plan) as Box<dyn Routine>))
    };
    // A call in a form that is not known here is left to the handler that a client has registered.
    prepare().or_else(|error| {
        if pjrt_cpu_ffi::is_registered(&call.target) { Ok(None) } else { Err(error.context(&call.target)) }
    })
}

pub(super) fn cholesky(site: &Site<'_>, lower: bool) -> Result<Box<dyn Routine>> {
    in_any_float(site, Operation::Cholesky { lower })
}

pub(super) fn triangular_solve(site: &Site<'_>, solve: TriangularSolve) -> Result<Box<dyn Routine>> {
    let solve = Solve {
        left_side: solve.left_side,
        lower: solve.lower,
        unit_diagonal: solve.unit_diagonal,
        transpose: solve.transpose != Transposition::None,
        conjugate: solve.transpose == Transposition::Adjoint,
    };
    in_any_float(site, Operation::Trsm(solve))
}

fn in_any_float(site: &Site<'_>, operation: Operation) -> Result<Box<dyn Routine>> {
    let stored = site.operands[0].element;
    Ok(match element(stored) {
        Some(element) => Box::new(plan(site, operation, element)?),
        None => Box::new(Widened { plan: plan(site, operation, Element::F32)?, stored }),
    })
}

fn operation(name: &str, site: &Site<'_>, call: &CustomCall) -> Result<Option<Operation>> {
    let is_read = |result: usize| site.is_read.get(result) == Some(&true);
    let last_dim = |shape: Option<&Shape>| shape.and_then(|shape| shape.dims.last().copied()).unwrap_or(0);
    let option = |name, letters| option(call, name, letters);
    let lower = || option("uplo", "LU").map(|letter| letter == 'L');
    Ok(Some(match name {
        "potrf" => Operation::Potrf { lower: lower()? },
        "getrf" => Operation::Getrf,
        "geqrf" => Operation::Geqrf,
        "gtsv" => Operation::Gtsv,
        "orgqr" | "ungqr" => Operation::Orgqr { reflectors: last_dim(site.operands.get(1).copied()) },
        "syevd" | "heevd" => Operation::Heevd { lower: lower()?, vectors: option("mode", "VN")? == 'V' && is_read(0) },
        "trsm" => Operation::Trsm(Solve {
            left_side: option("side", "LR")? == 'L',
            lower: lower()?,
            unit_diagonal: option("diag", "UN")? == 'U',
            transpose: option("trans_x", "NTC")? != 'N',
            conjugate: option("trans_x", "NTC")? == 'C',
        }),
        "gesdd" => {
            let (mode, shapes) = (option("mode", "ASN")?, &site.instruction.shapes);
            let is_square = |result: usize| {
                shapes.get(result).is_some_and(|shape| shape.dims.ends_with(&[last_dim(Some(shape)); 2]))
            };
            let full = mode == 'A' || mode == 'N' && is_square(2) && is_square(3);
            Operation::Gesdd { full, left: mode != 'N' && is_read(2), right: mode != 'N' && is_read(3) }
        }
        "geev" => {
            let left = site.is_read.len().saturating_sub(3);
            Operation::Geev {
                left: option("compute_left", "VN")? == 'V' && is_read(left),
                right: option("compute_right", "VN")? == 'V' && is_read(left + 1),
            }
        }
        _ => return Ok(None),
    }))
}

/// An attribute that holds the code of one of `letters`.
fn option(call: &CustomCall, name: &str, letters: &str) -> Result<char> {
    call.lapack_option(name, letters)
        .ok_or_else(|| Error::invalid(format!("the attribute {name} must be the code of one of the letters {letters}")))
}

/// The batch dimensions, rows and columns of the operand that sets the size of the problem.
fn batch_dims<'a>(site: &Site<'a>, operation: Operation) -> Result<(&'a [usize], usize, usize)> {
    match site.operands.get(operation.main_operand()).map(|&shape| &shape.dims[..]) {
        Some([batch @ .., rows, columns]) => Ok((batch, *rows, *columns)),
        _ => Err(Error::invalid(format!("operand {} must hold matrices", operation.main_operand()))),
    }
}

fn plan(site: &Site<'_>, operation: Operation, element: Element) -> Result<Plan> {
    let (batch, rows, columns) = batch_dims(site, operation)?;
    Plan::new(operation, element, batch.iter().product(), rows, columns).map_err(|error| match error {
        PlanError::TooLarge => Error::exhausted(error.to_string()),
        _ => Error::invalid(error.to_string()),
    })
}

fn check_shapes<'a>(
    role: &str,
    arrays: &[Array],
    batch: &[usize],
    found: impl Iterator<Item = &'a Shape>,
) -> Result<()> {
    let shape = |array: &Array| {
        let floats = [ElementType::F32, ElementType::F64, ElementType::C64, ElementType::C128];
        let element = floats.into_iter().find(|&own| element(own) == array.element).unwrap_or(ElementType::S32);
        Shape::new(element, &[batch, &array.dims].concat())
    };
    let (expected, found): (Vec<_>, Vec<_>) = (arrays.iter().map(shape).collect(), found.cloned().collect());
    ensure!(expected == found, "the {role} must be {expected:?}, not {found:?}");
    Ok(())
}

impl Routine for Plan {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.run(call.context, call.operands, call.results).map_err(from_scratch)
    }
}

/// A plan for `f32` with one result, run on a narrower float.
struct Widened {
    plan: Plan,
    stored: ElementType,
}

impl Routine for Widened {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let size = self.stored.size();
        let widen = |bytes: &[u8]| {
            let mut wide = Scratch::<f32>::new(bytes.len() / size).map_err(from_scratch)?;
            for (wide, narrow) in wide.iter_mut().zip(bytes.chunks(size)) {
                let bits = narrow.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
                *wide = Scalar::from_bits(self.stored, bits).to_f64() as f32;
            }
            Ok(wide)
        };
        let operands = call.operands.iter().map(|operand| widen(operand)).collect::<Result<Vec<_>>>()?;
        let operands: Vec<&[u8]> = operands.iter().map(|operand| bytemuck::cast_slice(operand)).collect();
        let mut result = Scratch::<f32>::new(call.results[0].len() / size).map_err(from_scratch)?;
        self.plan.run(call.context, &operands, &mut [bytemuck::cast_slice_mut(&mut result)]).map_err(from_scratch)?;
        for (narrow, &wide) in call.results[0].chunks_mut(size).zip(&*result) {
            narrow.copy_from_slice(&Scalar::Float(wide.into()).to_bits(self.stored).to_le_bytes()[..size]);
        }
        Ok(())
    }
}
