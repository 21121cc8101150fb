"""More programs of the same kinds as workloads.py, in other shapes and forms. They show where speed falls off."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.ode import odeint
from workloads import (
    Program,
    adam,
    bf16,
    blocks,
    conv,
    cross_entropy,
    f32,
    f64,
    ints,
    key,
    layer_norm,
    lorenz,
    max_pool,
    normal,
    pairwise,
    reseed,
    spd,
    transformer,
    weights,
)

__all__ = ["WORKLOADS", "reseed"]


def positive(*shape: int) -> np.ndarray:
    return np.abs(normal(*shape)) + f32(0.5)


def life(board: Any) -> Any:
    around = sum(jnp.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return ((around == 3) | (board == 1) & (around == 2)).astype(board.dtype)


def option_price(spot: Any, strike: Any, years: Any) -> Any:
    spread, cdf = 0.2 * jnp.sqrt(years), jax.scipy.stats.norm.cdf
    d = (jnp.log(spot / strike) + 0.04 * years) / spread
    return spot * cdf(d) - strike * jnp.exp(-0.02 * years) * cdf(d - spread)


def rotary(x: Any) -> Any:
    angle = jnp.arange(x.shape[1], dtype=f32)[:, None, None] * 1e4 ** (-jnp.arange(32, dtype=f32) / 32)
    u, v, c, s = x[..., ::2], x[..., 1::2], jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([u * c - v * s, u * s + v * c], -1).reshape(x.shape)


def batch_norm(x: Any, axes: tuple[int, ...] = (0, 1, 2)) -> Any:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def heat(u: Any) -> Any:
    def step(_: int, u: Any) -> Any:
        return u + 0.1 * (sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * u)

    return lax.fori_loop(0, 50, step, u)


def jacobi(u: Any) -> Any:
    def step(_: int, u: Any) -> Any:
        return u.at[1:-1, 1:-1].set((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4)

    return lax.fori_loop(0, 50, step, u)


def hidden_markov(moves: Any, emissions: Any) -> Any:
    return lax.scan(lambda a, e: (jax.nn.logsumexp(a[:, None] + moves, 0) + e, None), emissions[0], emissions)[0]


def metropolis(seed: Any) -> Any:
    def step(x: Any, own: Any) -> Any:
        moves, accepts = jax.random.split(own)
        y = x + 0.5 * jax.random.normal(moves, (5,))
        x = jnp.where(jnp.log(jax.random.uniform(accepts)) < (x @ x - y @ y) / 2, y, x)
        return x, x

    return lax.scan(step, jnp.zeros(5), jax.random.split(key(seed), 3000))[1]


def particle_filter(seed: Any, ys: Any) -> Any:
    def step(x: Any, given: Any) -> Any:
        x = 0.9 * x + jax.random.normal(given[0], x.shape)
        shares = jnp.cumsum(jax.nn.softmax(-((x - given[1]) ** 2) / 2))
        x = x[jnp.searchsorted(shares, (jnp.arange(len(x)) + 0.5) / len(x))]
        return x, x.mean()

    return lax.scan(step, jnp.zeros(500), (jax.random.split(key(seed), len(ys)), ys))[1]


def rollouts(w: Any, v: Any, starts: Any) -> Any:
    def step(s: Any, _: None) -> Any:
        push = jnp.tanh(s @ w) @ v
        s = s + 0.02 * jnp.stack([s[1], push - s[0], s[3], -jnp.sin(s[2]) - push * jnp.cos(s[2])])
        return s, s @ s

    return jax.vmap(lambda s: lax.scan(step, s, None, length=200)[1].sum())(starts)


def bodies(x: Any, v: Any) -> Any:
    def step(_: int, state: Any) -> Any:
        v = state[1] - 1e-3 * pairwise(state[0])
        return state[0] + 1e-3 * v, v

    return lax.fori_loop(0, 200, step, (x, v))


def van_der_pol(y: Any) -> Any:
    def slope(y: Any, _: Any) -> Any:
        return jnp.stack([y[1], 2 * (1 - y[0] ** 2) * y[1] - y[0]])

    return odeint(slope, y, jnp.linspace(0, 10, 100), rtol=1e-11, atol=1e-11)


def through_eigenvectors(a: Any) -> Any:
    """Multiplied back together, for the vectors' signs are open."""
    values, vectors = jnp.linalg.eigh(a + a.T)
    return vectors * values @ vectors.T


