use pjrt_cpu_ir::{ErrorKind, Op};
use pjrt_cpu_stablehlo::read_text;

use crate::function;

fn assert_exhausted(program: &str, reason: &str) {
    let error = read_text(program).unwrap_err();
    assert!(error.kind() == ErrorKind::ResourceExhausted && error.message().contains(reason), "{error}");
}

#[test]
fn deep_nesting_is_refused() {
    for (start, opening) in
        [("", "module {"), ("#a = ", "["), ("#a = ", "{a = "), ("!a = ", "tuple<"), ("", "\"a.b\"() ({")]
    {
        assert_exhausted(&(start.to_owned() + &opening.repeat(100_000)), "nesting");
    }
}

#[test]
fn a_long_chain_of_calls_is_refused() {
    let link = |n: usize| format!("func.func private @f{n}() {{ call @f{}() : () -> () \n return }}\n", n + 1);
    let chain: String = (0..10_000).map(link).collect();
    assert_exhausted(
        &(chain + "func.func @main() { call @f0() : () -> () \n return }"),
        "nesting of regions and calls",
    );
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let doubled: String = (0..30).map(|n| format!("!t{} = tuple<!t{n}, !t{n}>\n", n + 1)).collect();
    assert_exhausted(&format!("!t0 = tensor<f32>\n{doubled}"), "the size of a tuple");
}

#[test]
fn rank_and_size_are_bounded() {
    assert_exhausted(&format!("!a = tensor<{}f32>", "1x".repeat(257)), "rank 257");
    assert_exhausted("!a = tensor<4294967296x4294967296xf32>", "2^56 bytes");
}

#[test]
fn a_huge_splat_stays_one_element() {
    let tensor = "tensor<1000000x1000000xf32>";
    let module = read_text(&function(&format!("%y = stablehlo.constant dense<1.0> : {tensor}"), tensor)).unwrap();
    let constants = module.entry.instructions().iter().map(|instruction| &instruction.op);
    let bytes = constants.map(|op| if let Op::Constant(literal) = op { literal.bytes().len() } else { 0 });
    assert_eq!(bytes.sum::<usize>(), 4);
}
