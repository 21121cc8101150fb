"""What JAX does with a program's HLO, and programs at the edge of what it writes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.lib import hlo
from jax.extend import xla


def test_the_cost_is_known_before_compiling():
    assert jax.jit(jnp.matmul).lower(np.ones((8, 4), "f"), np.ones((4, 2), "f")).cost_analysis()["flops"] == 128


def sine_to_cosine(proto):
    module = hlo.HloModule.from_serialized_hlo_module_proto(proto)
    for computation in module.computations():
        for sine in [own for own in computation.instructions() if own.opcode == hlo.HloOpcode.kSin]:
            cosine = computation.create_unary_instruction(hlo.HloOpcode.kCos, sine.operands()[0])
            computation.replace_instruction(sine, cosine)
    return module.as_serialized_hlo_module_proto()


def test_a_transformation_applies_until_it_is_cleared():
    x = jax.device_put(np.zeros(8, "f"), jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "i"), jax.P("i")))
    xla.register_hlo_module_transformation(sine_to_cosine, name="cosine")
    try:
        transformed, doubled = jax.jit(lambda x: (jnp.sin(x), x * 2))(x)
    finally:
        assert xla.clear_hlo_module_transformation("cosine")
    assert (transformed.tolist(), doubled.tolist()) == ([1] * 8, [0] * 8)
    assert jax.jit(lambda x: jnp.sin(x))(x).tolist() == [0] * 8


def test_a_cache_hit_is_dumped(python, tmp_path):
    script = f"""
        import jax, sys
        hits = []
        jax.monitoring.register_event_listener(lambda event: hits.append(event.endswith("cache_hits")))
        for name in "ab":
            jax.jit(lambda x: x + 1, compiler_options={{"xla_dump_to": "{tmp_path}/" + name}})(1)
        print(sum(hits))
    """
    assert (
        python(script, JAX_COMPILATION_CACHE_DIR=tmp_path / "cache", JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0)
        == "1"
    )
    assert len(list(tmp_path.glob("b/*after_optimizations.txt"))) == 1


def test_a_switch_of_thousands_of_branches_with_their_own_constants():
    constants = np.arange(4000 * 3, dtype=np.float32).reshape(4000, 3)
    branches = [lambda x, own=own: x + own for own in constants]
    switch = jax.jit(lambda index, x: lax.switch(index, branches, x))
    for index in (0, 124, 125, 2077, 3999):
        np.testing.assert_array_equal(switch(index, np.ones(3, "f")), constants[index] + 1)
