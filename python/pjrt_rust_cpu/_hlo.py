"""What JAX does with a program's HLO only for its built-in backend: `Lowered.cost_analysis`, and transformations."""

import functools
from collections.abc import Callable
from typing import Any

from jax._src.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir

Transformation = Callable[[bytes], bytes | None]

# In the order of their registration, with their stages and names.
_transformations: list[tuple[int, str, Transformation]] = []


def _is_ours(backend: Any) -> bool:
    return "pjrt-rust-cpu" in backend.platform_version


def install() -> None:
    _install_cost_analysis()
    _install_transformations()


def _install_cost_analysis() -> None:
    from jax._src.interpreters import pxla

    original = pxla.MeshComputation.cost_analysis

    def cost_analysis(self: Any) -> Any:
        if not _is_ours(self.compile_args["backend"]):
            return original(self)
        return _jax.hlo_module_cost_analysis(_analyst(), self.hlo().as_hlo_module())

    pxla.MeshComputation.cost_analysis = cost_analysis  # type: ignore[method-assign]


@functools.cache
def _analyst() -> Any:
    """jaxlib counts the work of a program as it is written, but takes the rules from a client of its own."""
    return _jax.get_tfrt_cpu_client(asynchronous=False, num_devices=1)


def _install_transformations() -> None:
    from jax._src import compiler
    from jax._src.lib import _xla

    register, clear = _xla.register_xla_transform, _xla.clear_xla_transform
    compile_and_load = compiler.backend_compile_and_load

    def register_here_too(name: str, stage: int, callback: Transformation) -> None:
        register(name, stage, callback)
        _transformations.append((stage, name, callback))

    def clear_here_too(name: str, stage: int) -> bool:
        _transformations[:] = [entry for entry in _transformations if entry[:2] != (stage, name)]
        return bool(clear(name, stage))

    def transform_and_compile(backend: Any, module: Any, *more: Any, **named: Any) -> Any:
        if _transformations and _is_ours(backend):
            module = _transformed(module)
        return compile_and_load(backend, module, *more, **named)

    vars(_xla).update(register_xla_transform=register_here_too, clear_xla_transform=clear_here_too)
    vars(compiler)["backend_compile_and_load"] = transform_and_compile


def _transformed(module: Any) -> Any:
    """Both stages see the program as JAX wrote it, for nothing here is optimized or scheduled as HLO."""
    computation = _jax.mlir.mlir_module_to_xla_computation(mlir.module_to_bytecode(module), use_tuple_args=False)
    original = proto = computation.as_serialized_hlo_module_proto()
    for _, _, callback in sorted(_transformations, key=lambda entry: entry[0]):
        proto = callback(proto) or proto
    if proto is original:
        return module
    return ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto), context=module.context)
