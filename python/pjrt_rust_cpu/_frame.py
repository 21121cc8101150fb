"""XLA FFI handlers written in Python: the call frame as ctypes structs."""

import ctypes
import dis
import signal
import threading
import traceback
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from . import _library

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


# The plugin holds no reference to them.
_functions: list[Callable[[int], int]] = []


def handler(function: Callable[[CallFrame], None]) -> int:
    """The address of a C function that runs `function` and reports what it raises as an FFI error."""

    def call(pointer: int) -> int:
        frame = CallFrame.from_address(pointer)
        if frame.extension_start and _answer_metadata(_Extension.from_address(frame.extension_start)):
            return 0
        try:
            function(frame)
        except BaseException as error:
            # The plugin stops the run, and has Python raise this again after the call.
            if _is_interrupt(error):
                raise
            message = f"CpuCallback error calling callback: {traceback.format_exc()}".encode(errors="replace")
            return int(frame.api[0].create_error(_CreateError(ctypes.sizeof(_CreateError), None, message, INTERNAL)))
        return 0

    _functions.append(call)
    return int(_library.python_handler(call))


def _is_interrupt(error: BaseException) -> bool:
    """Whether Ctrl-C has raised it, and not the callback itself."""
    if isinstance(error, Exception) or threading.current_thread() is not threading.main_thread():
        return False
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if place is None or (code := place.tb_frame.f_code) is getattr(signal.getsignal(signal.SIGINT), "__code__", None):
        return True
    return dis.opname[code.co_code[place.tb_lasti]] != "RAISE_VARARGS"


def _answer_metadata(extension: _Extension) -> bool:
    if extension.type != METADATA_EXTENSION:
        return False
    extension.metadata[0].version = _Version(ctypes.sizeof(_Version), None, *FFI_VERSION)
    return True
