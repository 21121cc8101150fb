//! Transfers to and from the host, which become custom calls that the runtime serves.

use pjrt_cpu_ir::{Attribute, CustomCall, ElementType, Error, Literal, Op, Result, Values, ensure};

use super::custom_call::TYPED_FFI;
use super::sharding;
use super::site::Site;
use crate::generic::Attr;

/// `infeed`, `outfeed`, `send` or `recv`.
pub fn transfer(site: &mut Site) -> Result<Values> {
    let mut attributes = Vec::new();
    if matches!(site.op.name, "send" | "recv") {
        if !site.attributes.flag("is_host_transfer")? {
            return Err(Error::unimplemented("only transfers with the host are supported: use a collective"));
        }
        let channel = Literal::scalar(ElementType::S64, site.attributes.get("channel_id", Attr::int)?);
        attributes.push(("channel".to_owned(), Attribute::Scalar(channel)));
    }
    let is_outward = matches!(site.op.name, "send" | "outfeed");
    let is_token = |element: Option<ElementType>| element == Some(ElementType::Token);
    let ends = (site.operands.last().map(|&last| site.element(last)), site.shapes.last().map(|last| last.element));
    let others = if is_outward { site.shapes.len() } else { site.operands.len() };
    ensure!(is_token(ends.0) && is_token(ends.1) && others == 1, "takes a token last, and gives one last");
    site.emit(Op::CustomCall(Box::new(CustomCall {
        target: if is_outward { CustomCall::TO_HOST } else { CustomCall::FROM_HOST }.to_owned(),
        api_version: TYPED_FFI,
        attributes,
        has_side_effect: true,
        partition: sharding::placement(site)?,
        ..CustomCall::default()
    })))
}
