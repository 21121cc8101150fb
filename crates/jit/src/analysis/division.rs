//! Division by a constant, as a product with its reciprocal.

use pjrt_cpu_kernel_ir::Binary::{self, Add, Sub, Xor};

/// The instructions of a back end for integers of one width, in one kind of register.
pub trait Integers {
    type Number: Copy;

    fn bits(&self) -> u32;
    fn all_ones(&mut self) -> Self::Number;
    /// A sum, a difference or an exclusive or.
    fn binary(&mut self, op: Binary, a: Self::Number, b: Self::Number) -> Self::Number;
    /// Fills with zeros.
    fn shift_right(&mut self, a: Self::Number, amount: u32) -> Self::Number;
    /// -1 for a negative number, and otherwise zero.
    fn sign(&mut self, a: Self::Number) -> Self::Number;
    /// The upper half of an unsigned product.
    fn high_product(&mut self, a: Self::Number, factor: u64) -> Self::Number;

    /// [`Binary::Div`] or [`Binary::DivUnsigned`] by the constant with these bits.
    fn divide(&mut self, a: Self::Number, divisor: u64, is_signed: bool) -> Self::Number {
        if divisor == 0 {
            return self.all_ones();
        } else if !is_signed {
            return self.divide_unsigned(a, divisor);
        }
        let spare = 64 - self.bits();
        let (divisor, mut sign) = ((divisor << spare) as i64 >> spare, self.sign(a));
        let magnitude = self.negate_if(a, sign);
        let quotient = self.divide_magnitude(magnitude, divisor.unsigned_abs());
        if divisor < 0 {
            let ones = self.all_ones();
            sign = self.binary(Xor, sign, ones);
        }
        self.negate_if(quotient, sign)
    }

    /// Negates the lanes in which `sign` is -1. It is zero in the others.
    fn negate_if(&mut self, a: Self::Number, sign: Self::Number) -> Self::Number {
        let flipped = self.binary(Xor, a, sign);
        self.binary(Sub, flipped, sign)
    }

    /// Divides a number that is at most half the type's range. The reciprocal then fits the type.
    fn divide_magnitude(&mut self, mut a: Self::Number, divisor: u64) -> Self::Number {
        let log = divisor.ilog2();
        if !divisor.is_power_of_two() {
            a = self.high_product(a, (1_u128 << (self.bits() + log)).div_ceil(divisor.into()) as u64);
        }
        self.shift_right(a, log)
    }

    /// The reciprocal has one bit more than the type, which an average of the product and the dividend makes up for.
    fn divide_unsigned(&mut self, a: Self::Number, divisor: u64) -> Self::Number {
        let log = divisor.ilog2();
        if divisor.is_power_of_two() {
            return self.shift_right(a, log);
        }
        let excess = (2_u128 << log) - u128::from(divisor);
        let product = self.high_product(a, ((excess << self.bits()) / u128::from(divisor)) as u64 + 1);
        let difference = self.binary(Sub, a, product);
        let half = self.shift_right(difference, 1);
        let average = self.binary(Add, half, product);
        self.shift_right(average, log)
    }
}
