//! The chain of extensions.

pub mod ffi;
pub mod layouts;
mod profiler;
mod shardings;

use std::ptr::null_mut;

use pjrt_c_api::*;

use crate::boundary::{Shared, enter};

const fn base<T>(r#type: PJRT_Extension_Type, next: *mut PJRT_Extension_Base) -> PJRT_Extension_Base {
    PJRT_Extension_Base { struct_size: size_of::<T>(), r#type, next }
}

const fn link<T>(extension: &'static Shared<T>) -> *mut PJRT_Extension_Base {
    std::ptr::from_ref(extension).cast_mut().cast()
}

pub const fn first() -> *mut PJRT_Extension_Base {
    link(&FFI)
}

static FFI: Shared<PJRT_FFI_Extension> = Shared(PJRT_FFI_Extension {
    base: base::<PJRT_FFI_Extension>(PJRT_Extension_Type::FFI, link(&LAYOUTS)),
    type_register: Some(enter),
    user_data_add: Some(enter),
    register_handler: Some(enter),
});

static LAYOUTS: Shared<PJRT_Layouts_Extension> = Shared(PJRT_Layouts_Extension {
    base: base::<PJRT_Layouts_Extension>(PJRT_Extension_Type::LAYOUTS, link(&SHARDINGS)),
    PJRT_Layouts_MemoryLayout_Destroy: Some(enter),
    PJRT_Layouts_MemoryLayout_Serialize: Some(enter),
    PJRT_Layouts_PJRT_Client_GetDefaultLayout: Some(enter),
    PJRT_Layouts_PJRT_Buffer_MemoryLayout: Some(enter),
    PJRT_Layouts_PJRT_Topology_GetDefaultLayout: Some(enter),
    PJRT_Layouts_PJRT_Executable_GetOutputLayouts: Some(enter),
    PJRT_Layouts_PJRT_Executable_GetParameterLayouts: Some(enter),
});

static SHARDINGS: Shared<PJRT_Shardings_Extension> = Shared(PJRT_Shardings_Extension {
    base: base::<PJRT_Shardings_Extension>(PJRT_Extension_Type::SHARDINGS, link(&PROFILER)),
    PJRT_Shardings_PJRT_Executable_ParameterShardings: Some(enter),
    PJRT_Shardings_PJRT_Executable_OutputShardings: Some(enter),
});

static PROFILER: Shared<PJRT_Profiler_Extension> = Shared(PJRT_Profiler_Extension {
    base: base::<PJRT_Profiler_Extension>(PJRT_Extension_Type::PROFILER, null_mut()),
    profiler_api: (&raw const profiler::API.0).cast_mut(),
    traceme_context_id: 0,
});
