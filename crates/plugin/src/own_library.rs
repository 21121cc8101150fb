//! The file that this code was loaded from.

use std::path::PathBuf;

/// Its path.
#[cfg(unix)]
pub fn path() -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;

    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` leaves the name null, or sets it to a C string that lives as long as the library.
    let name = unsafe {
        libc::dladdr(path as *const _, info.as_mut_ptr());
        CStr::from_ptr(Some(info.assume_init().dli_fname).filter(|name| !name.is_null())?)
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Its path.
#[cfg(windows)]
pub fn path() -> Option<PathBuf> {
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;

    let mut name = vec![0; 1 << 15];
    // SAFETY: the buffer has that many characters.
    let len = unsafe { GetModuleFileNameW(pin()?, name.as_mut_ptr(), name.len() as u32) } as usize;
    (1..name.len()).contains(&len).then(|| std::ffi::OsString::from_wide(&name[..len]).into())
}

/// Keeps the library loaded for good, as its threads need. `build.rs` has the linker do that on Linux, and macOS never
/// unloads a library that has thread-local variables.
#[cfg(windows)]
pub fn pin() -> Option<windows_sys::Win32::Foundation::HMODULE> {
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    };

    let (flags, mut module) =
        (GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, std::ptr::null_mut());
    // SAFETY: with these flags the name is any address in the library.
    (unsafe { GetModuleHandleExW(flags, pin as *const _, &mut module) } != 0).then_some(module)
}
