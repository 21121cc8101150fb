//! NumPy's `.npy` format.

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use pjrt_cpu::ir::Literal;
use pjrt_cpu::{ElementType, Shape};

use super::Fallible;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's letter for the kind of a type. It stores the types that it lacks as plain bytes.
fn kind(element: ElementType) -> TypeChar {
    match element {
        ElementType::Pred => TypeChar::Bool,
        ElementType::F16 | ElementType::F32 | ElementType::F64 => TypeChar::Float,
        _ if element.is_complex() => TypeChar::Complex,
        _ if element.is_signed() && element.bits() >= 8 => TypeChar::Int,
        _ if element.is_unsigned() && element.bits() >= 8 => TypeChar::Uint,
        _ => TypeChar::RawData,
    }
}

/// The array, and whether its type is only a stand-in of the right size.
pub fn read(mut bytes: &[u8]) -> Fallible<(Literal, bool)> {
    let header = NpyHeader::from_reader(&mut bytes)?;
    let unsupported = || format!("its element type, {}, is not a number that XLA has", header.dtype().descr());
    let DType::Plain(dtype) = header.dtype() else { return Err(unsupported().into()) };
    let is_untyped = dtype.type_char() == TypeChar::RawData;
    let wanted = if is_untyped { TypeChar::Uint } else { dtype.type_char() };
    let is_match = |element: &&ElementType| kind(**element) == wanted && Some(element.size()) == dtype.num_bytes();
    let element = *ElementType::ALL.iter().find(is_match).ok_or_else(unsupported)?;

    let dims = header.shape().iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>()?;
    let mut bytes = bytes.to_vec();
    if dtype.endianness() == Endianness::Big {
        bytes.chunks_mut(element.real().size()).for_each(<[u8]>::reverse);
    }
    let stored = Literal::from_bytes(Shape::new(element, &dims), bytes)?;
    Ok((if header.order() == Order::Fortran { from_column_major(&stored) } else { stored }, is_untyped))
}

fn from_column_major(stored: &Literal) -> Literal {
    let shape = stored.shape();
    Literal::from_bits_fn(shape.clone(), |mut position| {
        let mut source = 0;
        for &size in shape.dims.iter().rev() {
            source = source * size + position % size;
            position /= size;
        }
        stored.bits(source)
    })
}

pub fn write(array: &Literal) -> Fallible<Vec<u8>> {
    let Shape { element, dims } = array.shape();
    let dtype = DType::new_scalar(format!("<{}{}", kind(*element).to_str(), element.size()).parse()?);
    let dims: Vec<u64> = dims.iter().map(|&size| size as u64).collect();
    let mut bytes = WriteOptions::new_header_only().dtype(dtype).shape(&dims).writer(Vec::new()).write_header_only()?;
    bytes.extend_from_slice(array.bytes());
    Ok(bytes)
}
