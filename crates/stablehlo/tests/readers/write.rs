use std::sync::Arc;

use pjrt_cpu_ir::{
    Attribute, BinaryOp, Builder, Collective, CollectiveKind, CustomCall, Dims, Donation, ElementType, GroupMode,
    Literal, Manual, Module, Op, Port, Shape, Sharding, UnaryOp, Value,
};
use pjrt_cpu_stablehlo::{read_text, write};

use crate::{OPERATIONS, run};

fn round_trip(module: &Module) -> Module {
    let text = write(module).unwrap();
    read_text(&text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn module(parameter: Shape, build: impl FnOnce(&mut Builder, Value) -> Vec<Value>) -> Module {
    let mut builder = Builder::new();
    let x = builder.parameter(parameter);
    let results = build(&mut builder, x);
    Module::new("a \"name\"", builder.finish(&results).unwrap())
}

fn matrix(element: ElementType) -> Shape {
    Shape::new(element, &[2, 4])
}

#[test]
fn a_module_comes_back_as_it_was() {
    let module = read_text(OPERATIONS).unwrap();
    assert_eq!(round_trip(&module), module);
}

#[test]
fn constants_of_every_type_keep_their_bits() {
    let mut rng = fastrand::Rng::with_seed(0);
    for &element in ElementType::ALL.iter().filter(|element| element.bits() > 0) {
        for dims in [&[][..], &[0, 2], &[2, 1, 128], &[300]] {
            let literal = Literal::from_bits_fn(Shape::new(element, dims), |_| rng.u128(..) >> (128 - element.bits()));
            let module = module(Shape::scalar(element), |builder, _| vec![builder.constant(literal.clone())]);
            assert_eq!(run(&round_trip(&module)), [literal], "{element}");
        }
    }
}

#[test]
fn what_stablehlo_lacks_is_replaced_by_an_equivalent() {
    for element in [ElementType::U8, ElementType::S32, ElementType::F32] {
        let module = module(matrix(element), |builder, x| {
            let x = builder.push(Op::Reverse(Dims::from_slice(&[1])), &[x], matrix(element));
            let mut results = vec![builder.unary(UnaryOp::Abs, x), builder.unary(UnaryOp::Sign, x)];
            for (combine, reverse) in [
                (BinaryOp::Add, false),
                (BinaryOp::Multiply, true),
                (BinaryOp::Maximum, true),
                (BinaryOp::Minimum, false),
            ] {
                results.push(builder.push(Op::Scan { axis: 1, reverse, combine }, &[x], matrix(element)));
            }
            results.extend(builder.push_inferred(
                Op::TopK { largest: false },
                &[x],
                vec![],
                &[Shape::new(element, &[2, 2])],
            ));
            let starts = [ElementType::U64, ElementType::S8].map(|start| builder.constant(Literal::scalar(start, -1)));
            results.push(builder.dynamic_slice(x, &starts, &[1, 2]));
            results
        });
        assert_eq!(run(&round_trip(&module)), run(&module), "{element}");
    }
}

#[test]
fn custom_calls_devices_and_ports_come_back() {
    let whole = matrix(ElementType::F32);
    let rows = Sharding::Tiled { tiles: Dims::from_slice(&[2, 1]), partitions: vec![2, 3, 0, 1], terms: 1 };
    let body = module(Shape::new(ElementType::F32, &[1, 4]), |builder, x| {
        let sum = builder.binary_region(BinaryOp::Add, ElementType::F32).into_iter().collect();
        let all = Collective {
            kind: CollectiveKind::AllReduce,
            groups: vec![vec![0, 1, 2], vec![3]],
            mode: GroupMode::FlattenedIds,
        };
        builder.push_many(Op::Collective(all.into()), &[x], sum, [builder.shape(x).clone()].into()).to_vec()
    });
    let call = CustomCall {
        target: "solve".into(),
        api_version: 4,
        attributes: vec![
            ("mode".into(), Attribute::Scalar(Literal::scalar(ElementType::U8, 200))),
            ("more".into(), Attribute::Dictionary(vec![("text".into(), Attribute::String(b"\xff\"\n".into()))])),
        ],
        has_side_effect: true,
        operand_layouts: vec![Dims::from_slice(&[0, 1])],
        aliases: vec![(0, 0)],
        ..CustomCall::default()
    };
    let mut module = module(whole.clone(), |builder, x| {
        let solved = builder.push(Op::CustomCall(call.into()), &[x], whole.clone());
        let manual = Op::Manual(
            Manual { operands: vec![rows.clone()], results: vec![rows.clone()], ..Manual::default() }.into(),
        );
        builder.push_many(manual, &[solved], vec![Arc::new(body.entry)], [whole].into()).to_vec()
    });
    let (memory_kind, layout) = (Some("pinned_host".into()), Some(Dims::from_slice(&[0, 1])));
    module.parameters[0] =
        Port { sharding: Some(rows), memory_kind, layout, donation: Donation::Any, ..Port::default() };
    module.results[0].sharding =
        Some(Sharding::Tiled { tiles: Dims::from_slice(&[1, 2]), partitions: vec![0, 2, 1, 3], terms: 2 });
    assert_eq!(round_trip(&module), module);
}

#[test]
fn shared_regions_are_not_written_out_each_time() {
    let index = Shape::scalar(ElementType::S32);
    let mut nested = module(index.clone(), |_, x| vec![x]);
    for _ in 0..40 {
        let branch = Arc::new(nested.entry);
        let branches = vec![branch; 2];
        nested = module(index.clone(), |builder, x| builder.push_inferred(Op::Case, &[x, x], branches, &[]).to_vec());
    }
    assert_eq!(run(&round_trip(&nested)), run(&nested));
}
