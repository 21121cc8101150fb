//! The inverse trigonometric and hyperbolic functions of complex numbers, in `f64`. The formulas are those of Kahan,
//! "Branch cuts for complex elementary functions", with asymptotic ones for large arguments.

use std::f64::consts::{FRAC_PI_2, LN_2};

use pjrt_cpu_ir::UnaryOp;

use super::complex::{Complex, complex};
use super::formula::Term;
use super::real::dwarfs_one;

/// For `asin z = u + iv`, the side that makes `u = atan2(re z, side)`, and `v`.
fn side_and_height(z: Complex) -> (Term, Term) {
    let (x, y) = (z.re.abs(), z.im.abs());
    let (below, above) = (complex(1.0 - x, y).sqrt(), complex(1.0 + x, y).sqrt());
    let side = below.re * above.re + below.im * above.im;
    let height = (below.re * above.im + below.im * above.re).unary(UnaryOp::Asinh);
    // Near the real segment the halves of a subnormal `y` would underflow.
    let height = height.unless(x.lt(1.0) & y.lt(1e-100), y / side);
    let large = dwarfs_one(x) | dwarfs_one(y);
    (side.unless(large, y), height.unless(large, z.log_abs() + LN_2).copysign(z.im))
}

pub fn asin(z: Complex) -> Complex {
    let (side, height) = side_and_height(z);
    complex(z.re.atan2(side), height)
}

pub fn acos(z: Complex) -> Complex {
    let (side, height) = side_and_height(z);
    complex(side.atan2(z.re), -height)
}

pub fn acosh(z: Complex) -> Complex {
    let Complex { re, im } = acos(z);
    complex(im.abs(), re.copysign(z.im))
}

pub fn atanh(z: Complex) -> Complex {
    let (x, y) = (z.re.abs(), z.im.abs());
    let gap = 1.0 - x;
    let real = 0.25 * (4.0 * x / (gap * gap + y * y)).log1p();
    let real = real.unless(x.eq(1.0) & y.lt(1e-100), 0.5 * (LN_2 - y.log()));
    let near = complex(real, 0.5 * (y + y).atan2(gap * (1.0 + x) - y * y));

    let (extent, ratio) = z.extent();
    let far = complex((x / extent / (ratio * ratio + 1.0) / extent).unless(z.has_infinity(), 0.0), x.like(FRAC_PI_2));
    let Complex { re, im } = near.unless(dwarfs_one(x) | dwarfs_one(y), far.unless(y.nan(), complex(far.re, y)));
    complex(re.copysign(z.re), im.copysign(z.im))
}
