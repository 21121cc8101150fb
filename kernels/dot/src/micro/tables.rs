//! The microkernels compiled for each instruction set and type.

#[cfg(target_arch = "aarch64")]
use std::arch::is_aarch64_feature_detected;

use pjrt_cpu_kernels_base::{Isa, Target};

use super::Kernel;
use super::feed::{Packing, Regular};
use super::lanewise::{Lanewise, LanewiseKernel};
use super::pack::{Pack, PackAnyKernel, PackRowsKernel, TransposeKernel, Transposition};
use super::skinny::{Drain, DrainKernel, Skinny, SkinnyKernel};
use super::slim::{Slim, SlimKernel};
use super::tile::{TILE_ROWS, Tile, TileKernel};
use super::tiny::{TINY_LIMIT, Tiny, TinyKernel};
use super::vector::{InnerProducts, InnerProductsKernel, RowSum, RowSumKernel};
use crate::Element;
use crate::grouped::Grouping;
use crate::simd::{Arithmetic, Native, Register, Source};

/// Indexed by depth and then by columns, each less one.
type TinyKernels = [[Kernel<Tiny>; TINY_LIMIT]; TINY_LIMIT];

/// The microkernels that can read one type of element in their right operand.
pub struct SourceKernels {
    pub element: Element,
    /// Whether a step of the sum stands for two rows, which are half a step apart.
    pub pairs_rows: bool,
    pub pack_rows: Kernel<Pack>,
    /// These read the right operand once, where it lies. Words of several steps are made only where they are reused.
    pub vector: Option<VectorKernels>,
    pub skinny: Option<SkinnyKernels>,
    /// A whole tile that packs its panel as it reads it.
    pub packing_tile: Option<Kernel<Tile>>,
}

#[derive(Clone, Copy)]
pub struct VectorKernels {
    pub row_sum: Kernel<RowSum>,
    pub inner_products: Kernel<InnerProducts>,
}

#[derive(Clone, Copy)]
pub struct SkinnyKernels {
    pub add: Kernel<Skinny>,
    pub drain: Kernel<Drain>,
}

/// Tiles for whole panels that are packed, indexed by pairs of rows less one.
pub struct RegularTiles {
    /// For left rows whose steps are consecutive.
    pub dense: [Kernel<Tile>; 3],
    /// For packed left tiles.
    pub packed: [Kernel<Tile>; 3],
}

/// The microkernels of one [`Arithmetic`]. A reference to them is proof that the CPU can run them.
pub struct Kernels {
    /// The type of the sums.
    pub element: Element,
    word: usize,
    pub lanes: usize,
    pub tile_vectors: usize,
    /// Indexed by registers less one, whether the last register is partial, and pairs of rows less one.
    pub tile: [[[Kernel<Tile>; 3]; 2]; 4],
    pub regular_tile: RegularTiles,
    /// Whether the operands' words mean the same, so that they may change places.
    pub commutes: bool,
    pub pack_any: Kernel<Pack>,
    pub transpose: Kernel<Transposition>,
    /// Indexed by pairs of rows less one.
    pub lanewise: Option<[Kernel<Lanewise>; 3]>,
    /// Indexed by columns less one, of which there are at most `tile_vectors`.
    pub slim: Option<[Kernel<Slim>; 4]>,
    pub tiny: Option<&'static TinyKernels>,
    native: SourceKernels,
    narrow: &'static [SourceKernels],
}

const fn packed_source<S: Source>(element: Element) -> SourceKernels {
    let pack_rows = S::Math::call::<PackRowsKernel<S>>;
    SourceKernels { element, pairs_rows: S::PAIRS_ROWS, pack_rows, vector: None, skinny: None, packing_tile: None }
}

const fn skinny_source<S: Source>(element: Element) -> SourceKernels {
    let skinny = SkinnyKernels {
        add: if S::Math::TILE_VECTORS == 4 {
            S::Math::call::<SkinnyKernel<S, 4>>
        } else {
            S::Math::call::<SkinnyKernel<S, 2>>
        },
        drain: S::Math::call::<DrainKernel<S::Math>>,
    };
    let packing_tile: Kernel<Tile> = if S::Math::TILE_VECTORS == 4 {
        S::Math::call::<TileKernel<S::Math, TILE_ROWS, 4, false, Packing<S>>>
    } else {
        S::Math::call::<TileKernel<S::Math, TILE_ROWS, 2, false, Packing<S>>>
    };
    SourceKernels { skinny: Some(skinny), packing_tile: Some(packing_tile), ..packed_source::<S>(element) }
}

const fn source<S: Source>(element: Element) -> SourceKernels {
    let vector = VectorKernels {
        row_sum: S::Math::call::<RowSumKernel<S>>,
        inner_products: S::Math::call::<InnerProductsKernel<S>>,
    };
    SourceKernels { vector: Some(vector), ..skinny_source::<S>(element) }
}

const fn tile_heights<M: Arithmetic, const N: usize, const PARTIAL: bool>() -> [Kernel<Tile>; 3] {
    [
        M::call::<TileKernel<M, 2, N, PARTIAL>>,
        M::call::<TileKernel<M, 4, N, PARTIAL>>,
        M::call::<TileKernel<M, 6, N, PARTIAL>>,
    ]
}

