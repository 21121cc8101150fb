//! The math functions keep their stated bounds, and give the same bits on every back end.

use fastrand::Rng;
use pjrt_cpu_kernel_ir::{Builder, Memory, Value, math};

use super::{Backend, apply, elementwise};
use crate::Code;

type Emitter = fn(&mut Builder, Value, Value) -> Value;

struct Function {
    name: &'static str,
    emit: Emitter,
    reference: fn(f64, f64) -> f64,
    is_unary: bool,
    /// In ULPs, for `F32` and `F64`.
    bounds: [f64; 2],
}

/// The reference for `F64` is itself an `f64`, which may be off by so many ULPs.
const REFERENCE_ERROR: f64 = 1.0;

macro_rules! functions {
    ($($name:ident($x:ident $(, $y:ident)?) = $reference:expr, $bounds:expr;)*) => {$(
        #[test]
        fn $name() {
            check(&Function {
                name: stringify!($name),
                emit: |b, $x, _second| { $(let $y = _second;)? math::$name(b, $x $(, $y)?) },
                reference: |$x, _second| { $(let $y = _second;)? $reference },
                is_unary: stringify!($($y)?).is_empty(),
                bounds: $bounds,
            });
        }
    )*};
}

functions! {
    exp(x) = x.exp(), [1.5, 1.5];
    exp2(x) = x.exp2(), [1.5, 1.5];
    expm1(x) = x.exp_m1(), [2.5, 2.5];
    log(x) = x.ln(), [1.5, 1.5];
    log2(x) = libm::log2(x), [2.5, 2.5];
    log1p(x) = x.ln_1p(), [2.0, 2.0];
    logistic(x) = x.min(0.0).exp() / (1.0 + (-x.abs()).exp()), [3.0, 3.0];
    tanh(x) = x.tanh(), [5.5, 3.0];
    sin(x) = x.sin(), [1.0, 2.5];
    cos(x) = x.cos(), [1.0, 2.5];
    tan(x) = x.tan(), [4.0, 4.0];
    erf(x) = libm::erf(x), [6.0, 2.0];
    lgamma(x) = libm::lgamma(x), [7.0, 7.0];
    rsqrt(x) = 1.0 / x.sqrt(), [1.5, 1.5];
    cbrt(x) = libm::cbrt(x), [1.0, 1.0];
    pow(x, y) = x.powf(y), [1.5, 1.5];
    atan2(y, x) = y.atan2(x), [2.5, 2.5];
    remainder(x, y) = x % y, [0.0, 0.0];
}

fn narrow(memory: Memory, x: f64) -> f64 {
    if memory == Memory::F32 { f64::from(x as f32) } else { x }
}

fn evaluate(code: &Code, memory: Memory, points: &[[f64; 2]]) -> Vec<f64> {
    let [x, y] = [0, 1].map(|at| points.iter().map(move |point| point[at]));
    if memory == Memory::F64 {
        return apply(code, 0, &x.collect::<Vec<_>>(), &y.collect::<Vec<_>>());
    }
    let [x, y] = [x, y].map(|numbers| numbers.map(|number| number as f32).collect::<Vec<_>>());
    apply(code, 0, &x, &y).into_iter().map(f64::from).collect()
}

/// Special numbers in all pairs, and samples of every size.
fn samples(memory: Memory) -> Vec<[f64; 2]> {
    let (tiny, huge) = if memory == Memory::F32 { (1e-45, f32::MAX.into()) } else { (5e-324, f64::MAX) };
    let special =
        [0.0, tiny, tiny * 1e5, 0.5, 1.0, 2.0, 3.0, 8.0, 1e10, huge.ln(), huge / 3.0, huge, f64::INFINITY, f64::NAN];
    let special: Vec<_> = special.into_iter().flat_map(|x| [x, -x]).collect();
    let mut rng = Rng::with_seed(0);
    let mut sample = || {
        let magnitude = match rng.u8(..8) {
            0 => tiny.powf(rng.f64()),
            1 => huge.powf(rng.f64()),
            2 => -1.01 * tiny.ln() * rng.f64(),
            3 => std::f64::consts::FRAC_PI_2 * 4e12_f64.powf(rng.f64()).round(),
            4 => 1.0 + (rng.f64() - 0.5) * 1e-9_f64.powf(rng.f64()),
            5 => 10.0 * rng.f64(),
            _ => 2.0 * rng.f64(),
        };
        if rng.u8(..3) == 0 { -magnitude } else { magnitude }
    };
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y]));
    pairs.chain((0..40_000).map(|_| [sample(), sample()])).map(|point| point.map(|x| narrow(memory, x))).collect()
}

