"""Programs that users have reported as slow on XLA's CPU backend, at their own sizes. Some need diffrax or numpyro."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Program, f64, ints, normal, reseed

__all__ = ["WORKLOADS", "reseed"]


def solve(slope: Callable[[Any], Any], solver: str, end: float, tolerance: float, saves: int) -> Callable[[Any], Any]:
    import diffrax

    term = diffrax.ODETerm(lambda _time, y, _args: slope(y))
    options = {
        "saveat": diffrax.SaveAt(ts=jnp.linspace(0, end, saves)),
        "stepsize_controller": diffrax.PIDController(tolerance, tolerance / 100),
        "max_steps": 10_000,
    }
    return lambda y: diffrax.diffeqsolve(term, getattr(diffrax, solver)(), 0, end, 2e-4, y, **options).ys


def lorenz(y: Any) -> Any:
    return jnp.array([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


def robertson(y: Any) -> Any:
    first, second = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return jnp.array([-first, first - second, second])


def nuts() -> Program:
    """Twenty draws for a 1-10-1 network on 100 points."""
    from numpyro.infer.hmc import hmc

    x, y = normal(100, 1, dtype=f64), normal(100, 1, dtype=f64)

    def potential(ws: Any) -> Any:
        return (sum((w**2).sum() for w in ws) + ((jnp.tanh(x @ ws[0] + ws[1]) @ ws[2] - y) ** 2).sum()) / 2

    start, draw = hmc(potential, algo="NUTS")
    ws = tuple(normal(*shape, dtype=f64) for shape in [(1, 10), (10,), (10, 1)])
    fixed = {"step_size": 0.01, "adapt_step_size": False, "adapt_mass_matrix": False, "max_tree_depth": 6}
    state = start(ws, num_warmup=0, rng_key=jax.random.PRNGKey(0), **fixed)
    return lambda state: lax.fori_loop(0, 20, lambda _, state: draw(state), state).z, (state,)


def roughness(x: Any) -> Any:
    return sum((jnp.diff(x, axis=axis) ** 2).sum() for axis in range(3))


WORKLOADS: dict[str, Callable[[], Program]] = {
    "loop/diffrax-lorenz": lambda: (solve(lorenz, "Tsit5", 10, 1e-4, 3000), (np.ones(3),)),
    "loop/diffrax-stiff": lambda: (solve(robertson, "Kvaerno5", 100, 1e-9, 10), (np.array([1.0, 0, 0]),)),
    "loop/numpyro-nuts": nuts,
    "reduce/stencil-256": lambda: (jax.grad(roughness), (normal(256, 256, 256),)),
    "reduce/cumsum-u32": lambda: (lambda x: lax.cumsum(x, axis=1), (ints(99, 65536, 1024, dtype=np.uint32),)),
    "index/argsort-columns": lambda: (lambda x: jnp.argsort(x, axis=0), (normal(100, 10_000),)),
    "index/argsort-million": lambda: (jnp.argsort, (normal(1_000_000),)),
    "linalg/fftn-200": lambda: (jnp.fft.fftn, (normal(200, 200, 200, dtype=np.complex64),)),
}
