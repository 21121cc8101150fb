//! Convolutions. Operations are counted as in the direct sum, with those on padding.

mod operands;

use pjrt_cpu_benches::Bench;
use pjrt_cpu_kernels_dot::Element::{self, F32, F64};
use pjrt_cpu_kernels_dot::{Convolution, ConvolutionDimensions, Layout, Window};

/// What is computed of a layer, which is padded so that a stride of one keeps its size.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Pass {
    /// Forward, with the channels last.
    Nhwc,
    /// Forward, with the channels first.
    Nchw,
    /// The gradient with respect to the input, with the channels last.
    InputGradient,
    /// The gradient with respect to the kernel, with the channels last.
    KernelGradient,
}
use Pass::*;

#[derive(Clone, Copy)]
struct Layer {
    element: Element,
    batch: usize,
    image: [usize; 2],
    /// The input and output features of one group.
    features: [usize; 2],
    groups: usize,
    taps: [usize; 2],
    stride: usize,
}

const fn layer(batch: usize, side: usize, features: [usize; 2], taps: usize, stride: usize) -> Layer {
    Layer { element: F32, batch, image: [side; 2], features, groups: 1, taps: [taps; 2], stride }
}

const ALL: &[Pass] = &[Nhwc, Nchw, InputGradient, KernelGradient];
const CASES: &[(&str, Layer, &[Pass])] = &[
    ("3x3 56 64", layer(4, 56, [64, 64], 3, 1), ALL),
    ("3x3 28 128", layer(4, 28, [128, 128], 3, 1), &[Nhwc, Nchw]),
    ("3x3 16 32", layer(32, 16, [32, 64], 3, 1), ALL),
    ("3x3 8 64", layer(32, 8, [64, 128], 3, 1), ALL),
    ("3x3 7 512", layer(1, 7, [512, 512], 3, 1), &[Nhwc, Nchw]),
    ("1x1", layer(4, 28, [256, 64], 1, 1), &[Nhwc, Nchw]),
    ("strided", layer(8, 32, [32, 64], 3, 2), ALL),
    ("stem 7x7", layer(2, 224, [3, 64], 7, 2), &[Nhwc, Nchw]),
    ("stem 3x3", layer(32, 32, [3, 32], 3, 1), &[Nhwc, KernelGradient]),
    ("depthwise", Layer { groups: 128, ..layer(4, 56, [1, 1], 3, 1) }, &[Nhwc, Nchw, KernelGradient]),
    ("three outputs", layer(2, 64, [64, 3], 3, 1), &[Nhwc]),
    ("one input", layer(64, 28, [1, 32], 3, 1), &[Nhwc, InputGradient]),
    ("blur", layer(1, 512, [1, 1], 5, 1), &[Nchw]),
    ("signal", Layer { element: F64, image: [1, 100_000], taps: [1, 129], ..layer(1, 1, [1, 1], 1, 1) }, &[Nchw]),
];

impl Layer {
    fn window(&self, axis: usize, pass: Pass) -> Window {
        let (size, taps, stride) = (self.image[axis] as i64, self.taps[axis] as i64, self.stride as i64);
        let dilated_output = (size - 1) / stride * stride + 1;
        let total = (dilated_output + taps - 1 - size).max(0);
        let forward = Window { padding: [total / 2, total - total / 2], ..Window::default() };
        let backward = [taps - 1 - total / 2, size - dilated_output + total / 2];
        match pass {
            Nhwc | Nchw => Window { stride: self.stride, ..forward },
            InputGradient => Window { padding: backward, input_dilation: self.stride, reversed: true, ..forward },
            KernelGradient => Window { kernel_dilation: self.stride, ..forward },
        }
    }

    /// The sizes of the input, the kernel and the result of a pass, each with the roles of its dimensions.
    fn arrays(&self, pass: Pass) -> [([usize; 4], [usize; 4]); 3] {
        let (batch, [height, width], [rows, columns]) = (self.batch, self.image, self.taps);
        let [inputs, outputs] = self.features.map(|features| features * self.groups);
        let [out_height, out_width] = self.image.map(|size| size.div_ceil(self.stride));
        let (x, y) = ([batch, height, width, inputs], [batch, out_height, out_width, outputs]);
        let w = [rows, columns, self.features[0], outputs];
        match pass {
            Nhwc => [(x, [0, 3, 1, 2]), (w, [3, 2, 0, 1]), (y, [0, 3, 1, 2])],
            Nchw => [
                [batch, inputs, height, width],
                [outputs, w[2], rows, columns],
                [batch, outputs, out_height, out_width],
            ]
            .map(|sizes| (sizes, [0, 1, 2, 3])),
            InputGradient => [(y, [0, 3, 1, 2]), (w, [2, 3, 0, 1]), (x, [0, 3, 1, 2])],
            KernelGradient => [(x, [3, 0, 1, 2]), (y, [3, 0, 1, 2]), (w, [2, 3, 0, 1])],
        }
    }

    fn measure(&self, bench: &Bench, name: &str, pass: Pass) {
        let arrays = self.arrays(pass);
        let [feature_groups, batch_groups] = if pass == KernelGradient { [1, self.groups] } else { [self.groups, 1] };
        let ([input, kernel, result], windows) =
            (arrays.each_ref().map(|array| &array.1[..]), &[0, 1].map(|axis| self.window(axis, pass)));
        let dimensions = ConvolutionDimensions { input, kernel, result, windows, feature_groups, batch_groups };
        let [input, kernel, result] = arrays.map(|(sizes, _)| Layout::dense(self.element, &sizes));
        let convolution = Convolution::new(bench.isa, &input, &kernel, &result, &dimensions).unwrap();
        let [input, kernel, mut result] =
            arrays.map(|(sizes, _)| operands::random(self.element, sizes.iter().product()));
        let bytes = input.len() + kernel.len() + result.len();
        let work = || convolution.run(&bench.threads, &input, &kernel, &mut result).unwrap();
        let (word, step_operations) = operands::word_and_operations(self.element);
        let outputs: usize = self.arrays(Nhwc)[2].0.iter().product();
        let operations = step_operations * outputs * self.features[0] * self.taps[0] * self.taps[1];
        println!("{}", bench.row(name, work, operations, word, bytes));
    }
}

fn main() {
    let bench = Bench::start();
    for (name, layer, passes) in CASES {
        for &pass in *passes {
            let name = format!("{name} {pass:?}");
            if bench.wants(&name) {
                layer.measure(&bench, &name, pass);
            }
        }
    }
}
