//! The vector operations that microkernels are written in.
//!
//! A [`Register`] moves words of one size; an [`Arithmetic`] gives them a meaning. Addresses are
//! untyped and need no alignment beyond that of one word.

#[cfg(target_arch = "aarch64")]
pub mod neon;
#[cfg(any(test, not(target_arch = "aarch64")))]
pub mod portable;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use std::marker::PhantomData;

pub use pjrt_cpu_kernels_base::prefetch;

/// A number that sums are kept in.
pub trait Scalar: Copy + Default + PartialOrd {
    const IS_F32: bool = false;

    fn plus(self, other: Self) -> Self;
    #[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "only the portable arithmetic multiplies scalars"))]
    fn times(self, other: Self) -> Self;

    /// Between zero and a ceiling, or NaN. Adding zero makes a negative zero positive.
    #[inline(always)]
    fn rectified(self, ceiling: Self) -> Self {
        let zero = Self::default();
        let raised = (if self < zero { zero } else { self }).plus(zero);
        if raised > ceiling { ceiling } else { raised }
    }
}

macro_rules! float_scalar {
    ($($float:ty),*) => {$(
        impl Scalar for $float {
            const IS_F32: bool = size_of::<Self>() == 4;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
        }
    )*};
}
float_scalar!(f32, f64);

impl Scalar for i32 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

/// Which four bytes of a register's worth of memory go to each four bytes of a register.
#[derive(Clone, Copy)]
pub struct Picks {
    /// Negative where the register keeps what it has.
    pub sources: [i32; 16],
    /// A bit for each entry of `sources` that is not negative, and one for each value that they have.
    pub written: u16,
    pub read: u16,
}

/// A vector of `LANES` words, for which any bits are valid.
///
/// Every function requires that the CPU has the register, and that the words it names are in bounds.
pub trait Register: Copy {
    const LANES: usize;
    const BYTES: usize = size_of::<Self>();
    const WORD: usize = Self::BYTES / Self::LANES;

    /// The word at `from` in every lane.
    unsafe fn splat(from: *const u8) -> Self;

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: any bits are valid.
        unsafe { std::mem::zeroed() }
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads `count` words, from 1 to `LANES`. The other lanes are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const u8, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let mut value = Self::zero();
            copy_first_words::<Self>(from, (&raw mut value).cast(), count);
            value
        }
    }

    /// Loads from 1 to `BYTES` bytes. The others are zero.
    #[inline(always)]
    unsafe fn load_bytes(from: *const u8, bytes: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            if bytes.is_multiple_of(Self::WORD) {
                return Self::load_first(from, bytes / Self::WORD);
            }
            let mut value = Self::zero();
            (&raw mut value).cast::<u8>().copy_from_nonoverlapping(from, bytes);
            value
        }
    }

    /// Stores `count` words, from 1 to `LANES`.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { copy_first_words::<Self>((&raw const self).cast(), to, count) }
    }

    /// As [`Register::load_transposed`] for `LANES` words, or four if that is more. Result `i` goes to `to + i · step`.
    #[inline(always)]
    unsafe fn transpose_square(from: *const u8, offsets: &[isize], to: *mut u8, step: usize) {
        for first in (0..Self::LANES).step_by(4) {
            // SAFETY: the caller's promise.
            unsafe {
                for (index, row) in
                    Self::load_transposed(from.wrapping_add(first * Self::WORD), offsets).iter().enumerate()
                {
                    row.store(to.add((first + index) * step));
                }
            }
        }
    }

    /// Replaces some lanes by words at `from`, as `picks` says.
    #[inline(always)]
    unsafe fn merge(mut self, from: *const u8, picks: &Picks) -> Self {
        for (quarter, &source) in picks.sources[..Self::BYTES / 4].iter().enumerate().filter(|pick| *pick.1 >= 0) {
            // SAFETY: the caller's promise.
            unsafe { (&raw mut self).cast::<u32>().add(quarter).write(from.cast::<u32>().add(source as usize).read()) };
        }
        self
    }

    /// Reads four consecutive words at each of `LANES` offsets. Result `i` has word `i` of each.
    #[inline(always)]
    unsafe fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut steps = [Self::zero(); 4];
            for (lane, &offset) in offsets[..Self::LANES].iter().enumerate() {
                for (index, step) in steps.iter_mut().enumerate() {
                    let to = (&raw mut *step).cast::<u8>().add(lane * Self::WORD);
                    to.copy_from_nonoverlapping(from.wrapping_offset(offset).add(index * Self::WORD), Self::WORD);
                }
            }
            steps
        }
    }
}

/// A loop of fixed length, which unrolls where a copy of `count` words would be a call.
#[inline(always)]
unsafe fn copy_first_words<R: Register>(from: *const u8, to: *mut u8, count: usize) {
    for lane in 0..R::LANES {
        if lane < count {
            // SAFETY: the caller promises `count` words on both sides.
            unsafe { to.add(lane * R::WORD).copy_from_nonoverlapping(from.add(lane * R::WORD), R::WORD) };
        }
    }
}

