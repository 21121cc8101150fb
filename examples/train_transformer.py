"""Trains a small character-level transformer with Adam, and prints the loss and the time a step.

Run it with PJRT_RUST_CPU=0 to see the same on JAX's built-in backend.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Tree = Any

LAYERS, WIDTH, HEADS, CONTEXT, BATCH = 2, 128, 4, 64, 16
ALPHABET = "0123456789+= "
REPORT_EVERY = 20


def batches(seed: int) -> Iterator[np.ndarray]:
    """Random windows of a text of sums, such as `17+5=22 3+40=43`."""
    random = np.random.default_rng(seed)
    text = " ".join(f"{a}+{b}={a + b}" for a, b in random.integers(50, size=(20_000, 2)))
    tokens = np.array([ALPHABET.index(character) for character in text], np.int32)
    while True:
        yield tokens[random.integers(len(tokens) - CONTEXT, size=(BATCH, 1)) + np.arange(CONTEXT + 1)]


def initial_weights(seed: int) -> Tree:
    keys = iter(jax.random.split(jax.random.key(seed), 3 + 4 * LAYERS))

    def matrix(rows: int, columns: int) -> jax.Array:
        return jax.random.normal(next(keys), (rows, columns)) * 0.04

    shapes = {"qkv": (WIDTH, 3 * WIDTH), "mix": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    return {
        "token": matrix(len(ALPHABET), WIDTH),
        "position": matrix(CONTEXT, WIDTH),
        "layers": [{name: matrix(*shape) for name, shape in shapes.items()} for _ in range(LAYERS)],
        "output": matrix(WIDTH, len(ALPHABET)),
    }


def normalize(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def block(weights: Tree, x: jax.Array) -> jax.Array:
    queries, keys, values = jnp.split((normalize(x) @ weights["qkv"]).reshape(*x.shape[:2], 3 * HEADS, -1), 3, axis=2)
    x += jax.nn.dot_product_attention(queries, keys, values, is_causal=True).reshape(x.shape) @ weights["mix"]
    return x + jax.nn.gelu(normalize(x) @ weights["up"]) @ weights["down"]


def loss(weights: Tree, tokens: jax.Array) -> jax.Array:
    x = weights["token"][tokens[:, :-1]] + weights["position"]
    for layer in weights["layers"]:
        x = block(layer, x)
    scores = jax.nn.log_softmax(normalize(x) @ weights["output"])
    return -jnp.take_along_axis(scores, tokens[:, 1:, None], axis=-1).mean()


def train_step(state: Tree, tokens: jax.Array, step: int) -> tuple[Tree, jax.Array]:
    weights, means, squares = state
    value, gradients = jax.value_and_grad(loss)(weights, tokens)
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, means, gradients)
    squares = jax.tree.map(lambda square, gradient: 0.99 * square + 0.01 * gradient**2, squares, gradients)
    rate = 2e-3 * jnp.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    weights = jax.tree.map(lambda w, mean, square: w - rate * mean / (jnp.sqrt(square) + 1e-8), weights, means, squares)
    return (weights, means, squares), value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="how many steps to train for (default: %(default)s)")
    steps = parser.parse_args().steps

    weights, data = initial_weights(seed=0), batches(seed=0)
    state = (weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights))
    print(f"jax {jax.__version__} on {jax.devices()[0].client.platform_version.splitlines()[-1]}")

    start = time.perf_counter()
    train = jax.jit(train_step, donate_argnums=0).lower(state, next(data), 1).compile()
    print(f"traced and compiled in {time.perf_counter() - start:.2f} s")

    times = []
    for step in range(1, steps + 1):
        tokens, start = next(data), time.perf_counter()
        state, value = jax.block_until_ready(train(state, tokens, step))
        times.append(time.perf_counter() - start)
        if step in (1, steps) or step % REPORT_EVERY == 0:
            print(f"step {step:4}  loss {value:.3f}  {1e3 * np.median(times[-REPORT_EVERY:]):.1f} ms a step")


if __name__ == "__main__":
    main()
