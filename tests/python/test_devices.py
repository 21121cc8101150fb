"""Several devices in one process."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

X = np.arange(64, dtype=np.float32).reshape(16, 4)
PARTS = X.reshape(4, 4, 4)


@pytest.fixture
def grid():
    return Mesh(np.array(jax.devices())[[2, 0, 3, 1]].reshape(2, 2), ("a", "b"))


@pytest.mark.parametrize("given", [P("a", "b"), P(None, "b"), P(("b", "a")), P()])
@pytest.mark.parametrize("wanted", [P("b", "a"), P("a")])
def test_sharded_jit(grid, given, wanted):
    gram = jax.jit(lambda x: x.T @ x, out_shardings=NamedSharding(grid, wanted))
    result = gram(jax.device_put(X, NamedSharding(grid, given)))
    for shard in result.addressable_shards:
        assert_array_equal(shard.data, (X.T @ X)[shard.index])


def test_an_elementwise_result_keeps_its_sharding_and_its_donor(grid):
    x = jax.device_put(X, NamedSharding(grid, P("b")))
    result = jax.jit(lambda x: x * 2, donate_argnums=0)(x)
    assert x.is_deleted() and result.sharding.is_equivalent_to(x.sharding, 2)
    assert_array_equal(result, X * 2)


COLLECTIVES = {
    "psum": (lambda x: lax.psum(x, "i"), [PARTS.sum(0)] * 4),
    "pmax": (lambda x: lax.pmax(x, "i"), [PARTS.max(0)] * 4),
    "all_gather": (lambda x: lax.all_gather(x, "i", tiled=True), [X] * 4),
    "psum_scatter": (lambda x: lax.psum_scatter(x, "i", tiled=True), PARTS.sum(0)[:, None]),
    "all_to_all": (lambda x: lax.all_to_all(x, "i", 0, 0, tiled=True), PARTS.transpose(1, 0, 2)),
    "ppermute": (lambda x: lax.ppermute(x, "i", [(0, 1), (1, 3)]), [0 * PARTS[0], PARTS[0], 0 * PARTS[0], PARTS[1]]),
    "axis_index": (lambda x: x * lax.axis_index("i"), PARTS * np.arange(4)[:, None, None]),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives(name):
    function, expected = COLLECTIVES[name]
    mapped = jax.shard_map(function, mesh=Mesh(jax.devices(), "i"), in_specs=P("i"), out_specs=P("i"))
    assert_array_equal(jax.jit(mapped)(X), np.concatenate(expected))
    assert_array_equal(jax.pmap(function, "i")(PARTS), expected)


def test_a_gradient_goes_through_a_collective_on_one_axis(grid):
    total = jax.shard_map(lambda x: lax.psum(x**2, "a"), mesh=grid, in_specs=P("a", "b"), out_specs=P(None, "b"))
    assert_array_equal(jax.jit(jax.grad(lambda x: jnp.sum(total(x))))(X), 2 * X)


def test_each_device_runs_its_callback():
    seen = []
    jax.pmap(lambda x: jax.debug.callback(seen.append, x))(np.arange(4))
    jax.effects_barrier()
    assert sorted(seen) == [0, 1, 2, 3]


def test_a_constraint_chooses_the_sharding_of_a_result(grid):
    x = jax.device_put(X, NamedSharding(grid, P("a")))
    for wanted in (NamedSharding(grid, P(None, "b")), NamedSharding(grid, P())):
        result = jax.jit(lambda x, wanted=wanted: lax.with_sharding_constraint(x * 2, wanted) + 1)(x)
        assert result.sharding.is_equivalent_to(wanted, 2)
        assert_array_equal(result, X * 2 + 1)


def test_an_unreduced_array_keeps_its_terms_and_adds_up():
    explicit = jax.make_mesh((2, 2), ("a", "b"), axis_types=(jax.sharding.AxisType.Explicit,) * 2)
    unreduced = P("b", None, unreduced={"a"})
    with jax.set_mesh(explicit):
        x = jax.device_put(X, P("b", "a"))
        terms = jax.jit(jax.shard_map(lambda x: lax.pcast(x, "a", to="unreduced"), out_specs=unreduced))(x)
        assert_array_equal([shard.data for shard in terms.addressable_shards], [s.data for s in x.addressable_shards])
        assert_array_equal(jax.jit(lambda x: jax.reshard(x, P()))(terms), X[:, :2] + X[:, 2:])

        gram = jax.jit(lambda x: jnp.dot(x, x.T, out_sharding=unreduced))(jax.device_put(X, P(None, "a")))
        total = jax.jit(jax.shard_map(lambda x: lax.psum(x, "a"), out_specs=P("b", None)))(gram)
        assert_array_equal(total, X @ X.T)


def test_devices_take_their_own_ways_through_control_flow():
    def collatz_steps(n):
        def step(state):
            n, count = state
            return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        steps = lax.while_loop(lambda state: state[0] != 1, step, (n, 0 * n))[1]
        return lax.fori_loop(0, 3, lambda _, x: lax.ppermute(x, "i", [(i, (i + 1) % 4) for i in range(4)]), steps)

    assert_array_equal(jax.pmap(collatz_steps, "i")(np.array([1, 6, 7, 27])), [8, 16, 111, 0])


def test_ordered_callbacks_keep_their_order_on_each_device(grid):
    seen = []

    def both(x):
        io_callback(seen.append, None, x[0], ordered=True)
        io_callback(seen.append, None, x[0] + 10, ordered=True)

    jax.jit(jax.shard_map(both, mesh=grid, in_specs=P(("a", "b")), out_specs=None))(np.arange(4))
    jax.effects_barrier()
    assert len(seen) == 8 and all(seen.index(n) < seen.index(n + 10) for n in range(4))


def test_a_callback_computes_outside_the_callers_mesh(grid):
    with jax.set_mesh(grid):
        add_one = jax.shard_map(lambda x: jax.pure_callback(lambda x: x + 1, x, x), in_specs=P("a"), out_specs=P("a"))
        assert_array_equal(add_one(X), X + 1)


def test_a_partitioned_callback_gets_the_shards(grid):
    seen, x = [], jax.device_put(X, NamedSharding(grid, P("a", "b")))
    jax.jit(lambda x: jax.debug.callback(seen.append, x + 1, partitioned=True))(x)
    jax.effects_barrier()
    assert_array_equal(seen, [shard.data + 1 for shard in sorted(x.addressable_shards, key=lambda s: s.index)])


def test_the_sharding_of_a_temporary_can_be_inspected(grid):
    seen, x = [], jax.device_put(X, NamedSharding(grid, P("b")))
    jax.jit(lambda x: jax.debug.inspect_array_sharding(x.T * 2, callback=seen.append)).lower(x).compile()
    assert len(seen) == 1 and seen[0].is_equivalent_to(NamedSharding(grid, P(None, "b")), 2)
