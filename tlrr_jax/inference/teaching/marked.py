"""What marks settle outright: a confirmed moment always comes back, and a rejected one never."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from tlrr_jax import spans
from tlrr_jax.inference.answers import Mark, Moment, Video
from tlrr_jax.inference.merging import Located
from tlrr_jax.rewording.gist import gist

# An answer is a marked moment again if they share this much of the shorter of the two.
_SAME_SHARE = 0.3
_REVISED_IOU = 0.95  # A later mark of the same span replaces an earlier one.


class Marked:
    """The marks of one sentence, in the videos that are searched."""

    def __init__(self, sentence: str, marks: Sequence[Mark], videos: Collection[str]) -> None:
        self.videos: dict[str, list[Mark]] = {}
        for mark in marks:
            if mark.video.id in videos and gist(mark.sentence) == gist(sentence):
                self.videos.setdefault(mark.video.id, []).append(mark)

    def hidden(self, video: Video) -> Video | None:
        """The video with its marked rows blanked, so that the rest is judged on its own merits.

        None if nothing is left.
        """
        is_marked, rate = np.zeros(len(video.rows), bool), len(video.rows) / video.duration
        for mark in self.videos[video.id]:
            first = min(max(round(mark.start * rate), 0), len(is_marked) - 1)
            is_marked[first : max(round(mark.end * rate), first + 1)] = True
        if is_marked.all():
            return None
        rows = np.array(video.rows, np.float32)
        rows[is_marked] = rows[~is_marked].mean(axis=0)
        return dataclasses.replace(video, rows=rows)

    def unmarked(self, video: str, span: Located) -> Located | None:
        """None if the span is a marked one again. One that only grazes a mark is trimmed to it."""
        start, end = span[:2]
        for mark in self.videos.get(video, ()):
            shared = min(end, mark.end) - max(start, mark.start)
            if shared > _SAME_SHARE * min(end - start, mark.end - mark.start):
                return None
            if shared > 0:
                start, end = (mark.end, end) if mark.start < start else (start, mark.start)
        return span._replace(start=start, end=end)

    def touches(self, video: str, start: float, end: float) -> bool:
        return any(mark.start < end and start < mark.end for mark in self.videos.get(video, ()))

    def confirmed(self, others: Sequence[Moment]) -> list[Moment]:
        """With the user's own times, and a score above all of the `others`."""
        score = math.floor(max((moment.score for moment in others), default=0)) + 1.0
        return [
            Moment(video, mark.start, mark.end, score, 1.0, 1.0, line=mark.line, confirmed=True)
            for video, marks in self.videos.items()
            for mark in sorted(marks, key=lambda mark: mark.start)
            if mark.correct
        ]


def latest(marks: Sequence[Mark]) -> list[Mark]:
    """Where a user has changed their mind about a moment, only the last mark counts."""
    kept = defaultdict[tuple[str, tuple[str, ...]], list[Mark]](list)
    for mark in marks:
        earlier = kept[mark.video.id, gist(mark.sentence)]
        times = np.reshape([(other.start, other.end) for other in earlier], (-1, 2))
        is_same = spans.iou(times, np.array([mark.start, mark.end], float)) >= _REVISED_IOU
        earlier[:] = [*(m for m, same in zip(earlier, is_same, strict=True) if not same), mark]
    return [mark for group in kept.values() for mark in group]
