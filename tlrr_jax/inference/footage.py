"""A video's rows as the search uses them, and moving a span's ends onto its cuts.

Spans here are in rows: the first, and the one after the last.
"""

import functools

import numpy as np
from jaxtyping import Int

from tlrr_jax.encoders.vectors import from_float16, to_float16, unit_length
from tlrr_jax.inference.windows import Windows
from tlrr_jax.records import Rows, Span
from tlrr_jax.run.stretches import CUT_JUMP, find_cuts

_SNAP_SHARE = 0.15  # An end may move by this share of its span's length.


class Footage:
    def __init__(self, rows: Rows, duration: float) -> None:
        # Training and evaluation read rows that were stored in float16. So must every answer.
        rounded, scale = (rows, 1.0) if rows.dtype == np.float16 else to_float16(rows)
        self.raw_rows: Rows = from_float16(rounded, scale)
        self.duration, self.rate = duration, len(rows) / duration
        self.windows: Windows | None = None  # Planned once, if a model that does not scan reads it.

    def __len__(self) -> int:
        return len(self.raw_rows)

    @functools.cached_property
    def rows(self) -> Rows:
        return unit_length(self.raw_rows)

    @functools.cached_property
    def cuts(self) -> Int[np.ndarray, " cuts"]:
        return find_cuts(self.rows)

    def seconds(self, first: float, stop: float) -> Span:
        """To the millisecond, inside the video, and never empty."""
        start = min(round(first / self.rate, 3), max(round(self.duration - 1e-3, 3), 0))
        return float(start), float(
            min(round(max(stop / self.rate, start + 1e-3), 3), self.duration)
        )

    def onto_cuts(self, start: float, end: float, clip_rows: float, *, is_trained: bool) -> Span:
        """Sharpens the ends of a span that a model gave in clips of `clip_rows` rows.

        A trained model has learned where labels end, so its ends move by one clip at most.
        """
        reach = max(round(max(_SNAP_SHARE * (end - start) * (not is_trained), clip_rows)), 1)
        if clip_rows >= (2 if is_trained else 1):
            first = min(round(start), len(self) - 1)
            return self.snap(first, max(round(end), first + 1), 0, len(self), reach)
        # The model knows best where the picture only drifts. Only a cut overrules it.
        low, high = max(int(start) - reach - 1, 0), min(int(end) + reach + 2, len(self))
        steps = np.square(np.diff(self.rows[low:high], axis=0)).sum(axis=1)
        places, ends = np.arange(low + 1, high), [start, end]
        for side, place in enumerate(ends):
            near = steps * (abs(places - place) <= reach)
            if 0 < place < len(self) and near.any() and near.max() > CUT_JUMP * np.median(steps):
                ends[side] = float(places[near.argmax()])
        return (ends[0], ends[1]) if ends[0] < ends[1] else (start, end)

    def snap(self, first: int, stop: int, low: int, high: int, reach: int = 0) -> tuple[int, int]:
        """Moves each end, within `low` to `high`, to where rows stop being like those inside.

        A cut is the clearest such place, so no threshold has to say what a cut is.
        """
        rows, reach = self.rows, reach or max(round(_SNAP_SHARE * (stop - first)), 1)
        inside = rows[first:stop].mean(axis=0)

        def best_place(end: int, lowest: int, highest: int, outside: Rows, sign: int) -> int:
            apart, places = inside - outside.mean(axis=0), np.arange(lowest, highest + 1)
            # +1 for a row like the inside, -1 for one like the outside. A tie moves nothing.
            likeness = 1 + 2 * (rows[lowest:highest] - inside) @ apart / max(apart @ apart, 1e-6)
            gains = sign * np.r_[0, np.cumsum(likeness)] - 1e-3 * abs(places - end)
            return int(places[gains.argmax()])

        if first > 0:
            before = rows[max(first - 2 * reach, 0) : first]
            first = best_place(
                first, max(first - reach, low), min(first + reach, stop - 1), before, -1
            )
        if stop < len(rows):
            after = rows[stop : stop + 2 * reach]
            stop = best_place(stop, max(stop - reach, first + 1), min(stop + reach, high), after, 1)
        return first, stop
