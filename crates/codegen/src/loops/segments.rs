//! Shares a scatter among threads, so that each place still gets its updates from one thread, and in order.
//!
//! A first stage finds out whether the updates are sorted by where they go, as those of a sparse matrix or a segment sum
//! are. If so, each task takes a run of whole segments. If not, each of a few tasks *owns* a range of the target, goes
//! through all the indices and takes what falls to it. That pays only for large windows, so single elements stay serial.

use pjrt_cpu_ir::{ElementType, Result};
use pjrt_cpu_kernel_ir::{Address, Binary, Builder, Comparison, Index, IndexBinary, IndexOp, Memory, Type, Value};
use pjrt_cpu_target::Target;

use super::cost::choose_lanes;
use super::nest::{Nest, Role};
use super::{reserve, schedule};
use crate::Stage;
use crate::graph::{Affine, Emitter, Graph, Node, NodeId, Storage};

/// What it costs an owner to pass over an update that is not its own, with the branch that it cannot foresee.
const SKIP_CYCLES: u64 = 8;
/// A narrower window takes a vector or two, whose instructions overlap with the next one's, whatever their estimate.
const NARROWEST_OWNED: usize = 32;
/// The fewest updates of a task.
const SHORTEST_PART: usize = 16;

/// A scatter that is cut into parts.
pub(super) struct Segments<'a> {
    nest: &'a Nest,
    buffer_count: usize,
    /// The loop over the updates.
    updates: NodeId,
    /// Where an update's window starts, but for what all have in common. It lies in the target if the window does. Windows that start at different places do not overlap.
    origin: Affine,
    parts: usize,
    /// The first of the scratch's words that tell for each part whether it is out of order.
    flags: i64,
}

impl<'a> Segments<'a> {
    /// The stages of a scatter into so many elements, if it has a form that can be shared and is worth that.
    pub fn stages(
        nest: &'a Nest,
        target_count: usize,
        buffer_count: usize,
        scratch_bytes: &mut usize,
        target: Target,
    ) -> Result<Option<Vec<Stage>>> {
        let [outer, window @ ..] = &nest.loops[..] else { return Ok(None) };
        if outer.role != Role::Ordered || window.iter().any(|level| level.role != Role::FreeInside) {
            return Ok(None);
        }
        let (graph, updates) = (&nest.graph, outer.counter);
        let mut origin = nest.stores[0].position.clone();
        origin.terms.retain(|term| graph.depends_on(term.0, updates));
        let (count, (lanes, cycles)) = (graph.size(updates), choose_lanes(nest, target));
        let tasks = target.task_count(cycles).min(count / SHORTEST_PART);
        if tasks < 2 || !is_plain(graph, &origin) {
            return Ok(None);
        }
        let is_wide = graph.volume(&window.iter().map(|level| level.counter).collect::<Vec<_>>()) >= NARROWEST_OWNED;
        let worthwhile = if is_wide { (cycles / count as u64 / SKIP_CYCLES) as usize } else { 1 };
        let owners = worthwhile.clamp(1, target.threads.min(tasks));
        // Owners must not wait for each other's threads.
        let parts = if owners > 1 { target.threads.min(tasks) } else { tasks };
        let flags = reserve(scratch_bytes, parts, ElementType::S64);
        let segments = Self { nest, buffer_count, updates, origin, parts, flags };
        let stage = |kernel, cycles| Stage { kernel, items: parts, item_alignment: 1, cycles, polls: false };
        let check = stage(segments.check()?.finish(count / parts), count as u64);
        let lane_run = lanes.map_or(0, |lanes| graph.size(lanes));
        Ok(Some(vec![check, stage(segments.scatter(lanes, owners, target_count)?.finish(lane_run), cycles)]))
    }

    fn count(&self) -> usize {
        self.nest.graph.size(self.updates)
    }

