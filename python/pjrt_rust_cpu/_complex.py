"""Keeps the complex functions whole that JAX or jaxlib would expand into formulas which fail near their edges.

Each becomes a composite that the plugin knows by name. Its decomposition is what JAX would have written, so an exported
program still runs on any backend.
"""

import functools
from typing import Any

import numpy as np
from jax import lax
from jax._src.interpreters import mlir
from jax.extend.core import Primitive

from . import PLATFORM

# With their names in StableHLO.
FUNCTIONS = {
    lax.atan_p: "atan",
    lax.cos_p: "cosine",
    lax.exp_p: "exponential",
    lax.log1p_p: "log_plus_one",
    lax.logistic_p: "logistic",
    lax.sin_p: "sine",
    lax.sqrt_p: "sqrt",
}

# Stands for a function inside its own composite, where it must get JAX's rule.
_decomposition = Primitive("pjrt_rust_cpu_decomposition")
_decomposition.def_abstract_eval(lambda _, rule, result: result)


def install() -> None:
    mlir.register_lowering(_decomposition, lambda context, x, rule, result: rule(context, x))
    for primitive, name in FUNCTIONS.items():
        usual = mlir._lowerings[primitive].rule
        # With a rule for one platform, a program that is exported for several would branch at each real function too.
        mlir.register_lowering(primitive, functools.partial(_lower, name, usual))


def _lower(name: str, usual: Any, context: Any, x: Any, **parameters: Any) -> Any:
    (operand,), (result,) = context.avals_in, context.avals_out
    is_complex = np.issubdtype(operand.dtype, np.complexfloating)
    is_for_us = PLATFORM in (context.platforms or context.module_context.platforms)
    # A composite would take symbolic dimensions as more operands, and has no place for an accuracy.
    if not (is_complex and is_for_us) or context.dim_var_values or parameters.get("accuracy") is not None:
        return usual(context, x, **parameters)

    rule = functools.partial(usual, **parameters)
    composite = lax.composite(lambda z: _decomposition.bind(z, rule=rule, result=result), f"pjrt_rust_cpu.{name}")
    return mlir.lower_fun(composite, multiple_results=False)(context, x)
