"""Python callbacks, jaxlib's handlers and `jax.ffi`."""

import shutil
import subprocess
from ctypes import CDLL
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_allclose, assert_array_equal

MATRIX = np.array([[2, 1, 0], [-1, 3, 4], [5, 0, 1]], np.float32)


def call(function, x):
    return jax.jit(lambda x: jax.pure_callback(function, x, x))(x)


def test_a_callback_may_return_any_layout():
    assert_array_equal(call(lambda x: np.asarray(x).T, MATRIX), MATRIX.T)


def test_a_callback_may_call_jax_again():
    assert_array_equal(call(lambda x: call(jnp.negative, x) * 2, MATRIX), -2 * MATRIX)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_what_a_callback_raises_reaches_the_caller(kind):
    def fail(_):
        raise kind("on purpose")

    with pytest.raises(jax.errors.JaxRuntimeError, match="on purpose"):
        call(fail, MATRIX)
    assert_array_equal(call(np.abs, MATRIX), np.abs(MATRIX))


def test_effects_run_in_order_and_keep_their_arguments():
    seen = []

    @jax.jit
    def count(start):
        def step(_, value):
            io_callback(seen.append, None, value, ordered=True)
            return value + 1

        io_callback(seen.append, None, -jax.lax.fori_loop(0, 3, step, start), ordered=True)

    count(0), count(10)
    jax.effects_barrier()
    assert seen == [0, 1, 2, -3, 10, 11, 12, -13]


def test_debug_print_follows_branches(capsys):
    report = jax.jit(lambda x: jax.lax.cond(x > 0, lambda: jax.debug.print("got {}", x), lambda: None))
    report(-1), report(2)
    jax.effects_barrier()
    assert capsys.readouterr().out == "got 2\n"


def test_a_buffer_callback_writes_in_place():
    def negate(_, out, x):
        np.asarray(out)[...] = -np.asarray(x)

    assert_array_equal(jax.jit(buffer_callback(negate, jax.ShapeDtypeStruct((3, 3), np.float32)))(MATRIX), -MATRIX)


def test_jaxlibs_lapack_gets_column_major_matrices():
    values, vectors = jnp.linalg.eig(MATRIX)
    assert_allclose(MATRIX @ vectors, vectors * values, atol=1e-5)
    triangle, basis = jax.scipy.linalg.schur(MATRIX)
    assert_allclose(basis @ triangle @ basis.T, MATRIX, atol=1e-5)


def test_an_unknown_target_is_named():
    with pytest.raises(jax.errors.JaxRuntimeError, match="absent_target"):
        jax.ffi.ffi_call("absent_target", MATRIX)(MATRIX)


@pytest.fixture(scope="module")
def add_offset(tmp_path_factory):
    compiler = shutil.which("c++") or pytest.skip("there is no C++ compiler")
    path = tmp_path_factory.mktemp("ffi") / "offset.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", f"-I{jax.ffi.include_dir()}", "-o", path]
    subprocess.run([compiler, *flags, Path(__file__).with_name("offset.cc")], check=True)
    library, capsule = CDLL(path), jax.ffi.pycapsule
    library.offset_id.restype = library.offset_info.restype = np.ctypeslib.as_ctypes_type(np.uintp)
    jax.devices()
    jax.ffi.register_ffi_type(
        "offset", {"type_id": capsule(library.offset_id()), "type_info": capsule(library.offset_info())}
    )
    jax.ffi.register_ffi_target("add_offset", {"instantiate": capsule(library.make), "execute": capsule(library.add)})
    return jax.ffi.ffi_call("add_offset", MATRIX, input_output_aliases={0: 0})


def test_a_users_handler_gets_its_state_and_an_aliased_copy(add_offset):
    x = jnp.array(MATRIX)
    assert_array_equal(add_offset(x, offset=np.float32(10)), MATRIX + 10)
    assert_array_equal(x, MATRIX)


def test_a_users_handler_reports_its_own_error(add_offset):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"OUT_OF_RANGE.*negative offset"):
        add_offset(MATRIX, offset=np.float32(-1))
