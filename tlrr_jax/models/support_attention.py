"""Retrieval of the labelled moments whose sentences resemble a query, and attention over them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_TEMPERATURES = (0.03, 0.1, 0.3)
HEADS = len(_TEMPERATURES)
_HIDDEN = -1e4


class Supports(NamedTuple):
    rows: Int[Array, "batch used"]  # Of the bank, closest first.
    similarity: Float[Array, "batch used"]  # 0 for padding.
    weights: Float[Array, "batch heads used"]  # 0 for padding.


def retrieve(
    similarity: Float[Array, "batch supports"],
    allowed: Bool[Array, "batch supports"],
    novel: Bool[Array, " batch"],
    count: int,
) -> Supports:
    """The `count` closest allowed supports; a `novel` query loses the very closest."""
    allowed &= ~(novel[:, None] & (similarity > 0.5))
    closest, rows = jax.lax.top_k(
        jnp.where(allowed, similarity, _HIDDEN), min(count, similarity.shape[1])
    )
    real = closest > _HIDDEN
    weights = jax.nn.softmax(closest[:, None] / jnp.array(_TEMPERATURES)[:, None])
    return Supports(rows, closest * real, weights * real[:, None])
