//! The few functions of MPI that are needed, through the standard ABI of MPI 5.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;

use pjrt_cpu_ir::{Error, Result};

use crate::Settings;

type Handle = usize;

const WORLD: Handle = 0x101;
const ERRORS_RETURN: Handle = 0x143;
const BYTE: Handle = 0x247;
const ANY_SOURCE: c_int = -1;
const THREAD_SERIALIZED: c_int = 2048;
const THREAD_MULTIPLE: c_int = 4096;
const LONGEST_ERROR: usize = 512;
/// They take a fraction of a second.
const RETRIES: c_int = 1 << 15;

const SYSTEM_NAME: &str = if cfg!(target_os = "macos") { "libmpi_abi.1.dylib" } else { "libmpi_abi.so.1" };
const ADVICE: &str = "Install MPI with pip install 'pjrt-rust-cpu[distributed]', or set PJRT_RUST_CPU_MPI to the \
    libmpi_abi of an MPI 5";

#[repr(C)]
#[derive(Default)]
struct Status([c_int; 8]);

/// An MPI library that has been found.
pub struct Library {
    path: PathBuf,
    /// Whether it is the site's own, which knows the site's launcher and network best.
    pub is_sites: bool,
}

impl Library {
    /// The one that the user has named, or else the package's, or else the system's.
    pub fn find(settings: &Settings) -> Result<Self> {
        let given = settings.named_mpi.as_ref().or(settings.packaged_mpi.as_ref());
        let is_sites = settings.named_mpi.is_some() || given.is_none();
        let library = Self { path: given.cloned().unwrap_or_else(|| SYSTEM_NAME.into()), is_sites };
        // The package's reads its settings as it is loaded, and they are not known yet.
        if is_sites { library.load().map(|_| library) } else { Ok(library) }
    }

    pub fn load(&self) -> Result<Functions> {
        // SAFETY: the user vouches for the library, and the ABI for the types of its functions.
        unsafe { Functions::load(&self.path) }.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::invalid(format!("cannot load MPI from {}: {cause}. {ADVICE}", self.path.display()))
        })
    }
}

macro_rules! functions {
    ($($field:ident $name:literal ($($parameter:ty),*);)*) => {
        pub struct Functions {
            $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl Functions {
            /// The library stays loaded for good.
            unsafe fn load(path: &std::path::Path) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's promise.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                    // An MPI that has another ABI lacks this.
                    library.get::<*const c_void>("MPI_Abi_get_version")?;
                    Ok(Self { $($field: *library.get($name)?,)* })
                }
            }
        }
    };
}

