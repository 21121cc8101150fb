//! The verifier refuses whatever would make a kernel leave its arrays.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Convolution, CustomCall, Dims, DotDims, ElementType, ErrorKind, FftKind, GatherDims, Location,
    Op, PadDim, Region, Result, RngAlgorithm, RowTiles, ScatterDims, Shape, SliceDim, Transposition, TriangularSolve,
    UnaryOp, Value, WindowDim, verify,
};

/// The shapes in a text such as `f32[2,3] s32[]`.
fn shapes(text: &str) -> Vec<Shape> {
    let shape = |word: &str| {
        let (element, sizes) = word.trim_end_matches(']').split_once('[').unwrap();
        let dims = sizes.split_terminator(',').map(|size| size.parse().unwrap()).collect();
        Shape { element: ElementType::from_name(element).unwrap(), dims }
    };
    text.split_whitespace().map(shape).collect()
}

/// A region with a signature such as `f32[] f32[] -> pred[]`.
fn region(signature: &str) -> Region {
    let (parameters, results) = signature.split_once("->").unwrap();
    let mut builder = Builder::new();
    for shape in shapes(parameters) {
        builder.parameter(shape);
    }
    let results: Vec<_> = shapes(results).iter().map(|shape| builder.splat(shape, 0)).collect();
    Arc::new(builder.finish(&results).unwrap())
}

/// Checks an operation whose signature is followed by those of its regions, each after a `|`.
fn check(op: &Op, signatures: &str) -> Result<()> {
    let mut signatures = signatures.split('|');
    let (operands, results) = signatures.next().unwrap().split_once("->").unwrap();
    let mut builder = Builder::new();
    let operands: Vec<_> = shapes(operands).into_iter().map(|shape| builder.parameter(shape)).collect();
    let results = builder.try_push(op.clone(), &operands, signatures.map(region).collect(), shapes(results).into())?;
    verify(&builder.finish(&results)?)
}

/// The operation is valid with this signature. Each change to its text makes it invalid, for the reason given.
#[track_caller]
fn assert_rule(op: Op, valid: &str, changes: &[(&str, &str, &str)]) {
    check(&op, valid).unwrap();
    for (from, to, reason) in changes {
        // A size is not looked for within the name of a type.
        let is_whole = |at: usize| !valid[..at].ends_with(char::is_alphanumeric);
        let (at, _) = valid.match_indices(from).find(|&(at, _)| is_whole(at)).unwrap();
        assert_refused(op.clone(), &[&valid[..at], to, &valid[at + from.len()..]].concat(), reason);
    }
}

#[track_caller]
fn assert_refused(op: Op, signatures: &str, reason: &str) {
    let error = check(&op, signatures).expect_err(signatures);
    assert!(error.message().starts_with(op.name()) && error.message().contains(reason), "{signatures}: {error}");
}

fn dims(values: &[usize]) -> Dims {
    Dims::from_slice(values)
}

#[test]
fn elementwise_operands_agree() {
    let changes = [
        ("f32[2]", "f32[3]", "differ in dimensions"),
        ("f32[2]", "f64[2]", "element type"),
        ("f32[2]", "", "2 operands"),
    ];
    assert_rule(Op::Binary(BinaryOp::Add), "f32[2] f32[2] -> f32[2]", &changes);
    assert_rule(
        Op::Unary(UnaryOp::Abs),
        "c64[2] -> f32[2]",
        &[("f32", "c64", "declared"), ("c64[2]", "token[]", "token")],
    );
    assert_rule(Op::Select, "pred[2] s8[2] s8[2] -> s8[2]", &[("pred", "u8", "predicate"), ("s8", "s16", "choices")]);
    assert_rule(Op::Bitcast, "u8[3,4] -> f32[3]", &[("4", "2", "must be 4"), ("u8", "f6e2m3fn", "divide")]);
    assert_rule(Op::Map, "f32[2] -> s8[2] | f32[] -> s8[]", &[("f32[]", "f64[]", "the body")]);
}

#[test]
fn movements_stay_inside_their_operands() {
    assert_rule(
        Op::Broadcast(dims(&[1, 0])),
        "f32[1,3] -> f32[3,5]",
        &[("1,3", "2,3", "does not fit"), ("3,5", "3", "rank")],
    );
    assert_rule(Op::Reshape, "f32[2,3] -> f32[6]", &[("6", "7", "number of elements")]);
    assert_refused(Op::Transpose(dims(&[0, 0])), "f32[2,2] -> f32[2,2]", "twice");
    assert_rule(Op::Iota(1), "-> s32[2,2]", &[("2,2", "2", "rank")]);
    assert_rule(
        Op::Concatenate(0),
        "f32[1,2] f32[3,2] -> f32[4,2]",
        &[("3,2", "3,3", "cannot join"), ("3,2", "3", "cannot join")],
    );
    let slice = |start, limit, stride| Op::Slice([SliceDim { start, limit, stride }][..].into());
    assert_rule(slice(1, 6, 2), "f32[6] -> f32[3]", &[("6", "5", "no range"), ("3", "2", "declared")]);
    assert_refused(slice(2, 1, 1), "f32[6] -> f32[0]", "no range");
    assert_refused(slice(0, 1, 0), "f32[6] -> f32[1]", "no range");
    let pad = |low, high, interior| Op::Pad([PadDim { low, high, interior }][..].into());
    assert_rule(pad(-1, 2, 1), "f32[3] f32[] -> f32[6]", &[("f32[]", "f32[1]", "cannot pad")]);
    assert_refused(pad(-2, -2, 0), "f32[3] f32[] -> f32[0]", "size -1");
    assert_refused(pad(i64::MIN, i64::MAX, 0), "f32[3] f32[] -> f32[2]", "limit");
    assert_refused(pad(0, 0, 1 << 63), "f32[3] f32[] -> f32[3]", "limit");
}

