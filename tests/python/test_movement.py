"""Rolls, pads, joins and updates whose loops are merged, reordered or masked, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

TYPES = [np.float32, np.float64, np.uint8, np.complex64]


def numbers(shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(1, 99, shape).astype(dtype)


def assert_as_numpy(function, *args):
    with jax.enable_x64():
        np.testing.assert_array_equal(
            jax.jit(lambda *own: function(jnp, *own))(*args), function(np, *args), strict=True
        )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(301, 3), (40, 2, 7), (5000,), (3, 1500)])
def test_neighbours_along_each_axis(shape, dtype):
    def neighbours(xp, x):
        results = []
        for axis, size in enumerate(shape):
            pads = [(size // 2, 2) if own == axis else (0, 0) for own in range(x.ndim)]
            results += [xp.roll(x, shift, axis) + x for shift in (1, -1, size // 3, -size // 2)]
            results += [xp.flip(xp.pad(x, pads), axis) * 2, xp.flip(xp.concatenate([x, x + 1], axis)) + 3]
        return xp.concatenate([result.ravel() for result in results])

    assert_as_numpy(neighbours, numbers(shape, dtype))


EVENLY_SPACED = {
    "odd columns": np.s_[..., 1::2],
    "every third row": np.s_[:, ::3],
    "a coarse grid": np.s_[1::2, 2::5, 3:150:4],
    "backwards": np.s_[:, ::-2, 170:2:-3],
}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", EVENLY_SPACED)
def test_evenly_spaced_updates(name, dtype):
    x, part = numbers((5, 33, 2101), dtype), EVENLY_SPACED[name]
    replaced, added = x.copy(), x.copy()
    replaced[part] = x[part][::-1]
    added[part] += x[part][::-1]
    with jax.enable_x64():
        got = jax.jit(lambda x: (x.at[part].set(x[part][::-1]), x.at[part].add(x[part][::-1])))(x)
    np.testing.assert_array_equal(got, (replaced, added))


INDICES = {
    "that overlap": lambda xp: 2 * xp.arange(3000)[:, None] + xp.arange(3),
    "that repeat": lambda xp: xp.arange(3000)[:, None] + 0 * xp.arange(3),
    "that leave the array": lambda xp: 3 * xp.arange(3000)[:, None] + xp.arange(3),
    "in no order": lambda xp: (xp.arange(9000) ** 2 % 7001).reshape(3000, 3),
}


@pytest.mark.parametrize("name", INDICES)
def test_columns_are_added_at_indices(name):
    x, updates, at = numbers((4, 7001)), numbers((4, 3000, 3)), INDICES[name](np)
    wanted, fits = x.copy(), at < 7001
    np.add.at(wanted, (slice(None), at[fits]), updates[:, fits])
    got = jax.jit(lambda x, updates: x.at[:, INDICES[name](jnp)].add(updates, mode="drop"))(x, updates)
    np.testing.assert_array_equal(got, wanted)


def test_a_transposed_batch_of_outer_products():
    def products(xp, a, b):
        return xp.transpose(a[:, :, None] * b[:, None], (0, 2, 1)) + xp.transpose(a[:, :, None] - b[:, None], (0, 2, 1))

    assert_as_numpy(products, numbers((9, 40)), numbers((9, 23)))
