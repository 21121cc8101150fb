//! Formulas over one float type, written as nested calls.

use std::cell::RefCell;

use crate::{Binary, Builder, Comparison, Conversion, Routine, Type, Unary, Value};

/// One thing for `F32` and another for `F64`.
#[derive(Clone, Copy)]
pub struct ByType<T>(pub T, pub T);

/// A value, or a number that becomes a constant: a float of the formula's type, or an integer of its width.
pub trait Operand: Copy {
    fn value(self, e: &Emit) -> Value;
}

impl Operand for Value {
    fn value(self, _: &Emit) -> Value {
        self
    }
}

impl Operand for f64 {
    fn value(self, e: &Emit) -> Value {
        e.builder.borrow_mut().float(e.ty, self)
    }
}

impl Operand for i64 {
    fn value(self, e: &Emit) -> Value {
        e.builder.borrow_mut().int(e.ty.integer(), self)
    }
}

/// A [`Builder`] that knows the float type and takes numbers as operands.
pub struct Emit<'a> {
    builder: RefCell<&'a mut Builder>,
    ty: Type,
}

/// Writes a formula of some operands into the outermost block that has them, so that it is hoisted as a whole.
pub fn formula(builder: &mut Builder, operands: &[Value], write: impl FnOnce(&Emit) -> Value) -> Value {
    let ty = builder.type_of(operands[0]);
    debug_assert!(ty.is_float(), "math functions take floats");
    builder.hoist(operands, |builder| write(&Emit { builder: RefCell::new(builder), ty }))
}

macro_rules! functions_of_two {
    ($via:ident: $($method:ident $op:expr,)*) => {$(
        pub fn $method(&self, a: impl Operand, b: impl Operand) -> Value {
            let (a, b) = (a.value(self), b.value(self));
            self.builder.borrow_mut().$via($op, a, b)
        }
    )*};
}

