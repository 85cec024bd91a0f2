import jax
import numpy as np
import pytest

from tlrr_jax.models.sequence_layers import convolve


@pytest.mark.parametrize(
    ("time", "taps", "stride"),
    [(7, 1, 1), (1, 3, 1), (8, 3, 2), (7, 3, 2), (64, 5, 1), (3, 15, 1), (70, 15, 1), (65, 33, 1)],
)
def test_equals_xlas_convolution(time, taps, stride):
    random = np.random.default_rng(0)
    inputs, kernel = random.normal(size=(2, time, 3)), random.normal(size=(taps, 3, 4))

    @jax.jit
    def both(inputs, kernel):
        layout = ("NWC", "WIO", "NWC")
        theirs = jax.lax.conv_general_dilated(inputs, kernel, [stride], "SAME", None, None, layout)
        return convolve(inputs, kernel, stride, "float32"), theirs

    np.testing.assert_allclose(*both(inputs, kernel), atol=1e-4)
