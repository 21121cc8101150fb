"""Replaces JAX's `cpu` backend. JAX calls `initialize` when it looks for plugins.

JAX only logs what `initialize` raises and goes on with its own backend. So all that can fail waits for the factory,
whose errors reach the user.
"""

import logging
import os
from typing import Any

import jax

from . import PLATFORM, library_path

OLDEST_JAX = (0, 10)
TESTED_JAX = "0.10.2 to 0.12.2"
PLUGIN_NAME = "pjrt_rust_cpu"

_logger = logging.getLogger(__package__)


def initialize() -> None:
    if os.environ.get("PJRT_RUST_CPU") == "0":
        return
    try:
        from jax._src.xla_bridge import register_backend_factory

        # The priority of the built-in backend, so that a GPU or TPU stays the default.
        register_backend_factory(PLATFORM, _make_client, priority=0, fail_quietly=False)
    except (ImportError, TypeError):
        # Asking for a platform that does not exist is the one public way to stop JAX, which then quotes the name.
        jax.config.update("jax_platforms", _incompatible())


def _incompatible() -> str:
    return (
        f"pjrt-rust-cpu does not work with jax {jax.__version__}. Install a version from {TESTED_JAX} "
        "or set PJRT_RUST_CPU=0 to use JAX's built-in CPU backend"
    )


def _make_client() -> Any:
    if (choice := os.environ.get("PJRT_RUST_CPU", "")) not in ("", "1"):
        raise RuntimeError(f"PJRT_RUST_CPU must be 0 or 1 when JAX first looks for devices, not {choice!r}")
    if jax.__version_info__[:2] < OLDEST_JAX:
        raise RuntimeError(_incompatible())
    try:
        return _load_and_connect()
    except (AttributeError, ImportError, TypeError) as error:
        raise RuntimeError(f"{_incompatible()} ({error})") from error


def _load_and_connect() -> Any:
    from jax._src import xla_bridge
    from jaxlib import xla_client

    from . import _distributed, _handlers, _library, _partitioning, _waits

    if not xla_client.pjrt_plugin_loaded(PLUGIN_NAME):
        _library.share_import_path()
        _register_profiler(xla_client.load_pjrt_plugin_dynamically(PLUGIN_NAME, library_path()))
    if not xla_client.pjrt_plugin_initialized(PLUGIN_NAME):
        xla_client.initialize_pjrt_plugin(PLUGIN_NAME)
    _waits.install()
    _handlers.install()
    _partitioning.install()

    options, store = _distributed.prepare()
    if not jax.config.values.get("jax_cpu_enable_async_dispatch", True):
        options["asynchronous"] = False
    if xla_bridge.num_cpu_devices.value >= 0:
        options["cpu_device_count"] = xla_bridge.num_cpu_devices.value
    elif "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        options["cpu_device_count"] = 1
    return xla_client.make_c_api_client(PLUGIN_NAME, options, store)


def _register_profiler(c_api: Any) -> None:
    try:
        from jax._src.lib import _profiler

        _profiler.register_plugin_profiler(c_api)
    except (AttributeError, ImportError):
        _logger.warning("jax.profiler will show no operations of pjrt-rust-cpu under jax %s", jax.__version__)
