//! Asks the Python package how to partition a call of JAX's `custom_partitioning`. Both ways it is JSON.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use pjrt_cpu::ir::Sharding;
use pjrt_cpu::{Answer, Error, Request, Result, Shape};
use serde::{Deserialize, Serialize};

use crate::interpreter::{self, Object};

static FUNCTION: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// A sharding. One with no partitions is replicated.
#[derive(Default, Serialize, Deserialize)]
struct Tiling {
    tiles: Vec<usize>,
    partitions: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Answer { program: String, operands: Vec<Tiling>, results: Vec<Tiling> },
    Failure { error: String },
}

/// The function gets the address of this, and reads the first field.
#[repr(C)]
struct Question {
    text: *const c_char,
    reply: String,
}

/// # Safety
///
/// As for [`interpreter::call`], for good.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_set_partitioner(function: Object) {
    FUNCTION.store(function, Ordering::Release);
}

/// # Safety
///
/// The question is being asked, and `reply` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_reply(question: &mut Question, reply: *const c_char) {
    // SAFETY: the caller's promise.
    question.reply = unsafe { CStr::from_ptr(reply) }.to_string_lossy().into_owned();
}

pub fn partition(request: &Request) -> Result<Answer> {
    let function = FUNCTION.load(Ordering::Acquire);
    if function.is_null() {
        return Err(Error::unimplemented("only JAX, where it was traced, can partition this call"));
    }
    let described = |(shape, sharding): &(Shape, Sharding)| {
        let tiling = match sharding {
            Sharding::Replicated => Tiling::default(),
            Sharding::Tiled { tiles, partitions, .. } => {
                Tiling { tiles: tiles.to_vec(), partitions: partitions.clone() }
            }
        };
        serde_json::json!({ "type": shape.element.name(), "dims": shape.dims[..], "sharding": tiling })
    };
    let [operands, results] =
        [&request.operands, &request.results].map(|own| own.iter().map(described).collect::<Vec<_>>());
    let text =
        serde_json::json!({ "key": String::from_utf8_lossy(request.key), "operands": operands, "results": results });
    let text = CString::new(text.to_string()).unwrap_or_default();
    let mut question = Question { text: text.as_ptr(), reply: String::new() };
    // SAFETY: the promise of whoever gave the function.
    unsafe { interpreter::call(function, (&raw mut question).cast()) }.ok_or_else(interpreter::interrupted)?;
    let sharding = |Tiling { tiles, partitions }| match partitions.is_empty() {
        true => Sharding::Replicated,
        false => Sharding::Tiled { tiles: tiles.into(), partitions, terms: 1 },
    };
    match serde_json::from_str(&question.reply).map_err(|error| Error::internal(error.to_string()))? {
        Reply::Failure { error } => Err(Error::invalid(error)),
        Reply::Answer { program, operands, results } => {
            let [operands, results] = [operands, results].map(|own| own.into_iter().map(sharding).collect());
            Ok(Answer { program: program.into(), operands, results })
        }
    }
}
