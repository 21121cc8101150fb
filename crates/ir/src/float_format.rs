//! Encoding and decoding of every floating-point format, from its parameters alone.

/// Which bit patterns of a format are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Specials {
    /// The largest exponent holds the infinities and NaNs.
    Ieee,
    /// No infinity. NaN has every exponent and mantissa bit set, and overflow gives NaN.
    NanAllOnes,
    /// No infinity and no negative zero, whose pattern is NaN. Overflow gives NaN.
    NanNegativeZero,
    /// Every pattern is finite. Overflow saturates, and NaN becomes a zero of the opposite sign.
    None,
    /// Powers of two with no sign and no zero. All ones is NaN, which also stands for whatever does not fit.
    ExponentOnly,
}

/// The layout of a binary floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatFormat {
    /// The width of the exponent field.
    pub exponent_bits: u32,
    /// The width of the mantissa field, without the implicit bit.
    pub mantissa_bits: u32,
    /// The exponent field of 1.0.
    pub bias: i32,
    /// Which patterns are not finite.
    pub specials: Specials,
}

/// 2 to a power within the normal range of f64.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl FloatFormat {
    /// The sign bit. For [`Specials::ExponentOnly`] it lies outside the type.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The pattern of the largest finite value.
    pub const fn max_finite_bits(self) -> u64 {
        let all_ones = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => all_ones - (1 << self.mantissa_bits),
            Specials::NanAllOnes | Specials::ExponentOnly => all_ones - 1,
            Specials::NanNegativeZero | Specials::None => all_ones,
        }
    }

    /// The pattern that a positive quiet NaN converts to.
    pub const fn nan_bits(self) -> u64 {
        match self.specials {
            Specials::Ieee => (self.max_finite_bits() + 1) | 1 << (self.mantissa_bits - 1),
            Specials::NanAllOnes | Specials::ExponentOnly => self.sign_bit() - 1,
            Specials::NanNegativeZero | Specials::None => self.sign_bit(),
        }
    }

    /// The value of a bit pattern. It is exact, for f64 holds every format.
    pub fn decode(self, bits: u64) -> f64 {
        match self.mantissa_bits {
            52 => return f64::from_bits(bits),
            23 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let negative = bits & self.sign_bit() != 0;
        let value = if self.specials == Specials::Ieee && magnitude == self.max_finite_bits() + 1 {
            f64::INFINITY
        } else if magnitude > self.max_finite_bits()
            || (self.specials == Specials::NanNegativeZero && negative && magnitude == 0)
        {
            f64::NAN
        } else if self.specials == Specials::ExponentOnly {
            power_of_two(magnitude as i32 - self.bias)
        } else {
            let field = (magnitude >> self.mantissa_bits) as i32;
            let implicit = u64::from(field > 0) << self.mantissa_bits;
            let significand = implicit | (magnitude & ((1 << self.mantissa_bits) - 1));
            significand as f64 * power_of_two(field.max(1) - self.bias - self.mantissa_bits as i32)
        };
        if negative { -value } else { value }
    }

    /// The pattern nearest to a value, with ties to even.
    pub fn encode(self, value: f64) -> u64 {
        match self.mantissa_bits {
            52 => return value.to_bits(),
            23 => return (value as f32).to_bits().into(),
            0 => return self.encode_exponent(value),
            _ => {}
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return if self.specials == Specials::None { sign ^ self.sign_bit() } else { sign | self.nan_bits() };
        }
        let magnitude = self.round_magnitude(value.abs());
        match self.specials {
            Specials::NanNegativeZero if magnitude == 0 => 0,
            _ if magnitude <= self.max_finite_bits() => sign | magnitude,
            Specials::Ieee => sign | (self.max_finite_bits() + 1),
            Specials::None => sign | self.max_finite_bits(),
            _ => sign | self.nan_bits(),
        }
    }

    /// Rounds as if the exponent field had no upper limit.
    fn round_magnitude(self, magnitude: f64) -> u64 {
        let magnitude = magnitude.min(power_of_two(512));
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(1 - self.bias);
        let significand = (magnitude * power_of_two(self.mantissa_bits as i32 - exponent)).round_ties_even();
        // The implicit bit of the significand adds the last 1 to the exponent field.
        (((exponent + self.bias - 1) as u64) << self.mantissa_bits) + significand as u64
    }

    fn encode_exponent(self, value: f64) -> u64 {
        if value.is_nan() || value <= 0.0 {
            return self.nan_bits();
        }
        // Whatever exceeds the smallest value rounds up, as it does from f32, where it is subnormal.
        let lowest = i64::from(value > power_of_two(-self.bias));
        let exponent = ((value.to_bits() + (1 << 51)) >> 52) as i64 - 1023;
        (exponent + i64::from(self.bias)).clamp(lowest, self.nan_bits() as i64) as u64
    }
}

#[cfg(test)]
mod tests {
    use crate::ElementType;

    #[test]
    fn every_narrow_pattern_survives_a_round_trip() {
        for element in ElementType::ALL.iter().filter(|e| e.is_float() && e.bits() <= 16) {
            let format = element.float_format().unwrap();
            for bits in 0..1u64 << element.bits() {
                let value = format.decode(bits);
                let back = format.encode(value);
                assert!(back == bits || (value.is_nan() && format.decode(back).is_nan()), "{element} {bits:#x}");
            }
        }
    }

    #[test]
    fn rounding_and_overflow_follow_the_format() {
        let round = |element: ElementType, value: f64| {
            let format = element.float_format().unwrap();
            format.decode(format.encode(value))
        };
        assert_eq!(round(ElementType::F16, 2049.0), 2048.0);
        assert_eq!(round(ElementType::F16, 2051.0), 2052.0);
        assert_eq!(round(ElementType::F16, 65520.0), f64::INFINITY);
        assert_eq!(round(ElementType::F8E4M3FN, 464.0), 448.0);
        assert!(round(ElementType::F8E4M3FN, 465.0).is_nan());
        assert_eq!(round(ElementType::F4E2M1FN, -100.0), -6.0);
        assert!(round(ElementType::F8E5M2FNUZ, -0.0).is_sign_positive());
        assert_eq!(round(ElementType::F8E8M0FNU, 3.0), 4.0);
    }
}