/// The distance in units of the last place of `scale`. NaN and the sign must be right.
fn ulps(memory: Memory, actual: f64, exact: f64, scale: f64) -> f64 {
    if actual.is_nan() || exact.is_nan() {
        return if actual.is_nan() == exact.is_nan() { 0.0 } else { f64::INFINITY };
    } else if actual.is_sign_negative() != exact.is_sign_negative() && scale == exact {
        return f64::INFINITY;
    } else if actual.is_infinite() || exact.is_infinite() {
        return if actual == narrow(memory, exact) { 0.0 } else { f64::INFINITY };
    }
    let (smallest, epsilon) = if memory == Memory::F32 {
        (f32::MIN_POSITIVE.into(), f32::EPSILON.into())
    } else {
        (f64::MIN_POSITIVE, f64::EPSILON)
    };
    let binade = f64::from_bits(scale.abs().max(smallest).to_bits() & f64::INFINITY.to_bits());
    (actual - exact).abs() / (binade * epsilon)
}

/// Checks results against the bound, and returns the largest error.
fn check_bound(function: &Function, memory: Memory, points: &[[f64; 2]], results: &[f64]) -> f64 {
    let errors = points.iter().zip(results).map(|(&[x, y], &actual)| {
        let exact = (function.reference)(x, y);
        let scale = if function.name == "lgamma" && x < 0.0 { exact.abs().max(1.0) } else { exact };
        (ulps(memory, actual, exact, scale), x, y, actual, exact)
    });
    let (error, x, y, actual, exact) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let bound = match function.bounds {
        [single, _] if memory == Memory::F32 => single,
        [_, 0.0] => 0.0,
        [_, double] => double + REFERENCE_ERROR,
    };
    assert!(
        error <= bound,
        "{memory:?} {}({x:e}, {y:e}) is {actual:e} and not {exact:e}: {error:.2} ULPs",
        function.name
    );
    error
}

fn check(function: &Function) {
    for memory in [Memory::F64, Memory::F32] {
        let (kernel, points) = (elementwise(memory, function.emit), samples(memory));
        let codes: Vec<_> = Backend::available().into_iter().map(|backend| backend.compile(&kernel)).collect();
        let (fastest, others) = codes.split_last().unwrap();
        let results = evaluate(fastest, memory, &points);
        for code in others {
            for ((a, b), point) in evaluate(code, memory, &points).iter().zip(&results).zip(&points) {
                assert!(a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()), "{point:?} gives {a} and {b}");
            }
        }
        codes.iter().for_each(|code| check_payloads(function, memory, code));
        let mut error = check_bound(function, memory, &points, &results);
        if let (Memory::F32, true, Ok(step)) = (memory, function.is_unary, std::env::var("PJRT_RUST_CPU_TEST_F32_STEP"))
        {
            error = error.max(sweep(function, fastest, step.parse().unwrap()));
        }
        println!("{} {memory:?}: {error:.2} ULPs", function.name);
    }
}

