//! Work that is shared among threads gives the bits of one thread.

use pjrt_cpu::{Argument, Array, Executable, Isa, Program};

use crate::backend_with;

fn compiled(text: &str, isa: Isa, threads: usize) -> Executable {
    let backend = backend_with(|options| (options.isa, options.threads, options.guard_pages) = (isa, threads, true));
    backend.compile(Program::detect(text.to_owned())).unwrap()
}

fn scatter(rows: usize, count: usize, width: usize) -> String {
    let [target, updates] = [rows, count].map(|len| format!("tensor<{len}x{width}xf32>"));
    format!(
        r#"func.func @main(%target: {target}, %indices: tensor<{count}x1xi32>, %updates: {updates}) -> {target} {{
  %0 = "stablehlo.scatter"(%target, %indices, %updates) ({{
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %rest = stablehlo.subtract %new, %old : tensor<f32>
      stablehlo.return %rest : tensor<f32>
  }}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}} : ({target}, tensor<{count}x1xi32>, {updates}) -> {target}
  return %0 : {target}
}}"#
    )
}

#[test]
fn a_shared_scatter_takes_the_updates_of_each_place_in_order() {
    let mut rng = fastrand::Rng::with_seed(3);
    for (rows, count, width) in [(5000, 100_003, 1), (700, 20_011, 5), (301, 4001, 70), (3, 3001, 64)] {
        let random: Vec<i32> = (0..count).map(|_| rng.i32(-2..rows as i32 + 2)).collect();
        let mut sorted = random.clone();
        sorted.sort_unstable();
        let out_of_order_at = |at: usize| [&sorted[..at], &[0], &sorted[at + 1..]].concat();
        let lists = [out_of_order_at(count - 1), out_of_order_at(count.div_ceil(2)), vec![1; count], sorted, random];
        let [target, updates] = [rows, count].map(|len| (0..len * width).map(|_| rng.f32()).collect::<Vec<_>>());
        for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [2, 7, 64].map(|threads| (isa, threads))) {
            let executable = compiled(&scatter(rows, count, width), isa, threads);
            assert!(executable.explain().unwrap().matches("fusion(scatter").count() == 2, "it is not shared");
            for indices in &lists {
                let mut expected = target.clone();
                for (&row, new) in
                    indices.iter().zip(updates.chunks(width)).filter(|own| (0..rows as i32).contains(own.0))
                {
                    expected[row as usize * width..].iter_mut().zip(new).for_each(|(old, new)| *old = new - *old);
                }
                let results = executable.run([Argument::from(&target), indices.into(), (&updates).into()]).unwrap();
                assert!(
                    results[0].as_slice::<f32>().unwrap() == expected,
                    "{rows}x{width} on {threads} threads with {isa}"
                );
            }
        }
    }
}

/// Two chains of loops that share nothing but their argument.
const CHAINS: &str = "func.func @main(%x: $T) -> ($T, $T) {
  %y = stablehlo.negate %x : $T
  %a = func.call @chain(%x) : ($T) -> $T
  %b = func.call @chain(%y) : ($T) -> $T
  return %a, %b : $T, $T
}
func.func private @chain(%start: $T) -> $T {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %x = %start) : tensor<i32>, $T cond {
    %trips = stablehlo.constant dense<301> : tensor<i32>
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %flipped = stablehlo.reverse %x, dims = [0] : $T
    %mixed = stablehlo.sine %flipped : $T
    stablehlo.return %next, %mixed : tensor<i32>, $T
  }
  return %r#1 : $T
}";

#[test]
fn independent_loops_run_at_once() {
    let (text, x) = (CHAINS.replace("$T", "tensor<1000xf32>"), (0..1000).map(|x| x as f32).collect::<Vec<_>>());
    let [alone, shared] = [1, 2].map(|threads| compiled(&text, Isa::best(), threads));
    assert!(!alone.explain().unwrap().contains("concurrent"));
    let plan = shared.explain().unwrap();
    let (first, second) = plan.split_once("step 1.0").unwrap_or_else(|| panic!("{plan}"));
    assert!(first.contains("while ->") && second.contains("while ->"), "{plan}");
    let [expected, actual] = [alone, shared].map(|executable| executable.run([&x]).unwrap());
    assert!(actual.iter().map(Array::bytes).eq(expected.iter().map(Array::bytes)));
}
