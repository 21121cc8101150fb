//! Lets a device work while its messages to and from other processes are under way.
//!
//! First the order gets a product between each large exchange and whatever needs its result. Then each exchange learns how
//! many thunks may run before it ends, and keeps its memory for so long. One exchange is under way at a time.

use pjrt_cpu_ir::{FusionKind, Op};
use rustc_hash::FxHashSet;

use crate::analysis::Analysis;
use crate::buffers::Buffers;
use crate::thunk::{Action, Thunk, Use};

/// A smaller exchange takes no longer than it takes to hand it to another thread.
const LEAST_BYTES: usize = 64 << 10;
/// How many instructions may change places for one exchange, which keeps the search linear.
const REACH: usize = 32;

pub(crate) fn reorder(analysis: &Analysis<'_>, order: &mut [usize]) {
    let instructions = analysis.computation.instructions();
    let is_product = |position: usize| {
        matches!(
            instructions[position].op,
            Op::Dot(_) | Op::Convolution(_) | Op::Fusion(FusionKind::Dot) | Op::RowTiles(_)
        )
    };
    let sources = |position: usize| instructions[position].operands.iter().map(|operand| operand.instruction());
    for at in 0..order.len() {
        let exchange = &instructions[order[at]];
        if !matches!(exchange.op, Op::Collective(_)) || exchange.shape().bytes() < LEAST_BYTES {
            continue;
        }
        // What needs it waits for the next product that does not, as a sum of gradients does for the next layer's.
        let mut waiting = FxHashSet::from_iter([order[at]]);
        let next = order[at + 1..].iter().take(REACH).position(|&own| {
            let waits = instructions[own].has_side_effect() || sources(own).any(|source| waiting.contains(&source));
            waiting.extend(waits.then_some(own));
            !waits && is_product(own)
        });
        let is_needed_soon = |next: usize| order[at + 1..][..next].iter().any(|&own| is_product(own));
        if let Some(next) = next.filter(|&next| !is_needed_soon(next)) {
            order[at + 1..][..=next].sort_by_key(|own| waiting.contains(own));
            continue;
        }
        // Or else it starts before the last product, as the gather of the next layer's weights does.
        let mut needed = FxHashSet::from_iter(sources(order[at]));
        let earlier = order[..at].iter().rev().take(REACH).take_while(|&&own| !instructions[own].has_side_effect());
        let last = earlier.clone().position(|&own| {
            if needed.contains(&own) {
                needed.extend(sources(own));
            }
            is_product(own)
        });
        if let Some(first) = last.map(|back| at - 1 - back).filter(|&first| !needed.contains(&order[first])) {
            needed.insert(order[at]);
            order[first..=at].sort_by_key(|own| !needed.contains(own));
        }
    }
}

/// Sets how many thunks follow each exchange before it has to end. Their places still name buffers.
pub(crate) fn defer_waits(thunks: &mut [Thunk], buffers: &mut Buffers) {
    for at in 0..thunks.len() {
        thunks[at].blocks_mut().into_iter().for_each(|block| defer_waits(block, buffers));
        let [Thunk { action: Action::Library(call), .. }, rest @ ..] = &mut thunks[at..] else { continue };
        if !call.is_exchange || call.results[0].bytes < LEAST_BYTES {
            continue;
        }
        let [sent, received] = [call.operands[0], call.results[0]].map(|span| buffers.owner(span.place));
        let is_independent = |thunk: &&Thunk| {
            let mut is_independent =
                thunk.blocks().is_empty() && !matches!(&thunk.action, Action::Library(own) if own.is_ordered);
            thunk.own_uses(&mut |place, usage| {
                let buffer = buffers.owner(place);
                is_independent &= buffer != received && (buffer != sent || usage == Use::Read);
            });
            is_independent
        };
        call.overlapped = rest.iter().take_while(is_independent).count();
        if let Some(last) = rest[..call.overlapped].last() {
            [sent, received].into_iter().for_each(|buffer| buffers.reserve_until(buffer, last.time));
        }
    }
}
