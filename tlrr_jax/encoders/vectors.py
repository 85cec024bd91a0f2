"""Scaling and rounding NumPy vectors. Under `jax.jit`, use `models.layers.l2_normalize`."""

import math

import numpy as np
from jaxtyping import Float

from tlrr_jax.records import Rows

# Every float16 by its bits. Looking them up takes under half the time of NumPy's own conversion.
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def unit_length(
    vectors: Float[np.ndarray, "*batch width"], floor: float = 1e-12
) -> Float[np.ndarray, "*batch width"]:
    """`v / max(|v|, floor)` along the last axis, so that a zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), floor)


def to_float16(rows: Rows) -> tuple[Rows, float]:
    """The rows in float16, and the power of two that they were divided by to fit its range."""
    peak = float(max(rows.max(), -rows.min()))
    if peak == 0 or 2**-8 <= peak <= float(np.finfo(np.float16).max):
        return np.ascontiguousarray(rows, np.float16), 1.0
    scale = 2.0 ** max(math.floor(math.log2(peak)), -126)
    return np.ascontiguousarray(rows / scale, np.float16), scale


def from_float16(rounded: Rows, scale: float) -> Rows:
    """The float32 rows that `to_float16`'s results stand for."""
    rows = _WIDENED.take(rounded.view(np.uint16), mode="wrap")  # This mode checks no bounds.
    return rows if scale == 1 else rows * np.float32(scale)
