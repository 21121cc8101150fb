"""Generates text greedily with the pretrained distilgpt2 in plain JAX, on this backend and on JAX's built-in one.

It needs `pip install huggingface_hub safetensors 'tokenizers>=1'`, and downloads 350 MB the first time.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Weights = dict[str, jax.Array]
# The keys and values of each layer, as [heads, positions, size of a head].
Cache = list[tuple[jax.Array, jax.Array]]


def model_file(model: str, name: str) -> str:
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def layer_norm(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    centered = x - x.mean(axis=-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.mean(centered**2, axis=-1, keepdims=True) + 1e-5)
    return centered * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def advance(weights: Weights, cache: Cache, tokens: jax.Array, start: Any) -> tuple[Cache, jax.Array]:
    """Feeds in the tokens from position `start` on, and gives the likeliest next one."""
    heads, length, size = cache[0][0].shape
    positions = start + jnp.arange(len(tokens))
    is_visible = jnp.arange(length) <= positions[:, None]
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        name = f"h.{layer}"
        projected = linear(weights, f"{name}.attn.c_attn", layer_norm(weights, f"{name}.ln_1", x))
        queries, new_keys, new_values = projected.reshape(-1, 3, heads, size).transpose(1, 2, 0, 3)
        keys = jax.lax.dynamic_update_slice_in_dim(keys, new_keys, start, axis=1)
        values = jax.lax.dynamic_update_slice_in_dim(values, new_values, start, axis=1)
        updated.append((keys, values))
        attention = jax.nn.softmax(jnp.einsum("hqd,hkd->hqk", queries, keys) / size**0.5, where=is_visible)
        x += linear(weights, f"{name}.attn.c_proj", jnp.einsum("hqk,hkd->qhd", attention, values).reshape(x.shape))
        hidden = jax.nn.gelu(linear(weights, f"{name}.mlp.c_fc", layer_norm(weights, f"{name}.ln_2", x)))
        x += linear(weights, f"{name}.mlp.c_proj", hidden)
    return updated, jnp.argmax(weights["wte.weight"] @ layer_norm(weights, "ln_f", x[-1]))


def generate(weights: Weights, prompt: jax.Array, config: dict[str, int], count: int) -> jax.Array:
    empty = jnp.zeros((config["n_head"], len(prompt) + count, config["n_embd"] // config["n_head"]), jnp.float32)
    cache, first = advance(weights, [(empty, empty)] * config["n_layer"], prompt, 0)

    def step(state: tuple[Cache, jax.Array], position: jax.Array) -> tuple[tuple[Cache, jax.Array], jax.Array]:
        cache, token = advance(weights, state[0], state[1][None], position)
        return (cache, token), token

    return jnp.append(first, jax.lax.scan(step, (cache, first), len(prompt) + jnp.arange(count - 1))[1])


def measure(ours: bool, checkpoint: str, config: dict[str, int], prompt: list[int], count: int) -> list[int]:
    """Runs in a process of its own, since JAX chooses its backend once."""
    os.environ["PJRT_RUST_CPU"] = str(int(ours))
    jax.config.update("jax_platforms", "cpu")
    if ("pjrt-rust-cpu" in jax.devices()[0].client.platform_version) != ours:
        raise RuntimeError("pjrt-rust-cpu is not installed in this environment")
    weights = {name.removeprefix("transformer."): jnp.asarray(array) for name, array in load_file(checkpoint).items()}
    run = jax.jit(partial(generate, config=config, count=count))
    seconds = []
    for _ in range(3):  # The first run also compiles.
        start = time.perf_counter()
        tokens = np.asarray(run(weights, np.array(prompt, np.int32)))
        seconds.append(time.perf_counter() - start)
    print(f"{'pjrt-rust-cpu' if ours else 'built-in':13} {count / min(seconds):6.1f} tokens a second", flush=True)
    return list(tokens.tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Once upon a time, in a small town by the sea, there lived a")
    parser.add_argument("--tokens", type=int, default=48, help="how many tokens to generate (default: %(default)s)")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 model on the hub, or its folder")
    args = parser.parse_args()

    config = json.loads(Path(model_file(args.model, "config.json")).read_text())
    tokenizer = Tokenizer.from_file(model_file(args.model, "tokenizer.json")).compile()
    prompt = tokenizer.encode(args.prompt).ids
    if not prompt or not 0 < args.tokens <= config["n_positions"] - len(prompt):
        parser.error(f"give a prompt, and ask for 1 to {config['n_positions'] - len(prompt)} tokens")
    checkpoint = model_file(args.model, "model.safetensors")

    outputs = []
    for ours in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            outputs.append(process.submit(measure, ours, checkpoint, config, prompt, args.tokens).result())
    print(f"\n{tokenizer.decode(prompt + outputs[0])}\n")
    if outputs[0] != outputs[1]:
        raise SystemExit(f"The built-in backend wrote something else:\n\n{tokenizer.decode(prompt + outputs[1])}")
    print("Both backends gave the same tokens.")


if __name__ == "__main__":
    main()
