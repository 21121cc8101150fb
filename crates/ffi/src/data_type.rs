//! Element types as handlers know them.

use pjrt_c_api::XLA_FFI_DataType as Raw;
use pjrt_cpu_ir::{ElementType as E, Error, Result};

pub(crate) fn data_type(element: E) -> Result<Raw> {
    Ok(match element {
        E::Pred => Raw::PRED,
        E::S2 => Raw::S2,
        E::S4 => Raw::S4,
        E::S8 => Raw::S8,
        E::S16 => Raw::S16,
        E::S32 => Raw::S32,
        E::S64 => Raw::S64,
        E::U2 => Raw::U2,
        E::U4 => Raw::U4,
        E::U8 => Raw::U8,
        E::U16 => Raw::U16,
        E::U32 => Raw::U32,
        E::U64 => Raw::U64,
        E::F4E2M1FN => Raw::F4E2M1FN,
        E::F8E3M4 => Raw::F8E3M4,
        E::F8E4M3 => Raw::F8E4M3,
        E::F8E4M3FN => Raw::F8E4M3FN,
        E::F8E4M3FNUZ => Raw::F8E4M3FNUZ,
        E::F8E4M3B11FNUZ => Raw::F8E4M3B11FNUZ,
        E::F8E5M2 => Raw::F8E5M2,
        E::F8E5M2FNUZ => Raw::F8E5M2FNUZ,
        E::F8E8M0FNU => Raw::F8E8M0FNU,
        E::BF16 => Raw::BF16,
        E::F16 => Raw::F16,
        E::F32 => Raw::F32,
        E::F64 => Raw::F64,
        E::C64 => Raw::C64,
        E::C128 => Raw::C128,
        E::Token => Raw::TOKEN,
        other => return Err(Error::unimplemented(format!("the XLA FFI has no type for {other}"))),
    })
}
