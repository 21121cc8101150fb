"""Quantized products, against exact sums of integers."""

import itertools

import jax
import numpy as np
import pytest
from programs import run

STORAGE = {"i8": (np.int8, "i8"), "u8": (np.uint8, "ui8"), "i16": (np.int16, "i16")}
rng = np.random.default_rng(0)


def tensor(dims, element):
    return f"tensor<{''.join(f'{size}x' for size in dims)}{element}>"


class Quantized:
    """Random stored values. Scales are powers of two, so that a reference in `f64` is exact."""

    def __init__(self, dims, storage, has_zero_points, axis=None):
        dtype, self.stored_type = STORAGE[storage]
        low, high, count = np.iinfo(dtype).min, np.iinfo(dtype).max, 1 if axis is None else dims[axis]
        self.stored = rng.integers(low, high, dims, dtype, endpoint=True)
        scales = 2.0 ** rng.integers(-3, 1, count)
        zeros = rng.integers(low, high, count) if has_zero_points else np.zeros(count, int)
        pairs = ", ".join(f"{scale}:{zero}" for scale, zero in zip(scales, zeros, strict=True))
        self.type = tensor(
            dims, f"!quant.uniform<{storage}:f32{f', {pairs}' if axis is None else f':{axis}, {{{pairs}}}'}>"
        )
        along = [-1 if own == axis else 1 for own in range(len(dims))]
        self.real = (self.stored - zeros.reshape(along)) * scales.reshape(along)


def product(lhs, rhs, operation, dims, step):
    """The stored values of a product whose result has 32 bits and steps of this size."""
    a, b = (tensor(own.stored.shape, own.stored_type) for own in (lhs, rhs))
    result, stored = tensor(dims, f"!quant.uniform<i32:f32, {step:.10e}:5>"), tensor(dims, "i32")
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {stored} {{
        %x = stablehlo.bitcast_convert %a : ({a}) -> {lhs.type}
        %y = stablehlo.bitcast_convert %b : ({b}) -> {rhs.type}
        %z = {operation} : ({lhs.type}, {rhs.type}) -> {result}
        %r = stablehlo.bitcast_convert %z : ({result}) -> {stored}
        return %r : {stored}
    }}"""
    return run(text, lhs.stored, rhs.stored)[0]


def assert_nearest(stored, real, step):
    # Sums are exact, and then rescaled in `f32`.
    np.testing.assert_allclose(stored - 5, real / step, rtol=2**-22, atol=0.5)


@pytest.mark.parametrize(
    ("storage", "left_zeros", "axis"), list(itertools.product(STORAGE, [False, True], [None, 0, 2]))
)
def test_dot(storage, left_zeros, axis):
    lhs, rhs = Quantized((5, 3, 37), storage, left_zeros), Quantized((19, 37, 3), storage, False, axis)
    operation = "stablehlo.dot_general %x, %y, batching_dims = [1] x [2], contracting_dims = [2] x [1]"
    step = 4096.0 if storage == "i16" else 2.0**-6
    assert_nearest(product(lhs, rhs, operation, (3, 5, 19), step), np.einsum("mbk,nkb->bmn", lhs.real, rhs.real), step)


@pytest.mark.parametrize(
    ("storage", "left_zeros", "right_zeros"), list(itertools.product(STORAGE, [False, True], [False, True]))
)
@pytest.mark.parametrize(("axis", "groups"), [(None, 1), (3, 2)])
def test_convolution_pads_and_dilates_with_real_zeros(storage, left_zeros, right_zeros, axis, groups):
    lhs, rhs = (
        Quantized((2, 6, 7, 4), storage, left_zeros),
        Quantized((3, 2, 4 // groups, 6), storage, right_zeros, axis),
    )
    window = {"padding": [(2, 1), (-1, 3)], "lhs_dilation": (2, 1), "feature_group_count": groups}
    with jax.enable_x64():
        real = jax.lax.conv_general_dilated(
            lhs.real, rhs.real, (1, 2), dimension_numbers=("NHWC", "HWIO", "NHWC"), **window
        )
    operation = f"""stablehlo.convolution(%x, %y) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {{stride = [1, 2], pad = [[2, 1], [-1, 3]], lhs_dilate = [2, 1]}}
        {{batch_group_count = 1 : i64, feature_group_count = {groups} : i64}}"""
    step = 4096.0 if storage == "i16" else 2.0**-6
    assert_nearest(product(lhs, rhs, operation, real.shape, step), np.asarray(real), step)


def test_a_sum_that_passes_32_bits_does_not_wrap():
    lhs, rhs = Quantized((1, 200_000), "i8", False), Quantized((200_000, 1), "i8", False)
    for own in (lhs, rhs):
        own.real, own.stored = (
            own.real.max() / own.stored.max() * np.full(own.real.shape, -128),
            np.full_like(own.stored, -128),
        )
    operation = "stablehlo.dot_general %x, %y, contracting_dims = [1] x [0]"
    assert_nearest(product(lhs, rhs, operation, (1, 1), 64.0), lhs.real @ rhs.real, 64.0)
