//! Uniformly quantized element types.

use std::ops::RangeInclusive;
use std::rc::Rc;

use pjrt_cpu_ir::{ElementType, Error, Result, ensure};

use super::Type;

/// How stored integers stand for real numbers: `(stored - zero point) * scale`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub storage: ElementType,
    /// The type of the real numbers.
    pub expressed: ElementType,
    /// The stored values that quantizing may give.
    pub range: RangeInclusive<i64>,
    /// The axis with a scale and a zero point for each index. Without one, the whole tensor has one of each.
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

impl Quantization {
    /// One with the whole range of its storage, and no scale yet.
    pub(crate) fn new(storage: &Type, is_signed: bool, expressed: &Type) -> Result<Self> {
        let (&Type::Element(storage), &Type::Element(expressed)) = (storage, expressed) else {
            return Err(Error::unimplemented(format!("cannot quantize {expressed} into {storage}")));
        };
        let stored = ElementType::integer(storage.bits(), is_signed).filter(|_| storage.is_integer());
        let Some(storage) = stored.filter(|own| own.bits() <= 32 && expressed.is_float()) else {
            return Err(Error::invalid(format!("cannot quantize {expressed} into {storage}")));
        };
        Ok(Self { storage, expressed, range: whole_range(storage), axis: None, scales: vec![], zero_points: vec![] })
    }

    /// The element type, once all its parts are read.
    pub(crate) fn into_type(self) -> Result<Type> {
        let (whole, count) = (whole_range(self.storage), self.scales.len());
        ensure!(count == self.zero_points.len() && count > 0, "needs a zero point for each scale, and at least one");
        let limits = [self.range.start(), self.range.end()];
        ensure!(
            self.zero_points.iter().chain(limits).all(|value| whole.contains(value)),
            "a zero point or a limit is no value of {}",
            self.storage
        );
        ensure!(!self.range.is_empty(), "the range {:?} is empty", self.range);
        ensure!(self.scales.iter().all(|scale| scale.is_finite() && *scale > 0.0), "a scale must be positive");
        Ok(Type::Quantized(Rc::new(self)))
    }

    /// The greatest distance of a stored value from its zero point.
    pub(crate) fn reach(&self) -> u64 {
        let whole = whole_range(self.storage);
        let reach = |zero: &i64| zero.abs_diff(*whole.start()).max(zero.abs_diff(*whole.end()));
        self.zero_points.iter().map(reach).max().unwrap_or(0)
    }
}

fn whole_range(storage: ElementType) -> RangeInclusive<i64> {
    let count = 1i64 << storage.bits();
    if storage.is_signed() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}
