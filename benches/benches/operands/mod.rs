//! Arrays for the benchmarks of dots and convolutions.

use half::{bf16, f16};
use pjrt_cpu_kernels_base::Scratch;
use pjrt_cpu_kernels_dot::Element;

/// The aligned bytes of `count` random elements of moderate size.
pub fn random(element: Element, count: usize) -> Scratch<u8> {
    fn fill<T: bytemuck::Pod>(bytes: &mut [u8], convert: fn(f32) -> T) {
        let mut rng = fastrand::Rng::with_seed(0);
        bytemuck::cast_slice_mut(bytes).fill_with(|| convert(rng.f32() - 0.5));
    }
    let mut bytes = Scratch::new(count * element.size()).unwrap();
    match element {
        Element::F16 => fill(&mut bytes, f16::from_f32),
        Element::Bf16 => fill(&mut bytes, bf16::from_f32),
        Element::F32 | Element::C64 => fill(&mut bytes, |value| value),
        Element::F64 | Element::C128 => fill(&mut bytes, f64::from),
        _ => fill(&mut bytes, |value| (value * 255.0) as i8),
    }
    bytes
}

/// The size of the numbers in which products of `element` are summed, and the operations in one step of a sum.
pub fn word_and_operations(element: Element) -> (usize, usize) {
    match element {
        Element::F64 => (8, 2),
        Element::C64 => (4, 8),
        Element::C128 => (8, 8),
        _ => (4, 2),
    }
}
