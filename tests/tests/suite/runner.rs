//! The test machinery notices wrong answers.

use pjrt_cpu_ir::{BinaryOp, Builder, ElementType, Literal, Op, Shape, UnaryOp};
use pjrt_cpu_tests::backend::Backend;
use pjrt_cpu_tests::checks::{Strictness, run_text};
use pjrt_cpu_tests::oracle::Trace;
use pjrt_cpu_tests::{Case, random, shrink};

#[test]
fn each_kind_of_check_can_fail() {
    for check in [
        "check.expect_eq %a, %b : tensor<f32>",
        "check.expect_eq_const %a, dense<1.001> : tensor<f32>",
        "check.expect_almost_eq %a, %b : tensor<f32>",
        "check.expect_close %a, %b, max_ulp_difference = 3 : tensor<f32>, tensor<f32>",
        "stablehlo.custom_call @check.expect_close(%a, %b) {has_side_effect = true} : (tensor<f32>, tensor<f32>) -> ()",
    ] {
        let text = format!(
            "func.func @main() {{
               %a = stablehlo.constant dense<1.0> : tensor<f32>
               %b = stablehlo.constant dense<1.001> : tensor<f32>
               {check}
               func.return
             }}"
        );
        let failure = run_text(&text, Backend::without_folding(), Strictness::AsStated).unwrap_err();
        assert!(failure.to_string().contains("1 wrong in f32[]"), "{check}: {failure}");
    }
}

#[test]
fn the_oracle_allows_rounding_only_where_the_contract_does() {
    let mut builder = Builder::new();
    let x = builder.parameter(Shape::scalar(ElementType::F32));
    let rounded = builder.unary(UnaryOp::Exp, x);
    let exact = builder.unary(UnaryOp::Negate, rounded);
    let number = |value: f32| Literal::scalar(ElementType::F32, f64::from(value));
    let case = Case { computation: builder.finish(&[rounded, exact]).unwrap(), arguments: vec![number(0.0)] };
    let accepts = |results: [f32; 2]| Trace::judging(&case, &results.map(number)).is_ok();

    assert!(accepts([1.0, -1.0]));
    assert!(accepts([1f32.next_up(), -(1f32.next_up())]));
    assert!(!accepts([1f32.next_up(), -1.0]));
    assert!(!accepts([1.0001, -1.0001]));
    assert!(!accepts([f32::NAN, f32::NAN]));
}

#[test]
fn a_failure_shrinks_to_its_operation_and_becomes_a_test_file() {
    let subtracts =
        |case: &Case| case.computation.instructions().iter().any(|i| i.op == Op::Binary(BinaryOp::Subtract));
    let case = (0..).map(random::generate).find(|case| subtracts(case) && case.computation.instructions().len() > 20);
    let small = shrink::shrink(case.unwrap(), subtracts);
    assert_eq!(small.computation.instructions().len(), small.arguments.len() + 1);
    let file = shrink::test_file(&small).unwrap();
    assert_eq!(run_text(&file, Backend::without_folding(), Strictness::AsStated).unwrap(), 1);
}
