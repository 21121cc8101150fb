//! Vectors as plain arrays, for any CPU.

use std::marker::PhantomData;

use super::{Arithmetic, Register, Routine, Scalar};

/// Arithmetic on `N` lanes of `T`, in tiles that are `WIDTH` registers wide.
pub struct Portable<T, const N: usize, const WIDTH: usize = 2>(PhantomData<T>);

impl<T: Scalar, const N: usize> Register for [T; N] {
    const LANES: usize = N;

    #[inline(always)]
    unsafe fn splat(from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        [unsafe { from.cast::<T>().read() }; N]
    }
}

impl<T: Scalar + 'static, const N: usize, const WIDTH: usize> Arithmetic for Portable<T, N, WIDTH> {
    type Scalar = T;
    type Register = [T; N];
    const TILE_VECTORS: usize = WIDTH;

    unsafe fn call<R: Routine>(args: &R::Args) {
        // SAFETY: the caller's promise.
        unsafe { R::run(args) }
    }

    #[inline(always)]
    unsafe fn add(mut a: [T; N], b: [T; N]) -> [T; N] {
        for lane in 0..N {
            a[lane] = a[lane].plus(b[lane]);
        }
        a
    }

    #[inline(always)]
    unsafe fn add_product(mut sum: [T; N], a: [T; N], b: [T; N]) -> [T; N] {
        for lane in 0..N {
            sum[lane] = sum[lane].plus(a[lane].times(b[lane]));
        }
        sum
    }
}
