//! The step from C to Rust: struct sizes, null pointers, handles and panics.

use std::any::type_name;
use std::ffi::c_char;
use std::ptr::null_mut;

use pjrt_c_api::{PJRT_Error, Versioned};
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Error, Result, catch_panic};

/// The struct of arguments of a C function that this plugin defines.
pub trait Function: Versioned {
    /// The size that the struct had in the oldest version that we serve.
    const OLDEST_SIZE: usize = Self::STRUCT_SIZE;

    /// # Safety
    ///
    /// The fields keep to the contract.
    unsafe fn call(&mut self) -> Result<()>;
}

/// Defines the C function with this struct of arguments. `grew_at` names the first field that older callers lack.
macro_rules! function {
    ($type:ident, $(grew_at = $field:ident,)? |$args:pat_param| $body:expr) => {
        impl $crate::boundary::Function for $type {
            $(const OLDEST_SIZE: usize = std::mem::offset_of!($type, $field);)?

            #[inline]
            unsafe fn call(&mut self) -> pjrt_cpu::Result<()> {
                let $args = self;
                $body
            }
        }
    };
}

/// As [`function`], for one that works on the object behind a field.
macro_rules! method {
    ($type:ident.$handle:ident, $(grew_at = $field:ident,)? |$object:pat_param, $args:pat_param| $body:expr) => {
        function!($type, $(grew_at = $field,)? |args| {
            // SAFETY: the contract.
            let $object = unsafe { $crate::boundary::borrow(args.$handle) }?;
            let $args = args;
            $body
        });
    };
}

/// As [`method`], for one that cannot fail.
macro_rules! getter {
    ($type:ident.$handle:ident, $(grew_at = $field:ident,)? |$object:pat_param, $args:pat_param| $body:expr) => {
        method!($type.$handle, $(grew_at = $field,)? |$object, $args| {
            $body;
            Ok(())
        });
    };
}

/// Defines the C function that frees the boxed object behind a field.
macro_rules! destructor {
    ($type:ident.$handle:ident) => {
        function!($type, |args| {
            // SAFETY: by the contract, the caller owns the handle and gives it up.
            unsafe { $crate::boundary::release(args.$handle) };
            Ok(())
        });
    };
}

/// Says which Rust object is behind each opaque C type.
macro_rules! handle {
    ($handle:ty, $object:ty) => {
        impl $crate::boundary::Handle for $handle {
            type Object = $object;
        }
    };
}

/// The C function for a struct of arguments.
///
/// # Safety
///
/// The contract.
pub unsafe extern "C" fn enter<A: Function>(args: *mut A) -> *mut PJRT_Error {
    // SAFETY: the caller's promise.
    catch_panic(|| unsafe { call_with_size(args) }).map_or_else(crate::error::export, |()| null_mut())
}

/// As [`enter`], for the functions that have no way to report an error.
///
/// # Safety
///
/// The contract.
pub unsafe extern "C" fn enter_quietly<A: Function>(args: *mut A) {
    // SAFETY: the caller's promise.
    drop(catch_panic(|| unsafe { call_with_size(args) }));
}

#[inline]
unsafe fn call_with_size<A: Function>(args: *mut A) -> Result<()> {
    // SAFETY: every struct starts with its size, and has that many bytes.
    unsafe {
        let size = args.cast::<usize>().as_ref().copied().unwrap_or(0);
        if size >= A::STRUCT_SIZE {
            return (*args).call();
        }
        if size < A::OLDEST_SIZE {
            return Err(too_small(c_name::<A>(), size, A::OLDEST_SIZE));
        }
        let mut whole = read_known(args);
        let outcome = whole.call();
        args.cast::<u8>().copy_from_nonoverlapping((&raw const whole).cast(), size);
        outcome
    }
}

#[cold]
fn too_small(name: &str, size: usize, needed: usize) -> Error {
    Error::invalid(format!("{name} is null or too small: its struct_size is {size}, and must be at least {needed}"))
}

