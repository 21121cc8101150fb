"""Projects the speed-up of the workloads on 16 and 64 cores. Further options go to `benches/src/bin/project`."""

import argparse
import importlib
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import backend

backend.choose(ours=True)

import jax  # noqa: E402
import numpy as np  # noqa: E402


def write(folder: Path, function: Any, arguments: Any) -> None:
    """The program, and the bytes of each of its arguments."""
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    folder.mkdir()
    (folder / "program").write_text(lowered.as_text())
    # JAX passes large constants as arguments, before the others.
    constants = getattr(lowered._lowering, "const_args", [])
    for number, array in enumerate([*constants, *jax.tree.leaves(arguments)]):
        is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
        np.asarray(jax.random.key_data(array) if is_key else array).tofile(folder / f"{number}.bin")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as dot/ or model/gpt-train")
    parser.add_argument("--workloads", default="workloads", help="the module that holds WORKLOADS")
    options, others = parser.parse_known_args()
    workloads = importlib.import_module(options.workloads)
    with tempfile.TemporaryDirectory() as root:
        folders = []
        for name, make in workloads.WORKLOADS.items():
            if name.startswith(tuple(options.prefixes)):
                workloads.reseed()
                function, arguments = make()
                folders.append(Path(root, name.replace("/", " ")))
                write(folders[-1], function, jax.device_put(arguments))
        command = ["cargo", "run", "--release", "--quiet", "-p", "pjrt-cpu-benches", "--bin", "project", "--"]
        subprocess.run([*command, *others, *map(str, folders)], check=True, cwd=Path(__file__).parent)


if __name__ == "__main__":
    main()
