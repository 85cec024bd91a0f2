"""Slides a window over a long video, for models that do not scan.

Windows are as long as the training videos and overlap by half, so an event up to half their length
lies whole in one. A change of scene drowns the differences within one, so each scene of about the
right length is a window too, and windows across a cut count for less.
"""

import dataclasses
import itertools
import math

import numpy as np
from jaxtyping import Bool, Float, Int

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.records import Rows
from tlrr_jax.run.stretches import CUT_REACH, jumps

# In multiples of the trained length.
_LONGEST, _SHORTEST_SCENE, _CUT_SPACING = 2.0, 0.4, 0.27
_FEWEST_ROWS = 8
_CUT_JUMP = 2.0  # In median steps between rows.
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
        cuts = np.union1d(cuts, _cuts(unit_length(rows), round(_CUT_SPACING * length)))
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
    """The rows that open a scene, at least `spacing` apart."""
    sizes, step = jumps(rows)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(sizes, spacing), 2 * spacing + 1)
    is_cut = (sizes == around.max(axis=1)) & (sizes > max(_CUT_JUMP * step, 1e-3))
    return CUT_REACH + np.flatnonzero(is_cut)
