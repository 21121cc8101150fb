"""Runs the Python functions of `pure_callback`, `io_callback` and `debug.print`."""

import ctypes
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import ml_dtypes
import numpy as np

from . import _frame, _library

TOKEN = 17
# By XLA's `PrimitiveType`.
DTYPES = {
    1: np.bool_, 2: np.int8, 3: np.int16, 4: np.int32, 5: np.int64, 6: np.uint8, 7: np.uint16, 8: np.uint32,
    9: np.uint64, 10: np.float16, 11: np.float32, 12: np.float64, 15: np.complex64, 16: ml_dtypes.bfloat16,
    18: np.complex128, 19: ml_dtypes.float8_e5m2, 20: ml_dtypes.float8_e4m3fn, 21: ml_dtypes.int4,
    22: ml_dtypes.uint4, 23: ml_dtypes.float8_e4m3b11fnuz, 24: ml_dtypes.float8_e5m2fnuz,
    25: ml_dtypes.float8_e4m3fnuz, 26: ml_dtypes.int2, 27: ml_dtypes.uint2, 28: ml_dtypes.float8_e4m3,
    29: ml_dtypes.float8_e3m4, 32: ml_dtypes.float4_e2m1fn, 33: ml_dtypes.float8_e8m0fnu,
    35: ml_dtypes.float6_e3m2fn, 36: ml_dtypes.float6_e2m3fn,
}  # fmt: skip


class _Callbacks(ctypes.Structure):
    """The user data that jaxlib gives every run."""

    _fields_ = (("functions", ctypes.POINTER(ctypes.py_object)), ("count", ctypes.c_uint32))


@_frame.handler
def call_python(frame: _frame.CallFrame) -> None:
    arguments = [frame.arguments.buffers[i][0] for i in range(frame.arguments.size)]
    # Copies, because the callback may keep its arguments.
    values = _call(_function(frame), [None if each.dtype == TOKEN else _frozen(_view(each)) for each in arguments])
    for i in range(frame.results.size):
        buffer = frame.results.buffers[i][0]
        if buffer.dtype != TOKEN:
            _view(buffer)[...] = values[i]


def _call(function: Callable[..., Sequence[Any]], arguments: list[Any]) -> Sequence[Any]:
    if jax.sharding.get_abstract_mesh().empty:
        return function(*arguments)
    # A callback computes on one device, which the mesh of the calling thread would forbid.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def _function(frame: _frame.CallFrame) -> Callable[..., Sequence[Any]]:
    if frame.attributes.size != 1:
        raise ValueError("a Python callback has one attribute, its index")
    index = ctypes.c_uint64.from_address(_frame.Scalar.from_address(frame.attributes.values[0]).value).value
    user_data = _library.first_user_data(ctypes.addressof(frame))
    if not user_data or index >= (callbacks := _Callbacks.from_address(user_data)).count:
        raise LookupError(f"this executable was loaded without its Python callback number {index}")
    return callbacks.functions[index]


def _view(buffer: _frame.Buffer) -> np.ndarray:
    shape, dtype = buffer.dims[: buffer.rank], np.dtype(DTYPES[buffer.dtype])
    size = math.prod(shape) * dtype.itemsize
    memory = (ctypes.c_char * size).from_address(buffer.data) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


def _frozen(array: np.ndarray) -> np.ndarray:
    copy = array.copy()
    copy.flags.writeable = False
    return copy
