//! Finding and opening plugins. The workspace's `tests` crate runs programs on real ones.

use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};

use pjrt_c_api::{PJRT_Api, Versioned};
use pjrt_loader::{ElementType, Error, HostArray, Plugin, Search};

fn touch(root: &Path, relative: &str) -> PathBuf {
    let path = root.join(relative);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, "not a library").unwrap();
    path
}

#[test]
fn the_variable_comes_before_the_library_path_and_that_before_wheels() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let wheel = touch(root, "lib/python3.12/site-packages/jax_plugins/xla_cuda12/xla_cuda_plugin.so");
    let listed = touch(root, &format!("plugins/pjrt_c_api_cuda_plugin.{DLL_EXTENSION}"));
    let named = touch(root, "named.so");

    let search = Search::default().variable("VIRTUAL_ENV", root);
    assert_eq!(search.find("cuda").unwrap(), wheel);
    let folders = std::env::join_paths([root.join("missing"), root.join("plugins")]).unwrap();
    let search = search.variable("PJRT_PLUGIN_LIBRARY_PATH", folders);
    assert_eq!(search.find("cuda").unwrap(), listed);
    assert_eq!(search.variable("PJRT_PLUGIN_PATH_CUDA", &named).find("CUDA").unwrap(), named);
}

#[test]
fn a_variable_that_names_no_file_is_an_error_even_if_a_wheel_is_installed() {
    let folder = tempfile::tempdir().unwrap();
    touch(folder.path(), "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
    let search = Search::default().site_packages(folder.path());
    assert!(search.find("xla-cpu").is_ok());
    let error = search.variable("PJRT_PLUGIN_PATH_XLA_CPU", folder.path().join("typo.so")).find("xla-cpu").unwrap_err();
    assert!(error.to_string().contains("PJRT_PLUGIN_PATH_XLA_CPU names it"), "{error}");
}

#[test]
fn a_missing_plugin_says_where_it_was_sought_and_what_to_install() {
    let message = Search::default().site_packages("packages").find("tpu").unwrap_err().to_string();
    for part in ["PJRT_PLUGIN_PATH_TPU", "PJRT_PLUGIN_LIBRARY_PATH", "libtpu.so", "pip install 'libtpu'"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_file_that_is_no_library_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(Plugin::open(touch(folder.path(), "plugin.so")), Err(Error::Open { .. })));
}

#[test]
fn a_function_past_the_end_of_an_old_table_is_not_called() {
    unsafe extern "C" fn succeed<A>(_: *mut A) -> *mut pjrt_c_api::PJRT_Error {
        std::ptr::null_mut()
    }
    let table = Box::leak(Box::new(PJRT_Api {
        struct_size: std::mem::offset_of!(PJRT_Api, PJRT_Plugin_Attributes),
        PJRT_Plugin_Attributes: Some(succeed),
        ..Versioned::new()
    }));
    // SAFETY: the table is leaked.
    let error = unsafe { Plugin::from_raw(table) }.attributes().unwrap_err();
    assert_eq!(error.to_string(), "the plugin does not offer PJRT_Plugin_Attributes");
}

#[test]
fn host_arrays_check_their_size_and_type() {
    assert!(HostArray::from_slice(&[3], &[1.0f32, 2.0]).is_err());
    assert!(HostArray::new(ElementType::F64, &[usize::MAX / 4, 2], Vec::new()).is_err());
    let array = HostArray::from_slice(&[2], &[1i32, 2]).unwrap();
    assert_eq!(array.to_vec::<i32>().unwrap(), [1, 2]);
    assert!(array.to_vec::<u32>().is_err());
}