def through_singular_vectors(a: Any) -> Any:
    factors: Any = jnp.linalg.svd(a, full_matrices=False)
    return factors.U * factors.S @ factors.Vh


def moving_average(x: Any) -> Any:
    return lax.scan(lambda mean, new: (0.9 * mean + new,) * 2, x[0], x)[1]


def running_maximum(table: Any) -> Any:
    start: Any = (0, 0)
    return lax.while_loop(lambda s: s[1] < len(table), lambda s: (jnp.maximum(s[0], table[s[1]]), s[1] + 1), start)


def recurrence(order: int) -> Callable[[], Program]:
    def run(a: Any, c: Any) -> Any:
        return lax.scan(lambda c, _: (a @ c @ a.T + c / 2 + 1, None), c, None, length=1000)[0]

    return lambda: (run, (normal(order, order, dtype=f64, scale=0.3 / order**0.5), spd(order)))


def sinkhorn(cost: Any) -> Any:
    def step(_: int, f: Any) -> Any:
        return -jax.nn.logsumexp(-jax.nn.logsumexp(f[:, None] - cost, 0) - cost, 1)

    return lax.fori_loop(0, 20, step, cost[:, 0])


def vorticity(w: Any) -> Any:
    kx, ky = jnp.fft.fftfreq(128)[:, None], jnp.fft.rfftfreq(128)

    def step(_: int, w: Any) -> Any:
        stream = w / (kx**2 + ky**2 + 0.1)
        u, v, wx, wy = (jnp.fft.irfft2(1j * part) for part in (ky * stream, -kx * stream, kx * w, ky * w))
        return w - 0.01 * jnp.fft.rfft2(u * wx + v * wy)

    return lax.fori_loop(0, 10, step, jnp.fft.rfft2(w))


