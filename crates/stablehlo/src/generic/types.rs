//! Types.

use std::fmt;
use std::rc::Rc;

use pjrt_cpu_ir::{Dims, ElementType, Error, Result, Shape, Shapes, ensure};

use super::Quantization;
use super::nested::{Extent, Nested};

/// The size of an axis that is not known before the arguments are. No shape with it passes the IR's checks.
pub const OPEN: usize = usize::MAX;

pub fn is_open(shape: &Shape) -> bool {
    shape.dims.contains(&OPEN)
}

/// Whether a shape is the declared one wherever that is not open.
pub fn fits(declared: &Shape, shape: &Shape) -> bool {
    let mut sizes = declared.dims.iter().zip(&shape.dims);
    (declared.element, declared.rank()) == (shape.element, shape.rank()) && sizes.all(|(&a, &b)| a == b || a == OPEN)
}

/// A declared shape for a message, such as `f32[?,3]`.
pub fn show(declared: &Shape) -> String {
    let size = |&size: &usize| if size == OPEN { "?".to_owned() } else { size.to_string() };
    format!("{}[{}]", declared.element, declared.dims.iter().map(size).collect::<Vec<_>>().join(","))
}

/// A tensor of which a shape does not say everything.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The stored elements, with the bound or [`OPEN`] for each dynamic size.
    pub shape: Shape,
    /// The axes that have a bound. The tensor flattens to its array and then the true size of each.
    pub bounded: Dims,
    pub quantization: Option<Rc<Quantization>>,
}

/// The type of a value or of an attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// A tensor with static dimensions, or a token.
    Array(Shape),
    /// A tensor with dynamic dimensions or quantized elements.
    Tensor(Rc<Tensor>),
    /// A number by itself.
    Element(ElementType),
    /// A quantized number by itself.
    Quantized(Rc<Quantization>),
    /// A tuple, and where each element's arrays start once it is flattened, with their total at the end.
    Tuple(Nested<Type>, Rc<[usize]>),
    /// The results of a function. Its body knows the arguments.
    Function(Nested<Type>),
    /// A type that the IR lacks, described in the plural.
    Unsupported(&'static str),
}

impl Type {
    /// TensorFloat-32, which only the algorithm of a dot can name.
    pub const TF32: Self = Self::Unsupported("tensors of tf32");
    /// What bytecode has where an optional type is absent.
    pub const NONE: Self = Self::Unsupported("values of the type none");
    /// Any tensor whose rank is not known.
    pub const UNRANKED: Self = Self::Unsupported("tensors of unknown rank");

    /// A tuple.
    pub fn tuple(elements: Vec<Self>) -> Result<Self> {
        let elements = Nested::new(elements, Self::extent)?;
        let mut starts = vec![0];
        for (index, element) in elements.iter().enumerate() {
            starts.push(starts[index] + element.array_count());
        }
        Ok(Self::Tuple(elements, starts.into()))
    }

    /// A function with these results.
    pub fn function(results: Vec<Self>) -> Result<Self> {
        Nested::new(results, Self::extent).map(Self::Function)
    }

    /// A tensor. A negative size is a dynamic one, and has a bound unless that is negative or missing.
    pub fn tensor(sizes: &[i64], bounds: &[i64], element: &Self) -> Result<Self> {
        let (element, quantization) = match element {
            Self::Element(element) => (*element, None),
            Self::Quantized(own) => (own.storage, Some(own.clone())),
            Self::Unsupported(_) => return Ok(element.clone()),
            _ => return Err(Error::invalid(format!("a tensor cannot hold {element}"))),
        };
        let (mut shape, mut bounded) = (Shape::scalar(element), Dims::new());
        for (axis, &size) in sizes.iter().enumerate() {
            let bound = bounds.get(axis).filter(|&&bound| size < 0 && bound >= 0);
            ensure!(bound.is_none_or(|&bound| bound <= i32::MAX.into()), "a bound must be below 2^31");
            bounded.extend(bound.map(|_| axis));
            shape.dims.push(usize::try_from(*bound.unwrap_or(&size)).unwrap_or(OPEN));
        }
        Shape { element, dims: shape.dims.iter().map(|&size| if size == OPEN { 1 } else { size }).collect() }
            .check()?;
        if let Some((own, axis)) = quantization.as_ref().and_then(|own| Some((own, own.axis?))) {
            let has_scales = shape.dims.get(axis).is_some_and(|&size| size == own.scales.len() || size == OPEN);
            ensure!(has_scales, "{} scales do not fit axis {axis} of {}", own.scales.len(), show(&shape));
        }
        let is_plain = !is_open(&shape) && bounded.is_empty() && quantization.is_none();
        Ok(if is_plain { Self::Array(shape) } else { Self::Tensor(Rc::new(Tensor { shape, bounded, quantization })) })
    }

