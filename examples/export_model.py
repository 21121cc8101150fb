"""Trains a tiny classifier in JAX and exports it, weights included, for the Rust example `serve`.

The model takes any number of points of the plane, and gives the probability that each lies inside the unit circle.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp

Layers = list[tuple[jax.Array, jax.Array]]


def logit(layers: Layers, points: jax.Array) -> jax.Array:
    (hidden, hidden_bias), (output, output_bias) = layers
    return jnp.tanh(points @ hidden + hidden_bias) @ output + output_bias


def train() -> Layers:
    point_key, hidden_key = jax.random.split(jax.random.key(0))
    points = jax.random.uniform(point_key, (512, 2), minval=-1.5, maxval=1.5)
    signs = jnp.where(jnp.linalg.norm(points, axis=1) < 1, 1.0, -1.0)
    gradient = jax.grad(lambda layers: -jax.nn.log_sigmoid(signs * logit(layers, points)).mean())
    layers = [(jax.random.normal(hidden_key, (2, 16)), jnp.zeros(16)), (jnp.zeros(16), jnp.zeros(()))]
    return jax.lax.fori_loop(0, 3000, lambda _, old: jax.tree.map(jnp.subtract, old, gradient(old)), layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="where to write the StableHLO bytecode")
    path, layers = parser.parse_args().path, train()
    model = jax.jit(lambda points: jax.nn.sigmoid(logit(layers, points)))
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), jnp.float32)
    path.write_bytes(jax.export.export(model)(batch).mlir_module_serialized)


if __name__ == "__main__":
    main()