functions! {
    initialized "MPI_Initialized" (*mut c_int);
    init "MPI_Init_thread" (*mut c_void, *mut c_void, c_int, *mut c_int);
    query_thread "MPI_Query_thread" (*mut c_int);
    finalize "MPI_Finalize" ();
    duplicate "MPI_Comm_dup" (Handle, *mut Handle);
    on_error "MPI_Comm_set_errhandler" (Handle, Handle);
    rank "MPI_Comm_rank" (Handle, *mut c_int);
    size "MPI_Comm_size" (Handle, *mut c_int);
    send "MPI_Isend" (*const u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    receive "MPI_Irecv" (*mut u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    test "MPI_Test" (*mut Handle, *mut c_int, *mut Status);
    cancel "MPI_Cancel" (*mut Handle);
    count "MPI_Get_count" (*const Status, Handle, *mut c_int);
    init_tools "MPI_T_init_thread" (c_int, *mut c_int);
    find_variable "MPI_T_cvar_get_index" (*const c_char, *mut c_int);
    open_variable "MPI_T_cvar_handle_alloc" (c_int, *mut c_void, *mut Handle, *mut c_int);
    write_variable "MPI_T_cvar_write" (Handle, *const c_int);
    error_string "MPI_Error_string" (c_int, *mut c_char, *mut c_int);
}

impl Functions {
    fn check(&self, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let (mut text, mut length) = ([0u8; LONGEST_ERROR + 1], 0);
        // SAFETY: the text has the room that the ABI asks for.
        unsafe { (self.error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(Error::internal(format!("MPI reports: {}", text.split_whitespace().collect::<Vec<_>>().join(" "))))
    }

    /// MPICH tries a send until the network takes it, which is for ever if the receiver has died. This makes it give up.
    fn limit_retries(&self) {
        let (mut level, mut index, mut variable, mut count) = (0, 0, 0, 0);
        // SAFETY: the calls write only these variables, and the one that is found is an `int`. Another MPI has none.
        unsafe {
            _ = (self.init_tools)(THREAD_SERIALIZED, &mut level) == 0
                && (self.find_variable)(c"MPIR_CVAR_CH4_OFI_MAX_EAGAIN_RETRY".as_ptr(), &mut index) == 0
                && (self.open_variable)(index, std::ptr::null_mut(), &mut variable, &mut count) == 0
                && (self.write_variable)(variable, &RETRIES) == 0;
        }
    }

    /// Whether another part of the process has started MPI, as `mpi4py` does.
    pub fn is_running(&self) -> bool {
        let mut flag = 0;
        // SAFETY: this may be called at any time.
        unsafe { (self.initialized)(&mut flag) };
        flag != 0
    }
}

/// A message that is under way.
pub struct Request(Handle);

/// A communicator of all processes. Its methods take it exclusively, for MPI serves one thread at a time.
pub struct Communicator {
    functions: Functions,
    handle: Handle,
    pub rank: usize,
    pub size: usize,
}

impl Communicator {
    /// Starts MPI, unless it runs already. It waits for all processes.
    pub fn open(functions: Functions) -> Result<Self> {
        let (mut level, mut handle, mut rank, mut size) = (0, 0, 0, 0);
        // SAFETY: the calls come in the order that MPI asks for, and write only these variables.
        unsafe {
            let is_shared = functions.is_running();
            let needed = if is_shared { THREAD_MULTIPLE } else { THREAD_SERIALIZED };
            functions.check(match is_shared {
                true => (functions.query_thread)(&mut level),
                false => (functions.init)(std::ptr::null_mut(), std::ptr::null_mut(), needed, &mut level),
            })?;
            pjrt_cpu_ir::ensure!(level >= needed, "MPI runs without support for several threads");
            functions.check((functions.duplicate)(WORLD, &mut handle))?;
            for own in [handle, WORLD].into_iter().take(if is_shared { 1 } else { 2 }) {
                functions.check((functions.on_error)(own, ERRORS_RETURN))?;
            }
            functions.check((functions.rank)(handle, &mut rank))?;
            functions.check((functions.size)(handle, &mut size))?;
            if !is_shared {
                functions.limit_retries();
            }
        }
        Ok(Self { functions, handle, rank: rank as usize, size: size as usize })
    }

    /// `None` if the network will not take the message now.
    ///
    /// # Safety
    /// The bytes, fewer than 2^31, stay alive and unchanged until the request has ended.
    pub unsafe fn send(&mut self, data: *const u8, bytes: usize, rank: usize, tag: c_int) -> Result<Option<Request>> {
        let mut request = 0;
        // SAFETY: the caller's promise.
        let code =
            unsafe { (self.functions.send)(data, bytes as c_int, BYTE, rank as c_int, tag, self.handle, &mut request) };
        match self.functions.check(code) {
            // The ABI has no class for this.
            Err(error) if error.message().contains("EAGAIN") => Ok(None),
            checked => checked.map(|()| Some(Request(request))),
        }
    }

    /// Receives from one rank, or from any.
    ///
    /// # Safety
    /// The bytes, fewer than 2^31, stay alive and unused until the request has ended.
    pub unsafe fn receive(&mut self, data: *mut u8, bytes: usize, rank: Option<usize>, tag: c_int) -> Result<Request> {
        let (mut request, source) = (0, rank.map_or(ANY_SOURCE, |rank| rank as c_int));
        // SAFETY: the caller's promise.
        let code =
            unsafe { (self.functions.receive)(data, bytes as c_int, BYTE, source, tag, self.handle, &mut request) };
        self.functions.check(code).map(|()| Request(request))
    }

    /// Gets on with all messages. If this one has ended, gives the number of bytes that it has brought.
    pub fn test(&mut self, request: &mut Request) -> Result<Option<usize>> {
        let (mut has_ended, mut status, mut bytes) = (0, Status::default(), 0);
        // SAFETY: the request is one of this library's, which makes it null once it has ended.
        unsafe {
            self.functions.check((self.functions.test)(&mut request.0, &mut has_ended, &mut status))?;
            if has_ended != 0 {
                (self.functions.count)(&status, BYTE, &mut bytes);
            }
        }
        Ok((has_ended != 0).then_some(bytes as usize))
    }

    /// Ends MPI, after the last request. It waits for all processes.
    pub fn close(mut self, mut last: Request) {
        // SAFETY: the request is one of this library's, and nothing can call that afterwards.
        unsafe {
            (self.functions.cancel)(&mut last.0);
            _ = self.test(&mut last);
            (self.functions.finalize)();
        }
    }
}
