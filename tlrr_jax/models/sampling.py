"""From a video's feature rows to a fixed number of equal clips."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.fields import Range
from tlrr_jax.records import Query, Rows
from tlrr_jax.spans import coverage

CLIPS = Range(4, 512)  # What a user may set `model.clips` to.
_FEWEST_CHOSEN, _MOST_CHOSEN = 32, 256  # What `choose_clips` may set it to.
_CLIPS_PER_SHORT_MOMENT = 8
# This many spans are averaged in one product with just their own rows. One product for all would
# take time in proportion to spans times rows.
_SPANS_TOGETHER = 32


def stretch_means(
    rows: Rows, edges: Float[np.ndarray, " edges"]
) -> Float[np.ndarray, "edges-1 width"]:
    """The mean row of each stretch between two edges, which are rising fractions of the video."""
    return span_means(rows, np.stack([edges[:-1], edges[1:]], axis=1))


def span_means(rows: Rows, spans: Float[np.ndarray, "spans 2"]) -> Float[np.ndarray, "spans width"]:
    """The mean row of each span, given in fractions of the video.

    A row counts by the share of it that lies inside. An empty span gets the row it is in.
    """
    count = len(rows)
    starts = np.clip(spans[:, 0] * count, 0, count - 1e-3)
    ends = np.clip(spans[:, 1] * count, starts + 1e-3, count)
    means = np.empty((len(starts), rows.shape[1]), np.float32)
    for first in range(0, len(starts), _SPANS_TOGETHER):
        group = slice(first, first + _SPANS_TOGETHER)
        low, high = math.floor(starts[group].min()), math.ceil(ends[group].max())
        in_rows = np.stack([starts[group], ends[group]], axis=1)
        shares = coverage((in_rows - low) / (high - low), high - low)
        means[group] = (shares / np.diff(in_rows)).astype(np.float32) @ rows[low:high]
    return means


def sample_clips(rows: Rows, clips: int) -> Float[np.ndarray, "clips width"]:
    """The mean unit row of each of `clips` equal parts of the video."""
    return stretch_means(unit_length(rows), np.linspace(0, 1, clips + 1))


def choose_clips(train: Sequence[Query], rows_per_second: float) -> int:
    """Enough clips for a short moment to span several, but no more than a video has rows."""
    durations = np.array([query.duration for query in train], float)
    lengths = np.array([query.spans[0][1] - query.spans[0][0] for query in train])
    short_share = max(float(np.quantile(lengths / durations, 0.25)), 1e-6)
    clips = min(_CLIPS_PER_SHORT_MOMENT / short_share, np.median(durations) * rows_per_second)
    return int(np.clip(round(clips), _FEWEST_CHOSEN, _MOST_CHOSEN))
