"""Programs that get tiles, interiors or lanes, against the same operations run one by one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape).astype(np.int32)


def assert_close(got, wanted):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5 * np.abs(np.nan_to_num(b, neginf=0)).max(), strict=True)


def layer_norm(x, gain):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain


def attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], -1).mean()


def two_norms(x, y):
    a, b = jax.nn.softmax(x), jax.nn.softmax(y)
    return a + b.sum(0), b * a.max(), jnp.concatenate([a[:, 1:], b[:, :3]], 1)


def gradient(function):
    return lambda *args: jax.grad(lambda *own: (function(*own) ** 2).sum(), range(len(args)))(*args)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def neighbours(x):
    return sum(jnp.roll(x, (i, j), (0, 1)) * (3 * i + j) for i in (-1, 0, 2) for j in (-1, 0, 1))


def forces(x):
    d = x[:, None] - x[None]
    return (d / ((d * d).sum(-1, keepdims=True) + 1)).sum(1)


def cross_and_unit(a, b):
    c = jnp.cross(a, b)
    return c / jnp.linalg.norm(c, axis=-1, keepdims=True), jnp.stack([a[:, 0] * b[:, 1], jnp.exp(a[:, 2])], -1)


def through_views(x, w, at):
    q, k, _ = (part.reshape(4, 40, 3, 16) for part in jnp.split(x @ w[at], 3, -1))
    return jnp.einsum("bhqk,bkhd->bqhd", jnp.einsum("bqhd,bkhd->bhqk", q, k), k), x[1, 3:30:2, 4:] @ w[2, 4:, 7:90]


def relax(u):
    u = u.at[1:-1, 1:-1].set(u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, :-2])
    return u.at[3:20, 2:9].set(u[4:21, 1:8] * u[2:19, 3:10])


def sample(image, y, x):
    return image[y, x] - image[y - 1, x + 2], image.reshape(-1, 100, 3).transpose(0, 2, 1) * 2


def count(x, segments):
    return jax.ops.segment_sum(x, segments, 50), jax.ops.segment_max(x[:, 0] * x[:, 1], segments, 70)


def quantized(x, weights, scales):
    wide = weights.astype(np.float32)
    return x @ wide * scales, x[:, :200] @ weights[100:300].T.astype(np.float32)[:200], x[0] @ (wide * scales)


def decode(x, weights):
    return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ weights.astype(np.float32) / 30), x)


def computed_matrices(x, v):
    return jnp.exp(-((x[0, :, :1] - v[0]) ** 2)) @ v[1], jnp.einsum("bk,bkn->bn", v, jnp.tanh(x))


def shallow_dots(x, y, w):
    return jnp.exp(x @ y.mT).sum(-1), x @ y[0, 0], jnp.concatenate([x, jnp.tanh(x)], -1) @ w, y[:, :4] @ x.mT


def permuted_factors(x, y):
    return jnp.einsum("cabk,kn->cabn", x.transpose(2, 0, 1, 3), y), jnp.tensordot(y, x.transpose(1, 3, 2, 0), (0, 1))


HEADS = normal(3, 2, 256, 4, 32)
BYTES = (integers(256, 600, 600) - 128).astype(np.int8)
ARRAY_PROGRAMS = {
    "softmax": (jax.nn.softmax, normal(6, 50, 333)),
    "softmax of a prime number of rows": (jax.nn.softmax, normal(127, 1000)),
    "layer norm": (layer_norm, normal(384, 200), normal(200)),
    "layer norm's gradient": (gradient(layer_norm), normal(384, 200), normal(200)),
    "attention": (attention, *HEADS),
    "attention's gradient": (gradient(attention), *HEADS),
    "attention with shared keys": (attention, HEADS[0], *HEADS[1:, :, :, :2]),
    "the gradient with shared keys": (gradient(attention), HEADS[0], *HEADS[1:, :, :, :2]),
    "attention of a prime length": (attention, *normal(3, 2, 131, 4, 16)),
    "weights of s8": (quantized, normal(3, 600), BYTES, normal(600)),
    "weights of bf16": (quantized, normal(70, 600), normal(600, 600).astype(jnp.bfloat16), normal(600)),
    "narrow weights in a loop": (decode, normal(2, 600), normal(600, 600).astype(np.float16)),
    "computed matrices": (computed_matrices, normal(3, 301, 99), normal(3, 301)),
    "permuted factors": (permuted_factors, normal(3, 4, 5, 60), normal(60, 9)),
    "cross entropy": (jax.value_and_grad(cross_entropy), normal(96, 1001), integers(1001, 96)),
    "row programs that need each other": (two_norms, normal(300, 256), normal(300, 256) * 2),
    "pooling": (max_pool, normal(2, 21, 30, 19)),
    "pooling's gradient": (gradient(max_pool), normal(2, 21, 30, 19)),
    "rolls": (neighbours, normal(70, 45)),
    "differences": (gradient(lambda x: jnp.diff(x, axis=0)[:, 1:] + jnp.diff(x, axis=1)[1:]), normal(40, 30, 17)),
    "pairs of points": (forces, normal(150, 3)),
    "short rows": (cross_and_unit, *normal(2, 1001, 3)),
    "dots on views": (through_views, normal(4, 40, 24), normal(5, 24, 144), np.int32(3)),
    "updates from their own targets": (relax, normal(50, 70)),
    "pixels": (sample, normal(60, 50), integers(60, 999), integers(48, 999)),
    "shallow dots": (shallow_dots, normal(3, 301, 3), normal(3, 70, 3), normal(6, 2)),
    "a transpose that keeps short rows": (lambda x: (x * 2).transpose(0, 2, 1, 3) + 1, normal(2, 45, 37, 3)),
    "softmax over a few channels": (lambda x: jax.nn.softmax(x, 1), normal(300, 3, 100)),
    "search": (jnp.searchsorted, np.sort(normal(300)), normal(2000)),
}


@pytest.mark.parametrize("name", ARRAY_PROGRAMS)
def test_fused_arrays_agree_with_single_operations(name):
    function, *args = ARRAY_PROGRAMS[name]
    got = jax.jit(function)(*args)
    with jax.disable_jit():
        assert_close(got, function(*map(jnp.asarray, args)))


def test_shallow_dots_agree_with_numpy():
    x, y, w = normal(3, 301, 3), normal(3, 70, 3), normal(6, 2)
    wanted = np.exp(x @ y.mT).sum(-1), x @ y[0, 0], np.concatenate([x, np.tanh(x)], -1) @ w, y[:, :4] @ x.mT
    assert_close(jax.jit(shallow_dots)(x, y, w), wanted)


@pytest.mark.parametrize("length", [1, 2, 4, 5, 16])
def test_short_scans_agree_with_numpy(length):
    def scans(x):
        return jnp.cumsum(x, -1), lax.cummax(x, x.ndim - 1, reverse=True)

    x = normal(100, length)
    wanted = np.cumsum(x, -1), np.maximum.accumulate(x[:, ::-1], -1)[:, ::-1]
    assert_close(jax.jit(scans)(x), wanted)
    _, in_a_loop = jax.jit(lambda x: lax.scan(lambda s, row: (s * 0 + row, scans(s * 0 + row)), x[0], x))(x)
    assert_close(in_a_loop, wanted)


def test_a_scatter_in_parts_agrees_with_numpy():
    x, segments = integers(100, 1 << 18, 2).astype(np.float32), integers(60, 1 << 18)
    sums = [x[segments == k].sum(0) for k in range(50)]
    largest = [x[segments == k].prod(1).max(initial=-np.inf) for k in range(70)]
    assert_close(jax.jit(count)(x, segments), (np.array(sums), np.array(largest)))


@pytest.mark.parametrize("length", [33, 64, 101, 1000])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_fold_with_any_body_agrees_with_numpy(length, axis, reverse):
    x = np.moveaxis(normal(length, 5), 0, axis)
    flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    wanted = flip(np.logaddexp.accumulate(flip(x).astype(np.float64), axis)).astype(np.float32)
    assert_close(lax.cumlogsumexp(x, axis, reverse), wanted)


@pytest.mark.parametrize("formula", ["ik,jk->ij", "ki,kj->ij", "bik,bjk->bij", "kbi,kbj->bij", "ik,kj->ij"])
def test_a_matrix_times_itself_agrees_with_numpy(formula):
    sizes = {"b": 2, "i": 401 if formula == "ik,kj->ij" else 531, "k": 401}
    x = integers(9, *(sizes[axis] for axis in formula.split(",")[0])).astype(np.float32)
    got = jax.jit(lambda x: jnp.einsum(formula, x, x))(x)
    np.testing.assert_array_equal(got, np.einsum(formula, x, x, optimize=True))


def temporary_bytes(function, *args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("key_heads", [4, 2, 1])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_attention_needs_memory_linear_in_its_length(key_heads, dtype):
    def at(length):
        q, k = (jax.ShapeDtypeStruct((2, length, heads, 32), dtype) for heads in (4, key_heads))
        return temporary_bytes(attention, q, k, k)

    assert at(8192) <= 5 * at(2048)


@pytest.mark.parametrize("function", [decode, lambda x, w: x @ w, lambda x, w: x[0] @ (w * x[1])])
def test_narrow_weights_are_not_widened_into_memory(function):
    assert temporary_bytes(function, normal(2, 600), BYTES) < BYTES.size


def test_a_running_fold_needs_memory_like_its_input():
    x = normal(10, 4000)
    assert temporary_bytes(lambda x: lax.cumlogsumexp(x, 1), x) < 4 * x.nbytes


@pytest.mark.parametrize(
    "join",
    [
        lambda x, rest: jnp.concatenate([x[: len(x) - len(rest)], rest]),
        lambda x, rest: jnp.pad(rest, (len(x) - len(rest), 0)),
        lambda x, rest: lax.dynamic_update_slice(x, rest, [len(x) - len(rest)]),
    ],
)
def test_shifted_slices_do_not_repeat_the_steps_before(join):
    def double(x):
        for step in range(10):
            x = join(x, jnp.tanh(x[1 << step :] + x[: -(1 << step)]))
        return x

    x = normal(5000)
    compiled = jax.jit(double).lower(x).compile()
    assert compiled.as_text().count(" tanh(") == 10
    assert_close(compiled(x), double(jnp.asarray(x)))


@pytest.mark.parametrize("count", [67, 4099])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
@pytest.mark.parametrize("places", [1, 3, 500])
def test_single_updates_apply_in_order(count, dtype, places):
    at, values = (integers(places + 4, 2, count) - 2).astype(dtype), normal(2, count)
    sums, last = np.zeros((2, places), np.float32), np.zeros((2, places), np.float32)
    for row, index in np.argwhere((at >= 0) & (at.astype(np.int64) < places)):
        sums[row, at[row, index]] += values[row, index]
        last[row, at[row, index]] = values[row, index]

    def scatter(at, values):
        operands = jnp.zeros(places, np.float32), at[:, None], values, lax.ScatterDimensionNumbers((), (0,), (0,))
        return lax.scatter_add(*operands), lax.scatter(*operands)

    np.testing.assert_array_equal(jax.jit(jax.vmap(scatter))(at, values), (sums, last))
    np.testing.assert_array_equal(jax.jit(scatter)(at[0], values[0]), (sums[0], last[0]))


def test_a_higher_derivative_is_one_loop():
    def derivative(x):
        return jnp.exp(-x * x) * jnp.sin(3 * x) / (1 + jnp.tanh(x) ** 2)

    for _ in range(5):
        derivative = jax.grad(derivative)
    x = normal(3000)
    assert temporary_bytes(jax.vmap(derivative), x) < x.nbytes
    assert_close(jax.jit(jax.vmap(derivative))(x), jax.vmap(derivative)(x))


def oscillate(y, pushes):
    def step(y, push):
        y = y + 0.1 * jnp.stack([y[1], push - jnp.sin(y[0]), y[0] * y[1]])
        return y, y

    return lax.scan(step, y, pushes)


def steer(y, pushes):
    def miss(pushes):
        return (jnp.cumsum(oscillate(y, pushes)[1], 1) ** 2).mean()

    return lax.fori_loop(0, 9, lambda _, pushes: pushes - jax.grad(miss)(pushes) / 4, pushes)


def halve(x, limit):
    return lax.while_loop(lambda s: (s[0] ** 2).sum() > limit**2 + 1e-3, lambda s: (s[0] * 0.7, s[1] + 1), (x, 0))


def shuffle(x, picks):
    def swap(i, x):
        j = picks[i]
        return x.at[i % 3].set(x[j] + TABLE[j + i]).at[j].add(x[i % 3] / 2)

    return lax.fori_loop(0, 40, swap, x)


def branch(x, pushes):
    def step(i, x):
        x = lax.fori_loop(0, i % 3, lambda _, x: jnp.tanh(MATRIX @ x), x)
        return lax.cond(i % 2 == 0, lambda x: x + pushes[i], lambda x: x[::-1], x)

    return lax.fori_loop(0, 100, step, x)


def factor(x, pushes):
    def step(x, push):
        a = MATRIX + jnp.outer(x, x[::-1]) * push
        c = jnp.linalg.cholesky(a @ a.T + jnp.eye(3))
        right = lax.linalg.triangular_solve(c, a[:2], lower=True, transpose_a=True)
        return jnp.tanh(jnp.linalg.solve(a / 4 + 2 * jnp.eye(3)[::-1], x + 1)), (
            c,
            right,
            jax.scipy.linalg.cho_solve((c, True), a),
        )

    return lax.scan(step, jnp.tanh(x), jnp.tanh(pushes), reverse=True)


def recur(x, pushes):
    def step(h, push):
        return jnp.tanh(tall @ (h @ tall) / 200 + push), (square[:, :10] @ (h[:, None] * tall).T[:, :10]).sum(0) + h[
            :80
        ].reshape(8, 10) @ square.T

    tall, square = x[:, :10], x[:10, 10:]
    return lax.scan(step, x[:, 0], pushes)


TABLE, MATRIX = jnp.asarray(normal(100)), normal(3, 3) / 2
LOOPS = {
    "scan": (oscillate, lambda n: normal(n, 100)),
    "short scan": (oscillate, lambda n: normal(n, 20)),
    "short scans in a loop": (steer, lambda n: normal(n, 11)),
    "while": (halve, lambda n: normal(n)),
    "indexing": (shuffle, lambda n: integers(3, n, 40)),
    "tiny matrices": (factor, lambda n: normal(n, 70)),
    "nested control": (branch, lambda n: normal(n, 100)),
}


@pytest.mark.parametrize("members", [5, 16, 203])
@pytest.mark.parametrize("name", LOOPS)
def test_a_batched_loop_agrees_with_its_members(name, members):
    function, make = LOOPS[name]
    first, second = normal(members, 3), make(members)
    alone = [jax.jit(function)(*member) for member in zip(first, second, strict=True)]
    assert_close(jax.jit(jax.vmap(function))(first, second), jax.tree.map(lambda *parts: np.stack(parts), *alone))


@pytest.mark.parametrize(
    ("function", "first"), [(factor, normal(3)), (recur, normal(200, 20)), (oscillate, normal(3)), (steer, normal(3))]
)
def test_a_loop_agrees_with_its_trips(function, first):
    got = jax.jit(function)(first, normal(12))
    with jax.disable_jit():
        assert_close(got, function(jnp.asarray(first), jnp.asarray(normal(12))))


def test_independent_loops_agree_with_each_alone():
    def settle(x, a):
        return lax.fori_loop(0, 5000, lambda _, x: jnp.tanh(a @ x) + x[::-1] / 2, x)

    def chains(small, large):
        first = [settle(*small), settle(*large), settle(-small[0], small[1].T)]
        return first, settle(first[0] * first[2], small[1]), settle(first[1] + first[2][0], large[1])

    args = (normal(3), MATRIX / 2), (normal(40), normal(40, 40) / 20)
    assert_close(jax.jit(chains)(*args), chains(*args))


def test_a_loop_over_a_grid_agrees_with_numpy():
    def step(z, c):
        return (z * z + c) % 1009, z

    c = integers(1009, 37, 21)
    wanted = (c, c)
    for _ in range(200):
        wanted = step(wanted[0] + wanted[1], c)
    got = jax.jit(lambda c: lax.fori_loop(0, 200, lambda _, s: step(s[0] + s[1], c), (c, c)))(c)
    np.testing.assert_array_equal(got, wanted)


def test_a_batched_loop_scatters_through_a_large_table_of_indices():
    def count(x, at):
        dims = lax.ScatterDimensionNumbers((), (0, 1, 2, 3), (0, 1, 2, 3))
        return lax.fori_loop(0, 70, lambda _, x: lax.scatter_add(x / 2, at, jnp.ones(17, np.float32), dims), x)

    x, at = normal(20, 2, 1, 2, 1), integers(2, 20, 17, 4)
    wanted = np.zeros_like(x)
    for member, index in np.argwhere((at[..., 1] == 0) & (at[..., 3] == 0)):
        wanted[member, *at[member, index]] += 2
    assert_close(jax.jit(count)(x[0], at[0]), wanted[0])
    assert_close(jax.jit(jax.vmap(count))(x, at), wanted)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_recurrence_reads_other_rows_of_the_table_that_it_updates(axis):
    def rule(near, far):
        return (near * 3 + far + 1) % 1009

    def step(i, table):
        near, far = (jax.lax.dynamic_slice_in_dim(table, at, 1, axis) for at in (i - 1, i * 7 % 101))
        return jax.lax.dynamic_update_slice_in_dim(table, rule(near, far), i, axis)

    start = np.arange(100 * 100, dtype=np.int32).reshape(100, 100)
    expected = start.copy()
    rows = np.moveaxis(expected, axis, 0)
    for i in range(1, 104):
        rows[min(i, 99)] = rule(rows[min(i - 1, 99)], rows[min(i * 7 % 101, 99)])
    np.testing.assert_array_equal(jax.jit(lambda table: jax.lax.fori_loop(1, 104, step, table))(start), expected)
