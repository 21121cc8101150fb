// Results that users of XLA's CPU backend have reported as wrong, with the right values.

// Subnormal numbers are not zero.
func.func @subnormals_scalar() {
  %small_value = stablehlo.constant dense<1.0e-38> : tensor<f32>
  %small = stablehlo.optimization_barrier %small_value : tensor<f32>
  %least_value = stablehlo.constant dense<0x00000001> : tensor<f32>
  %least = stablehlo.optimization_barrier %least_value : tensor<f32>
  %zero_value = stablehlo.constant dense<0.0> : tensor<f32>
  %zero = stablehlo.optimization_barrier %zero_value : tensor<f32>
  %low_value = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %low = stablehlo.optimization_barrier %low_value : tensor<f32>
  %log = stablehlo.log %small : tensor<f32>
  check.expect_almost_eq_const %log, dense<-87.49824> : tensor<f32>
  %equal = stablehlo.compare EQ, %least, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
  check.expect_eq_const %equal, dense<false> : tensor<i1>
  %product = stablehlo.multiply %low, %least : tensor<f32>
  check.expect_eq_const %product, dense<0xFF800000> : tensor<f32>
  func.return
}
func.func @subnormals_vector() {
  %small_value = stablehlo.constant dense<1.0e-38> : tensor<67xf32>
  %small = stablehlo.optimization_barrier %small_value : tensor<67xf32>
  %least_value = stablehlo.constant dense<0x00000001> : tensor<67xf32>
  %least = stablehlo.optimization_barrier %least_value : tensor<67xf32>
  %zero_value = stablehlo.constant dense<0.0> : tensor<67xf32>
  %zero = stablehlo.optimization_barrier %zero_value : tensor<67xf32>
  %low_value = stablehlo.constant dense<0xFF800000> : tensor<67xf32>
  %low = stablehlo.optimization_barrier %low_value : tensor<67xf32>
  %log = stablehlo.log %small : tensor<67xf32>
  check.expect_almost_eq_const %log, dense<-87.49824> : tensor<67xf32>
  %equal = stablehlo.compare EQ, %least, %zero : (tensor<67xf32>, tensor<67xf32>) -> tensor<67xi1>
  check.expect_eq_const %equal, dense<false> : tensor<67xi1>
  %product = stablehlo.multiply %low, %least : tensor<67xf32>
  check.expect_eq_const %product, dense<0xFF800000> : tensor<67xf32>
  func.return
}

// -----

// NaN survives maximum, minimum and clamp, on either side.
func.func @nan_survives_scalar() {
  %nan_value = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  %nan = stablehlo.optimization_barrier %nan_value : tensor<f32>
  %three_value = stablehlo.constant dense<3.0> : tensor<f32>
  %three = stablehlo.optimization_barrier %three_value : tensor<f32>
  %zero_value = stablehlo.constant dense<0.0> : tensor<f32>
  %zero = stablehlo.optimization_barrier %zero_value : tensor<f32>
  %a = stablehlo.minimum %three, %nan : tensor<f32>
  check.expect_eq_const %a, dense<0x7FC00000> : tensor<f32>
  %b = stablehlo.minimum %nan, %three : tensor<f32>
  check.expect_eq_const %b, dense<0x7FC00000> : tensor<f32>
  %c = stablehlo.maximum %three, %nan : tensor<f32>
  check.expect_eq_const %c, dense<0x7FC00000> : tensor<f32>
  %d = stablehlo.maximum %nan, %three : tensor<f32>
  check.expect_eq_const %d, dense<0x7FC00000> : tensor<f32>
  %e = stablehlo.clamp %zero, %nan, %three : tensor<f32>
  check.expect_eq_const %e, dense<0x7FC00000> : tensor<f32>
  func.return
}
func.func @nan_survives_vector() {
  %nan_value = stablehlo.constant dense<0x7FC00000> : tensor<67xf32>
  %nan = stablehlo.optimization_barrier %nan_value : tensor<67xf32>
  %three_value = stablehlo.constant dense<3.0> : tensor<67xf32>
  %three = stablehlo.optimization_barrier %three_value : tensor<67xf32>
  %zero_value = stablehlo.constant dense<0.0> : tensor<67xf32>
  %zero = stablehlo.optimization_barrier %zero_value : tensor<67xf32>
  %a = stablehlo.minimum %three, %nan : tensor<67xf32>
  check.expect_eq_const %a, dense<0x7FC00000> : tensor<67xf32>
  %b = stablehlo.minimum %nan, %three : tensor<67xf32>
  check.expect_eq_const %b, dense<0x7FC00000> : tensor<67xf32>
  %c = stablehlo.maximum %three, %nan : tensor<67xf32>
  check.expect_eq_const %c, dense<0x7FC00000> : tensor<67xf32>
  %d = stablehlo.maximum %nan, %three : tensor<67xf32>
  check.expect_eq_const %d, dense<0x7FC00000> : tensor<67xf32>
  %e = stablehlo.clamp %zero, %nan, %three : tensor<67xf32>
  check.expect_eq_const %e, dense<0x7FC00000> : tensor<67xf32>
  func.return
}

