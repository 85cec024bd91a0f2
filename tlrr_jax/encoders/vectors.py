"""Scaling NumPy vectors to unit length. Under `jax.jit`, use `models.layers.l2_normalize`."""

import numpy as np
from jaxtyping import Float


def unit_length(
    vectors: Float[np.ndarray, "*batch width"], floor: float = 1e-12
) -> Float[np.ndarray, "*batch width"]:
    """`v / max(|v|, floor)` along the last axis, so that a zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), floor)
