//! Tests of the safe API.

mod cancel;
mod compile;
mod dynamic;
mod host;
#[cfg(feature = "ndarray")]
mod nd;
mod run;
mod serialize;
mod stages;
mod threads;

use pjrt_cpu::{Backend, Executable, Options, Program};

/// `x * y + x`, with `x` donated to the result.
const UPDATE: &str = "module @update {
  func.func @main(%x: tensor<2x2xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.multiply %x, %y : tensor<2x2xf32>
    %1 = stablehlo.add %0, %x : tensor<2x2xf32>
    return %1 : tensor<2x2xf32>
  }
}";
const X: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
const Y: [f32; 4] = [10.0, 20.0, 30.0, 40.0];
const UPDATED: [f32; 4] = [11.0, 42.0, 93.0, 164.0];

fn backend_with(change: impl FnOnce(&mut Options)) -> Backend {
    let mut options = Options::default();
    change(&mut options);
    Backend::new(options)
}

fn backend() -> Backend {
    Backend::new(Options::default())
}

fn update() -> Executable {
    backend().compile(Program::detect(UPDATE)).unwrap()
}

fn assert_updates(executable: &Executable) {
    assert_eq!(executable.run([&X, &Y]).unwrap()[0].as_slice::<f32>().unwrap(), UPDATED);
}
