"""Encodes only some of the frames at one a second, and fills in the rows of the others.

Thumbnails decide. A frame that is just the same repeats the row before it. Any other is left out if
it looks like a neighbour and both neighbours are encoded. So a cut stays where it was, and a shot
of one second is not lost.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, UInt8

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.records import Rows

FORMAT = 1  # Raise it when the same frames start to be thinned in another way.

_THUMBNAIL_SIDE = 16
_ALIKE = 16.0  # The mean difference between two thumbnails, in levels of 255.

Thumbnail = Float[np.ndarray, "..."]


def thumbnail(pixels: UInt8[np.ndarray, "side side 3"]) -> Thumbnail:
    """The mean colours of a grid of cells. They are not rounded, so that any change shows."""
    cell = max(len(pixels) // _THUMBNAIL_SIDE, 1)
    edges = np.arange(0, len(pixels), cell)
    strips = np.add.reduceat(pixels, edges, axis=0, dtype=np.float32)
    return np.add.reduceat(strips, edges, axis=1) / cell**2


def thinned[Frame](
    frames: Iterable[Frame], shrink: Callable[[Frame], Thumbnail], places: list[float]
) -> Iterator[Frame]:
    """The frames to encode. Every frame adds to `places` where it lies among those.

    A place of 2 is the third frame given, and 2.25 is a quarter of the way on to the fourth.
    """
    given, last = 0, np.empty(0)  # How many were given, and the last one's thumbnail.
    undecided: tuple[Frame, Thumbnail] | None = None
    for frame in frames:
        current, is_needed = shrink(frame), not given
        if undecided:
            (between, middle), undecided = undecided, None
            before, after = (float(abs(middle - side).mean()) for side in (last, current))
            if is_needed := min(before, after) <= _ALIKE:
                places.append(given - 1 + before / (before + after))
            else:
                places.append(given)
                given, last = given + 1, middle
                yield between
        if is_needed:
            places.append(given)
            given, last = given + 1, current
            yield frame
        # Even a camera's noise is a change: a search measures matches against the rows' flicker.
        elif np.array_equal(current, last):
            places.append(given - 1)
        else:
            undecided = frame, current
    if undecided:
        places.append(given)
        yield undecided[0]


def filled(encoded: Rows, places: Sequence[float]) -> Rows:
    """A unit row for each place, in the type of `encoded`."""
    shares, before = np.modf(places)
    rows, between = encoded[before.astype(int)], np.flatnonzero(shares)
    share = shares[between, None].astype(np.float32)
    rows[between] = unit_length((1 - share) * rows[between] + share * rows[between + 1])
    return rows
