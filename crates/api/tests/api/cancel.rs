use pjrt_cpu::{Cancellation, ErrorKind, Isa, Program};

use crate::backend_with;

/// Adds one to each element for as long as `$test` holds of them and a limit.
const COUNT: &str = "func.func @main(%start: $T, %limit: $T) -> $T {
  %r:2 = stablehlo.while(%x = %start, %end = %limit) : $T, $T cond {
    %below = stablehlo.compare LT, %x, %end : ($T, $T) -> $P
    %no = stablehlo.constant dense<false> : tensor<i1>
    %any = stablehlo.reduce(%below init: %no) applies stablehlo.or across dimensions = [0] : ($P, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %below = stablehlo.compare LT, %x, %end : ($T, $T) -> $P
    %one = stablehlo.constant dense<1.0> : $T
    %more = stablehlo.add %x, %one : $T
    %next = stablehlo.select %below, %more, %x : $P, $T
    %kept = $last
    stablehlo.return %kept, %end : $T, $T
  }
  return %r#0 : $T
}";

#[test]
fn an_endless_loop_of_any_form_stops_and_the_executable_goes_on_working() {
    let (same, reversed) = ("stablehlo.reshape %next : ($T) -> $T", "stablehlo.reverse %next, dims = [0] : $T");
    for (len, last, form) in [(2, same, "scalar_fusion"), (100_000, same, "status"), (100_000, reversed, "while ->")] {
        let text = COUNT.replace("$last", last).replace("$T", "tensor<$Nxf32>").replace("$P", "tensor<$Nxi1>");
        for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 3)]) {
            let backend = backend_with(|options| (options.isa, options.threads) = (isa, threads));
            let count = backend.compile(Program::detect(text.replace("$N", &len.to_string()))).unwrap();
            assert!(count.explain().unwrap().contains(form), "{}", count.explain().unwrap());
            let [zeros, five, never] = [0.0, 5.0, f32::INFINITY].map(|value| vec![value; len]);

            let cancellation = Cancellation::new();
            let error = std::thread::scope(|scope| {
                let run = scope.spawn(|| count.run_cancellable([&zeros, &never], &cancellation));
                // The pause only makes it likely that the loop has begun.
                std::thread::sleep(std::time::Duration::from_millis(20));
                cancellation.cancel();
                run.join().unwrap().unwrap_err()
            });
            assert_eq!(error.kind(), ErrorKind::Cancelled);
            assert_eq!(count.run_cancellable([&zeros, &five], &cancellation).unwrap_err().kind(), ErrorKind::Cancelled);
            assert_eq!(
                count.run_cancellable([&zeros, &five], &Cancellation::new()).unwrap()[0].as_slice::<f32>().unwrap(),
                five
            );
        }
    }
}
