import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tlrr_jax.models import layers


def test_a_bfloat16_linear_layer_rounds_only_its_factors():
    layer = layers.linear(64, 3, dtype="bfloat16", rngs=nnx.Rngs(0))
    inputs = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    rounded = [np.array(x.astype(jnp.bfloat16), float) for x in (inputs, layer.kernel[...])]
    expected = rounded[0] @ rounded[1] + np.array(layer.bias[...])
    np.testing.assert_allclose(layer(inputs), expected, atol=1e-6)
    assert 0.1 < np.abs(layer.kernel[...]).max() <= 1 / 8


def test_dropout_keeps_the_mean_and_can_drop_whole_channels():
    dropped = np.asarray(layers.dropout(np.ones((3, 4000)), 0.2, jax.random.key(0), (1, 4000)))
    assert (dropped == dropped[0]).all() and set(dropped[0]) == {0, 1.25}
    assert abs(dropped.mean() - 1) < 0.03
