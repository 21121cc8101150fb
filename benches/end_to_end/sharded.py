"""Time sharded programs on this backend and on JAX's built-in one, which uses Gloo between processes.

The processes are started by hand and talk over the loopback address. A ratio is upstream's time over ours. Memory is
the first process's peak above its level before the program was built. With --compile it times the compilation of the
example's training step for 8 and for 512 devices instead.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import backend
import numpy as np

Program = tuple[Callable[..., Any], tuple[Any, ...]]

NAMES = (
    "all-reduce-small", "all-reduce-16m", "all-to-all", "data-parallel", "sharded-weights", "tensor-parallel",
    "stencil", "tiny", "chains",
)  # fmt: skip
RUNS, WARM_UPS = 12, 2


def program(name: str) -> Program:
    import jax
    import jax.numpy as jnp
    from jax import P, lax

    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
    count, rows = mesh.size, P("i")

    def array(spec: Any, *shape: int, scale: float = 1.0) -> Any:
        def part(index: Any) -> np.ndarray:
            axes = np.ix_(*(np.arange(n, dtype="f4")[i] for n, i in zip(shape, index, strict=True)))
            phase = sum(axis * np.float32(0.37 + k) for k, axis in enumerate(axes))
            return np.asarray(np.sin(phase) * np.float32(scale))

        return jax.make_array_from_callback(shape, jax.NamedSharding(mesh, spec), part)

    def manual(function: Callable[[Any], Any], result: Any, *shape: int) -> Program:
        return jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=result), (array(rows, *shape),)

    def loss(weights: list[Any], x: Any) -> Any:
        for w in weights:
            x = jnp.tanh(x @ w)
        return (x**2).mean()

    def train(batch: Any, *specs: Any) -> Program:
        return jax.grad(loss), ([array(spec, 1024, 1024, scale=0.003) for spec in specs], array(batch, 512, 1024))

    def repeat(trips: int, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: lax.fori_loop(0, trips, lambda _, x: step(x), x)

    def diffuse(u: Any) -> Any:
        return 0.6 * u + 0.1 * sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))

    columns = P(None, "i")
    programs: dict[str, Callable[[], Program]] = {
        "all-reduce-small": lambda: manual(
            repeat(100, lambda x: jnp.cos(x + lax.psum(x, "i") / count)), rows, 8 * count
        ),
        "all-reduce-16m": lambda: manual(lambda x: lax.psum(x, "i"), P(), count << 22),
        "all-to-all": lambda: manual(lambda x: lax.all_to_all(x, "i", 1, 0, tiled=True), rows, 2048, 2048),
        "data-parallel": lambda: train(rows, P(), P(), P(), P()),
        "sharded-weights": lambda: train(rows, rows, rows, rows, rows),
        "tensor-parallel": lambda: train(P(), columns, rows, columns, rows),
        "stencil": lambda: (repeat(10, diffuse), (array(rows, 4096, 2048),)),
        "tiny": lambda: (lambda x: x / (x * x).sum(), (array(rows, 8 * count, 8),)),
        "chains": lambda: manual(repeat(20_000, lambda x: jnp.cos(x) / (1 + (x * x).sum())), rows, 32 * count),
    }
    return programs[name]()


def kilobytes(field: str) -> int:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)


def work(name: str, rank: int, count: int, port: int) -> None:
    import jax

    address = f"127.0.0.1:{port}"
    if count > 1:
        jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)
    backend.confirm()
    before = kilobytes("VmRSS")
    function, arguments = program(name)
    compiled = jax.jit(function).lower(*arguments).compile()
    Path("/proc/self/clear_refs").write_text("5")
    times: list[float] = []
    result = None
    while len(times) < RUNS:
        result, start = None, time.perf_counter()
        result = jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - start)
    megabytes = (kilobytes("VmHWM") - before) / 1024
    # Squares of the gradients would be subnormal, and upstream flushes those.
    sizes = jax.jit(lambda tree: [abs(x).sum() for x in jax.tree.leaves(tree)])(result)
    print(json.dumps([median(times[WARM_UPS:]), megabytes, [float(x.addressable_data(0)) for x in sizes]]))


def time_compiling() -> None:
    import jax

    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    import train_transformer as model

    backend.confirm()
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("i",))

    def placed(x: Any) -> Any:
        spec = jax.P("i") if x.shape[0] % 512 == 0 else jax.P()
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=jax.NamedSharding(mesh, spec))

    weights = jax.tree.map(placed, jax.eval_shape(lambda: model.initial_weights(0)))
    tokens, times = placed(np.empty((1024, model.CONTEXT + 1), np.int32)), []
    for _ in range(5):
        jax.clear_caches()
        lowered, start = jax.jit(model.train_step).lower((weights,) * 3, tokens, 1), time.perf_counter()
        lowered.compile()
        times.append(time.perf_counter() - start)
    print(json.dumps(median(times)))


def measure(ours: bool, processes: int, devices: int, *job: str) -> Any:
    backend.choose(ours)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices)}
    commands = [
        [sys.executable, __file__, "--work", *job, *map(str, (rank, processes, port))] for rank in range(processes)
    ]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, env=environment, **pipes) for command in commands]
    outputs = [child.communicate() for child in children]
    if any(child.returncode for child in children):
        raise SystemExit(f"{job[0]} failed on {'ours' if ours else 'upstream'}:\n{outputs[0][1][-1000:]}")
    return json.loads(outputs[0][0].splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--devices", type=int, default=1, help="in each process")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return time_compiling() if options.work[0] == "compile" else work(options.work[0], *map(int, options.work[1:]))
    if options.compile:
        few, many = (measure(True, 1, devices, "compile") for devices in (8, 512))
        return print(f"{few * 1e3:.0f} ms for 8 devices, {many * 1e3:.0f} ms for 512: {many / few:.2f} times as long")
    print(f"{'':18}{'ours ms':>10}{'upstream':>10}{'ratio':>8}{'ours MB':>10}{'upstream':>10}")
    ratios = []
    for name in options.names:
        ours, upstream = (measure(side, options.processes, options.devices, name) for side in (True, False))
        if not np.allclose(ours[2], upstream[2], rtol=1e-3, atol=0):
            raise SystemExit(f"{name}: the results differ: {ours[2]} and {upstream[2]}")
        ratios.append(upstream[0] / ours[0])
        times = f"{ours[0] * 1e3:10.3f}{upstream[0] * 1e3:10.3f}{ratios[-1]:8.2f}"
        print(f"{name:18}{times}{ours[1]:10.0f}{upstream[1]:10.0f}", flush=True)
    print(
        f"{geometric_mean(ratios):.2f}x in the mean, {median(ratios):.2f}x in the median, {min(ratios):.2f}x at worst"
    )


if __name__ == "__main__":
    main()
