//! What a thunk is called in profiles, plans and errors.

use std::fmt::Write;

use pjrt_cpu_ir::{Computation, Error, FusionKind, Instruction, Location, Op, Region, Shape, Shapes};

/// How many shapes or operations a description lists.
const MOST_LISTED: usize = 6;

/// The instruction that a thunk came from.
pub struct Label {
    /// The operation, or the target of a custom call.
    pub operation: String,
    /// Where the instruction came from.
    pub location: Location,
    operands: Vec<Shape>,
    results: Shapes,
    fusion: Option<Region>,
}

impl Label {
    pub(crate) fn of(computation: &Computation, instruction: &Instruction) -> Self {
        let operation = match &instruction.op {
            Op::CustomCall(call) => &call.target,
            Op::Fusion(FusionKind::Scalar) => "scalar_fusion",
            Op::Fusion(FusionKind::Unset) => "unset",
            op => op.name(),
        };
        let is_library = instruction.regions.is_empty() || instruction.op == Op::Fusion(FusionKind::Dot);
        let operands = instruction.operands.iter().filter(|_| is_library).map(|&value| computation.shape(value));
        Self {
            operation: operation.to_owned(),
            location: instruction.location.clone(),
            operands: operands.cloned().collect(),
            results: instruction.shapes.clone(),
            fusion: instruction.regions.first().filter(|_| matches!(instruction.op, Op::Fusion(_))).cloned(),
        }
    }

    /// A copy that the plan needs.
    pub(crate) fn copy(shape: &Shape, location: &Location) -> Self {
        let results = Shapes::from_elem(shape.clone(), 1);
        Self { operation: "copy".to_owned(), location: location.clone(), operands: Vec::new(), results, fusion: None }
    }

    /// Streams, which stand for no one instruction.
    pub(crate) fn concurrent() -> Self {
        let (location, operands, results, fusion) = Default::default();
        Self { operation: "concurrent".to_owned(), location, operands, results, fusion }
    }

    /// The operation, what is fused into it, and its shapes.
    pub fn describe(&self) -> String {
        let mut text = self.operation.clone();
        if let Some(region) = &self.fusion {
            let _ = write!(text, "({})", list(&fused_operations(region)));
        }
        if !self.operands.is_empty() {
            let _ = write!(text, "({})", list(&self.operands));
        }
        if !self.results.is_empty() {
            let _ = write!(text, " -> {}", list(&self.results));
        }
        text
    }

    /// Puts the instruction in front of an error.
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        match self.location.as_str() {
            Some(place) => error.context(format_args!("{} at {place}", self.operation)),
            None => error.context(&self.operation),
        }
    }
}

/// The distinct operations of a region, the last first, for those say most about it.
fn fused_operations(region: &Computation) -> Vec<&'static str> {
    let mut names = Vec::new();
    for instruction in region.instructions().iter().rev() {
        let is_filler = matches!(instruction.op, Op::Parameter(_) | Op::Constant(_) | Op::Reshape | Op::Broadcast(_));
        if !is_filler && !names.contains(&instruction.op.name()) {
            names.push(instruction.op.name());
        }
    }
    names
}

fn list(items: &[impl ToString]) -> String {
    let mut texts: Vec<String> = items.iter().take(MOST_LISTED).map(ToString::to_string).collect();
    if items.len() > MOST_LISTED {
        texts.push(format!("{} more", items.len() - MOST_LISTED));
    }
    texts.join(", ")
}
