//! Programs far longer, wider and deeper than real ones.

use std::time::Instant;

use pjrt_cpu::{Array, Backend, ErrorKind, Program};
use pjrt_cpu_tests::Outcome;

const STACK_BYTES: usize = 256 << 10;
const LONG: usize = 20_000;
const WIDE: usize = 4000;
/// Just within the readers' limit on nesting.
const DEEP: usize = 125;

const SUM: &str = "sum { a = s32[] parameter(0) b = s32[] parameter(1) s = s32[] add(a, b) }\n";

/// Computations that each map `x` to its like. `@` stands for the one before, and `$` for the shape.
fn nest(shape: &str, depth: usize, level: &str) -> String {
    let levels = (1..=depth).map(|n| level.replace('@', &format!("f{}", n - 1)).replace('#', &format!("f{n}")) + "\n");
    format!("{SUM}f0 {{ x = $ parameter(0) y = $ add(x, x) }}\n{}", levels.collect::<String>()).replace('$', shape)
}

/// One computation that repeats a step. `@` stands for the value before, `#` for the next and `$` for the shape.
fn chain(shape: &str, length: usize, step: &str) -> String {
    let steps = (1..=length).map(|n| step.replace('@', &format!("v{}_", n - 1)).replace('#', &format!("v{n}_")) + "\n");
    let start = "v0_ = $ parameter(0) i = s32[] parameter(1)";
    format!("{SUM}main {{ {start}\n{}}}", steps.collect::<String>()).replace('$', shape)
}

/// One computation that gives `WIDE` values to a last instruction, where `@` stands for them.
fn fan(each: &str, last: &str) -> String {
    let values: String = (0..WIDE).map(|n| format!("v{n} = {}\n", each.replace('#', &n.to_string()))).collect();
    let names: Vec<_> = (0..WIDE).map(|n| format!("v{n}")).collect();
    format!("{SUM}main {{ {values} {} }}", last.replace('@', &names.join(",")))
}

