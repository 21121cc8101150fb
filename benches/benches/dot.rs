//! Dot products.

mod operands;

use pjrt_cpu_benches::Bench;
use pjrt_cpu_kernels_dot::Element::{self, *};
use pjrt_cpu_kernels_dot::{Dot, DotDimensions, Layout};

/// A name, the operands' type, `[batch, m, n, k]`, and whether each operand is normal or transposed.
type Case = (&'static str, Element, [usize; 4], &'static str);

const CASES: &[Case] = &[
    ("square", F32, [1, 8, 8, 8], "nn"),
    ("square", F32, [1, 16, 16, 16], "nn"),
    ("square", F32, [1, 32, 32, 32], "nn"),
    ("square", F32, [1, 32, 32, 32], "nt"),
    ("square", F32, [1, 64, 64, 64], "nn"),
    ("square", F32, [1, 64, 64, 64], "nt"),
    ("square", F32, [1, 100, 100, 100], "tn"),
    ("square", F32, [1, 128, 128, 128], "nn"),
    ("square", F32, [1, 256, 256, 256], "nn"),
    ("square", F64, [1, 6, 6, 6], "nn"),
    ("square", F64, [1, 6, 6, 6], "nt"),
    ("square", C64, [1, 512, 512, 512], "nn"),
    ("large", F32, [1, 1024, 1024, 1024], "nn"),
    ("large", F32, [1, 2048, 2048, 2048], "nn"),
    ("large", F64, [1, 1024, 1024, 1024], "nn"),
    ("narrow", Bf16, [1, 1024, 1024, 1024], "nn"),
    ("narrow", S8, [1, 1024, 1024, 1024], "nn"),
    ("layer", F32, [1, 512, 1024, 256], "nn"),
    ("layer", F32, [1, 256, 3072, 768], "nn"),
    ("layer", F32, [1, 128, 512, 784], "nn"),
    ("layer", F32, [1, 512, 256, 1024], "nt"),
    ("layer", F32, [1, 256, 1024, 512], "tn"),
    ("layer", F32, [1, 784, 512, 128], "tn"),
    ("layer", F32, [1, 128, 512, 512], "nt"),
    ("layer", F32, [1, 256, 768, 3072], "nn"),
    ("layer", F32, [1, 256, 256, 512], "tn"),
    ("layer", F32, [1, 128, 10, 512], "nn"),
    ("layer", F32, [1, 512, 10, 128], "tn"),
    ("layer", F32, [1, 128, 512, 10], "nt"),
    ("vector", F32, [1, 1, 3072, 768], "nn"),
    ("vector", F32, [1, 1, 768, 3072], "nn"),
    ("vector", F32, [1, 1, 3072, 768], "nt"),
    ("vector", F32, [1, 1, 8192, 4096], "nn"),
    ("vector", Bf16, [1, 1, 3072, 768], "nn"),
    ("vector", F32, [1, 1, 96, 48], "nn"),
    ("vector", F64, [1, 200, 1, 10], "nn"),
    ("vector", F64, [1, 1, 10, 200], "nn"),
    ("skinny", F32, [1, 2, 3072, 768], "nn"),
    ("skinny", F32, [1, 8, 3072, 768], "nn"),
    ("skinny", F32, [1, 8, 3072, 768], "nt"),
    ("skinny", F32, [1, 32, 3072, 768], "nn"),
    ("uncached", F32, [8, 1, 3072, 768], "nn"),
    ("uncached", F32, [8, 1, 768, 3072], "nn"),
    ("uncached", F32, [8, 8, 3072, 768], "nn"),
    ("uncached", F32, [8, 32, 3072, 768], "nn"),
    ("uncached", F32, [8, 64, 3072, 768], "nt"),
    ("uncached", F32, [8, 256, 3072, 768], "nn"),
    ("skinny", Bf16, [1, 8, 3072, 768], "nn"),
    ("tall", F32, [1, 32, 32, 100_000], "tn"),
    ("tall", F32, [1, 100_000, 16, 16], "nn"),
    ("batch", F32, [20_000, 4, 4, 4], "nn"),
    ("batch", F64, [20_000, 3, 3, 3], "nn"),
    ("batch", F32, [5000, 8, 8, 8], "nn"),
    ("batch", F32, [1000, 16, 16, 16], "nt"),
    ("batch", F32, [16, 128, 128, 64], "nt"),
    ("batch", F32, [16, 128, 64, 128], "tn"),
    ("batch", F32, [32, 256, 256, 64], "nt"),
    ("batch", F32, [32, 256, 64, 256], "nn"),
];

/// The row stride and the column stride of the left operand and of the right.
fn strides([_, m, n, k]: [usize; 4], order: &str) -> [[usize; 2]; 2] {
    [if order.starts_with('t') { [1, m] } else { [k, 1] }, if order.ends_with('t') { [1, k] } else { [n, 1] }]
}

fn measure(bench: &Bench, name: &str, (_, element, sizes, order): Case) {
    let [batch, m, n, k] = sizes;
    let result_element = match element {
        Bf16 => F32,
        S8 => S32,
        same => same,
    };
    let [left, right] = strides(sizes, order);
    let dot = Dot::new(
        bench.isa,
        &Layout::strided(element, &[batch, m, k], &[m * k, left[0], left[1]]),
        &Layout::strided(element, &[batch, k, n], &[k * n, right[0], right[1]]),
        &Layout::dense(result_element, &[batch, m, n]),
        &DotDimensions { batch: [&[0], &[0]], contracting: [&[2], &[1]] },
    )
    .unwrap();
    let (lhs, rhs) = (operands::random(element, batch * m * k), operands::random(element, batch * k * n));
    let mut result = operands::random(result_element, batch * m * n);
    let bytes = lhs.len() + rhs.len() + result.len();
    let work = || dot.run(&bench.threads, &lhs, &rhs, &mut result).unwrap();
    let (word, step_operations) = operands::word_and_operations(element);
    let operations = step_operations * batch * m * n * k;
    println!("{}", bench.row(name, work, operations, word, bytes));
}

fn main() {
    let bench = Bench::start();
    for &case @ (kind, element, [batch, m, n, k], order) in CASES {
        let name = format!("{kind} {element:?} {batch}x{m}x{n}x{k} {order}");
        if bench.wants(&name) {
            measure(&bench, &name, case);
        }
    }
}
