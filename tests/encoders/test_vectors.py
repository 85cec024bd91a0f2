import numpy as np
import pytest

from tlrr_jax.encoders.vectors import from_float16


@pytest.mark.parametrize("scale", [1.0, 2.0**-30, 2.0**20])
def test_every_finite_float16_is_widened_exactly(scale):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    rounded = values[np.isfinite(values)].reshape(-1, 8)
    rows = from_float16(rounded, scale)
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(rows, rounded.astype(np.float64) * scale)
