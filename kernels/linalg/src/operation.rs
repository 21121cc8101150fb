//! The operations, and the arrays that each takes and gives.

/// The type of a matrix's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// A pair of `f32`.
    C64,
    /// A pair of `f64`.
    C128,
}

impl Element {
    fn real(self) -> Element {
        if matches!(self, Element::F32 | Element::C64) { Element::F32 } else { Element::F64 }
    }

    fn complex(self) -> Element {
        if self.real() == Element::F32 { Element::C64 } else { Element::C128 }
    }
}

/// An operand or a result, for one problem of the batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// The type of its entries, or `None` for `i32`.
    pub element: Option<Element>,
    /// Its dimensions, after those of the batch.
    pub dims: Vec<usize>,
}

impl Array {
    pub(crate) fn bytes(&self) -> Option<usize> {
        let size: usize = match self.element {
            None | Some(Element::F32) => 4,
            Some(Element::F64 | Element::C64) => 8,
            Some(Element::C128) => 16,
        };
        self.dims.iter().try_fold(size, |size, &dim| size.checked_mul(dim))
    }
}

/// Which system a triangular solve solves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Solve {
    /// Whether it is `a · x = b` rather than `x · a = b`.
    pub left_side: bool,
    /// Whether the lower triangle of `a` is read.
    pub lower: bool,
    /// Whether the diagonal of `a` is taken to be one.
    pub unit_diagonal: bool,
    /// Whether `a` is transposed first.
    pub transpose: bool,
    /// Whether `a` is conjugated first.
    pub conjugate: bool,
}

/// A routine, named as in LAPACK. Its `info` result is zero on success, and vectors that are not asked for are left unwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `a` to its Cholesky factor, with zeros in the other triangle, or NaN everywhere if `a` is not positive definite.
    Cholesky {
        /// Whether the lower triangle is read and written.
        lower: bool,
    },
    /// `a` to its Cholesky factor, with the other triangle copied, and `info`: the first bad pivot, counted from 1.
    Potrf {
        /// Whether the lower triangle is read and written.
        lower: bool,
    },
    /// `a` to its LU factors, the row swaps and `info`: the first zero pivot. Both count from 1.
    Getrf,
    /// `a` and `b` to `x`.
    Trsm(Solve),
    /// `a` to R above Householder vectors, and their factors `tau`.
    Geqrf,
    /// Householder vectors and `tau` to the first columns of Q. It is `ungqr` for complex matrices.
    Orgqr {
        /// The length of `tau`.
        reflectors: usize,
    },
    /// Hermitian `a` to its eigenvectors as columns, ascending eigenvalues and `info`. It is `syevd` for real matrices.
    Heevd {
        /// Whether the lower triangle is read.
        lower: bool,
        /// Whether eigenvectors are wanted.
        vectors: bool,
    },
    /// `a` to an unwritten array of its shape, descending singular values, U, Vᴴ and `info`.
    Gesdd {
        /// Whether U and Vᴴ are square.
        full: bool,
        /// Whether U is wanted.
        left: bool,
        /// Whether Vᴴ is wanted.
        right: bool,
    },
    /// `a` to its eigenvalues (for real `a`, their real and imaginary parts), complex left and right eigenvectors, and `info`.
    Geev {
        /// Whether left eigenvectors are wanted.
        left: bool,
        /// Whether right eigenvectors are wanted.
        right: bool,
    },
    /// The diagonals below, on and above the main one, all as long as that, and `b`, to their factors, `x` and `info`.
    Gtsv,
}

impl Operation {
    /// The operand whose rows and columns a [`Plan`](crate::Plan) is made from.
    pub fn main_operand(self) -> usize {
        match self {
            Operation::Trsm(_) => 1,
            Operation::Gtsv => 3,
            _ => 0,
        }
    }

    /// The operands and the results.
    pub(crate) fn signature(self, element: Element, m: usize, n: usize) -> (Vec<Array>, Vec<Array>) {
        let array = |element: Element, dims: &[usize]| Array { element: Some(element), dims: dims.to_vec() };
        let (same, real) = (|dims: &[usize]| array(element, dims), |len| array(element.real(), &[len]));
        let integers = |dims: &[usize]| Array { element: None, dims: dims.to_vec() };
        let (a, info, k) = (|| same(&[m, n]), integers(&[]), m.min(n));
        let results = match self {
            Operation::Cholesky { .. } => vec![a()],
            Operation::Potrf { .. } => vec![a(), info],
            Operation::Getrf => vec![a(), integers(&[k]), info],
            Operation::Geqrf => vec![a(), same(&[k])],
            Operation::Heevd { .. } => vec![a(), real(n), info],
            Operation::Gesdd { full: true, .. } => vec![a(), real(k), same(&[m, m]), same(&[n, n]), info],
            Operation::Gesdd { full: false, .. } => vec![a(), real(k), same(&[m, k]), same(&[k, n]), info],
            Operation::Geev { .. } => {
                let values = vec![same(&[n]); if element == element.real() { 2 } else { 1 }];
                [values, vec![array(element.complex(), &[n, n]); 2], vec![info]].concat()
            }
            Operation::Trsm(solve) => return (vec![same(&[if solve.left_side { m } else { n }; 2]), a()], vec![a()]),
            Operation::Orgqr { reflectors } => return (vec![a(), same(&[reflectors])], vec![a()]),
            Operation::Gtsv => {
                let operands = vec![same(&[m]), same(&[m]), same(&[m]), a()];
                return (operands.clone(), [operands, vec![info]].concat());
            }
        };
        (vec![a()], results)
    }
}
