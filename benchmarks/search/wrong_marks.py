"""What do answers marked wrong add to a run trained on those marked right?"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.search import asking
from benchmarks.search.figures import Figure, Values, percent
from benchmarks.search.occurrences import detections
from benchmarks.search.sets import Bench, Labelled
from benchmarks.search.trained import train_on
from tlrr_jax import Localizer, spans
from tlrr_jax.evaluation.detection import METRIC, mean_average_precision
from tlrr_jax.inference.answers import Moment
from tlrr_jax.records import Query, Span

_SCORED = 10  # Answers of each class.


def thumos(bench: Bench) -> Iterator[Figure]:
    marked, tested = bench.thumos.only(list(bench.thumos.durations)[:: bench.every]).halves()
    names = sorted({query.sentence for query in marked.queries})
    for top in 3, 10:
        marks = _marks(marked, names, top)
        right = [query for query in marks if query.correct]
        both, right_only = (
            train_on(bench, dataclasses.replace(marked, queries=queries), f"thumos-{top}-{kind}")
            for kind, queries in (("both", marks), ("right", right))
        )
        misses = [q for q in marks if not _nearest(marked, q.sentence, q.video, q.spans[0])[0]]
        yield Figure(
            f"THUMOS14, {len(right)} right and {len(marks) - len(right)} wrong marks on half A: "
            f"rejected answers that touch no event, and are among the first {top} again",
            len(misses),
            "< baseline",
            _returning(both, marked, misses, top),
            "right marks alone",
            _returning(right_only, marked, misses, top),
        )
        yield Figure(
            f"Those runs: first {_SCORED} answers that touch the event, locate / find_all / mAP",
            _SCORED * len(names),
            "> baseline",
            _scores(both, tested, names),
            "right marks alone",
            _scores(right_only, tested, names),
        )


def _marks(labelled: Labelled, names: Sequence[str], top: int) -> list[Query]:
    """A user who rejects each miss at IoU 0.5, and confirms any true moment that it touches."""
    localizer, marks = asking.zero_shot(labelled.space), []
    answers = localizer.locate_all(asking.videos(localizer, labelled), names, top)
    for name, moments in zip(names, answers, strict=True):
        for moment in moments:
            span, seconds = (moment.start, moment.end), labelled.durations[moment.video]
            overlap, nearest = _nearest(labelled, name, moment.video, span)
            if nearest:
                marks.append(dataclasses.replace(nearest, spans=nearest.spans[:1]))
            if overlap < 0.5:
                marks.append(Query("", moment.video, name, (span,), seconds, correct=False))
    return list(dict.fromkeys(marks))


def _nearest(labelled: Labelled, name: str, video: str, span: Span) -> tuple[float, Query | None]:
    """The true moment of this class that an answer overlaps most, and by what IoU."""
    true = [q for q in labelled.queries if (q.video, q.sentence) == (video, name)]
    truth = np.reshape([query.spans[0] for query in true], (-1, 2))
    overlaps = spans.iou(truth, np.array(span))
    return (overlaps.max(), true[overlaps.argmax()]) if overlaps.any() else (0, None)


def _returning(
    localizer: Localizer, labelled: Labelled, misses: Sequence[Query], top: int
) -> Values:
    names = sorted({query.sentence for query in misses})
    answers = localizer.locate_all(asking.videos(localizer, labelled), names, top)
    back = [
        any(
            moment.video == query.video and asking.hits([query], [(moment.start, moment.end)])[0]
            for moment in answers[names.index(query.sentence)]
        )
        for query in misses
    ]
    return Values([percent(np.array(back))])


def _scores(localizer: Localizer, labelled: Labelled, names: Sequence[str]) -> Values:
    def touching(answers: Sequence[Sequence[Moment]]) -> float:
        touches = [
            _nearest(labelled, name, moment.video, (moment.start, moment.end))[0] > 0
            for name, moments in zip(names, answers, strict=True)
            for moment in sorted(moments, key=lambda moment: -moment.score)[:_SCORED]
        ]
        return percent(np.array(touches))

    videos = asking.videos(localizer, labelled)
    events = localizer.find_all_of(videos, names, min_confidence=0)
    located = localizer.locate_all(videos, names, _SCORED)
    precision = mean_average_precision(labelled.queries, detections(names, events))[METRIC]
    return Values(half_b=[touching(located), touching(events), precision])
