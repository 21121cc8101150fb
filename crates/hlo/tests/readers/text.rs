use pjrt_cpu_hlo::read_text;
use pjrt_cpu_ir::ErrorKind::{InvalidArgument, ResourceExhausted, Unimplemented};
use pjrt_cpu_ir::{Attribute, Dims, ElementType, Literal, Module, Op, Result};

use crate::{OPERATIONS, assert_is_operations, run};

/// A module of `x = f32[2,3]`, with these instructions from line 3 on.
fn entry(instructions: &str) -> Result<Module> {
    read_text(&format!("ENTRY main {{\nx = f32[2,3] parameter(0)\n{instructions}\n}}"))
}

#[test]
fn instructions_get_their_attributes() {
    assert_is_operations(&read_text(OPERATIONS).unwrap());
}

#[test]
fn line_ends_marks_tabs_comments_and_stack_frames_change_nothing() {
    let frames = "FileNames\n1 \"a.py\"\n\nFileLocations\n1 {file_name_id=1 line=3}\n\nsum {";
    for variant in [
        OPERATIONS.replace('\n', "\r\n"),
        format!("\u{feff}{OPERATIONS}"),
        OPERATIONS.replace(' ', "\t"),
        OPERATIONS.replace('\n', " /* { */ // } \" é\n\n"),
        OPERATIONS.replace("sum {", frames),
    ] {
        assert_is_operations(&read_text(&variant).unwrap());
    }
}

#[test]
fn a_bitcast_follows_both_layouts_and_types() {
    let value = |instructions| run(&entry(instructions).unwrap()).remove(0);
    assert_eq!(value("y = f32[3,2]{0,1} bitcast(x)"), "[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]");
    assert_eq!(value("y = f32[2,1,3]{0,2,1} bitcast(x)"), "[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]");
    assert_eq!(value("c = u16[4] constant({1, 0, 2, 1})\ny = u32[2] bitcast(c)"), "[1, 65538]");
    assert_eq!(value("c = f32[2] constant({-nan(0x5), nan})\ny = u32[2] bitcast(c)"), "[4286578693, 2143289344]");
}

#[test]
fn a_custom_call_keeps_its_layouts_aliases_and_attributes() {
    let call = r#"y = (s32[], f32[2,3]{0,1}) custom-call(x), custom_call_target="f", operand_layout_constraints={f32[2,3]{0,1}},
        output_to_operand_aliasing={{1}: (0, {})}, api_version=API_VERSION_TYPED_FFI, backend_config={uplo = 76 : ui8}"#;
    let module = entry(call).unwrap();
    let Op::CustomCall(call) = &module.entry.instructions()[1].op else { panic!("{:?}", module.entry) };
    let by_columns = Dims::from_slice(&[0, 1]);
    assert_eq!(
        (&call.operand_layouts[0], &call.result_layouts[1], &call.aliases[..]),
        (&by_columns, &by_columns, &[(0, 1)][..])
    );
    assert_eq!(call.attribute("uplo"), Some(&Attribute::Scalar(Literal::scalar(ElementType::U8, 76))));
}

#[test]
fn an_error_shows_its_line_and_a_caret() {
    let expected = "add: line 3, column 21: z is not defined\n  y = f32[2,3] add(x, z)\n                      ^";
    assert_eq!(entry("y = f32[2,3] add(x, z)").unwrap_err().message(), expected);
    let expected = "hlo.not at line 3, column 1: is not defined for f32\n  y = f32[2,3] not(x)\n  ^";
    assert_eq!(entry("y = f32[2,3] not(x)").unwrap_err().message(), expected);
}

#[test]
fn an_error_gives_its_reason() {
    for (instruction, kind, reason) in [
        ("y = f32[2,3] reverse(x), dimensons={0}", Unimplemented, "the attribute `dimensons` is unknown"),
        ("y = f32[100] constant({...})", InvalidArgument, "--xla_dump_large_constants"),
        ("y = f32[<=2,3] bitcast(x)", Unimplemented, "dynamic dimensions"),
        ("y = f32[6]{0:T(8)} bitcast(x)", Unimplemented, "tiled layouts"),
        ("y = f32[3,2]{1,1} bitcast(x)", InvalidArgument, "[1, 1] is not a layout of f32[3,2]"),
        ("y = f32[7] bitcast(x)", InvalidArgument, "differ in their number of elements"),
        ("y = f32[2,3] call(x), to_apply=main", InvalidArgument, "no computation main"),
        ("x = f32[2,3] negate(x)", InvalidArgument, "x is defined twice"),
        ("y = token[] outfeed(x), outfeed_shape=f32[2,3]{1,0}", InvalidArgument, "takes a token last"),
        (&format!("y = {}", "(".repeat(100_000)), ResourceExhausted, "nesting"),
    ] {
        let error = entry(instruction).unwrap_err();
        assert!(
            error.kind() == kind && error.message().contains(reason) && error.message().contains("line 3"),
            "{error}"
        );
    }
}

#[test]
fn a_module_that_was_compiled_for_several_partitions_is_that_of_one() {
    let text = OPERATIONS.replace("HloModule operations", "HloModule operations, is_scheduled=true, num_partitions=4");
    assert!(read_text(&text).unwrap().is_partitioned && !read_text(OPERATIONS).unwrap().is_partitioned);
}

#[test]
fn an_asynchronous_pair_is_its_operation() {
    let pairs = "c = s8[2] constant({1, 2})
        a = (s8[2], s8[2], u32[]) copy-start(c)
        b = s8[2] copy-done(a)
        d = ((s8[2]), s8[2], s32[]) negate-start(b)
        e = ((s8[2]), s8[2], s32[]) negate-update(d)
        y = s8[2] negate-done(e)";
    assert_eq!(run(&entry(pairs).unwrap()), ["[-1, -2]"]);
}

#[test]
fn an_operand_may_be_an_element_of_a_tuple() {
    let module = entry("c = (s8[], (s8[], s8[])) constant((1, (2, 4)))\ny = s8[] subtract(%c#0, c#1#1)").unwrap();
    assert_eq!(run(&module), ["[-3]"]);
    assert!(entry("y = f32[] negate(x#0)").is_err_and(|error| error.message().contains("has no element 0")));
}
