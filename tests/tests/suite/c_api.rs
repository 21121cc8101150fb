//! Our library and upstream's, driven through the C API by the same code.

use pjrt_cpu_ir::{ElementType, Shape};
use pjrt_cpu_tests::checks::expect_rounded;
use pjrt_cpu_tests::environment::{library, output_of, python};
use pjrt_cpu_tests::random::ordinary_array;
use pjrt_cpu_tests::upstream::{ours, run, upstream};
use pjrt_loader::{Error, ErrorCode, HostArray, Plugin, Program, Value};

/// Writes one layer of a network, with a loop, in three formats.
const EXPORT: &str = "
import pathlib, sys, jax, jax.numpy as jnp
from jaxlib.mlir.dialects import stablehlo

def layer(x, w):
    h = jax.lax.fori_loop(0, 3, lambda i, h: jnp.tanh(h + i), x @ w)
    return jax.nn.softmax(h), jnp.argmax(x, axis=0)

folder = pathlib.Path(sys.argv[1])
lowered = jax.jit(layer).lower(jax.ShapeDtypeStruct((5, 19), 'float32'), jax.ShapeDtypeStruct((19, 33), 'float32'))
(folder / 'text').write_text(lowered.as_text())
(folder / 'bytecode').write_bytes(stablehlo.serialize_portable_artifact_str(lowered.as_text(), '1.13.0'))
(folder / 'proto').write_bytes(lowered.compiler_ir('hlo').as_serialized_hlo_module_proto())
";

const NEGATE: &[u8] = b"func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %y = stablehlo.negate %x : tensor<2x3xf32>
    return %y : tensor<2x3xf32>
}";

#[test]
fn one_program_in_three_formats_agrees_with_upstream() {
    let folder = tempfile::tempdir().unwrap();
    output_of(python().args(["-c", EXPORT]).arg(folder.path()).env("PJRT_RUST_CPU", "0").env("JAX_PLATFORMS", "cpu"));
    let [text, bytecode, proto] =
        ["text", "bytecode", "proto"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    let mut rng = fastrand::Rng::with_seed(0);
    let arguments = [[5, 19], [19, 33]].map(|dims| ordinary_array(&mut rng, Shape::new(ElementType::F32, &dims)));

    for program in [Program::Mlir(&text), Program::Mlir(&bytecode), Program::Hlo(&proto)] {
        let [actual, expected] = [ours(), upstream()].map(|device| run(device, program, &arguments).unwrap());
        assert_eq!((actual.len(), expected.len()), (2, 2));
        actual.iter().zip(&expected).for_each(|(actual, expected)| expect_rounded(actual, expected, 0.0).unwrap());
    }
}

#[test]
fn bad_programs_and_arguments_are_errors_on_both() {
    for device in [ours(), upstream()] {
        assert!(matches!(device.compile(Program::Mlir(b"func.func @main(")), Err(Error::Plugin { .. })));
        assert!(matches!(device.compile(Program::Hlo(b"\x0a\xff")), Err(Error::Plugin { .. })));
        let short = HostArray::from_slice(&[2], &[1.0f32, 2.0]).unwrap();
        let error = device.compile(Program::Mlir(NEGATE)).unwrap().run(&[short]).unwrap_err();
        assert!(matches!(error, Error::Plugin { code: ErrorCode::INVALID_ARGUMENT, .. }), "{error}");
    }
}

#[test]
fn a_buffer_of_another_plugin_is_refused() {
    let foreign = upstream().upload(&HostArray::from_slice(&[2, 3], &[0f32; 6]).unwrap()).unwrap();
    let outcome = ours().compile(Program::Mlir(NEGATE)).unwrap().execute(&[&foreign]);
    assert!(matches!(outcome, Err(Error::InvalidArgument(_))));
}

#[test]
fn a_second_device_runs_programs_after_its_client_is_dropped() {
    let plugin = Plugin::open(library()).unwrap();
    assert!(plugin.attributes().unwrap().contains(&("stablehlo_current_version".into(), Value::Ints(vec![1, 24, 0]))));
    let client = plugin.create_client(&[("cpu_device_count", Value::Int(2))]).unwrap();
    assert_eq!(client.platform_name().unwrap(), "cpu");
    assert!(client.platform_version().unwrap().starts_with("pjrt-rust-cpu"));
    let device = client.devices().unwrap().remove(1);
    drop((client, plugin));

    assert_eq!((device.id().unwrap(), device.kind().unwrap()), (1, "cpu".into()));
    let argument = HostArray::from_slice(&[2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    let results = device.compile(Program::Mlir(NEGATE)).unwrap().run(&[argument]).unwrap();
    assert_eq!(results[0].to_vec::<f32>().unwrap(), [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]);
}
