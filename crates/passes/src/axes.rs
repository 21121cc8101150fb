//! Arithmetic on lists of axes and sizes.

use std::ops::Range;

use pjrt_cpu_ir::Dims;

/// The sizes that are not one.
pub fn squeezed(dims: &[usize]) -> Dims {
    dims.iter().copied().filter(|&size| size != 1).collect()
}

/// The axes whose size is not one.
pub fn long_axes(dims: &[usize]) -> Dims {
    (0..dims.len()).filter(|&axis| dims[axis] != 1).collect()
}

/// Where each of `axes` is in `kept`. Those that are not there are left out.
pub fn positions_in(axes: &[usize], kept: &[usize]) -> Dims {
    axes.iter().filter_map(|axis| kept.iter().position(|other| other == axis)).collect()
}

/// The entries at these positions.
pub fn pick<T: Copy, C: FromIterator<T>>(entries: &[T], positions: &[usize]) -> C {
    positions.iter().map(|&position| entries[position]).collect()
}

/// The positions of the entries in ascending order. For a permutation this is its inverse.
pub fn argsort(entries: &[usize]) -> Dims {
    let mut order: Dims = (0..entries.len()).collect();
    order.sort_by_key(|&position| entries[position]);
    order
}

/// The shortest runs of axes that hold the same elements before and after a reshape. No size may be one or zero.
pub fn reshape_groups(from: &[usize], to: &[usize]) -> Vec<(Range<usize>, Range<usize>)> {
    let (mut groups, mut i, mut j) = (Vec::new(), 0, 0);
    while i < from.len() {
        let (starts, mut left, mut right) = ((i, j), from[i], to[j]);
        (i, j) = (i + 1, j + 1);
        while left != right {
            if left < right {
                (left, i) = (left * from[i], i + 1);
            } else {
                (right, j) = (right * to[j], j + 1);
            }
        }
        groups.push((starts.0..i, starts.1..j));
    }
    groups
}
