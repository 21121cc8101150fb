//! Turns positions into addresses, and emits loads and stores.

use std::rc::Rc;

use pjrt_cpu_ir::{ElementType, Error, Result};
use pjrt_cpu_kernel_ir::{self as kir, Address, Binary, Conversion, IndexBinary, IndexOp, Type};

use super::{Affine, Emitter, Guard, Node, NodeId, Storage, Store};
use crate::number::{self, Number, memory, part_count};

/// A masked load is kept near its buffer if it would otherwise leave it by more than this part of its length.
const STRAY_SHARE: i64 = 256;

/// A position, taken apart by how it changes from lane to lane.
#[derive(Default)]
struct Parts {
    /// The position of the first lane, without `irregular`.
    first: Affine,
    stride: i64,
    /// The terms that differ between lanes in some other way.
    irregular: Vec<(NodeId, i64)>,
}

impl Emitter<'_> {
    fn varies(&self, node: NodeId) -> bool {
        self.lanes.is_some_and(|lanes| self.graph.depends_on(node, lanes))
    }

    /// The elements of an array that cannot go to the stack to be indexed, for they differ between lanes.
    fn in_registers(&self, buffer: usize) -> Option<Rc<[Number]>> {
        match &self.buffers[buffer] {
            Storage::Registers(numbers) if self.lanes.is_some() => Some(numbers.clone()),
            _ => None,
        }
    }

    fn take_apart(&self, position: &Affine) -> Parts {
        let mut parts = Parts { first: Affine::constant(position.constant), ..Parts::default() };
        for &(node, factor) in &position.terms {
            if self.lanes == Some(node) {
                parts.stride = factor;
            } else if self.varies(node) {
                parts.irregular.push((node, factor));
                continue;
            }
            parts.first.terms.push((node, factor));
        }
        parts
    }

    /// The value of an index node in the first lane.
    fn index(&mut self, node: NodeId) -> Result<kir::Index> {
        Ok(match &self.graph.info(node).node {
            Node::Quotient(position, divisor) => {
                let (position, divisor) = (self.sum(position)?, self.b.index_const(*divisor));
                self.b.index_binary(IndexBinary::Div, position, divisor)
            }
            Node::Data(source) => {
                let value = self.number(*source)?.real;
                self.b.index(IndexOp::FirstLane(value))
            }
            _ => self.counters.get(&node).copied().unwrap_or_else(|| self.b.index_const(0)),
        })
    }

    /// The terms of a position, those of the outermost loops first, so that partial sums are hoisted.
    fn terms(&mut self, position: &Affine) -> Result<Vec<(kir::Index, i64)>> {
        let mut terms = Vec::new();
        for &(node, factor) in &position.terms {
            if self.graph.info(node).node != Node::Counter || self.graph.extents.contains_key(&node) {
                terms.push((self.index(node)?, factor));
            }
        }
        terms.sort_by_key(|term| self.b.depth_of_index(term.0));
        Ok(terms)
    }

    fn add_terms(&mut self, start: kir::Index, terms: &[(kir::Index, i64)], scale: i64) -> kir::Index {
        terms.iter().fold(start, |sum, &(index, factor)| {
            let factor = self.b.index_const(factor.wrapping_mul(scale));
            let term = self.b.index_binary(IndexBinary::Mul, index, factor);
            self.b.index_binary(IndexBinary::Add, sum, term)
        })
    }

    /// A position in the first lane.
    fn sum(&mut self, position: &Affine) -> Result<kir::Index> {
        let (terms, constant) = (self.terms(position)?, self.b.index_const(position.constant));
        Ok(self.add_terms(constant, &terms, 1))
    }

    /// The narrowest lanes that hold every value of a position, and another number.
    pub(super) fn lane_type_for(&self, position: &Affine, other: i64) -> Type {
        let (low, high) = self.graph.range(position);
        if [low, high, other].into_iter().all(|bound| i32::try_from(bound).is_ok()) { Type::I32 } else { Type::I64 }
    }

    /// A position in every lane, wrapped to the type.
    pub fn in_lanes(&mut self, position: &Affine, ty: Type) -> Result<kir::Value> {
        let parts = self.take_apart(position);
        let first = self.sum(&parts.first)?;
        let first = self.b.splat(ty, first);
        Ok(self.lane_offsets(&parts, ty)?.map_or(first, |offsets| self.b.add(first, offsets)))
    }

    /// What each lane adds to the position of the first.
    fn lane_offsets(&mut self, parts: &Parts, ty: Type) -> Result<Option<kir::Value>> {
        let mut terms = Vec::new();
        if parts.stride != 0 {
            terms.push((self.b.lane_number(ty), parts.stride));
        }
        for &(node, factor) in &parts.irregular {
            let value = match &self.graph.info(node).node {
                Node::Quotient(position, divisor) => self.divided(position, *divisor)?,
                Node::Data(source) => self.number(*source)?.real,
                other => return Err(Error::internal(format!("{other:?} is no index"))),
            };
            terms.push((self.b.convert(Conversion::Resize, value, ty), factor));
        }
        let scaled: Vec<_> = terms.into_iter().map(|(value, factor)| self.scale_lanes(value, factor)).collect();
        Ok(scaled.into_iter().reduce(|sum, term| self.b.add(sum, term)))
    }

    fn divided(&mut self, position: &Affine, divisor: i64) -> Result<kir::Value> {
        let ty = self.lane_type_for(position, divisor);
        let position = self.in_lanes(position, ty)?;
        if divisor.count_ones() == 1 {
            return Ok(self.b.shift(Binary::ShiftRight, position, divisor.trailing_zeros()));
        }
        let divisor = self.b.int(ty, divisor);
        Ok(self.b.div(position, divisor))
    }

    /// The address of the first lane's element, with the stride between lanes.
    fn address(&mut self, element: ElementType, pointer: kir::Index, first: &Affine, stride: i64) -> Result<Address> {
        let (mut terms, parts) = (self.terms(first)?, part_count(element));
        let index = terms.pop().map(|innermost| {
            let zero = self.b.index_const(0);
            self.add_terms(zero, &[innermost], parts)
        });
        let pointer = self.add_terms(pointer, &terms, element.size() as i64);
        let (offset, stride) = (first.constant.wrapping_mul(parts), stride.wrapping_mul(parts));
        Ok(Address { memory: memory(element), pointer, index, offset, stride })
    }

    /// Moves the start of a run of lanes into the buffer, which spares a guarded load its mask. It stays where it is
    /// whenever the guard holds. `None` if the buffer is too short for the run.
    fn clamp_run(
        &mut self,
        element: ElementType,
        pointer: kir::Index,
        parts: &mut Parts,
        count: usize,
    ) -> Result<Option<kir::Index>> {
        let run = self.lanes.filter(|_| parts.stride != 0).map(|lanes| Affine::of(lanes).scaled(parts.stride));
        let reach = parts.stride.saturating_mul(self.lanes.map_or(0, |lanes| self.graph.size(lanes) as i64 - 1));
        if reach.unsigned_abs() >= count as u64 {
            return Ok(None);
        }
        let run = run.unwrap_or_default();
        let start = self.sum(&parts.first.clone().plus(&run, -1))?;
        let (low, high) = (self.b.index_const(-reach.min(0)), self.b.index_const(count as i64 - 1 - reach.max(0)));
        let raised = self.b.index_binary(IndexBinary::Max, start, low);
        let clamped = self.b.index_binary(IndexBinary::Min, raised, high);
        parts.first = run;
        Ok(Some(self.add_terms(pointer, &[(clamped, 1)], element.size() as i64)))
    }

    /// Moves a masked load to the start of its buffer while all its lanes are far outside. Masked lanes never fault,
    /// but on a page that is not mapped the CPU takes hundreds of cycles to find that out.
    fn recall_strays(
        &mut self,
        element: ElementType,
        pointer: kir::Index,
        parts: &mut Parts,
        count: usize,
    ) -> Result<kir::Index> {
        let ((low, high), count) = (self.graph.range(&parts.first), count as i64);
        let strays = low.saturating_neg().max(high.saturating_sub(count));
        let is_modest = low.unsigned_abs().max(high.unsigned_abs()).max(parts.stride.unsigned_abs()) < 1 << 48;
        if !is_modest || strays <= (count / STRAY_SHARE).max(kir::MOST_LANES as i64) {
            return Ok(pointer);
        }
        let (first, reach) = (self.sum(&parts.first)?, parts.stride * (kir::MOST_LANES as i64 - 1));
        let [zero, one, lowest, end] = [0, 1, -reach.max(0) - 1, count - reach.min(0)].map(|at| self.b.index_const(at));
        let mut binary = |op, a, b| self.b.index_binary(op, a, b);
        let (above, below) = (binary(IndexBinary::Sub, first, lowest), binary(IndexBinary::Sub, end, first));
        let margin = binary(IndexBinary::Min, above, below);
        let margin = binary(IndexBinary::Max, margin, zero);
        let is_near = binary(IndexBinary::Min, margin, one);
        let first = binary(IndexBinary::Mul, first, is_near);
        parts.first = Affine::default();
        Ok(self.add_terms(pointer, &[(first, 1)], element.size() as i64))
    }

    pub(super) fn load(
        &mut self,
        element: ElementType,
        buffer: usize,
        position: &Affine,
        count: usize,
        mut guard: Guard,
    ) -> Result<Number> {
        match guard.and_then(|guard| self.settled(guard)) {
            Some(false) => return Ok(Number::constant(self.b, element, 0)),
            Some(true) => guard = None,
            None => {}
        }
        if let Some(position) = position.as_constant() {
            return Ok(self.buffers[buffer].get(self.b, element, position as usize));
        }
        if let Some(numbers) = self.in_registers(buffer) {
            return self.choose(&numbers, position);
        }
        let mut pointer = self.buffers[buffer].pointer(self.b, element);
        let mut parts = self.take_apart(position);
        if guard.is_some_and(|guard| parts.stride == 0 || !self.varies(guard))
            && parts.irregular.is_empty()
            && let Some(clamped) = self.clamp_run(element, pointer, &mut parts, count)?
        {
            (pointer, guard) = (clamped, None);
        }
        if guard.is_some() && parts.irregular.is_empty() {
            pointer = self.recall_strays(element, pointer, &mut parts, count)?;
        }
        let mask = guard.map(|guard| self.number(guard)).transpose()?.map(|mask| mask.real);
        let address = self.address(element, pointer, &parts.first, parts.stride)?;
        if parts.irregular.is_empty() {
            return Ok(number::load(self.b, element, address, |b, address| b.load(address, mask)));
        }
        let ty = self.lane_type_for(&position.shifted(position.constant.wrapping_neg()).scaled(part_count(element)), 0);
        let offsets = self.lane_offsets(&parts, ty)?.ok_or_else(|| Error::internal("a gather has no offsets"))?;
        let offsets = self.scale_lanes(offsets, part_count(element));
        Ok(number::load(self.b, element, Address { stride: 0, ..address }, |b, address| {
            b.gather(address, offsets, mask)
        }))
    }

    pub(super) fn store(&mut self, store: &Store, value: Number) -> Result<()> {
        if let Some(numbers) = self.in_registers(store.buffer) {
            self.buffers[store.buffer] = Storage::Registers(self.replaced(&numbers, &store.position, value)?.into());
            return Ok(());
        }
        let (element, parts) = (self.graph.element(store.value), self.take_apart(&store.position));
        if !parts.irregular.is_empty() {
            return Err(Error::internal("the lanes of a store are not evenly spaced"));
        }
        let pointer = self.buffers[store.buffer].pointer(self.b, element);
        let address = self.address(element, pointer, &parts.first, parts.stride)?;
        number::store(self.b, element, address, value);
        Ok(())
    }
}
