// Whole windows apply one after another, also where a window's axis comes first in the updates.
func.func @overlapping_windows_in_scalar_code() {
  %zeros = stablehlo.constant dense<0> : tensor<4xi32>
  %starts = stablehlo.constant dense<[0, 1, 3]> : tensor<3xi32>
  %updates = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %result = "stablehlo.scatter"(%zeros, %starts, %updates) ({
    ^bb0(%old: tensor<i32>, %new: tensor<i32>):
      stablehlo.return %new : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<4xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<4xi32>
  check.expect_eq_const %result, dense<[1, 2, 5, 0]> : tensor<4xi32>
  func.return
}
func.func @overlapping_windows_in_loops() {
  %zeros = stablehlo.constant dense<0> : tensor<400xi32>
  %starts = stablehlo.constant dense<[0, 1, 399]> : tensor<3xi32>
  %updates = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %result = "stablehlo.scatter"(%zeros, %starts, %updates) ({
    ^bb0(%old: tensor<i32>, %new: tensor<i32>):
      stablehlo.return %new : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<400xi32>, tensor<3xi32>, tensor<2x3xi32>) -> tensor<400xi32>
  %head = stablehlo.slice %result [0:4] : (tensor<400xi32>) -> tensor<4xi32>
  check.expect_eq_const %head, dense<[1, 2, 5, 0]> : tensor<4xi32>
  func.return
}
