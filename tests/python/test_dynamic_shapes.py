"""Sizes that the backend finds from the arguments, and bounded ones that a program computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax._src.interpreters import mlir
from programs import run

SYMBOLIC = {
    "layer": lambda x: jax.nn.softmax(x @ x.T).mean(0),
    "reshape": lambda x: jnp.concatenate([x.reshape(-1), jnp.arange(x.shape[0] // 2, dtype=x.dtype)]),
    "slices": lambda x: (x[1:, ::2], x[::-1], jnp.pad(x, ((x.shape[0], 1), (0, 0))), x[x.shape[0] // 2 :]),
    "moving slice": lambda x: lax.dynamic_slice(x, (jnp.argmax(x[:, 0]), 0), (x.shape[0] - 1, 2)),
    "scan": lambda x: lax.scan(lambda sum, row: (sum + row, sum * jnp.ones((x.shape[0], 1))), x[0], x),
    "branches": lambda x: lax.cond(x[0, 0] > 0, lambda: x[1:], lambda: jnp.zeros((x.shape[0] - 1, 4))),
    "windows": lambda x: (
        jnp.cumsum(x, 0),
        lax.reduce_window(x, -jnp.inf, lax.max, (x.shape[0] - 1, 1), (1, 1), "SAME"),
    ),
    "convolution": lambda x: lax.conv_general_dilated(x.T[None], jnp.ones((2, 4, 3)), (2,), "SAME"),
    "order": lambda x: (jnp.sort(x, 0), lax.top_k(x, 2), lax.top_k(x.T, x.shape[0] - 1), lax.approx_max_k(x, 2)),
    "indexing": lambda x: x.at[jnp.argsort(x[:, 1])].add(jnp.take(x, jnp.array([3, 0, 1, 1]), 1)),
    "random": lambda x: [jax.random.uniform(jax.random.key(1, impl=own), x.shape) for own in ("threefry2x32", "rbg")],
    "factorization": lambda x: jnp.linalg.solve(x[:, :, None] * x[:, None] + jnp.eye(4), x[..., None]),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_a_symbolic_program_gives_what_its_static_forms_do(name, monkeypatch):
    # jaxlib would refine the shapes before the backend saw them.
    unrefined = []
    monkeypatch.setattr(mlir, "refine_polymorphic_shapes", lambda module: unrefined.append(str(module)) or module)
    argument = jax.ShapeDtypeStruct(export.symbolic_shape("b, 4", constraints=["b >= 2"]), jnp.float32)
    symbolic = export.export(jax.jit(SYMBOLIC[name]))(argument)
    for rows in (2, 7):
        x = np.random.default_rng(rows).normal(size=(rows, 4)).astype(np.float32)
        jax.tree.map(np.testing.assert_array_equal, symbolic.call(x), jax.jit(SYMBOLIC[name])(x))
    assert ["?x" in text for text in unrefined] == [True, True]


ROWS, COLUMNS = "tensor<?x3xf32, #stablehlo.bounds<6, ?>>", "tensor<3x?xf32, #stablehlo.bounds<?, 6>>"
VECTOR = "tensor<?xf32, #stablehlo.bounds<{}>>".format
SORT = """"stablehlo.sort"(%d) ({^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>}) {dimension = 0 : i64}"""
WINDOW = """"stablehlo.reduce_window"(%d, %zero) ({^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>})
    {window_dimensions = array<i64: 2, 1>, padding = dense<[[0, 1], [0, 0]]> : tensor<2x2xi64>}"""
# An operation on %d, its operands' types, its result's type and dynamic axis, and what it computes.
BOUNDED = {
    "elementwise": ("stablehlo.multiply %d, %d", [ROWS] * 2, ROWS, 0, lambda x: x * x),
    "transpose": ("stablehlo.transpose %d, dims = [1, 0]", [ROWS], COLUMNS, 1, lambda x: x.T),
    "reverse": ("stablehlo.reverse %d, dims = [0]", [ROWS], ROWS, 0, lambda x: x[::-1]),
    "sort": (SORT, [ROWS], ROWS, 0, lambda x: np.sort(x, 0)),
    "window": (WINDOW, [ROWS, "tensor<f32>"], ROWS, 0, lambda x: x + np.concatenate([x[1:], 0 * x[:1]])),
    "sum": (
        "stablehlo.reduce(%d init: %zero) applies stablehlo.add across dimensions = [0]",
        [ROWS, "tensor<f32>"],
        "tensor<3xf32>",
        None,
        lambda x: x.sum(0),
    ),
    "dot": (
        "stablehlo.dot_general %d, %d, contracting_dims = [0] x [0]",
        [ROWS] * 2,
        "tensor<3x3xf32>",
        None,
        lambda x: x.T @ x,
    ),
    "concatenate": (
        "stablehlo.concatenate %d, %d, dim = 0",
        [ROWS] * 2,
        ROWS.replace("6", "12"),
        0,
        lambda x: np.concatenate([x, x]),
    ),
    "pad": (
        "stablehlo.pad %d, %zero, low = [1, 0], high = [2, 0], interior = [0, 0]",
        [ROWS, "tensor<f32>"],
        ROWS.replace("6", "9"),
        0,
        lambda x: np.pad(x, ((1, 2), (0, 0))),
    ),
    "reshape": ("stablehlo.reshape %t", [COLUMNS], VECTOR(18), 0, lambda x: x.T.reshape(-1)),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_nothing_beyond_a_bounded_size_is_read(name):
    operation, operands, result, axis, reference = BOUNDED[name]
    x = np.arange(18, dtype=np.float32).reshape(6, 3) * 7 % 11
    whole = reference(x).shape
    padded = f"tensor<{''.join(f'{size}x' for size in whole)}f32>"
    text = f"""func.func @main(%x: tensor<6x3xf32>, %n: tensor<i32>) -> ({padded}, tensor<i32>) {{
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %d = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<6x3xf32>, tensor<i32>) -> {ROWS}
        %t = stablehlo.transpose %d, dims = [1, 0] : ({ROWS}) -> {COLUMNS}
        %r = {operation} : ({", ".join(operands)}) -> {result}
        %size = stablehlo.get_dimension_size %r, dim = {axis or 0} : ({result}) -> tensor<i32>
        %bound = stablehlo.constant dense<{whole[axis or 0]}> : tensor<i32>
        %all = stablehlo.set_dimension_size %r, %bound, dim = {axis or 0} : ({result}, tensor<i32>) -> {padded}
        return %all, %size : {padded}, tensor<i32>
    }}"""
    for rows in (0, 1, 4, 6):
        values, size = run(text, np.where(np.arange(6)[:, None] < rows, x, np.nan).astype(np.float32), np.int32(rows))
        np.testing.assert_array_equal(np.take(values, range(size), axis or 0), reference(x[:rows]))


def test_the_largest_of_a_bounded_array_are_no_padding():
    text = f"""func.func @main(%x: tensor<6xf32>, %n: tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>) {{
        %d = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<6xf32>, tensor<i32>) -> {VECTOR(6)}
        %values, %places = chlo.top_k(%d, k = 2) : {VECTOR(6)} -> (tensor<2xf32>, tensor<2xi32>)
        return %values, %places : tensor<2xf32>, tensor<2xi32>
    }}"""
    values, places = run(text, np.float32([-3, -1, -2, 9, 9, 9]), np.int32(3))
    assert (values.tolist(), places.tolist()) == ([-1, -2], [1, 2])
