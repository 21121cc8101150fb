use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fastrand::Rng;
use pjrt_cpu_kernels_array::{Number, Sort, SortKey, TopK};

use crate::contexts;

const CANONICAL_F32: Number = Number::Canonical { size: 4, infinity: f32::INFINITY.to_bits() as u64 };
const CANONICAL_F64: Number = Number::Canonical { size: 8, infinity: f64::INFINITY.to_bits() };
/// Shapes whose middle axis is sorted.
const SHAPES: [[usize; 3]; 22] = [
    [3, 0, 1],
    [5, 1, 1],
    [1500, 2, 1],
    [300, 7, 1],
    [3, 9, 5],
    [3, 16, 1],
    [3, 17, 1],
    [3, 33, 1],
    [3, 256, 1],
    [3, 257, 1],
    [3, 64, 1],
    [3, 65, 1],
    [3, 129, 1],
    [1, 4096, 1],
    [3, 96, 1],
    [3, 97, 1],
    [1, 300, 9],
    [2, 1023, 1],
    [2, 1024, 1],
    [1, 32 << 10, 1],
    [1, (32 << 10) + 1, 1],
    [1, 100_000, 1],
];

fn canonical(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn special(rng: &mut Rng) -> f64 {
    let specials = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-40, 1.0 + rng.f64() * 1e-9];
    specials.get(rng.usize(0..20)).copied().unwrap_or_else(|| rng.f64() - 0.5)
}

