"""Dots, convolutions and scans keep the bound on their error, and kernels take little working memory."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

# The multiples of epsilon that docs/kernels.md states.
PRODUCT_BOUND = 512
SCAN_BOUND = 160


def assert_within(bound, found, exact, magnitudes):
    excess = np.abs(np.asarray(found, exact.dtype) - exact) - bound * np.finfo(found.dtype).eps * magnitudes
    assert excess.max() <= 0


def spread(shape, varying, seed):
    """Positive numbers whose sizes differ by up to 1e12 along the `varying` axes."""
    rng = np.random.default_rng(seed)
    exponents = rng.uniform(-6, 6, [size if axis in varying else 1 for axis, size in enumerate(shape)])
    return (10**exponents * rng.uniform(1, 2, shape)).astype("f4")


def layer(x, k):
    return lax.conv_general_dilated(x, k, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def exact_layer(x, k, g):
    """The layer, and its gradients for `x` and `k` given `g`."""
    x, k, g = (a.astype("f8") for a in (x, k, g))
    y, dx, dk, n = np.zeros_like(g), np.zeros_like(x), np.zeros_like(k), g.shape[1]
    for i, j in np.ndindex(3, 3):
        window = np.s_[:, i : i + n, j : j + n]
        y += x[window] @ k[i, j]
        dx[window] += g @ k[i, j].T
        dk[i, j] = np.tensordot(x[window], g, [(0, 1, 2)] * 2)
    return y, dx, dk


def check_layer(x, k, g):
    y, pull_back = jax.vjp(layer, x, k)
    for found, exact in zip([y, *pull_back(g)], exact_layer(x, k, g), strict=True):
        assert_within(PRODUCT_BOUND, found, exact, exact)


@pytest.mark.parametrize("channels", [32, 64])
def test_a_layer_of_positive_terms_of_all_sizes(channels):
    x, g = spread((4, 32, 32, channels), (1, 2), 0), spread((4, 30, 30, channels), (1, 2), 1)
    check_layer(x, spread((3, 3, channels, channels), (0, 1), 2), g)


def test_a_fill_value_leaves_no_trace_where_its_weight_is_zero():
    x, k, g = np.full((4, 32, 32, 32), 1.5, "f4"), np.zeros((3, 3, 32, 32), "f4"), np.ones((4, 30, 30, 32), "f4")
    x[:, 10, 10], g[:, 8:11, 8:11], g[:, 20, 20] = 1e20, 0, 1e5
    for c in range(32):
        k[c % 3, c // 3 % 3, c, c] = 1
    check_layer(x, k, g)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        ("k,k->", {"k": 1 << 23}),
        ("k,kn->n", {"k": 30_000, "n": 600}),
        ("mk,kn->mn", {"m": 8, "k": 1 << 20, "n": 3}),
        ("km,kn->mn", {"m": 5, "k": 1 << 20, "n": 7}),
        ("kb,kb->b", {"k": 1 << 19, "b": 16}),
    ],
)
def test_a_long_sum_of_equal_terms(spec, sizes, dtype):
    value = np.asarray(0.1 + 0.3j if dtype == "c8" else 0.1, dtype)
    left, right = ([sizes[name] for name in names] for names in spec.split("->")[0].split(","))
    with jax.enable_x64():
        found = jnp.einsum(spec, np.full(left, value), np.ones(right, dtype))
    exact = np.full(found.shape, value, np.result_type(dtype, "f8")) * sizes["k"]
    assert_within(PRODUCT_BOUND, found, exact, np.abs(exact))


@pytest.mark.parametrize(("inputs", "outputs", "groups"), [(1, 1, 1), (1, 4, 1), (4, 4, 4)])
def test_the_gradient_of_weights_over_millions_of_pixels(inputs, outputs, groups):
    def loss(k, x):
        return (lax.conv_general_dilated(x, k, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"), groups) * 2).sum()

    x, k = np.full((16, 514, 514, inputs), 0.1, "f4"), np.ones((3, 3, inputs // groups, outputs), "f4")
    exact = np.full(k.shape, np.float32(0.1), "f8") * 2 * 16 * 512 * 512
    assert_within(PRODUCT_BOUND, jax.jit(jax.grad(loss))(k, x), exact, exact)


def test_each_part_of_a_complex_product_has_its_own_terms():
    a, b = (spread((70, 70), (0, 1), seed) * (1 + 1e-9j) for seed in range(2))
    found, exact = np.asarray(jnp.dot(a, b)), a.astype("c16") @ b.astype("c16")
    for part in (np.real, np.imag):
        assert_within(PRODUCT_BOUND, part(found), part(exact), part(exact))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_scan(reverse):
    for x in (np.full(1 << 23, 0.1, "f4"), np.geomspace(1e-30, 1e30, 100_001, dtype="f4")):
        order = np.s_[:: -1 if reverse else 1]
        exact = np.cumsum(x, dtype="f8")[order]
        assert_within(SCAN_BOUND, lax.cumsum(x[order], reverse=reverse), exact, exact)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("function", "dtype", "shapes"),
    [
        ("jnp.dot", "c8", [(1 << 23,), (1 << 23,)]),
        ("jnp.matmul", "c8", [(64, 8, 16384), (64, 16384, 8)]),
        ("jnp.sort", "u1", [(1 << 24,)]),
        ("jnp.dot", "f2", [(1 << 15, 1024), (1024, 1024)]),
        ("lambda x, k: lax.conv(x, k, (1, 1), 'SAME')", "f2", [(64, 32, 128, 128), (32, 32, 3, 3)]),
        ("lambda x, k: lax.conv(x, k, (1, 1), 'SAME')", "f4", [(1, 1, 6000, 6000), (1, 1, 7, 7)]),
    ],
)
def test_working_memory_is_a_fraction_of_the_arrays(python, function, dtype, shapes):
    excess = python(
        f"""
        import jax, jax.numpy as jnp
        from jax import lax

        def megabytes(field):
            return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024

        operands = jax.block_until_ready([jnp.ones(shape, "{dtype}") for shape in {shapes}])
        compiled = jax.jit({function}).lower(*operands).compile()
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        before = megabytes("VmRSS")
        result = compiled(*operands).block_until_ready()
        arrays = sum(array.nbytes for array in [*operands, result]) / 2**20
        print(megabytes("VmHWM") - before - result.nbytes / 2**20 - arrays / 4)
    """,
        PJRT_RUST_CPU_THREADS=2,
    )
    assert float(excess) <= 32


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float16])
def test_long_rows_of_narrow_numbers_are_sorted(dtype):
    x = (np.random.default_rng(0).standard_normal((2, 300_000)) * 30).astype(int).astype(dtype)
    ascending = np.sort(x.astype(int))
    np.testing.assert_array_equal(jnp.sort(x), ascending)
    np.testing.assert_array_equal(jnp.sort(x, descending=True), ascending[:, ::-1])


@pytest.mark.parametrize(
    ("formula", "shapes"),
    [
        ("k,kn->n", [(130,), (130, 70)]),
        ("kn,k->n", [(130, 70), (130,)]),
        ("km,kn->mn", [(130, 3), (130, 70)]),
        ("bmk,bkn->bmn", [(2, 4, 64), (2, 64, 65)]),
        ("akbn,bk->ban", [(3, 40, 2, 50), (2, 40)]),
    ],
)
def test_a_few_complex_vectors_times_a_large_matrix(formula, shapes):
    rng = np.random.default_rng(0)
    a, b = ((rng.integers(-5, 6, shape) + 1j * rng.integers(-5, 6, shape)).astype(np.complex64) for shape in shapes)
    np.testing.assert_array_equal(jax.numpy.einsum(formula, a, b), np.einsum(formula, a, b))


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("product", [lambda a: a.conj().T @ a, lambda a: a @ a.conj().T, lambda a: a.T @ a])
def test_a_matrix_times_its_own_transpose(product, dtype):
    parts = np.random.default_rng(0).integers(-3, 4, (2, 300, 270))
    a = (parts[0] + 1j * parts[1] if dtype == "c8" else parts[0]).astype(dtype)
    np.testing.assert_array_equal(jax.jit(product)(a), product(a))
