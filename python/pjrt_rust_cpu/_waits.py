"""Waits for the runs in flight before jaxlib would, and tells the plugin when Ctrl-C has ended such a wait.

jaxlib's own wait looks for signals only five times a second, and lets no plugin know that it has given up.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
from jaxlib import _jax, xla_client

from . import PLATFORM, _library

# The methods of an array that wait for it.
METHODS = (
    "block_until_ready",
    "unsafe_buffer_pointer",
    "_to_np_array_did_copy",
    "_single_device_array_to_np_array_did_copy",
)


@functools.cache
def install() -> None:
    _library.attach()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_library.before_fork, after_in_child=_library.attach)
    # A wait that a later JAX has renamed stays jaxlib's own.
    waits: list[tuple[Any, str, bool]] = [(_jax.ArrayImpl, name, False) for name in METHODS]
    waits += [(_jax, "buffer_to_dlpack_managed_tensor", False)]
    waits += [(module, "batched_block_until_ready", True) for module in (_jax, xla_client)]
    for owner, name, takes_list in waits:
        if original := getattr(owner, name, None):
            setattr(owner, name, _interruptible(original, takes_list))


def _interruptible(original: Callable[..., Any], takes_list: bool) -> Callable[..., Any]:
    in_flight, ended = _library.runs_in_flight, _library.runs_ended

    def wait(subject: Any, *more: Any, **options: Any) -> Any:
        if in_flight.value:
            try:
                pending: Any = list(subject) if takes_list else [subject]
                while True:
                    count = ended.value
                    if not (_drop_ready(pending) and in_flight.value):
                        break
                    _library.await_progress(count)
            except BaseException:
                # The traceback must not keep the results, for a run whose results nobody holds stops at once.
                subject = pending = None
                _library.interrupt()
                raise
        return original(subject, *more, **options)

    wait.__name__, wait.__doc__ = original.__name__, original.__doc__
    return wait


def _drop_ready(arrays: list[Any]) -> bool:
    """Takes arrays off the end until the last is one that a run of ours is computing. Tells whether there is one."""
    try:
        while arrays and (arrays[-1].is_ready() or arrays[-1].platform() != PLATFORM):
            arrays.pop()
    except (AttributeError, jax.errors.JaxRuntimeError):
        return False  # jaxlib's wait says what is wrong with it.
    return bool(arrays)
