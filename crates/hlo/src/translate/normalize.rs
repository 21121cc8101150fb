//! Changes to a module that leave the translation fewer cases.

use hlo_proto::{HloInstructionProto, HloModuleProto, PrimitiveType, ShapeProto};
use rustc_hash::FxHashSet;

/// Makes the names of computations distinct, spells opcodes as StableHLO does, and makes everything synchronous.
pub fn normalize(proto: &mut HloModuleProto) {
    let mut taken = FxHashSet::default();
    for computation in &mut proto.computations {
        if !taken.insert(computation.name.clone()) {
            computation.name = format!("{}#{}", computation.name, computation.id);
        }
        for instruction in &mut computation.instructions {
            if instruction.opcode.contains('-') {
                instruction.opcode = instruction.opcode.replace('-', "_");
            }
            make_synchronous(instruction);
        }
    }
}

/// The start of an asynchronous pair does all the work, and gives what the pair gives. The rest hands that on.
fn make_synchronous(it: &mut HloInstructionProto) {
    let Some(shape) = &mut it.shape else { return };
    let keep = |shape: &mut ShapeProto, index: usize| {
        if index < shape.tuple_shapes.len() {
            *shape = shape.tuple_shapes.swap_remove(index);
        }
    };
    match it.opcode.rsplit_once('_').unwrap_or(("", &it.opcode)) {
        // These give their data, a context and a token.
        ("", "send") => keep(shape, 2),
        ("", "recv") if shape.element_type() == PrimitiveType::Tuple && shape.tuple_shapes.len() == 3 => {
            shape.tuple_shapes.remove(1);
        }
        (name, "start") => {
            match name {
                "all_reduce" => {}
                "copy" => keep(shape, 0),
                _ => keep(shape, 1),
            }
            it.opcode = if name == "async" { "call" } else { name }.to_owned();
        }
        (name, "update") if !name.is_empty() => it.opcode = "async_update".to_owned(),
        (_, "done") => it.opcode = "copy".to_owned(),
        _ => {}
    }
}
