"""Trains the model of train_transformer.py on several processes, each with its share of the batch and the weights.

It needs `pip install 'pjrt-rust-cpu[distributed]'`. Start each process by hand, or all of them with a launcher:

    python train_distributed.py --coordinator HOST:PORT --processes 2 --process 0    # and 1
    mpiexec -n 2 python train_distributed.py --coordinator HOST:PORT
    srun python train_distributed.py
"""

import argparse
import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from train_transformer import REPORT_EVERY, batches, initial_weights, train_step


def join(options: argparse.Namespace) -> None:
    # JAX reads the variables of Slurm and of Open MPI itself, but not those of MPICH.
    processes, process = options.processes, options.process
    if processes is None and "PMI_SIZE" in os.environ:
        processes, process = int(os.environ["PMI_SIZE"]), int(os.environ["PMI_RANK"])
    # Left to itself, the coordinator listens on every interface.
    jax.distributed.initialize(options.coordinator, processes, process, coordinator_bind_address=options.coordinator)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--coordinator", help="an address of process 0, and a port that is free there")
    parser.add_argument("--processes", type=int, help="how many there are")
    parser.add_argument("--process", type=int, help="which of them this is")
    parser.add_argument("--steps", type=int, default=200, help="how many steps to train for (default: %(default)s)")
    options = parser.parse_args()
    join(options)

    mesh = jax.sharding.Mesh(jax.devices(), "data")

    def by_rows(array: jax.ShapeDtypeStruct | np.ndarray) -> jax.NamedSharding:
        return jax.NamedSharding(mesh, jax.P("data") if array.shape[0] % mesh.size == 0 else jax.P())

    def initial_state() -> tuple[object, ...]:
        weights = initial_weights(seed=0)
        return weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights)

    shardings = jax.tree.map(by_rows, jax.eval_shape(initial_state))
    state, data = jax.jit(initial_state, out_shardings=shardings)(), batches(seed=0)
    train = jax.jit(train_step, donate_argnums=0, out_shardings=(shardings, None))
    start, reported = time.perf_counter(), 0
    for step in range(1, options.steps + 1):
        tokens = next(data)
        state, loss = train(
            state, jax.make_array_from_callback(tokens.shape, by_rows(tokens), tokens.__getitem__), step
        )
        if step in (1, options.steps) or step % REPORT_EVERY == 0:
            value, each = float(loss), (time.perf_counter() - start) / (step - reported)
            start, reported = time.perf_counter(), step
            if jax.process_index() == 0:
                print(f"step {step:4}  loss {value:.3f}  {1e3 * each:.1f} ms a step", flush=True)


if __name__ == "__main__":
    main()
