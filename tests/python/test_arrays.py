"""Buffers as JAX uses them."""

import gc

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

double_in_place = jax.jit(lambda x: x * 2, donate_argnums=0)


def floats_at(offset):
    """0 to 15, starting this many bytes after a multiple of 64."""
    storage = np.zeros(256, np.uint8)
    array = storage[-storage.ctypes.data % 64 + offset :][:64].view(np.float32)
    array[:] = np.arange(16)
    return array


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint16, np.float16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e4m3fn],
)
def test_element_types_come_back(dtype):
    values = np.arange(-3, 3).reshape(2, 3).astype(dtype)
    result = np.asarray(jax.jit(jnp.transpose)(values))
    assert result.dtype == values.dtype
    assert_array_equal(result, values.T)


@pytest.mark.parametrize(
    "view", [lambda a: a.T, lambda a: a[::-1, ::2], lambda a: np.broadcast_to(a[0], (5, 3, 4)), lambda a: a[:0]]
)
def test_any_strides_go_in(view):
    values = view(np.arange(24, dtype=np.int32).reshape(2, 3, 4))
    assert_array_equal(jax.device_put(values) + 1, values + 1)


def test_aligned_memory_is_shared_both_ways():
    values = floats_at(0)
    array = jax.device_put(values, may_alias=True)
    assert array.unsafe_buffer_pointer() == values.ctypes.data == np.asarray(array).ctypes.data


def test_other_memory_is_copied():
    values = floats_at(16)
    array = jax.device_put(values)
    values[:] = 0
    assert_array_equal(array, np.arange(16))


def test_a_view_outlives_its_array():
    array = jnp.arange(100_000.0)
    view = np.asarray(array)
    array.delete()
    del array
    gc.collect()
    jnp.zeros(100_000).block_until_ready()
    assert_array_equal(view, np.arange(100_000))


@pytest.mark.parametrize("offset", [0, 4, 1])
def test_dlpack_goes_in_at_any_alignment(offset):
    assert_array_equal(jax.dlpack.from_dlpack(floats_at(offset)) * 2, np.arange(16) * 2)


def test_dlpack_copies_when_it_must_or_is_told_to():
    values = floats_at(16)
    transposed, copy = jax.dlpack.from_dlpack(values.reshape(4, 4).T), jax.dlpack.from_dlpack(values, copy=True)
    values[:] = 0
    assert_array_equal([transposed.T.ravel(), copy], [np.arange(16)] * 2)
    with pytest.raises(ValueError, match="requires a copy"):
        jax.dlpack.from_dlpack(floats_at(4), copy=False)


def test_dlpack_comes_out_without_a_copy():
    array = jnp.arange(6.0)
    assert np.from_dlpack(array).ctypes.data == array.unsafe_buffer_pointer()


def test_donation_is_in_place():
    array = jnp.arange(1000.0)
    address = array.unsafe_buffer_pointer()
    result = double_in_place(array)
    assert array.is_deleted() and result.unsafe_buffer_pointer() == address
    assert_array_equal(result, np.arange(1000) * 2)


def test_donation_spares_memory_that_numpy_can_see():
    values, array = floats_at(0), jnp.arange(16.0)
    view = np.asarray(array)
    for donated in (jax.device_put(values, may_alias=True), array):
        assert_array_equal(double_in_place(donated), np.arange(16) * 2)
    assert_array_equal([values, view], [np.arange(16)] * 2)


@pytest.mark.parametrize("kind", ["device", "pinned_host", "unpinned_host"])
def test_copies_reach_other_devices_and_memories(kind):
    mesh = jax.sharding.Mesh(jax.devices()[2:3], "only")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(), memory_kind=kind)
    array = jax.device_put(jnp.arange(5), sharding)
    assert array.sharding == sharding
    assert_array_equal(array, np.arange(5))


def test_a_failed_allocation_is_an_error():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED.*4503599627370496"):
        jax.jit(lambda x: jnp.full((1 << 25, 1 << 25), x))(1.0)
    assert jnp.ones(3).sum() == 3


def test_a_transfer_server_pulls_an_array(python):
    script = """
        import jax
        from jax.experimental import transfer
        server = transfer.start_transfer_server(jax.devices()[0].client, "127.0.0.1:0", ["127.0.0.1:0"])
        x = jax.numpy.arange(300_000)
        server.await_pull(1, [x])
        (y,) = server.connect(server.address()).pull(1, [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding)])
        print((x == y).all())
    """
    assert python(script) == "True"
