//! Each stage can be seen, and follows the machine that it is for.

use pjrt_cpu::ir::{BinaryOp, Computation};
use pjrt_cpu::{Builder, ElementType, Format, Pass, Program, Shape, Stage, Target};

use crate::{backend, backend_with};

/// Each row of a matrix less its largest element, times a second matrix.
fn centred_product(rows: usize) -> Computation {
    let mut b = Builder::new();
    let [x, w] = [[rows, 256], [256, 256]].map(|dims| b.parameter(Shape::new(ElementType::F32, &dims)));
    let lowest = b.splat(&Shape::scalar(ElementType::F32), f64::NEG_INFINITY);
    let largest = b.reduce(BinaryOp::Maximum, x, lowest, &[1]);
    let largest = b.broadcast(largest, &[rows, 256], &[0]);
    let centred = b.sub(x, largest);
    let product = b.matmul(centred, w);
    b.finish(&[product]).unwrap()
}

/// The number before a word in a plan, if it has that word.
fn count_of(plan: &str, word: &str) -> Option<usize> {
    plan.split_once(word)?.0.split_whitespace().next_back()?.parse().ok()
}

#[test]
fn a_plan_follows_the_caches_and_the_threads_of_its_machine() {
    let machines = [Target::avx2_laptop(), Target::avx512_server(), Target::neon_server()];
    let plans = |rows| machines.map(|target| backend().plan_for(centred_product(rows), target).unwrap());
    // 16 MiB go in tiles for the first-level cache, of which the Arm has most, and in eight tasks for each thread.
    let large = plans(16_384);
    assert_eq!(large.each_ref().map(|plan| count_of(plan, "tiles of")), [Some(1024), Some(1024), Some(512)]);
    let [laptop, server, arm] = large.each_ref().map(|plan| count_of(plan, "tasks").unwrap());
    assert!(laptop == 16 && arm == 128 && server > arm, "{laptop}, {server} and {arm} tasks");
    // 128 KiB and 384 KiB outgrow a share of one second-level cache after another.
    assert_eq!(plans(128).map(|plan| plan.contains("row_tiles")), [true, false, false]);
    assert_eq!(plans(384).map(|plan| plan.contains("row_tiles")), [true, true, false]);
}

#[test]
fn every_stage_shows_its_own_form() {
    let executable = backend().compile(centred_product(16_384)).unwrap();
    for (stage, sign) in [
        ("read", "broadcast_in_dim"),
        ("simplified", "dot_general"),
        ("routes", "a library call, for it has products enough"),
        ("row_tiles", "row_tiles("),
        ("unroll_loops", "changed nothing"),
        ("fused", "fusion("),
        ("kernels", "// kernel 1"),
        ("plan", "tiles of"),
        ("assembly", "ret"),
    ] {
        let text = executable.explain_stage(stage.parse().unwrap()).unwrap();
        assert!(text.contains(sign), "{stage}:\n{text}");
    }
    assert!("nothing".parse::<Stage>().unwrap_err().message().contains("split_loops"));
}

#[test]
fn a_pass_can_be_dumped_and_disabled() {
    let folder = tempfile::tempdir().unwrap();
    let dumping = backend_with(|options| {
        (options.dump_to, options.dumped_passes) = (Some(folder.path().into()), [Pass::RowTiles].into_iter().collect());
    });
    assert!(dumping.compile(centred_product(16_384)).unwrap().explain().unwrap().contains("row_tiles"));
    let names = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let passes: Vec<_> = names.filter_map(|name| Some(name.split_once(".after_")?.1.to_owned())).collect();
    assert_eq!(passes, ["row_tiles.txt"]);

    let without = backend_with(|options| options.disabled_passes = [Pass::RowTiles].into_iter().collect());
    assert!(!without.compile(centred_product(16_384)).unwrap().explain().unwrap().contains("row_tiles"));
}

#[test]
fn the_verifier_names_the_pass_that_broke_a_program() {
    fn on_wrong_operands(computation: &Computation) -> Computation {
        let mut b = Builder::new();
        let scalars: Vec<_> =
            computation.parameters().iter().map(|_| b.parameter(Shape::scalar(ElementType::F32))).collect();
        let results = b.inline(computation, &scalars);
        b.finish(&results).unwrap()
    }
    let breaking = backend_with(|options| {
        (options.verify_each_pass, options.tamper) = (true, Some((Pass::RowTiles, on_wrong_operands as _)));
    });
    let error = breaking.compile(centred_product(16_384)).unwrap_err();
    assert!(error.message().contains("row_tiles made a malformed program"), "{error}");
}

#[test]
fn masked_attention_ragged_dots_and_depthwise_blocks_take_their_routes() {
    let attention = "max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }
        ENTRY main {
          q = f32[2048,16] parameter(0) k = f32[2048,16] parameter(1) mask = pred[2048,2048] parameter(2)
          scores = f32[2048,2048] dot(q, k), lhs_contracting_dims={1}, rhs_contracting_dims={1}
          low = f32[] constant(-inf) filling = f32[2048,2048] broadcast(low), dimensions={}
          kept = f32[2048,2048] select(mask, scores, filling)
          top = f32[2048] reduce(kept, low), dimensions={1}, to_apply=max
          tops = f32[2048,2048] broadcast(top), dimensions={0}
          less = f32[2048,2048] subtract(kept, tops) weights = f32[2048,2048] exponential(less)
          ROOT y = f32[2048,16] dot(weights, k), lhs_contracting_dims={1}, rhs_contracting_dims={0} }";
    let ragged = "ENTRY main {
          x = f32[256,64] parameter(0) w = f32[4,64,64] parameter(1) groups = pred[4,256] parameter(2)
          mask = pred[4,256,64] broadcast(groups), dimensions={0,1} rows = f32[4,256,64] broadcast(x), dimensions={1,2}
          zero = f32[] constant(0) zeros = f32[4,256,64] broadcast(zero), dimensions={}
          masked = f32[4,256,64] select(mask, rows, zeros)
          ROOT y = f32[256,64] dot(masked, w), lhs_contracting_dims={0,2}, rhs_contracting_dims={0,1} }";
    let block = "ENTRY main {
          x = f32[4,96,96,96] parameter(0) taps = f32[3,3,1,96] parameter(1) w = f32[96,24] parameter(2)
          y = f32[4,96,96,96] convolution(x, taps), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f,
              feature_group_count=96
          ROOT z = f32[4,96,96,24] dot(y, w), lhs_contracting_dims={3}, rhs_contracting_dims={0} }";
    for (text, sign) in [(attention, "case"), (ragged, "while"), (block, "row_tiles")] {
        let program = Program::new(Format::HloText, format!("HloModule test\n{text}"));
        let plan = backend().plan_for(program, Target::avx512_server()).unwrap();
        assert!(plan.contains(sign), "{plan}");
    }
}
