//! Tridiagonal systems, by elimination with partial pivoting.

use crate::scalar::Scalar;

/// Replaces `b` by the solution and the diagonals by those of U, and returns `info`.
///
/// Row `i` of the matrix is `below[i], diagonal[i], above[i]`, so `below` starts with an unused entry.
pub(crate) fn solve<T: Scalar>([below, diagonal, above, b]: [&mut [T]; 4], columns: usize) -> i32 {
    let order = diagonal.len();
    for i in 1..order {
        let (upper, lower) = b[(i - 1) * columns..][..2 * columns].split_at_mut(columns);
        let mut eliminated = std::mem::replace(&mut below[i], T::ZERO);
        if eliminated.magnitude() > diagonal[i - 1].magnitude() {
            // Swapping the rows moves an entry two places above the diagonal, and `below` keeps that.
            eliminated = std::mem::replace(&mut diagonal[i - 1], eliminated);
            std::mem::swap(&mut above[i - 1], &mut diagonal[i]);
            if i + 1 < order {
                std::mem::swap(&mut below[i], &mut above[i]);
            }
            upper.swap_with_slice(lower);
        } else if diagonal[i - 1] == T::ZERO {
            return i as i32;
        }
        let factor = eliminated.over(diagonal[i - 1]);
        diagonal[i] = diagonal[i] - factor * above[i - 1];
        above[i] = above[i] - factor * below[i];
        lower.iter_mut().zip(upper).for_each(|(lower, &mut upper)| *lower = *lower - factor * upper);
    }
    if diagonal.last() == Some(&T::ZERO) {
        return order as i32;
    }
    for i in (0..order).rev() {
        let (row, later) = b[i * columns..].split_at_mut(columns);
        for (column, entry) in row.iter_mut().enumerate() {
            let second = later.get(columns + column).map_or(T::ZERO, |&x| below[i + 1] * x);
            let first = later.get(column).map_or(T::ZERO, |&x| above[i] * x);
            *entry = (*entry - second - first).over(diagonal[i]);
        }
    }
    0
}
