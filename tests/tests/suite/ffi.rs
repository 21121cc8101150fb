//! The FFI host, against handlers that are built on jaxlib's C++ headers.

use std::process::Command;
use std::sync::Once;

use pjrt_c_api::XLA_FFI_Api;
use pjrt_cpu::ffi::{Call, Environment, UserData};
use pjrt_cpu::kernels::base::Threads;
use pjrt_cpu::{Backend, ElementType, ErrorKind, Options, Program, Shape};
use pjrt_cpu_ir::{Attribute, CustomCall, Literal};
use pjrt_cpu_tests::environment::{output_of, root, site_packages};

fn register_handlers() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("handlers.so");
        let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        compiler.args(["-std=c++17", "-shared", "-fPIC", "-pthread", "-I"]).arg(site_packages().join("jaxlib/include"));
        output_of(compiler.arg(root().join("tests/tests/suite/handlers.cc")).arg("-o").arg(&path));
        // SAFETY: the library is the one just built, and it is never unloaded.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(&path).unwrap());
            let register = library.get::<unsafe extern "C" fn(&XLA_FFI_Api) -> bool>("register_handlers").unwrap();
            assert!(register(pjrt_cpu::ffi::api()));
        }
    });
}

/// Calls a target that has no operand, and `N` numbers as its result.
fn call<const N: usize>(
    target: &str,
    attributes: Vec<(String, Attribute)>,
    environment: Environment,
) -> pjrt_cpu::Result<[f64; N]> {
    register_handlers();
    let call = CustomCall { target: target.into(), api_version: 4, attributes, ..Default::default() };
    let mut result = [0.0; N];
    // SAFETY: the result has its shape, and the callers keep their user data alive.
    unsafe {
        Call::new(&call, &[], &[Shape::new(ElementType::F64, &[N])])?.run(
            &[],
            &[result.as_mut_ptr().cast()],
            environment,
        )
    }?;
    Ok(result)
}

#[test]
fn buffers_and_every_kind_of_attribute_arrive_from_a_program() {
    register_handlers();
    let program = Program::detect(
        r#"func.func @main(%x: tensor<2x3xf64>) -> tensor<7xf64> {
          %y = stablehlo.custom_call @describe(%x) {api_version = 4 : i32, backend_config = {
            text = "four", scalar = 0.5 : f32, flag = true, array = array<i64: 7, 8, 9>, nested = {inner = -2 : i32}
          }} : (tensor<2x3xf64>) -> tensor<7xf64>
          return %y : tensor<7xf64>
        }"#,
    );
    let results =
        Backend::new(Options::default()).compile(program).unwrap().run([&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]).unwrap();
    assert_eq!(results[0].as_slice::<f64>().unwrap(), [6.0, 3.0, 0.5, 1.0, 4.0, 9.0, -2.0]);
}

#[test]
fn state_user_data_and_scratch_memory_reach_the_handler() {
    let offset = || vec![("offset".to_owned(), Attribute::Scalar(Literal::scalar(ElementType::F64, 40.0)))];
    let (mut passed, mut user_data) = (2.0f64, UserData::new());
    user_data.insert(77, (&raw mut passed).cast());
    let environment = Environment { user_data: &user_data, ..Environment::default() };
    assert_eq!(call("add_offset", offset(), environment), Ok([42.0]));

    let error = call::<1>("add_offset", offset(), Environment::default()).unwrap_err();
    assert!(error.message().contains("type id 77 not found"), "{error}");
    let error = call::<1>("add_offset", Vec::new(), environment).unwrap_err();
    assert!(error.message().contains("attributes"), "{error}");
}

#[test]
fn the_call_waits_for_the_tasks_of_a_future() {
    for count in [1, 3] {
        let environment = Environment { threads: &Threads::new(count), ..Environment::default() };
        let expected: [f64; 9] = std::array::from_fn(|index| (index + 100 * count) as f64);
        assert_eq!(call("fill_in_tasks", Vec::new(), environment), Ok(expected));
    }
}

#[test]
fn a_failed_future_keeps_its_code_and_message() {
    let error = call::<1>("fail_later", Vec::new(), Environment::default()).unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Foreign(11), "too late"));
}
