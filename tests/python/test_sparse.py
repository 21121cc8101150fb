"""Products of matrices in compressed rows."""

import jax
import numpy as np
import pytest
from jax.experimental import sparse
from numpy.testing import assert_allclose, assert_array_equal


def product(entries, columns, pointers, dense):
    def run(entries, columns, pointers, dense):
        return sparse.BCSR((entries, columns, pointers), shape=(len(pointers) - 1, len(dense))) @ dense

    assert "cpu_csr_sparse_dense_ffi" in jax.jit(run).lower(entries, columns, pointers, dense).as_text()
    return np.asarray(jax.jit(run)(entries, columns, pointers, dense))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize(("index", "row"), [(np.int32, ()), (np.int64, (3,)), (np.int32, (127,))])
def test_rows_of_every_length(dtype, index, row):
    rng = np.random.default_rng(0)
    lengths = [0, 1, 255, 256, 257, 512, 1800, 0, *rng.integers(0, 20, 300)]
    pointers = np.cumsum([0, *lengths]).astype(index)
    unit = 1j if np.dtype(dtype).kind == "c" else 1
    entries, dense = (
        (rng.integers(-3, 4, shape) + unit * rng.integers(-3, 4, shape)).astype(dtype)
        for shape in (pointers[-1] + 5, (90, *row))
    )
    columns = rng.integers(0, 90, len(entries)).astype(index)
    matrix = np.zeros((len(lengths), 90), dtype)
    np.add.at(matrix, (np.repeat(np.arange(len(lengths)), lengths), columns[:-5]), entries[:-5])
    with jax.enable_x64(True):
        assert_array_equal(product(entries, columns, pointers, dense), matrix @ dense)


def test_the_error_of_a_row_does_not_grow_with_its_length():
    count = 3_000_000
    entries, columns = np.full(count, 0.1, np.float32), np.zeros(count, np.int32)
    total = product(entries, columns, np.int32([0, count]), np.ones(1, np.float32))
    assert_allclose(total, count * np.float64(entries[0]), rtol=128 * np.finfo(np.float32).eps)


def test_a_column_out_of_range_is_padding_and_bad_pointers_are_an_error():
    entries, dense = np.float32([1, np.nan, np.nan, 2]), np.float32([10, 20])
    assert_array_equal(product(entries, np.int32([0, 2, -7, 1]), np.int32([0, 2, 4]), dense), [10, 40])
    for pointers in ([0, 3, 2], [0, 2, 5], [-1, 2, 4]):
        with pytest.raises(jax.errors.JaxRuntimeError, match="row pointers must ascend"):
            product(entries, np.zeros(4, np.int32), np.int32(pointers), dense)
