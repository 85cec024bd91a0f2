"""Splits a long video into windows as long as the videos that a model was trained on.

Windows overlap by half, so an event up to half their length lies whole in one. Models compare
a clip with the rest of its window, and a change of scene drowns those differences. So each scene
of about the right length is a window too, and windows across a cut count for less.
"""

import dataclasses
import itertools
import math

import numpy as np
from jaxtyping import Bool, Float, Int

from tlrr_jax.records import Rows

# In multiples of the trained length.
_LONGEST, _SHORTEST_SCENE, _CUT_SPACING = 2.0, 0.4, 0.27
_FEWEST_ROWS = 8
# At a cut, each of this many rows before differs from each after by `_CUT_JUMP` median steps.
_CUT_REACH, _CUT_JUMP = 3, 2.0
# What remains of a score in a window across a cut, and of a span that a window's edge may have cut.
_ACROSS_CUT, _AT_EDGE = 0.7, 0.7


@dataclasses.dataclass(frozen=True)
class Windows:
    rows: Int[np.ndarray, "windows 2"]  # The first row, and the one after the last.
    seconds: Float[np.ndarray, "windows 2"]
    across_cut: Bool[np.ndarray, " windows"]
    open_edges: Bool[np.ndarray, "windows 2"]  # The scene goes on beyond the start, the end.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def durations(self) -> Float[np.ndarray, " windows"]:
        return self.seconds[:, 1] - self.seconds[:, 0]

    def trust(
        self, fractions: Float[np.ndarray, "windows candidates 2"]
    ) -> Float[np.ndarray, "windows candidates"]:
        """1 for a span that its window shows as a whole video would, and less for others."""
        at_edge = (fractions[..., 0] < 1e-3) & self.open_edges[:, :1]
        at_edge |= (fractions[..., 1] > 1 - 1e-3) & self.open_edges[:, 1:]
        return np.where(at_edge, _AT_EDGE, 1) * np.where(self.across_cut, _ACROSS_CUT, 1)[:, None]


def plan(rows: Rows, duration: float, trained_seconds: float) -> Windows:
    """Takes time and memory linear in the video's length."""
    count = len(rows)
    length = max(round(min(trained_seconds / duration, 1) * count), _FEWEST_ROWS)
    cuts, pairs = np.array([0, count]), {(0, count)}
    if count > _LONGEST * length:
        cuts = np.union1d(cuts, _cuts(rows, round(_CUT_SPACING * length)))
        starts = np.linspace(0, count - length, math.ceil(2 * (count - length) / length) + 1)
        pairs = {(start, start + length) for start in starts.round().astype(int).tolist()}
        pairs |= {
            (start, end)
            for start, end in itertools.pairwise(cuts.tolist())
            if _SHORTEST_SCENE * length <= end - start <= _LONGEST * length
        }
    bounds = np.array(sorted(pairs))
    next_cut = cuts[np.searchsorted(cuts, bounds[:, 0], side="right")]
    return Windows(
        bounds, bounds / count * duration, next_cut < bounds[:, 1], ~np.isin(bounds, cuts)
    )


def _cuts(rows: Rows, spacing: int) -> Int[np.ndarray, " cuts"]:
    """The rows that open a scene. A flash or a passer-by does not: the old scene returns."""
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-12)

    def distances(lag: int) -> np.ndarray:
        return 1 - np.einsum("ij,ij->i", rows[:-lag], rows[lag:]) / (lengths[:-lag] * lengths[lag:])

    by_lag = {lag: distances(lag) for lag in range(1, 2 * _CUT_REACH)}
    places = np.arange(_CUT_REACH, len(rows) - _CUT_REACH + 1)
    sides = itertools.product(range(1, _CUT_REACH + 1), range(_CUT_REACH))
    jumps = np.min([by_lag[back + ahead][places - back] for back, ahead in sides], axis=0)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(jumps, spacing), 2 * spacing + 1)
    threshold = max(_CUT_JUMP * np.median(by_lag[1]), 1e-3)
    return places[(jumps == around.max(axis=1)) & (jumps > threshold)]
