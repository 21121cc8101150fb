"""Loops and branches that hold collectives run only on the devices that take them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback


def on_rows(function, in_specs=None):
    """Each row of a 2 by 2 mesh gets one element, and may sum along `y`."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
    specs = {"in_specs": jax.P("x") if in_specs is None else in_specs, "out_specs": jax.P("x"), "check_vma": False}
    return jax.jit(jax.shard_map(lambda v: function(v[0])[None], mesh=mesh, **specs))


def doublings(v):
    """It never ends for zero."""
    return lax.while_loop(lambda s: s[0] < 100, lambda s: (s[0] * 2, s[1] + 1), (v, 0))[1]


def summed_doublings(v):
    return lax.while_loop(lambda s: s[0] < 100, lambda s: (lax.psum(s[0], "y"), s[1] + 1), (v, 0))[1]


def test_a_loop_in_a_branch_that_some_devices_skip():
    f = on_rows(lambda v: lax.cond(v > 0, lambda v: lax.psum(doublings(v), "y"), lambda v: 0, v))
    assert f(jnp.array([3.0, 0.0])).tolist() == [12, 0]
    f = on_rows(lambda v: lax.cond(v > 0, summed_doublings, lambda v: -1, v))
    assert f(jnp.array([0.0, 3.0])).tolist() == [-1, 6]


def test_a_loop_in_a_loop_that_some_devices_have_left():
    def count_down(v):
        def step(state):
            return state[0] - 1, state[1] + lax.psum(doublings(state[0]), "y")

        return lax.while_loop(lambda state: state[0] > 0, step, (v, 0))[1]

    assert on_rows(count_down)(jnp.array([1.0, 3.0])).tolist() == [14, 38]


def test_a_branch_that_all_devices_agree_on_within_one_that_they_do_not():
    def inner(v):
        return lax.cond(lax.axis_size("y") > jnp.float32(1), summed_doublings, doublings, v)

    assert on_rows(lambda v: lax.cond(v > 0, inner, lambda v: 0, v))(jnp.array([0.0, 3.0])).tolist() == [0, 6]


def test_callbacks_run_once_for_each_trip_of_each_device():
    tested, stepped = [], []

    def goes_on(v):
        io_callback(lambda v: tested.append(float(v)), None, v)
        return v < 10

    def step(v):
        io_callback(lambda v: stepped.append(float(v)), None, v)
        return lax.psum(v, "y")

    assert on_rows(lambda v: lax.while_loop(goes_on, step, v))(jnp.array([3.0, 7.0])).tolist() == [12, 14]
    assert sorted(tested) == sorted([3, 6, 12, 7, 14] * 2)
    assert sorted(stepped) == sorted([3, 6, 7] * 2)


def test_each_device_keeps_its_own_copy_of_a_replicated_argument():
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
    copies = [jax.device_put(np.float32([3 + 4 * (k // 2)]), device) for k, device in enumerate(mesh.devices.flat)]
    replicated = jax.make_array_from_single_device_arrays((1,), jax.NamedSharding(mesh, jax.P()), copies)
    assert on_rows(summed_doublings, jax.P())(replicated).tolist() == [6, 4]
