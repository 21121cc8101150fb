//! The shapes that a program takes and gives, before the sizes that it leaves open are known.

use std::fmt;

use pjrt_cpu_ir::{Builder, ElementType, Error, PadDim, Result, Shape, Values, ensure};

use super::{Lowering, entry_name, result_types};
use crate::Options;
use crate::generic::{Block, OPEN, Program, Type, fits, is_open, show};

/// The shape of a parameter or a result, in which sizes may be dynamic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    /// A dynamic size is its bound here, or else 0.
    pub shape: Shape,
    /// The axes whose sizes are dynamic.
    pub dynamic_axes: Vec<usize>,
}

/// As HLO writes it: `f32[?,<=8,3]`.
impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |(axis, &size): (usize, &usize)| match self.dynamic_axes.contains(&axis) {
            true if size == 0 => "?".to_owned(),
            true => format!("<={size}"),
            false => size.to_string(),
        };
        write!(
            f,
            "{}[{}]",
            self.shape.element,
            self.shape.dims.iter().enumerate().map(size).collect::<Vec<_>>().join(",")
        )
    }
}

/// What the entry function takes and gives, with its tuples flattened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The program's name.
    pub name: String,
    /// One entry for each array that it takes.
    pub parameters: Vec<Declared>,
    /// One entry for each array that it gives.
    pub results: Vec<Declared>,
}

/// Reads no further than the declaration of the entry function.
pub fn signature(program: &Program, options: &Options) -> Result<Signature> {
    let mut lowering = Lowering::new(program, options)?;
    let name = entry_name(program, options, &lowering)?;
    let function = lowering.symbol(name, "func")?;
    let [body] = &function.regions[..] else { return Err(Error::invalid("a function must have one region")) };
    let mut declare = |types: &[Type]| -> Result<Vec<Declared>> {
        let declare = |(mut shape, bounded): (Shape, &[usize])| {
            let is_dynamic = |axis: &usize| shape.dims[*axis] == OPEN || bounded.contains(axis);
            let dynamic_axes = (0..shape.rank()).filter(is_dynamic).collect();
            shape.dims.iter_mut().filter(|size| **size == OPEN).for_each(|size| *size = 0);
            Declared { shape, dynamic_axes }
        };
        Ok(lowering.tensors(types)?.into_iter().map(declare).collect())
    };
    let parameters = declare(&program.types[body.arguments.clone()])?;
    let name = program.name.as_deref().unwrap_or(name).to_owned();
    Ok(Signature { name, parameters, results: declare(result_types(function)?)? })
}

impl<'a> Lowering<'a> {
    /// The tensors of these types, each with its bounded axes.
    pub(super) fn tensors<'t>(&mut self, types: &'t [Type]) -> Result<Vec<(Shape, &'t [usize])>> {
        let mut tensors = Vec::new();
        for own in types {
            self.count_arrays(own.array_count())?;
            own.visit_tensors(&mut |shape, bounded| tensors.push((shape.clone(), bounded)))?;
        }
        Ok(tensors)
    }

    /// Adds the parameters of the entry function, with the shapes of the arguments.
    pub(super) fn add_entry_parameters(&mut self, builder: &mut Builder, block: &Block) -> Result<()> {
        let (tensors, given) = (self.tensors(&self.program.types[block.arguments.clone()])?, &self.options.arguments);
        if let Some(given) = given {
            ensure!(given.len() == tensors.len(), "takes {} arguments, but got {}", tensors.len(), given.len());
        }
        let mut arrays = Values::new();
        for (index, (declared, bounded)) in tensors.into_iter().enumerate() {
            let shape = match given {
                Some(given) => given[index].check().map(|()| &given[index])?,
                None if is_open(&declared) || !bounded.is_empty() => {
                    return Err(Error::unimplemented(format!("argument {index} has dynamic shapes: give its sizes")));
                }
                None => &declared,
            };
            let (mut padded, mut pads) = (shape.clone(), vec![PadDim { low: 0, high: 0, interior: 0 }; shape.rank()]);
            for &axis in
                bounded.iter().filter(|&&axis| shape.dims.get(axis).is_some_and(|&own| own < declared.dims[axis]))
            {
                pads[axis].high = (declared.dims[axis] - shape.dims[axis]) as i64;
                padded.dims[axis] = declared.dims[axis];
            }
            ensure!(fits(&declared, &padded), "argument {index} is {shape}, which does not fit {}", show(&declared));
            let parameter = builder.parameter(shape.clone());
            arrays.push(if padded == *shape {
                parameter
            } else {
                let zero = builder.splat(&Shape::scalar(shape.element), 0);
                builder.pad(parameter, zero, &pads)
            });
            let size = |&axis: &usize| builder.splat(&Shape::scalar(ElementType::S32), shape.dims[axis] as i64);
            arrays.extend(bounded.iter().map(size));
        }
        self.bind(block.arguments.clone(), &arrays);
        Ok(())
    }
}
