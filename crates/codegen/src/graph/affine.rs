//! Positions in arrays, as sums of loop counters and other index nodes.

use pjrt_cpu_ir::ElementType;
use smallvec::SmallVec;

use super::{Graph, Node, NodeId};

/// How deeply quotients may nest in a position that is taken apart again. Writing them out takes exponential time.
const MAX_NESTED_QUOTIENTS: usize = 3;
/// The widest bounds, beyond the array's own, on such a position. Each reshape widens them, until they would overflow.
const MAX_SLACK: i64 = 1 << 31;

/// A constant plus multiples of index nodes. The terms are sorted by node, and no factor is zero.
///
/// Arithmetic wraps. Positions that are really read are small, but those under a false guard can be anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub constant: i64,
    pub terms: SmallVec<[(NodeId, i64); 3]>,
}

/// One position along each axis of an array.
pub(crate) type Index = SmallVec<[Affine; 2]>;

pub(crate) fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl Affine {
    pub fn constant(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    pub fn of(node: NodeId) -> Self {
        Self { constant: 0, terms: SmallVec::from_slice(&[(node, 1)]) }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The factor of a node, which is zero if it has no term.
    pub fn factor(&self, node: NodeId) -> i64 {
        self.terms.iter().find(|term| term.0 == node).map_or(0, |term| term.1)
    }

    pub fn shifted(&self, amount: i64) -> Self {
        Self { constant: self.constant.wrapping_add(amount), terms: self.terms.clone() }
    }

    pub fn scaled(&self, factor: i64) -> Self {
        Self::default().plus(self, factor)
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Self, factor: i64) -> Self {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(node, own) in &other.terms {
            let added = own.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&node, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(added),
                Err(at) => self.terms.insert(at, (node, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// The row-major position of an index.
    pub fn flatten(index: &[Affine], dims: &[usize]) -> Self {
        index
            .iter()
            .zip(dims)
            .fold(Self::default(), |outer, (position, &size)| position.clone().plus(&outer, size as i64))
    }
}

impl Graph {
    /// Bounds on a position, both inclusive. They saturate.
    pub fn range(&self, position: &Affine) -> (i64, i64) {
        position.terms.iter().fold((position.constant, position.constant), |(low, high), &(node, factor)| {
            let reach = self.info(node).largest.saturating_mul(factor);
            (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
        })
    }

    /// The position divided by a positive constant, rounded down.
    pub fn quotient(&mut self, position: &Affine, divisor: i64) -> Affine {
        let (mut whole, mut rest) = (Affine::default(), Affine::constant(position.constant));
        for &(node, factor) in &position.terms {
            match factor % divisor {
                0 => whole.terms.push((node, factor / divisor)),
                _ => rest.terms.push((node, factor)),
            }
        }
        // What is left is moved to start in `0..divisor`, so that the division never sees a negative number.
        let (low, high) = self.range(&rest);
        whole.constant = low.div_euclid(divisor);
        let largest = high.div_euclid(divisor).saturating_sub(whole.constant);
        if largest == 0 {
            return whole;
        }
        let rest = rest.shifted(whole.constant.wrapping_mul(divisor).wrapping_neg());
        let node = self.index_node(Node::Quotient(rest, divisor), largest);
        whole.plus(&Affine::of(node), 1)
    }

    fn nests_quotients(&self, position: &Affine, depth: usize) -> bool {
        let nests = |term: &(NodeId, i64)| match &self.info(term.0).node {
            Node::Quotient(inner, _) => self.nests_quotients(inner, depth - 1),
            _ => false,
        };
        depth == 0 || position.terms.iter().any(nests)
    }

    /// A position among `count` elements that has become unwieldy, as a single index that is computed like data.
    fn fresh_position(&mut self, position: &Affine, count: usize) -> Option<Affine> {
        let (low, high) = self.range(position);
        let is_loose = low < -MAX_SLACK || high.saturating_sub(count as i64) > MAX_SLACK;
        (is_loose || self.nests_quotients(position, MAX_NESTED_QUOTIENTS)).then(|| {
            let element = self.position(position, ElementType::S64);
            self.clamped(element, count - 1).1
        })
    }

    /// The index at a row-major position. Remainders are differences, so flattening it gives the position back.
    pub fn unflatten(&mut self, position: &Affine, dims: &[usize]) -> Index {
        let mut index = Index::from_elem(Affine::default(), dims.len());
        let outermost = dims.iter().position(|&size| size > 1).unwrap_or(dims.len());
        let divides = dims.iter().filter(|&&size| size > 1).count() > 1;
        let fresh = if divides { self.fresh_position(position, dims.iter().product()) } else { None };
        let position = fresh.as_ref().unwrap_or(position);
        let (mut inner, mut stride) = (position.clone(), 1);
        for axis in (outermost..dims.len()).rev() {
            if axis == outermost {
                index[axis] = std::mem::take(&mut inner);
            } else if dims[axis] > 1 {
                stride *= dims[axis] as i64;
                let outer = self.quotient(position, stride);
                index[axis] = std::mem::replace(&mut inner, outer.clone()).plus(&outer, -(dims[axis] as i64));
            }
        }
        index
    }

    /// The index of the same element under other dimensions.
    pub fn reshape(&mut self, index: &[Affine], from: &[usize], to: &[usize]) -> Index {
        // Runs of axes with equal products are mapped one by one, which keeps the other axes' positions simple.
        let mut result = Index::new();
        let (mut start, mut end) = (0, 0);
        while result.len() < to.len() {
            let first = result.len();
            let (mut last, mut have, mut want) = (first + 1, 1, to[first]);
            while have != want {
                if have < want {
                    have *= from[end];
                    end += 1;
                } else {
                    want *= to[last];
                    last += 1;
                }
            }
            let position = Affine::flatten(&index[start..end], &from[start..end]);
            result.extend(self.unflatten(&position, &to[first..last]));
            start = end;
        }
        result
    }
}
