//! The text form: what generated programs do not cover of the round trip, and the parser's errors.

use pjrt_cpu_ir::{Builder, Computation, ElementType, ErrorKind, Literal, Op, Shape};

/// Operations that the generator of random programs leaves out.
const RARE_OPERATIONS: &str = r#"^0 {
  %0 = f32[4] parameter() 0
  %1 = f32[] constant() [-0.0]
  %2 = f32[3] rng(%1, %1) NORMAL
  %3 = token[] after_all()
  %4 = f32[4], token[] custom_call(%0, %3) target="caf\xc3\xa9 // \"x\"" api_version=4 attributes=["a": s32[] [-1], "b": array f64[2] [0.1, inf], "c": ["d": "\n\xff\\"]] opaque="\x00" has_side_effect=true operand_layouts=[[0], []] result_layouts=[[0], []] aliases=[0: 0] partition=1
  %5 = custom_call(%4#1) target="log" ^1
  %6 = u32[] partition_id()
  %7 = f32[4] all_to_all(%0) split=0 concat=0 groups=[[0, 1], [2, 3]] mode=flattened_ids
  %8 = f32[4] collective_broadcast(%7) groups=[[1, 0]] mode=cross_partition
  %9 = f32[4] manual_computation(%8, %1) operands=[tiles=[2] partitions=[1, 0] terms=1, replicated] results=[tiles=[2] partitions=[1, 0] terms=1] ^2
  return %9, %4#1
}
^1 {
  return
}
^2 {
  %0 = f32[2] parameter() 0
  %1 = f32[] parameter() 1
  %2 = f32[2] zeta(%0, %0)
  return %2
}
"#;

fn constant(literal: Literal) -> Computation {
    let mut builder = Builder::new();
    let value = builder.push(Op::Constant(literal.clone()), &[], literal.shape().clone());
    builder.finish(&[value]).unwrap()
}

fn error_of(text: &str) -> String {
    text.parse::<Computation>().expect_err(text).to_string()
}

#[test]
fn rare_operations_print_as_they_were_written() {
    assert_eq!(RARE_OPERATIONS.parse::<Computation>().unwrap().to_string(), RARE_OPERATIONS);
}

#[test]
fn constants_of_every_type_keep_every_bit() {
    for &element in ElementType::ALL.iter().filter(|&&element| element != ElementType::Token) {
        // Every pattern of the top twelve bits, and so every exponent, over zeros and over a scrambled mantissa.
        let low_bits = (8 * element.size()).saturating_sub(12);
        let bits = |at: usize| {
            let scrambled =
                (at as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835) & ((1 << low_bits) - 1);
            (at as u128 / 2) << low_bits | if at.is_multiple_of(2) { 0 } else { scrambled }
        };
        let computation = constant(Literal::from_bits_fn(Shape::new(element, &[2, 4096]), bits));
        assert!(computation.to_string().parse::<Computation>().unwrap() == computation, "{element}");
    }
}

#[test]
fn only_an_element_that_decimal_would_change_is_hexadecimal() {
    let bits = [0x3dcc_cccd, 0xff80_0000, 0x7fc0_0000, 0x7fc0_07a2, 1];
    let text = constant(Literal::from_bits_fn(Shape::new(ElementType::F32, &[5]), |at| bits[at])).to_string();
    assert!(text.contains("[0.1, -inf, nan, 0x7fc007a2, 1e-45]"), "{text}");
}

#[test]
fn an_abbreviated_constant_is_short_and_refused() {
    let text = constant(Literal::from_bits_fn(Shape::new(ElementType::U8, &[999]), |_| 7)).abbreviated().to_string();
    assert!(text.len() < 120, "{text}");
    assert_eq!(error_of(&text), "line 2: the constant is abbreviated");
}

#[test]
fn names_comments_and_the_order_of_regions_are_free() {
    let named = "// A comment.\n^main {\n%x = s8[] parameter() 0\n\n%y = s8[] call(%x) ^outer // Another.\nreturn %y\n}
        ^inner {\n%x = s8[] parameter() 0\nreturn %x\n}
        ^outer {\n%x = s8[] parameter() 0\n%y = s8[] call(%x) ^inner\nreturn %y\n}";
    assert_eq!(named.parse::<Computation>().unwrap().depth(), 2);
}

#[test]
fn an_error_has_a_line_and_a_cause() {
    for (line, cause) in [
        ("%y = f32[2] negate(%z)", "%z is not defined"),
        ("%y = f32[2] negate(%x#1)", "%x has no result 1"),
        ("%x = f32[2] negate(%x)", "%x is defined twice"),
        ("%y = f33[2] negate(%x)", "expected an element type, found `f33`"),
        ("%y = f32[2] negative(%x)", "there is no operation `negative`"),
        ("%y = f32[2] negate(%x) 3", "expected the end of the line, found `3`"),
        ("%y = f32[2] add(%x %x)", "expected `,` or `)`, found `%`"),
        ("%y = f32[3] negate(%x)", "negate: gives [f32[2]] for [f32[2]], but is declared to give [f32[3]]"),
        ("%y = f32[2] parameter() 2", "the next parameter is number 1, not 2"),
        ("%y = u8[2] constant() [1]", "u8[2] has 2 elements, not 1"),
        ("%y = u8[] constant() [256]", "expected an element of u8, found `256`"),
        ("%y = f32[2] pad(%x, %x) [{lo=1}]", "`lo` is not one of the attributes low, high, interior"),
        ("%y = f32[2] cholesky(%x)", "expected `lower=`, found the end of the line"),
        ("%y = custom_call() target=\"a", "a string is not closed"),
        ("%y = custom_call() target=\"\\q\"", "a string has an unknown escape"),
        ("%y = f32[2] call(%x) ^other", "^other is not defined"),
        ("%y = f32[2] call(%x) ^main", "^main contains itself"),
        ("}", "expected an instruction or `return`, found `}`"),
    ] {
        let text = format!("^main {{\n%x = f32[2] parameter() 0\n{line}\nreturn %x\n}}");
        assert_eq!(error_of(&text), format!("line 3: {cause}"));
    }
    assert_eq!(error_of(""), "line 1: expected a region, found the end of the text");
    assert_eq!(error_of("\n^a {\nreturn"), "line 2: ^a is not closed");
    assert_eq!(error_of("^a {\nreturn\n}\n^a {"), "line 4: ^a is defined twice");
    assert_eq!(error_of("^a {\nreturn\n}\n^b {\nreturn\n}"), "line 4: ^b is never used");
}

#[test]
fn nesting_is_bounded() {
    let lists = format!("^0 {{\n%0 = custom_call() attributes={}", "[\"a\": ".repeat(100_000));
    assert_eq!(error_of(&lists), "line 2: lists nest more than 128 deep");

    let calls: String = (0..20_000).map(|n| format!("^{n} {{\n%0 = call() ^{}\nreturn\n}}\n", n + 1)).collect();
    let error = format!("{calls}^20000 {{\nreturn\n}}").parse::<Computation>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ResourceExhausted, "{error}");
}

#[test]
fn a_text_with_any_character_missing_parses_or_names_a_line() {
    for at in 0..RARE_OPERATIONS.len() {
        match format!("{}{}", &RARE_OPERATIONS[..at], &RARE_OPERATIONS[at + 1..]).parse::<Computation>() {
            Ok(computation) => pjrt_cpu_ir::verify(&computation).unwrap(),
            Err(error) => assert!(error.message().starts_with("line "), "{error}"),
        }
    }
}
