//! Named values: the attributes that we report, and the options that we get.

use std::ffi::CStr;
use std::ptr::null_mut;

use pjrt_c_api::*;
use pjrt_cpu::{Error, Result};

use crate::boundary::{bytes, list, text};
use crate::string::span;

const fn named(name: &'static CStr, r#type: PJRT_NamedValue_Type, value: PJRT_NamedValue_Value) -> PJRT_NamedValue {
    let (name, name_size) = span(name);
    let struct_size = PJRT_NamedValue::STRUCT_SIZE;
    PJRT_NamedValue { struct_size, extension_start: null_mut(), name, name_size, r#type, value, value_size: 1 }
}

pub const fn integer(name: &'static CStr, int64_value: i64) -> PJRT_NamedValue {
    named(name, PJRT_NamedValue_Type::INT64, PJRT_NamedValue_Value { int64_value })
}

pub const fn integers(name: &'static CStr, values: &'static [i64]) -> PJRT_NamedValue {
    let value = PJRT_NamedValue_Value { int64_array_value: values.as_ptr() };
    PJRT_NamedValue { value_size: values.len(), ..named(name, PJRT_NamedValue_Type::INT64_LIST, value) }
}

pub const fn float(name: &'static CStr, float_value: f32) -> PJRT_NamedValue {
    named(name, PJRT_NamedValue_Type::FLOAT, PJRT_NamedValue_Value { float_value })
}

/// # Safety
///
/// The options keep to the contract.
unsafe fn find<'a>(options: *const PJRT_NamedValue, count: usize, name: &str) -> Result<Option<&'a PJRT_NamedValue>> {
    // SAFETY: the caller's promise.
    unsafe {
        Ok(list(options, count)?.iter().rfind(|option| bytes(option.name, option.name_size) == Ok(name.as_bytes())))
    }
}

/// The option with this name, as a string.
///
/// # Safety
///
/// The options keep to the contract.
pub unsafe fn text_option(options: *const PJRT_NamedValue, count: usize, name: &str) -> Result<Option<String>> {
    // SAFETY: the caller's promise, and the type tells which field of the union is set.
    unsafe {
        let Some(option) = find(options, count, name)? else { return Ok(None) };
        pjrt_cpu::ir::ensure!(option.r#type == PJRT_NamedValue_Type::STRING, "the option {name} must be a string");
        Ok(Some(text(option.value.string_value, option.value_size)?.to_string()))
    }
}

/// The option with this name, as an integer, which some clients send as a string. A truth value is 0 or 1.
///
/// # Safety
///
/// The options keep to the contract.
pub unsafe fn integer_option(options: *const PJRT_NamedValue, count: usize, name: &str) -> Result<Option<i64>> {
    // SAFETY: the caller's promise, and the type tells which field of the union is set.
    unsafe {
        let Some(option) = find(options, count, name)? else { return Ok(None) };
        let value = match option.r#type {
            PJRT_NamedValue_Type::INT64 => Some(option.value.int64_value),
            PJRT_NamedValue_Type::BOOL => Some(option.value.bool_value.into()),
            PJRT_NamedValue_Type::STRING => {
                let text = text(option.value.string_value, option.value_size)?.to_lowercase();
                text.parse().ok().or(text.parse::<bool>().ok().map(i64::from))
            }
            _ => None,
        };
        value.map(Some).ok_or_else(|| Error::invalid(format!("the option {name} must be an integer or a truth value")))
    }
}
