"""Is the first answer right, in a sentence's own video and in a library?"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.search import asking, plain
from benchmarks.search.figures import Figure, Values, percentages
from benchmarks.search.sets import Bench, Labelled
from tlrr_jax.records import Query, Span


def own_video(bench: Bench) -> Iterator[Figure]:
    for labelled, target, fitted_on in (
        (bench.qvhighlights, "60 / 42", bench.qvhighlights.halves()[0].queries),
        (bench.charades, "42 / 23", bench.queries("charades/charades_sta_train.txt")),
    ):
        queries = labelled.queries[:: bench.every]
        answers = asking.of_own_videos(asking.zero_shot(labelled.space), labelled, queries)
        yield Figure(
            f"{labelled.name}, own video: R1@0.5 / R1@0.7",
            len(queries),
            target,
            _recalls(queries, asking.first_spans(answers)),
            "best fixed window",
            _recalls(queries, plain.fixed_windows(fitted_on, queries)),
        )


def library(bench: Bench) -> Iterator[Figure]:
    labelled = bench.qvhighlights
    queries = labelled.queries[:: bench.every]
    is_right, answered = _search(labelled, queries)
    is_plain_right = _plain_search(labelled, queries)
    windows = plain.fixed_windows(labelled.halves()[0].queries, queries)
    yield Figure(
        f"{len(labelled.durations):,} QVHighlights videos: right video / right moment first",
        len(queries),
        "30 / 22",
        percentages((queries, is_right), (queries, is_right & asking.hits(queries, answered))),
        "plain cosine, fixed window",
        percentages(
            (queries, is_plain_right), (queries, is_plain_right & asking.hits(queries, windows))
        ),
    )


def clips(bench: Bench) -> Iterator[Figure]:
    labelled = bench.msrvtt
    queries = labelled.queries[:: bench.every]
    yield Figure(
        f"{len(labelled.durations)} MSR-VTT clips: right clip first",
        len(queries),
        "44",
        percentages((queries, _search(labelled, queries)[0])),
        "plain cosine",
        percentages((queries, _plain_search(labelled, queries))),
    )


def _recalls(queries: Sequence[Query], answered: Sequence[Span]) -> Values:
    return percentages(*((queries, asking.hits(queries, answered, iou)) for iou in (0.5, 0.7)))


def _search(labelled: Labelled, queries: Sequence[Query]) -> tuple[np.ndarray, list[Span]]:
    """Whether the first answer of the whole library is in the right video, and its span."""
    localizer = asking.zero_shot(labelled.space)
    sentences = [query.sentence for query in queries]
    answers = localizer.locate_all(asking.videos(localizer, labelled), sentences)
    first_videos = np.array([moments[0].video for moments in answers])
    return first_videos == [query.video for query in queries], asking.first_spans(answers)


def _plain_search(labelled: Labelled, queries: Sequence[Query]) -> np.ndarray:
    best = plain.matches(labelled, [query.sentence for query in queries]).argmax(axis=1)
    return np.array(list(labelled.durations))[best] == [query.video for query in queries]
