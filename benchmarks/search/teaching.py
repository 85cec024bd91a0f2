"""What do a few examples, and marks on the first answers, add on THUMOS14?"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.search import asking
from benchmarks.search.figures import Figure, Values
from benchmarks.search.occurrences import detections
from benchmarks.search.sets import Bench, Labelled
from tlrr_jax import Example, Mark, spans
from tlrr_jax.evaluation.detection import METRIC, Detection, mean_average_precision
from tlrr_jax.inference.answers import Moment
from tlrr_jax.records import Query

_MARKED = 10
_WORTH_MENDING = 0.1  # The IoU from which a user would drag an answer's ends onto the event.


def examples(bench: Bench) -> Iterator[Figure]:
    """A class's first two videos by name give its examples, and are left out of its search."""
    labelled = bench.thumos
    localizer = asking.zero_shot(labelled.space)
    videos = {video.id: video for video in asking.videos(localizer, labelled)}
    truth, events = list[Query](), {count: list[Detection]() for count in (0, 1, 5)}
    for name, moments in _classes(labelled, bench.every).items():
        givers = sorted({query.video for query in moments})[:2]
        given = [Example(videos[q.video], *q.spans[0]) for q in moments if q.video in givers]
        truth += [query for query in moments if query.video not in givers]
        searched = [video for id_, video in videos.items() if id_ not in givers]
        for count, kept in events.items():
            found = localizer.find_all(searched, name, min_confidence=0, like=given[:count])
            kept += detections([name], [found])
    alone, one, five = (mean_average_precision(truth, kept)[METRIC] for kept in events.values())
    title = "THUMOS14: mAP with the name and one example / five"
    yield Figure(title, len(truth), "11 / 13", Values([one, five]), "name alone", Values([alone]))


def marks(bench: Bench) -> Iterator[Figure]:
    """The true labels stand in for a user. What a mark touches is left out of the score."""
    labelled = bench.thumos
    localizer = asking.zero_shot(labelled.space)
    videos = {video.id: video for video in asking.videos(localizer, labelled)}
    classes = _classes(labelled, bench.every)
    unmarked = localizer.find_all_of(videos.values(), list(classes), min_confidence=0)
    for way, mends in ("right at IoU 0.5, else wrong", False), ("with their ends mended", True):
        made = []
        for (name, moments), events in zip(classes.items(), unmarked, strict=True):
            for event in sorted(events, key=lambda event: -event.score)[:_MARKED]:
                made.append(Mark(videos[event.video], name, *_judged(event, moments, mends)))
        marked = localizer.find_all_of(videos.values(), list(classes), min_confidence=0, marks=made)
        truth = [q for moments in classes.values() for q in moments]
        truth = [q for q in truth if not _is_touched(made, q.video, q.sentence, *q.spans[0])]
        after, before = (
            mean_average_precision(
                truth,
                [d for d in detections(list(classes), events) if not _is_touched(made, *d[:4])],
            )[METRIC]
            for events in (marked, unmarked)
        )
        title = f"THUMOS14: mAP on the rest, first {_MARKED} marked {way}"
        yield Figure(title, len(truth), "+3", Values([after]), "name alone", Values([before]))


def _classes(labelled: Labelled, every: int) -> dict[str, list[Query]]:
    ordered = sorted(labelled.queries, key=lambda query: (query.video, query.spans[0]))
    names = sorted({query.sentence for query in ordered})[::every]
    return {name: [query for query in ordered if query.sentence == name] for name in names}


def _judged(event: Moment, moments: Sequence[Query], mends: bool) -> tuple[float, float, bool]:
    true = np.reshape([q.spans[0] for q in moments if q.video == event.video], (-1, 2))
    overlaps = spans.iou(true, np.array([event.start, event.end]))
    if mends and overlaps.max(initial=0) >= _WORTH_MENDING:
        return *true[overlaps.argmax()].tolist(), True
    return event.start, event.end, bool(overlaps.max(initial=0) >= 0.5)


def _is_touched(made: Sequence[Mark], video: str, name: str, start: float, end: float) -> bool:
    return any(
        mark.sentence == name and mark.video.id == video and mark.start < end and start < mark.end
        for mark in made
    )
