"""Programs of random shapes, types and axes, which nobody has tuned for. `DRAWN_SEED` chooses them.

A name describes its program. It ends in `grad` if the gradient is timed.
"""

import math
import os
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax
from workloads import Program, bf16, f32, f64, ints, normal, reseed, spd

__all__ = ["WORKLOADS", "reseed"]

Shape = list[int]
Drawn = tuple[str, Callable[[], Program]]
EACH_KIND = 60
WIDE = [f32, f32, f64]
draw = random.Random(int(os.environ.get("DRAWN_SEED", 0)))


def size(low: int, high: int) -> int:
    """Every order of magnitude is as likely, and half the sizes are powers of two."""
    number = int(math.exp(draw.uniform(math.log(low), math.log(high + 1))))
    return number if number < 8 or draw.random() < 0.5 else max(low, 1 << round(math.log2(number)))


def shape(fewest: float = 2e4, most: float = 3e6) -> Shape:
    while True:
        dims = [size(2, draw.choice([8, 100, 5000, 2_000_000])) for _ in range(draw.choice([1, 2, 2, 2, 3, 3, 4]))]
        if fewest < math.prod(dims) < most:
            return dims


def array(dims: Shape, dtype: Any) -> np.ndarray:
    if np.dtype(dtype).kind == "c":
        return (normal(*dims) + 1j * normal(*dims)).astype(dtype)
    return ints(9, *dims, dtype=dtype) if np.dtype(dtype).kind in "iu" else normal(*dims, dtype=dtype)


def named(dtype: Any, *parts: Any) -> str:
    words = ("x".join(map(str, part)) if isinstance(part, list) else str(part) for part in parts if part != "")
    return ":".join([np.dtype(dtype).name, *words])


def on_arrays(function: Callable[..., Any], dtype: Any, *shapes: Shape, grad: str = "") -> Callable[[], Program]:
    """With `grad`, the program also pulls a random array back to its last argument."""

    def pulled_back(cotangent: Any, *args: Any) -> Any:
        result, pull = jax.vjp(partial(function, *args[:-1]), args[-1])
        return result, pull(cotangent)

    def make() -> Program:
        args = tuple(array(dims, dtype) for dims in shapes)
        if not grad:
            return function, args
        return pulled_back, (array(list(jax.eval_shape(function, *args).shape), dtype), *args)

    return make


def maybe_grad(dtype: Any) -> str:
    return "grad" if dtype in WIDE and draw.random() < 0.3 else ""


def dot() -> Drawn:
    while True:
        most = draw.choice([40, 5000, 5000])
        sizes = {"b": draw.choice([1, size(2, 8000)]), "m": size(1, most), "n": size(1, most), "k": size(2, most)}
        volumes = [math.prod(sizes[axis] for axis in axes) for axes in ("bmnk", "bmk", "bkn", "bmn")]
        if 2e5 < volumes[0] < 1e9 and max(volumes[1:]) < 6e6:
            break
    lhs, rhs, result = ([axis for axis in axes if sizes[axis] > 1] for axes in ("bmk", "bkn", "bmn"))
    for axes in (lhs, rhs):
        kept = max(0, len(axes) - draw.choice([0, 2, 2, 2, 3]))
        axes[kept:] = draw.sample(axes[kept:], len(axes) - kept)
    formula = "{},{}->{}".format(*map("".join, (lhs, rhs, result)))
    dtype, shapes = (
        draw.choice([*WIDE * 3, bf16, bf16, np.complex64, np.int8]),
        [[sizes[a] for a in x] for x in (lhs, rhs)],
    )
    function = partial(jnp.einsum, formula, preferred_element_type=np.int32 if dtype == np.int8 else None)
    return named(dtype, formula, *shapes), on_arrays(function, dtype, *shapes)


