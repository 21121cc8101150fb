"""Layers of served networks: products with their bias, residual and rectifier, depthwise convolutions and pooling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

NHWC = ("NHWC", "HWIO", "NHWC")
ENDINGS = {
    "bias": lambda y, bias, skip: y + bias,
    "relu": lambda y, bias, skip: jax.nn.relu(y),
    "relu6": lambda y, bias, skip: jax.nn.relu6(bias + y),
    "residual": lambda y, bias, skip: jax.nn.relu(skip + (y + bias)),
    "residual first": lambda y, bias, skip: y + skip + bias,
    "another floor": lambda y, bias, skip: jnp.maximum(y + bias, -1.0),
}


def whole_numbers(*shape):
    return np.random.default_rng(len(shape)).integers(-3, 4, shape).astype(np.float32)


def windows(x, size, stride, padding, fill):
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2))[:, ::stride, ::stride]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("image", "kernel", "groups"),
    [((2, 9, 11, 24), (3, 3, 24, 70), 1), ((1, 7, 7, 900), (1, 1, 900, 160), 1), ((1, 8, 8, 32), (3, 3, 8, 64), 4)],
)
def test_a_finished_product_has_the_bits_of_its_steps(ending, image, kernel, groups):
    rng = np.random.default_rng(0)
    shapes = image, kernel, kernel[3:], image[:3] + kernel[3:]
    x, w, bias, skip = (rng.standard_normal(shape, np.float32) for shape in shapes)
    bias[:3], skip[0, 0, 0, 5] = [np.nan, np.inf, -np.inf], np.nan

    def product(x, w):
        if kernel[0] == 1:
            return jnp.matmul(x, w[0, 0])
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, NHWC, groups)

    together = jax.jit(lambda x, w, bias, skip: ENDINGS[ending](product(x, w), bias, skip))(x, w, bias, skip)
    assert_array_equal(together, ENDINGS[ending](product(x, w), jnp.asarray(bias), jnp.asarray(skip)))


@pytest.mark.parametrize("image", [(2, 14, 14, 40), (1, 12, 20, 17), (3, 7, 7, 64), (1, 11, 13, 32), (1, 1, 90, 48)])
@pytest.mark.parametrize(("stride", "padding"), [(1, [(1, 1), (1, 1)]), (2, [(1, 1), (0, 1)]), (1, [(2, 0), (4, 0)])])
def test_windows_over_images_whose_features_come_last(image, stride, padding):
    x, w = whole_numbers(*image), whole_numbers(3, 3, image[3])

    @jax.jit
    def layers(x, w):
        filtered = lax.conv_general_dilated(x, w[:, :, None], (stride,) * 2, padding, None, None, NHWC, image[3])
        pooled = lax.reduce_window(
            x, -np.inf, lax.max, (1, 3, 3, 1), (1, stride, stride, 1), [(0, 0), *padding, (0, 0)]
        )
        return jax.nn.relu(filtered + w[0, 0]), pooled

    filtered, pooled = layers(x, w)
    sums = np.einsum("nhwcij,ijc->nhwc", windows(x, (3, 3), stride, padding, 0), w)
    assert_array_equal(filtered, np.maximum(sums + w[0, 0], 0))
    assert_array_equal(pooled, windows(x, (3, 3), stride, padding, -np.inf).max((4, 5)))


@pytest.mark.parametrize("are_constants", [False, True])
@pytest.mark.parametrize(
    ("image", "wide", "taps", "stride", "padding"),
    [
        ((1, 56, 50, 24), 144, 3, 1, "SAME"),
        ((1, 112, 64, 16), 96, 3, 2, "SAME"),
        ((3, 28, 28, 32), 192, 5, 1, "SAME"),
        ((2, 66, 40, 20), 100, 3, 1, "VALID"),
        ((1, 83, 40, 16), 128, 3, 2, [(2, 0), (1, 1)]),
    ],
)
def test_a_block_that_runs_in_bands_has_the_results_of_its_layers(image, wide, taps, stride, padding, are_constants):
    shapes = (1, 1, image[3], wide), (wide,), (taps, taps, 1, wide), (wide, image[3])
    x, weights = whole_numbers(*image), [whole_numbers(*shape) for shape in shapes]

    def block(x, expand, bias, depthwise, project):
        y = jax.nn.relu6(lax.conv_general_dilated(x, expand, (1, 1), "SAME", None, None, NHWC) + bias)
        y = lax.conv_general_dilated(y, depthwise, (stride, stride), padding, None, None, NHWC, wide) - bias
        y = (y * (y > 0)) @ project
        return y + x if y.shape == x.shape else y

    # An export has its constants in the program.
    found = (
        jax.export.export(jax.jit(lambda x: block(x, *weights)))(x).call(x)
        if are_constants
        else jax.jit(block)(x, *weights)
    )
    assert_array_equal(found, block(jnp.asarray(x), *weights))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_loop_whose_weights_are_packed_once(is_transposed):
    inputs, w = whole_numbers(20, 9, 256), whole_numbers(256, 256)

    def step(state, x):
        return (state @ (w.T if is_transposed else w) + x) % 5

    expected = inputs[0]
    for x in inputs:
        expected = step(expected, x)
    assert_array_equal(jax.jit(lambda xs: lax.scan(lambda s, x: (step(s, x), None), xs[0], xs)[0])(inputs), expected)
