//! Integer elements as positions in arrays.

use pjrt_cpu_ir::{BinaryOp, Direction, ElementType, Op, Scalar};

use super::{Affine, Graph, Guard, Node, NodeId};

/// The most operations that are followed from an index back to an iota.
const LONGEST_CHAIN: usize = 4;

impl Graph {
    /// An integer element clamped to `0..=largest`: as an element, and as a position.
    pub fn clamped(&mut self, node: NodeId, largest: usize) -> (NodeId, Affine) {
        let (element, largest) = (self.element(node), self.reachable(node, largest));
        let known = match self.as_constant(node) {
            Some(Scalar::Int(value)) => Some(value.clamp(0, largest.into()) as i64),
            _ => (largest == 0).then_some(0),
        };
        if let Some(known) = known {
            return (self.constant(element, known), Affine::constant(known));
        }
        if let Some(position) = self.evenly_spaced(node, largest) {
            return (node, position);
        }
        let (low, high) = (self.constant(element, 0), self.constant(element, largest));
        let raised = if element.is_signed() { self.binary(BinaryOp::Maximum, node, low) } else { node };
        let clamped = self.binary(BinaryOp::Minimum, raised, high);
        (clamped, self.position_from_data(clamped, largest))
    }

    /// Whether an integer element is in `0..=largest`, and the position that it is in that case.
    pub fn tested(&mut self, node: NodeId, largest: usize) -> (Guard, Affine) {
        let largest = self.reachable(node, largest);
        if let Some(position) = self.evenly_spaced(node, largest) {
            return (None, position);
        }
        // Taken as unsigned, a negative number is too large.
        let unsigned = ElementType::integer(self.element(node).bits(), false).unwrap_or(ElementType::U64);
        let (bits, limit) = (self.convert(node, unsigned), self.constant(unsigned, largest));
        let fits =
            self.apply(Op::Compare { direction: Direction::Le, total_order: false }, &[bits, limit], ElementType::Pred);
        (Some(fits), self.position_from_data(node, largest))
    }

    /// A limit, lowered to what the type of a node can hold.
    fn reachable(&self, node: NodeId, largest: usize) -> i64 {
        (largest as i128).min(self.element(node).integer_range().1) as i64
    }

    fn position_from_data(&mut self, node: NodeId, largest: i64) -> Affine {
        let signed = if largest > i32::MAX.into() { self.convert(node, ElementType::S64) } else { node };
        Affine::of(self.index_node(Node::Data(signed), largest))
    }

    /// The position that an element is, if it follows from counters and stays in `0..=largest`.
    fn evenly_spaced(&self, node: NodeId, largest: i64) -> Option<Affine> {
        let position = self.as_position(node, LONGEST_CHAIN)?;
        let (low, high) = self.range(&position);
        (low >= 0 && high <= largest).then_some(position)
    }

    /// Every step must stay within 32 bits and within its type, so that neither it nor the position wraps.
    fn as_position(&self, node: NodeId, steps: usize) -> Option<Affine> {
        let operand = |node: NodeId| self.as_position(node, steps.checked_sub(1)?);
        let position = match (&self.info(node).node, self.as_constant(node)) {
            (_, Some(Scalar::Int(value))) => Affine::constant(i32::try_from(value).ok()?.into()),
            (Node::Position(position), _) => position.clone(),
            (Node::Apply(Op::Binary(op), operands), _) => {
                let (a, b) = (operand(operands[0])?, operand(operands[1])?);
                match op {
                    BinaryOp::Add => a.plus(&b, 1),
                    BinaryOp::Subtract => a.plus(&b, -1),
                    BinaryOp::Multiply => a.scaled(b.as_constant()?),
                    _ => return None,
                }
            }
            _ => return None,
        };
        self.holds_positions(&position, &[self.element(node), ElementType::S32]).then_some(position)
    }
}
