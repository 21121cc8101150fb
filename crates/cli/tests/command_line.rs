//! The tool as a user runs it.

use std::process::Command;

use pjrt_cpu_tests::environment::{output_of, python, site_packages};
use serde_json::{Value, json};
use tempfile::TempDir;

const SUBTRACT: &str = "func.func @main(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %c = stablehlo.subtract %a, %b : tensor<2x3xf32>
  return %c : tensor<2x3xf32>
}";

struct Folder(TempDir);

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with_program(text: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("program", text.as_bytes());
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn numpy(&self, script: &str) -> String {
        output_of(python().current_dir(&self.0).args(["-c", &format!("import numpy as np, ml_dtypes\n{script}")]))
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pjrt-run"));
        let environment = site_packages().ancestors().nth(3).unwrap();
        let output =
            command.current_dir(&self.0).env("VIRTUAL_ENV", environment).args(arguments.split(' ')).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().expect("no signal ended it"), stdout, stderr }
    }

    fn json(&self, arguments: &str, code: i32) -> Value {
        let outcome = self.run(&format!("{arguments} --json"));
        assert_eq!(outcome.code, code, "{}", outcome.stderr);
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    fn fails(&self, arguments: &str, code: i32, message: &str) {
        let outcome = self.run(arguments);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (code, ""), "{arguments}: {}", outcome.stderr);
        assert!(outcome.stderr.contains(message), "{arguments}: {}", outcome.stderr);
    }
}

#[test]
fn npy_files_of_any_order_and_endianness_go_in_and_come_out() {
    let folder = Folder::with_program(SUBTRACT);
    folder.numpy(
        "x = np.arange(6).reshape(2, 3)
np.save('a', np.asfortranarray(10 * x, 'f4'))
np.save('b', x.astype('>f4'))",
    );
    let outcome = folder.run("run program a.npy b.npy -o c.npy");
    assert_eq!(outcome.stdout, "result 0: f32[2,3] = [0.0, 9.0, 18.0, 27.0, 36.0, 45.0]\n");
    assert_eq!(
        folder.numpy("c = np.load('c.npy'); print(c.dtype, c.tolist())"),
        "float32 [[0.0, 9.0, 18.0], [27.0, 36.0, 45.0]]\n"
    );
}

#[test]
fn types_that_numpy_lacks_take_the_type_of_the_parameter() {
    let folder = Folder::with_program(&SUBTRACT.replace("f32", "bf16"));
    folder.numpy(
        "np.save('a', np.full((2, 3), 2.5, ml_dtypes.bfloat16)); np.save('b', np.ones((2, 3), ml_dtypes.bfloat16))",
    );
    assert_eq!(folder.run("run program a.npy b.npy -o c.npy").code, 0);
    assert_eq!(folder.numpy("print(np.load('c.npy').view(ml_dtypes.bfloat16)[1, 2])"), "1.5\n");
}

#[test]
fn safetensors_go_in_by_name_and_come_out() {
    let folder = Folder::with_program(SUBTRACT);
    let [ones, fives] = [1f32, 5.0].map(|value| value.to_le_bytes().repeat(6));
    let view = |bytes| safetensors::tensor::TensorView::new(safetensors::Dtype::F32, vec![2, 3], bytes).unwrap();
    folder.write(
        "in.safetensors",
        &safetensors::serialize([("arg10", view(&ones)), ("arg2", view(&fives))], None).unwrap(),
    );

    assert_eq!(folder.run("run program in.safetensors -o out.safetensors").code, 0);
    let json = folder.json("run program in.safetensors:arg10 out.safetensors:result0", 0);
    assert_eq!(json["results"], json!([{ "type": "f32", "dims": [2, 3], "values": vec![-3.0; 6] }]));
    folder.fails("run program in.safetensors:arg1", 4, "the file has arg2, arg10");
}

#[test]
fn the_seed_decides_the_random_arguments_and_untidy_text_reads_the_same() {
    let (clean, untidy) = (Folder::with_program(SUBTRACT), SUBTRACT.replace('\n', " // note\r\n").replace("  ", "\t"));
    let untidy = Folder::with_program(&format!("\u{feff}{untidy}"));
    assert_eq!(clean.json("run program --seed 1", 0), untidy.json("run program --seed 1", 0));
    assert_eq!(clean.json("run program --seed 1", 0), untidy.json("run program --seed 1 --plugin xla-cpu", 0));
    assert_ne!(clean.json("run program --seed 1", 0), clean.json("run program --seed 2", 0));
}

