use hlo_proto::{HloInstructionProto, HloModuleConfigProto, HloModuleProto, HloModuleProtoWithConfig, HloProto};
use pjrt_cpu_hlo::{read_proto, read_proto_with_config};
use pjrt_cpu_ir::ErrorKind;
use prost::Message;

use crate::assert_is_operations;

const OPERATIONS: &[u8] = include_bytes!("fixtures/operations.pb");

#[test]
fn a_module_is_read_alone_and_in_its_wrappers() {
    assert_is_operations(&read_proto(OPERATIONS).unwrap());
    let hlo_module = Some(HloModuleProto::decode(OPERATIONS).unwrap());
    assert_is_operations(&read_proto(&HloProto { hlo_module: hlo_module.clone() }.encode_to_vec()).unwrap());
    let with_config = HloModuleProtoWithConfig { hlo_module, config: Some(HloModuleConfigProto::default()) };
    assert_is_operations(&read_proto_with_config(&with_config.encode_to_vec()).unwrap());
    assert!(read_proto_with_config(OPERATIONS).is_err_and(|error| error.message().contains("holds no module")));
}

#[test]
fn an_error_names_the_instruction_and_the_reason() {
    type Damage = fn(&mut HloInstructionProto);
    let cases: [(Damage, &str); 5] = [
        (|it| it.dimensions = vec![5], "hlo.reduce at sums: the reduced axes [5] must be below the rank, 2"),
        (|it| it.operand_ids[0] = it.id, "hlo.reduce at sums: an operand is not defined before it"),
        (|it| it.called_computation_ids = vec![-7], "hlo.reduce at sums: no computation has the id -7"),
        (|it| it.shape = None, "hlo.reduce at sums: has no shape"),
        (|it| it.opcode = "frobnicate".into(), "hlo.frobnicate at sums: the operation is unknown"),
    ];
    for (damage, expected) in cases {
        let mut module = HloModuleProto::decode(OPERATIONS).unwrap();
        let mut instructions = module.computations.iter_mut().flat_map(|computation| &mut computation.instructions);
        damage(instructions.find(|instruction| instruction.name == "sums").unwrap());
        assert_eq!(read_proto(&module.encode_to_vec()).unwrap_err().message(), expected);
    }
}

#[test]
fn damage_gives_an_error_or_a_valid_program() {
    for position in 0..OPERATIONS.len() {
        let mut damaged = OPERATIONS.to_vec();
        damaged[position] ^= 1 << (position % 8);
        if let Ok(module) = read_proto(&damaged) {
            pjrt_cpu_ir::verify(&module.entry).unwrap();
        }
    }
}

#[test]
fn empty_instructions_are_refused_before_they_fill_the_memory() {
    for (count, kind) in [(1 << 20, ErrorKind::InvalidArgument), (1 << 23, ErrorKind::ResourceExhausted)] {
        let mut module = Vec::new();
        prost::encoding::bytes::encode(3, &[2 << 3 | 2, 0].repeat(count), &mut module);
        let error = read_proto(&module).unwrap_err();
        assert!(error.kind() == kind && error.message().contains("instructions"), "{error}");
    }
}
