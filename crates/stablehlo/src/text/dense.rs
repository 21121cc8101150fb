//! The syntax of numbers and of constant tensors.

use pjrt_cpu_ir::{ElementType, Error, Result, Shape};

use super::{Parser, Scanner};
use crate::generic::{Attr, Dense, Type};

/// The bits of a number. A float in base 16 is its bit pattern.
pub(super) fn number_bits(numeral: &str, element: ElementType) -> Result<u64> {
    let (is_negative, digits) = numeral.strip_prefix('-').map_or((false, numeral), |digits| (true, digits));
    let pattern = digits.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16).ok());
    let mask = u64::MAX >> (64 - element.bits().clamp(1, 64));
    let bits = match (element.float_format(), pattern, numeral) {
        (Some(_), Some(bits), _) => bits.filter(|&bits| bits <= mask && !is_negative),
        (Some(format), None, _) => numeral.parse().ok().map(|value| format.encode(value)),
        (None, _, "true" | "false") => (element == ElementType::Pred).then_some((numeral == "true").into()),
        // MLIR's integers have no sign of their own, so 255 is a way to write an i8.
        (None, ..) => pattern.unwrap_or_else(|| digits.parse().ok()).and_then(|magnitude| match is_negative {
            true => (magnitude <= mask / 2 + 1 && !element.is_unsigned()).then_some(magnitude.wrapping_neg() & mask),
            false => (magnitude <= mask).then_some(magnitude),
        }),
    };
    bits.ok_or_else(|| Error::invalid(format!("`{numeral:.40}` is not a value of {element}")))
}

impl Scanner<'_> {
    /// Appends the bytes of a number, or of a complex number in parentheses.
    pub fn element(&mut self, element: ElementType, bytes: &mut Vec<u8>) -> Result<()> {
        if element.is_complex() {
            self.expect("(")?;
            self.element(element.real(), bytes)?;
            self.expect(",")?;
            self.element(element.real(), bytes)?;
            return self.expect(")");
        }
        let start = self.offset();
        let mut bits = match self.numeral() {
            "" => return Err(self.expected("a number")),
            numeral => number_bits(numeral, element).map_err(|error| self.error_at(start, error))?,
        };
        if self.touches(b'(') {
            bits = self.nan_with_payload(bits, element)?;
        }
        bytes.extend_from_slice(&bits.to_le_bytes()[..element.size()]);
        Ok(())
    }

    /// `(0x1f)`, which follows `nan` in HLO.
    fn nan_with_payload(&mut self, nan: u64, element: ElementType) -> Result<u64> {
        let Some(format) = element.float_format().filter(|format| format.decode(nan).is_nan()) else { return Ok(nan) };
        let (start, mask) = (self.offset(), (1 << format.mantissa_bits) - 1);
        let digits = self.skip_group()?.trim_matches(['(', ')']);
        let payload = number_bits(digits, ElementType::U64).ok().filter(|payload| (1..=mask).contains(payload));
        let invalid = || self.error_at(start, Error::invalid(format!("a NaN of {element} cannot have this payload")));
        payload.map(|payload| nan & !mask | payload).ok_or_else(invalid)
    }

    /// The bytes of all elements of a shape, in lists that nest as deeply as its rank.
    pub fn nested_elements(&mut self, shape: &Shape, open: &str, close: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // How many items each open list has so far.
        let mut counts: Vec<usize> = Vec::new();
        loop {
            if counts.len() == shape.rank() {
                self.element(shape.element, &mut bytes)?;
            } else {
                self.expect(open)?;
                if shape.dims[counts.len()] > 0 {
                    counts.push(0);
                    continue;
                }
                self.expect(close)?;
            }
            loop {
                let Some(axis) = counts.len().checked_sub(1) else { return Ok(bytes) };
                counts[axis] += 1;
                let is_full = counts[axis] == shape.dims[axis];
                let next = if is_full { close } else { "," };
                if !self.eat(next) {
                    return Err(self.expected(format_args!("`{next}` in dimension {axis} of {shape}")));
                }
                if !is_full {
                    break;
                }
                counts.pop();
            }
        }
    }

    /// The bytes of a string of the form `"0x..."`.
    fn hex_bytes(&mut self) -> Result<Vec<u8>> {
        let start = self.offset();
        let digits = self.raw_string()?.strip_prefix("0x").filter(|digits| digits.len() % 2 == 0);
        // Checking apart from decoding lets both loops be vectorized, and a model's weights come this way.
        let are_digits = |digits: &&str| digits.bytes().fold(true, |all, byte| all & byte.is_ascii_hexdigit());
        let malformed = || self.error_at(start, Error::invalid("expected `0x` and pairs of hexadecimal digits"));
        let (pairs, _) = digits.filter(are_digits).ok_or_else(malformed)?.as_bytes().as_chunks();
        let value = |digit: u8| (digit & 15) + 9 * (digit >> 6);
        Ok(pairs.iter().map(|&[high, low]| value(high) << 4 | value(low)).collect())
    }

    fn dense_contents(&mut self, shape: Shape) -> Result<Dense> {
        let start = self.offset();
        let mut bytes = Vec::new();
        let dense = match self.peek() {
            Some(b'"') => Dense::from_raw(shape, &self.hex_bytes()?),
            Some(b'>') => Dense::from_elements(shape, bytes),
            Some(b'[') if shape.count() == 0 => self.skip_group().and_then(|_| Dense::from_elements(shape, bytes)),
            Some(b'[') => Dense::from_elements(shape.clone(), self.nested_elements(&shape, "[", "]")?),
            _ => {
                self.element(shape.element, &mut bytes)?;
                Dense::from_elements(shape, bytes)
            }
        };
        dense.map_err(|error| self.error_at(start, error))
    }
}

impl<'a> Parser<'a> {
    /// `<elements> : type`, after `dense`. The type is read first, for it says what the elements are.
    pub(super) fn dense(&mut self) -> Result<(Attr<'a>, Type)> {
        let mut contents = self.text.clone();
        contents.expect("<")?;
        self.text.skip_group()?;
        self.text.expect(":")?;
        let tensor_type = self.parse_type()?;
        let value = match &tensor_type {
            own if let Some(shape) = own.stored_shape() => contents.dense_contents(shape.clone())?.into(),
            Type::Unsupported(_) => return Ok((Attr::Opaque, tensor_type)),
            other => return self.here(Err(Error::invalid(format!("a dense constant cannot be {other}")))),
        };
        contents.expect(">")?;
        Ok((value, tensor_type))
    }

    /// `<type: elements>`, after `array`.
    pub(super) fn array(&mut self) -> Result<Attr<'a>> {
        self.text.expect("<")?;
        let Type::Element(element) = self.parse_type()? else {
            return self.here(Err(Error::invalid("an array must hold numbers")));
        };
        let mut bytes = Vec::new();
        while self.text.eat(if bytes.is_empty() { ":" } else { "," }) {
            self.text.element(element, &mut bytes)?;
        }
        self.text.expect(">")?;
        Dense::from_elements(Shape::new(element, &[bytes.len() / element.size()]), bytes).map(Attr::from)
    }
}
