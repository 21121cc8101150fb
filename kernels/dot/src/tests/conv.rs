use super::*;
use crate::{Convolution, ConvolutionDimensions, Window};

/// A convolution whose dimensions are in the order of their roles. Only their order in memory varies.
#[derive(Clone, Debug)]
struct Case {
    /// The batch, the input features and the output features of one group.
    sizes: [usize; 3],
    feature_groups: usize,
    batch_groups: usize,
    /// The input's size, the kernel's size and the window.
    spatial: Vec<(usize, usize, Window)>,
}

const ROLES: [usize; 5] = [0, 1, 2, 3, 4];

impl Case {
    /// A square image, padded so that a stride of one would keep its size.
    fn image(sizes: [usize; 3], side: usize, taps: usize, stride: usize) -> Case {
        let window = Window { stride, padding: [taps as i64 / 2; 2], ..Window::default() };
        Case { sizes, feature_groups: 1, batch_groups: 1, spatial: vec![(side, taps, window); 2] }
    }

    fn array_sizes(&self) -> [Vec<usize>; 3] {
        let [batch, inputs, outputs] = self.sizes;
        let features = outputs * self.feature_groups * self.batch_groups;
        let mut sizes =
            [[batch * self.batch_groups, inputs * self.feature_groups], [features, inputs], [batch, features]]
                .map(Vec::from);
        for &(input, taps, window) in &self.spatial {
            let spatial = [input, taps, window.output_size(input, taps).unwrap()];
            sizes.iter_mut().zip(spatial).for_each(|(sizes, size)| sizes.push(size));
        }
        sizes
    }

    fn with_dimensions<T>(&self, work: impl FnOnce(&ConvolutionDimensions) -> T) -> T {
        let (roles, &Case { feature_groups, batch_groups, .. }) = (&ROLES[..self.spatial.len() + 2], self);
        let windows = &self.spatial.iter().map(|spatial| spatial.2).collect::<Vec<_>>();
        work(&ConvolutionDimensions {
            input: roles,
            kernel: roles,
            result: roles,
            windows,
            feature_groups,
            batch_groups,
        })
    }

    fn plan(&self, target: impl Into<Target>, [input, kernel, result]: &[Layout; 3]) -> Result<Convolution, Error> {
        self.with_dimensions(|roles| Convolution::new(target, input, kernel, result, roles))
    }

    /// For each output position in row-major order, the offsets of the input elements and taps that meet.
    fn meetings(&self, input: &Array, kernel: &Array) -> Vec<Vec<(usize, usize)>> {
        let mut all = vec![vec![(0, 0)]];
        for (axis, &(size, taps, window)) in (2..).zip(&self.spatial) {
            let meeting = |output: usize, tap: usize| {
                let position = (output * window.stride + tap * window.kernel_dilation) as i64 - window.padding[0];
                let position =
                    usize::try_from(position).ok().filter(|position| position % window.input_dilation == 0)?;
                let (index, tap) =
                    (position / window.input_dilation, if window.reversed { taps - 1 - tap } else { tap });
                (index < size).then(|| (index * input.strides[axis], tap * kernel.strides[axis]))
            };
            let extend = |outer: &[(usize, usize)], output: usize| {
                let here = (0..taps).filter_map(|tap| meeting(output, tap));
                here.flat_map(|(i, k)| outer.iter().map(move |outer| (outer.0 + i, outer.1 + k))).collect::<Vec<_>>()
            };
            let outputs = 0..window.output_size(size, taps).unwrap();
            all = all.iter().flat_map(|outer| outputs.clone().map(|output| extend(outer, output))).collect();
        }
        all
    }

    fn check(&self, types: [Element; 3], mut array: impl FnMut(usize, Element, &[usize]) -> Array) {
        let sizes = self.array_sizes();
        let [input, kernel, mut expected] = [0, 1, 2].map(|index| array(index, types[index], &sizes[index]));
        let ([batch, inputs, outputs], meetings) = (self.sizes, self.meetings(&input, &kernel));
        let mut results = expected.offsets(0..sizes[2].len()).into_iter();
        for (image, feature) in (0..batch).flat_map(|image| (0..sizes[2][1]).map(move |feature| (image, feature))) {
            let group = feature / outputs;
            let start = (group % self.batch_groups * batch + image) * input.strides[0]
                + group % self.feature_groups * inputs * input.strides[1];
            for meetings in &meetings {
                let mut sum = [0, 0];
                for (&(i, k), channel) in meetings.iter().flat_map(|meeting| (0..inputs).map(move |c| (meeting, c))) {
                    let weight = kernel.at(k + feature * kernel.strides[0] + channel * kernel.strides[1]);
                    add_product(&mut sum, input.at(start + i + channel * input.strides[1]), weight);
                }
                expected.values[results.next().unwrap()] = Some(sum);
            }
        }
        for target in TARGETS {
            let plan = self.plan(target, &[&input, &kernel, &expected].map(Array::layout)).unwrap();
            let case = || format!("{target:?} and {self:?}");
            assert_computes(&input, &kernel, &expected, &case, &|threads, x, w, result| {
                plan.run(threads, x, w, result)
            });
            let [x, w, y] = [&input, &kernel, &expected].map(Array::layout);
            let plan = self.with_dimensions(|roles| Convolution::for_weights(target, &x, &w, &y, roles)).unwrap();
            if let Some(w) = plan.packing().map(|packing| packed(packing, &kernel)) {
                assert_computes(&input, &kernel, &expected, &case, &|threads, x, _, y| plan.run(threads, x, &w, y));
            }
        }
    }
}

