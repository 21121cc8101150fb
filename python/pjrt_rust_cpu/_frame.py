"""XLA FFI handlers written in Python: the call frame as ctypes structs."""

import ctypes
import functools
import traceback
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

INTERNAL = 13
METADATA_EXTENSION = 1
# The oldest version whose frames have all that is used here.
FFI_VERSION = (0, 2)


def _versioned(**fields: Any) -> list[tuple[str, Any]]:
    return [("struct_size", c_size_t), ("extension_start", c_void_p), *fields.items()]


class Buffer(Structure):
    _fields_ = _versioned(dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))


class Scalar(Structure):
    _fields_ = (("dtype", c_int), ("value", c_void_p))


class Array(Structure):
    _fields_ = (("dtype", c_int), ("size", c_size_t), ("start", c_void_p))


class Span(Structure):
    _fields_ = (("start", c_void_p), ("size", c_size_t))


class _Buffers(Structure):
    _fields_ = _versioned(size=c_int64, types=c_void_p, buffers=POINTER(POINTER(Buffer)))


class _Attributes(Structure):
    _fields_ = _versioned(size=c_int64, types=c_void_p, names=c_void_p, values=POINTER(c_void_p))


class _Version(Structure):
    _fields_ = _versioned(major=c_int, minor=c_int)


class _Metadata(Structure):
    _fields_ = (("struct_size", c_size_t), ("version", _Version))


class _Extension(Structure):
    _fields_ = (("struct_size", c_size_t), ("type", c_int), ("next", c_void_p), ("metadata", POINTER(_Metadata)))


class _CreateError(Structure):
    _fields_ = _versioned(message=c_char_p, code=c_int)


class _Api(Structure):
    _fields_ = _versioned(
        version=_Version, internal_api=c_void_p, create_error=ctypes.CFUNCTYPE(c_void_p, POINTER(_CreateError))
    )


class CallFrame(Structure):
    _fields_ = _versioned(
        api=POINTER(_Api), context=c_void_p, stage=c_int, arguments=_Buffers, results=_Buffers, attributes=_Attributes
    )


def handler(function: Callable[[CallFrame], None]) -> Any:
    """Makes a C function that runs `function` and reports what it raises as an FFI error."""

    @functools.wraps(function)
    def call(pointer: int) -> int | None:
        frame = CallFrame.from_address(pointer)
        if frame.extension_start and _answer_metadata(_Extension.from_address(frame.extension_start)):
            return None
        try:
            function(frame)
        except BaseException:  # ctypes would swallow even a KeyboardInterrupt, and the results would be garbage.
            message = f"CpuCallback error calling callback: {traceback.format_exc()}".encode(errors="replace")
            return int(frame.api[0].create_error(_CreateError(ctypes.sizeof(_CreateError), None, message, INTERNAL)))
        return None

    return ctypes.CFUNCTYPE(c_void_p, c_void_p)(call)


def address(c_function: Any) -> int:
    return ctypes.cast(c_function, c_void_p).value or 0


def _answer_metadata(extension: _Extension) -> bool:
    if extension.type != METADATA_EXTENSION:
        return False
    extension.metadata[0].version = _Version(ctypes.sizeof(_Version), None, *FFI_VERSION)
    return True
