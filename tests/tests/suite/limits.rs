//! Programs at and beyond the limits of `docs/reliability.md`, and those that the fuzz targets found.

use pjrt_cpu::{Backend, ErrorKind, Executable, Format, Options, Program, Result};

fn compile(hlo: &str) -> Result<Executable> {
    Backend::new(Options::default()).compile(Program::new(Format::HloText, hlo))
}

#[track_caller]
fn assert_exhausted<T>(outcome: Result<T>, reason: &str) {
    let error = outcome.err().expect("it must be refused");
    assert!(error.kind() == ErrorKind::ResourceExhausted && error.message().contains(reason), "{error}");
}

#[test]
fn a_chain_of_reshapes_and_transposes_compiles_in_time_and_keeps_its_positions() {
    const STEPS: usize = 40;
    for (wide, tall) in [([4, 25], [10, 10]), ([3, 77 * 1001], [231, 1001])] {
        let (count, mut text) = (wide[0] * wide[1], String::new());
        let mut expected: Vec<i32> = (0..count as i32).collect();
        let argument = expected.clone();
        for (step, [rows, columns]) in [wide, tall].into_iter().cycle().take(STEPS).enumerate() {
            text += &format!(
                "m{step} = s32[{rows},{columns}] reshape(v{step})
                 t{step} = s32[{columns},{rows}] transpose(m{step}), dimensions={{1,0}}
                 v{} = s32[{count}] reshape(t{step})\n",
                step + 1
            );
            expected = (0..count).map(|at| expected[at % rows * columns + at / rows]).collect();
        }
        let results = compile(&format!("main {{ v0 = s32[{count}] parameter(0) {text} }}")).unwrap().run([&argument]);
        assert!(results.unwrap()[0].as_slice::<i32>().unwrap() == expected);
    }
}

#[test]
fn calls_that_double_at_each_level_are_refused_before_inlining() {
    let level = |n| {
        format!(
            "f{} {{ x = s8[] parameter(0) y = s8[] call(x), to_apply=f{n} z = s8[] call(y), to_apply=f{n} }}\n",
            n + 1
        )
    };
    let levels: String = (0..70).map(level).collect();
    assert_exhausted(compile(&format!("f0 {{ x = s8[] parameter(0) y = s8[] not(x) }} {levels}")), "inlining");
}

#[test]
fn a_huge_splat_takes_memory_only_as_a_result() {
    let splat = "main { x = s32[] parameter(0) all = s32[99999999,99999999] broadcast(x), dimensions={}";
    let corner = compile(&format!("{splat} corner = s32[1,2] slice(all), slice={{[5:6], [7:9]}} }}")).unwrap();
    assert_eq!(corner.run([&[3]]).unwrap()[0].as_slice::<i32>().unwrap(), [3, 3]);
    assert_exhausted(compile(&format!("{splat} }}")).unwrap().run([&[3]]), "39999999200000004 bytes");
}

#[test]
fn a_concatenation_of_very_many_pieces_keeps_their_order() {
    let pieces: String = (0..600).map(|n| format!("p{n} = s32[2] parameter({n})\n")).collect();
    let names: Vec<_> = (0..600).map(|n| format!("p{n}")).collect();
    let text = format!("main {{ {pieces} all = s32[1200] concatenate({}), dimensions={{0}} }}", names.join(","));
    let counting: Vec<i32> = (0..1200).collect();
    let results = compile(&text).unwrap().run(counting.chunks(2)).unwrap();
    assert_eq!(results[0].as_slice::<i32>().unwrap(), counting);
}

#[test]
fn a_matrix_beyond_lapacks_sizes_is_a_limit() {
    let text = "main { a = f32[1,1] parameter(0) b = f32[1,4294967296] parameter(1)
        x = f32[1,4294967296] triangular-solve(a, b), left_side=true }";
    assert_exhausted(compile(text), "too large");
}

#[test]
fn stray_bytes_in_text_get_the_errors_of_text() {
    for (text, reason) in
        [("", "empty"), ("// \u{1b}[0m\nmodule {\0}", "line 2, column 9"), ("//\rENTRY main {", "a name")]
    {
        let error = Program::detect(text).to_module().unwrap_err();
        assert!(error.message().contains(reason), "{error}");
    }
}

#[test]
fn a_stride_far_beyond_the_operand_takes_no_memory() {
    let text = "larger { a = s32[] parameter(0) b = s32[] parameter(1) keep = pred[] compare(a, b), direction=GE }
        sum { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] add(a, b) }
        ENTRY main { x = s32[3] parameter(0) source = s32[1] constant({7}) zero = s32[] constant(0)
        y = s32[3] select-and-scatter(x, source, zero), window={size=2 stride=1099511627776}, select=larger, scatter=sum }";
    assert_eq!(compile(text).unwrap().run([&[1, 5, 9]]).unwrap()[0].as_slice::<i32>().unwrap(), [0, 7, 0]);
}

#[test]
fn an_array_that_is_too_large_once_widened_is_a_limit() {
    let text = "main { a = f16[2,18014398509481984] parameter(0) b = f16[18014398509481984,2] parameter(1)
        c = s32[2,2] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0} }";
    assert_exhausted(compile(text), "above the limit");
}

/// Its positions times its taps exceed 64 bits, which a build with overflow checks notices in any estimate.
#[test]
fn a_convolution_with_more_products_than_can_be_counted_compiles() {
    let executable = compile(
        "HloModule m ENTRY main { x = bf16[70,70,70,70] parameter(0) w = s32[2,70,2147483649,4] parameter(1)
         y = bf16[70,4,70,2147483856] convolution(x, w), dim_labels=1bf0_0i1o->bf01,
           window={size=2x2147483649 pad=0_1x4294967296_0 lhs_dilate=1x3} }",
    );
    assert_eq!(executable.unwrap().results()[0].shape.dims[..], [70, 4, 70, 2147483856]);
}

#[test]
fn a_huge_prime_number_of_rows_compiles_in_time() {
    let executable = compile(
        "HloModule m sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }
         ENTRY main { x = f32[1099511627791,8] parameter(0) zero = f32[] constant(0)
         y = f32[1099511627791] reduce(x, zero), dimensions={1}, to_apply=sum }",
    );
    assert_eq!(executable.unwrap().results()[0].shape.dims[..], [1099511627791]);
}

#[test]
fn packed_weights_take_the_place_of_their_constant() {
    let (columns, depth) = (1000, 300);
    let row =
        |column: usize| format!("{{{}}}", Vec::from_iter((0..depth).map(|k| ((column + k) % 7).to_string())).join(","));
    let hlo = format!(
        "ENTRY main {{
  x = f32[16,{depth}] parameter(0)
  w = f32[{columns},{depth}] constant({{{}}})
  ROOT y = f32[16,{columns}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}\n}}",
        Vec::from_iter((0..columns).map(row)).join(",")
    );
    let executable = compile(&hlo).unwrap();
    assert!(executable.memory_stats().constant_bytes < 4 * (columns + 16) * depth);
    let ones = pjrt_cpu::Array::from_vec(&[16, depth], vec![1f32; 16 * depth]).unwrap();
    let sums = (0..16 * columns).map(|at| (0..depth).map(|k| ((at % columns + k) % 7) as f32).sum::<f32>());
    assert_eq!(executable.run([&ones]).unwrap()[0].as_slice::<f32>().unwrap(), Vec::from_iter(sums));
}
