"""Attention that skips what its mask removes, its gradient in linear memory, and ragged dots."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

LENGTH = 1024
ROWS, COLUMNS = np.indices((LENGTH, LENGTH))
MASKS = {
    "causal": ROWS >= COLUMNS,
    "banded": abs(ROWS - COLUMNS) < 40,
    "anticausal": ROWS <= COLUMNS,
    "segments": ROWS // 300 == COLUMNS // 300,
    "padding": (ROWS < 700) & (COLUMNS < 700),
    "nothing": ROWS < 0,
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def attention(xp, q, k, v, mask, filling):
    scores = xp.where(mask, q @ k.swapaxes(-1, -2) / 4, filling)
    weights = xp.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def check_attention(q, k, v, mask, filling):
    found = jax.jit(lambda *arrays: attention(jnp, *arrays, filling))(q, k, v, mask)
    with np.errstate(invalid="ignore"):
        assert_allclose(found, attention(np, *(a.astype("f8") for a in (q, k, v)), mask, filling), atol=2e-5)


@pytest.mark.parametrize("filling", [-np.inf, -1e30, -3.0, 50.0])
@pytest.mark.parametrize("name", MASKS)
def test_attention_under_any_mask_and_filling(name, filling):
    check_attention(*(normal(2, LENGTH, 16, seed=seed) for seed in range(3)), MASKS[name], filling)


@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("array", range(3))
def test_what_is_not_finite_reaches_the_results_that_it_would_without_skipping(array, special):
    arrays = [normal(2, LENGTH, 16, seed=seed) for seed in range(3)]
    arrays[array][1, 900, 3] = special
    check_attention(*arrays, MASKS["causal"], -1e30)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("window", [None, (100, 0)])
def test_the_masks_of_jax(dtype, window):
    q, k, v = (normal(1, LENGTH, 3, 16, seed=seed).astype(dtype) for seed in range(3))
    found = jax.jit(lambda *a: jax.nn.dot_product_attention(*a, is_causal=True, local_window_size=window))(q, k, v)
    mask = MASKS["causal"] & ((window[0] if window else LENGTH) >= ROWS - COLUMNS)
    expected = attention(np, *(a.swapaxes(1, 2).astype("f8") for a in (q, k, v)), mask, -np.inf).swapaxes(1, 2)
    assert_allclose(np.asarray(found, "f8"), expected, atol=2e-5 if dtype == np.float32 else 3e-2)


def two_layers(x, w):
    for own in w:
        q, k, v = ((x @ part).reshape(1, len(x), -1, 16) for part in own[:3])
        x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ own[3]
    return (x * x).mean()


def one_layer(x, w):
    q, k, v = ((x @ part).reshape(len(x), -1, 16).swapaxes(0, 1) for part in w[0, :3])
    return jnp.sin(attention(jnp, q, k, v, jnp.tri(len(x), dtype=bool), -1e30)).sum()


@pytest.mark.parametrize("loss", [one_layer, two_layers])
@pytest.mark.parametrize(("length", "heads"), [(1536, 2), (1100, 5), (2304, 1)])
def test_the_gradient_of_attention(loss, length, heads):
    x, w = normal(length, 16 * heads), normal(2, 4, 16 * heads, 16 * heads) / 6
    gradient = jax.grad(loss, (0, 1))
    for found, expected in zip(jax.jit(gradient)(x, w), gradient(x, w), strict=True):
        assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("loss", [one_layer, two_layers])
def test_the_gradient_of_attention_stores_no_scores(loss):
    length = 16384
    arguments = jax.ShapeDtypeStruct((length, 32), "f4"), jax.ShapeDtypeStruct((2, 4, 32, 32), "f4")
    used = jax.jit(jax.grad(loss, (0, 1))).lower(*arguments).compile().memory_analysis().temp_size_in_bytes
    assert used < length * length


def by_groups(x, w, sizes):
    groups = np.searchsorted(np.cumsum(sizes), np.arange(len(x)), "right")
    return sum(jnp.where((groups == group)[:, None], x, 0) @ own for group, own in enumerate(w))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int32])
@pytest.mark.parametrize("sizes", [(100, 100, 101, 0), (0, 0, 0, 301), (1, 250, 7, 3), (0, 0, 0, 0)])
def test_a_ragged_dot_and_its_gradients(sizes, dtype):
    x, w, y = (np.sign(normal(*shape)).astype(dtype) for shape in [(301, 40), (4, 40, 70), (301, 70)])

    def with_gradients(product):
        result, pull = jax.vjp(product, x, w)
        return [result] if dtype == np.int32 else [result, *pull(y)]

    found = jax.jit(lambda sizes: with_gradients(lambda x, w: lax.ragged_dot(x, w, sizes)))(np.int32(sizes))
    for own, expected in zip(found, with_gradients(lambda x, w: by_groups(x, w, sizes)), strict=True):
        assert_array_equal(own, expected)


def test_a_weight_that_is_not_finite_meets_the_zeros_of_other_groups():
    x, w, sizes = np.sign(normal(301, 40)), np.sign(normal(4, 40, 70)), np.int32([100, 100, 101, 0])
    w[1, 5, 6] = np.inf
    assert_array_equal(jax.jit(lax.ragged_dot)(x, w, sizes), by_groups(x, w, sizes))
