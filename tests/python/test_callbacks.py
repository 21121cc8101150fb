"""Python callbacks, jaxlib's handlers and `jax.ffi`."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_allclose, assert_array_equal
from pjrt_rust_cpu import _library, _user_data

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


def test_a_buffer_callback_is_refused_a_stream(python):
    script = """
        import jax, numpy
        from jax.experimental.buffer_callback import buffer_callback
        def ask(context, out):
            numpy.asarray(out)[...] = context.stage.value
            for _ in range(100):
                try:
                    context.stream
                except jax.errors.JaxRuntimeError as error:
                    reason = str(error)
            print(reason)
        print(buffer_callback(ask, jax.ShapeDtypeStruct((), "int32"))())
    """
    reason, stage = python(script).splitlines()
    assert reason.startswith("UNIMPLEMENTED: a CPU has no stream") and stage == "3"


CALLBACKS = {
    "pure": lambda note, x: jax.pure_callback(lambda v: note(v) or v, x, x),
    "io": lambda note, x: io_callback(note, None, x),
    "ordered": lambda note, x: io_callback(note, None, x, ordered=True),
    "debug": jax.debug.callback,
    "partitioned": lambda note, x: jax.debug.callback(note, x, partitioned=True),
    "buffer": lambda note, x: buffer_callback(lambda _, out, v: note(np.asarray(v)), x, has_side_effect=True)(x),
}


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("kind", CALLBACKS)
def test_a_callback_under_a_mesh_keeps_the_callers_settings(kind, devices):
    seen = set()

    def note(value):
        seen.add((int(value), int(jnp.add(value, 1)), jax.config.jax_numpy_rank_promotion))

    mesh = jax.sharding.Mesh(jax.devices()[: 1 if kind == "ordered" else devices], "i")
    with jax.set_mesh(mesh), jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        jax.block_until_ready(jax.jit(lambda x: CALLBACKS[kind](note, x))(np.int64(2**40 + 5)))
        jax.effects_barrier()
        assert jax.sharding.get_mesh() == mesh
    assert seen == {(2**40 + 5, 2**40 + 6, "raise")}


NARROW = [jnp.int4, jnp.uint4, jnp.int2, jnp.uint2, jnp.float4_e2m1fn]


@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
@pytest.mark.parametrize("dtype", NARROW)
def test_a_callback_gets_and_gives_narrow_types(dtype, shape):
    x, seen = (np.arange(np.prod(shape, dtype=int)).reshape(shape) - 6).astype(dtype), []
    result = call(lambda v: seen.append(np.asarray(v)) or np.flip(np.asarray(v)), x)
    assert_array_equal(np.float32(result), np.flip(np.float32(x)))
    assert all(np.array_equal(np.float32(each), np.float32(x)) for each in seen)


@pytest.mark.parametrize("kind", ["pure", "buffer"])
@pytest.mark.parametrize("layout", ["unmapped", "counted first", "no object", "no function"])
def test_an_unknown_form_of_jaxlibs_callbacks_is_an_error(monkeypatch, kind, layout):
    zeros, number = (ctypes.c_size_t * 8)(), 1.5
    entry = ctypes.c_size_t(id(number) if layout == "no function" else ctypes.addressof(zeros))
    words = {"unmapped": [64, 1], "counted first": [1, 0x7F00_1234_5678]}.get(layout, [ctypes.addressof(entry), 1])
    data = (ctypes.c_size_t * 2)(*words)
    monkeypatch.setattr(_user_data, "_is_trusted", False)
    monkeypatch.setattr(_library, "first_user_data", lambda _: ctypes.addressof(data))
    with pytest.raises(jax.errors.JaxRuntimeError, match="in a form that pjrt-rust-cpu does not know"):
        jax.jit(lambda x: CALLBACKS[kind](print, x))(MATRIX)


def test_jaxlibs_lapack_gets_column_major_matrices():
    values, vectors = jnp.linalg.eig(MATRIX)
    assert_allclose(MATRIX @ vectors, vectors * values, atol=1e-5)
    triangle, basis = jax.scipy.linalg.schur(MATRIX)
    assert_allclose(basis @ triangle @ basis.T, MATRIX, atol=1e-5)


def test_an_unknown_target_is_named():
    with pytest.raises(jax.errors.JaxRuntimeError, match="absent_target"):
        jax.ffi.ffi_call("absent_target", MATRIX)(MATRIX)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    compiler = shutil.which("c++") or pytest.skip("there is no C++ compiler")
    path = tmp_path_factory.mktemp("ffi") / "offset.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", f"-I{jax.ffi.include_dir()}", "-o", path]
    subprocess.run([compiler, *flags, Path(__file__).with_name("offset.cc")], check=True)
    jax.devices()
    library = ctypes.CDLL(path)
    for name in ("copy_bytes", "ordinal"):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)))
    return library


@pytest.fixture(scope="module")
def add_offset(library):
    capsule = jax.ffi.pycapsule
    library.offset_id.restype = library.offset_info.restype = np.ctypeslib.as_ctypes_type(np.uintp)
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


@pytest.mark.parametrize(
    ("dtype", "values", "packed"),
    [
        (jnp.int4, [1, 2, 3, 4, 5, 6, 7, 0], "21436507"),
        (jnp.int4, [-1, -8, -2], "8f0e"),
        (jnp.uint4, [[15, 1, 2], [3, 4, 5]], "1f3254"),
        (jnp.int2, [1, -2, -1, 0, -1], "3903"),
        (jnp.uint2, [3, 2, 1, 0], "1b"),
        (jnp.float4_e2m1fn, [0.5, -6], "f1"),
    ],
)
def test_narrow_types_reach_a_handler_packed(library, dtype, values, packed):
    x, memory = np.array(values).astype(dtype), np.frombuffer(bytes.fromhex(packed), np.uint8)
    assert_array_equal(jax.ffi.ffi_call("copy_bytes", memory)(x), memory)
    assert_array_equal(np.float32(jax.ffi.ffi_call("copy_bytes", x)(memory)), values)
    assert_array_equal(np.float32(jax.ffi.ffi_call("copy_bytes", x, input_output_aliases={0: 0})(x)), values)


def test_packing_follows_the_layout(library):
    x, memory = np.array([[1, 2, 3], [4, 5, 6]], jnp.int4), np.uint8([0x41, 0x52, 0x63])
    assert_array_equal(jax.ffi.ffi_call("copy_bytes", memory, input_layouts=[(1, 0)])(x), memory)
    assert_array_equal(jax.ffi.ffi_call("copy_bytes", x, output_layouts=(1, 0))(memory), x)


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="older headers lack the call")
def test_a_handler_learns_its_replica_and_partition(library):
    jax.ffi.register_ffi_target("place", jax.ffi.pycapsule(library.place))
    place = jax.ffi.ffi_call("place", jax.ShapeDtypeStruct((4,), np.int32))
    assert jax.jit(place)(0).tolist() == [0, 0, 1, 1]
    mesh, spec = jax.sharding.Mesh(jax.devices()[:0:-1], "x"), jax.sharding.PartitionSpec("x")
    each = jax.jit(jax.shard_map(place, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))
    assert np.reshape(each(np.zeros(3)), (3, 4)).tolist() == [[0, partition, 1, 3] for partition in range(3)]


def ordinal(x):
    return jax.ffi.ffi_call("ordinal", jax.ShapeDtypeStruct((1,), np.int32))(x)


def test_a_handler_learns_the_device_of_its_executable(library):
    assert [jax.jit(ordinal)(jax.device_put(0, device)).item() for device in jax.devices()] == [0, 1, 2, 3]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 1, 2]])
def test_a_handler_learns_each_device_of_a_manual_region(library, order):
    devices = [jax.devices()[index] for index in order]
    specs = {"mesh": jax.sharding.Mesh(devices, "i"), "in_specs": jax.P(), "out_specs": jax.P("i"), "check_vma": False}

    def in_a_loop(trips):
        return jax.lax.fori_loop(0, trips, lambda i, _: ordinal(i), np.int32([-1]))

    for function in (ordinal, in_a_loop):
        assert jax.jit(jax.shard_map(function, **specs))(2).tolist() == order
    assert jax.pmap(ordinal, devices=devices)(np.zeros(len(order))).ravel().tolist() == order


def test_a_name_takes_only_one_handler(library):
    jax.ffi.register_ffi_target("ordinal", jax.ffi.pycapsule(library.ordinal))
    for name in ("ordinal", "lapack_sgetrf_ffi"):
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"Duplicate FFI handler registration for {name}"):
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library.copy_bytes))
    assert ordinal(7).item() == 0
