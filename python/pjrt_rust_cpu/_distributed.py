"""What the plugin needs to join a job of `jax.distributed`."""

import importlib.metadata
from typing import Any

from jax._src import distributed

from . import _library

MPI_NAMES = ("libmpi_abi.so.1", "libmpi_abi.1.dylib")


def prepare() -> tuple[dict[str, Any], Any]:
    """The client's options and its key-value store."""
    state = distributed.global_state
    if state.client is None or state.num_processes <= 1:
        return {}, None
    options: dict[str, Any] = {"node_id": state.process_id, "num_nodes": state.num_processes}
    if library := _packaged_mpi():
        options["mpi_library"] = library
    shutdown = state.shutdown

    def leave_and_shut_down() -> None:
        # JAX waits there for the others, which must not wait for this one in turn.
        _library.leave_job()
        shutdown()

    state.shutdown = leave_and_shut_down  # type: ignore[method-assign]
    return options, state.client


def _packaged_mpi() -> str | None:
    try:
        files = importlib.metadata.files("mpich") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in files if file.name in MPI_NAMES), None)
