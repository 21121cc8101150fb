//! Recognises the comparators that order elements by a list of numbers.

use std::cmp::Ordering;

use pjrt_cpu_ir::{BinaryOp, Computation, Direction, ElementType, Op, Scalar, UnaryOp, Value};
use pjrt_cpu_kernels::array::{Number, Sort, SortKey};

/// The most operations between a parameter and its comparison.
const MAX_DEPTH: usize = 6;

/// The keys by which the comparator orders elements, if that is all it does.
///
/// A plain float comparison is no order at all once it meets a NaN, so NaN may then go anywhere, and counts as largest.
pub(super) fn recognise(comparator: &Computation) -> Option<Vec<SortKey>> {
    let matcher = Matcher(comparator);
    let (mut keys, mut rest) = (Vec::new(), *comparator.results().first()?);
    while keys.len() < Sort::MAX_KEYS {
        if let Some(last) = matcher.strict_order(rest) {
            keys.push(last);
            return Some(keys);
        }
        let (key, on_tie) = matcher.order_with_ties(rest)?;
        keys.push(key);
        rest = on_tie;
    }
    None
}

/// The order of a real type. If `is_canonical`, zeros are equal and NaNs are equal and largest.
pub(super) fn number(element: ElementType, is_canonical: bool) -> Option<Number> {
    let size = element.size();
    Some(match element.float_format() {
        _ if element.is_complex() || size == 0 => return None,
        None if element.bits() >= 8 && element.is_signed() => Number::Signed(size),
        None if element.bits() >= 8 => Number::Unsigned(size),
        Some(format) if size > 1 && is_canonical => Number::Canonical { size, infinity: format.encode(f64::INFINITY) },
        Some(_) if size > 1 => Number::TotalOrder(size),
        _ => Number::Ranked(Box::new(byte_ranks(element, is_canonical))),
    })
}

/// For each pattern of a one-byte type, how many patterns are smaller.
fn byte_ranks(element: ElementType, is_canonical: bool) -> [u8; 256] {
    let compare = |&(a, a_bits): &(f64, u8), &(b, b_bits): &(f64, u8)| match a.partial_cmp(&b) {
        order if is_canonical => order.unwrap_or(a.is_nan().cmp(&b.is_nan())),
        // NaNs of one sign are ordered by their payloads.
        None if a.is_sign_negative() => a.total_cmp(&b).then(b_bits.cmp(&a_bits)),
        None => a.total_cmp(&b).then(a_bits.cmp(&b_bits)),
        Some(_) => a.total_cmp(&b),
    };
    let values: [_; 256] = std::array::from_fn(|bits| (Scalar::from_bits(element, bits as u128).to_f64(), bits as u8));
    let mut sorted = values;
    sorted.sort_by(compare);
    values.map(|value| sorted.partition_point(|other| compare(other, &value) == Ordering::Less) as u8)
}

/// A number of one of the two elements.
#[derive(Clone, Copy, PartialEq)]
struct Term {
    parameter: usize,
    part: usize,
    has_one_zero: bool,
    has_one_nan: bool,
}

/// One number of both elements, compared.
struct Comparison {
    direction: Direction,
    /// The key, which is descending if the second element is on the left.
    key: SortKey,
}

struct Matcher<'a>(&'a Computation);