/// The nesting of the input, the kernel and the result: channels last, channels first, and the gradients of
/// channels last with respect to the input and to the kernel.
const NESTINGS: [[[usize; 4]; 3]; 4] = [
    [[0, 2, 3, 1], [2, 3, 1, 0], [0, 2, 3, 1]],
    [[0, 1, 2, 3]; 3],
    [[0, 2, 3, 1], [2, 3, 0, 1], [0, 2, 3, 1]],
    [[1, 2, 3, 0], [1, 2, 3, 0], [2, 3, 0, 1]],
];

fn layers() -> Vec<Case> {
    let square = |sizes, spatial| Case { spatial: vec![spatial; 2], ..Case::image(sizes, 1, 1, 1) };
    let transposed = Window { padding: [2, 1], input_dilation: 2, reversed: true, ..Window::default() };
    let kernel_gradient = Window { padding: [0, 1], kernel_dilation: 2, ..Window::default() };
    vec![
        Case::image([2, 33, 40], 13, 3, 1),
        Case::image([3, 32, 80], 11, 3, 1),
        Case::image([2, 3, 20], 30, 7, 2),
        Case::image([2, 20, 70], 9, 1, 1),
        Case::image([1, 1, 1], 90, 5, 1),
        Case::image([2, 35, 1], 21, 3, 1),
        Case::image([1, 64, 3], 18, 3, 1),
        Case { feature_groups: 37, ..Case::image([2, 1, 1], 20, 3, 1) },
        Case { feature_groups: 3, ..Case::image([2, 8, 16], 12, 3, 2) },
        Case { batch_groups: 21, ..square([1, 3, 1], (20, 20, Window { padding: [1, 1], ..Window::default() })) },
        square([2, 17, 18], (9, 3, transposed)),
        square([32, 9, 80], (13, 13, Window { padding: [1, 1], ..Window::default() })),
        square([10, 17, 20], (34, 17, kernel_gradient)),
    ]
}

#[test]
fn usual_layers_in_usual_orders() {
    let mut rng = Rng::with_seed(4);
    for case in layers() {
        for nestings in NESTINGS {
            for types in [[F32; 3], [F64; 3], TYPES[rng.usize(2..TYPES.len())]] {
                case.check(types, |index, element, sizes| Array::new(&mut rng, element, sizes, &nestings[index], 0));
            }
        }
    }
}

#[test]
fn packed_kernels() {
    let mut rng = Rng::with_seed(13);
    let reversed = Window { padding: [2, 1], input_dilation: 2, reversed: true, ..Window::default() };
    for case in [
        Case::image([1, 64, 96], 7, 3, 1),
        Case::image([6, 48, 80], 9, 3, 1),
        Case::image([1, 200, 144], 14, 1, 2),
        Case { spatial: vec![(6, 3, reversed); 2], ..Case::image([2, 40, 64], 1, 1, 1) },
    ] {
        let before = PACKED_PLANS.get();
        for kernel in [[2, 3, 1, 0], [0, 1, 2, 3]] {
            let nestings = [NESTINGS[0][0], kernel, NESTINGS[0][2]];
            case.check([F32; 3], |index, element, sizes| Array::new(&mut rng, element, sizes, &nestings[index], 0));
        }
        assert!(PACKED_PLANS.get() > before, "no target packs {case:?}");
    }
}

