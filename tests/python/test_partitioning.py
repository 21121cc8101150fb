"""What the partitioner makes of sharded programs. The generated programs check its values far more widely."""

import re
import sys
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental.custom_partitioning import custom_partitioning
from numpy.testing import assert_allclose, assert_array_equal

APART = {"xla_disable_hlo_passes": "merge_devices"}


def on(*spec):
    return jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "i"), P(*spec))


def numbers(*shape, dtype="f"):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def collectives(compiled):
    names = "all.gather|all.reduce|reduce.scatter|all.to.all|collective.permute|collective.broadcast"
    return Counter(name.replace("_", "-") for name in re.findall(rf'\b({names})"?\(', compiled.as_text()))


def convolve(x, w):
    return lax.conv_general_dilated(x, w, (2, 1), "SAME")


def weight_gradient(x, w):
    return jax.grad(lambda w: ((x @ w) ** 2).sum())(w)


ROWS, COLUMNS = ("i",), (None, "i")
TOKENS = np.arange(64) * 7 % 32
# The function, each argument with its spec, the result's spec, and the collectives that it may use.
PROGRAMS = {
    "data-parallel": (weight_gradient, [((64, 8), ROWS), ((8, 8), ())], (), {"all-reduce"}),
    "sharded-weights": (weight_gradient, [((64, 8), ROWS), ((8, 8), ROWS)], ROWS, {"all-gather", "reduce-scatter"}),
    "tensor-parallel": (
        lambda x, a, b: x @ a @ b,
        [((8, 8), ()), ((8, 64), COLUMNS), ((64, 8), ROWS)],
        (),
        {"all-reduce"},
    ),
    "transpose": (lambda x: x.T, [((16, 16), ROWS)], ROWS, {"all-to-all"}),
    "roll": (lambda x: jnp.roll(x, 3, 0) - jnp.roll(x, -1, 0), [((32, 4), ROWS)], ROWS, {"collective-permute"}),
    "differences": (
        lambda x: jnp.pad(jnp.diff(x, axis=0), ((1, 0), (0, 0))),
        [((32, 4), ROWS)],
        ROWS,
        {"collective-permute"},
    ),
    "convolution": (
        convolve,
        [((2, 3, 32, 5), (None, None, "i")), ((4, 3, 3, 3), ())],
        (None, None, "i"),
        {"collective-permute"},
    ),
    "kernel-gradient": (
        lambda x, w: jax.grad(lambda w: (lax.conv(x, w, (1, 1), "SAME") ** 2).sum())(w),
        [((2, 3, 32, 5), (None, None, "i")), ((4, 3, 3, 3), ())],
        (),
        {"collective-permute", "all-reduce"},
    ),
    "pool": (
        lambda x: lax.reduce_window(x, -np.inf, lax.max, (3,), (1,), "SAME"),
        [((32,), ROWS)],
        ROWS,
        {"collective-permute"},
    ),
    "embedding": (lambda table: table[TOKENS[:2]], [((32, 8), ROWS)], (), {"all-reduce"}),
    "segment-sum": (lambda x: jax.ops.segment_sum(x, TOKENS % 2, 2), [((64, 8), ROWS)], (), {"all-reduce"}),
    "update": (
        lambda x, at: lax.dynamic_update_slice(x, np.ones((3, 4), "f"), (7 + at.astype(int), 0)),
        [((32, 4), ROWS), ((), ())],
        ROWS,
        set(),
    ),
    "batched-solve": (lambda a: jnp.linalg.inv(a + 20 * np.eye(6, dtype="f")), [((8, 6, 6), ROWS)], ROWS, set()),
    "random": (lambda x: x + jax.random.randint(jax.random.key(1), x.shape, 0, 9), [((16, 8), ROWS)], ROWS, set()),
    "scan": (lambda x: lax.scan(lambda c, row: (c + row, c * row), x[0], x)[1], [((5, 8), COLUMNS)], COLUMNS, set()),
    "transform": (lambda x: jnp.fft.fft(x, axis=0).real, [((16, 64), ROWS)], ROWS, {"all-to-all"}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_needs_only_its_own_collectives(name):
    function, arguments, spec, expected = PROGRAMS[name]
    whole = [numbers(*shape) for shape, _ in arguments]
    sharded = [jax.device_put(x, on(*own)) for x, (_, own) in zip(whole, arguments, strict=True)]
    compiled = jax.jit(function, compiler_options=APART).lower(*sharded).compile()
    if name in ("sharded-weights", "transpose"):
        compiled = jax.jit(function, out_shardings=on(*spec), compiler_options=APART).lower(*sharded).compile()
    result = compiled(*sharded)
    assert_allclose(result, jax.jit(function)(*whole), atol=1e-5)
    assert result.sharding.is_equivalent_to(on(*spec), result.ndim)
    assert set(collectives(compiled)) == expected


def test_shardings_propagate_backwards():
    def f(x, y):
        doubled = y * 2
        return x + doubled, doubled

    results = jax.jit(f)(jax.device_put(numbers(8, 4), on("i")), numbers(8, 4))
    assert all(result.sharding.is_equivalent_to(on("i"), 2) for result in results)


def test_small_sums_share_one_exchange():
    x = jax.device_put(numbers(16, 6), on("i"))
    compiled = jax.jit(lambda x: [x.sum(0), (x * x).sum(), abs(x).sum(0) + 1]).lower(x).compile()
    assert collectives(compiled) == {"all-reduce": 1}
    for found, expected in zip(compiled(x), [x.sum(0), (x * x).sum(), abs(x).sum(0) + 1], strict=True):
        assert_array_equal(found, expected)


def test_a_narrow_product_rounds_once():
    x = np.array([[256, 1, 1, 0], [1, 1, 1, 1]], jnp.bfloat16)
    found = jax.jit(lambda x: x[0] @ x[1], compiler_options=APART)(jax.device_put(x, on(None, "i")))
    assert float(found) == 258


def test_the_plan_tells_of_a_gather_and_of_merged_devices(tmp_path):
    def plan(function, *arguments):
        folder = tmp_path / function.__name__
        found = jax.jit(function, compiler_options={"xla_dump_to": str(folder)})(*arguments)
        assert_array_equal(found, jax.jit(function)(*map(np.asarray, arguments)))
        return next(folder.glob("*thunks*")).read_text()

    assert "sort needs all of dimension 0 of operand 0" in plan(jnp.sort, jax.device_put(numbers(16), on("i")))
    assert "all_" not in plan(weight_gradient, jax.device_put(numbers(512, 512) / 4, on("i")), numbers(512, 512))


def test_devices_that_take_different_paths_are_an_error():
    def f(x):
        return lax.cond(lax.axis_index("i") == 0, lambda: lax.psum(x, "i"), lambda: x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="device 0 of the program waits here for others"):
        jax.jit(jax.shard_map(f, mesh=on().mesh, in_specs=P("i"), out_specs=P("i"), check_vma=False))(numbers(4))[0]


def test_a_custom_partitioner_is_asked_and_its_answer_is_stored(python, tmp_path):
    @custom_partitioning
    def total(x):
        return x.sum(1)

    def partition(mesh, arguments, result):
        assert arguments[0].sharding.spec == P(None, "i")
        return mesh, lambda x: lax.psum(x.sum(1), "i") + 100, result.sharding, (arguments[0].sharding,)

    total.def_partition(partition, sharding_rule="i j -> i")
    x = jax.device_put(np.ones((2, 8), "f"), on(None, "i"))
    with jax.set_mesh(on().mesh):
        compiled = jax.jit(total).lower(x).compile()
    assert compiled(x).tolist() == [108, 108]
    (tmp_path / "stored").write_bytes(jax.devices()[0].client.serialize_executable(compiled.runtime_executable()))
    script = f"""
        import jax, numpy, pathlib
        from jaxlib import xla_client
        stored, devices = pathlib.Path({str(tmp_path / "stored")!r}).read_bytes(), jax.devices()
        loaded = devices[0].client.deserialize_executable(stored, xla_client.DeviceList(tuple(devices)), None)
        columns = jax.NamedSharding(jax.sharding.Mesh(devices, "i"), jax.P(None, "i"))
        x = jax.device_put(numpy.ones((2, 8), "f"), columns)
        print(loaded.execute_sharded([x]).disassemble_into_single_device_arrays()[0][3].tolist())
    """
    assert python(script, JAX_NUM_CPU_DEVICES=4) == "[108.0, 108.0]"


def test_a_sharded_transformer_has_the_gradients_of_a_whole_one():
    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    import train_transformer as model

    weights, tokens = model.initial_weights(0), np.tile(next(model.batches(0)), (32, 1))
    sharded = jax.tree.map(lambda w: jax.device_put(w, on("i") if len(w) % 512 == 0 else on()), weights)
    found = jax.jit(jax.grad(model.loss), compiler_options=APART)(sharded, jax.device_put(tokens, on("i")))
    expected = jax.jit(jax.grad(model.loss))(weights, tokens[: model.BATCH])
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), found, expected)
