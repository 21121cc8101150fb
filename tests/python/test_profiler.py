"""`jax.profiler` shows the thunks."""

import gzip

import jax
import jax.numpy as jnp
import numpy as np


def events(folder):
    profile = jax.profiler.ProfileData.from_file(str(next(folder.glob("**/*.xplane.pb"))))
    lines = [line for plane in profile.planes for line in plane.lines]
    return [(line.name, event) for line in lines for event in line.events if event.name.startswith("jit(layer)")]


def test_a_trace_names_the_operations_of_a_program_compiled_before_it(tmp_path):
    @jax.jit
    def layer(x):
        with jax.named_scope("mixing"):
            y = x @ x
        return jnp.sort(y, 0)

    x = np.ones((200, 200), np.float32)
    compiled = layer.lower(x).compile()
    compiled(x).block_until_ready()
    for name, calls in (("first", 3), ("second", 1)):
        with jax.profiler.trace(tmp_path / name, create_perfetto_trace=True):
            for _ in range(calls):
                compiled(x).block_until_ready()
        compiled(x).block_until_ready()
        found = sorted((event for _, event in events(tmp_path / name)), key=lambda event: event.start_ns)
        assert [event.name for event in found] == calls * ["jit(layer)/mixing/dot_general", "jit(layer)/jit(sort)/sort"]
        assert found[0].start_ns + found[0].duration_ns <= found[1].start_ns and found[0].duration_ns > 0
        assert dict(found[0].stats)["hlo_op"] == "dot_general(f32[200,200], f32[200,200]) -> f32[200,200]"
        perfetto = gzip.decompress(next((tmp_path / name).glob("**/perfetto_trace.json.gz")).read_bytes())
        assert b"mixing/dot_general" in perfetto


def test_a_thunk_stands_on_the_thread_that_ran_it(tmp_path):
    def layer(x):
        return jax.lax.fori_loop(0, 300, lambda _, y: y[::-1], x)

    x = jnp.zeros(200_000)
    compiled = jax.jit(layer).lower(x).compile()
    with jax.profiler.trace(tmp_path):
        result = compiled(x)
        while not result.is_ready():
            pass
    assert {line for line, _ in events(tmp_path)} == {"pjrt-run-0"}
