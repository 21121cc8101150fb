"""Compiling ahead of time, and the examples."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[2] / "examples"
A, B = np.full((30, 40), 0.01, np.float32), np.ones((40, 50), np.float32)


@pytest.fixture(scope="module")
def compiled():
    return jax.jit(lambda a, b: jnp.tanh(a @ b)).lower(A, B).compile()


def test_the_optimized_program_is_text(compiled):
    assert "tanh" in compiled.as_text()


def test_work_and_memory_are_reported(compiled):
    cost, memory = compiled.cost_analysis(), compiled.memory_analysis()
    assert (cost["flops"], cost["transcendentals"]) == (2 * 30 * 40 * 50, 30 * 50)
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes) == (A.nbytes + B.nbytes, 30 * 50 * 4)


def test_layouts_are_row_major(compiled):
    formats = [*compiled.input_formats[0], compiled.output_formats, compiled(A, B).format]
    assert [each.layout.major_to_minor for each in formats] == [(0, 1)] * 4


def test_serialization_keeps_results_and_fingerprint(compiled):
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), execution_devices=jax.devices()[:1]
    )
    assert_allclose(loaded(A, B), np.tanh(A @ B), rtol=1e-5)
    assert loaded.runtime_executable().fingerprint == compiled.runtime_executable().fingerprint


def test_jaxlibs_lapack_works_in_a_process_that_only_deserializes(python, tmp_path):
    eigenvalues = jax.jit(lambda x: jnp.linalg.eigvals(x).real.sum()).lower(np.eye(3, dtype=np.float32)).compile()
    (tmp_path / "saved").write_bytes(pickle.dumps(serialize_executable.serialize(eigenvalues)))
    script = f"""
        import pickle, numpy
        from jax.experimental.serialize_executable import deserialize_and_load
        print(deserialize_and_load(*pickle.load(open({str(tmp_path / "saved")!r}, "rb")))(numpy.eye(3, dtype="f4")))
    """
    assert python(script) == "3.0"


def test_compiler_options_apply_to_one_program():
    tiny = np.float32(1e-40)
    flushing = jax.jit(jnp.add, compiler_options={"xla_cpu_ftz": True, "xla_gpu_autotune_level": 0})
    assert np.asarray(flushing(tiny, tiny)) == 0
    assert np.asarray(jax.jit(jnp.add)(tiny, tiny)) == 2 * tiny
    for name, reason in [("fast", "No such compile option"), ("xla_cpu_ftz", "true or false")]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=reason):
            jax.jit(jnp.add, compiler_options={name: "please"})(tiny, tiny)


def test_the_transformer_learns():
    output = subprocess.check_output([sys.executable, EXAMPLES / "train_transformer.py", "--steps=40"], text=True)
    first, *_, last = map(float, re.findall(r"loss (\S+)", output))
    assert "pjrt-rust-cpu" in output and last < 0.8 * first
