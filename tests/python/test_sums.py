"""Long sums stay accurate, whatever operation they are part of."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

TENTH = np.float32(0.1)
# Equal terms are the hard case, for their rounding errors do not cancel.
ERROR = 16 * np.finfo("f4").eps


def expect_sums(got, terms):
    np.testing.assert_allclose(np.asarray(got, "f8"), np.broadcast_to(terms * float(TENTH), got.shape), rtol=ERROR)


@pytest.mark.parametrize(
    ("shape", "window", "strides"),
    [
        ((2_000_000,), (2_000_000,), (1,)),
        ((2_000_003,), (2_000_000,), (1,)),
        ((1_000_000,), (250_000,), (50_000,)),
        ((1500, 1501), (1400, 1500), (1, 1)),
        ((100_000, 33), (99_990, 1), (1, 1)),
    ],
)
def test_long_windows(shape, window, strides):
    expect_sums(
        lax.reduce_window(np.full(shape, TENTH), np.float32(0), lax.add, window, strides, "VALID"), np.prod(window)
    )


def test_a_long_window_skips_its_padding():
    got = lax.reduce_window(np.full(200_000, TENTH), np.float32(0), lax.add, (150_000,), (50_000,), [(50_000, 0)])
    expect_sums(got, np.array([100_000, 150_000, 150_000]))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((3_000_000,), 0),
        ((3, 8000), 1),
        ((500, 40), 0),
        ((400_000, 8), 0),
        ((30_000, 300), 0),
        ((3001, 4099), 0),
        ((3, 700, 5000), 1),
        ((70, 40, 90, 33), (0, 2)),
    ],
)
def test_long_reductions(shape, axis):
    got = jnp.full(shape, TENTH).sum(axis)
    expect_sums(got, np.prod(shape) // got.size)


@pytest.mark.parametrize(("shape", "axis"), [((3001, 4099), 0), ((3, 700, 5000), 1), ((70, 40, 90, 330), (0, 2))])
def test_partial_results_that_are_added_in_place_count_each_element_once(shape, axis):
    x = np.random.default_rng(0).integers(-(10**5), 10**5, shape, "i4")
    np.testing.assert_array_equal(jnp.asarray(x).sum(axis), x.sum(axis))
    if isinstance(axis, int):
        np.testing.assert_array_equal(jnp.asarray(x // 1000).argmax(axis), (x // 1000).argmax(axis))


@pytest.mark.parametrize("shape", [(4000, 20), (100_000, 3), (1_000_000, 3)])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_sums_down_columns(shape, reverse):
    counts = np.arange(1, shape[0] + 1)[:: -1 if reverse else 1, None]
    expect_sums(lax.cumsum(np.full(shape, TENTH), 0, reverse), counts)


def test_a_complex_running_sum():
    got = jnp.cumsum(np.full(500_000, TENTH * (1 - 1j), "c8"))
    expect_sums(got.real, np.arange(1, 500_001))
    expect_sums(-got.imag, np.arange(1, 500_001))


def test_a_running_sum_stays_infinite():
    x = np.ones((300, 20), "f4")
    x[100] = np.inf
    np.testing.assert_array_equal(jnp.cumsum(x, 0), np.cumsum(x, 0))


def test_a_large_narrow_running_sum_rounds_once_and_needs_no_wide_copy():
    x = jnp.ones((1500, 2000), jnp.bfloat16)
    for axis in (0, 1):
        compiled = jax.jit(lambda x, axis=axis: jnp.cumsum(x, axis)).lower(x).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < x.size
        np.testing.assert_array_equal(compiled(x), np.cumsum(np.ones(x.shape), axis).astype(x.dtype))


def test_sums_across_devices_round_once(python):
    script = """
        import jax, jax.numpy as jnp
        from jax import lax
        x = jnp.full((64, 64), 1.0625, jnp.bfloat16)
        for collective in (lax.psum, lax.psum_scatter):
            print(set(jax.pmap(lambda v: collective(v, "i"), "i")(x).ravel().tolist()))
    """
    assert python(script, JAX_NUM_CPU_DEVICES=64).split() == ["{68.0}"] * 2


@pytest.mark.parametrize(
    ("shape", "size", "strides", "padding"),
    [
        ((3000,), (500,), (1,), [(499, 0)]),
        ((3000,), (1000,), (3,), [(-7, 40)]),
        ((2, 700), (1, 193), (1, 1), [(0, 0), (0, 0)]),
        ((150, 40), (33, 3), (1, 2), [(16, 16), (1, 1)]),
        ((100, 450), (40, 200), (1, 1), [(0, 0), (100, 99)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_long_windows_see_only_their_own_elements(shape, size, strides, padding, dtype):
    x = np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)
    lowest = -np.inf if dtype == np.float32 else np.iinfo(dtype).min
    if dtype == np.float32:
        x.flat[x.size // 2], x.flat[-1] = np.inf, np.nan
    for fold, reference, initial in ((jax.lax.add, np.sum, 0), (jax.lax.max, np.max, lowest)):
        expected = x[tuple(slice(max(-low, 0), None) for low, _ in padding)]
        expected = np.pad(expected, np.maximum(padding, 0), constant_values=initial)
        for axis, (length, stride) in enumerate(zip(size, strides, strict=True)):
            expected = reference(np.lib.stride_tricks.sliding_window_view(expected, length, axis), -1)
            expected = expected.take(range(0, expected.shape[axis], stride), axis)
        np.testing.assert_array_equal(jax.lax.reduce_window(x, dtype(initial), fold, size, strides, padding), expected)


def test_a_reducer_may_sort_and_work_on_large_arrays():
    def greater(a, b):
        return (jnp.sort(jnp.stack([a, b]))[1] - jnp.arange(5000.0)).max()

    x = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x: jax.lax.reduce(x, -np.inf, greater, (2, 0)))(x), x.max((0, 2)))
