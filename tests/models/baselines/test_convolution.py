import jax
import numpy as np
import pytest

from tlrr_jax.models.baselines.convolution import convolve


@pytest.mark.parametrize(
    ("time", "width", "taps", "stride"),
    [
        *[(1, 3, 3, 1), (8, 3, 3, 2)],  # Shifted copies.
        *[(1, 8, 3, 1), (20, 8, 3, 1)],  # Shifted results.
        *[(18, 3, 3, 2), (36, 256, 3, 2)],  # XLA's own.
        *[(36, 256, 3, 1), (40, 256, 3, 2)],  # Toom-Cook.
        *[(3, 3, 15, 1), (70, 3, 15, 1), (65, 3, 33, 1)],  # Spectral.
    ],
)
def test_every_form_equals_xlas_convolution(time, width, taps, stride):
    random = np.random.default_rng(0)
    inputs, kernel, gradient = map(
        random.standard_normal, [(2, time, width), (taps, width, 4), (2, time // stride, 4)]
    )

    def xla(inputs, kernel):
        layout = ("NWC", "WIO", "NWC")
        return jax.lax.conv_general_dilated(
            inputs, kernel, [stride], "SAME", dimension_numbers=layout
        )

    def with_gradients(function):
        @jax.jit
        def compiled(inputs, kernel, gradient):
            outputs, backward = jax.vjp(function, inputs, kernel)
            return outputs, *backward(gradient)

        return compiled(inputs, kernel, gradient)

    found = with_gradients(lambda inputs, kernel: convolve(inputs, kernel, stride, "float32"))
    for ours, theirs in zip(found, with_gradients(xla), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
