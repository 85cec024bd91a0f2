"""The 2D start/end proposal map: sums over its cells, its loss, and its ranked answers.

A video is cut into equal clips, and cell `(first, last)` is the span from one clip to another,
both included. The softmax of a map's logits is read as the chance that each cell is the true span.
"""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tlrr_jax.models.contract import Candidates
from tlrr_jax.spans import Cells, hit_credit, iou, valid_cells

Decoding = Literal["expected", "peak"]

_TARGET_SHARPNESS = 20.0
_GREEDY_ANSWERS = 5


class HitTables(NamedTuple):
    """What answering with one cell earns if another is the truth. Both tables are symmetric."""

    credit: Float[Array, "cells cells"]  # The mean of two smoothed hits, at IoU 0.5 and 0.7.
    is_hit: Float[Array, "cells cells"]  # 1 where the IoU reaches 0.5, else 0.


@functools.cache
def map_cells(clips: int) -> Cells:
    """Cells for `decode`, which compares every pair of them: under 3,000 for up to 256 clips."""
    return valid_cells(clips, dense_lengths=16 if clips <= 128 else 8)


def cell_sums(values: Float[Array, "batch clips"], cells: Cells) -> Float[Array, "batch cells"]:
    """The sum of the clips' values inside each cell."""
    return window_sums(values, cells.first, cells.last + 1)


def window_sums(
    values: Float[Array, "batch clips"],
    starts: Int[np.ndarray, " windows"],
    stops: Int[np.ndarray, " windows"],
) -> Float[Array, "batch windows"]:
    """The sums of `values[:, start:stop]`. A window may leave the video, where values are 0."""
    clips = jnp.arange(values.shape[1])[:, None]
    return values @ ((clips >= starts) & (clips < stops)).astype(values.dtype)


def map_loss(
    logits: Float[Array, "batch cells"], truth: Float[Array, "batch spans 2"], cells: Cells
) -> Float[Array, " batch"]:
    """Softmax cross-entropy over cells, against a soft target that rises steeply with IoU.

        target = softmax_c(20 * max_s IoU(cell c, true span s))
        loss   = -sum_c target[c] * log softmax(logits)[c]

    2D-TAN (Zhang et al., AAAI 2020) also turns IoU into targets, but scores each cell with a
    sigmoid of its own. One softmax makes the map a distribution, which `decode` needs.

    Args:
        logits: one for each cell.
        truth: each query's true spans, as fractions of the video. A repeated span changes nothing.
        cells: the map's cells.

    Returns:
        The loss of each query.
    """
    overlap = iou(jnp.asarray(cells.spans), truth[:, :, None]).max(axis=1)
    target = jax.nn.softmax(_TARGET_SHARPNESS * overlap)
    return -(target * jax.nn.log_softmax(logits)).sum(axis=-1)


def hit_tables(cells: Cells) -> HitTables:
    # Spans are in whole clips here, so that an IoU of exactly one half is not lost to rounding.
    spans = jnp.stack([cells.first, cells.last + 1], axis=-1).astype(jnp.float32)
    overlaps = iou(spans[:, None], spans)
    return HitTables(hit_credit(overlaps), (overlaps >= 0.5).astype(jnp.float32))


def decode(
    logits: Float[Array, "batch cells"], cells: Cells, hits: HitTables, decoding: Decoding
) -> Candidates:
    """Makes every cell a candidate, scored by its expected hits or, for "peak", its own chance.

    A candidate's confidence is the summed chance of the cells that it overlaps by IoU 0.5 or more.
    """
    chances = jax.nn.softmax(logits)
    return Candidates(
        spans=jnp.broadcast_to(jnp.asarray(cells.spans), (*logits.shape, 2)),
        scores=chances if decoding == "peak" else _expected_gains(chances, hits.credit),
        confidence=jnp.minimum(chances @ hits.is_hit, 1.0),
        chances=chances,
    )


def rescore(
    logits: Float[Array, "batch cells"], cells: Cells, hits: HitTables, sharpness: float
) -> Float[Array, "batch cells"]:
    """Expected hits for a model that scores each cell with a sigmoid of its own.

    A softmax takes it that the event is there. The map's peak scales the result, so that the
    windows of a long video still compare.
    """
    gains = decode(sharpness * logits, cells, hits, "expected").scores
    return gains * jax.nn.sigmoid(logits.max(axis=1, keepdims=True))


def _expected_gains(
    chances: Float[Array, "batch cells"], credit: Float[Array, "cells cells"]
) -> Float[Array, "batch cells"]:
    """What each cell adds to the expected credit of the answers ranked above it.

    With `missed = chances` at first, each of five greedy rounds picks an answer `a`:

        gain[c]    = sum_t missed[t] * credit[t, c]
        a          = argmax_c gain[c], among the cells not yet picked
        missed[t] *= 1 - credit[t, a]

    The first answer is the minimum Bayes risk decision. A later one counts only for the truths
    that earlier ones miss, so it goes to another likely place instead of shifting the first a
    little. This is IA-Select (Agrawal et al., "Diversifying search results", WSDM 2009).

    Returns:
        For a picked cell, its gain in its round; for any other, its gain after the last round.
    """

    def pick(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        missed, picked_gains = state  # The gain is -1 until a cell is picked.
        gains = jnp.where(picked_gains >= 0, -1, missed @ credit)
        best = gains.argmax(axis=1)
        picked_gains = jnp.where(jnp.arange(len(credit)) == best[:, None], gains, picked_gains)
        return (missed * (1 - credit[best]), picked_gains), None

    start = (chances, jnp.full_like(chances, -1))
    (missed, picked_gains), _ = jax.lax.scan(pick, start, length=_GREEDY_ANSWERS)
    return jnp.where(picked_gains >= 0, picked_gains, missed @ credit)
