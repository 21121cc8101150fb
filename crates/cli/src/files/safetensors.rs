//! The `.safetensors` format.

use pjrt_cpu::ir::Literal;
use pjrt_cpu::{ElementType, Shape};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Fallible;

const TYPES: &[(Dtype, ElementType)] = &[
    (Dtype::BOOL, ElementType::Pred),
    (Dtype::I8, ElementType::S8),
    (Dtype::I16, ElementType::S16),
    (Dtype::I32, ElementType::S32),
    (Dtype::I64, ElementType::S64),
    (Dtype::U8, ElementType::U8),
    (Dtype::U16, ElementType::U16),
    (Dtype::U32, ElementType::U32),
    (Dtype::U64, ElementType::U64),
    (Dtype::F8_E4M3, ElementType::F8E4M3FN),
    (Dtype::F8_E4M3FNUZ, ElementType::F8E4M3FNUZ),
    (Dtype::F8_E5M2, ElementType::F8E5M2),
    (Dtype::F8_E5M2FNUZ, ElementType::F8E5M2FNUZ),
    (Dtype::F8_E8M0, ElementType::F8E8M0FNU),
    (Dtype::BF16, ElementType::BF16),
    (Dtype::F16, ElementType::F16),
    (Dtype::F32, ElementType::F32),
    (Dtype::F64, ElementType::F64),
    (Dtype::C64, ElementType::C64),
];

/// The array with the given name, or else all arrays in the order of their names.
pub fn read(bytes: &[u8], only: Option<&str>) -> Fallible<Vec<(String, Literal)>> {
    let file = SafeTensors::deserialize(bytes)?;
    let mut names = file.names();
    names.sort_by_cached_key(|name| natural_order(name));
    if let Some(name) = only {
        if !names.contains(&name) {
            return Err(format!("there is no such array; the file has {}", names.join(", ")).into());
        }
        names = vec![name];
    }
    let array = |name: &str| {
        let view = file.tensor(name)?;
        let unsupported = || format!("{name} has the unsupported type {}", view.dtype());
        let &(_, element) = TYPES.iter().find(|(dtype, _)| *dtype == view.dtype()).ok_or_else(unsupported)?;
        Ok((name.to_owned(), Literal::from_bytes(Shape::new(element, view.shape()), view.data().to_vec())?))
    };
    names.into_iter().map(array).collect()
}

/// A key that puts `arg2` before `arg10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}

/// Names the arrays `result0`, `result1` and so on.
pub fn write(arrays: &[Literal]) -> Fallible<Vec<u8>> {
    let mut views = Vec::new();
    for (index, array) in arrays.iter().enumerate() {
        let Shape { element, dims } = array.shape();
        let unsupported = || format!("the format has no {element}; save .npy files instead");
        let &(dtype, _) = TYPES.iter().find(|(_, known)| known == element).ok_or_else(unsupported)?;
        views.push((format!("result{index}"), TensorView::new(dtype, dims.to_vec(), array.bytes())?));
    }
    Ok(safetensors::serialize(views, None)?)
}
