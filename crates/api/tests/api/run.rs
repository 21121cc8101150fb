use pjrt_cpu::{Argument, Array, ElementType, ErrorKind, Output, Program};

use crate::{UPDATE, UPDATED, X, Y, assert_updates, backend, backend_with, update};

fn array(values: [f32; 4]) -> Array {
    Array::from_vec(&[2, 2], values.to_vec()).unwrap()
}

#[test]
fn many_threads_run_one_executable() {
    let executable = update();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let executable = &executable;
            scope.spawn(move || {
                for step in 0..200 {
                    let (value, mut result) = ((1000 * thread + step) as f32, [0.0f32; 4]);
                    executable.run_into([&[value; 4], &[1.0; 4]], [&mut result]).unwrap();
                    assert_eq!(result, [2.0 * value; 4]);
                }
            });
        }
    });
}

#[test]
fn a_donated_array_becomes_the_result() {
    let x = array(X);
    let address = x.address();
    let results = update().run([x, array(Y)]).unwrap();
    assert_eq!((results[0].address(), results[0].as_slice().unwrap()), (address, &UPDATED[..]));
}

#[test]
fn a_donor_that_is_misaligned_for_its_result_is_not_reused() {
    let text =
        "func.func @main(%bytes: tensor<64xui8> {tf.aliasing_output = 0 : i32}, %x: tensor<8xf64>) -> tensor<8xf64> {
        %y = stablehlo.add %x, %x : tensor<8xf64>
        return %y : tensor<8xf64>
    }";
    let mut memory = vec![0u64; 9];
    let odd = std::ptr::NonNull::new(memory.as_mut_ptr().cast::<u8>().wrapping_add(1)).unwrap();
    // SAFETY: the 64 bytes lie in `memory`, which outlives the array and is not used otherwise.
    let bytes = unsafe { Array::from_foreign(pjrt_cpu::Shape::new(ElementType::U8, &[64]), odd, true, ()) }.unwrap();
    let x = Array::from_vec(&[8], vec![1.5f64; 8]).unwrap();
    let results = backend().compile(Program::detect(text)).unwrap().run([bytes, x]).unwrap();
    assert!(results[0].address().addr().is_multiple_of(8));
    assert_eq!(results[0].as_slice::<f64>().unwrap(), [3.0; 8]);
}

#[test]
fn an_array_with_a_clone_is_left_alone() {
    let x = array(X);
    let results = update().run([x.clone(), array(Y)]).unwrap();
    assert_eq!((x.as_slice().unwrap(), results[0].as_slice().unwrap()), (&X[..], &UPDATED[..]));
}

#[test]
fn unaligned_bytes_are_read() {
    let mut storage = [0u32; 5];
    let bytes = &mut bytemuck::cast_slice_mut::<u32, u8>(&mut storage)[1..17];
    bytes.copy_from_slice(bytemuck::cast_slice(&X));
    let results = update().run([Argument::from_bytes(ElementType::F32, bytes), (&Y).into()]).unwrap();
    assert_eq!(results[0].as_slice::<f32>().unwrap(), UPDATED);
}

#[test]
fn a_wrong_argument_is_named() {
    let executable = update();
    let row = Array::from_vec(&[1, 4], Y.to_vec()).unwrap();
    for wrong in [Argument::from(&[1.0f32; 3]), (&[1i32; 4]).into(), (&row).into()] {
        let error = executable.run([(&X).into(), wrong]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.message().starts_with("argument 1 of update: expected shape f32[2,2]"), "{error}");
    }
    assert_eq!(executable.run([&X]).unwrap_err().message(), "update takes 2 arguments, but got 1");
    assert_updates(&executable);
}

#[test]
fn a_wrong_output_is_refused() {
    let executable = update();
    let (mut short, mut storage) = ([0.0f32; 3], [0u32; 5]);
    let unaligned = &mut bytemuck::cast_slice_mut::<u32, u8>(&mut storage)[1..17];
    for wrong in [Output::from(&mut short), Output::from_bytes(ElementType::F32, unaligned)] {
        assert!(executable.run_into([&X, &Y], [wrong]).unwrap_err().message().starts_with("output 0"));
    }
}

#[test]
fn results_are_read_only_as_their_own_type() {
    assert!(update().run([&X, &Y]).unwrap()[0].as_slice::<i32>().is_err());
}

