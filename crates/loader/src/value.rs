//! Options and attributes.

use pjrt_c_api::{PJRT_NamedValue, PJRT_NamedValue_Type as Kind, PJRT_NamedValue_Value as Raw, Versioned};

use crate::api::{slice, string};

/// The value of a client's option or a plugin's attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A string.
    String(String),
    /// An integer.
    Int(i64),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A float.
    Float(f32),
    /// A boolean.
    Bool(bool),
}

impl Value {
    /// The C form, which points into `self` and `name`.
    pub(crate) fn to_raw(&self, name: &str) -> PJRT_NamedValue {
        let (r#type, value, value_size) = match self {
            Value::String(text) => (Kind::STRING, Raw { string_value: text.as_ptr().cast() }, text.len()),
            Value::Int(number) => (Kind::INT64, Raw { int64_value: *number }, 1),
            Value::Ints(list) => (Kind::INT64_LIST, Raw { int64_array_value: list.as_ptr() }, list.len()),
            Value::Float(number) => (Kind::FLOAT, Raw { float_value: *number }, 1),
            Value::Bool(flag) => (Kind::BOOL, Raw { bool_value: *flag }, 1),
        };
        let (name, name_size) = (name.as_ptr().cast(), name.len());
        PJRT_NamedValue { name, name_size, r#type, value, value_size, ..Versioned::new() }
    }

    /// Gives `None` for a kind of value that is newer than this crate.
    ///
    /// # Safety
    ///
    /// The pointers and sizes of `raw` are valid, and its type names the member in use.
    pub(crate) unsafe fn from_raw(raw: &PJRT_NamedValue) -> Option<(String, Value)> {
        // SAFETY: the caller's promise.
        unsafe {
            let value = match raw.r#type {
                Kind::STRING => Value::String(string(raw.value.string_value, raw.value_size)),
                Kind::INT64 => Value::Int(raw.value.int64_value),
                Kind::INT64_LIST => Value::Ints(slice(raw.value.int64_array_value, raw.value_size).to_vec()),
                Kind::FLOAT => Value::Float(raw.value.float_value),
                Kind::BOOL => Value::Bool(raw.value.bool_value),
                _ => return None,
            };
            Some((string(raw.name, raw.name_size), value))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_the_c_form() {
        let text = Value::String("text".into());
        for value in [text, Value::Int(-3), Value::Ints(vec![1, 2]), Value::Float(0.5), Value::Bool(true)] {
            // SAFETY: the raw form points into `value`, which outlives it.
            assert_eq!(unsafe { Value::from_raw(&value.to_raw("name")) }, Some(("name".into(), value)));
        }
    }
}