#[test]
fn indexed_windows_fit() {
    let changes =
        [("f32[2]", "f32[5]", "does not fit"), ("s32[]", "f32[]", "integers"), ("s32[]", "", "start indices")];
    assert_rule(Op::DynamicSlice, "f32[4] s32[] -> f32[2]", &changes);
    assert_rule(Op::DynamicUpdateSlice, "f32[4] f32[2] s32[] -> f32[4]", &changes);
    let rows = GatherDims {
        offset_dims: dims(&[1]),
        collapsed_slice_dims: dims(&[0]),
        start_index_map: dims(&[0]),
        index_vector_dim: 1,
        slice_sizes: dims(&[1, 3]),
        ..GatherDims::default()
    };
    let valid = "f32[5,3] s32[7,1] -> f32[7,3]";
    let changes = [("5,3", "5,2", "does not fit"), ("5,3", "0,3", "does not fit"), ("7,1", "7,2", "index vectors")];
    assert_rule(Op::Gather(rows.clone().into()), valid, &changes);
    assert_refused(Op::Gather(GatherDims { start_index_map: dims(&[2]), ..rows.clone() }.into()), valid, "rank");
    assert_refused(Op::Gather(GatherDims { slice_sizes: dims(&[2, 3]), ..rows }.into()), valid, "at most 1");
    let rows = ScatterDims {
        update_window_dims: dims(&[1]),
        inserted_window_dims: dims(&[0]),
        scatter_dims_to_operand_dims: dims(&[0]),
        index_vector_dim: 1,
        ..ScatterDims::default()
    };
    let changes = [("7,3", "7,4", "do not fit"), ("7,3", "8,3", "do not match"), ("f32[7", "f64[7", "element type")];
    assert_rule(Op::Scatter(rows.into()), "f32[5,3] s32[7] f32[7,3] -> f32[5,3] | f32[] f32[] -> f32[]", &changes);
}

#[test]
fn reductions_match_their_regions_and_windows() {
    let changes = [("f32[]", "f32[1]", "initial value"), ("-> f32[]", "-> f64[]", "the body"), ("2,3", "2", "rank")];
    assert_rule(Op::Reduce(dims(&[1])), "f32[2,3] f32[] -> f32[2] | f32[] f32[] -> f32[]", &changes);
    let (pairs, valid) =
        (WindowDim { size: 2, stride: 2, ..WindowDim::UNIT }, "f32[5] f32[] -> f32[2] | f32[] f32[] -> f32[]");
    assert_rule(Op::ReduceWindow(vec![pairs]), valid, &[("f32[2]", "f32[3]", "declared")]);
    assert_refused(Op::ReduceWindow(vec![WindowDim { stride: 0, ..pairs }]), valid, "zero");
    assert_refused(Op::ReduceWindow(vec![WindowDim { size: 0, ..pairs }]), valid, "empty");
    assert_refused(Op::ReduceWindow(vec![WindowDim { base_dilation: 1 << 55, ..pairs }]), valid, "limit");
    let valid = "f32[5] f32[2] f32[] -> f32[5] | f32[] f32[] -> pred[] | f32[] f32[] -> f32[]";
    assert_rule(Op::SelectAndScatter(vec![pairs]), valid, &[("2", "3", "windows"), ("pred", "f32", "comparator")]);
    let valid = "f32[3] s8[3] -> f32[3] s8[3] | f32[] f32[] s8[] s8[] -> pred[]";
    assert_rule(Op::Sort(0), valid, &[("s8[3]", "s8[4]", "differ"), ("s8[] s8[]", "", "comparator")]);
    assert_rule(
        Op::TopK { largest: true },
        "f32[4] -> f32[2] s32[2]",
        &[("4", "1", "cannot take"), ("4", "4294967296", "cannot take")],
    );
}

