//! Conversions from and to `ndarray`.

use bytemuck::Pod;
use ndarray::{ArrayBase, ArrayViewD, DataMut, Dimension};

use crate::argument::{Claim, Data};
use crate::{Argument, Array, Element, Error, Output, Result, Shape};

/// An array in standard layout is read in place, and any other is copied.
impl<'a, S: ndarray::Data<Elem: Element>, D: Dimension> From<&'a ArrayBase<S, D>> for Argument<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        if let Some(values) = array.as_slice() {
            let claim = Claim { element: S::Elem::TYPE, dims: Some(array.shape()) };
            return Self(Data::Borrowed(claim, bytemuck::cast_slice(values)));
        }
        Array::wrap_vec(Shape::new(S::Elem::TYPE, array.shape()), array.iter().copied().collect()).into()
    }
}

/// The array must be in standard layout.
impl<'a, S: DataMut<Elem: Element + Pod>, D: Dimension> From<&'a mut ArrayBase<S, D>> for Output<'a> {
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        let dims = Some(array.shape().into());
        let values = array.as_slice_mut().ok_or_else(|| Error::invalid("the array is not in standard layout"));
        Self { element: S::Elem::TYPE, dims, bytes: values.map(bytemuck::cast_slice_mut) }
    }
}

impl Array {
    /// The elements as an `ndarray` view, if they are of this type.
    ///
    /// ```
    /// use ndarray::array;
    /// use pjrt_cpu::{Backend, Builder, ElementType, Shape};
    ///
    /// let mut builder = Builder::new();
    /// let a = builder.parameter(Shape::new(ElementType::F32, &[2, 2]));
    /// let product = builder.matmul(a, a);
    /// let executable = Backend::from_env()?.compile(builder.finish(&[product])?)?;
    ///
    /// let results = executable.run([&array![[1.0f32, 2.0], [3.0, 4.0]]])?;
    /// assert_eq!(results[0].view::<f32>()?, array![[7.0, 10.0], [15.0, 22.0]].into_dyn());
    /// # Ok::<(), pjrt_cpu::Error>(())
    /// ```
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(&self.shape().dims[..], self.as_slice()?)
            .map_err(|error| Error::invalid(format!("cannot view {}: {error}", self.shape())))
    }
}