#[test]
fn layers_that_are_cut_into_pieces() {
    CUTS_EAGERLY.set(true);
    let mut rng = Rng::with_seed(12);
    for case in layers() {
        for types in [[F32; 3], [C64; 3], [Bf16; 3]] {
            case.check(types, |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
        }
    }
}

#[test]
fn wide_layers_of_three_by_three() {
    let mut rng = Rng::with_seed(8);
    let shapes = [([1, 48, 64], [18, 17]), ([40, 64, 48], [2, 3]), ([1, 528, 32], [12, 13]), ([1, 112, 176], [9, 16])];
    for (sizes, image) in shapes {
        for padding in [[1, 1], [2, 0], [-1, 4]] {
            let spatial =
                image.map(|size| (size, 3, Window { padding, reversed: rng.bool(), ..Window::default() })).into();
            let case = Case { spatial, ..Case::image(sizes, 1, 1, 1) };
            case.check([F32; 3], |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
        }
    }
}

#[test]
fn weight_gradients_of_three_by_three() {
    let mut rng = Rng::with_seed(10);
    for (sizes, image) in [([48, 5, 64], [18, 17]), ([80, 70, 48], [3, 4]), ([64, 1, 144], [31, 26])] {
        for padding in [[1, 1], [0, 0], [-1, 4]] {
            let taps = |size: usize| (size as i64 + padding[0] + padding[1] - 2) as usize;
            let spatial = image.map(|size| (size, taps(size), Window { padding, ..Window::default() })).into();
            let case = Case { spatial, ..Case::image(sizes, 1, 1, 1) };
            case.check([F32; 3], |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
        }
    }
}

#[test]
fn a_masked_tap_leaves_no_trace() {
    let mut rng = Rng::with_seed(11);
    let [mut input, mut kernel] =
        [16 * 16 * 64, 9 * 64 * 64].map(|len| (0..len).map(|_| rng.f32()).collect::<Vec<_>>());
    kernel[6 * 64 * 64..].fill(0.0);
    let before = run_wide_layer(&input, &kernel);
    input[9 * 16 * 64..].fill(1e6);
    assert!(run_wide_layer(&input, &kernel)[..9 * 16 * 64] == before[..9 * 16 * 64]);
}

/// Runs a 3 × 3 layer of 64 channels, last, on one 16 × 16 image.
fn run_wide_layer(input: &[f32], kernel: &[f32]) -> Vec<f32> {
    let image = Layout::strided(F32, &[1, 64, 16, 16], &[0, 1, 16 * 64, 64]);
    let layouts = [image.clone(), Layout::strided(F32, &[64, 64, 3, 3], &[1, 64, 3 * 64 * 64, 64 * 64]), image];
    let (plan, mut result) = (Case::image([1, 64, 64], 16, 3, 1).plan(Isa::best(), &layouts).unwrap(), input.to_vec());
    plan.run(&THREADS[1], input, kernel, &mut result).unwrap();
    result
}

#[test]
fn an_infinity_reaches_only_its_windows() {
    let mut input = vec![0.0; 16 * 16 * 64];
    input[(5 * 16 + 8) * 64] = f32::INFINITY;
    for (index, value) in run_wide_layer(&input, &vec![1.0; 9 * 64 * 64]).into_iter().enumerate() {
        let is_near = (index / 64 / 16).abs_diff(5) <= 1 && (index / 64 % 16).abs_diff(8) <= 1;
        assert_eq!(value, if is_near { f32::INFINITY } else { 0.0 });
    }
}

#[test]
fn a_wide_layer_is_accurate() {
    let mut rng = Rng::with_seed(9);
    let [input, kernel] = [16 * 16 * 64, 9 * 64 * 64].map(|len| (0..len).map(|_| rng.f32() - 0.5).collect::<Vec<_>>());
    let result = run_wide_layer(&input, &kernel);
    for (pixel, output) in (1..15).flat_map(|x| (0..64).map(move |output| (x * 17, output))) {
        let term = |step: usize| {
            let source = pixel + step / 64 / 3 * 16 + step / 64 % 3 - 17;
            f64::from(input[source * 64 + step % 64]) * f64::from(kernel[step * 64 + output])
        };
        let (exact, magnitude) = (0..9 * 64).map(term).fold((0.0, 0.0), |sums, x| (sums.0 + x, sums.1 + x.abs()));
        assert!((f64::from(result[pixel * 64 + output]) - exact).abs() < f64::from(f32::EPSILON) * magnitude);
    }
}

#[test]
fn a_large_pixel_does_not_swamp_results_that_weigh_it_lightly() {
    let mut rng = Rng::with_seed(13);
    let mut spread = |len| (0..len).map(|_| 2f32.powi(-(rng.i32(0..8) * 6))).collect::<Vec<_>>();
    let (pixels, taps) = (spread(16 * 16), spread(9));
    let input: Vec<_> = (0..16 * 16 * 64).map(|index| pixels[index / 64]).collect();
    let kernel: Vec<_> = (0..9 * 64 * 64).map(|index| taps[index / 64 / 64]).collect();
    let result = run_wide_layer(&input, &kernel);
    for pixel in (1..15).flat_map(|y| (1..15).map(move |x| y * 16 + x)) {
        let term = |tap: usize| 64.0 * f64::from(pixels[pixel + tap / 3 * 16 + tap % 3 - 17]) * f64::from(taps[tap]);
        let error = f64::from(result[pixel * 64]) / (0..9).map(term).sum::<f64>() - 1.0;
        assert!(error.abs() <= 512.0 * f64::from(f32::EPSILON), "{error} at {pixel}");
    }
}

#[test]
fn long_filters_on_a_signal() {
    let mut rng = Rng::with_seed(5);
    for (len, taps, stride) in [(5000, 129, 1), (700, 600, 1), (3000, 7, 1), (3000, 40, 3)] {
        for (types, reversed) in [([F32; 3], false), ([F64; 3], true), ([F32; 3], true), ([C64; 3], false)] {
            let window = Window { stride, padding: [taps as i64 - 1; 2], reversed, ..Window::default() };
            let case = Case { spatial: vec![(len, taps, window)], ..Case::image([1, 1, 1], 1, 1, 1) };
            case.check(types, |_, element, sizes| Array::new(&mut rng, element, sizes, &[0, 1, 2], 0));
        }
    }
}

#[test]
fn any_geometry_order_and_types() {
    let mut rng = Rng::with_seed(6);
    let size = |rng: &mut Rng, largest: usize| if rng.u8(..50) == 0 { 0 } else { rng.usize(1..=largest) };
    let step = |rng: &mut Rng| if rng.bool() { 1 } else { rng.usize(1..=4) };
    for _ in 0..1200 {
        let rank = rng.usize(..4);
        let mut spatial = || {
            let (stride, input_dilation, kernel_dilation) = (step(&mut rng), step(&mut rng), step(&mut rng));
            let (padding, reversed) = ([rng.i64(-2..5), rng.i64(-2..5)], rng.bool());
            let window = Window { stride, padding, input_dilation, kernel_dilation, reversed };
            (size(&mut rng, [40, 12, 4][rank - 1]), size(&mut rng, 4), window)
        };
        let spatial = (0..rank).map(|_| spatial()).collect();
        let (feature_groups, batch_groups) = [(1, 1), (1, 1), (3, 1), (1, 2)][rng.usize(..4)];
        let case =
            Case { sizes: [2, 5, 9].map(|largest| size(&mut rng, largest)), feature_groups, batch_groups, spatial };
        case.check(random_types(&mut rng), |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
    }
}

#[test]
fn huge_steps_and_padding_cost_nothing() {
    let mut rng = Rng::with_seed(7);
    let window = Window { stride: 1 << 40, padding: [1 << 41; 2], kernel_dilation: 1 << 40, ..Window::default() };
    let case = Case { spatial: vec![(5, 2, window)], ..Case::image([2, 3, 4], 1, 1, 1) };
    case.check([F32; 3], |_, element, sizes| Array::scrambled(&mut rng, element, sizes));
}

#[test]
fn bits_do_not_depend_on_the_thread_count() {
    for case in layers() {
        for nestings in NESTINGS {
            let sizes = case.array_sizes();
            let arrays =
                [0, 1, 2].map(|index| Array::new(&mut Rng::with_seed(0), F32, &sizes[index], &nestings[index], 0));
            let plan = case.plan(Isa::best(), &arrays.each_ref().map(Array::layout)).unwrap();
            assert_ignores_thread_count(arrays.map(|array| array.values.len()), &|threads, x, w, y| {
                plan.run(threads, x, w, y)
            });
        }
    }
}

#[test]
fn bad_requests_are_errors() {
    let good = Case::image([2, 3, 4], 5, 3, 1);
    let layouts = good.array_sizes().map(|sizes| Layout::dense(F32, &sizes));
    let with = |window: Window| Case { spatial: vec![(5, 3, window); 2], ..good.clone() };
    let cases = [
        (Case { feature_groups: 3, ..good.clone() }, "3 input features are not 3 groups"),
        (Case { batch_groups: 0, ..good.clone() }, "group count"),
        (Case { spatial: Vec::new(), ..good.clone() }, "needs 2 dimensions"),
        (with(Window::default()), "has size 5, not 3"),
        (with(Window { stride: 0, ..Window::default() }), "is zero"),
        (with(Window { padding: [i64::MAX; 2], ..Window::default() }), "too large"),
    ];
    for (case, cause) in cases {
        let error = case.plan(Isa::best(), &layouts).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
