"""The 2D start/end proposal map: scoring its cells, its loss, and decoding it into answers."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tlrr_jax.models.cells import Cells
from tlrr_jax.models.contract import Candidates
from tlrr_jax.spans import iou

Decoding = Literal["expected", "peak"]

_TARGET_SHARPNESS = 10.0
_HIT = 0.5 - 1e-6


def cell_sums(values: Float[Array, "batch clips"], cells: Cells) -> Float[Array, "batch cells"]:
    """The sum of the clips' values inside each cell."""
    sums = jnp.pad(jnp.cumsum(values, axis=1), ((0, 0), (1, 0)))
    return sums[:, cells.last + 1] - sums[:, cells.first]


def map_loss(
    logits: Float[Array, "batch cells"], truth: Float[Array, "batch spans 2"], cells: Cells
) -> Float[Array, " batch"]:
    """Cross-entropy between the map's softmax and a target that rises steeply with IoU."""
    overlap = iou(jnp.asarray(cells.spans), truth[:, :, None]).max(axis=1)
    target = jax.nn.softmax(_TARGET_SHARPNESS * overlap)
    return -(target * jax.nn.log_softmax(logits)).sum(axis=-1)


def decode(logits: Float[Array, "batch cells"], cells: Cells, decoding: Decoding) -> Candidates:
    """Reads the map's softmax as the chance that each cell is the true span.

    "expected" ranks cells by their expected IoU with the truth, "peak" by their own chance.
    """
    spans = jnp.asarray(cells.spans)
    overlaps = iou(spans[:, None], spans)
    chances = jax.nn.softmax(logits)
    return Candidates(
        spans=jnp.broadcast_to(spans, (len(logits), *spans.shape)),
        scores=chances @ overlaps if decoding == "expected" else chances,
        confidence=jnp.minimum(chances @ (overlaps >= _HIT).astype(chances.dtype), 1.0),
    )
