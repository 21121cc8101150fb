"""Arguments and results in any order of dimensions."""

import ctypes
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from jax.experimental.serialize_executable import deserialize_and_load, serialize

X = np.arange(96, dtype=np.float32).reshape(4, 8, 3)
ORDERS = list(itertools.permutations(range(3)))


def placed(order, is_sharded=False):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[: 4 if is_sharded else 1]), "i")
    return Format(Layout(order), jax.NamedSharding(mesh, jax.P(None, "i")))


def memory(array):
    return np.array((ctypes.c_float * array.size).from_address(array.block_until_ready().unsafe_buffer_pointer()))


@pytest.mark.parametrize("order", ORDERS)
def test_an_array_lies_in_memory_as_it_reports(order):
    array = jax.device_put(X, placed(order))
    assert array.format.layout.major_to_minor == order
    np.testing.assert_array_equal(memory(array), X.transpose(order).ravel())
    np.testing.assert_array_equal(array, X)
    np.testing.assert_array_equal(jax.device_put(array, jax.devices()[1]), X)


@pytest.mark.parametrize(("taken", "given"), list(zip(ORDERS, ORDERS[2:] + ORDERS[:2], strict=True)))
@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_program_keeps_its_layouts_through_donation_and_serialization(taken, given, is_sharded):
    formats = {"in_shardings": placed(taken, is_sharded), "out_shardings": placed(given, is_sharded)}
    compiled = jax.jit(lambda x: x + jnp.cumsum(x, 1), donate_argnums=0, **formats).lower(X).compile()
    devices = jax.devices()[: 4 if is_sharded else 1]
    for function in (compiled, deserialize_and_load(*serialize(compiled), execution_devices=devices)):
        result = function(jax.device_put(X, formats["in_shardings"]))
        assert result.format.layout.major_to_minor == given
        np.testing.assert_array_equal(result, X + np.cumsum(X, 1))


@pytest.mark.parametrize("order", ORDERS)
def test_an_open_layout_is_the_one_that_moves_nothing(order):
    x = jax.device_put(X, placed(order))
    result = jax.jit(lambda x: -x.transpose(1, 2, 0), out_shardings=Format(Layout.AUTO))(x)
    np.testing.assert_array_equal(memory(result), -memory(x))
    np.testing.assert_array_equal(result, -X.transpose(1, 2, 0))


def test_a_result_has_the_layout_that_it_is_constrained_to():
    result = jax.jit(lambda x: jax.lax.with_sharding_constraint(x.T, placed((1, 0, 2))))(X)
    np.testing.assert_array_equal(memory(result), X.T.transpose(1, 0, 2).ravel())