    fn buffers(&self, b: &mut Builder) -> Vec<Storage> {
        (0..self.buffer_count).map(|buffer| Storage::Memory(b.index(IndexOp::Buffer(buffer)))).collect()
    }

    fn flag(&self, b: &mut Builder, part: Index) -> Address {
        let pointer = b.index(IndexOp::Buffer(self.buffer_count - 1));
        Address { pointer, index: Some(part), offset: self.flags, stride: 0, memory: Memory::I64 }
    }

    /// The origin of an update, or of one in each lane from that on.
    fn origin_at(&self, b: &mut Builder, update: Index, in_lanes: bool) -> Result<Value> {
        let buffers = self.buffers(b);
        let mut emitter = Emitter::new(b, &self.nest.graph, buffers, in_lanes.then_some(self.updates));
        emitter.bind(self.updates, update);
        emitter.in_lanes(&self.origin, Type::I64)
    }

    /// `min(part * length, limit)`.
    fn start_of(b: &mut Builder, part: Index, length: usize, limit: usize) -> Index {
        let (length, limit) = (b.index_const(length as i64), b.index_const(limit as i64));
        let start = b.index_binary(IndexBinary::Mul, part, length);
        b.index_binary(IndexBinary::Min, start, limit)
    }

    /// Compares each update with the next.
    fn check(&self) -> Result<Builder> {
        let mut b = Builder::new();
        let (begin, end, one) = (b.index(IndexOp::Begin), b.index(IndexOp::End), b.index_const(1));
        let (clear, set) = (b.int(Type::I64, 0), b.int(Type::I64, 1));
        let part = b.begin_for();
        let next_part = b.index_binary(IndexBinary::Add, part, one);
        let [first, last] = [part, next_part]
            .map(|own| Self::start_of(&mut b, own, self.count().div_ceil(self.parts), self.count() - 1));
        let flag = b.var(clear);

        let update = b.begin_for_lanes();
        let next = b.index_binary(IndexBinary::Add, update, one);
        let (own, next) = (self.origin_at(&mut b, update, true)?, self.origin_at(&mut b, next, true)?);
        let (descends, so_far) = (b.compare(Comparison::Lt, next, own), b.get(flag));
        let flagged = b.select(descends, set, so_far);
        b.set(flag, flagged);
        b.end_for_lanes(update, first, last);

        let pairs = b.begin_fold_lanes(&[flag]);
        let own = b.get(flag);
        let either = b.binary(Binary::Or, own, pairs[0].1);
        b.set(flag, either);
        b.end_fold_lanes(pairs);
        let (address, value) = (self.flag(&mut b, part), b.get(flag));
        b.store(address, value, None);
        b.end_for(part, begin, end);
        Ok(b)
    }

    fn is_sorted(&self, b: &mut Builder) -> Value {
        let (clear, first, end) = (b.int(Type::I64, 0), b.index_const(0), b.index_const(self.parts as i64));
        let any = b.var(clear);
        let part = b.begin_for();
        let address = self.flag(b, part);
        let (flag, so_far) = (b.load(address, None), b.get(any));
        let either = b.binary(Binary::Or, so_far, flag);
        b.set(any, either);
        b.end_for(part, first, end);
        let any = b.get(any);
        b.compare(Comparison::Eq, any, clear)
    }

