"""Arrays that arrive later, `send` and `recv`, layouts, and calls for one device at a time."""

import ctypes
import threading

import numpy as np
import pytest
from harness import ADD, F32, donated_to, floats, items, program
from pypjrt import errors

X = [1, 2, 3, 4]
INTERNAL = 13
TWO_REPLICAS = bytes.fromhex("1a0420022801")
POINTER = ctypes.c_void_p


def manager_of(api, count):
    spec = api.struct("ShapeSpec", dims=[4], num_dims=1, element_type=F32)
    memory = api.Device_DefaultMemory(device=api.devices[0]).memory
    specs = (type(spec) * count)(*[spec] * count)
    made = api.Client_CreateBuffersForAsyncHostToDevice(
        client=api.client, shape_specs=specs, num_shape_specs=count, memory=memory
    )
    manager = {"transfer_manager": made.transfer_manager}
    retrieve = api.AsyncHostToDeviceTransferManager_RetrieveBuffer
    return manager, [retrieve(**manager, buffer_index=index).buffer_out for index in range(count)]


def test_a_run_waits_for_a_buffer_that_is_filled_in_pieces(api):
    manager, (buffer,) = manager_of(api, 1)
    (result,) = api.execute(api.compile(ADD), buffer, buffer)
    transfer = api.AsyncHostToDeviceTransferManager_TransferData
    transfer(**manager, data=floats(X[1:]), offset=4, transfer_size=12)
    assert not api.Event_IsReady(event=api.Buffer_ReadyEvent(buffer=result).event).is_ready
    with pytest.raises(errors.InvalidArgument, match="no 8 bytes at 12"):
        transfer(**manager, data=floats(X), offset=12, transfer_size=8)
    transfer(**manager, data=floats(X), transfer_size=4, is_last_transfer=1)
    assert api.download(result) == [2, 4, 6, 8]
    with pytest.raises(errors.InvalidArgument, match="last transfer"):
        transfer(**manager, data=floats(X), transfer_size=4)


def test_a_buffer_that_fails_or_is_given_up_gives_an_error(api):
    manager, (failed, abandoned) = manager_of(api, 2)
    api.AsyncHostToDeviceTransferManager_SetBufferError(
        **manager, error_code=INTERNAL, error_message=b"lost", error_message_size=4
    )
    api.AsyncHostToDeviceTransferManager_Destroy(**manager)
    with pytest.raises(errors.Internal, match="lost"):
        api.download(*api.execute(api.compile(ADD), failed, failed))
    with pytest.raises(errors.InvalidArgument, match="given up"):
        api.download(abandoned)


def test_an_alias_gets_the_contents_of_the_buffer_that_fulfils_it(api):
    memory = api.Device_DefaultMemory(device=api.devices[0]).memory
    alias = api.Client_CreateAliasBuffer(
        client=api.client, memory=memory, shape_dims=[4], shape_num_dims=1, shape_element_type=F32
    )
    (result,) = api.execute(api.compile(ADD), alias.alias_buffer, alias.alias_buffer)
    api.Client_FulfillAliasBuffer(buffer=api.upload(floats(X)), fulfill_alias_buffer_cb=alias.fulfill_alias_buffer_cb)
    assert api.download(result) == [2, 4, 6, 8]


def test_a_donation_and_a_raw_copy_wait_for_the_client(api):
    def call_back(address, kind, **fields):
        ctypes.CFUNCTYPE(None, POINTER)(address)(api.address(api.struct(f"Buffer_{kind}_Callback_Args", **fields)))

    original, tail = api.upload(floats(X)), np.zeros(2, np.float32)
    donation = api.Buffer_DonateWithControlDependency(buffer=original)
    copy = api.Buffer_CopyRawToHostFuture(buffer=donation.out_buffer, offset=8, transfer_size=8)
    call_back(copy.future_ready_callback, "CopyRawToHostFuture", callback_data=copy.callback_data, dst=tail)
    assert api.is_deleted(original) and not api.Event_IsReady(event=copy.event).is_ready
    call_back(donation.dependency_ready_callback, "DonateWithControlDependency", callback_data=donation.callback_data)
    api.Event_Await(event=copy.event)
    assert tail.tolist() == X[2:]


ROUND_TRIP = program(
    ["T"],
    """%0 = stablehlo.after_all : !stablehlo.token
    %1 = "stablehlo.send"(%a0, %0) {channel_handle = #stablehlo.channel_handle<handle = 7, type = 2>,
        is_host_transfer = true} : (T, !stablehlo.token) -> !stablehlo.token
    %2:2 = "stablehlo.recv"(%1) {channel_handle = #stablehlo.channel_handle<handle = 8, type = 3>,
        is_host_transfer = true} : (!stablehlo.token) -> (T, !stablehlo.token)
    %3 = stablehlo.add %a0, %2#0 : T""",
    ["%3"],
)


