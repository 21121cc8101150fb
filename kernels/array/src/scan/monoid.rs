//! The element types and operations of scans.

use bytemuck::Pod;

pub(super) trait Element: Pod + PartialOrd + Send + Sync {
    /// The identities of `add`, `mul`, `larger` and `smaller`.
    const IDENTITIES: [Self; 4];

    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
}

macro_rules! impl_element {
    ($($type:ty),*: $identities:expr, |$a:ident, $b:ident| { $($name:ident: $body:expr,)* }) => {
        impl_element!(@ [$($type),*] {
            const IDENTITIES: [Self; 4] = $identities;
            $(
                #[inline(always)]
                fn $name(self, $b: Self) -> Self {
                    let $a = self;
                    $body
                }
            )*
        });
    };
    (@ [$($type:ty),*] $items:tt) => { $(impl Element for $type $items)* };
}

impl_element!(i32, i64, u32, u64: [0, 1, Self::MIN, Self::MAX], |a, b| {
    add: a.wrapping_add(b),
    mul: a.wrapping_mul(b),
    larger: a.max(b),
    smaller: a.min(b),
});

impl_element!(f32, f64: [-0.0, 1.0, Self::NEG_INFINITY, Self::INFINITY], |a, b| {
    add: a + b,
    mul: a * b,
    larger: -(-a).smaller(-b),
    // The two choices differ only for a NaN or opposite zeros, where joining their bits is right.
    smaller: Self::from_bits(if a < b { a } else { b }.to_bits() | if b < a { b } else { a }.to_bits()),
});

pub(super) trait Monoid {
    fn identity<T: Element>() -> T;
    fn combine<T: Element>(a: T, b: T) -> T;
}

macro_rules! monoids {
    ($($name:ident: $index:literal, $method:ident;)*) => {$(
        pub(super) struct $name;

        impl Monoid for $name {
            #[inline(always)]
            fn identity<T: Element>() -> T {
                T::IDENTITIES[$index]
            }

            #[inline(always)]
            fn combine<T: Element>(a: T, b: T) -> T {
                a.$method(b)
            }
        }
    )*};
}
monoids!(Add: 0, add; Mul: 1, mul; Max: 2, larger; Min: 3, smaller;);