/// A copy of a struct, in which the fields that its maker does not know are zero.
///
/// # Safety
///
/// `source` has as many bytes as its first field says.
pub unsafe fn read_known<A: Versioned>(source: *const A) -> A {
    let mut whole = A::new();
    // SAFETY: the caller's promise.
    unsafe {
        let size = source.cast::<usize>().read().min(A::STRUCT_SIZE);
        (&raw mut whole).cast::<u8>().copy_from_nonoverlapping(source.cast(), size);
    }
    whole
}

/// The name that a type has in C.
pub fn c_name<T>() -> &'static str {
    type_name::<T>().rsplit("::").next().unwrap_or_default()
}

/// An opaque C type.
pub trait Handle: Sized {
    /// What a pointer to it really points to.
    type Object;
}

/// The object behind a handle.
///
/// # Safety
///
/// The handle is null, or came from this plugin and outlives `'a`.
#[inline]
pub unsafe fn borrow<'a, H: Handle>(handle: *const H) -> Result<&'a H::Object> {
    // SAFETY: the caller's promise.
    unsafe { handle.cast::<H::Object>().as_ref() }
        .ok_or_else(|| Error::invalid(format!("the {} is null", c_name::<H>())))
}

/// A handle that the caller does not own.
pub fn lend<H: Handle>(object: &H::Object) -> *mut H {
    std::ptr::from_ref(object).cast_mut().cast()
}

/// A list of handles that the caller does not own, and its length.
pub fn lend_all<H: Handle>(objects: &[&H::Object]) -> (*const *mut H, usize) {
    (objects.as_ptr().cast(), objects.len())
}

/// A handle that the caller owns.
pub fn give<H: Handle>(object: H::Object) -> *mut H {
    Box::into_raw(Box::new(object)).cast()
}

/// Frees the object behind a handle.
///
/// # Safety
///
/// The handle is null, or came from [`give`] and is not used again.
pub unsafe extern "C" fn release<H: Handle>(handle: *mut H) {
    if !handle.is_null() {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(handle.cast::<H::Object>()) });
    }
}

/// The object behind a handle that [`give`] has made.
///
/// # Safety
///
/// The handle is null, or is given up by this call.
pub unsafe fn take<H: Handle>(handle: *mut H) -> Result<H::Object> {
    // SAFETY: the caller's promise.
    unsafe { borrow(handle).map(|_| *Box::from_raw(handle.cast::<H::Object>())) }
}

/// A C array, which may be null if it is empty.
///
/// # Safety
///
/// `start` is null, or has `len` elements for all of `'a`.
#[inline]
pub unsafe fn list<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    ensure!(!start.is_null(), "a list of {len} items is null");
    ensure!(len <= isize::MAX as usize / size_of::<T>(), "a list cannot have {len} items");
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// A C array that is to be written.
///
/// # Safety
///
/// As for [`list`], and nothing else uses it.
#[inline]
pub unsafe fn list_mut<'a, T>(start: *mut T, len: usize) -> Result<&'a mut [T]> {
    // SAFETY: the caller's promise, and `list` has checked the pointer.
    unsafe { Ok(if list(start, len)?.is_empty() { &mut [] } else { std::slice::from_raw_parts_mut(start, len) }) }
}

/// The bytes of a C string with a length.
///
/// # Safety
///
/// As for [`list`].
pub unsafe fn bytes<'a>(start: *const c_char, len: usize) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { list(start.cast(), len) }
}

/// A C string with a length, as text.
///
/// # Safety
///
/// As for [`list`].
pub unsafe fn text(start: *const c_char, len: usize) -> Result<String> {
    // SAFETY: the caller's promise.
    Ok(String::from_utf8_lossy(unsafe { bytes(start, len) }?).into_owned())
}

/// A value with raw pointers in it, which we only store and hand back.
#[repr(transparent)]
pub struct Shared<T>(pub T);

// SAFETY: nothing is written through the pointers here, and the C API lets any thread hold them.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// A method, so that a closure captures the whole value and not its field.
    pub fn into_inner(self) -> T {
        self.0
    }
}
