"""The functions that the plugin exports for this package, beside the PJRT API."""

import ctypes
import os
import sys
import threading
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p, py_object
from typing import Any

import jax

from . import library_path

STAGES = ("instantiate", "prepare", "initialize", "execute")
# What the plugin calls of the interpreter, in the order of `interpreter.rs`.
INTERPRETER = (
    "PyThread_get_thread_ident", "PyGILState_Ensure", "PyGILState_Release", "PyErr_CheckSignals", "PyErr_Fetch",
    "PyErr_Restore", "Py_AddPendingCall", "PyObject_CallFunction", "PyLong_AsVoidPtr", "Py_DecRef",
)  # fmt: skip

_library = ctypes.CDLL(library_path())


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"pjrt_rust_cpu_{name}", _library))


_register_handler = _function("register_handler", c_int, c_char_p, POINTER(c_void_p), c_char_p, c_size_t)
_register_type = _function("register_type", c_int, c_char_p, c_void_p, c_void_p, c_char_p, c_size_t)
_search_in = _function("search_in", None, c_char_p)
copy_views = _function("copy_views", None, c_bool)
first_user_data = _function("first_user_data", c_void_p, c_void_p)
_attach = _function("attach", None, POINTER(c_void_p), c_uint64)
python_handler = _function("python_handler", c_void_p, py_object)
before_fork = _function("before_fork", None)
await_progress = _function("await_progress", None, c_uint64)
leave_job = _function("leave_job", None)
set_partitioner = _function("set_partitioner", None, py_object)
reply = _function("reply", None, c_void_p, c_char_p)
interrupt = _function("interrupt", None)
runs_in_flight = c_uint64.in_dll(_library, "pjrt_rust_cpu_runs_in_flight")
runs_ended = c_uint64.in_dll(_library, "pjrt_rust_cpu_runs_ended")


def attach() -> None:
    """Lets the plugin call Python functions, and run signal handlers while it keeps the main thread."""
    addresses = [ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p) for name in INTERPRETER]
    _attach((c_void_p * len(addresses))(*addresses), threading.main_thread().ident)


def _call(function: Any, name: str, *arguments: Any) -> None:
    message = ctypes.create_string_buffer(1024)
    if function(name.encode(), *arguments, message, len(message)):
        reason = message.value.decode(errors="replace")
        raise jax.errors.JaxRuntimeError(f"INVALID_ARGUMENT: cannot register {name}: {reason}")


def register_handler(name: str, stages: dict[str, int]) -> None:
    """Registers the addresses of an XLA FFI handler's stages."""
    _call(_register_handler, name, (c_void_p * len(STAGES))(*map(stages.get, STAGES)))


def register_type(name: str, type_id: int, type_info: int | None) -> None:
    """Registers a type of state, given the addresses of its `XLA_FFI_TypeId` and `XLA_FFI_TypeInfo`."""
    _call(_register_type, name, type_id, type_info)


def share_import_path() -> None:
    """Lets the plugin find the wheels of this interpreter, should it have to delegate."""
    for folder in filter(os.path.isdir, sys.path):
        _search_in(os.fsencode(folder))
