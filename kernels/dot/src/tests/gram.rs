use super::*;
use crate::{Conjugate, Gram};

fn check(
    [batch, order, depth]: [usize; 3],
    [element, result]: [Element; 2],
    nesting: [usize; 3],
    conjugate: Conjugate,
) {
    let mut rng = Rng::with_seed(9);
    let matrix = Array::new(&mut rng, element, &[batch, order, depth], &nesting, 0);
    let mut expected = Array::new(&mut rng, result, &[batch, order, order], &[0, 1, 2], 0);
    for (index, value) in expected.values.iter_mut().enumerate() {
        let (first, mut sum) = (index / order / order * matrix.strides[0], [0, 0]);
        for step in matrix.offsets(2..3) {
            let [a, b] = [(index / order, Conjugate::Left), (index, Conjugate::Right)].map(|(row, side)| {
                let [re, im] = matrix.at(first + row % order * matrix.strides[1] + step);
                [re, if side == conjugate { -im } else { im }]
            });
            add_product(&mut sum, a, b);
        }
        *value = Some(sum);
    }
    for target in TARGETS {
        let gram = Gram::new(target, &matrix.layout(), result, [&[0], &[2]], conjugate).unwrap();
        let case = || format!("{target:?} and {conjugate:?}");
        assert_computes(&matrix, &matrix, &expected, &case, &|threads, matrix, _, out| gram.run(threads, matrix, out));
    }
}

#[test]
fn symmetric_products() {
    for types in [[F32; 2], [F64; 2], [Bf16; 2], [S8, S32], [C128; 2]] {
        check([1, 203, 140], types, [0, 1, 2], Conjugate::Neither);
    }
    check([2, 260, 150], [F32; 2], [2, 0, 1], Conjugate::Neither);
    check([3, 5, 7], [F32; 2], [0, 2, 1], Conjugate::Neither);
}

#[test]
fn hermitian_products() {
    for conjugate in [Conjugate::Left, Conjugate::Right] {
        check([1, 150, 70], [C64; 2], [0, 1, 2], conjugate);
        check([2, 131, 50], [C128; 2], [0, 2, 1], conjugate);
        check([1, 9, 4], [C64; 2], [0, 2, 1], conjugate);
    }
    CUTS_EAGERLY.set(true);
    check([1, 70, 40], [C64; 2], [0, 2, 1], Conjugate::Left);
}
