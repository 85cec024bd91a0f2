"""Spans of time: cells and seconds, IoU, hits and NMS. The only place that knows these rules.

A span is `(start, end)` on an array's last axis. Cell `(a, b)` of an N-clip map covers clips
`a` to `b` inclusive. `iou` and `coverage` take NumPy or JAX arrays; nothing here imports JAX.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# An IoU this close to a threshold is a tie, so that rounding noise decides nothing.
TIE = 1e-9
# NMS needs a wider margin: models give float32 fractions, and cells of a grid often overlap by
# exactly the threshold.
_NMS_TIE = 1e-5
_DECIMALS = 3


def iou[ArrayT: Any](first: ArrayT, second: Any) -> ArrayT:
    """Temporal intersection over union, the Jaccard index of two intervals.

        IoU = max(min(ends) - max(starts), 0) / (max(ends) - min(starts))

    The divisor is the hull of the two spans, which is their union whenever they overlap.

    Args:
        first: spans `(..., 2)`.
        second: spans `(..., 2)` that broadcast against `first`.

    Returns:
        IoUs `(...)`, 0 where both spans are empty. They are a JAX array if either input is.
    """
    xp = (second if isinstance(first, np.ndarray) else first).__array_namespace__()
    overlap = xp.minimum(first[..., 1], second[..., 1]) - xp.maximum(first[..., 0], second[..., 0])
    hull = xp.maximum(first[..., 1], second[..., 1]) - xp.minimum(first[..., 0], second[..., 0])
    return xp.maximum(overlap, 0) / xp.maximum(hull, 1e-30)


def is_hit(
    ious: Float[np.ndarray, "*shape"], threshold: float, *, strict: bool = False
) -> Bool[np.ndarray, "*shape"]:
    """IoU >= threshold, or IoU > threshold if `strict`."""
    return ious > threshold + TIE if strict else ious >= threshold - TIE


def hit_credit[ArrayT: Any](ious: ArrayT) -> ArrayT:
    """What an answer earns, from 0 to 1: the mean of two smoothed hits, at IoU 0.5 and 0.7."""
    tanh = ious.__array_namespace__().tanh
    return 0.5 + (tanh(10 * (ious - 0.5)) + tanh(10 * (ious - 0.7))) / 4


def coverage[ArrayT: Any](spans: ArrayT, clips: int) -> ArrayT:
    """How much of each of `clips` equal clips lies inside each span, from 0 to 1.

    `spans` are fractions of the video, `(..., 2)`. The result is `(..., clips)`.
    """
    xp = spans.__array_namespace__()
    edges = xp.arange(clips)
    inside = xp.minimum(spans[..., 1:] * clips, edges + 1) - xp.maximum(
        spans[..., :1] * clips, edges
    )
    return xp.maximum(inside, 0)


def cell_spans(
    first: Int[np.ndarray, " cells"], last: Int[np.ndarray, " cells"], clips: int
) -> Float[np.ndarray, "cells 2"]:
    """The fractions of the video that cells cover."""
    return np.stack([first, last + 1], axis=-1) / clips


class Cells(NamedTuple):
    """The cells of a map that are candidates, ordered by length and then by start."""

    clips: int
    first: Int[np.ndarray, " cells"]
    last: Int[np.ndarray, " cells"]

    @property
    def spans(self) -> Float[np.ndarray, "cells 2"]:
        """Each cell's start and end, as fractions of the video."""
        return cell_spans(self.first, self.last, self.clips)

    @property
    def mask(self) -> Bool[np.ndarray, "clips clips"]:
        mask = np.zeros((self.clips, self.clips), bool)
        mask[self.first, self.last] = True
        return mask


def length_strides(clips: int, dense_lengths: int = 16) -> dict[int, int]:
    """Each candidate length, in clips, with the stride of its starts: 2D-TAN's sparse rule.

    Lengths up to `dense_lengths` have stride 1, and the stride doubles whenever the length does.
    A length must be a multiple of its stride.
    """
    strides = {
        length: 1 << ((length - 1) // dense_lengths).bit_length() for length in range(1, clips + 1)
    }
    return {length: stride for length, stride in strides.items() if length % stride == 0}


def valid_cells(clips: int, dense_lengths: int = 16) -> Cells:
    """The cells that the sparse rule keeps: 136 for 16 clips, 1,104 for 64 and 2,548 for 128."""
    cells = [
        (start, start + length - 1)
        for length, stride in length_strides(clips, dense_lengths).items()
        for start in range(0, clips - length + 1, stride)
    ]
    return Cells(clips, *np.array(cells).T)


def to_seconds(
    fractions: Float[np.ndarray, "#queries spans 2"], durations: Float[np.ndarray, " queries"]
) -> Float[np.ndarray, "queries spans 2"]:
    """Seconds to the millisecond, with `0 <= start < end <= duration` whatever a model said."""
    limit = durations[:, None].astype(np.float64)
    seconds = np.sort(np.nan_to_num(fractions).astype(np.float64), axis=-1) * limit[..., None]
    seconds = seconds.round(_DECIMALS)
    latest_start = np.maximum(limit - 10.0**-_DECIMALS, 0).round(_DECIMALS)
    start = seconds[..., 0].clip(0, latest_start)
    end = np.maximum(seconds[..., 1], (start + 10.0**-_DECIMALS).round(_DECIMALS))
    return np.stack([start, np.minimum(end, limit)], axis=-1)


def clock(seconds: float) -> str:
    """`m:ss.s`, or `h:mm:ss.s` from an hour on."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def nms(
    spans: Float[np.ndarray, "queries spans 2"],
    scores: Float[np.ndarray, "queries spans"],
    threshold: float,
    keep: int,
) -> Int[np.ndarray, "queries keep"]:
    """Greedy non-maximum suppression, as in object detection (Felzenszwalb et al., 2010).

    Each round keeps the best remaining span and drops those whose IoU with it is over `threshold`.
    Equal scores go to the lower index, and a score of -inf is never kept.

    Returns:
        For each query, the indices of `keep` spans, best first, and -1 once none is left.
    """
    remaining = scores.astype(np.float64)
    queries = np.arange(len(scores))
    kept = np.full((len(scores), keep), -1)
    for rank in range(keep):
        best = remaining.argmax(axis=1)
        kept[:, rank] = np.where(remaining[queries, best] > -np.inf, best, -1)
        if rank + 1 < keep:
            remaining[queries, best] = -np.inf
            overlaps = iou(spans, spans[queries, best][:, None])
            remaining[overlaps > threshold + _NMS_TIE] = -np.inf
    return kept
