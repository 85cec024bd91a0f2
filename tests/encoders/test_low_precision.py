import jax
import numpy as np
import pytest

from tlrr_jax.encoders import transformer
from tlrr_jax.encoders.int8 import Int8Linear


@pytest.mark.parametrize("inputs", [24, 256])
def test_int8_is_close_to_the_true_product_and_gives_the_bias_for_zeros(inputs):
    random = np.random.default_rng(0)
    weight, bias = random.standard_normal((40, inputs), np.float32), random.standard_normal(40)
    x = random.standard_normal((2, 7, inputs), np.float32) * np.geomspace(1e-3, 1e3, 7)[:, None]
    x[0, 0] = 0
    product = np.asarray(transformer.apply(Int8Linear(weight, bias), x.astype(np.float32))) - bias
    errors = np.linalg.norm(product - x @ weight.T, axis=-1)
    assert (errors <= 0.02 * np.linalg.norm(x @ weight.T, axis=-1) + 1e-6).all()


def test_one_large_channel_does_not_drown_the_others():
    x = np.random.default_rng(0).standard_normal((50, 64), np.float32)
    x[:, 0] = 100
    layer = Int8Linear(np.eye(64, dtype=np.float32), np.zeros(64))
    # Unrotated, a level would be 100 / 127 wide, and the mean error a quarter of that.
    assert abs(np.asarray(transformer.apply(layer, x)) - x)[:, 1:].mean() < 0.07


def test_the_polynomial_is_gelu_even_far_from_zero():
    x = np.r_[-1e5, -100, np.linspace(-8, 8, 4001), 100, 1e5].astype(np.float32)
    expected = jax.nn.gelu(x, approximate=True)
    np.testing.assert_allclose(transformer.polynomial_gelu(x), expected, atol=1e-4, rtol=3e-5)
