//! The arguments of a program: from files, or random.

use pjrt_cpu::ir::{Literal, Scalar};
use pjrt_cpu::{ElementType, Shape};

use crate::arguments::Job;
use crate::engine::Source;
use crate::failure::{Blame, Result, Status};
use crate::files::{self, Named};

pub fn arguments(job: &Job, source: &Source) -> Result<Vec<Literal>> {
    let parameters: Vec<Shape> = source.module()?.entry.parameter_shapes().cloned().collect();
    if job.inputs.is_empty() {
        let mut rng = fastrand::Rng::with_seed(job.seed);
        return parameters.into_iter().map(|shape| random(&mut rng, shape)).collect();
    }
    let mut arrays = Vec::new();
    for path in &job.inputs {
        arrays.extend(files::read(path).blame(Status::BadFile, path.display())?);
    }
    let wanted: Vec<_> = parameters.iter().filter(|shape| shape.element != ElementType::Token).collect();
    if arrays.len() != wanted.len() {
        return Err(Status::BadFile.because(format_args!(
            "{} takes {} arrays, {wanted:?}, but the inputs hold {}",
            source.name,
            wanted.len(),
            arrays.len()
        )));
    }
    let mut arrays = arrays.into_iter();
    let argument = |(index, shape): (usize, &Shape)| match (shape.element != ElementType::Token).then(|| arrays.next())
    {
        Some(Some(array)) => fit(array, index, shape),
        _ => Ok(Literal::from_bits_fn(Shape::token(), |_| 0)),
    };
    parameters.iter().enumerate().map(argument).collect()
}

fn fit(Named { name, array, is_untyped }: Named, index: usize, shape: &Shape) -> Result<Literal> {
    let given = array.shape();
    let has_type = given.element == shape.element || (is_untyped && given.element.size() == shape.element.size());
    if !has_type || given.dims != shape.dims {
        return Err(Status::BadFile.because(format_args!("{name} holds {given}, but parameter {index} is {shape}")));
    }
    array.with_shape(shape.clone()).blame(Status::BadFile, name)
}

/// Floats between -1 and 1, and integers from 0 to 9, which serve as indices and counts.
fn random(rng: &mut fastrand::Rng, shape: Shape) -> Result<Literal> {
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
