"""How the package gets into JAX, and the environment variables."""

import json
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import jax
import pjrt_rust_cpu
import pytest

VERSION = "import jax; print(jax.devices()[0].client.platform_version)"
COUNT = "import jax; print(jax.device_count())"


def test_it_replaces_the_cpu_backend():
    device = jax.devices()[3]
    assert device.client.platform_version.splitlines()[-1].startswith("pjrt-rust-cpu")
    assert (device.platform, device.device_kind, repr(device)) == ("cpu", "cpu", "CpuDevice(id=3)")


def test_it_can_be_turned_off(python):
    assert "pjrt-rust-cpu" not in python(VERSION, PJRT_RUST_CPU=0)


def test_the_path_is_printed():
    printed = subprocess.check_output([sys.executable, "-m", "pjrt_rust_cpu", "--path"], text=True).strip()
    assert printed == pjrt_rust_cpu.library_path() and Path(printed).is_file()


def test_cyxla_finds_it():
    module = entry_points(group="cyxla.plugins")["pjrt_rust_cpu"].load()
    assert (module.PLATFORM, dict(module.CREATE_OPTIONS)) == ("cpu", {"cpu_device_count": 1, "asynchronous": False})
    assert Path(module.library_path()).is_file()


def test_the_device_count(python):
    flags = "--xla_no_such_flag=1 --xla_force_host_platform_device_count=3"
    assert python(COUNT, XLA_FLAGS=None) == "1"
    assert python(COUNT, XLA_FLAGS=flags) == "3"
    assert python(COUNT, XLA_FLAGS=flags, JAX_NUM_CPU_DEVICES=2) == "2"


def test_an_accelerator_stays_the_default(python):
    script = """
        import jax
        from jax._src import xla_bridge
        from jaxlib import _jax
        xla_bridge.register_backend_factory("accelerator", _jax.get_tfrt_cpu_client, priority=200)
        print(*("pjrt-rust-cpu" in jax.devices(name)[0].client.platform_version for name in (None, "cpu")))
    """
    assert python(script, JAX_PLATFORMS=None) == "False True"


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        ("import os; os.environ['PJRT_RUST_CPU_THREADS'] = 'many'", "PJRT_RUST_CPU_THREADS must be a positive"),
        ("import os; os.environ['PJRT_RUST_CPU'] = 'off'", "PJRT_RUST_CPU must be 0 or 1"),
        ("import pjrt_rust_cpu; pjrt_rust_cpu.library_path = lambda: '/missing/library.so'", "/missing/library.so"),
        ("jax.__version_info__ = (0, 4, 30)", "does not work with jax"),
        ("from jaxlib import xla_client; del xla_client.make_c_api_client", "does not work with jax"),
        ("from jax._src import xla_bridge; del xla_bridge.register_backend_factory", "does not work with jax"),
    ],
)
def test_it_never_falls_back_quietly(python, sabotage, reason):
    assert reason in python(f"import jax; {sabotage}; jax.devices()", fails=True, JAX_PLATFORMS=None)


@pytest.mark.parametrize(
    "sabotage",
    [
        "from jaxlib import xla_client; del xla_client.encode_inspect_sharding_callback",
        "from jaxlib import _jax; del _jax.ffi.ExecutionContext",
    ],
)
def test_a_missing_debugging_hook_does_not_stop_jax(python, sabotage):
    report = "print('pjrt-rust-cpu' in jax.devices()[0].client.platform_version, jax.numpy.arange(4).sum())"
    assert python(f"import jax; {sabotage}; {report}") == "True 6"


def test_a_profile_names_jax_operations(python, tmp_path):
    trace = tmp_path / "trace.json"
    script = "import jax, numpy; jax.jit(jax.named_scope('ranking')(jax.lax.sort))(numpy.arange(500.0))"
    python(script, PJRT_RUST_CPU_PROFILE=trace)
    events = json.loads(trace.read_text())
    assert "ranking/sort" in json.dumps(events)


def test_the_persistent_cache_is_used_and_kept_apart(python, tmp_path):
    script = """
        import jax, numpy
        hits = []
        jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("/cache_hits")))
        print(jax.jit(lambda x: x * 3)(numpy.int32(7)), sum(hits))
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    assert [python(script, PJRT_RUST_CPU=ours, **cache) for ours in (0, 1, 1)] == ["21 0", "21 0", "21 1"]


def test_a_forked_child_goes_on_working(python):
    """The child compiles nothing, for jaxlib 0.10 does that on a thread which the fork leaves behind."""
    script = """
        import os, jax, numpy
        total = jax.jit(lambda x: (x @ x).sum())
        ones = numpy.ones((256, 256), numpy.float32)
        assert total(ones) == 256**3
        if not os.fork():
            os._exit(int(float(total(ones)) != 256**3))
        print(os.wait()[1])
    """
    assert python(script, PJRT_RUST_CPU_THREADS=2) == "0"
