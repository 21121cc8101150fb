use ndarray::{Array2, array};

use crate::update;

#[test]
fn any_layout_is_read_and_the_standard_one_written() {
    let (x, y) = (array![[1.0f32, 3.0], [2.0, 4.0]].reversed_axes(), array![[10.0f32, 20.0], [30.0, 40.0]]);
    let mut result = Array2::<f32>::zeros((2, 2));
    update().run_into([&x, &y], [&mut result]).unwrap();
    assert_eq!(result, array![[11.0, 42.0], [93.0, 164.0]]);

    let error = update().run_into([&x, &y], [&mut result.reversed_axes()]).unwrap_err();
    assert_eq!(error.message(), "output 0: the array is not in standard layout");
}

#[test]
fn dimensions_must_match() {
    let row = Array2::<f32>::zeros((1, 4));
    assert!(update().run([&row, &row]).unwrap_err().message().contains("but got f32[1,4]"));
}
