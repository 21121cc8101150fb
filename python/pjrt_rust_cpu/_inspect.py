"""`jax.debug.inspect_array_sharding`, whose callback runs while a program is compiled."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

from jaxlib import xla_client

from . import _frame, _library, _partitioning

TARGET = "pjrt_rust_cpu_report_sharding"

# JAX's key is a pair of addresses. They are only looked up here, for a program may come from another process.
_callbacks: weakref.WeakValueDictionary[bytes, Callable[[Any], None]] = weakref.WeakValueDictionary()


def install() -> None:
    encode = xla_client.encode_inspect_sharding_callback

    def encode_and_remember(callback: Any, /) -> bytes:
        key = encode(callback)
        _callbacks[key] = callback
        return key

    xla_client.encode_inspect_sharding_callback = encode_and_remember
    _library.register_handler(TARGET, {"instantiate": _report, "execute": _pass})


@_frame.handler
def _report(frame: _frame.CallFrame) -> None:
    key = _frame.Span.from_address(frame.attributes.values[0])
    partitions, tiles = (_integers(frame.attributes.values[index]) for index in (1, 2))
    if callback := _callbacks.get(ctypes.string_at(key.start, key.size)):
        callback(_partitioning.hlo_sharding(tiles, partitions))


@_frame.handler
def _pass(frame: _frame.CallFrame) -> None:
    """Nothing is left to do when the program runs."""


def _integers(address: int) -> list[int]:
    array = _frame.Array.from_address(address)
    return list((ctypes.c_int64 * array.size).from_address(array.start)) if array.size else []
