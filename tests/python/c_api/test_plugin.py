"""The table, clients, events, dumps and delegation."""

import ctypes
import os
import subprocess
import sys

import pjrt_rust_cpu
import pytest
from harness import ADD, PLUGIN, Api, floats
from pypjrt import errors

ON_READY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


def test_pypjrt_finds_no_fault():
    command = [sys.executable, "-m", "pypjrt.conform", pjrt_rust_cpu.library_path()]
    assert " 0 FAIL" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", sorted(set(PLUGIN.abi.SLOT) - {"PJRT_Error_Destroy", "PJRT_Error_Message"}))
def test_every_slot_survives_null_and_zeroed_arguments(name):
    function = PLUGIN.fn(name)
    assert "null" in str(PLUGIN._to_exception(function(None)))
    if error := function(ctypes.byref(PLUGIN.args(f"{name}_Args"))):
        assert isinstance(PLUGIN._to_exception(error), errors.InvalidArgument | errors.Unimplemented)


def test_an_older_struct_is_not_overrun(api):
    inner = api.LoadedExecutable_GetExecutable(loaded_executable=api.compile(ADD)).executable
    older = PLUGIN.abi.PJRT_Executable_GetCompiledMemoryStats_Args.peak_memory_in_bytes.offset
    stats = api.Executable_GetCompiledMemoryStats(struct_size=older, executable=inner, peak_memory_in_bytes=-7)
    assert (stats.struct_size, stats.argument_size_in_bytes, stats.peak_memory_in_bytes) == (older, 32, -7)
    with pytest.raises(errors.InvalidArgument, match="struct_size is 24"):
        api.Executable_NumOutputs(struct_size=24, executable=inner)


def test_what_r_reads(api):
    assert PLUGIN.attributes["stablehlo_current_version"][:2] in ([1, 24], (1, 24))
    assert {"xla_version", "stablehlo_minimum_version"} <= set(PLUGIN.attributes)
    description = api.Device_GetDescription(device=api.devices[1]).device_description
    name = api.DeviceDescription_ToString(device_description=description)
    assert ctypes.string_at(name.to_string, name.to_string_size) == b"CpuDevice(id=1)"


def test_error_messages_end_with_a_nul():
    """R reads up to it. Each name leaves other bytes in the memory that the next message gets."""
    for size in range(200, 0, -1):
        name = ctypes.create_string_buffer(b"x" * size)
        program = PLUGIN.args("PJRT_Program", format=ctypes.addressof(name), format_size=size)
        error = PLUGIN.fn("PJRT_Compile")(
            ctypes.byref(PLUGIN.args("PJRT_Compile_Args", program=ctypes.addressof(program)))
        )
        args = PLUGIN.args("PJRT_Error_Message_Args", error=error)
        PLUGIN.fn("PJRT_Error_Message")(ctypes.byref(args))
        assert size < len(ctypes.string_at(args.message)) == args.message_size
        PLUGIN._to_exception(error)


def test_every_other_string_ends_with_a_nul(api):
    device = {"device_description": api.Device_GetDescription(device=api.devices[1]).device_description}
    memory = {"memory": api.Device_DefaultMemory(device=api.devices[1]).memory}
    topology = {"topology": api.Client_TopologyDescription(client=api.client).topology}
    inner = {"executable": api.LoadedExecutable_GetExecutable(loaded_executable=api.compile(ADD)).executable}
    strings = [
        (api.Client_PlatformName(client=api.client), "platform_name"),
        (api.Client_PlatformVersion(client=api.client), "platform_version"),
        (api.TopologyDescription_PlatformName(**topology), "platform_name"),
        (api.TopologyDescription_Serialize(**topology), "serialized_bytes"),
        (api.DeviceDescription_Kind(**device), "device_kind"),
        (api.DeviceDescription_ToString(**device), "to_string"),
        (api.DeviceDescription_DebugString(**device), "debug_string"),
        (api.Memory_Kind(**memory), "kind"),
        (api.Memory_ToString(**memory), "to_string"),
        (api.Executable_Name(**inner), "executable_name"),
        (api.Executable_Fingerprint(**inner), "executable_fingerprint"),
    ]
    attributes = api.Plugin_Attributes()
    values = (PLUGIN.abi.PJRT_NamedValue * attributes.num_attributes).from_address(attributes.attributes)
    for args, field in strings + [(value, "name") for value in values]:
        assert len(ctypes.string_at(getattr(args, field))) == getattr(args, f"{field}_size"), field


def test_client_options():
    assert len(Api(cpu_device_count=3, asynchronous=0, no_such_option=1).devices) == 3
    with pytest.raises(errors.InvalidArgument, match="not 0"):
        Api(cpu_device_count=0)
    with pytest.raises(errors.InvalidArgument, match="needs a node_id and a key-value store"):
        Api(num_nodes=2)


def test_callbacks_fire_after_their_event_is_destroyed(api):
    fired = []
    shared = api.upload_args(floats([1]), semantics=2)
    for number, event in enumerate([api.Buffer_ReadyEvent(buffer=shared.buffer).event, shared.done_with_host_buffer]):
        api.Event_OnReady(event=event, callback=ON_READY(lambda *call: fired.append(call)), user_arg=number + 1)
        api.Event_Destroy(event=event)
    assert fired == [(None, 1)]
    api.Buffer_Destroy(buffer=shared.buffer)
    assert fired == [(None, 1), (None, 2)]


def test_a_callers_event_completes_once(api):
    event = api.Event_Create().event
    assert not api.Event_IsReady(event=event).is_ready
    api.Event_Set(event=event, error_code=10, error_message=b"gave up", error_message_size=7)
    with pytest.raises(errors.Aborted, match="gave up"):
        api.Event_Await(event=event)
    with pytest.raises(errors.FailedPrecondition):
        api.Event_Set(event=event)


def test_dumps_are_named_as_r_expects(monkeypatch, tmp_path):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path}/new --xla_dump_hlo_as_text")
    Api().compile(ADD.replace("add", "subtract"))
    (before,), (after,) = (list(tmp_path.glob(f"new/*{stage}_optimizations.txt")) for stage in ("before", "after"))
    assert before.name.split(".")[1] == "main"
    assert "subtract" in before.read_text() and "subtract" in after.read_text()


def test_a_forked_child_can_compile_and_run(python):
    script = """
        import os
        from harness import ADD, Api, floats
        api = Api()
        def total(text):
            return sum(api.download(api.execute(api.compile(text), *[api.upload(floats([1, 2, 3, 4]))] * 2)[0]))
        assert total(ADD) == 20
        if not os.fork():
            os._exit(int(total(ADD.replace("add", "multiply")) != 30))
        print(os.wait()[1])
    """
    assert python(script, PJRT_RUST_CPU_THREADS=2, PYTHONPATH=os.pathsep.join(sys.path)) == "0"


def test_jax_runs_on_upstreams_plugin_through_ours(python):
    script = "import jax; x = jax.numpy.arange(4) * 2; print(x, 'pjrt-rust-cpu' in x.device.client.platform_version)"
    assert python(script, PJRT_RUST_CPU_DELEGATE="xla-cpu") == "[0 2 4 6] False"


@pytest.mark.parametrize(
    ("target", "reason"), [(pjrt_rust_cpu.library_path(), "cannot delegate to itself"), ("abacus", "PJRT_PLUGIN_PATH")]
)
def test_a_failure_to_delegate_is_explained(python, target, reason):
    assert reason in python("import jax; jax.devices()", fails=True, PJRT_RUST_CPU_DELEGATE=target)
