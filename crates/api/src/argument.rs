//! What a run reads and writes.

use bytemuck::Pod;
use pjrt_cpu_ir::ensure;

use crate::{Array, Element, ElementType, Error, Port, Result, Shape};

/// One input of a run, made with [`From`].
///
/// A slice must have the parameter's element type and number of elements, and an array also its dimensions. An
/// [`Array`] that is passed by value and has no clones is reused for a result if the program donates that parameter.
#[derive(Debug)]
pub struct Argument<'a>(pub(crate) Data<'a>);

#[derive(Debug)]
pub(crate) enum Data<'a> {
    Borrowed(Claim<'a>, &'a [u8]),
    Owned {
        array: Array,
        has_dims: bool,
    },
    /// An array whose memory a run has overwritten.
    Spent,
}

/// What the caller says some bytes hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim<'a> {
    pub(crate) element: ElementType,
    pub(crate) dims: Option<&'a [usize]>,
}

impl Claim<'_> {
    pub(crate) fn check(self, bytes: usize, expected: &Shape) -> Result<()> {
        // Clients have no tokens to pass, and send any empty array in their place.
        let is_token = expected.element == ElementType::Token && bytes == 0;
        let fits = self.element == expected.element
            && bytes == expected.bytes()
            && self.dims.is_none_or(|dims| *dims == *expected.dims);
        ensure!(
            fits || is_token,
            "expected shape {expected} with a size of {} bytes, but got {} with a size of {bytes} bytes",
            expected.bytes(),
            self.dims.map_or(self.element.to_string(), |dims| Shape::new(self.element, dims).to_string())
        );
        Ok(())
    }
}

impl<'a> Argument<'a> {
    /// Row-major, little-endian bytes of any element type. They are copied if they are not aligned for it.
    pub fn from_bytes(element: ElementType, bytes: &'a [u8]) -> Self {
        Self(Data::Borrowed(Claim { element, dims: None }, bytes))
    }

    /// An array that is taken like a slice, whatever its dimensions.
    #[doc(hidden)]
    pub fn flat(array: Array) -> Self {
        Self(Data::Owned { array, has_dims: false })
    }

    /// The array that was passed by value, unless a run has used up its memory.
    pub fn into_array(self) -> Option<Array> {
        match self.0 {
            Data::Owned { array, .. } => Some(array),
            _ => None,
        }
    }

    /// Its shape. Where a slice meets a port with one dynamic axis, its length gives that size.
    pub(crate) fn shape_for(&self, port: &Port) -> Result<Shape> {
        let (claim, bytes) = self.claim()?;
        let mut shape = Shape::new(claim.element, claim.dims.unwrap_or(&port.shape.dims));
        match (claim.dims, &port.dynamic_axes[..]) {
            (Some(_), _) | (None, []) => {}
            (None, &[axis]) => {
                shape.dims[axis] = 1;
                ensure!(
                    shape.bytes() > 0 && bytes.len().is_multiple_of(shape.bytes()),
                    "{} bytes are no whole number of {shape}",
                    bytes.len()
                );
                shape.dims[axis] = bytes.len() / shape.bytes();
            }
            (None, _) => return Err(Error::invalid("a slice cannot tell several dynamic sizes: pass an array")),
        }
        Ok(if port.shape.element == ElementType::Token { Shape::token() } else { shape })
    }

    /// The bytes, if they suit a parameter of this shape.
    pub(crate) fn checked_bytes(&self, expected: &Shape) -> Result<&[u8]> {
        let (claim, bytes) = self.claim()?;
        claim.check(bytes.len(), expected)?;
        Ok(bytes)
    }

    #[inline]
    fn claim(&self) -> Result<(Claim<'_>, &[u8])> {
        Ok(match &self.0 {
            Data::Borrowed(claim, bytes) => (*claim, *bytes),
            Data::Owned { array, has_dims } => {
                (Claim { element: array.shape().element, dims: has_dims.then_some(&array.shape().dims) }, array.bytes())
            }
            Data::Spent => return Err(Error::invalid("it was donated to an earlier run")),
        })
    }
}

impl From<Array> for Argument<'_> {
    fn from(array: Array) -> Self {
        Self(Data::Owned { array, has_dims: true })
    }
}

impl<'a> From<&'a Array> for Argument<'a> {
    fn from(array: &'a Array) -> Self {
        Self(Data::Borrowed(Claim { element: array.shape().element, dims: Some(&array.shape().dims) }, array.bytes()))
    }
}

impl<'a, T: Element> From<&'a [T]> for Argument<'a> {
    fn from(values: &'a [T]) -> Self {
        Self::from_bytes(T::TYPE, bytemuck::cast_slice(values))
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Argument<'a> {
    fn from(values: &'a [T; N]) -> Self {
        values.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Argument<'a> {
    fn from(values: &'a Vec<T>) -> Self {
        values.as_slice().into()
    }
}

/// The caller's memory for one result of [`Executable::run_into`](crate::Executable::run_into), made with [`From`].
#[derive(Debug)]
pub struct Output<'a> {
    pub(crate) element: ElementType,
    pub(crate) dims: Option<pjrt_cpu_ir::Dims>,
    pub(crate) bytes: Result<&'a mut [u8]>,
}

impl<'a> Output<'a> {
    /// Bytes for a result of any element type, aligned for it.
    pub fn from_bytes(element: ElementType, bytes: &'a mut [u8]) -> Self {
        Self { element, dims: None, bytes: Ok(bytes) }
    }

    /// The bytes, if they suit a result of this shape.
    pub(crate) fn checked_bytes(self, expected: &Shape) -> Result<&'a mut [u8]> {
        let bytes = self.bytes?;
        Claim { element: self.element, dims: self.dims.as_deref() }.check(bytes.len(), expected)?;
        ensure!(is_aligned(bytes, expected), "the memory is not aligned for {}", expected.element);
        Ok(bytes)
    }
}

impl<'a, T: Element + Pod> From<&'a mut [T]> for Output<'a> {
    fn from(values: &'a mut [T]) -> Self {
        Self::from_bytes(T::TYPE, bytemuck::cast_slice_mut(values))
    }
}

impl<'a, T: Element + Pod, const N: usize> From<&'a mut [T; N]> for Output<'a> {
    fn from(values: &'a mut [T; N]) -> Self {
        values.as_mut_slice().into()
    }
}

impl<'a, T: Element + Pod> From<&'a mut Vec<T>> for Output<'a> {
    fn from(values: &'a mut Vec<T>) -> Self {
        values.as_mut_slice().into()
    }
}

/// A complex number needs only the alignment of its parts.
pub(crate) fn is_aligned(bytes: &[u8], shape: &Shape) -> bool {
    bytes.is_empty() || bytes.as_ptr().addr() & (shape.element.real().size() - 1) == 0
}
