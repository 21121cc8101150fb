"""Running, donation, and the lives of handles."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ADD, IMMUTABLE_ZERO_COPY, MUTABLE_ZERO_COPY, S32, Api, donated_to, floats, program
from pypjrt import errors

X, Y = [1, 2, 3, 4], [10, 20, 30, 40]
SUM = [11, 22, 33, 44]
ACCUMULATE = program([donated_to(0), "T"], "%0 = stablehlo.add %a0, %a1 : T", ["%0"])
SWAP = program([donated_to(1), donated_to(0)], "", ["%a0", "%a1"])
PORTABLE = bytes.fromhex("2001")


def test_inputs_are_read_afresh_whatever_their_dimensions(api):
    values, add = floats([X[:2], X[2:]]), api.compile(ADD)
    x = api.upload(values, IMMUTABLE_ZERO_COPY)
    assert api.download(*api.execute(add, x, x)) == [2, 4, 6, 8]
    values *= 10
    assert api.download(*api.execute(add, x, x)) == [20, 40, 60, 80]


def test_results_never_point_into_an_argument(api):
    values = floats(X)
    results = api.execute(api.compile(program(["T"], "", ["%a0", "%a0"])), api.upload(values, MUTABLE_ZERO_COPY))
    values[:] = 0
    assert [api.download(result) for result in results] == [X, X]


def test_a_program_may_have_no_arguments(api):
    sevens = api.compile(program([], "%0 = stablehlo.constant dense<7.0> : T", ["%0"]))
    assert api.download(*api.execute(sevens)) == [7] * 4


@pytest.mark.parametrize(
    ("fields", "reason"), [({"type": S32}, "got s32"), ({"dims": [3]}, "size of 12"), ({"device": 1}, "on device 1")]
)
def test_a_wrong_argument_is_named_and_nothing_is_donated(api, fields, reason):
    x = api.upload(floats(X))
    with pytest.raises(errors.InvalidArgument, match=f"argument 1.*{reason}"):
        api.execute(api.compile(ACCUMULATE), x, api.upload(floats(Y), **fields))
    assert api.download(x) == X


@pytest.mark.parametrize(
    "text",
    [
        ACCUMULATE,
        program([donated_to(0), "T"], f"%0 = stablehlo.constant dense<{[float(s) for s in SUM]}> : T", ["%0"]),
    ],
)
def test_a_result_is_written_into_the_donated_host_memory(api, text):
    values = floats(X)
    x = api.upload(values, MUTABLE_ZERO_COPY)
    (result,) = api.execute(api.compile(text), x, api.upload(floats(Y)))
    assert api.is_deleted(x) and api.pointer(result) == values.ctypes.data and values.tolist() == SUM


def test_donations_may_cross(api):
    first, second = floats(X), floats(Y)
    results = api.execute(api.compile(SWAP), *(api.upload(each, MUTABLE_ZERO_COPY) for each in (first, second)))
    assert [api.pointer(result) for result in results] == [second.ctypes.data, first.ctypes.data]
    assert [api.download(result) for result in results] == [X, Y]


def test_a_caller_may_withhold_a_donation(api):
    x, withheld = api.upload(floats(X)), {"non_donatable_input_indices": [0], "num_non_donatable_input_indices": 1}
    assert api.download(*api.execute(api.compile(ACCUMULATE), x, api.upload(floats(Y)), **withheld)) == SUM
    assert api.download(x) == X


def test_a_buffer_is_donated_only_once(api):
    x = api.upload(floats(X))
    with pytest.raises(errors.InvalidArgument, match="donate the same buffer twice"):
        api.execute(api.compile(SWAP), x, x)
    assert api.download(x) == X


def test_donated_inputs_survive_a_lack_of_memory(api):
    huge = "tensor<1125899906842624xf32>"
    text = f"""func.func @main(%x: tensor<f32> {{tf.aliasing_output = 0 : i32}}) -> (tensor<f32>, {huge}) {{
        %0 = stablehlo.negate %x : tensor<f32>
        %1 = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> {huge}
        return %0, %1 : tensor<f32>, {huge}
    }}"""
    x = api.upload(floats(3))
    with pytest.raises(errors.ResourceExhausted, match=str(4 << 50)):
        api.execute(api.compile(text), x)
    assert api.download(x) == [3]


def test_a_portable_executable_runs_where_it_is_told(api):
    add, x = api.compile(ADD, PORTABLE), api.upload(floats(X), device=1)
    (result,) = api.execute(add, x, x, device=api.devices[1])
    assert api.Buffer_Device(buffer=result).device == api.devices[1]
    with pytest.raises(errors.InvalidArgument, match="execute_device"):
        api.execute(add, x, x)


def test_bad_programs_leave_the_client_working(api):
    with pytest.raises(errors.InvalidArgument, match="cobol"):
        api.compile(ADD, format=b"cobol")
    with pytest.raises(errors.PjrtError, match="conjure"):
        api.compile(ADD.replace("add", "conjure"))
    with pytest.raises(errors.InvalidArgument, match="no device 5"):
        api.compile(ADD, bytes.fromhex("1a020805"))
    assert api.download(*api.execute(api.compile(ADD), api.upload(floats(X)), api.upload(floats(Y)))) == SUM


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_handles_go_in_any_order_and_on_any_thread(order):
    api = Api()
    add, x = api.compile(ADD), api.upload(floats(X))
    (result,) = api.execute(add, x, x)
    steps = [
        lambda: api.Client_Destroy(client=api.client),
        lambda: api.LoadedExecutable_Destroy(executable=add),
        lambda: api.Buffer_Destroy(buffer=x),
    ]
    with ThreadPoolExecutor(1) as other:
        for step in order:
            other.submit(steps[step]).result()
            assert api.download(result) == [2, 4, 6, 8]
    assert api.Device_LocalHardwareId(device=api.Buffer_Device(buffer=result).device).local_hardware_id == 0


def test_threads_compile_run_and_donate_at_once(api):
    y = api.upload(floats(Y))

    def count(start):
        accumulate, total = api.compile(ACCUMULATE), api.upload(floats([start] * 4))
        for _ in range(50):
            donor, (total,) = total, api.execute(accumulate, total, y)
            api.Buffer_Destroy(buffer=donor)
        return api.download(total)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(8))) == [[start + 50 * step for step in Y] for start in range(8)]


LONG = """func.func @main(%a0: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %a1: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %x = %a0) : tensor<i32>, tensor<4xf32> cond {
    %trips = stablehlo.constant dense<20000001> : tensor<i32>
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %rest = stablehlo.subtract %a1, %x : tensor<4xf32>
    stablehlo.return %next, %rest : tensor<i32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}"""


def test_a_queued_run_outlives_its_handles_and_writes_into_donated_memory(api):
    values, long = floats(X), api.compile(LONG)
    x, y = api.upload(values, MUTABLE_ZERO_COPY), api.upload(floats(SUM))
    with pytest.raises(errors.InvalidArgument, match=r"argument 1.*size of 12"):
        api.execute(long, x, api.upload(floats(Y), dims=[3]))
    (result,) = api.execute(long, x, y)
    assert api.is_deleted(x)
    copy = api.Buffer_CopyToDevice(buffer=result, dst_device=api.devices[1]).dst_buffer
    api.Buffer_Destroy(buffer=y)
    api.LoadedExecutable_Destroy(executable=long)
    assert api.download(copy) == api.download(result) == values.tolist() == Y
    assert api.pointer(result) == values.ctypes.data


def test_a_synchronous_client_returns_finished_results():
    api = Api(asynchronous=0)
    (result,) = api.execute(api.compile(LONG), api.upload(floats(X)), api.upload(floats(SUM)))
    assert api.Event_IsReady(event=api.Buffer_ReadyEvent(buffer=result).event).is_ready