class Host:
    """Keeps what is sent, and the stream that waits for an answer."""

    def __init__(self, api):
        self.sent, self.is_asked = [], threading.Event()

        @ctypes.CFUNCTYPE(POINTER, POINTER, POINTER, ctypes.c_size_t, ctypes.c_bool, POINTER)
        def send(chunk, *_):
            data, size, deleter, argument = items(chunk, 4)
            self.sent += items(data, size // 4, ctypes.c_float)
            ctypes.CFUNCTYPE(None, POINTER, POINTER)(deleter)(data, argument)

        @ctypes.CFUNCTYPE(None, POINTER, POINTER)
        def receive(stream, _):
            self.stream = stream
            self.is_asked.set()

        callbacks = {"send_callbacks": [[7, 0, send]], "recv_callbacks": [[8, 0, receive]]}
        x = api.upload(floats(X))
        (self.result,) = api.execute(api.compile(ROUND_TRIP), x, **callbacks, num_send_ops=1, num_recv_ops=1)
        assert self.is_asked.wait(60)


def test_a_recv_is_answered_in_chunks_after_the_call_has_returned(api):
    host = Host(api)
    assert host.sent == X and api.CopyToDeviceStream_TotalBytes(stream=host.stream).total_bytes == 16
    for values in ([10], [20, 30, 40]):
        added = api.CopyToDeviceStream_AddChunk(stream=host.stream, chunk=[floats(values), 4 * len(values), 0, 0])
        api.Event_Await(event=added.transfer_complete)
    api.CopyToDeviceStream_Destroy(stream=host.stream)
    assert api.download(host.result) == [11, 22, 33, 44]


def test_a_recv_that_gets_no_answer_fails(api):
    host = Host(api)
    api.CopyToDeviceStream_Destroy(stream=host.stream)
    with pytest.raises(errors.InvalidArgument, match="ended 16 bytes early"):
        api.download(host.result)
    with pytest.raises(errors.InvalidArgument, match="no host"):
        api.download(*api.execute(api.compile(ROUND_TRIP), api.upload(floats(X))))


def test_an_argument_in_another_layout_than_the_programs_is_converted(api):
    matrix = 'tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"}'
    same = api.compile(f"func.func @main(%x: {matrix}) -> ({matrix}) {{ return %x : tensor<2x3xf32> }}")
    (result,) = api.execute(same, api.upload(floats([[1, 2, 3], [4, 5, 6]])))
    assert api.download(result) == api.download(*api.execute(same, result)) == [1, 4, 2, 5, 3, 6]


SUM_OVER_REPLICAS = """%0 = "stablehlo.all_reduce"(%a0) ({^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>}) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (T) -> T"""


def test_devices_that_exchange_are_called_one_at_a_time(api):
    total = api.compile(program(["T"], SUM_OVER_REPLICAS, ["%0"]), TWO_REPLICAS)

    def call(device, scale):
        return api.execute(total, api.upload(floats(X) * scale, device=device), device=api.devices[device])[0]

    results = [call(1, 1), call(1, 10), call(0, 2), call(0, 20), call(0, 5)]
    assert [api.download(result)[0] for result in results[:4]] == [3, 30, 3, 30]
    api.LoadedExecutable_Destroy(executable=total)
    with pytest.raises(errors.InvalidArgument, match="before it was called on all its devices"):
        api.download(results[4])


def test_a_failed_call_for_one_device_keeps_its_donated_argument(api):
    total = api.compile(program([donated_to(0), "T"], SUM_OVER_REPLICAS, ["%0"]), TWO_REPLICAS)
    x, deleted = api.upload(floats(X)), api.upload(floats(X))
    api.Buffer_Delete(buffer=deleted)
    with pytest.raises(errors.InvalidArgument, match="argument 1"):
        api.execute(total, x, deleted, device=api.devices[0])
    assert api.download(x) == X


def test_a_device_that_exchanges_nothing_needs_no_other(api):
    body = "%0 = stablehlo.replica_id : tensor<ui32>\n%1 = stablehlo.convert %0 : (tensor<ui32>) -> tensor<f32>"
    number = api.compile(
        program([], f"{body}\n%2 = stablehlo.broadcast_in_dim %1, dims = [] : (tensor<f32>) -> T", ["%2"]), TWO_REPLICAS
    )
    assert api.download(*api.execute(number, device=api.devices[1])) == [1] * 4


def test_dynamic_arguments_and_results_have_their_true_sizes(api):
    rows = "tensor<?x2xf32, #stablehlo.bounds<8, ?>>"
    twice = api.compile(
        f"""func.func @main(%x: {rows}) -> ({rows} {{mhlo.layout_mode = "{{0,1}}"}}) {{
            %y = stablehlo.add %x, %x : {rows}
            return %y : {rows}
        }}"""
    )
    for count in (1, 3):
        values = np.arange(2 * count).reshape(count, 2)
        (result,) = api.execute(twice, api.upload(floats(values)))
        assert items(api.Buffer_Dimensions(buffer=result).dims, 2, ctypes.c_int64) == [count, 2]
        assert api.download(result) == (2 * values).ravel().tolist()
    with pytest.raises(errors.InvalidArgument, match="does not fit"):
        api.execute(twice, api.upload(floats(np.zeros((9, 2)))))