const fn tiles<M: Arithmetic, const N: usize>() -> [[Kernel<Tile>; 3]; 2] {
    [tile_heights::<M, N, false>(), tile_heights::<M, N, true>()]
}

const fn regular_tiles<M: Arithmetic, const N: usize>() -> RegularTiles {
    let [two, four, _] = tile_heights::<M, N, false>();
    RegularTiles {
        dense: [two, four, M::call::<TileKernel<M, TILE_ROWS, N, false, Regular<1>>>],
        packed: [two, four, M::call::<TileKernel<M, TILE_ROWS, N, false, Regular<TILE_ROWS>>>],
    }
}

const fn slim<M: Arithmetic>() -> [Kernel<Slim>; 4] {
    let (one, two): (Kernel<Slim>, Kernel<Slim>) = (M::call::<SlimKernel<M, 1>>, M::call::<SlimKernel<M, 2>>);
    match M::TILE_VECTORS {
        4 => [one, two, M::call::<SlimKernel<M, 3>>, M::call::<SlimKernel<M, 4>>],
        _ => [one, two, two, two],
    }
}

const fn tiny_row<M: Arithmetic, const DEPTH: usize>() -> [Kernel<Tiny>; TINY_LIMIT] {
    [
        M::call::<TinyKernel<M, DEPTH, 1>>,
        M::call::<TinyKernel<M, DEPTH, 2>>,
        M::call::<TinyKernel<M, DEPTH, 3>>,
        M::call::<TinyKernel<M, DEPTH, 4>>,
    ]
}

const fn tiny<M: Arithmetic>() -> TinyKernels {
    [tiny_row::<M, 1>(), tiny_row::<M, 2>(), tiny_row::<M, 3>(), tiny_row::<M, 4>()]
}

/// What the tiled method needs. `Mover` is an arithmetic on the same registers, whose packing kernels are shared.
const fn tiled_table<M: Arithmetic, Mover: Arithmetic<Register = M::Register>>(element: Element) -> Kernels {
    let (one, two) = (tiles::<M, 1>(), tiles::<M, 2>());
    Kernels {
        element,
        word: M::Register::WORD,
        lanes: M::Register::LANES,
        tile_vectors: M::TILE_VECTORS,
        // Tiles wider than the registers allow are never used, and so need not be compiled.
        tile: if M::TILE_VECTORS == 4 { [one, two, tiles::<M, 3>(), tiles::<M, 4>()] } else { [one, two, two, two] },
        regular_tile: if M::TILE_VECTORS == 4 { regular_tiles::<M, 4>() } else { regular_tiles::<M, 2>() },
        commutes: true,
        pack_any: Mover::call::<PackAnyKernel<Mover>>,
        transpose: Mover::call::<TransposeKernel<Mover>>,
        lanewise: None,
        slim: None,
        tiny: None,
        native: packed_source::<Native<Mover>>(element),
        narrow: &[],
    }
}

const fn table<M: Arithmetic>(
    element: Element,
    tiny: Option<&'static TinyKernels>,
    narrow: &'static [SourceKernels],
) -> Kernels {
    let lanewise = [M::call::<LanewiseKernel<M, 2>>, M::call::<LanewiseKernel<M, 4>>, M::call::<LanewiseKernel<M, 6>>];
    Kernels {
        lanewise: Some(lanewise),
        slim: Some(slim::<M>()),
        tiny,
        native: source::<Native<M>>(element),
        narrow,
        ..tiled_table::<M, M>(element)
    }
}

#[cfg(not(target_arch = "aarch64"))]
mod base {
    use super::{Kernels, table, tiny};
    use crate::Element::{F32, F64, S32};
    use crate::simd::portable::Portable;

    pub static PORTABLE: [Kernels; 3] = [
        table::<Portable<f32, 4>>(F32, Some(&tiny::<Portable<f32, 4>>()), &[]),
        table::<Portable<f64, 2>>(F64, Some(&tiny::<Portable<f64, 2>>()), &[]),
        table::<Portable<i32, 4>>(S32, None, &[]),
    ];
}

#[cfg(target_arch = "aarch64")]
mod base {
    use super::{Kernels, source, table, tiled_table, tiny};
    use crate::Element::{Bf16, F16, F32, F64, S8, S32};
    use crate::simd::neon::*;

