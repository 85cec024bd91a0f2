"""From a video's feature rows to a fixed number of equal clips."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax.fields import Range
from tlrr_jax.records import Query, Rows
from tlrr_jax.spans import coverage

CLIPS = Range(4, 512)  # What a user may set.
_FEWEST_CHOSEN, _MOST_CHOSEN = 32, 256
_CLIPS_PER_SHORT_MOMENT = 8
_STRETCHES_TOGETHER = 32  # In one product with their rows, so that time stays linear in both.


def unit_rows(rows: Rows) -> Rows:
    """Rows of length one, in float32; a row of zeros stays so."""
    rows = np.asarray(rows, np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)


def stretch_means(rows: Rows, edges: Float[np.ndarray, " edges"]) -> Rows:
    """The mean row between each two edges, given as rising fractions of the video.

    A row counts by the share of it that lies inside. An empty stretch gets the row it is in.
    """
    count = len(rows)
    starts = np.clip(edges[:-1] * count, 0, count - 1e-3)
    ends = np.clip(edges[1:] * count, starts + 1e-3, count)
    means = np.empty((len(starts), rows.shape[1]), np.float32)
    for first in range(0, len(starts), _STRETCHES_TOGETHER):
        own = slice(first, first + _STRETCHES_TOGETHER)
        low, high = math.floor(starts[first]), math.ceil(ends[own].max())
        stretches = np.stack([starts[own], ends[own]], axis=1)
        shares = coverage((stretches - low) / (high - low), high - low)
        means[own] = (shares / np.diff(stretches)).astype(np.float32) @ rows[low:high]
    return means


def sample_clips(rows: Rows, clips: int) -> Rows:
    """The mean unit row of each of `clips` equal parts of the video."""
    return stretch_means(unit_rows(rows), np.linspace(0, 1, clips + 1))


def choose_clips(train: Sequence[Query], rows_per_second: float) -> int:
    """A grid on which short moments span several clips, but no finer than the features."""
    durations = np.array([query.duration for query in train], float)
    lengths = np.array([query.spans[0][1] - query.spans[0][0] for query in train])
    short_share = max(float(np.quantile(lengths / durations, 0.25)), 1e-6)
    clips = min(_CLIPS_PER_SHORT_MOMENT / short_share, np.median(durations) * rows_per_second)
    return int(np.clip(round(clips), _FEWEST_CHOSEN, _MOST_CHOSEN))
