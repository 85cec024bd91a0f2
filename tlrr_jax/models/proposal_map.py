"""The 2D start/end proposal map: its cells, its loss, and decoding it into ranked answers.

The softmax of a map's logits is read as the chance that each cell is the true span.
"""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tlrr_jax.models.cells import Cells, valid_cells
from tlrr_jax.models.contract import Candidates
from tlrr_jax.spans import iou

Decoding = Literal["expected", "peak"]

_TARGET_SHARPNESS = 20.0
_GREEDY_ANSWERS = 5


class Hits(NamedTuple):
    """What answering with one cell earns if another is the truth. Both tables are symmetric."""

    credit: Float[Array, "cells cells"]  # The mean of smoothed hits at IoU 0.5 and 0.7.
    half: Float[Array, "cells cells"]  # 1 where the IoU reaches 0.5.


@functools.cache
def map_cells(clips: int) -> Cells:
    """Under 3,000 cells for up to 256 clips, because decoding compares every pair of them."""
    return valid_cells(clips, dense_lengths=16 if clips <= 128 else 8)


def cell_sums(values: Float[Array, "batch clips"], cells: Cells) -> Float[Array, "batch cells"]:
    """The sum of the clips' values inside each cell."""
    return window_sums(values, cells.first, cells.last + 1)


def window_sums(
    values: Float[Array, "batch clips"], starts: np.ndarray, stops: np.ndarray
) -> Float[Array, "batch windows"]:
    """The sums of `values[:, start:stop]`, with nothing outside the video."""
    clips = jnp.arange(values.shape[1])[:, None]
    return values @ ((clips >= starts) & (clips < stops)).astype(values.dtype)


def map_loss(
    logits: Float[Array, "batch cells"], truth: Float[Array, "batch spans 2"], cells: Cells
) -> Float[Array, " batch"]:
    """Cross-entropy against a target that rises steeply with the IoU with the nearest true span."""
    overlap = iou(jnp.asarray(cells.spans), truth[:, :, None]).max(axis=1)
    target = jax.nn.softmax(_TARGET_SHARPNESS * overlap)
    return -(target * jax.nn.log_softmax(logits)).sum(axis=-1)


def hit_tables(cells: Cells) -> Hits:
    # In whole clips, so that an IoU of exactly one half is not lost to rounding.
    spans = jnp.stack([cells.first, cells.last + 1], axis=-1).astype(jnp.float32)
    overlaps = iou(spans[:, None], spans)
    credit = (jax.nn.sigmoid(20 * (overlaps - 0.5)) + jax.nn.sigmoid(20 * (overlaps - 0.7))) / 2
    return Hits(credit, (overlaps >= 0.5).astype(jnp.float32))


def decode(
    logits: Float[Array, "batch cells"], cells: Cells, hits: Hits, decoding: Decoding
) -> Candidates:
    """Every cell as a candidate, ranked by its expected hits or, for "peak", its own chance."""
    chances = jax.nn.softmax(logits)
    return Candidates(
        spans=jnp.broadcast_to(jnp.asarray(cells.spans), (*logits.shape, 2)),
        scores=chances if decoding == "peak" else _expected_gains(chances, hits.credit),
        confidence=jnp.minimum(chances @ hits.half, 1.0),
    )


def _expected_gains(
    chances: Float[Array, "batch cells"], credit: Float[Array, "cells cells"]
) -> Float[Array, "batch cells"]:
    """What each cell adds to the expected credit of the answers ranked above it.

    A later answer counts only for the truths that earlier ones miss, so that it goes to another
    likely place instead of shifting the first a little.
    """

    def answer(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        missed, fixed = state
        gains = jnp.where(fixed >= 0, -1, missed @ credit)
        best = gains.argmax(axis=1)
        fixed = jnp.where(jnp.arange(len(credit)) == best[:, None], gains, fixed)
        return (missed * (1 - credit[best]), fixed), None

    start = (chances, jnp.full_like(chances, -1))
    (missed, fixed), _ = jax.lax.scan(answer, start, length=_GREEDY_ANSWERS)
    return jnp.where(fixed >= 0, fixed, missed @ credit)