#[test]
fn each_kind_of_failure_has_its_exit_code_and_names_the_cause() {
    let folder = Folder::with_program(SUBTRACT);
    folder.numpy(
        "np.save('a', np.zeros((2, 3), 'f4')); np.save('wide', np.zeros((2, 3))); np.save('text', np.array(['a']))",
    );
    let whole = std::fs::read(folder.0.path().join("a.npy")).unwrap();
    folder.write("cut.npy", &whole[..whole.len() - 1]);
    folder.write("typo", SUBTRACT.replace("%a, %b :", "%a, %b ;").as_bytes());

    folder.fails("run program --threads 0", 2, "--threads");
    folder.fails("run program -o a.npy -o b.npy", 2, "each of the 1 results");
    folder.fails("run missing", 3, "missing");
    folder.fails("run typo", 3, &format!("%a, %b ; tensor<2x3xf32>\n{:>36}", "^"));
    folder.fails("run program a.npy", 4, "takes 2 arrays");
    folder.fails("run program a.npy wide.npy", 4, "wide.npy holds f64[2,3], but parameter 1 is f32[2,3]");
    folder.fails("run program a.npy text.npy", 4, "not a number");
    folder.fails("run program a.npy cut.npy", 4, "cut.npy");
    folder.fails("run program a.npy program", 4, "neither");
    folder.fails("devices --plugin abacus", 5, "PJRT_PLUGIN_PATH_ABACUS");
    assert_eq!(folder.json("run missing", 3)["exit_code"], 3);
}

#[test]
fn compare_agrees_with_upstream_on_hlo_text() {
    let folder = Folder::with_program(
        "HloModule m\nENTRY e {\n x = f32[40] parameter(0)\n ROOT y = f32[40] exponential(x)\n}\n",
    );
    let json = folder.json("compare program --seconds 0", 0);
    assert_eq!((&json["agree"], &json["plugins"][1]["plugin"]), (&json!(true), &json!("xla-cpu")));
    assert!(json["speedup"].as_f64().unwrap() > 0.0);
}

#[test]
fn compare_reports_the_subnormals_that_upstream_flushes() {
    let folder = Folder::with_program(SUBTRACT);
    folder.numpy("np.save('a', np.full((2, 3), 1e-40, 'f4')); np.save('b', np.zeros((2, 3), 'f4'))");
    assert_eq!(folder.json("compare program a.npy b.npy --seconds 0", 1)["results"][0]["mismatches"], 6);
    assert_eq!(folder.json("compare program a.npy b.npy --seconds 0 --atol 1e-30", 0)["agree"], true);
}

#[test]
fn bench_explain_and_devices_describe_the_program_and_the_machine() {
    let folder = Folder::with_program(SUBTRACT);
    assert_eq!(folder.json("bench program --seconds 0", 0)["timing"]["runs"], 1);
    assert_eq!(folder.json("bench program --seconds 0 --profile", 0)["profile"][1]["kind"], "fusion");
    assert!(folder.run("bench program --seconds 0 --profile").stdout.contains("costliest thunks"));
    let explained = folder.json("explain program", 0);
    assert_eq!((&explained["bytes"]["arguments"], &explained["results"]), (&json!(48), &json!(["f32[2,3]"])));
    assert!(explained["plan"].as_str().unwrap().contains("subtract"), "{explained}");
    assert!(folder.run("devices --threads 3 --isa portable").stdout.contains("portable, threads: 3"));
    assert_eq!(folder.json("devices --plugin xla-cpu", 0)["devices"][0], json!({ "id": 0, "kind": "cpu" }));
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_memory_at_any_stage_is_an_error() {
    let chain = |line: fn(usize) -> String| (1..20_000).map(line).collect::<String>();
    let hlo = chain(|n| format!("v{n} = f32[99] add(v{}, v{})\n", n - 1, n / 2));
    let mlir = chain(|n| format!("%{n} = stablehlo.atan2 %{}, %{} : tensor<99xf32>\n", n - 1, n / 2));
    let programs = [
        format!("HloModule m ENTRY main {{ v0 = f32[99] parameter(0) {hlo} }}"),
        format!("func.func @main(%0: tensor<99xf32>) -> tensor<99xf32> {{ {mlir} return %19999 : tensor<99xf32> }}"),
        "HloModule m ENTRY main { x = c64[1000003] parameter(0) y = c64[1000003] fft(x), fft_type=FFT, fft_length={1000003} }".into(),
    ];
    for program in programs {
        let folder = Folder::with_program(&program);
        let runs_within = |megabytes: usize| {
            let script = format!("ulimit -v {}; exec \"$0\" --threads 1 run program", megabytes << 10);
            let mut command = Command::new("sh");
            // Otherwise glibc reserves 64 MB for a thread, or does not, by the chance of an aligned address.
            command.env("MALLOC_ARENA_MAX", "1");
            let output =
                command.current_dir(&folder.0).args(["-c", &script, env!("CARGO_BIN_EXE_pjrt-run")]).output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() || message.contains("could not allocate"), "{megabytes} MB: {message}");
            output.status.success()
        };
        let enough = (60..1000).step_by(10).find(|&megabytes| runs_within(megabytes));
        assert!(enough.is_some_and(|megabytes| megabytes > 60), "{enough:?}");
    }
}