    /// If the updates are sorted, the first of a part that is not of a segment that began before it. A binary search.
    fn boundary(&self, b: &mut Builder, part: Index) -> Result<Value> {
        let start = Self::start_of(b, part, self.count().div_ceil(self.parts), self.count());
        let (zero, one) = (b.index_const(0), b.index_const(1));
        let before = b.index_binary(IndexBinary::Sub, start, one);
        let before = b.index_binary(IndexBinary::Max, before, zero);
        let segment = self.origin_at(b, before, false)?;
        let [zero, one, count] = [0, 1, self.count() as i64].map(|number| b.int(Type::I64, number));
        let start = b.splat(Type::I64, start);
        let is_first = b.compare(Comparison::Eq, start, zero);
        let end = b.select(is_first, zero, count);
        let (lower, upper) = (b.var(start), b.var(end));

        b.begin_block();
        let (low, high) = (b.get(lower), b.get(upper));
        let goes_on = b.compare(Comparison::Lt, low, high);
        b.begin_block();
        let sum = b.add(low, high);
        let middle = b.shift(Binary::ShiftRight, sum, 1);
        let update = b.index(IndexOp::FirstLane(middle));
        let origin = self.origin_at(b, update, false)?;
        let (is_beyond, after) = (b.compare(Comparison::Lt, segment, origin), b.add(middle, one));
        let (low, high) = (b.select(is_beyond, low, after), b.select(is_beyond, middle, high));
        b.set(lower, low);
        b.set(upper, high);
        b.end_while(goes_on);
        Ok(b.get(lower))
    }

    fn scatter(&self, lanes: Option<NodeId>, owners: usize, target_count: usize) -> Result<Builder> {
        let mut b = Builder::new();
        let (share, is_sorted) = ([IndexOp::Begin, IndexOp::End].map(|op| b.index(op)), self.is_sorted(&mut b));
        let [zero, count, all] = [0, self.count(), target_count].map(|number| b.int(Type::I64, number as i64));
        // Out of order, a task takes all updates if it owns a range, and otherwise none.
        let owned = share.map(|part| {
            let start = Self::start_of(&mut b, part, target_count.div_ceil(owners), target_count);
            b.splat(Type::I64, start)
        });
        let owns_some = b.compare(Comparison::Lt, owned[0], owned[1]);
        let unsorted_end = b.select(owns_some, count, zero);
        let (first, end) = (self.boundary(&mut b, share[0])?, self.boundary(&mut b, share[1])?);
        let (first, end) = (b.select(is_sorted, first, zero), b.select(is_sorted, end, unsorted_end));
        let range = (b.index(IndexOp::FirstLane(first)), b.index(IndexOp::FirstLane(end)));
        let (low, high) = (b.select(is_sorted, zero, owned[0]), b.select(is_sorted, all, owned[1]));
        let width = b.sub(high, low);

        let (nest, buffers) = (self.nest, self.buffers(&mut b));
        let roots: Vec<NodeId> = Graph::stored(&nest.stores).collect();
        let loops = schedule::ordered_loops(nest, lanes);
        let window: Vec<_> = loops[1..].iter().map(|level| (level.counter, None)).collect();
        let mut emitter = Emitter::new(&mut b, &nest.graph, buffers, lanes);
        emitter.loops(&[(self.updates, Some(range))], &roots, &|emitter| {
            let write = |emitter: &mut Emitter| {
                emitter.loops(&window, &roots, &|emitter| emitter.when(nest.condition, &|own| own.stores(&nest.stores)))
            };
            if owners == 1 {
                return write(emitter);
            }
            let origin = emitter.in_lanes(&self.origin, Type::I64)?;
            let distance = emitter.b.sub(origin, low);
            let is_own = emitter.b.compare(Comparison::LtUnsigned, distance, width);
            emitter.branch(is_own, &write)
        })?;
        Ok(b)
    }
}

/// Whether a position can be computed in lanes, and costs too little to mind computing it again.
fn is_plain(graph: &Graph, position: &Affine) -> bool {
    const MOST_NODES: usize = 64;
    let mut nodes: Vec<NodeId> = position.terms.iter().map(|term| term.0).collect();
    for visited in 0..MOST_NODES {
        let Some(&node) = nodes.get(visited) else { return true };
        let node = &graph.info(node).node;
        if matches!(node, Node::Call(..) | Node::Fold(_)) {
            break;
        }
        let unseen: Vec<_> = graph.operands(node).into_iter().filter(|operand| !nodes.contains(operand)).collect();
        nodes.extend(unseen);
    }
    false
}