def conv() -> Drawn:
    while True:
        rank, taps, stride = draw.choice([1, 2, 2, 2, 3]), draw.choice([1, 2, 3, 3, 3, 4, 5, 7]), draw.choice([1, 1, 2])
        batch, side, inputs, outputs = size(1, 64), size(8, [8000, 200, 32][rank - 1]), size(1, 512), size(1, 512)
        groups, outputs = (inputs, inputs) if draw.random() < 0.15 else (1, outputs)
        products = batch * (side / stride * taps) ** rank * inputs * outputs / groups
        if 1e6 < products < (4e8 if groups == 1 else 1e7) and batch * side**rank * max(inputs, outputs) < 4e6:
            break
    space, padding, dtype = "DHW"[-rank:], draw.choice(["SAME", "VALID"]), draw.choice([*WIDE * 2, f32, bf16])
    if draw.random() < 0.35:
        order = f"NC{space}", f"OI{space}", f"NC{space}"
        x, w = [batch, inputs, *[side] * rank], [outputs, inputs // groups, *[taps] * rank]
    else:
        order = f"N{space}C", f"{space}IO", f"N{space}C"
        x, w = [batch, *[side] * rank, inputs], [*[taps] * rank, inputs // groups, outputs]

    def layer(x: Any, w: Any) -> Any:
        return lax.conv_general_dilated(x, w, [stride] * rank, padding, None, None, order, groups)

    grad, of_image = maybe_grad(dtype), draw.random() < 0.5
    name = named(dtype, order[0], x, w, f"stride{stride}", padding, grad and ("image" if of_image else "kernel"), grad)
    if of_image:
        return name, on_arrays(lambda w, x: layer(x, w), dtype, w, x, grad=grad)
    return name, on_arrays(layer, dtype, x, w, grad=grad)


def along(axis: int, *bounds: int | None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(*bounds))


def padded(x: Any, axis: int, mode: str) -> Any:
    return jnp.pad(x, [(1, 2) if own == axis else (0, 0) for own in range(x.ndim)], mode)


# Each takes an array and one of its axes, which is no shorter afterwards than two.
# fmt: off
STEPS: dict[str, Callable[[Any, int], Any]] = {
    "swap": lambda x, a: jnp.swapaxes(x, a, a - 1) + 1,
    "roll": lambda x, a: jnp.roll(x, x.shape[a] // 5 + 1, a) - x,
    "flip": lambda x, a: jnp.flip(x, a) * x,
    "join": lambda x, a: jnp.concatenate([x, x[along(a, 1, None)] * 2], a) + 1,
    "weave": lambda x, a: jnp.stack([x, x * 2], a + 1).reshape(*x.shape[:a], -1, *x.shape[a + 1 :]),
    "pairs": lambda x, a: x[along(a, 0, -1, 2)] + x[along(a, 1, None, 2)] if x.shape[a] > 3 else x,
    "set-odd": lambda x, a: x.at[along(a, 1, None, 2)].set(x[along(a, 0, -1, 2)] * 2),
    "set-ends": lambda x, a: x.at[along(a, 1)].set(0).at[along(a, -1, None)].add(1),
    "pad": lambda x, a: padded(x, a, "constant"),
    "edge": lambda x, a: padded(x, a, "edge"),
    "diff": lambda x, a: jnp.diff(x, axis=a, prepend=x[along(a, 1)]),
    "repeat": lambda x, a: jnp.repeat(x, 3, a),
    "spread": lambda x, a: x * x[along(a, 1)] + x[along(a, 1, 2)],
    "mask": lambda x, a: jnp.where(lax.broadcasted_iota(np.int32, x.shape, a) % 3 == 0, x, x * x),
    "clip": lambda x, a: jnp.clip(x * 3, 1, 5),
}
REDUCTIONS: dict[str, Callable[[Any, int], Any]] = {
    "max": lambda x, a: x.max(a),
    "others": lambda x, a: x.min([own for own in range(x.ndim) if own != a]),
    "pool": lambda x, a: lax.reduce_window(x, np.array(0, x.dtype), lax.add, [1 + (own == a) for own in range(x.ndim)], [1 + (own == a) for own in range(x.ndim)], "SAME"),
    "argmax": lambda x, a: x.argmax(a),
    "count": lambda x, a: (x > 1).sum(a),
    "any": lambda x, a: (x > 3).any(a),
}
FLOAT_REDUCTIONS: dict[str, Callable[[Any, int], Any]] = {
    "sum": lambda x, a: (x * x).sum(a),
    "var": lambda x, a: x.var(a),
    "softmax": jax.nn.softmax,
    "norm": lambda x, a: x * lax.rsqrt((x * x).mean(a, keepdims=True) + 1),
    "cumsum": jnp.cumsum,
    "logsumexp": jax.nn.logsumexp,
}
INDEXING: dict[str, Callable[[Any, int, Any], Any]] = {
    "take": lambda x, a, at: x[(*[slice(None)] * a, at)],
    "add": lambda x, a, at: x.at[(*[slice(None)] * a, at)].add(x),
    "fold": lambda x, a, at: jnp.zeros_like(x[along(a, x.shape[a] // 8 + 1)]).at[(*[slice(None)] * a, at // 8)].max(x),
    "each": lambda x, a, at: jnp.take_along_axis(x, (x > 1) * (x.shape[a] - 1), a),
    "window": lambda x, a, at: lax.dynamic_update_slice_in_dim(x, lax.dynamic_slice_in_dim(x, at[0], x.shape[a] // 2, a), at[1], a),
    "sort": lambda x, a, at: jnp.sort(x, a),
    "top": lambda x, a, at: lax.top_k(jnp.moveaxis(x, a, -1), min(5, x.shape[a]))[0],
    "transpose": lambda x, a, at: jnp.moveaxis(x, a, -1 if a < x.ndim - 1 else 0),
}
# Each takes positive definite matrices and right-hand sides.
FACTORIZATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "cholesky": lambda a, b: jnp.linalg.cholesky(a),
    "solve": jnp.linalg.solve,
    "inverse": lambda a, b: jnp.linalg.inv(a),
    "slogdet": lambda a, b: jnp.linalg.slogdet(a)[1],
    "triangular": lambda a, b: jsp.linalg.solve_triangular(a, b),
    "qr": lambda a, b: jnp.linalg.qr(a),
    "eigvalsh": lambda a, b: jnp.linalg.eigvalsh(a),
    "svd": lambda a, b: jnp.linalg.svd(a, compute_uv=False),
}
# Each takes the state, the trip's input and a square matrix, and forgets errors, so that backends can agree.
TRIPS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "dense": lambda s, x, w: jnp.tanh(s @ w + x),
    "gated": lambda s, x, w: s * jax.nn.sigmoid(x @ w - 1) + jnp.sin(x),
    "diffuse": lambda s, x, w: (jnp.roll(s, 1, -1) + jnp.roll(s, -1, -1)) / 3 + x,
    "normalize": lambda s, x, w: (s + x) / jnp.sqrt(((s + x) ** 2).sum(-1, keepdims=True) + 4),
    "markov": lambda s, x, w: jax.nn.log_softmax(jax.nn.logsumexp(s[..., None] + w, -2) + x),
    "branch": lambda s, x, w: lax.cond(x.ravel()[0] > 0, lambda: s / 2 + x, lambda: jnp.cos(s) / 2 - x),
    "update": lambda s, x, w: (s / 2).at[..., jnp.argmax(x.reshape(-1, x.shape[-1])[0])].add(x[..., 0]),
}
# fmt: on


def fusion() -> Drawn:
    dims, dtype = shape(most=1e6), draw.choice([*WIDE * 2, bf16, np.int32, np.uint8, np.complex64])
    usable = [name for name in STEPS if name != "clip" or dtype != np.complex64]
    steps = [(draw.choice(usable), draw.randrange(len(dims))) for _ in range(draw.choice([1, 2, 2, 3]))]

    def chain(x: Any) -> Any:
        for name, axis in steps:
            x = STEPS[name](x, axis)
        return x

    grad = maybe_grad(dtype)
    return named(dtype, dims, *(f"{name}{axis}" for name, axis in steps), grad), on_arrays(
        chain, dtype, dims, grad=grad
    )


def reduce() -> Drawn:
    dims, dtype = shape(), draw.choice([*WIDE * 3, np.float16, np.int32, np.uint8])
    table = REDUCTIONS | (FLOAT_REDUCTIONS if dtype in WIDE else {})
    name, axis = draw.choice(list(table)), draw.randrange(len(dims))
    grad = maybe_grad(dtype) if name not in ("argmax", "count", "any") else ""
    return named(dtype, dims, f"{name}{axis}", grad), on_arrays(lambda x: table[name](x, axis), dtype, dims, grad=grad)


def index() -> Drawn:
    name, dtype = draw.choice(list(INDEXING)), draw.choice([*WIDE * 2, bf16, np.int32, np.uint8])
    dims = shape(most=2e5 if name in ("sort", "top") else 3e6)
    axis = draw.randrange(len(dims))

    def make() -> Program:
        return lambda x, at: INDEXING[name](x, axis, at), (array(dims, dtype), ints(dims[axis], dims[axis]))

    return named(dtype, dims, f"{name}{axis}"), make


def linalg() -> Drawn:
    name, dtype = draw.choice([*FACTORIZATIONS, "fft", "rfft", "rfftn"]), draw.choice([f32, f64])
    if name not in FACTORIZATIONS:
        dims = shape(most=1e6)
        return named(dtype, dims, name), on_arrays(getattr(jnp.fft, name), dtype, dims)
    order = size(2, 400)
    batch, sides = draw.choice([1, size(1, max(1, min(20_000, 20_000_000 // order**3)))]), size(1, 2 * order)

    def make() -> Program:
        return FACTORIZATIONS[name], (spd(batch, order, dtype=dtype), normal(batch, order, sides, dtype=dtype))

    return named(dtype, [batch, order, sides], name), make


def loop() -> Drawn:
    name, dtype, width = draw.choice(list(TRIPS)), draw.choice([f32, f64]), size(2, 200)
    state = [*draw.choice([[], [size(2, 100)], [size(2, max(2, 100_000 // width**2))]]), width]
    trips = max(10, min(draw.choice([2000, 2000, size(10, 100)]), 2_000_000 // (math.prod(state) * width)))

    def scan(w: Any, inputs: Any) -> Any:
        return lax.scan(lambda s, x: (TRIPS[name](s, x, w / width),) * 2, inputs[0], inputs)[1]

    grad = maybe_grad(dtype)
    return named(dtype, [trips, *state], name, grad), on_arrays(scan, dtype, [width] * 2, [trips, *state], grad=grad)


WORKLOADS = {
    f"{kind.__name__}/{name}": make
    for kind in (dot, conv, fusion, reduce, index, linalg, loop)
    for name, make in (kind() for _ in range(EACH_KIND))
}
