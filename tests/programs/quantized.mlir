// Ties go to the even step, and values beyond a narrowed range stop at its limits.
func.func @rounding_and_range() {
  %x = stablehlo.constant dense<[0.25, 0.75, -1.25, 100.0, -100.0]> : tensor<5xf32>
  %q = stablehlo.uniform_quantize %x : (tensor<5xf32>) -> tensor<5x!quant.uniform<i8<-127:127>:f32, 0.5:2>>
  %stored = stablehlo.bitcast_convert %q : (tensor<5x!quant.uniform<i8<-127:127>:f32, 0.5:2>>) -> tensor<5xi8>
  check.expect_eq_const %stored, dense<[2, 4, 0, 127, -127]> : tensor<5xi8>
  func.return
}
// The scales move with their axis.
func.func @transposing_by_axis() {
  %q = stablehlo.constant() {value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>}
    : () -> tensor<2x2x!quant.uniform<i8:f32:0, {1.0:0, 10.0:1}>>
  %t = stablehlo.transpose %q, dims = [1, 0]
    : (tensor<2x2x!quant.uniform<i8:f32:0, {1.0:0, 10.0:1}>>) -> tensor<2x2x!quant.uniform<i8:f32:1, {1.0:0, 10.0:1}>>
  %x = stablehlo.uniform_dequantize %t : (tensor<2x2x!quant.uniform<i8:f32:1, {1.0:0, 10.0:1}>>) -> tensor<2x2xf32>
  check.expect_eq_const %x, dense<[[1.0, 20.0], [2.0, 30.0]]> : tensor<2x2xf32>
  func.return
}
// Only the weights are quantized, and their scales differ within each sum.
func.func @floats_times_quantized_weights() {
  %x = stablehlo.constant dense<[[1.0, 0.5]]> : tensor<1x2xf32>
  %w = stablehlo.constant() {value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi4>}
    : () -> tensor<2x2x!quant.uniform<i4:f32:0, {1.0, 4.0}>>
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<1x2xf32>, tensor<2x2x!quant.uniform<i4:f32:0, {1.0, 4.0}>>) -> tensor<1x2xf32>
  check.expect_eq_const %y, dense<[[7.0, 10.0]]> : tensor<1x2xf32>
  func.return
}
// The body sums in a wider type, with another zero point.
func.func @reduction_in_a_wider_type() {
  %x = stablehlo.constant dense<[100.0, 110.0, 120.0]> : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %q = stablehlo.uniform_quantize %x : (tensor<3xf32>) -> tensor<3x!quant.uniform<u8:f32, 0.5:10>>
  %start = stablehlo.uniform_quantize %zero : (tensor<f32>) -> tensor<!quant.uniform<u8:f32, 0.5:10>>
  %sum = "stablehlo.reduce"(%q, %start) ({
    ^bb0(%a: tensor<!quant.uniform<i32:f32, 0.5>>, %b: tensor<!quant.uniform<i32:f32, 0.5>>):
      %c = stablehlo.add %a, %b : tensor<!quant.uniform<i32:f32, 0.5>>
      stablehlo.return %c : tensor<!quant.uniform<i32:f32, 0.5>>
  }) {dimensions = array<i64: 0>}
    : (tensor<3x!quant.uniform<u8:f32, 0.5:10>>, tensor<!quant.uniform<u8:f32, 0.5:10>>) -> tensor<!quant.uniform<i32:f32, 0.5>>
  %y = stablehlo.uniform_dequantize %sum : (tensor<!quant.uniform<i32:f32, 0.5>>) -> tensor<f32>
  check.expect_eq_const %y, dense<330.0> : tensor<f32>
  func.return
}
