use std::sync::Arc;

use pjrt_cpu::ir::{Op, Region};
use pjrt_cpu::{Builder, ElementType, ErrorKind, Format, Profile, Program, Shape, catch_panic};

use crate::{UPDATE, assert_updates, backend, backend_with, update};

const UPDATE_IN_HLO: &str = "\u{feff}// A comment.\r
HloModule update\r
ENTRY main {\r
  x = f32[2,2] parameter(0)\r
  y = f32[2,2] parameter(1)\r
  product = f32[2,2] multiply(x, y)\r
  ROOT sum = f32[2,2] add(product, x)\r
}";

#[test]
fn formats_are_told_apart() {
    assert_eq!(Format::detect(UPDATE.as_bytes()), Format::StableHloText);
    assert_eq!(Format::detect(b"ML\xefR\x0d"), Format::StableHloBytecode);
    assert_eq!(Format::detect(b"\x0a\x04main\x12\x04main"), Format::HloProto);
    assert_updates(&backend().compile(Program::detect(UPDATE_IN_HLO)).unwrap());
}

#[test]
fn errors_have_kinds() {
    let kind = |text: &str| backend().compile(Program::detect(text)).unwrap_err().kind();
    assert_eq!(kind("nonsense"), ErrorKind::InvalidArgument);
    let call = "func.func @main() -> tensor<f32> {
      %0 = stablehlo.custom_call @absent() {api_version = 4 : i32} : () -> tensor<f32>
      return %0 : tensor<f32>
    }";
    assert_eq!(kind(call), ErrorKind::NotFound);
    assert!(Program::from_file("no/such/file").is_err_and(|error| error.kind() == ErrorKind::NotFound));
    assert!(Program::detect(UPDATE).with_devices(usize::MAX, 2).is_err());
}

#[test]
fn a_panic_becomes_an_error() {
    let error = catch_panic::<()>(|| panic!("on purpose")).unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Internal, "a bug in pjrt-rust-cpu: on purpose"));
}

/// Adds one to a scalar, inside this many nested conditionals on a second parameter.
fn nested(depth: usize) -> Program {
    let mut inner: Option<Region> = None;
    for _ in 0..=depth {
        let mut builder = Builder::new();
        let [x, index] = [(); 2].map(|()| builder.parameter(Shape::scalar(ElementType::S32)));
        let result = if let Some(inner) = inner {
            let mut other = Builder::new();
            let [same, _] = [(); 2].map(|()| other.parameter(Shape::scalar(ElementType::S32)));
            let branches = vec![inner, Arc::new(other.finish(&[same]).unwrap())];
            builder.push_inferred(Op::Case, &[index, x, index], branches, &[])[0]
        } else {
            let one = builder.splat_like(x, 1);
            builder.add(x, one)
        };
        inner = Some(Arc::new(builder.finish(&[result]).unwrap()));
    }
    Arc::unwrap_or_clone(inner.unwrap()).into()
}

#[test]
fn a_deep_program_compiles_and_runs_on_a_small_stack() {
    let program = nested(40);
    let work = || backend().compile(program).unwrap().run([&[5i32], &[0]]).unwrap();
    let results = std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, work).unwrap().join().unwrap()
    });
    assert_eq!(results[0].as_slice::<i32>().unwrap(), [6]);
}

#[test]
fn the_optimized_text_is_a_program() {
    assert_updates(&backend().compile(Program::detect(update().optimized_text().unwrap())).unwrap());
}

#[test]
fn a_product_reports_its_work_and_memory() {
    let mut builder = Builder::new();
    let a = builder.parameter(Shape::new(ElementType::F32, &[30, 40]));
    let b = builder.parameter(Shape::new(ElementType::F32, &[40, 50]));
    let product = builder.matmul(a, b);
    let executable = backend().compile(builder.finish(&[product]).unwrap()).unwrap();
    let (cost, memory) = (executable.cost().unwrap(), executable.memory_stats());
    assert_eq!((cost.flops, cost.bytes_accessed), (120_000.0, 18_800.0));
    assert_eq!((memory.argument_bytes, memory.result_bytes), (12_800, 6000));
    assert!(executable.explain().unwrap().contains("dot_general"));
}

#[test]
fn a_profile_has_the_stages() {
    let profile = Arc::new(Profile::new());
    let backend = backend_with(|options| options.profile = Some(profile.clone()));
    assert_updates(&backend.compile(Program::detect(UPDATE)).unwrap());
    for stage in ["read", "simplify", "group", "plan memory", "emit machine code"] {
        assert!(profile.rows().iter().any(|row| row.name == stage), "{stage} is not in\n{}", profile.table());
    }
}

#[test]
fn fingerprints_follow_the_program_and_the_settings() {
    let fingerprint = |text: &str, flush_to_zero| {
        let backend = backend_with(|options| options.flush_to_zero = flush_to_zero);
        backend.compile(Program::detect(text)).unwrap().fingerprint().unwrap()
    };
    assert_eq!(fingerprint(UPDATE, false), fingerprint(UPDATE, false));
    assert_ne!(fingerprint(UPDATE, false), fingerprint(UPDATE, true));
    assert_ne!(fingerprint(UPDATE, false), fingerprint(&UPDATE.replace("add", "subtract"), false));
}

#[test]
fn a_group_and_an_open_dimension_take_their_shardings_from_others() {
    let text = r#"sdy.mesh @mesh = <["a"=2, "b"=3]>
    func.func @main(%x: tensor<6x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"b"}, {"a"}]>}, %y: tensor<6x6xf32>)
        -> (tensor<6x6xf32>, tensor<6x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {?}], replicated={"a"}>}) {
      %z = stablehlo.negate %y : tensor<6x6xf32>
      sdy.sharding_group %x group_id=7 : tensor<6x6xf32>
      sdy.sharding_group %z group_id=7 : tensor<6x6xf32>
      return %z, %x : tensor<6x6xf32>, tensor<6x6xf32>
    }"#;
    let executable = backend().compile(Program::detect(text).with_devices(1, 6).unwrap()).unwrap();
    let shards: Vec<String> = executable.results().iter().map(|port| port.shape.to_string()).collect();
    assert_eq!(shards, ["f32[2,3]", "f32[2,6]"]);
}

#[test]
fn the_rule_of_a_custom_partitioner_is_read_from_text() {
    let text = r#"func.func @main(%x: tensor<8x3xf32>) -> tensor<2xf32> {
      %y = stablehlo.custom_call @CustomSPMDPartitioning(%x) {sdy.sharding_rule =
          #sdy.op_sharding_rule<([ij, k])->([i]) {i=2, j=4, k=3} reduction={j} need_replication={k}, custom>}
          : (tensor<8x3xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }"#;
    let read = Program::detect(text).to_module().unwrap().entry.to_string();
    assert!(read.contains("factors={sizes=[2, 4, 3] arrays=[[[0, 1], [2]], [[0]]] whole=[2]}"), "{read}");
    assert_eq!(backend().compile(Program::detect(text)).unwrap_err().kind(), ErrorKind::Unimplemented);
}
