"""Shows how compile time grows when a program is made ten times as long. The time includes JAX's own."""

import time
from collections.abc import Callable
from typing import Any

import backend

backend.choose(ours=True)

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from workloads import layer_norm  # noqa: E402

# Each step has a constant of its own, so that no two kernels are the same.
STEPS: dict[str, tuple[tuple[int, ...], Callable[[Any, float], Any]]] = {
    "scalars": ((3,), lambda x, c: jnp.sin(x[::-1]) * c + x),
    "elementwise": ((4096,), lambda x, c: jnp.tanh(x) * c + x),
    "stencils": ((64, 64), lambda x, c: jnp.roll(x, 1, 0) * c + jnp.roll(x, 1, 1)),
    "layers": ((512, 512), lambda x, c: jax.nn.softmax(layer_norm(x) @ x * c)),
    "loops": ((6,), lambda x, c: jax.lax.fori_loop(0, 100, lambda _, y: y * c + y.sum(), x)),
}


def compile_seconds(shape: tuple[int, ...], step: Callable[[Any, float], Any], length: int) -> float:
    def program(x: Any) -> Any:
        for position in range(length):
            x = step(x, 1 / (position + 3))
        return x

    jax.clear_caches()
    lowered = jax.jit(program).lower(jax.ShapeDtypeStruct(shape, jnp.float32))
    start = time.perf_counter()
    lowered.compile()
    return time.perf_counter() - start


def main() -> None:
    backend.confirm()
    print(f"{'':14}{'100 steps, ms':>15}{'1,000 steps':>13}{'ratio':>7}")
    for name, (shape, step) in STEPS.items():
        short, long = (min(compile_seconds(shape, step, length) for _ in range(2)) for length in (100, 1000))
        print(f"{name:14}{short * 1e3:15.1f}{long * 1e3:13.1f}{long / short:7.1f}", flush=True)


if __name__ == "__main__":
    main()