    pub static PORTABLE: [Kernels; 3] = [
        table::<NeonF32>(
            F32,
            Some(&tiny::<NeonF32>()),
            &[source::<NeonBf16>(Bf16), source::<NeonF16>(F16), source::<NeonI8ToF32>(S8)],
        ),
        table::<NeonF64>(F64, Some(&tiny::<NeonF64>()), &[]),
        table::<NeonI32>(S32, None, &[source::<NeonI8>(S8)]),
    ];
    pub static SIGNED_QUADS: Kernels = tiled_table::<NeonSignedQuads, NeonF32>(S32);
    pub static UNSIGNED_QUADS: Kernels = tiled_table::<NeonUnsignedQuads, NeonF32>(S32);
    pub static MIXED_QUADS: Kernels = Kernels { commutes: false, ..tiled_table::<NeonMixedQuads, NeonF32>(S32) };
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Kernels, TinyKernels, skinny_source, source, table, tiled_table, tiny};
    use crate::Element::{Bf16, F16, F32, F64, S8, S32};
    use crate::simd::portable::Portable;
    use crate::simd::x86::*;

    // Four lanes are all that tiny products use, so AVX-512 shares these.
    static TINY_F32: TinyKernels = tiny::<Avx2F32>();
    static TINY_F64: TinyKernels = tiny::<Avx2F64>();

    pub static AVX2: [Kernels; 3] = [
        table::<Avx2F32>(
            F32,
            Some(&TINY_F32),
            &[source::<Avx2Bf16>(Bf16), source::<Avx2F16>(F16), source::<Avx2I8ToF32>(S8)],
        ),
        table::<Avx2F64>(F64, Some(&TINY_F64), &[]),
        table::<Avx2I32>(S32, None, &[source::<Avx2I8>(S8)]),
    ];
    pub static AVX512: [Kernels; 3] = [
        table::<Avx512F32>(
            F32,
            Some(&TINY_F32),
            &[source::<Avx512Bf16>(Bf16), source::<Avx512F16>(F16), source::<Avx512I8ToF32>(S8)],
        ),
        table::<Avx512F64>(F64, Some(&TINY_F64), &[]),
        table::<Avx512I32>(S32, None, &[source::<Avx512I8>(S8)]),
    ];
    pub static SSE2_PAIRS: Kernels = tiled_table::<Sse2Pairs, Portable<f32, 4>>(S32);
    pub static AVX2_PAIRS: Kernels = tiled_table::<Avx2Pairs, Avx2F32>(S32);
    pub static AVX512_PAIRS: Kernels = tiled_table::<Avx512Pairs, Avx512F32>(S32);
    pub static AVX512_QUADS: Kernels = Kernels { commutes: false, ..tiled_table::<Avx512Quads, Avx512F32>(S32) };
    pub static AVX512_BF16_PAIRS: Kernels =
        Kernels { narrow: &[skinny_source::<Avx512Bf16Rows>(Bf16)], ..tiled_table::<Avx512Bf16Pairs, Avx512F32>(F32) };
}

#[cfg(target_arch = "x86_64")]
fn has_fast_bf16_pairs(target: Target) -> bool {
    target.vendor.has_fast_bf16_dot() && is_x86_feature_detected!("avx512bf16")
}

impl Kernels {
    /// The kernels that keep their sums in `element`.
    pub fn of(isa: Isa, element: Element) -> Option<&'static Kernels> {
        // Tests reach AVX-512's tile shapes on any CPU.
        #[cfg(test)]
        if isa == Isa::Avx512 && !isa.is_available() && element == Element::F32 {
            static WIDE: Kernels = table::<crate::simd::portable::Portable<f32, 16, 4>>(Element::F32, None, &[]);
            return Some(&WIDE);
        }
        let tables = match isa.or_narrower() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => &x86::AVX512,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => &x86::AVX2,
            _ => &base::PORTABLE,
        };
        tables.iter().find(|kernels| kernels.element == element)
    }

    /// The kernels whose operands' words each hold several steps, if the CPU has the instruction.
    pub fn of_groups(target: Target, grouping: Grouping) -> Option<&'static Kernels> {
        match (target.isa.or_narrower(), grouping) {
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, Grouping::ByteQuads) => is_x86_feature_detected!("avx512vnni").then_some(&x86::AVX512_QUADS),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, Grouping::Bf16Pairs) => has_fast_bf16_pairs(target).then_some(&x86::AVX512_BF16_PAIRS),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, Grouping::IntegerPairs) => Some(&x86::AVX512_PAIRS),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx2, Grouping::IntegerPairs) => Some(&x86::AVX2_PAIRS),
            #[cfg(target_arch = "x86_64")]
            (Isa::Portable, Grouping::IntegerPairs) => Some(&x86::SSE2_PAIRS),
            #[cfg(target_arch = "aarch64")]
            (_, Grouping::ByteQuads) => is_aarch64_feature_detected!("i8mm").then_some(&base::MIXED_QUADS),
            #[cfg(target_arch = "aarch64")]
            (_, Grouping::SignedQuads) => is_aarch64_feature_detected!("dotprod").then_some(&base::SIGNED_QUADS),
            #[cfg(target_arch = "aarch64")]
            (_, Grouping::UnsignedQuads) => is_aarch64_feature_detected!("dotprod").then_some(&base::UNSIGNED_QUADS),
            _ => None,
        }
    }

    /// The kernels for a right operand of type `element`.
    pub fn source(&self, element: Element) -> Option<&SourceKernels> {
        std::iter::once(&self.native).chain(self.narrow).find(|source| source.element == element)
    }

    /// The bytes of one sum.
    pub fn word(&self) -> usize {
        self.word
    }

    /// The columns of a whole tile.
    pub fn panel_width(&self) -> usize {
        self.lanes * self.tile_vectors
    }
}