/// For each position of the result, the index that it comes from.
fn stable_order([outer, len, inner]: [usize; 3], compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<u32> {
    let mut order = vec![0; outer * len * inner];
    for start in (0..outer * inner).map(|row| row / inner * len * inner + row % inner) {
        let mut row: Vec<usize> = (0..len).map(|i| start + i * inner).collect();
        row.sort_by(|&a, &b| compare(a, b));
        row.iter().enumerate().for_each(|(i, &index)| order[start + i * inner] = index as u32);
    }
    order
}

fn gathered<T: Pod>(values: &[T], order: &[u32]) -> Vec<u8> {
    cast_slice(&order.iter().map(|&index| values[index as usize]).collect::<Vec<T>>()).to_vec()
}

fn check_top_k<T: Pod>(values: &[T], [rows, len, _]: [usize; 3], key: &SortKey, order: &[u32]) {
    for k in [0, 1, 2, 3, 4, 8, 9, 200].into_iter().filter(|&k| k <= len && len > 0) {
        let first: Vec<u32> = order.chunks(len).flat_map(|row| &row[..k]).copied().collect();
        for cx in contexts() {
            let (mut best, mut indices) = (vec![T::zeroed(); rows * k], vec![u32::MAX; rows * k]);
            let plan = TopK::new(rows, len, k, &key.number, key.descending).unwrap();
            plan.run(cx, cast_slice(values), cast_slice_mut(&mut best), cast_slice_mut(&mut indices)).unwrap();
            assert!(indices.iter().copied().eq(first.iter().map(|index| index % len as u32)), "{k} of {len}, {key:?}");
            assert!(cast_slice::<T, u8>(&best) == gathered(values, &first), "{k} of {len}, {key:?}");
        }
    }
}

/// Checks the sort of values alone, the sort with indices, and top-k.
fn check<T: Pod + Debug>(number: Number, random: fn(&mut Rng) -> T, compare: fn(&T, &T) -> Ordering) {
    let mut rng = Rng::with_seed(1);
    for (dims, descending) in SHAPES.into_iter().flat_map(|dims| [(dims, false), (dims, true)]) {
        let values: Vec<T> = (0..dims.iter().product()).map(|_| random(&mut rng)).collect();
        let iota: Vec<u32> = (0..values.len() as u32).collect();
        let ascending = |a: usize, b: usize| compare(&values[a], &values[b]);
        let order = stable_order(dims, &|a, b| if descending { ascending(b, a) } else { ascending(a, b) });
        let key = [SortKey { operand: 0, part: 0, number: number.clone(), descending }];
        let plan = |sizes: &[usize]| Sort::new(&dims, 1, sizes).unwrap().by_keys(&key).unwrap();
        for cx in contexts() {
            let (mut sorted, mut indices) = (vec![T::zeroed(); values.len()], vec![u32::MAX; values.len()]);
            let operands = [cast_slice(&values), cast_slice(&iota)];
            plan(&[size_of::<T>()]).run(cx, &operands[..1], &mut [Some(cast_slice_mut(&mut sorted))]).unwrap();
            plan(&[size_of::<T>(), 4]).run(cx, &operands, &mut [None, Some(cast_slice_mut(&mut indices))]).unwrap();
            assert!(cast_slice::<T, u8>(&sorted) == gathered(&values, &order), "{dims:?}, {key:?}, {cx:?}");
            assert!(indices == order, "{dims:?}, {key:?}, {cx:?}");
        }
        if dims[2] == 1 && !matches!(number, Number::Canonical { .. }) {
            check_top_k(&values, dims, &key[0], &order);
        }
    }
}

#[test]
fn integers() {
    check(Number::Signed(1), |rng| rng.i8(..), Ord::cmp);
    check(Number::Unsigned(2), |rng| rng.u16(..), Ord::cmp);
    check(Number::Signed(4), |rng| rng.i32(..) >> rng.u32(0..32), Ord::cmp);
    check(Number::Signed(8), |rng| rng.i64(-500_000..500_000), Ord::cmp);
    check(Number::Unsigned(8), |rng| rng.u64(..) >> rng.u32(0..64), Ord::cmp);
    check(
        Number::Ranked(Box::new(std::array::from_fn(|byte| byte as u8 % 7))),
        |rng| rng.u8(..),
        |a, b| (a % 7).cmp(&(b % 7)),
    );
}

#[test]
fn floats() {
    check(Number::TotalOrder(4), |rng| special(rng) as f32, f32::total_cmp);
    check(Number::TotalOrder(8), special, f64::total_cmp);
    check(CANONICAL_F32, |rng| rng.f32() - 0.5, f32::total_cmp);
    check(CANONICAL_F32, |rng| if rng.u8(..) == 0 { -1.0 } else { 1.0 + rng.f32() * 1e-3 }, f32::total_cmp);
    check(CANONICAL_F32, |rng| special(rng) as f32, |&a, &b| canonical(a.into(), b.into()));
    check(CANONICAL_F64, |rng| f64::from(rng.u8(..9)) + rng.f64() * 1e-14, f64::total_cmp);
    check(CANONICAL_F64, special, |&a, &b| canonical(a, b));
}

#[test]
fn several_keys_and_comparators() {
    let mut rng = Rng::with_seed(2);
    for dims in SHAPES {
        let count = dims.iter().product();
        let pairs: Vec<[f64; 2]> = (0..count).map(|_| [rng.i8(0..4).into(), special(&mut rng)]).collect();
        let groups: Vec<u8> = (0..count).map(|_| rng.u8(0..3)).collect();
        let compare = |a: usize, b: usize| {
            let [real, imaginary] = [0, 1].map(|part| canonical(pairs[a][part], pairs[b][part]));
            groups[b].cmp(&groups[a]).then(real).then(imaginary)
        };
        let expected = gathered(&pairs, &stable_order(dims, &compare));
        let key = |operand, part, number, descending| SortKey { operand, part, number, descending };
        let keys =
            [key(1, 0, Number::Unsigned(1), true), key(0, 0, CANONICAL_F64, false), key(0, 1, CANONICAL_F64, false)];
        let (sort, operands) = (Sort::new(&dims, 1, &[16, 1]).unwrap(), [cast_slice(&pairs), &groups]);
        for cx in contexts() {
            let (mut by_keys, mut by_comparator) = (vec![0; 16 * count], vec![0; 16 * count]);
            sort.clone().by_keys(&keys).unwrap().run(cx, &operands, &mut [Some(&mut by_keys), None]).unwrap();
            sort.run(cx, &operands, &mut [Some(&mut by_comparator), None], &|a, b| compare(a, b).is_lt()).unwrap();
            assert!(by_keys == expected && by_comparator == expected, "{dims:?}, {cx:?}");
        }
    }
}

#[test]
fn an_inconsistent_comparator_still_permutes() {
    let iota: Vec<u32> = (0..5000).collect();
    let sort = Sort::new(&[iota.len()], 0, &[4]).unwrap();
    for cx in contexts() {
        let mut result = vec![0u32; iota.len()];
        let results = &mut [Some(cast_slice_mut(&mut result))];
        sort.run(cx, &[cast_slice(&iota)], results, &|a, b| (a * 31 + b * 17) % 5 < 2).unwrap();
        result.sort_unstable();
        assert_eq!(result, iota);
    }
}