#[test]
fn subnormals_are_flushed_only_on_request() {
    for (flush_to_zero, expected) in [(false, 2), (true, 0)] {
        let backend = backend_with(|options| options.flush_to_zero = flush_to_zero);
        let executable = backend.compile(Program::detect(UPDATE)).unwrap();
        let results = executable.run([&[f32::from_bits(1); 4], &[1.0; 4]]).unwrap();
        assert_eq!(results[0].as_slice::<f32>().unwrap()[0].to_bits(), expected);
    }
}

#[test]
fn replicas_exchange_values() {
    let text = r#"func.func @main(%x: tensor<i32>) -> (tensor<i32>, tensor<ui32>) {
      %sum = "stablehlo.all_reduce"(%x) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %c = stablehlo.add %a, %b : tensor<i32>
          stablehlo.return %c : tensor<i32>
      }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<i32>) -> tensor<i32>
      %id = stablehlo.replica_id : tensor<ui32>
      return %sum, %id : tensor<i32>, tensor<ui32>
    }"#;
    let executable = backend().compile(Program::detect(text).with_devices(2, 1).unwrap()).unwrap();
    let results = executable.run([&[3i32], &[4]]).unwrap();
    assert_eq!(results.iter().map(|result| result.bytes()[0]).collect::<Vec<_>>(), [7, 0, 7, 1]);
}

#[test]
fn an_output_that_holds_temporaries_may_start_anywhere() {
    let mut builder = pjrt_cpu::Builder::new();
    let a = builder.parameter(pjrt_cpu::Shape::new(pjrt_cpu::ElementType::F64, &[64, 64]));
    let square = builder.matmul(a, a);
    let fourth = builder.matmul(square, square);
    let wide = builder.concatenate(&[fourth, fourth], 0);
    let narrow = builder.convert(wide, pjrt_cpu::ElementType::F32);
    let executable = crate::backend().compile(builder.finish(&[narrow]).unwrap()).unwrap();
    for start in [0, 1] {
        let mut memory = vec![0.0f32; 2 * 64 * 64 + start];
        executable.run_into([&vec![1.0f64; 64 * 64]], [&mut memory[start..]]).unwrap();
        assert!(memory[start..].iter().all(|&value| value == 64.0 * 64.0 * 64.0));
    }
}

#[test]
fn an_asynchronous_pair_is_its_collective() {
    let text = r#"func.func @main(%x: tensor<1xf32>) -> tensor<2xf32> {
      %started = stablehlo.custom_call @"all-gather-start"(%x) {mhlo.frontend_attributes = {async_collective_config =
          "{\22all_gather_dimension\22: 0, \22replica_groups\22: [[1, 0]]}"}} : (tensor<1xf32>) -> tensor<2xf32>
      %done = stablehlo.custom_call @"all-gather-done"(%started) : (tensor<2xf32>) -> tensor<2xf32>
      return %done : tensor<2xf32>
    }"#;
    let executable = backend().compile(Program::detect(text).with_devices(2, 1).unwrap()).unwrap();
    let results = executable.run([&[3f32], &[4f32]]).unwrap();
    assert_eq!([0, 1].map(|device| results[device].as_slice::<f32>().unwrap()), [[4.0, 3.0]; 2]);
}

#[test]
fn any_reducer_serves_groups_of_any_sizes() {
    // It writes the digits of its second argument behind the first, so it shows the order too.
    let text = r#"func.func @main(%x: tensor<i64>) -> tensor<i64> {
      %all = "stablehlo.all_reduce"(%x) ({
      ^bb0(%a: tensor<i64>, %b: tensor<i64>):
        %ten = stablehlo.constant dense<10> : tensor<i64>
        %shifted = stablehlo.multiply %a, %ten : tensor<i64>
        %joined = stablehlo.add %shifted, %b : tensor<i64>
        stablehlo.return %joined : tensor<i64>
      }) {replica_groups = dense<[[4, 0, 2], [1, 3, -1], [5, -1, -1]]> : tensor<3x3xi64>} : (tensor<i64>) -> tensor<i64>
      return %all : tensor<i64>
    }"#;
    let executable = backend().compile(Program::detect(text).with_devices(6, 1).unwrap()).unwrap();
    let results = executable.run([1i64, 2, 3, 4, 5, 6].chunks(1)).unwrap();
    let totals: Vec<i64> = results.iter().map(|result| result.as_slice().unwrap()[0]).collect();
    assert_eq!(totals, [513, 24, 513, 24, 513, 6]);
}
