// A complex number becomes a predicate by its real part alone.
func.func @complex_to_predicate() {
  %z = stablehlo.constant dense<[(2.0, 0.0), (0.0, 3.0)]> : tensor<2xcomplex<f32>>
  %p = stablehlo.convert %z : (tensor<2xcomplex<f32>>) -> tensor<2xi1>
  check.expect_eq_const %p, dense<[true, false]> : tensor<2xi1>
  func.return
}

// -----

// A format with no mantissa has no NaN.
func.func @nan_without_mantissa() {
  %x = stablehlo.constant dense<[0x7FC00000, 3.5]> : tensor<2xf32>
  %y = stablehlo.reduce_precision %x, format = e8m0 : tensor<2xf32>
  check.expect_eq_const %y, dense<[0x7F800000, 4.0]> : tensor<2xf32>
  func.return
}

// -----

// The 6-bit floats have neighbours too: across a power of two, and on both sides of zero.
func.func @next_after_of_six_bits() {
  %from = stablehlo.constant dense<[2.0, 2.0, 0.0, -0.125, 7.0, 1.0]> : tensor<6xf6E2M3FN>
  %to = stablehlo.constant dense<[3.0, 0.0, -1.0, 1.0, 7.5, 1.0]> : tensor<6xf6E2M3FN>
  %next = "chlo.next_after"(%from, %to) : (tensor<6xf6E2M3FN>, tensor<6xf6E2M3FN>) -> tensor<6xf6E2M3FN>
  %expected = stablehlo.constant dense<[2.25, 1.875, -0.125, -0.0, 7.5, 1.0]> : tensor<6xf6E2M3FN>
  stablehlo.custom_call @check.expect_identical(%next, %expected) {has_side_effect = true} : (tensor<6xf6E2M3FN>, tensor<6xf6E2M3FN>) -> ()
  func.return
}

// -----

// The one NaN of a format with no negative zero is below all numbers in the total order.
func.func @unsigned_zero_total_order() {
  %nan = stablehlo.constant dense<0x80> : tensor<f8E4M3FNUZ>
  %low = stablehlo.constant dense<-1.0> : tensor<f8E4M3FNUZ>
  %less = stablehlo.compare LT, %nan, %low, TOTALORDER : (tensor<f8E4M3FNUZ>, tensor<f8E4M3FNUZ>) -> tensor<i1>
  check.expect_eq_const %less, dense<true> : tensor<i1>
  func.return
}
