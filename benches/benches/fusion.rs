//! Generated loops beside hand-written ones of the same vector width, and the math functions. All on one thread.

use std::array::from_fn;
use std::hint::black_box;

use pjrt_cpu_benches::{Bench, median_seconds};
use pjrt_cpu_jit::Code;
use pjrt_cpu_kernel_ir::{Address, Builder, IndexOp, Kernel, Memory, Type, Unary, Value, math};
use pulp::{Simd, WithSimd};

/// Seven such arrays of `f32` fit the second-level cache.
const LENGTH: usize = 1 << 14;

/// What the formulas need, so that each is written once for the kernel IR and for intrinsics.
trait Arithmetic {
    type Lanes: Copy;
    fn number(&mut self, x: f32) -> Self::Lanes;
    fn add(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes;
    fn mul(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes;
    fn div(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes;
    fn sqrt(&mut self, a: Self::Lanes) -> Self::Lanes;
    fn tanh(&mut self, a: Self::Lanes) -> Self::Lanes;

    #[inline(always)]
    fn plus(&mut self, a: Self::Lanes, x: f32) -> Self::Lanes {
        let b = self.number(x);
        self.add(a, b)
    }

    #[inline(always)]
    fn times(&mut self, a: Self::Lanes, x: f32) -> Self::Lanes {
        let b = self.number(x);
        self.mul(a, b)
    }
}

impl Arithmetic for Builder {
    type Lanes = Value;
    fn number(&mut self, x: f32) -> Value {
        self.float(Type::F32, x.into())
    }
    fn add(&mut self, a: Value, b: Value) -> Value {
        Builder::add(self, a, b)
    }
    fn mul(&mut self, a: Value, b: Value) -> Value {
        Builder::mul(self, a, b)
    }
    fn div(&mut self, a: Value, b: Value) -> Value {
        Builder::div(self, a, b)
    }
    fn sqrt(&mut self, a: Value) -> Value {
        self.unary(Unary::Sqrt, a)
    }
    fn tanh(&mut self, a: Value) -> Value {
        math::tanh(self, a)
    }
}

/// `N` vectors side by side.
struct Intrinsics<S, const N: usize>(S);

macro_rules! each_vector {
    ($k:ident => $vector:expr; $like:expr) => {{
        let mut vectors = $like;
        for $k in 0..N {
            vectors[$k] = $vector;
        }
        vectors
    }};
}

impl<S: Simd, const N: usize> Intrinsics<S, N> {
    #[inline(always)]
    fn horner(&mut self, x: [S::f32s; N], highest_first: [f32; 5]) -> [S::f32s; N] {
        let mut sum = self.number(highest_first[0]);
        for &term in &highest_first[1..] {
            sum = each_vector!(k => self.0.mul_add_f32s(sum[k], x[k], self.0.splat_f32s(term)); x);
        }
        sum
    }
}

impl<S: Simd, const N: usize> Arithmetic for Intrinsics<S, N> {
    type Lanes = [S::f32s; N];
    #[inline(always)]
    fn number(&mut self, x: f32) -> Self::Lanes {
        [self.0.splat_f32s(x); N]
    }
    #[inline(always)]
    fn add(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes {
        each_vector!(k => self.0.add_f32s(a[k], b[k]); a)
    }
    #[inline(always)]
    fn mul(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes {
        each_vector!(k => self.0.mul_f32s(a[k], b[k]); a)
    }
    #[inline(always)]
    fn div(&mut self, a: Self::Lanes, b: Self::Lanes) -> Self::Lanes {
        each_vector!(k => self.0.div_f32s(a[k], b[k]); a)
    }
    #[inline(always)]
    fn sqrt(&mut self, a: Self::Lanes) -> Self::Lanes {
        each_vector!(k => self.0.sqrt_f32s(a[k]); a)
    }
    #[inline(always)]
    fn tanh(&mut self, a: Self::Lanes) -> Self::Lanes {
        let (low, high) = (self.0.splat_f32s(-8.06136), self.0.splat_f32s(8.06136));
        let x = each_vector!(k => self.0.min_f32s(high, self.0.max_f32s(low, a[k])); a);
        let square = self.mul(x, x);
        let numerator = self.horner(square, [1.3965247e-08, 2.1045043e-05, 0.0035219686, 0.13403223, 1.0]);
        let denominator = self.horner(square, [8.024904e-07, 0.00033288402, 0.025977287, 0.46736547, 1.0]);
        let numerator = self.mul(x, numerator);
        self.div(numerator, denominator)
    }
}

/// A function from `I` arrays to `O` arrays.
trait Formula<const I: usize, const O: usize> {
    const NAME: &str;
    fn apply<A: Arithmetic>(a: &mut A, inputs: [A::Lanes; I]) -> [A::Lanes; O];
}

struct Gelu;
impl Formula<1, 1> for Gelu {
    const NAME: &str = "gelu";
    #[inline(always)]
    fn apply<A: Arithmetic>(a: &mut A, [x]: [A::Lanes; 1]) -> [A::Lanes; 1] {
        let mut y = a.mul(x, x);
        y = a.mul(y, x);
        y = a.times(y, 0.044715);
        y = a.add(x, y);
        y = a.times(y, 0.7978846);
        y = a.tanh(y);
        y = a.plus(y, 1.0);
        y = a.times(y, 0.5);
        [a.mul(x, y)]
    }
}

struct Adam;
impl Formula<4, 3> for Adam {
    const NAME: &str = "adam";
    #[inline(always)]
    fn apply<A: Arithmetic>(a: &mut A, [p, g, m, v]: [A::Lanes; 4]) -> [A::Lanes; 3] {
        let (m, new_m, v, scaled) = (a.times(m, 0.9), a.times(g, 0.1), a.times(v, 0.999), a.times(g, 0.001));
        let new_v = a.mul(scaled, g);
        let (m, v) = (a.add(m, new_m), a.add(v, new_v));
        let (step, root) = (a.times(m, -1e-3), a.sqrt(v));
        let root = a.plus(root, 1e-8);
        let step = a.div(step, root);
        [a.add(p, step), m, v]
    }
}

struct Polynomial;
impl Formula<1, 1> for Polynomial {
    const NAME: &str = "polynomial";
    #[inline(always)]
    fn apply<A: Arithmetic>(a: &mut A, [x]: [A::Lanes; 1]) -> [A::Lanes; 1] {
        let mut sum = a.number(0.5);
        for term in 1..24 {
            sum = a.mul(sum, x);
            sum = a.plus(sum, term as f32);
        }
        [sum]
    }
}

/// Aligned arrays, which start in different cache sets.
struct Arrays(Vec<f32>);

impl Arrays {
    const PITCH: usize = 2 * LENGTH + 144;

    fn new() -> Self {
        Self((0..8 * Self::PITCH).map(|_| fastrand::f32() + 0.01).collect())
    }

    fn all(&mut self) -> [&mut [f32]; 7] {
        let skipped = self.0.as_ptr().align_offset(64);
        let mut arrays = self.0[skipped..].chunks_exact_mut(Self::PITCH);
        from_fn(|_| arrays.next().unwrap())
    }

    /// The seconds of a kernel of at most `LENGTH` doubles in each array.
    fn time(&mut self, code: &Code, length: usize) -> f64 {
        let pointers = self.all().map(|array| array.as_mut_ptr().cast::<u8>());
        // SAFETY: the kernels here touch no more than that, in no more than seven arrays.
        median_seconds(|| unsafe { code.entry(0)(pointers.as_ptr(), 0, length as i64) })
    }
}

struct HandWritten<'a, F, const I: usize, const O: usize, const N: usize>(&'a mut Arrays, [F; 0]);

impl<F: Formula<I, O>, const I: usize, const O: usize, const N: usize> WithSimd for HandWritten<'_, F, I, O, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let arrays = self.0.all().map(|array| S::as_mut_simd_f32s(&mut array[..LENGTH]).0.as_chunks_mut::<N>().0);
        #[expect(clippy::needless_range_loop, reason = "it indexes several arrays")]
        for at in 0..LENGTH / S::F32_LANES / N {
            let results = F::apply(&mut Intrinsics::<S, N>(simd), from_fn(|input| arrays[input][at]));
            for (output, result) in results.into_iter().enumerate() {
                arrays[I + output][at] = result;
            }
        }
    }
}

fn elementwise<const I: usize, const O: usize>(
    memory: Memory,
    formula: impl Fn(&mut Builder, [Value; I]) -> [Value; O],
) -> Kernel {
    let mut b = Builder::new();
    let position = b.begin_for_lanes();
    let addresses: [_; 7] = from_fn(|k| Address {
        memory,
        pointer: b.index(IndexOp::Buffer(k)),
        index: Some(position),
        offset: 0,
        stride: 1,
    });
    let inputs = from_fn(|k| b.load(addresses[k], None));
    formula(&mut b, inputs).into_iter().zip(&addresses[I..]).for_each(|(value, &at)| b.store(at, value, None));
    let [begin, end] = [IndexOp::Begin, IndexOp::End].map(|op| b.index(op));
    b.end_for_lanes(position, begin, end);
    b.finish(LENGTH)
}

fn compare<F: Formula<I, O>, const I: usize, const O: usize>(bench: &Bench) {
    if !bench.wants(F::NAME) {
        return;
    }
    let (kernel, mut arrays) = (elementwise(Memory::F32, F::apply), Arrays::new());
    let compile = || Code::compile(&[&kernel], bench.context()).unwrap();
    let (compiling, generated) = (median_seconds(|| drop(black_box(compile()))), arrays.time(&compile(), LENGTH));
    let expected = arrays.0.clone();
    arrays.all()[I][..LENGTH].fill(0.0);
    let by_hand = [
        median_seconds(|| bench.isa.dispatch(HandWritten::<F, I, O, 1>(&mut arrays, []))),
        median_seconds(|| bench.isa.dispatch(HandWritten::<F, I, O, 4>(&mut arrays, []))),
        median_seconds(|| bench.isa.dispatch(HandWritten::<F, I, O, 8>(&mut arrays, []))),
    ];
    assert!(arrays.0 == expected, "the two loops differ");
    let by_hand = by_hand.into_iter().fold(f64::INFINITY, f64::min);
    let [compiling, generated, by_hand] = [compiling, generated, by_hand].map(|seconds| seconds * 1e6);
    let ratio = generated / by_hand;
    println!(
        "{:<12} {generated:>7.2} µs, by hand {by_hand:>7.2} µs: {ratio:.2}x the time; compiled in {compiling:.0} µs",
        F::NAME
    );
}

type Function = fn(&mut Builder, Value) -> Value;

/// A scalar loop in which each call of a function waits for the one before.
fn chain(memory: Memory, function: Function) -> Kernel {
    let mut b = Builder::new();
    let at = Address { memory, pointer: b.index(IndexOp::Buffer(1)), index: None, offset: 0, stride: 0 };
    let [zero, start] = [0.0, 0.7].map(|x| b.float(memory.lane_type(), x));
    let (var, counter) = (b.var(start), b.begin_for());
    let x = b.get(var);
    let result = function(&mut b, x);
    let nothing = b.and(result, zero);
    let next = b.or(nothing, start);
    b.set(var, next);
    let [begin, end] = [IndexOp::Begin, IndexOp::End].map(|op| b.index(op));
    b.end_for(counter, begin, end);
    let last = b.get(var);
    b.store(at, last, None);
    b.finish(0)
}

fn time_math(bench: &Bench, name: &str, function: Function) {
    let mut arrays = Arrays::new();
    print!("{name:<14}");
    for memory in [Memory::F32, Memory::F64] {
        if memory == Memory::F64 {
            bytemuck::cast_slice_mut(arrays.all()[0]).fill_with(|| fastrand::f64() + 0.01);
        }
        let kernels = [elementwise(memory, |b, [x]| [function(b, x)]), chain(memory, function)];
        let [in_lanes, alone] = kernels.map(|kernel| {
            arrays.time(&Code::compile(&[&kernel], bench.context()).unwrap(), LENGTH / 8) * 8e9 / LENGTH as f64
        });
        print!(" {memory:?} {in_lanes:>6.3} ns an element, latency {alone:>5.1} ns  ");
    }
    println!();
}

fn main() {
    let bench = Bench::start();
    compare::<Gelu, 1, 1>(&bench);
    compare::<Adam, 4, 3>(&bench);
    compare::<Polynomial, 1, 1>(&bench);
    let functions: [(&str, Function); 13] = [
        ("math/exp", math::exp),
        ("math/expm1", math::expm1),
        ("math/log", math::log),
        ("math/log1p", math::log1p),
        ("math/pow", |b, x| math::pow(b, x, x)),
        ("math/tanh", math::tanh),
        ("math/logistic", math::logistic),
        ("math/sin", math::sin),
        ("math/cos", math::cos),
        ("math/atan2", |b, x| math::atan2(b, x, x)),
        ("math/erf", math::erf),
        ("math/rsqrt", math::rsqrt),
        ("math/lgamma", math::lgamma),
    ];
    functions
        .into_iter()
        .filter(|(name, _)| bench.wants(name))
        .for_each(|(name, function)| time_math(&bench, name, function));
}
