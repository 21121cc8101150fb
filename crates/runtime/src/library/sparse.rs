//! jaxlib's product of a sparse matrix and a dense one.

use pjrt_cpu_ir::{CustomCall, ElementType, Error, Result};
use pjrt_cpu_kernels::linalg::SparseProduct;

use super::{Call, Routine, Site, lapack};

const TARGET: &str = "cpu_csr_sparse_dense_ffi";

/// `None` for another target, and for a form that is left to jaxlib's handler.
pub(super) fn prepare(site: &Site<'_>, call: &CustomCall) -> Option<Box<dyn Routine>> {
    let (&[entries, pointers, places, dense], [result]) = (&site.operands[..], &site.instruction.shapes[..]) else {
        return None;
    };
    let (&rows, row) = result.dims.split_first()?;
    let is_row_major =
        call.operand_layouts.iter().chain(&call.result_layouts).all(|order| order.iter().rev().is_sorted());
    let fits = entries.dims == places.dims && pointers.dims[..] == [rows + 1] && dense.dims.get(1..) == Some(row);
    let has_types = [entries, dense].iter().all(|shape| shape.element == result.element)
        && matches!(places.element, ElementType::S32 | ElementType::S64)
        && pointers.element == places.element;
    let product = SparseProduct {
        element: lapack::element(result.element)?,
        has_wide_indices: places.element == ElementType::S64,
        columns: row.iter().product(),
    };
    (call.target == TARGET && is_row_major && fits && has_types).then(|| Box::new(product) as _)
}

impl Routine for SparseProduct {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        SparseProduct::run(self, call.context, std::array::from_fn(|k| call.operands[k]), call.results[0])
            .map_err(|error| Error::invalid(error.to_string()).context(TARGET))
    }
}
