"""Which stretch of a long video a model reads, when it is trained and when it answers."""

import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.records import Query, Rows, Span, VideoRows

CUT_REACH = 3  # At a cut, each of this many rows before differs from each of as many after,
CUT_JUMP = 3.0  # by this many median steps between rows.
# A change of scene drowns the differences within one, so a span is mostly read in its own scene,
SCENE_SHARE = 0.75
_LEAST_SCENE_SECONDS = 16.0  # if that is long enough to hold more than one usual event,
_LEAST_IN_SCENE = 0.7  # and holds this share of the span.
_CONTEXT = 3  # A stretch is at least this many times as long as its span.
# In median lengths of the training moments: the longest video read whole, and the usual stretch.
_WHOLE_MOMENTS, _STRETCH_MOMENTS = 24, 8
_FEWEST_ROWS = 32


@dataclasses.dataclass(frozen=True)
class Scale:
    """How much video a model is used to reading at a time, in seconds."""

    whole: float  # A video up to this long is read whole.
    stretch: float  # The least that is read of a longer one.
    longest: float = 1e9  # The most. Only `--window` sets one.


def fit_scale(train: Sequence[Query], rows_per_second: float) -> Scale:
    """Reads videos whole unless their moments would be lost in them."""
    moment = float(np.median([query.spans[0][1] - query.spans[0][0] for query in train]))
    stretch = max(_STRETCH_MOMENTS * moment, _FEWEST_ROWS / rows_per_second)
    whole = max(_WHOLE_MOMENTS * moment, 2 * stretch)
    durations = [query.seconds for query in train]
    if (usual := float(np.median(durations))) <= whole:
        return Scale(min(whole, max(2 * usual, *durations)), usual)
    return Scale(whole, stretch)


def jumps(rows: Rows) -> tuple[Float[np.ndarray, " places"], float]:
    """How far unit rows jump before each row from `CUT_REACH` on, and their median step.

    A flash or a passer-by makes no jump, since the old scene returns.
    """
    lags = range(1, 2 * CUT_REACH)
    distances = {lag: 1 - np.einsum("ij,ij->i", rows[:-lag], rows[lag:]) for lag in lags}
    places = np.arange(CUT_REACH, len(rows) - CUT_REACH + 1)
    sides = itertools.product(range(1, CUT_REACH + 1), range(CUT_REACH))
    across = [distances[back + ahead][places - back] for back, ahead in sides]
    return np.min(across, axis=0), float(np.median(distances[1])) if len(rows) > 1 else 0.0


def find_cuts(rows: Rows) -> Int[np.ndarray, " cuts"]:
    """The unit rows that open a scene, with 0 and their count."""
    sizes, step = jumps(rows)
    return np.r_[0, CUT_REACH + np.flatnonzero(sizes > max(CUT_JUMP * step, 1e-3)), len(rows)]


def stretch_rows(span_rows: int, rate: float, scale: Scale, count: int) -> int:
    """How many rows to read around a span, in a video of `count` rows at `rate` a second."""
    rows = min(max(_CONTEXT * span_rows, scale.stretch * rate), scale.longest * rate, count)
    return max(round(rows), 1)


def scene_around(
    first: int, stop: int, cuts: Int[np.ndarray, " cuts"], rate: float, most_rows: int
) -> tuple[int, int] | None:
    """The scene that holds these rows, if it is of a size to be read alone."""
    after = np.searchsorted(cuts, (first + stop) / 2)
    opens, closes = cuts[after - 1 : after + 1].tolist()
    holds = min(stop, closes) - max(first, opens) > _LEAST_IN_SCENE * (stop - first)
    fits = _LEAST_SCENE_SECONDS * rate <= closes - opens <= most_rows
    return (opens, closes) if holds and fits else None


class Cropped(NamedTuple):
    """Queries as a model is trained on them: in a long video, each has a stretch for its video."""

    queries: tuple[Query, ...]  # With spans on the stretch's clock.
    rows: VideoRows
    stretches: list[Span]  # In seconds of the whole video.


def crop(queries: Sequence[Query], rows: VideoRows, scale: Scale | None) -> Cropped:
    """Draws a stretch around each moment as the scan would, always the same for one query."""
    load = functools.lru_cache(maxsize=2)(rows)
    cuts_of = functools.cache(lambda video: find_cuts(unit_length(load(video))))
    cropped, stretches = list(queries), [(0.0, query.seconds) for query in queries]
    origins: dict[str, tuple[str, slice]] = {}
    for index, query in sorted(enumerate(queries), key=lambda item: item[1].video):
        if scale is None or query.seconds <= scale.whole:
            continue
        cuts = cuts_of(query.video)
        first, stop = _draw_stretch(query, cuts, scale)
        start, end = stretches[index] = (
            first / cuts[-1] * query.seconds,
            stop / cuts[-1] * query.seconds,
        )
        inside = ((max(a, start) - start, min(b, end) - start) for a, b in query.spans)
        spans = tuple(span for span in inside if span[0] < span[1])
        name = f"{query.video}#{first}-{stop}"
        origins[name] = query.video, slice(first, stop)
        cropped[index] = dataclasses.replace(query, video=name, spans=spans, duration=end - start)

    def cropped_rows(video: str) -> Rows:
        return load(origins[video][0])[origins[video][1]] if video in origins else rows(video)

    return Cropped(tuple(cropped), cropped_rows, stretches)


def _draw_stretch(query: Query, cuts: Int[np.ndarray, " cuts"], scale: Scale) -> tuple[int, int]:
    count = int(cuts[-1])
    rate = count / query.seconds
    first = min(math.floor(query.spans[0][0] * rate), count - 1)
    stop = min(max(math.ceil(query.spans[0][1] * rate), first + 1), count)
    size = stretch_rows(stop - first, rate, scale, count)
    in_scene, place = divmod(zlib.crc32(query.id.encode(errors="replace")) / 2**16, 1)
    if in_scene / 2**16 < SCENE_SHARE and (scene := scene_around(first, stop, cuts, rate, size)):
        return scene
    earliest, latest = max(stop - size, 0), min(first, count - size)
    start = earliest + round(place * (latest - earliest))
    return start, start + size
