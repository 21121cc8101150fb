"""Networks for inference, each written once against the few operations that every engine `e` supplies."""

from typing import Any

import numpy as np


def weight(rng: np.random.Generator, *shape: int, fan_in: int = 1) -> np.ndarray:
    return (rng.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float32)


def conv(
    e: Any, rng: np.random.Generator, x: Any, inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1
) -> Any:
    w = weight(rng, outputs, inputs // groups, size, size, fan_in=inputs // groups * size * size)
    return e.conv(x, w, weight(rng, outputs, fan_in=100), stride, size // 2, groups)


def dense(e: Any, rng: np.random.Generator, x: Any, inputs: int, outputs: int) -> Any:
    return e.dense(x, weight(rng, inputs, outputs, fan_in=inputs), weight(rng, outputs, fan_in=100))


def resnet50(e: Any, rng: np.random.Generator, x: Any) -> Any:
    x, width = e.max_pool(e.relu(conv(e, rng, x, 3, 64, 7, 2))), 64
    for inner, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            stride = 1 if block else first_stride
            y = e.relu(conv(e, rng, e.relu(conv(e, rng, x, width, inner)), inner, inner, 3, stride))
            skip = x if block else conv(e, rng, x, width, 4 * inner, 1, stride)
            x, width = e.relu(e.add(conv(e, rng, y, inner, 4 * inner), skip)), 4 * inner
    return dense(e, rng, e.mean_pool(x), width, 1000)


def mobilenet2(e: Any, rng: np.random.Generator, x: Any) -> Any:
    x, width = e.relu(conv(e, rng, x, 3, 32, 3, 2)), 32
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for growth, outputs, blocks, first_stride in stages:
        for block in range(blocks):
            inner = growth * width
            y = e.relu(conv(e, rng, x, width, inner)) if growth > 1 else x
            y = e.relu(conv(e, rng, y, inner, inner, 3, 1 if block else first_stride, inner))
            y = conv(e, rng, y, inner, outputs)
            x, width = e.add(x, y) if block else y, outputs
    return dense(e, rng, e.mean_pool(e.relu(conv(e, rng, x, width, 1280))), 1280, 1000)


def encoder(e: Any, rng: np.random.Generator, x: Any) -> Any:
    """Six layers of width 384, as in the usual small sentence embedder."""
    for _ in range(6):
        q, k, v = (dense(e, rng, x, 384, 384) for _ in range(3))
        x = e.layer_norm(e.add(x, dense(e, rng, e.attention(q, k, v, 12, 32), 384, 384)), 384)
        x = e.layer_norm(e.add(x, dense(e, rng, e.gelu(dense(e, rng, x, 384, 1536)), 1536, 384)), 384)
    return x


NETWORKS = {
    "resnet50": (resnet50, (1, 3, 224, 224)),
    "mobilenet2": (mobilenet2, (1, 3, 224, 224)),
    "encoder-16": (encoder, (1, 16, 384)),
    "encoder-128": (encoder, (1, 128, 384)),
}
