"""Hands jaxlib's custom call targets, and those that users register through `jax.ffi`, to the plugin."""

import ctypes
import functools
import logging
from typing import Any

from jaxlib import _jax, xla_client

from . import PLATFORM, _callbacks, _complex, _dlpack, _frame, _hlo, _inspect, _library, _stream

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# jaxlib's own handlers of these need a state whose constructor it does not export.
CALLBACK_TARGETS = ("xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback")
BUFFER_CALLBACK_TARGET = "xla_buffer_python_cpu_callback"

_logger = logging.getLogger(__package__)
_registered: set[str] = set()


@functools.cache
def install() -> None:
    """Registers every target known now, and subscribes to later ones."""
    for name in CALLBACK_TARGETS:
        _library.register_handler(name, {"execute": _callbacks.call_python})
    _complex.install()
    _dlpack.install()
    for hook in (_inspect, _stream, _hlo):
        try:
            hook.install()
        except (AttributeError, ImportError) as error:
            # No program needs them to run, so a JAX that lacks what they wrap must still start.
            _logger.debug("%s is not installed: %s", hook.__name__, error)
    xla_client.register_custom_type_handler(PLATFORM, _register_type)
    xla_client.register_custom_call_handler(PLATFORM, _register_target)
    for name, target in _jax.custom_call_targets("Host").items():
        # This list lacks the instantiate stages, so a target that came whole must not be registered again from it.
        if isinstance(target, dict) and name not in CALLBACK_TARGETS and name not in _registered:
            _register_target(name, target, PLATFORM, api_version=1)


def _address(capsule: object) -> int:
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"a custom call target or type must be a PyCapsule, not {type(capsule).__name__}")
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def _register_target(name: str, target: Any, platform: str, /, api_version: int = 0, traits: int = 0) -> None:
    if api_version == 0:
        return  # An untyped target. Importing its library must work, and a program that calls it gets an error.
    if api_version != 1:
        raise ValueError(f"the api_version of {name} must be 0 or 1, not {api_version}")
    capsules = target if isinstance(target, dict) else {"execute": target}
    stages = {stage: _address(capsule) for stage, capsule in capsules.items()}
    if name.startswith("lapack_"):
        stages.setdefault("instantiate", _load_lapack)
    elif name == BUFFER_CALLBACK_TARGET:
        stages.setdefault("prepare", _callbacks.check_function)
    _library.register_handler(name, stages)
    _registered.add(name)


def _register_type(name: str, registration: Any) -> None:
    if isinstance(registration, dict):
        info = registration.get("type_info")
        _library.register_type(name, _address(registration["type_id"]), None if info is None else _address(info))
    else:
        _library.register_type(name, _address(registration), None)


@_frame.handler
def _load_lapack(frame: _frame.CallFrame) -> None:
    """jaxlib finds SciPy's LAPACK while it lowers a program, which never happens for a deserialized one."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()