    pub(crate) fn quantization(&self) -> Option<&Quantization> {
        if let Self::Tensor(tensor) = self { tensor.quantization.as_deref() } else { None }
    }

    pub(crate) fn has_bounds(&self) -> bool {
        match self {
            Self::Tensor(tensor) => !tensor.bounded.is_empty(),
            Self::Tuple(elements, _) => elements.iter().any(Self::has_bounds),
            _ => false,
        }
    }

    /// The shape of a constant of this type, if it can have one.
    pub(crate) fn stored_shape(&self) -> Option<&Shape> {
        match self {
            Self::Array(shape) => Some(shape),
            Self::Tensor(tensor) if !is_open(&tensor.shape) && tensor.bounded.is_empty() => Some(&tensor.shape),
            _ => None,
        }
    }

    /// The type of one element of a tensor, as a tensor.
    pub(crate) fn scalar(&self) -> Result<Self> {
        match self {
            Self::Array(shape) => Ok(Self::Array(Shape::scalar(shape.element))),
            Self::Tensor(tensor) => {
                let element = tensor.quantization.clone().map_or(Self::Element(tensor.shape.element), Self::Quantized);
                Self::tensor(&[], &[], &element)
            }
            other => Ok(other.clone()),
        }
    }

    pub(crate) fn complex(part: &Self) -> Self {
        let complex = if let Self::Element(part) = part { part.complex() } else { None };
        complex.map_or(Self::Unsupported("complex numbers of types other than f32 and f64"), Self::Element)
    }

    pub(crate) fn integer(bits: u64, signed: bool) -> Self {
        let element = match u32::try_from(bits) {
            Ok(1) if signed => Some(ElementType::Pred),
            Ok(bits) => ElementType::integer(bits, signed),
            Err(_) => None,
        };
        element.map_or(Self::Unsupported("integers that do not have 2, 4, 8, 16, 32 or 64 bits"), Self::Element)
    }

    fn extent(&self) -> Extent {
        match self {
            Self::Tuple(elements, _) | Self::Function(elements) => elements.extent,
            _ => Extent::LEAF,
        }
    }

    /// The number of arrays that it flattens to.
    pub fn array_count(&self) -> usize {
        match self {
            Self::Tuple(elements, starts) => starts[elements.len()],
            Self::Tensor(tensor) => 1 + tensor.bounded.len(),
            _ => 1,
        }
    }

    /// Which of the flattened arrays belong to the element at this path into nested tuples.
    pub fn arrays_at(&self, path: &[usize]) -> Result<std::ops::Range<usize>> {
        let (mut start, mut current) = (0, self);
        for &index in path {
            match current {
                Self::Tuple(elements, starts) if index < elements.len() => {
                    start += starts[index];
                    current = &elements[index];
                }
                _ => return Err(Error::invalid(format!("{current} has no element {index}"))),
            }
        }
        Ok(start..start + current.array_count())
    }

    /// Appends the shapes of the arrays that it flattens to.
    pub fn flatten_into(&self, shapes: &mut Shapes) -> Result<()> {
        self.visit_tensors(&mut |shape, bounded| {
            shapes.push(shape.clone());
            shapes.extend(bounded.iter().map(|_| Shape::scalar(ElementType::S32)));
        })
    }

    /// Shows each tensor in it, with its bounded axes.
    pub(crate) fn visit_tensors<'t>(&'t self, visit: &mut impl FnMut(&Shape, &'t [usize])) -> Result<()> {
        match self {
            Self::Array(shape) => visit(shape, &[]),
            Self::Tensor(tensor) => visit(&tensor.shape, &tensor.bounded),
            Self::Tuple(elements, _) => return elements.iter().try_for_each(|element| element.visit_tensors(visit)),
            Self::Unsupported(what) => return Err(Error::unimplemented(format!("{what} are not supported"))),
            _ => return Err(Error::invalid(format!("a value must be a tensor, a token or a tuple, not {self}"))),
        }
        Ok(())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(shape) => shape.fmt(f),
            Self::Tensor(tensor) if tensor.quantization.is_some() => write!(f, "a quantized {}", show(&tensor.shape)),
            Self::Tensor(tensor) => write!(f, "a dynamic {}", show(&tensor.shape)),
            Self::Element(element) => write!(f, "a bare {element}"),
            Self::Quantized(own) => write!(f, "a bare quantized {}", own.storage),
            Self::Tuple(elements, _) => write!(f, "a tuple of {}", elements.len()),
            Self::Function(_) => f.write_str("a function"),
            Self::Unsupported(what) => write!(f, "one of the {what}"),
        }
    }
}
