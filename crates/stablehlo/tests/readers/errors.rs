use pjrt_cpu_ir::ErrorKind::{InvalidArgument, Unimplemented};
use pjrt_cpu_stablehlo::read_text;

use crate::{OPERATIONS, error_of};

#[test]
fn a_parse_error_shows_its_line_and_a_caret() {
    let expected = "stablehlo.add: line 2, column 25: %z is not defined
   %y = stablehlo.add %x, %z : tensor<4xf32>
                          ^";
    assert_eq!(error_of("\t%y = stablehlo.add %x, %z : tensor<4xf32>\r").message(), expected);
}

#[test]
fn an_error_names_the_operation_the_place_and_the_reason() {
    for (operation, rest, kind, reason) in [
        ("stablehlo.frobnicate", "%x : tensor<4xf32>", Unimplemented, "the operation is unknown"),
        ("stablehlo.not", "%x : tensor<4xf32>", InvalidArgument, "is not defined for f32"),
        ("stablehlo.add", "%x : tensor<4xf32>", InvalidArgument, "takes 2 operands, but has 1"),
        ("stablehlo.reverse", "%x, dims = [1] : tensor<4xf32>", InvalidArgument, "must be below the rank, 1"),
        ("stablehlo.iota", ": tensor<4xf32>", InvalidArgument, "attribute `iota_dimension` is missing"),
        ("stablehlo.infeed", "%x : tensor<4xf32>", InvalidArgument, "takes a token last"),
        ("func.call", "@main(%x) : (tensor<4xf32>) -> tensor<4xf32>", Unimplemented, "recursion is not supported"),
        ("func.call", "@absent(%x) : (tensor<4xf32>) -> tensor<4xf32>", InvalidArgument, "no func named @absent"),
    ] {
        let error = error_of(&format!("%y = {operation} {rest}"));
        assert!(error.message().starts_with(&format!("{operation} at line 2, column 6: ")), "{error}");
        assert!(error.kind() == kind && error.message().contains(reason) && error.message().ends_with('^'), "{error}");
    }
}

#[test]
fn types_that_the_ir_lacks_are_unimplemented() {
    for (tensor, reason) in
        [("tensor<*xf32>", "unknown rank"), ("tensor<4x!quant.uniform<i8:f32:{0:2}, {1.0, 2.0}>>", "by blocks")]
    {
        let error = error_of(&format!(
            "%z = stablehlo.convert %x : (tensor<4xf32>) -> {tensor}\n%y = stablehlo.abs %x : tensor<4xf32>"
        ));
        assert!(error.kind() == Unimplemented && error.message().contains(reason), "{error}");
    }
}

#[test]
fn a_quantized_type_must_make_sense() {
    for (parameters, reason) in [
        ("i8:f32, 0.0", "must be positive"),
        ("u8:f32, 1.0:-1", "no value of u8"),
        ("i8<5:4>:f32, 1.0", "is empty"),
        ("i8:f32:0, {1.0, 2.0}", "2 scales do not fit axis 0"),
        ("i8:i32, 1.0", "cannot quantize"),
    ] {
        let error = error_of(&format!(
            "%y = stablehlo.uniform_quantize %x : (tensor<4xf32>) -> tensor<4x!quant.uniform<{parameters}>>"
        ));
        assert!(error.kind() == InvalidArgument && error.message().contains(reason), "{error}");
    }
}

#[test]
fn a_constant_must_fit_its_type() {
    for (constant, reason) in [
        ("dense<[1.0, 2.0]> : tensor<4xf32>", "expected `,` in dimension 0 of f32[4]"),
        ("dense<256> : tensor<i8>", "`256` is not a value of s8"),
        ("dense<\"0x0000\"> : tensor<4xf32>", "takes 16 bytes, but 2 are given"),
    ] {
        let error = error_of(&format!("%y = stablehlo.constant {constant}"));
        assert!(error.message().contains(reason), "{error}");
    }
}

#[test]
fn every_truncation_is_refused() {
    for end in 0..OPERATIONS.trim_end().len() {
        assert!(read_text(&OPERATIONS[..end]).is_err(), "{end}");
    }
}

#[test]
fn resources_inside_an_operation_are_refused() {
    assert!(error_of("%y = stablehlo.abs %x {-# : tensor<4xf32>").message().contains("expected `:`"));
}