#[test]
fn library_routines_get_matching_sizes() {
    let product = DotDims { lhs_contracting: dims(&[1]), rhs_contracting: dims(&[0]), ..DotDims::default() };
    assert_rule(
        Op::Dot(product.into()),
        "f32[2,3] f32[3,4] -> f32[2,4]",
        &[("3,4", "5,4", "contracting"), ("2,3", "2", "rank")],
    );
    let grouped = Convolution {
        window: vec![WindowDim { size: 2, ..WindowDim::UNIT }],
        input_batch: 0,
        input_feature: 2,
        input_spatial: dims(&[1]),
        kernel_input_feature: 1,
        kernel_output_feature: 2,
        kernel_spatial: dims(&[0]),
        output_batch: 0,
        output_feature: 2,
        output_spatial: dims(&[1]),
        feature_groups: 2,
        batch_groups: 1,
    };
    let changes =
        [("1,5,4", "1,5,3", "features"), ("2,2,6", "3,2,6", "window's size"), ("2,2,6", "2,2,5", "do not divide")];
    assert_rule(Op::Convolution(grouped.into()), "f32[1,5,4] f32[2,2,6] -> f32[1,4,6]", &changes);
    assert_rule(
        Op::Fft(FftKind::Irfft, dims(&[8])),
        "c64[5] -> f32[8]",
        &[("5", "4", "takes c64[5]"), ("5", "", "cannot transform")],
    );
    assert_rule(Op::Cholesky { lower: true }, "f32[3,3] -> f32[3,3]", &[("3,3", "3,2", "square")]);
    let solve = TriangularSolve { left_side: true, lower: true, unit_diagonal: false, transpose: Transposition::None };
    assert_rule(Op::TriangularSolve(solve), "f32[3,3] f32[3,2] -> f32[3,2]", &[("3,2", "2,3", "cannot solve")]);
    assert_rule(Op::RngBitGenerator(RngAlgorithm::Philox), "u64[2] -> u64[2] u32[9]", &[("2", "1", "not a state")]);
}

#[test]
fn regions_and_aliases_keep_their_shapes() {
    assert_rule(
        Op::While,
        "f32[2] -> f32[2] | f32[2] -> pred[] | f32[2] -> f32[2]",
        &[("pred[]", "pred[1]", "the condition")],
    );
    assert_refused(Op::While, "f32[2] -> f32[2] | f32[2] -> pred[] | f32[2] -> f32[3]", "the body");
    assert_rule(Op::Case, "s32[] -> f32[] | -> f32[] | -> f32[]", &[("s32", "s64", "the index")]);
    assert_refused(Op::Case, "s32[] -> f32[] | -> f32[] | -> f32[1]", "each branch");
    let call = CustomCall { aliases: vec![(0, 0)], operand_layouts: vec![dims(&[0])], ..CustomCall::default() };
    assert_rule(
        Op::CustomCall(call.into()),
        "f32[2] -> s32[2]",
        &[("s32", "s64", "cannot be result"), ("2", "2,1", "no layout")],
    );
    let tiles = Op::RowTiles(RowTiles { count: 2, operand_steps: vec![3] }.into());
    assert_rule(
        tiles,
        "f32[6] -> f32[4] | f32[3] s64[] -> f32[2]",
        &[("6", "5", "do not fit"), ("4", "5", "do not fill")],
    );
}

#[test]
fn sizes_cannot_overflow() {
    assert_refused(Op::Reshape, "f32[0] -> f32[4294967296,4294967296]", "2^56");
    assert_refused(Op::Iota(0), "-> f32[4294967296,0,4294967296]", "2^56");
    assert_refused(Op::Dot(DotDims::default().into()), "f32[4294967296] f32[4294967296] -> f32[]", "2^56");
    assert_refused(Op::Iota(0), &format!("-> f32[{}]", "1,".repeat(257)), "rank 257");
}

#[test]
fn regions_cannot_nest_so_deeply_that_dropping_them_overflows_the_stack() {
    let wrap = |inner, _| {
        let mut builder = Builder::new();
        builder.push_many(Op::Call, &[], vec![inner], Default::default());
        builder.finish(&[]).map(Arc::new)
    };
    assert_eq!((0..100_000).try_fold(region("->"), wrap).unwrap_err().kind(), ErrorKind::ResourceExhausted);
}

#[test]
fn the_builder_keeps_its_first_error_with_the_place() {
    let mut builder = Builder::new();
    let [a, b] = ["f32[2]", "f32[3]"].map(|text| builder.parameter(shapes(text).remove(0)));
    builder.set_location(Location::new("model.py:3"));
    let sum = builder.add(a, b);
    let inverted = builder.unary(UnaryOp::Not, sum);
    assert!(builder.finish(&[inverted]).unwrap_err().message().starts_with("add at model.py:3: operands"));
    assert!(Builder::new().finish(&[Value::new(0, 0)]).is_err());
}

#[test]
fn a_copy_onto_the_wrong_operands_is_found() {
    let mut builder = Builder::new();
    let [a, b] = ["f32[2]", "f32[3]"].map(|text| builder.parameter(shapes(text).remove(0)));
    let negated = builder.unary(UnaryOp::Negate, a);
    let copied = builder.copy(&builder.definition(negated).clone(), &[b]);
    assert!(verify(&builder.finish(&copied).unwrap()).is_err());
}

#[test]
fn a_constant_cannot_be_a_token() {
    let mut builder = Builder::new();
    let token = builder.splat(&Shape::token(), 0);
    let error = builder.finish(&[token]).unwrap_err();
    assert!(error.message().starts_with("constant: a token stands"), "{error}");
}