#[test]
fn an_exported_model_with_a_symbolic_batch_takes_any() {
    let folder = Folder::with_program("");
    folder.numpy(
        "import os; os.environ['PJRT_RUST_CPU'] = '0'
import jax
rng = np.random.default_rng(0)
w = rng.normal(size=(5, 3)).astype('f')
model = jax.jit(lambda x: jax.nn.softmax(x @ w) - x.mean(0)[:3])
batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape('b, 5'), 'float32')
open('program', 'wb').write(jax.export.export(model)(batch).mlir_module_serialized)
for rows in 0, 1, 7, 1000:
    np.save(f'x{rows}', x := rng.normal(size=(rows, 5)).astype('f'))
    np.save(f'expected{rows}', model(x))",
    );
    for rows in [1, 7, 1000] {
        folder.json(&format!("run program x{rows}.npy -o y{rows}.npy"), 0);
        folder.numpy(&format!(
            "np.testing.assert_allclose(np.load('y{rows}.npy'), np.load('expected{rows}.npy'), atol=1e-6, strict=True)"
        ));
    }
    folder.fails("run program x0.npy", 3, "Expected value >= 1 for dimension variable 'b'");
    folder.fails("run program y7.npy", 4, "holds f32[7,3], but parameter 0 is f32[?,5]");
    assert_eq!(folder.json("explain program --dynamic-size 9", 0)["results"], json!(["f32[9,3]"]));
    folder.json("compare program --dynamic-size 9 --seconds 0", 0);
}

/// Has XLA dump a sharded program with manual regions, and saves each device's argument and results.
const DUMP: &str = "import os
flags = 'force_host_platform_device_count=4 dump_to=. dump_hlo_as_text dump_hlo_as_proto dump_large_constants'
os.environ.update(PJRT_RUST_CPU='0', XLA_FLAGS=' '.join('--xla_' + flag for flag in flags.split()))
import jax
from jax import P, lax
mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ('x', 'y'))
def sharded(a):
    swap = lambda v: (lax.psum(v, 'y'), lax.all_to_all(v, 'x', 0, 1, tiled=True) * lax.axis_index('y'))
    b, c = jax.shard_map(swap, mesh=mesh, in_specs=P('x', 'y'), out_specs=(P('x'), P('x', 'y')))(a @ a.T)
    return b, jax.shard_map(lambda v: lax.psum(v, 'x'), mesh=mesh, in_specs=P('x'), out_specs=P(), axis_names={'x'})(c)
x = jax.device_put(np.arange(64, dtype='f').reshape(8, 8), jax.NamedSharding(mesh, P('x', 'y')))
results = jax.jit(sharded, out_shardings=jax.NamedSharding(mesh, P('y', 'x')))(x)
for device in range(4):
    np.save(f'x{device}', x.addressable_data(device))
import glob, json
values = [own.addressable_data(device).ravel().tolist() for device in range(4) for own in results]
print(json.dumps([glob.glob('*sharded*optimizations.txt') + glob.glob('*sharded*optimizations.hlo.pb'), values]))";

#[test]
fn every_dump_of_a_sharded_program_gives_each_devices_results() {
    let folder = Folder::with_program("");
    let (dumps, expected): (Vec<String>, Vec<Value>) = serde_json::from_str(&folder.numpy(DUMP)).unwrap();
    assert_eq!(dumps.len(), 4, "text and proto, before and after optimization");
    for dump in dumps {
        let report = folder.json(&format!("run {dump} x0.npy x1.npy x2.npy x3.npy --partitions 4"), 0);
        let values: Vec<_> = report["results"].as_array().unwrap().iter().map(|own| own["values"].clone()).collect();
        assert_eq!(values, expected, "{dump}");
    }
}