impl Matcher<'_> {
    fn parts(&self, value: Value) -> (&Op, &[Value]) {
        let instruction = self.0.definition(value);
        (&instruction.op, &instruction.operands)
    }

    /// Matches `a < b` and its mirror images.
    fn strict_order(&self, value: Value) -> Option<SortKey> {
        let Comparison { direction, key } = self.comparison(value)?;
        match direction {
            Direction::Lt => Some(key),
            Direction::Gt => Some(SortKey { descending: !key.descending, ..key }),
            _ => None,
        }
    }

    /// Matches `a < b || a == b && rest`, `a == b ? rest : a < b` and `a != b ? a < b : rest`.
    fn order_with_ties(&self, value: Value) -> Option<(SortKey, Value)> {
        let tests = |test: Value, direction: Direction, key: &SortKey| {
            self.comparison(test).is_some_and(|found| {
                found.direction == direction && *key == SortKey { descending: key.descending, ..found.key }
            })
        };
        let attempt = |order: Value, test: Value, direction: Direction, rest: Value| {
            Some((self.strict_order(order).filter(|key| tests(test, direction, key))?, rest))
        };
        match self.parts(value) {
            (Op::Select, &[test, a, b]) => {
                attempt(b, test, Direction::Eq, a).or_else(|| attempt(a, test, Direction::Ne, b))
            }
            (Op::Binary(BinaryOp::Or), &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(order, tie)| {
                let (Op::Binary(BinaryOp::And), &[a, b]) = self.parts(tie) else { return None };
                attempt(order, a, Direction::Eq, b).or_else(|| attempt(order, b, Direction::Eq, a))
            }),
            _ => None,
        }
    }

    fn comparison(&self, value: Value) -> Option<Comparison> {
        let (&Op::Compare { direction, total_order }, &[left, right]) = self.parts(value) else { return None };
        let (term, other) = (self.term(left, MAX_DEPTH)?, self.term(right, MAX_DEPTH)?);
        if other != (Term { parameter: term.parameter ^ 1, ..term }) || self.0.shape(left).element.is_complex() {
            return None;
        }
        if total_order && term.has_one_zero != term.has_one_nan {
            return None;
        }
        let element = self.0.shape(self.0.parameters()[term.parameter]).element.real();
        let number = number(element, !total_order || term.has_one_nan)?;
        let key = SortKey { operand: term.parameter / 2, part: term.part, number, descending: term.parameter % 2 == 1 };
        Some(Comparison { direction, key })
    }

    fn term(&self, value: Value, depth: usize) -> Option<Term> {
        let term = |operand: Value| self.term(operand, depth.checked_sub(1)?);
        let element = |value: Value| self.0.shape(value).element;
        match self.parts(value) {
            (&Op::Parameter(parameter), _) => {
                Some(Term { parameter, part: 0, has_one_zero: false, has_one_nan: false })
            }
            (Op::Unary(UnaryOp::Real), &[operand]) => term(operand),
            (Op::Unary(UnaryOp::Imag), &[operand]) if element(operand).is_complex() => {
                Some(Term { part: 1, ..term(operand)? })
            }
            (Op::Convert, &[operand]) if is_widening(element(operand), element(value)) => term(operand),
            (Op::Select, &[test, replacement, kept]) if element(value).is_float() => {
                self.canonicalised(test, self.constant(replacement)?, term(kept)?, &term)
            }
            _ => None,
        }
    }

    /// Matches `x == 0 ? 0 : kept` and `x != x ? NaN : kept`, where `kept` comes from `x`.
    fn canonicalised(
        &self,
        test: Value,
        replacement: f64,
        kept: Term,
        term: &dyn Fn(Value) -> Option<Term>,
    ) -> Option<Term> {
        let (&Op::Compare { direction, total_order: false }, &[a, b]) = self.parts(test) else { return None };
        let is_source = |value: Value| {
            self.0.shape(value).element.is_float()
                && term(value).is_some_and(|term| (term.parameter, term.part) == (kept.parameter, kept.part))
        };
        let is_zero_test = |a: Value, b: Value| self.constant(b) == Some(0.0) && is_source(a);
        match direction {
            Direction::Eq if replacement == 0.0 && (is_zero_test(a, b) || is_zero_test(b, a)) => {
                Some(Term { has_one_zero: true, ..kept })
            }
            Direction::Ne if replacement.is_nan() && replacement.is_sign_positive() && a == b && is_source(a) => {
                Some(Term { has_one_nan: true, ..kept })
            }
            _ => None,
        }
    }

    fn constant(&self, value: Value) -> Option<f64> {
        let (Op::Constant(literal), _) = self.parts(value) else { return None };
        literal.values().next().map(Scalar::to_f64)
    }
}

/// Whether the conversion keeps every float as it is.
fn is_widening(from: ElementType, to: ElementType) -> bool {
    from.is_float() && matches!(to, ElementType::F32 | ElementType::F64) && from.bits() < to.bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_types_are_ranked_by_value() {
        let s4 = byte_ranks(ElementType::S4, false);
        assert!(s4[0x8] < s4[0xf] && s4[0xf] < s4[0x0] && s4[0x0] < s4[0x7]);
        assert_eq!(s4[0xf], s4[0xff]);

        let [negative_nan, negative_zero, zero, infinity, nan] = [0xfe, 0x80, 0x00, 0x7c, 0x7e];
        let total = byte_ranks(ElementType::F8E5M2, false);
        assert!([negative_nan, negative_zero, zero, infinity, nan].map(|bits| total[bits]).is_sorted_by(|a, b| a < b));
        let canonical = byte_ranks(ElementType::F8E5M2, true);
        assert_eq!((canonical[negative_zero], canonical[negative_nan]), (canonical[zero], canonical[nan]));
        assert!(canonical[infinity] < canonical[nan]);
    }
}
