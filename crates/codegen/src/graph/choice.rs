//! Reads and writes arrays in registers at positions that only the run knows, by choosing among their elements.

use pjrt_cpu_ir::Result;
use pjrt_cpu_kernel_ir::{self as kir, Comparison};

use super::{Affine, Emitter, greatest_common_divisor};
use crate::number::Number;

impl Emitter<'_> {
    /// The elements of `0..count` at which a position can be, each with the lanes in which it is there, unless that is
    /// all of them. A term for the lanes only says that the elements differ between them.
    fn places(&mut self, position: &Affine, count: usize) -> Result<Vec<(usize, Option<kir::Value>)>> {
        let mut moving = Affine { constant: 0, terms: position.terms.clone() };
        moving.terms.retain(|term| Some(term.0) != self.lanes);
        if moving.terms.is_empty() {
            return Ok(vec![(position.constant as usize, None)]);
        }
        let step = moving.terms.iter().fold(0, |step, term| greatest_common_divisor(step, term.1.unsigned_abs()));
        let ((low, high), ty) = (self.graph.range(&moving), self.lane_type_for(&moving, 0));
        let value = self.in_lanes(&moving, ty)?;
        let distances = (0..count).map(|place| (place, (place as i64).wrapping_sub(position.constant)));
        let reached =
            distances.filter(|(_, distance)| (low..=high).contains(distance) && distance.unsigned_abs() % step == 0);
        let test = |(place, distance)| {
            let distance = self.b.int(ty, distance);
            (place, Some(self.b.compare(Comparison::Eq, value, distance)))
        };
        Ok(reached.map(test).collect())
    }

    pub(super) fn choose(&mut self, numbers: &[Number], position: &Affine) -> Result<Number> {
        let mut places = self.places(position, numbers.len())?.into_iter();
        let first = numbers[places.next().map_or(0, |place| place.0)];
        Ok(places.fold(first, |chosen, (place, mask)| self.prefer(mask, numbers[place], chosen)))
    }

    /// The array with one element replaced.
    pub(super) fn replaced(&mut self, numbers: &[Number], position: &Affine, value: Number) -> Result<Vec<Number>> {
        let mut numbers = numbers.to_vec();
        for (place, mask) in self.places(position, numbers.len())? {
            numbers[place] = self.prefer(mask, value, numbers[place]);
        }
        Ok(numbers)
    }

    fn prefer(&mut self, mask: Option<kir::Value>, new: Number, old: Number) -> Number {
        mask.map_or(new, |mask| new.zip(old, |new, old| self.b.select(mask, new, old)))
    }
}
