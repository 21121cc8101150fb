"""The operations of `networks.py` on JAX, ONNX Runtime and PyTorch. Weights are constants, as in a served model."""

import os
from collections.abc import Callable
from typing import Any

import backend
import numpy as np

CORES = len(os.sched_getaffinity(0))


class Jax:
    def __init__(self) -> None:
        import jax

        backend.confirm()
        self.jax, self.add, self.relu = jax, jax.numpy.add, jax.nn.relu

    def conv(self, x: Any, w: Any, b: Any, stride: int, pad: int, groups: int) -> Any:
        return b + self.jax.lax.conv_general_dilated(
            x, w.transpose(2, 3, 1, 0), (stride,) * 2, [(pad, pad)] * 2, None, None, ("NHWC", "HWIO", "NHWC"), groups
        )

    def dense(self, x: Any, w: Any, b: Any) -> Any:
        return x @ w + b

    def max_pool(self, x: Any) -> Any:
        lax = self.jax.lax
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])

    def mean_pool(self, x: Any) -> Any:
        return x.mean((1, 2))

    def gelu(self, x: Any) -> Any:
        return self.jax.nn.gelu(x, approximate=False)

    def layer_norm(self, x: Any, _: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) * self.jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    def attention(self, q: Any, k: Any, v: Any, heads: int, size: int) -> Any:
        return self.jax.nn.dot_product_attention(*(t.reshape(1, -1, heads, size) for t in (q, k, v))).reshape(q.shape)

    def build(self, network: Any, x: Any) -> Callable[[], Any]:
        x = self.jax.device_put(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x)
        compiled = self.jax.jit(lambda x: network(self, np.random.default_rng(1), x)).lower(x).compile()
        return lambda: np.asarray(compiled(x))


class Onnx:
    def node(self, op: str, *inputs: Any, **attributes: Any) -> Any:
        from onnx import helper, numpy_helper

        def name(value: Any) -> str:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
            return value if isinstance(value, str) else self.constants[-1].name

        self.nodes.append(helper.make_node(op, [name(i) for i in inputs], [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x: Any, w: Any, b: Any, stride: int, pad: int, groups: int) -> Any:
        return self.node("Conv", x, w, b, strides=[stride] * 2, pads=[pad] * 4, group=groups)

    def dense(self, x: Any, w: Any, b: Any) -> Any:
        return self.add(self.node("MatMul", x, w), b)

    def add(self, a: Any, b: Any) -> Any:
        return self.node("Add", a, b)

    def relu(self, x: Any) -> Any:
        return self.node("Relu", x)

    def gelu(self, x: Any) -> Any:
        return self.node("Gelu", x)

    def max_pool(self, x: Any) -> Any:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean_pool(self, x: Any) -> Any:
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def layer_norm(self, x: Any, width: int) -> Any:
        return self.node("LayerNormalization", x, np.ones(width, np.float32))

    def attention(self, q: Any, k: Any, v: Any, heads: int, size: int) -> Any:
        def split(t: Any, order: Any) -> Any:
            return self.node("Transpose", self.node("Reshape", t, np.int64([1, -1, heads, size])), perm=order)

        scores = self.node("MatMul", split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1]))
        weights = self.node("Softmax", self.node("Mul", scores, np.array(size**-0.5, np.float32)))
        joined = self.node("Transpose", self.node("MatMul", weights, split(v, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.node("Reshape", joined, np.int64([1, -1, heads * size]))

    def build(self, network: Any, x: Any) -> Callable[[], Any]:
        import onnxruntime
        from onnx import TensorProto, helper

        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        result = network(self, np.random.default_rng(1), "x")
        ports = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in (("x", x.shape), (result, None)))
        graph = helper.make_graph(self.nodes, "network", *ports, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return lambda: session.run(None, {"x": x})[0]


class Torch:
    def __init__(self) -> None:
        import torch

        torch.set_num_threads(CORES)
        torch.set_grad_enabled(False)
        self.torch, self.f = torch, torch.nn.functional
        self.add, self.relu, self.gelu = torch.add, torch.relu, self.f.gelu

    def conv(self, x: Any, w: Any, b: Any, stride: int, pad: int, groups: int) -> Any:
        return self.f.conv2d(x, self.torch.tensor(w), self.torch.tensor(b), stride, pad, 1, groups)

    def dense(self, x: Any, w: Any, b: Any) -> Any:
        return self.f.linear(x, self.torch.tensor(w.T.copy()), self.torch.tensor(b))

    def max_pool(self, x: Any) -> Any:
        return self.f.max_pool2d(x, 3, 2, 1)

    def mean_pool(self, x: Any) -> Any:
        return x.mean((2, 3))

    def layer_norm(self, x: Any, width: int) -> Any:
        return self.f.layer_norm(x, (width,))

    def attention(self, q: Any, k: Any, v: Any, heads: int, size: int) -> Any:
        split = (t.reshape(1, -1, heads, size).transpose(1, 2) for t in (q, k, v))
        return self.f.scaled_dot_product_attention(*split).transpose(1, 2).reshape(1, -1, heads * size)

    def build(self, network: Any, x: Any) -> Callable[[], Any]:
        import warnings

        warnings.simplefilter("ignore")
        x = self.torch.tensor(x)
        traced = self.torch.jit.trace(lambda x: network(self, np.random.default_rng(1), x), x, check_trace=False)
        return lambda: traced(x).numpy()