/// Code that [`Arithmetic::call`] compiles for an instruction set. `run` must always be inlined.
pub trait Routine {
    type Args;

    /// Requires the instruction set, and what `Args` documents.
    unsafe fn run(args: &Self::Args);
}

/// Multiply-add on one kind of register. Every function requires that the CPU has the instructions.
pub trait Arithmetic: 'static {
    type Scalar: Scalar;
    type Register: Register;
    /// How many registers wide a tile of six rows can be without spilling: 2 or 4.
    const TILE_VECTORS: usize;

    /// Runs `R` with the instructions enabled.
    unsafe fn call<R: Routine>(args: &R::Args);

    unsafe fn add(a: Self::Register, b: Self::Register) -> Self::Register;

    /// `sum + a * b`.
    unsafe fn add_product(sum: Self::Register, a: Self::Register, b: Self::Register) -> Self::Register;

    /// [`Scalar::rectified`] in each lane.
    #[inline(always)]
    unsafe fn rectify(mut sums: Self::Register, ceiling: Self::Register) -> Self::Register {
        for lane in 0..Self::Register::LANES {
            // SAFETY: a register is `LANES` scalars.
            unsafe {
                let sum = &mut *(&raw mut sums).cast::<Self::Scalar>().add(lane);
                *sum = sum.rectified((&raw const ceiling).cast::<Self::Scalar>().add(lane).read());
            }
        }
        sums
    }

    /// The sum of the lanes of each register.
    #[inline(always)]
    unsafe fn totals(registers: [Self::Register; 4]) -> [Self::Scalar; 4] {
        let mut totals = [Self::Scalar::default(); 4];
        for (total, register) in totals.iter_mut().zip(&registers) {
            for lane in 0..Self::Register::LANES {
                // SAFETY: a register is `LANES` scalars.
                *total = total.plus(unsafe { std::ptr::from_ref(register).cast::<Self::Scalar>().add(lane).read() });
            }
        }
        totals
    }
}

/// A way to fill registers from elements in memory, with the requirements of [`Register`].
pub trait Source: 'static {
    type Math: Arithmetic;
    /// The bytes of one element.
    const SIZE: usize;
    /// The bytes that fill one register.
    const BYTES: usize = Self::SIZE * <Self::Math as Arithmetic>::Register::LANES;
    /// Whether each word takes an element from each of two rows.
    const PAIRS_ROWS: bool = false;

    unsafe fn load(from: *const u8) -> RegisterOf<Self>;

    /// The words of two rows, each as it was loaded. Only called if `PAIRS_ROWS`.
    #[inline(always)]
    unsafe fn pair(first: RegisterOf<Self>, _second: RegisterOf<Self>) -> RegisterOf<Self> {
        first
    }

    /// Loads one step of a sum, of all lanes or of `count`. A pair's second row lies `second_row` bytes on.
    #[inline(always)]
    unsafe fn load_step(from: *const u8, second_row: isize, count: Option<usize>) -> RegisterOf<Self> {
        let later = from.wrapping_offset(second_row);
        // SAFETY: the caller's promise.
        unsafe {
            match (count, Self::PAIRS_ROWS) {
                (None, false) => Self::load(from),
                (None, true) => Self::pair(Self::load(from), Self::load(later)),
                (Some(count), false) => Self::load_first(from, count),
                (Some(count), true) => Self::pair(Self::load_first(from, count), Self::load_first(later, count)),
            }
        }
    }

    /// Loads `count` elements, from 1 to `LANES`. The other lanes are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const u8, count: usize) -> RegisterOf<Self> {
        // SAFETY: the caller's promise, and a register has room for the elements that fill one.
        unsafe {
            let padded = RegisterOf::<Self>::load_bytes(from, count * Self::SIZE);
            Self::load((&raw const padded).cast())
        }
    }
}

pub type RegisterOf<S> = <<S as Source>::Math as Arithmetic>::Register;

/// Elements that are already words of `M`.
pub struct Native<M>(PhantomData<M>);

impl<M: Arithmetic> Source for Native<M> {
    type Math = M;
    const SIZE: usize = M::Register::WORD;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> M::Register {
        // SAFETY: the caller's promise.
        unsafe { M::Register::load(from) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const u8, count: usize) -> M::Register {
        // SAFETY: the caller's promise.
        unsafe { M::Register::load_first(from, count) }
    }
}

/// Declares a source whose elements, read as `raw`, are widened as they are loaded.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! narrow_source {
    ($name:ident: $size:literal bytes to $math:ty, |$raw:ident| $widen:expr) => {
        pub struct $name;

        impl Source for $name {
            type Math = $math;
            const SIZE: usize = $size;

            intrinsics! {
                fn load(from: *const u8) -> RegisterOf<Self> {
                    let $raw = std::ptr::read_unaligned(from.cast());
                    cast($widen)
                }
            }
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use narrow_source;
