// The pole of digamma at zero has a sign on each side. The others have none.
func.func @digamma_at_poles() {
  %x = stablehlo.constant dense<[0.0, -0.0, -2.0]> : tensor<3xf32>
  %y = "chlo.digamma"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  check.expect_eq_const %y, dense<[0xFF800000, 0x7F800000, 0x7FC00000]> : tensor<3xf32>
  func.return
}

// -----

// A running sum in the body of a reduction, where the library's scan cannot run.
func.func @running_sum_in_a_body() {
  %x = stablehlo.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %sum = "stablehlo.reduce"(%x, %zero) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %first = stablehlo.reshape %a : (tensor<i32>) -> tensor<1xi32>
      %second = stablehlo.reshape %b : (tensor<i32>) -> tensor<1xi32>
      %pair = stablehlo.concatenate %first, %second, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
      %start = stablehlo.constant dense<0> : tensor<i32>
      %running = "stablehlo.reduce_window"(%pair, %start) ({
        ^bb0(%p: tensor<i32>, %q: tensor<i32>):
          %r = stablehlo.add %p, %q : tensor<i32>
          stablehlo.return %r : tensor<i32>
      }) {window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : tensor<1x2xi64>} : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
      %last = stablehlo.slice %running [1:2] : (tensor<2xi32>) -> tensor<1xi32>
      %total = stablehlo.reshape %last : (tensor<1xi32>) -> tensor<i32>
      stablehlo.return %total : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
  check.expect_eq_const %sum, dense<10> : tensor<i32>
  func.return
}

// -----

// JAX's `dce_sink` runs, and does nothing.
func.func @sink() {
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = stablehlo.add %x, %x : tensor<2xf32>
  stablehlo.custom_call @dce_sink(%y) {has_side_effect = true} : (tensor<2xf32>) -> ()
  check.expect_eq_const %y, dense<[2.0, 4.0]> : tensor<2xf32>
  func.return
}

// -----

// A scatter that is small enough for scalar code, with more indices than that keeps in registers.
func.func @few_updates_with_many_indices() {
  %zeros = stablehlo.constant dense<0> : tensor<1x1x1x1xi32>
  %indices = stablehlo.constant dense<[
    [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, -1], [0, 0, 0, 0], [0, 0, 0, 1],
    [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, -1], [0, 0, 0, 0], [0, 0, 0, 1],
    [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, -1], [0, 0, 0, 0]]> : tensor<17x4xi32>
  %updates = stablehlo.constant dense<[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]> : tensor<17xi32>
  %sum = "stablehlo.scatter"(%zeros, %indices, %updates) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %r = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %r : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0, 1, 2, 3], scatter_dims_to_operand_dims = [0, 1, 2, 3], index_vector_dim = 1>}
    : (tensor<1x1x1x1xi32>, tensor<17x4xi32>, tensor<17xi32>) -> tensor<1x1x1x1xi32>
  check.expect_eq_const %sum, dense<105> : tensor<1x1x1x1xi32>
  func.return
}

// -----

// Powers of two have no sign bit: the pattern 0x80 is the number 2.
func.func @next_power_of_two() {
  %from = stablehlo.constant dense<[1.0, 4.0, 2.0, 2.0, 8.0]> : tensor<5xf8E8M0FNU>
  %to = stablehlo.constant dense<[64.0, 1.0, 16.0, 0.25, 8.0]> : tensor<5xf8E8M0FNU>
  %next = "chlo.next_after"(%from, %to) : (tensor<5xf8E8M0FNU>, tensor<5xf8E8M0FNU>) -> tensor<5xf8E8M0FNU>
  check.expect_eq_const %next, dense<[2.0, 2.0, 4.0, 1.0, 8.0]> : tensor<5xf8E8M0FNU>
  func.return
}

// -----

// A gather from an empty array gives zeros, which this type has only NaN for.
func.func @gather_from_nothing() {
  %empty = stablehlo.constant dense<> : tensor<0xf8E8M0FNU>
  %index = stablehlo.constant dense<0> : tensor<1xi32>
  %taken = "stablehlo.gather"(%empty, %index) {
    dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 0>,
    slice_sizes = array<i64: 0>
  } : (tensor<0xf8E8M0FNU>, tensor<1xi32>) -> tensor<f8E8M0FNU>
  check.expect_eq_const %taken, dense<0xFF> : tensor<f8E8M0FNU>
  func.return
}
