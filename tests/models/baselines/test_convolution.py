import jax
import numpy as np
import pytest

from tlrr_jax.models.sequence_layers import convolve


@pytest.mark.parametrize(("time", "taps"), [(64, 5), (3, 15), (70, 15), (65, 33)])
def test_the_spectral_form_equals_xlas_convolution(time, taps):
    random = np.random.default_rng(0)
    inputs, kernel, gradient = map(
        random.standard_normal, [(2, time, 3), (taps, 3, 4), (2, time, 4)]
    )

    def xla(inputs, kernel):
        layout = ("NWC", "WIO", "NWC")
        return jax.lax.conv_general_dilated(inputs, kernel, [1], "SAME", dimension_numbers=layout)

    def with_gradients(function):
        @jax.jit
        def compiled(inputs, kernel, gradient):
            outputs, backward = jax.vjp(function, inputs, kernel)
            return outputs, *backward(gradient)

        return compiled(inputs, kernel, gradient)

    found = with_gradients(lambda inputs, kernel: convolve(inputs, kernel, 1, "float32"))
    for ours, theirs in zip(found, with_gradients(xla), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
