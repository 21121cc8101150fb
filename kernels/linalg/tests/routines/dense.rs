//! Plain matrices in the widest element type.

use std::ops::{Index, Mul};

use num_complex::Complex64;
use pjrt_cpu_kernels_linalg::Element;

#[derive(Clone, Debug)]
pub struct Dense {
    pub rows: usize,
    pub columns: usize,
    pub entries: Vec<Complex64>,
}

impl Dense {
    pub fn new<Z: Into<Complex64>>(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> Z) -> Dense {
        Dense {
            rows,
            columns,
            entries: (0..rows * columns).map(|at| entry(at / columns, at % columns).into()).collect(),
        }
    }

    pub fn random(rng: &mut fastrand::Rng, element: Element, rows: usize, columns: usize) -> Dense {
        let imaginary = f64::from(u8::from(crate::is_complex(element)));
        Dense::new(rows, columns, |_, _| {
            Complex64::new(f64::from(rng.f32() - 0.5), f64::from(rng.f32() - 0.5) * imaginary)
        })
    }

    pub fn identity(order: usize) -> Dense {
        Dense::new(order, order, |i, j| f64::from(u8::from(i == j)))
    }

    pub fn map<Z: Into<Complex64>>(&self, change: impl Fn(usize, usize, Complex64) -> Z) -> Dense {
        Dense::new(self.rows, self.columns, |i, j| change(i, j, self[(i, j)]))
    }

    pub fn transpose(&self) -> Dense {
        Dense::new(self.columns, self.rows, |i, j| self[(j, i)])
    }

    pub fn adjoint(&self) -> Dense {
        self.transpose().map(|_, _, z| z.conj())
    }

    pub fn corner(&self, rows: usize, columns: usize) -> Dense {
        Dense::new(rows, columns, |i, j| self[(i, j)])
    }

    /// One triangle, with `other` in place of the rest.
    pub fn triangle(&self, lower: bool, other: f64) -> Dense {
        self.map(|i, j, z| if i == j || (i > j) == lower { z } else { other.into() })
    }

    pub fn with_diagonal(&self, value: f64) -> Dense {
        self.map(|i, j, z| if i == j { value.into() } else { z })
    }

    /// The matrix plus its adjoint.
    pub fn hermitian(&self) -> Dense {
        self.map(|i, j, z| z + self[(j, i)].conj())
    }

    pub fn scale_columns(&self, factors: &Dense) -> Dense {
        self.map(|_, j, z| z * factors.entries[j])
    }

    pub fn largest(&self) -> f64 {
        self.entries.iter().fold(0.0, |most, z| most.max(z.l1_norm()))
    }

    pub fn is_within(&self, other: &Dense, distance: f64) -> bool {
        assert_eq!((self.rows, self.columns), (other.rows, other.columns));
        self.entries.iter().zip(&other.entries).all(|(a, b)| (a - b).l1_norm() <= distance)
    }

    pub fn is_near(&self, other: &Dense, tolerance: f64) -> bool {
        self.is_within(other, tolerance * other.largest())
    }

    pub fn has_orthonormal_columns(&self, tolerance: f64) -> bool {
        (&self.adjoint() * self).is_near(&Dense::identity(self.columns), tolerance)
    }

    pub fn reals(&self) -> Vec<f64> {
        self.entries.iter().map(|z| z.re).collect()
    }
}

impl Index<(usize, usize)> for Dense {
    type Output = Complex64;

    fn index(&self, (row, column): (usize, usize)) -> &Complex64 {
        &self.entries[row * self.columns + column]
    }
}

impl Mul for &Dense {
    type Output = Dense;

    fn mul(self, other: &Dense) -> Dense {
        assert_eq!(self.columns, other.rows);
        let (columns, len) = (other.transpose().entries, self.columns);
        let entry = |i: usize, j: usize| {
            self.entries[i * len..][..len].iter().zip(&columns[j * len..]).map(|(a, b)| a * b).sum::<Complex64>()
        };
        Dense::new(self.rows, other.columns, entry)
    }
}
