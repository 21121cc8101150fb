//! The arguments of a program: from files, or random.

use pjrt_cpu::ir::{Literal, Scalar};
use pjrt_cpu::{Backend, Declared, ElementType, Port, Shape};

use crate::arguments::{Fitting, Job};
use crate::engine::Source;
use crate::failure::{Blame, Result, Status};
use crate::files::{self, Named};

/// The parameters of all devices in turn.
fn parameters(source: &Source) -> Result<Vec<Declared>> {
    if source.device_count() == 1 {
        return Ok(source.signature.parameters.clone());
    }
    // Only the partitioner knows each device's part.
    let executable = Backend::new(Default::default()).compile(source.program.clone());
    let executable = executable.blame(Status::BadProgram, &source.name)?;
    let part = |port: &Port| Declared { shape: port.shape.clone(), dynamic_axes: Vec::new() };
    Ok((0..source.device_count()).flat_map(|_| executable.parameters().iter().map(part)).collect())
}

/// The shape of an argument that no file gives.
pub fn assumed_shape(declared: &Declared, fitting: Fitting) -> Shape {
    let mut shape = declared.shape.clone();
    declared
        .dynamic_axes
        .iter()
        .for_each(|&axis| shape.dims[axis] = fitting.dynamic_size.unwrap_or(shape.dims[axis].max(1)));
    shape
}

pub fn arguments(job: &Job, source: &Source) -> Result<Vec<Literal>> {
    let parameters = parameters(source)?;
    if job.inputs.is_empty() {
        let mut rng = fastrand::Rng::with_seed(job.seed);
        return parameters.iter().map(|own| random(&mut rng, assumed_shape(own, job.fitting))).collect();
    }
    let mut arrays = Vec::new();
    for path in &job.inputs {
        arrays.extend(files::read(path).blame(Status::BadFile, path.display())?);
    }
    let wanted: Vec<_> =
        parameters.iter().filter(|own| own.shape.element != ElementType::Token).map(Declared::to_string).collect();
    if arrays.len() != wanted.len() {
        return Err(Status::BadFile.because(format_args!(
            "{} takes {} arrays, [{}], but the inputs hold {}",
            source.name,
            wanted.len(),
            wanted.join(", "),
            arrays.len()
        )));
    }
    let mut arrays = arrays.into_iter();
    let argument =
        |(index, own): (usize, &Declared)| match (own.shape.element != ElementType::Token).then(|| arrays.next()) {
            Some(Some(array)) => fit(array, index, own),
            _ => Ok(Literal::from_bits_fn(Shape::token(), |_| 0)),
        };
    parameters.iter().enumerate().map(argument).collect()
}

fn fit(Named { name, array, is_untyped }: Named, index: usize, declared: &Declared) -> Result<Literal> {
    let (given, mut shape) = (array.shape(), declared.shape.clone());
    declared
        .dynamic_axes
        .iter()
        .filter(|&&axis| axis < given.rank())
        .for_each(|&axis| shape.dims[axis] = given.dims[axis]);
    let has_type = given.element == shape.element || (is_untyped && given.element.size() == shape.element.size());
    if !has_type || given.dims != shape.dims {
        return Err(Status::BadFile.because(format_args!("{name} holds {given}, but parameter {index} is {declared}")));
    }
    array.with_shape(shape).blame(Status::BadFile, name)
}

/// Floats between -1 and 1, and integers from 0 to 9, which serve as indices and counts.
fn random(rng: &mut fastrand::Rng, shape: Shape) -> Result<Literal> {
    shape.check().blame(Status::Usage, "--dynamic-size")?;
    let (element, mut bytes) = (shape.element, Vec::new());
    bytes.try_reserve_exact(shape.bytes()).blame(Status::RunFailed, format_args!("an argument of {shape}"))?;
    for _ in 0..shape.count() {
        let value = match element {
            ElementType::Token => continue,
            _ if element.real().is_float() => Scalar::Complex(rng.f64() * 2.0 - 1.0, rng.f64() * 2.0 - 1.0),
            _ => Scalar::Int(rng.i128(0..=element.integer_range().1.min(9))),
        };
        bytes.extend_from_slice(&value.to_bits(element).to_le_bytes()[..element.size()]);
    }
    Literal::from_bytes(shape, bytes).blame(Status::RunFailed, "a random argument")
}
