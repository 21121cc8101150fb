// One result of a case is its operand in every branch, so another result must not overwrite that operand.
func.func @case_passes_and_replaces_one_operand() {
  %index_value = stablehlo.constant dense<1> : tensor<i32>
  %index = stablehlo.optimization_barrier %index_value : tensor<i32>
  %x_value = stablehlo.iota dim = 0 : tensor<500xi32>
  %x = stablehlo.optimization_barrier %x_value : tensor<500xi32>
  %square = stablehlo.multiply %x, %x : tensor<500xi32>
  %row = stablehlo.reshape %square : (tensor<500xi32>) -> tensor<1x500xi32>
  %results:2 = "stablehlo.case"(%index) ({
    stablehlo.return %row, %row : tensor<1x500xi32>, tensor<1x500xi32>
  }, {
    %negated = stablehlo.negate %row : tensor<1x500xi32>
    stablehlo.return %row, %negated : tensor<1x500xi32>, tensor<1x500xi32>
  }) : (tensor<i32>) -> (tensor<1x500xi32>, tensor<1x500xi32>)
  %sum = stablehlo.add %results#0, %results#1 : tensor<1x500xi32>
  check.expect_eq_const %sum, dense<0> : tensor<1x500xi32>
  func.return
}
