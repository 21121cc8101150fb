//! Element types, dimensions and layouts as the C API writes them.

use pjrt_c_api::*;
use pjrt_cpu::ir::{Dims, MAX_RANK, ensure};
use pjrt_cpu::{ElementType, Error, Result, Shape};
use smallvec::SmallVec;

use crate::boundary::list;

/// Distances in bytes between neighbours along each dimension.
pub type Strides = SmallVec<[isize; 4]>;

macro_rules! same_names {
    ($($name:ident)*) => {
        const TYPES: &[(ElementType, PJRT_Buffer_Type)] = &[
            (ElementType::Pred, PJRT_Buffer_Type::PRED),
            $((ElementType::$name, PJRT_Buffer_Type::$name),)*
            (ElementType::Token, PJRT_Buffer_Type::TOKEN),
        ];
    };
}

same_names! {
    F32 F64 S32 S64 U32 U64 S8 S16 U8 U16 BF16 F16 C64 C128 S2 S4 U2 U4 F4E2M1FN F6E2M3FN F6E3M2FN
    F8E3M4 F8E4M3 F8E4M3FN F8E4M3FNUZ F8E4M3B11FNUZ F8E5M2 F8E5M2FNUZ F8E8M0FNU
}

pub fn buffer_type(element: ElementType) -> PJRT_Buffer_Type {
    TYPES.iter().find(|pair| pair.0 == element).map_or(PJRT_Buffer_Type::INVALID, |pair| pair.1)
}

fn element_type(code: PJRT_Buffer_Type) -> Result<ElementType> {
    let element = TYPES.iter().find(|pair| pair.1 == code).map(|pair| pair.0);
    element.ok_or_else(|| Error::invalid(format!("the element type {} is not supported", code.0)))
}

/// A checked shape.
///
/// # Safety
///
/// `dims` has `rank` items.
pub unsafe fn read_shape(code: PJRT_Buffer_Type, dims: *const i64, rank: usize) -> Result<Shape> {
    // SAFETY: the caller's promise.
    let dims = unsafe { list(dims, rank) }?;
    ensure!(dims.iter().all(|&size| size >= 0), "the dimensions {dims:?} must not be negative");
    let shape = Shape { element: element_type(code)?, dims: dims.iter().map(|&size| size as usize).collect() };
    shape.check()?;
    Ok(shape)
}

/// The dimensions as C's `int64_t`, and their number.
pub fn lend_dims(shape: &Shape) -> (*const i64, usize) {
    const { assert!(size_of::<usize>() == size_of::<i64>()) };
    (shape.dims.as_ptr().cast(), shape.rank())
}

/// The minor-to-major order of a row-major array.
pub fn row_major(rank: usize) -> &'static [i64] {
    static DESCENDING: [i64; MAX_RANK] = {
        let (mut axes, mut axis) = ([0; MAX_RANK], 0);
        while axis < MAX_RANK {
            axes[MAX_RANK - 1 - axis] = axis as i64;
            axis += 1;
        }
        axes
    };
    &DESCENDING[MAX_RANK - rank..]
}

/// The strides of a dense array whose axes, the slowest first, are in this order.
pub fn dense_strides(shape: &Shape, major_to_minor: impl DoubleEndedIterator<Item = usize>) -> Strides {
    let (mut strides, mut stride) = (Strides::from_elem(0, shape.rank()), shape.element.size());
    for axis in major_to_minor.rev() {
        strides[axis] = stride as isize;
        stride *= shape.dims[axis];
    }
    strides
}

/// Whether two sets of strides put every element in the same place.
pub fn agree(shape: &Shape, a: &[isize], b: &[isize]) -> bool {
    shape.bytes() == 0 || (0..shape.rank()).all(|axis| shape.dims[axis] == 1 || a[axis] == b[axis])
}

pub fn is_row_major(shape: &Shape, strides: &[isize]) -> bool {
    agree(shape, strides, &dense_strides(shape, 0..shape.rank()))
}

/// The strides that a client gives, where none at all mean row-major.
///
/// # Safety
///
/// `strides` has `count` items.
pub unsafe fn read_strides(shape: &Shape, strides: *const i64, count: usize) -> Result<Strides> {
    if count == 0 {
        return Ok(dense_strides(shape, 0..shape.rank()));
    }
    ensure!(count == shape.rank(), "{shape} cannot have {count} strides");
    // SAFETY: the caller's promise.
    Ok(unsafe { list(strides, count) }?.iter().map(|&stride| stride as isize).collect())
}

/// The strides of a layout, where null means row-major.
///
/// # Safety
///
/// The layout keeps to the contract.
pub unsafe fn read_layout(shape: &Shape, layout: *const PJRT_Buffer_MemoryLayout) -> Result<Strides> {
    // SAFETY: the caller's promise, and the type tells which field of the union is set.
    unsafe {
        let Some(layout) = layout.as_ref() else { return Ok(dense_strides(shape, 0..shape.rank())) };
        match read_order(shape, layout)? {
            Some(order) => Ok(dense_strides(shape, order.iter().rev().map(|&axis| axis as usize))),
            None => read_strides(shape, layout.value.strides.byte_strides, layout.value.strides.num_byte_strides),
        }
    }
}

/// The minor-to-major order of a layout, or `None` if it is a list of strides.
///
/// # Safety
///
/// As for [`read_layout`].
pub unsafe fn read_order<'a>(shape: &Shape, layout: &'a PJRT_Buffer_MemoryLayout) -> Result<Option<&'a [i64]>> {
    if layout.r#type == PJRT_Buffer_MemoryLayout_Type::STRIDES {
        return Ok(None);
    }
    // SAFETY: the caller's promise, and the type tells which field of the union is set.
    unsafe {
        let tiled = layout.value.tiled;
        if layout.r#type != PJRT_Buffer_MemoryLayout_Type::TILED || tiled.num_tiles != 0 {
            return Err(Error::unimplemented("a layout must be a list of strides, or an order of axes with no tiles"));
        }
        let order = list(tiled.minor_to_major, tiled.minor_to_major_size)?;
        let is_permutation = order.len() == shape.rank() && row_major(shape.rank()).iter().all(|a| order.contains(a));
        ensure!(is_permutation, "{order:?} is not an order of the axes of {shape}");
        Ok(Some(order))
    }
}

/// The axes of a dense array with these strides, the slowest first.
pub fn axis_order(shape: &Shape, strides: &[isize]) -> Result<Dims> {
    let mut order: Dims = (0..shape.rank()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    if agree(shape, strides, &dense_strides(shape, order.iter().copied())) {
        return Ok(order);
    }
    Err(Error::unimplemented(format!("the strides {strides:?} do not describe a dense array of {shape}")))
}
