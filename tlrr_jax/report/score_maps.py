"""A sentence's scored candidates, as a curve over time and as a map of starts against ends."""

import dataclasses

import numpy as np
from jaxtyping import Float
from PIL import Image

from tlrr_jax.inference.answers import Moment, ScoreMap
from tlrr_jax.records import Span
from tlrr_jax.spans import iou, is_hit

_CURVE_POINTS = 400
_ALIKE_IOU = 0.5
_FINEST_GRID, _OFF_GRID = 256, 32  # Cells along the map's side.
_RAMP = np.array([(238, 242, 248), (170, 196, 245), (36, 87, 197), (14, 32, 84)])


@dataclasses.dataclass(frozen=True)
class Drawing:
    """Scores scaled from `low` to `high` onto 0 to 1. NaN where there is no candidate."""

    values: Float[np.ndarray, "..."]
    low: float
    high: float
    is_confidence: bool = False


def window_of(scored: ScoreMap, moment: Moment) -> int | None:
    """The window with the candidate most like the moment, whose ends may have moved to cuts.

    None if no window has one: `find_all` gives events in stretches that `locate` does not read.
    """
    overlaps = iou(scored.spans, np.array([moment.start, moment.end]))
    is_alike = is_hit(overlaps, _ALIKE_IOU) & np.isfinite(scored.scores)
    if not is_alike.any():
        return None
    misfit = np.where(is_alike, np.abs(scored.scores - moment.score) - overlaps, np.inf)
    return int(misfit.min(axis=1).argmin())


def curve(scored: ScoreMap, stretch: Span, window: int | slice = slice(None)) -> Drawing:
    """At each time in `stretch`, the best score of the candidates that cover it, if any do."""
    cells = _cells(scored.spans[window], scored.scores[window], stretch, _CURVE_POINTS)
    started = np.maximum.accumulate(cells, axis=0)
    return _scaled(np.maximum.accumulate(started[:, ::-1], axis=1)[:, ::-1].diagonal())


def proposal_map(scored: ScoreMap, window: int) -> Drawing:
    """A row for each start and a column for each end, on the model's own grid if it has one."""
    (start, end), real = scored.windows[window], np.isfinite(scored.scores[window])
    spans = scored.spans[window][real]
    starts = np.unique(spans[:, 0])
    on_grid = np.allclose(starts, np.linspace(start, end, len(starts), endpoint=False), atol=2e-3)
    side = len(starts) if on_grid and 1 < len(starts) <= _FINEST_GRID else _OFF_GRID
    # Confidence, if any: a ranking score may sink a span only for resembling a better one.
    values = scored.scores if scored.confidence is None else scored.confidence
    drawing = _scaled(_cells(spans, values[window][real], (start, end), side))
    return dataclasses.replace(drawing, is_confidence=scored.confidence is not None)


def outline(drawing: Drawing) -> str:
    """The area under a curve, as the points of an SVG polygon 100 wide and 100 high."""
    heights = 100 - 90 * np.nan_to_num(drawing.values)
    places = np.linspace(0, 100, len(heights))
    turns = np.diff(heights, prepend=np.nan).astype(bool) | np.diff(heights, append=np.nan).astype(
        bool
    )
    points = (f"{x:.2f},{y:.1f}" for x, y in zip(places[turns], heights[turns], strict=True))
    return " ".join(["-1,105", *points, "101,105"])


def picture(drawing: Drawing) -> Image.Image:
    """A pixel for each cell of a map, clear where there is no candidate."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(np.nan_to_num(drawing.values), stops, ramp) for ramp in _RAMP.T]
    return Image.fromarray(np.dstack([*channels, 255 * ~np.isnan(drawing.values)]).astype(np.uint8))


def _cells(
    spans: Float[np.ndarray, "*candidates 2"],
    scores: Float[np.ndarray, "*candidates"],
    stretch: Span,
    side: int,
) -> Float[np.ndarray, "side side"]:
    """The best score by first and last cell, or -inf."""
    edges = np.rint((spans.reshape(-1, 2) - stretch[0]) / (stretch[1] - stretch[0]) * side)
    first = edges[:, 0].clip(0, side - 1).astype(int)
    last = (edges[:, 1] - 1).clip(first, side - 1).astype(int)
    cells = np.full((side, side), -np.inf)
    np.maximum.at(cells, (first, last), scores.ravel())
    return cells


def _scaled(scores: Float[np.ndarray, "..."]) -> Drawing:
    scores = np.where(np.isfinite(scores), scores, np.nan)
    low, high = float(np.nanmin(scores)), float(np.nanmax(scores))
    values = (scores - low) / (high - low) if high > low else scores * 0 + 1
    return Drawing(values, low, high)