fn programs() -> Vec<(&'static str, String)> {
    let (vector, matrix, many) = ("s32[100]", "s32[10,10]", |text: &str| vec![text; WIDE].join(","));
    let high = format!("s32[{}{}]", "2,1,".repeat(10), ["1"; 236].join(","));
    let backwards: Vec<_> = (0..256).rev().map(|axis| axis.to_string()).collect();
    let same_axes: Vec<_> = (0..256).map(|axis| (if axis < 20 { (axis + 6) % 20 } else { axis }).to_string()).collect();
    vec![
        ("arithmetic", chain(vector, LONG, "#a = $ multiply(@, @) # = $ add(#a, v0_)")),
        ("scalars", chain("f32[]", LONG, "#a = $ sine(@) # = $ add(#a, @)")),
        ("transposes", chain(matrix, LONG, "#a = $ transpose(@), dimensions={1,0} # = $ add(#a, @)")),
        (
            "shuffles",
            chain(
                matrix,
                LONG,
                "#a = s32[4,25] reshape(@) #b = s32[25,4] transpose(#a), dimensions={1,0} # = $ reshape(#b)",
            ),
        ),
        (
            "stencils",
            chain(vector, LONG, "#a = $ pad(@, i), padding=1_-1 #b = $ pad(@, i), padding=-1_1 # = $ add(#a, #b)"),
        ),
        (
            "rotations",
            chain(
                vector,
                LONG,
                "#a = s32[1] slice(@), slice={[0:1]} #b = s32[99] slice(@), slice={[1:100]} # = $ concatenate(#b, #a), dimensions={0}",
            ),
        ),
        ("updates", chain(vector, LONG, "#a = s32[3] slice(@), slice={[4:7]} # = $ dynamic-update-slice(@, #a, i)")),
        (
            "gathers",
            chain(
                vector,
                LONG,
                "# = $ gather(@, @), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
            ),
        ),
        (
            "reductions",
            chain(
                matrix,
                LONG,
                "#a = s32[10] reduce(@, i), dimensions={1}, to_apply=sum #b = $ broadcast(#a), dimensions={1} # = $ add(#b, @)",
            ),
        ),
        ("windows", chain(vector, LONG, "# = $ reduce-window(@, i), window={size=3 pad=1_1}, to_apply=sum")),
        ("dots", chain("f32[3,3]", LONG, "# = $ dot(@, v0_), lhs_contracting_dims={1}, rhs_contracting_dims={0}")),
        (
            "rank",
            chain(
                &high,
                4,
                &format!(
                    "#a = $ reverse(@), dimensions={{{}}} #b = $ transpose(#a), dimensions={{{}}} # = $ add(#b, @)",
                    backwards.join(","),
                    same_axes.join(",")
                ),
            ),
        ),
        ("parameters", fan("s32[9] parameter(#)", &format!("all = ({}) tuple(@)", many("s32[9]")))),
        (
            "concatenation",
            fan(
                "s32[9] parameter(#)",
                &format!("all = s32[{0}] concatenate(@), dimensions={{0}} y = s32[{0}] negate(all)", 9 * WIDE),
            ),
        ),
        (
            "siblings",
            fan(
                "s32[] constant(#) b# = s32[99] broadcast(v#), dimensions={} p# = s32[99] parameter(#) a# = s32[99] add(p#, b#) m# = s32[99] multiply(a#, p0)",
                &format!(
                    "all = ({}) tuple({})",
                    many("s32[99]"),
                    (0..WIDE).map(|n| format!("m{n}")).collect::<Vec<_>>().join(",")
                ),
            ),
        ),
        (
            "branches",
            nest(vector, 0, "")
                + &format!(
                    "g {{ x = s32[100] parameter(0) y = s32[100] negate(x) }} main {{ x = s32[100] parameter(0) i = s32[] parameter(1) y = s32[100] conditional(i, {0}, {0}), branch_computations={{{1}}} }}",
                    many("x"),
                    many("f0,g")
                ),
        ),
        ("calls", nest(vector, DEEP, "# { x = $ parameter(0) y = $ call(x), to_apply=@ z = $ add(y, x) }")),
        (
            "loops",
            nest(
                "s32[]",
                DEEP,
                "c# { x = $ parameter(0) k = $ constant(9) y = pred[] compare(x, k), direction=LT } # { x = $ parameter(0) y = $ while(x), condition=c#, body=@ }",
            ),
        ),
        (
            "array loops",
            nest(
                vector,
                DEEP,
                "c# { x = $ parameter(0) k = s32[] constant(999) s = s32[] reduce(x, k), dimensions={0}, to_apply=sum m = s32[] add(k, k) y = pred[] compare(s, m), direction=LT } # { x = $ parameter(0) y = $ while(x), condition=c#, body=@ }",
            ),
        ),
        (
            "maps",
            nest(
                "s32[]",
                DEEP,
                "# { x = $ parameter(0) v = s32[1] reshape(x) m = s32[1] map(v), dimensions={0}, to_apply=@ y = $ reshape(m) }",
            ),
        ),
        ("doubling", nest(vector, 12, "# { x = $ parameter(0) y = $ call(x), to_apply=@ z = $ call(y), to_apply=@ }")),
        (
            "refused doubling",
            nest(vector, 60, "# { x = $ parameter(0) y = $ call(x), to_apply=@ z = $ call(y), to_apply=@ }"),
        ),
        (
            "splat",
            chain(
                "s32[]",
                1,
                "b = s32[99999999,99999999] broadcast(@), dimensions={} s = s32[1,1] slice(b), slice={[5:6],[7:8]} # = $ reshape(s)",
            ),
        ),
        ("refused result", chain("s32[]", 1, "# = s32[99999999,99999999] broadcast(@), dimensions={}")),
    ]
}

fn compile_and_run(backend: &Backend, text: String) -> pjrt_cpu::Result<()> {
    let executable = backend.compile(Program::new(pjrt_cpu::Format::HloText, text))?;
    let ones = |port: &pjrt_cpu::Port| {
        Array::from_bytes(port.shape.clone(), pjrt_cpu_ir::Literal::from_fn(port.shape.clone(), |_| 1.into()).bytes())
    };
    executable.run(executable.parameters().iter().map(ones).collect::<Result<Vec<_>, _>>()?).map(drop)
}

pub fn check(names: &[String]) -> Outcome {
    let backend = Backend::from_env()?;
    for (name, text) in
        programs().into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|own| own == name))
    {
        let (start, thread) = (Instant::now(), std::thread::Builder::new().stack_size(STACK_BYTES));
        let backend = backend.clone();
        let outcome = thread.spawn(move || compile_and_run(&backend, text))?.join().map_err(|_| "it panicked")?;
        match (outcome, name.starts_with("refused")) {
            (Ok(()), false) => {}
            (Err(error), true) if error.kind() == ErrorKind::ResourceExhausted => {}
            (outcome, _) => return Err(format!("{name}: {outcome:?}").into()),
        }
        println!("{name}: {:.2} s", start.elapsed().as_secs_f64());
    }
    Ok(())
}
