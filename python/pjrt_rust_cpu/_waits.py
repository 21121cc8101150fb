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
    waits: list[tuple[Any, str, Callable[[Any], Any]]] = [(_jax.ArrayImpl, name, _method) for name in METHODS]
    waits += [(_jax, "buffer_to_dlpack_managed_tensor", _function)]
    waits += [(module, "batched_block_until_ready", _function) for module in (_jax, xla_client)]
    for owner, name, wrap in waits:
        # A wait that a later JAX has renamed stays jaxlib's own.
        if original := getattr(owner, name, None):
            setattr(owner, name, functools.wraps(original, ("__name__", "__doc__"), ())(wrap(original)))


def _method(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Every tiny call pays for this, so it takes no further arguments."""
    in_flight = _library.runs_in_flight

    def wait(array: Any) -> Any:
        if in_flight.value:
            pending, array = [array], None
            (array,) = _await(pending)
        return original(array)

    return wait


def _function(original: Callable[..., Any]) -> Callable[..., Any]:
    def wait(subject: Any, *more: Any, **options: Any) -> Any:
        if _library.runs_in_flight.value:
            pending, subject = [subject], None
            (subject,) = _await(pending)
        return original(subject, *more, **options)

    return wait


def _await(holder: list[Any]) -> list[Any]:
    """Waits for the array, or the list of arrays, that is the holder's one item."""
    pending = list(holder[0]) if isinstance(holder[0], list | tuple) else holder.copy()
    try:
        while True:
            count = _library.runs_ended.value
            if not (_drop_ready(pending) and _library.runs_in_flight.value):
                return holder
            _library.await_progress(count)
    except BaseException:
        # The traceback must not keep the results, for a run whose results nobody holds stops at once.
        holder.clear()
        pending.clear()
        _library.interrupt()
        raise


def _drop_ready(arrays: list[Any]) -> bool:
    """Takes arrays off the end until the last is one that a run of ours is computing. Tells whether there is one."""
    try:
        while arrays and (arrays[-1].is_ready() or arrays[-1].platform() != PLATFORM):
            arrays.pop()
    except (AttributeError, jax.errors.JaxRuntimeError):
        return False  # jaxlib's wait says what is wrong with it.
    return bool(arrays)