def lstm_loss(w: Any, xs: Any) -> Any:
    def step(state: Any, x: Any) -> Any:
        i, f, g, o = jnp.split(jnp.concatenate([state[0], x], 1) @ w, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((xs.shape[1], w.shape[1] // 4), f32)
    return (lax.scan(step, (zeros, zeros), xs)[1] ** 2).mean()


def resnet(ws: Any, x: Any) -> Any:
    for narrow, middle, wide in ws:
        y = jax.nn.relu(batch_norm(conv()(jax.nn.relu(batch_norm(conv()(x, narrow))), middle)))
        x = jax.nn.relu(x + batch_norm(conv()(y, wide)))
    return x.mean((1, 2))


def graph_loss(ws: Any, x: Any, senders: Any, receivers: Any, labels: Any) -> Any:
    for w in ws:
        x = jax.nn.relu(layer_norm(x + jax.ops.segment_sum((x @ w)[senders], receivers, len(x))))
    return cross_entropy(x, labels)


def gaussian_process(scale: Any, x: Any, y: Any) -> Any:
    kernel = jnp.exp(-(((x[:, None] - x) * scale) ** 2).sum(-1)) + 0.1 * jnp.eye(len(x))
    factor = jnp.linalg.cholesky(kernel)
    return y @ jax.scipy.linalg.cho_solve((factor, True), y) / 2 + jnp.log(jnp.diag(factor)).sum()


def network(ws: Any, x: Any) -> Any:
    for w in ws[:-1]:
        x = jnp.tanh(x @ w)
    return (x @ ws[-1]).sum()


def poisson_step(ws: Any, points: Any) -> Any:
    def loss(ws: Any) -> Any:
        return (jax.vmap(lambda x: jnp.trace(jax.hessian(network, 1)(ws, x)) + jnp.sin(x[0]))(points) ** 2).mean()

    return [adam(w, g, w * 0, w * w) for w, g in zip(ws, jax.grad(loss)(ws), strict=True)]


def k_means(x: Any, centres: Any) -> Any:
    nearest = ((x[:, None] - centres) ** 2).sum(-1).argmin(1)
    return jax.ops.segment_sum(x, nearest, len(centres)) / (jnp.bincount(nearest, length=len(centres))[:, None] + 1)


def in_bf16(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.astype(bf16), tree)


def fifth_derivative(x: Any) -> Any:
    def derivative(x: Any) -> Any:
        return jnp.exp(-x * x) * jnp.sin(3 * x) / (1 + jnp.tanh(x) ** 2)

    for _ in range(5):
        derivative = jax.grad(derivative)
    return jax.vmap(derivative)(x)


# fmt: off
WORKLOADS: dict[str, Callable[[], Program]] = {
    "dot/bf16-16-rows": lambda: (jnp.matmul, (normal(16, 2048, dtype=bf16), normal(2048, 2048, dtype=bf16))),
    "dot/s8-weights": lambda: (lambda x, w, s: x @ w.astype(f32) * s, (normal(4, 2048), ints(100, 2048, 2048, dtype=np.int8), normal(2048))),
    "dot/kernel-vector": lambda: (lambda x, v: jnp.exp(-((x[:, None] - x) ** 2)) @ v, (normal(2000), normal(2000))),
    "dot/gram": lambda: (lambda x: x.T @ x, (normal(1000, 1000, dtype=f64),)),
    "dot/complex-gate": lambda: (jnp.matmul, (normal(4, 4, dtype=np.complex64), normal(4, 16_384, dtype=np.complex64))),
    "fusion/image-scale": lambda: (lambda x, m, s: (x.astype(f32) / 255 - m) / s, (ints(255, 8, 224, 224, 3, dtype=np.uint8), normal(3), positive(3))),
    "fusion/cross": lambda: (jnp.cross, (normal(300_000, 3), normal(300_000, 3))),
    "fusion/life": lambda: (life, (ints(2, 1024, 1024, dtype=np.int8),)),
    "fusion/option-price": lambda: (option_price, (positive(1 << 19), positive(1 << 19), positive(1 << 19))),
    "fusion/rotary": lambda: (rotary, (normal(2, 512, 16, 64),)),
    "fusion/bf16-gate": lambda: (lambda a, b: jax.nn.silu(a) * b, (normal(1024, 2048, dtype=bf16), normal(1024, 2048, dtype=bf16))),
    "fusion/gradient": lambda: (jnp.gradient, (normal(1000, 1000, dtype=f64),)),
    "fusion/resize": lambda: (lambda x: jax.image.resize(x, (512, 512, 3), "bilinear"), (normal(300, 300, 3),)),
    "fusion/derivative": lambda: (fifth_derivative, (normal(50_000, dtype=f64),)),
    "reduce/norm-grad": lambda: (jax.grad(lambda x, g, t: (layer_norm(x) * g * t).sum(), (0, 1)), (normal(2048, 768), normal(768), normal(2048, 768))),
    "reduce/entropy-grad": lambda: (jax.value_and_grad(cross_entropy), (normal(256, 10_000), ints(10_000, 256))),
    "reduce/softmax-10": lambda: (jax.nn.softmax, (normal(100_000, 10),)),
    "reduce/batch-norm": lambda: (lambda x: batch_norm(x, (0, 2, 3)), (normal(16, 64, 28, 28),)),
    "reduce/pack-bits": lambda: (lambda x: jnp.packbits(x > 0, -1), (normal(1000, 2048),)),
    "reduce/pool-grad": lambda: (jax.grad(lambda x: (max_pool(x) ** 2).sum()), (normal(8, 56, 56, 64),)),
    "reduce/distances": lambda: (lambda a, b: jnp.abs(a[:, None] - b).sum(-1), (normal(512, 64), normal(512, 64))),
    "reduce/attention": lambda: (lambda q, k, v: jax.nn.softmax(q @ k.mT / 8) @ v, tuple(normal(3, 8, 1024, 64))),
    "reduce/shared-keys": lambda: (jax.nn.dot_product_attention, (normal(1, 512, 8, 64), *normal(2, 1, 512, 2, 64))),
    "reduce/log-sums": lambda: (lambda x: lax.cumlogsumexp(x, 1), (normal(100, 2000),)),
    "index/histogram": lambda: (lambda i: jnp.bincount(i, length=256), (ints(256, 1 << 20),)),
    "index/take": lambda: (lambda x, i: x[i], (normal(100_000), ints(100_000, 1 << 20))),
    "index/sparse-product": lambda: (lambda v, r, c, x: jax.ops.segment_sum(v * x[c], r, 50_000), (normal(500_000), np.sort(ints(50_000, 500_000)), ints(50_000, 500_000), normal(50_000))),
    "index/interpolate": lambda: (jnp.interp, (normal(200_000), np.sort(normal(500)), normal(500))),
    "linalg/eigh": lambda: (through_eigenvectors, (normal(600, 600, dtype=f64),)),
    "linalg/svd": lambda: (through_singular_vectors, (normal(600, 400, dtype=f64),)),
    "linalg/rfft-400": lambda: (jnp.fft.rfft, (normal(2000, 400),)),
    "linalg/rfft-999": lambda: (jnp.fft.rfft, (normal(300, 999),)),
    "linalg/fft-convolve": lambda: (jax.scipy.signal.fftconvolve, (normal(500, 500), normal(32, 32))),
    "loop/heat": lambda: (heat, (normal(256, 256),)),
    "loop/jacobi": lambda: (jacobi, (normal(256, 256, dtype=f64),)),
    "loop/hidden-markov": lambda: (hidden_markov, (normal(16, 16, dtype=f64), normal(1000, 16, dtype=f64))),
    "loop/metropolis": lambda: (metropolis, (np.uint32(3),)),
    "loop/particles": lambda: (particle_filter, (np.uint32(3), normal(100, dtype=f64))),
    "loop/rollouts": lambda: (rollouts, (normal(4, 16), normal(16, scale=0.1), normal(256, 4))),
    "loop/vmap-lorenz": lambda: (jax.vmap(lambda y: lorenz(y)[-1]), (np.ones((32, 3)),)),
    "loop/bodies": lambda: (bodies, (normal(20, 3, dtype=f64), normal(20, 3, dtype=f64))),
    "loop/van-der-pol": lambda: (van_der_pol, (np.ones(2),)),
    "loop/average": lambda: (moving_average, (normal(100_000),)),
    "loop/running-max": lambda: (running_maximum, (ints(1 << 30, 1 << 20, dtype=np.int64),)),
    "loop/map": lambda: (lambda x: lax.map(lambda v: jnp.sin(v) * jnp.exp(v), x), (normal(50_000),)),
    "loop/sinkhorn": lambda: (sinkhorn, (positive(300, 300),)),
    "loop/vorticity": lambda: (vorticity, (normal(128, 128, dtype=f64),)),
    **{f"loop/matrix-{order}": recurrence(order) for order in (3, 4, 8, 16, 32, 64)},
    "model/lstm-train": lambda: (jax.grad(lstm_loss), (normal(96, 256, scale=0.1), normal(100, 16, 32))),
    "model/resnet": lambda: (resnet, ([weights((1, 1, 256, 64), (3, 3, 64, 64), (1, 1, 64, 256)) for _ in range(2)], normal(4, 28, 28, 256))),
    "model/graph-train": lambda: (jax.grad(graph_loss), (weights((64, 64), (64, 64)), normal(5000, 64), ints(5000, 40_000), ints(5000, 40_000), ints(64, 5000))),
    "model/gaussian-process": lambda: (jax.value_and_grad(gaussian_process), (np.ones(4), normal(400, 4, dtype=f64), normal(400, dtype=f64))),
    "model/poisson-train": lambda: (poisson_step, (weights((2, 32), (32, 32), (32, 32), (32, 1)), normal(1024, 2))),
    "model/k-means": lambda: (k_means, (normal(20_000, 8, dtype=f64), normal(32, 8, dtype=f64))),
    "model/gpt-bf16": lambda: (transformer, in_bf16((blocks(1, 512), normal(2, 128, 512)))),
}
# fmt: on
