use std::sync::Arc;

use pjrt_cpu::{Array, ElementType, ErrorKind, Executable, Program, Shape};

use crate::{backend, backend_with};

/// Each row's sum, times the number of rows. There must be at least two.
const SYMBOLIC: &str = r#"func.func @main(%x: tensor<?x2xf32>) -> tensor<?xf32> {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x2xf32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %enough = stablehlo.compare GE, %rows, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%enough, %rows) {error_message = "{0} rows are too few"}
    : (tensor<i1>, tensor<i32>) -> ()
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<?x2xf32>, tensor<f32>) -> tensor<?xf32>
  %sizes = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %count = stablehlo.convert %rows : (tensor<i32>) -> tensor<f32>
  %counts = stablehlo.dynamic_broadcast_in_dim %count, %sizes, dims = [] : (tensor<f32>, tensor<1xi32>) -> tensor<?xf32>
  %y = stablehlo.multiply %sums, %counts : tensor<?xf32>
  return %y : tensor<?xf32>
}"#;

/// The first columns of an array with a bounded number of rows, and their sum.
const BOUNDED: &str = "HloModule bounded
add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT sum = f32[] add(a, b) }
ENTRY main {
  x = f32[<=3,4] parameter(0)
  n = s32[] parameter(1)
  first = f32[<=3,<=4] set-dimension-size(x, n), dimensions={1}
  zero = f32[] constant(0)
  total = f32[] reduce(first, zero), dimensions={0,1}, to_apply=add
  ROOT both = (f32[<=3,<=4], f32[]) tuple(first, total)
}";

fn rows(count: usize) -> [Shape; 1] {
    [Shape::new(ElementType::F32, &[count, 2])]
}

fn assert_serves_any_batch(executable: &Executable) {
    assert!(executable.is_dynamic() && executable.parameters()[0].dynamic_axes == [0]);
    for count in [2, 7, 1000, 7] {
        let results = executable.run([&vec![0.5f32; 2 * count]]).unwrap();
        assert_eq!(results[0].as_slice::<f32>().unwrap(), vec![count as f32; count]);
    }
}

#[test]
fn a_symbolic_program_stays_so_when_it_is_serialized() {
    let executable = backend().compile(Program::detect(SYMBOLIC)).unwrap();
    assert_serves_any_batch(&executable);
    assert_serves_any_batch(&backend().load(&executable.serialize().unwrap()).unwrap());
    assert_serves_any_batch(&backend().load(include_bytes!("fixtures/version-3-symbolic.bin")).unwrap());

    let fixed = backend().load(&executable.specialize(&rows(3)).unwrap().serialize().unwrap()).unwrap();
    let mut sums = [0f32; 3];
    fixed.run_into([&[1f32; 6]], [&mut sums]).unwrap();
    assert!(!fixed.is_dynamic() && sums == [6.0; 3]);
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let executable = backend().compile(Program::detect(SYMBOLIC)).unwrap();
    let wide = Array::from_vec(&[2, 3], vec![0f32; 6]).unwrap();
    for (outcome, reason) in [
        (executable.run([&[0f32; 2]]), "1 rows are too few"),
        (executable.run([&[0f32; 5]]), "no whole number of f32[1,2]"),
        (executable.run([&[0i32; 4]]), "is s32[2,2], which does not fit f32[?,2]"),
        (executable.run([wide]), "is f32[2,3], which does not fit f32[?,2]"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains(reason), "{error}");
    }
}

#[test]
fn only_the_latest_specializations_are_kept() {
    let executable =
        backend_with(|options| options.kept_specializations = 2).compile(Program::detect(SYMBOLIC)).unwrap();
    let get = |count| Arc::downgrade(&executable.specialize(&rows(count)).unwrap());
    let [first, second, again, third] = [2, 3, 2, 4].map(get);
    assert!(first.ptr_eq(&again));
    assert_eq!([first, second, third].map(|own| own.upgrade().is_some()), [true, false, true]);
}

#[test]
fn bounded_arguments_and_results_have_their_true_sizes() {
    let executable = backend().compile(Program::detect(BOUNDED)).unwrap();
    let x = Array::from_vec(&[2, 4], vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]).unwrap();
    let results = executable.run([x, Array::from_vec(&[], vec![3]).unwrap()]).unwrap();
    assert_eq!(results[0].shape().dims[..], [2, 3]);
    assert_eq!(results[0].as_slice::<f32>().unwrap(), [1.0, 2.0, 3.0, 5.0, 6.0, 7.0]);
    assert_eq!(results[1].as_slice::<f32>().unwrap(), [24.0]);
    let too_many = [Array::from_vec(&[4, 4], vec![0f32; 16]).unwrap(), Array::from_vec(&[], vec![3]).unwrap()];
    assert_eq!(executable.run(too_many).unwrap_err().kind(), ErrorKind::InvalidArgument);
}
