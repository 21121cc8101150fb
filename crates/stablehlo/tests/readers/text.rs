use pjrt_cpu_ir::Donation;
use pjrt_cpu_stablehlo::read_text;

use crate::{OPERATIONS, function, run, value_of};

#[test]
fn operations_get_their_attributes() {
    let module = read_text(OPERATIONS).unwrap();
    assert_eq!((&module.name[..], module.parameters[0].donation), ("operations", Donation::Result(0)));
    let results: Vec<_> = run(&module).iter().map(|result| format!("{result:?}")).collect();
    assert_eq!(
        results[..4],
        ["[1.5, 1.0, 0.5, 3.0, 2.5, 2.0]", "[6.0, 15.0]", "[14.0, 32.0, 32.0, 77.0]", "[0, 2, 4, 6]"]
    );
    assert!(results[4].starts_with("[(6.0, 0.0), (-2.0, -2.0)"), "{}", results[4]);
    assert_eq!(results[5..], ["[10.0, 32.0]", "[1, 0, 1]"]);
}

#[test]
fn line_ends_marks_tabs_and_comments_change_nothing() {
    let clean = read_text(OPERATIONS).unwrap();
    for variant in [
        OPERATIONS.replace('\n', "\r\n"),
        OPERATIONS.replace('\n', "\r"),
        format!("\u{feff}{OPERATIONS}"),
        OPERATIONS.replace(' ', "\t"),
        OPERATIONS.replace('\n', " // } \" %é\n\n"),
        OPERATIONS.trim_end().to_owned(),
    ] {
        assert_eq!(read_text(&variant).unwrap(), clean);
    }
}

#[test]
fn constants_have_many_spellings() {
    for (elements, tensor, expected) in [
        ("[1, -2]", "tensor<2xi4>", "[1, -2]"),
        ("255", "tensor<i8>", "[-1]"),
        ("18446744073709551615", "tensor<ui64>", "[18446744073709551615]"),
        ("[0xFF800000, 1.5e+00]", "tensor<2xf32>", "[-inf, 1.5]"),
        ("\"0x0000803F00000040\"", "tensor<2xf32>", "[1.0, 2.0]"),
        ("\"0x05\"", "tensor<3xi1>", "[1, 0, 1]"),
        ("(1.0, -2.0)", "tensor<2xcomplex<f64>>", "[(1.0, -2.0), (1.0, -2.0)]"),
        ("3.0", "tensor<f8E4M3FN>", "[3.0]"),
        ("", "tensor<2x0xf32>", "[]"),
    ] {
        assert_eq!(value_of(&format!("%y = stablehlo.constant dense<{elements}> : {tensor}"), tensor), expected);
    }
}

#[test]
fn generic_and_pretty_syntax_agree() {
    let read = |body| read_text(&function(body, "tensor<2xf32>")).unwrap();
    let generic = r#"%y = "stablehlo.slice"(%x) {start_indices = dense<1> : tensor<1xi64>, limit_indices = array<i64: 4>,
        strides = array<i64: 2>} : (tensor<4xf32>) -> (tensor<2xf32>) loc("f.py":1:2)"#;
    assert_eq!(read(generic), read("%y = stablehlo.slice %x [1:4:2] : (tensor<4xf32>) -> tensor<2xf32>"));
}

#[test]
fn tuples_are_flattened() {
    let body = "%i = stablehlo.iota dim = 0 : tensor<2xi32>
        %inner = stablehlo.tuple %x, %i : tuple<tensor<4xf32>, tensor<2xi32>>
        %y = stablehlo.get_tuple_element %inner[1] : (tuple<tensor<4xf32>, tensor<2xi32>>) -> tensor<2xi32>";
    assert_eq!(value_of(body, "tensor<2xi32>"), "[0, 1]");
}

#[test]
fn dynamic_sizes_may_be_computed_from_constants() {
    let body = "%one = stablehlo.constant dense<1> : tensor<1xi32>
        %three = stablehlo.constant dense<3> : tensor<1xi32>
        %two = stablehlo.add %one, %one : tensor<1xi32>
        %y = stablehlo.real_dynamic_slice %x, %one, %three, %two
            : (tensor<4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1xf32>";
    assert_eq!(value_of(body, "tensor<1xf32>"), "[2.0]");
}