// -----

// Products are rounded before they are added.
func.func @no_contraction_scalar() {
  %a_value = stablehlo.constant dense<0.1> : tensor<f32>
  %a = stablehlo.optimization_barrier %a_value : tensor<f32>
  %b_value = stablehlo.constant dense<0.1> : tensor<f32>
  %b = stablehlo.optimization_barrier %b_value : tensor<f32>
  %aa = stablehlo.multiply %a, %a : tensor<f32>
  %bb = stablehlo.multiply %b, %b : tensor<f32>
  %difference = stablehlo.subtract %aa, %bb : tensor<f32>
  check.expect_eq_const %difference, dense<0.0> : tensor<f32>
  %c_value = stablehlo.constant dense<1.0e20> : tensor<f32>
  %c = stablehlo.optimization_barrier %c_value : tensor<f32>
  %d_value = stablehlo.constant dense<-1.0e20> : tensor<f32>
  %d = stablehlo.optimization_barrier %d_value : tensor<f32>
  %x_value = stablehlo.constant dense<1.0e10> : tensor<f32>
  %x = stablehlo.optimization_barrier %x_value : tensor<f32>
  %cx = stablehlo.multiply %c, %x : tensor<f32>
  %dx = stablehlo.multiply %d, %x : tensor<f32>
  %sum = stablehlo.add %cx, %dx : tensor<f32>
  check.expect_eq_const %sum, dense<0.0> : tensor<f32>
  func.return
}
func.func @no_contraction_vector() {
  %a_value = stablehlo.constant dense<0.1> : tensor<67xf32>
  %a = stablehlo.optimization_barrier %a_value : tensor<67xf32>
  %b_value = stablehlo.constant dense<0.1> : tensor<67xf32>
  %b = stablehlo.optimization_barrier %b_value : tensor<67xf32>
  %aa = stablehlo.multiply %a, %a : tensor<67xf32>
  %bb = stablehlo.multiply %b, %b : tensor<67xf32>
  %difference = stablehlo.subtract %aa, %bb : tensor<67xf32>
  check.expect_eq_const %difference, dense<0.0> : tensor<67xf32>
  %c_value = stablehlo.constant dense<1.0e20> : tensor<67xf32>
  %c = stablehlo.optimization_barrier %c_value : tensor<67xf32>
  %d_value = stablehlo.constant dense<-1.0e20> : tensor<67xf32>
  %d = stablehlo.optimization_barrier %d_value : tensor<67xf32>
  %x_value = stablehlo.constant dense<1.0e10> : tensor<67xf32>
  %x = stablehlo.optimization_barrier %x_value : tensor<67xf32>
  %cx = stablehlo.multiply %c, %x : tensor<67xf32>
  %dx = stablehlo.multiply %d, %x : tensor<67xf32>
  %sum = stablehlo.add %cx, %dx : tensor<67xf32>
  check.expect_eq_const %sum, dense<0.0> : tensor<67xf32>
  func.return
}

// -----

// Inverse functions do not cancel across an overflow.
func.func @overflow_stays_scalar() {
  %x_value = stablehlo.constant dense<89.0> : tensor<f32>
  %x = stablehlo.optimization_barrier %x_value : tensor<f32>
  %exp = stablehlo.exponential %x : tensor<f32>
  %log = stablehlo.log %exp : tensor<f32>
  check.expect_eq_const %log, dense<0x7F800000> : tensor<f32>
  func.return
}
func.func @overflow_stays_vector() {
  %x_value = stablehlo.constant dense<89.0> : tensor<67xf32>
  %x = stablehlo.optimization_barrier %x_value : tensor<67xf32>
  %exp = stablehlo.exponential %x : tensor<67xf32>
  %log = stablehlo.log %exp : tensor<67xf32>
  check.expect_eq_const %log, dense<0x7F800000> : tensor<67xf32>
  func.return
}

// -----

// NaN survives a reduction.
func.func @reduce_max() {
  %x_value = stablehlo.constant dense<[0x7FC00000, 1.0]> : tensor<2xf32>
  %x = stablehlo.optimization_barrier %x_value : tensor<2xf32>
  %initial = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %folded = stablehlo.reduce(%x init: %initial) applies stablehlo.maximum across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  check.expect_eq_const %folded, dense<0x7FC00000> : tensor<f32>
  func.return
}

// -----

// A long sum does not drift. One running sum gives 100958.
func.func @long_sum() {
  %x_value = stablehlo.constant dense<0.1> : tensor<1000000xf32>
  %x = stablehlo.optimization_barrier %x_value : tensor<1000000xf32>
  %initial = stablehlo.constant dense<0.0> : tensor<f32>
  %folded = stablehlo.reduce(%x init: %initial) applies stablehlo.add across dimensions = [0] : (tensor<1000000xf32>, tensor<f32>) -> tensor<f32>
  check.expect_almost_eq_const %folded, dense<100000.0> : tensor<f32> {tolerance = 0.5 : f64}
  func.return
}