/// A NaN operand that makes the result NaN must be its payload. R's `NA` is the first of these.
fn check_payloads(function: &Function, memory: Memory, code: &Code) {
    let payload = |x: f64| x.to_bits() & ((1 << 51) - 1);
    let nans = [0x7ff0_0000_0000_07a2, 0xfff8_00f4_4000_0000, 0x7fff_ffff_ffff_ffff].map(f64::from_bits);
    let others = [0.0, 0.5, 1.0, 3.0, 1e30, f64::INFINITY].into_iter().flat_map(|x| [x, -x]);
    for nan in nans.map(|nan| narrow(memory, nan)) {
        let mut points: Vec<_> = others.clone().map(|other| [nan, other]).collect();
        if !function.is_unary {
            points.extend(others.clone().map(|other| [other, nan]));
        }
        for (result, point) in evaluate(code, memory, &points).into_iter().zip(points) {
            let is_one = function.name == "pow" && (point[0] == 1.0 || point[1] == 0.0);
            let holds = if is_one { result == 1.0 } else { result.is_nan() && payload(result) == payload(nan) };
            assert!(holds, "{memory:?} {}{point:?} is {:#x}", function.name, result.to_bits());
        }
    }
}

/// Checks each `f32` whose bits are a multiple of `step`.
fn sweep(function: &Function, code: &Code, step: usize) -> f64 {
    let mut points = (0..=u32::MAX).step_by(step).map(|bits| [f32::from_bits(bits).into(), 0.0]);
    let chunks = std::iter::repeat_with(|| points.by_ref().take(1 << 14).collect::<Vec<_>>());
    let check = |chunk: Vec<_>| check_bound(function, Memory::F32, &chunk, &evaluate(code, Memory::F32, &chunk));
    chunks.take_while(|chunk| !chunk.is_empty()).map(check).fold(0.0, f64::max)
}

/// Checks that a function gives each `[x, y, result]` whose numbers the type can hold.
fn check_exact(emit: Emitter, cases: impl Iterator<Item = [f64; 3]>) {
    let cases: Vec<_> = cases.collect();
    for memory in [Memory::F32, Memory::F64] {
        let fits = |case: &&[f64; 3]| case.iter().all(|&x| x.is_finite() && narrow(memory, x) == x);
        let (points, expected): (Vec<_>, Vec<_>) =
            cases.iter().filter(fits).map(|&[x, y, result]| ([x, y], result)).unzip();
        let code = Backend::available().pop().unwrap().compile(&elementwise(memory, emit));
        for ((actual, expected), point) in evaluate(&code, memory, &points).into_iter().zip(expected).zip(points) {
            assert_eq!(actual, expected, "{memory:?} at {point:?}");
        }
    }
}

#[test]
fn powers_of_two_are_exact() {
    let powers = (-1074..1024).map(|n| (f64::from(n), libm::scalbn(1.0, n)));
    check_exact(|b, x, _| math::exp2(b, x), powers.clone().map(|(n, power)| [n, 0.0, power]));
    check_exact(|b, x, _| math::log2(b, x), powers.clone().map(|(n, power)| [power, 0.0, n]));
    check_exact(math::pow, powers.map(|(n, power)| [2.0, n, power]));
}

#[test]
fn powers_and_roots_of_integers_are_exact() {
    let powers = (-3000_i64..3000).flat_map(|base| {
        let power = move |n| base.checked_pow(n).filter(|power| power.unsigned_abs() < 1 << 53);
        (0..54).map_while(move |n| Some([base as f64, n.into(), power(n)? as f64]))
    });
    check_exact(math::pow, powers);
    check_exact(math::pow, (0..3000).map(f64::from).map(|root| [root * root, 0.5, root]));
    check_exact(|b, x, _| math::cbrt(b, x), (-3000..3000).map(f64::from).map(|root| [root * root * root, 0.0, root]));
}

#[test]
fn landmarks_are_exact() {
    let at = |emit, x, result| check_exact(emit, [[x, 0.0, result]].into_iter());
    at(|b, x, _| math::exp(b, x), 0.0, 1.0);
    at(|b, x, _| math::log(b, x), 1.0, 0.0);
    at(|b, x, _| math::cos(b, x), 0.0, 1.0);
    at(|b, x, _| math::logistic(b, x), 0.0, 0.5);
    at(|b, x, _| math::logistic(b, x), 100.0, 1.0);
    at(|b, x, _| math::tanh(b, x), -100.0, -1.0);
    at(|b, x, _| math::erf(b, x), 100.0, 1.0);
    at(|b, x, _| math::lgamma(b, x), 2.0, 0.0);
}
