"""Time inference on this backend, XLA's, ONNX Runtime and, if it is installed, PyTorch, in one run.

Engines live in processes of their own, are suspended while another runs, and must agree on the result. The ratio is the
best peer's time over ours.
"""

import argparse
import importlib.util
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from statistics import geometric_mean, median
from typing import Any

import backend
import numpy as np
from engines import Jax, Onnx, Torch
from networks import NETWORKS, weight


def serve(pipe: Connection, engine_type: type) -> None:
    engine = engine_type()
    while True:
        if name := pipe.recv():
            network, shape = NETWORKS[name]
            run = engine.build(network, weight(np.random.default_rng(0), *shape))
            pipe.send([run() for _ in range(3)][-1])
            continue
        times: list[float] = []
        end = time.perf_counter() + 0.1
        while time.perf_counter() < end or len(times) < 3:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        pipe.send(median(times))


def start(engine_type: type, ours: bool) -> Callable[[str | None], Any]:
    backend.choose(ours)
    os.environ["JAX_ENABLE_X64"] = "0"
    context = multiprocessing.get_context("spawn")
    pipe, child = context.Pipe()
    process = context.Process(target=serve, args=(child, engine_type), daemon=True)
    process.start()
    child.close()

    def ask(name: str | None) -> Any:
        assert process.pid is not None
        os.kill(process.pid, signal.SIGCONT)
        pipe.send(name)
        answer = pipe.recv()
        os.kill(process.pid, signal.SIGSTOP)
        return answer

    return ask


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--floor-mean", type=float, default=0)
    parser.add_argument("--floor-each", type=float, default=0)
    options = parser.parse_args()
    types = {"ours": Jax, "xla": Jax, "onnxruntime": Onnx}
    if importlib.util.find_spec("torch"):
        types["pytorch"] = Torch
    engines = {name: start(engine_type, name == "ours") for name, engine_type in types.items()}
    try:
        print(f"{'ms':14}" + "".join(f"{name:>13}" for name in engines) + f"{'ratio':>8}")
        ratios = []
        for network in NETWORKS:
            ours, *others = (ask(network) for ask in engines.values())
            if not all(np.abs(ours - other).max() <= 1e-3 * np.abs(other).max() for other in others):
                raise SystemExit(f"the engines disagree on {network}")
            turns = np.array([[ask(None) for ask in engines.values()] for _ in range(options.turns)])
            ratios.append(np.median(turns[:, 1:] / turns[:, :1], axis=0).min())
            cells = "".join(f"{seconds * 1e3:13.2f}" for seconds in np.median(turns, axis=0))
            print(f"{network:14}{cells}{ratios[-1]:8.2f}", flush=True)
    finally:
        for process in multiprocessing.active_children():
            process.kill()
    print(f"{geometric_mean(ratios):.2f}x the best peer in the mean, {min(ratios):.2f}x at worst")
    return int(geometric_mean(ratios) < options.floor_mean or min(ratios) < options.floor_each)


if __name__ == "__main__":
    sys.exit(main())
