"""Calls the C API one function at a time, through pypjrt's tables of structs, which are independent of ours."""

import ctypes

import numpy as np
import pjrt_rust_cpu
import pypjrt

S32, F32 = 4, 11
DURING_CALL, UNTIL_TRANSFER, IMMUTABLE_ZERO_COPY, MUTABLE_ZERO_COPY = range(4)
ONE_DEVICE = bytes.fromhex("1a0420012801")
PLUGIN = pypjrt.Plugin(pjrt_rust_cpu.library_path())


def floats(values, offset=0):
    """The values, starting this many bytes after a multiple of 64."""
    values = np.asarray(values, np.float32)
    storage = np.zeros(values.nbytes + 128, np.uint8)
    array = storage[-storage.ctypes.data % 64 + offset :][: values.nbytes].view(np.float32).reshape(values.shape)
    array[...] = values
    return array


def items(address, count, kind=ctypes.c_void_p):
    return list((kind * count).from_address(address)) if count else []


def program(parameters, body, results):
    """A function whose arguments are %a0, %a1 and so on, in which T stands for a vector of four floats."""
    arguments = ", ".join(f"%a{i}: {parameter}" for i, parameter in enumerate(parameters))
    types = ", ".join("T" for _ in results)
    text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {', '.join(results)} : {types}\n}}"
    return text.replace("T", "tensor<4xf32>")


def donated_to(result):
    return f"T {{tf.aliasing_output = {result} : i32}}"


ADD = program(["T", "T"], "%0 = stablehlo.add %a0, %a1 : T", ["%0"])


class Api:
    """A client. `api.Buffer_Delete(buffer=b)` calls `PJRT_Buffer_Delete` and returns its struct of arguments."""

    def __init__(self, **options):
        self.kept = []
        values = [self.struct("NamedValue", name=name.encode(), name_size=len(name), type=1) for name in options]
        for value, number in zip(values, options.values(), strict=True):
            ctypes.c_int64.from_buffer(value, type(value).value_size.offset - 8).value = number
        array = (PLUGIN.abi.PJRT_NamedValue * len(values))(*values)
        self.client = self.Client_Create(create_options=array, num_options=len(values)).client
        found = self.Client_AddressableDevices(client=self.client)
        self.devices = items(found.addressable_devices, found.num_addressable_devices)

    def address(self, value):
        """Numbers stay as they are. All else is kept alive and gives its address, a list as one of 64-bit words."""
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, bytes):
            value = ctypes.create_string_buffer(value)
        elif isinstance(value, list | tuple):
            value = np.array([self.address(item) or 0 for item in value], np.int64)
        self.kept.append(value)
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        return ctypes.cast(value, ctypes.c_void_p).value if callable(value) else ctypes.addressof(value)

    def struct(self, name, /, **fields):
        return PLUGIN.args(f"PJRT_{name}", **{field: self.address(value) for field, value in fields.items()})

    def __getattr__(self, name):
        def call(**fields):
            args = self.struct(f"{name}_Args", **fields)
            PLUGIN.call(f"PJRT_{name}", args, reentrant=True)
            return args

        return call

    def upload_args(self, array, semantics=DURING_CALL, device=0, **overrides):
        fields = {"client": self.client, "data": array, "type": F32, "host_buffer_semantics": semantics}
        fields.update(dims=array.shape, num_dims=array.ndim, byte_strides=array.strides, num_byte_strides=array.ndim)
        return self.Client_BufferFromHostBuffer(**{**fields, "device": self.devices[device], **overrides})

    def upload(self, array, *args, **overrides):
        return self.upload_args(array, *args, **overrides).buffer

    def download(self, buffer, **fields):
        values = np.empty(self.Buffer_ToHostBuffer(src=buffer).dst_size // 4, np.float32)
        self.Event_Await(event=self.Buffer_ToHostBuffer(src=buffer, dst=values, dst_size=values.nbytes, **fields).event)
        return values.tolist()

    def pointer(self, buffer):
        return self.Buffer_UnsafePointer(buffer=buffer).buffer_pointer

    def is_deleted(self, buffer):
        return self.Buffer_IsDeleted(buffer=buffer).is_deleted

    def compile(self, text, options=ONE_DEVICE, format=b"mlir"):
        code = self.struct("Program", code=text.encode(), code_size=len(text), format=format, format_size=len(format))
        fields = {"compile_options": options, "compile_options_size": len(options)}
        return self.Client_Compile(client=self.client, program=code, **fields).executable

    def execute(self, executable, *arguments, device=None, **options):
        inner = self.LoadedExecutable_GetExecutable(loaded_executable=executable).executable
        outputs = np.zeros(self.Executable_NumOutputs(executable=inner).num_outputs, np.int64)
        self.Executable_Destroy(executable=inner)
        self.LoadedExecutable_Execute(
            executable=executable,
            options=self.struct("ExecuteOptions", **options),
            argument_lists=[arguments or None],
            num_devices=1,
            num_args=len(arguments),
            output_lists=[outputs],
            execute_device=device,
        )
        return outputs.tolist()