impl Emit<'_> {
    functions_of_two! { binary:
        add Binary::Add, sub Binary::Sub, mul Binary::Mul, div Binary::Div, min Binary::Min, max Binary::Max,
        scale Binary::Scale, and Binary::And, or Binary::Or, xor Binary::Xor, shl Binary::ShiftLeft, shr Binary::ShiftRight,
    }

    functions_of_two! { compare:
        eq Comparison::Eq, ne Comparison::Ne, lt Comparison::Lt, le Comparison::Le, unordered Comparison::Unordered,
    }

    pub fn is_single(&self) -> bool {
        self.ty == Type::F32
    }

    pub fn pick<T>(&self, ByType(single, double): ByType<T>) -> T {
        if self.is_single() { single } else { double }
    }

    /// The number of stored mantissa bits.
    pub fn mantissa_bits(&self) -> i64 {
        self.pick(ByType(23, 52))
    }

    /// What is added to an exponent when it is stored.
    pub fn bias(&self) -> i64 {
        self.pick(ByType(127, 1023))
    }

    /// Adding this to a small number rounds it to an integer, which the low bits of the sum then hold.
    pub fn rounder(&self) -> f64 {
        (3_i64 << (self.mantissa_bits() - 1)) as f64
    }

    pub fn unary(&self, op: Unary, a: Value) -> Value {
        self.builder.borrow_mut().unary(op, a)
    }

    pub fn neg(&self, a: Value) -> Value {
        self.unary(Unary::Neg, a)
    }

    pub fn abs(&self, a: Value) -> Value {
        self.unary(Unary::Abs, a)
    }

    pub fn not(&self, a: Value) -> Value {
        self.unary(Unary::Not, a)
    }

    pub fn fma(&self, a: impl Operand, b: impl Operand, c: impl Operand) -> Value {
        let (a, b, c) = (a.value(self), b.value(self), c.value(self));
        self.builder.borrow_mut().fma(a, b, c)
    }

    /// What `product`, the rounded `a * b`, lacks.
    pub fn product_error(&self, a: impl Operand, b: impl Operand, product: Value) -> Value {
        self.fma(a, b, self.neg(product))
    }

    /// The rounded sum and what it lacks. `large` is zero, or has an exponent no less than `small`'s.
    pub fn exact_sum(&self, large: impl Operand, small: Value) -> (Value, Value) {
        let sum = self.add(large, small);
        (sum, self.add(self.sub(large, sum), small))
    }

    pub fn select(&self, mask: Value, on_true: impl Operand, on_false: impl Operand) -> Value {
        let (on_true, on_false) = (on_true.value(self), on_false.value(self));
        self.builder.borrow_mut().select(mask, on_true, on_false)
    }

    /// Keeps NaN.
    pub fn clamp(&self, x: Value, low: f64, high: f64) -> Value {
        self.min(high, self.max(low, x))
    }

    pub fn bits(&self, a: impl Operand) -> Value {
        let a = a.value(self);
        self.builder.borrow_mut().bitcast(a, self.ty.integer())
    }

    pub fn float(&self, bits: Value) -> Value {
        self.builder.borrow_mut().bitcast(bits, self.ty)
    }

    /// An integer that fits the mantissa, and is not negative, as a float.
    pub fn small_integer_to_float(&self, integer: Value) -> Value {
        if self.is_single() {
            return self.builder.borrow_mut().convert(Conversion::SignedToFloat, integer, self.ty);
        }
        // Few CPUs convert vectors of 64-bit integers.
        self.sub(self.float(self.or(integer, self.bits(self.rounder()))), self.rounder())
    }

    /// A magnitude with the sign of `x`.
    pub fn with_sign_of(&self, magnitude: Value, x: Value) -> Value {
        self.or(magnitude, self.and(x, -0.0))
    }

    pub fn has_sign_bit(&self, x: Value) -> Value {
        self.lt(self.bits(x), 0)
    }

    pub fn routine(&self, routine: Routine, a: Value, b: Value) -> Value {
        self.builder.borrow_mut().routine(routine, a, b)
    }

    /// A routine of one operand. The lanes outside the mask get zero to work on, which is quick.
    pub fn routine_where(&self, mask: Value, routine: Routine, x: Value) -> Value {
        let x = self.select(mask, x, 0.0);
        self.routine(routine, x, x)
    }

    /// A polynomial, from its constant term up. A long one is cut into runs of terms that are summed side by side,
    /// which trades a product or two for latency.
    pub fn polynomial(&self, x: Value, coefficients: &[f64]) -> Value {
        if coefficients.len() < 7 {
            return self.sum_of_runs(&[x], coefficients);
        }
        let square = self.mul(x, x);
        let higher = match &coefficients[1..] {
            terms if terms.len() < 9 => self.sum_of_runs(&[x, square], terms),
            terms => self.sum_of_runs(&[x, square, self.mul(square, square)], terms),
        };
        // The constant term comes last, so that it is rounded only once.
        self.fma(higher, x, coefficients[0])
    }

    /// Horner's rule in the last of `x, x², x⁴, ...`, over runs of terms that are summed with the others.
    fn sum_of_runs(&self, powers: &[Value], terms: &[f64]) -> Value {
        let Some((&power, lower)) = powers.split_last() else { return terms[0].value(self) };
        let runs = terms.chunks(1 << lower.len()).rev().map(|run| self.sum_of_runs(lower, run));
        runs.reduce(|sum, run| self.fma(sum, power, run)).expect("a polynomial has a term")
    }

    /// The usual values, except in the lanes of `rare`, which get those of `mend`. That runs only when it is needed.
    pub fn except<const N: usize>(
        &self,
        usual: [Value; N],
        rare: Value,
        mend: impl FnOnce() -> [Value; N],
    ) -> [Value; N] {
        let vars = usual.map(|value| self.builder.borrow_mut().var(value));
        let arm = self.builder.borrow_mut().begin_arm();
        let mended = mend();
        let mut builder = self.builder.borrow_mut();
        for (var, mended) in vars.into_iter().zip(mended) {
            let usual = builder.get(var);
            let value = builder.select(rare, mended, usual);
            builder.set(var, value);
        }
        let then = builder.end_arm(arm);
        builder.rare_branch(rare, then);
        vars.map(|var| builder.get(var))
    }
}
