"""Puts a set's queries to a `Localizer`."""

import functools
from collections.abc import Sequence

import numpy as np

from benchmarks.search.sets import Labelled, by_video
from tlrr_jax import Localizer, spans
from tlrr_jax.inference.answers import Moment, Video
from tlrr_jax.records import Query, Span

zero_shot = functools.cache(Localizer.zero_shot)


@functools.cache
def video(localizer: Localizer, labelled: Labelled, name: str) -> Video:
    return localizer.encode(labelled.rows[name], labelled.durations[name], name=name)


def videos(localizer: Localizer, labelled: Labelled) -> list[Video]:
    return [video(localizer, labelled, name) for name in labelled.durations]


def of_own_videos(
    localizer: Localizer, labelled: Labelled, queries: Sequence[Query]
) -> list[list[Moment]]:
    """What `locate` gives for each query's sentence and video."""
    # One large batch fills the sentence cache far sooner than a small one for each video.
    localizer.run.embed(labelled.space, [query.sentence for query in queries])
    answers = {}
    for name, asked in by_video(queries).items():
        sentences = [query.sentence for query in asked]
        ranked = localizer.locate_all([video(localizer, labelled, name)], sentences)
        answers.update(zip(asked, ranked, strict=True))
    return [answers[query] for query in queries]


def first_spans(answers: Sequence[Sequence[Moment]]) -> list[Span]:
    return [(moments[0].start, moments[0].end) for moments in answers]


def hits(queries: Sequence[Query], answered: Sequence[Span], iou: float = 0.5) -> np.ndarray:
    """An absent sentence has no true spans, so every answer to it misses."""
    overlaps = [
        spans.iou(np.reshape(query.spans, (-1, 2)), np.array(span)).max(initial=0)
        for query, span in zip(queries, answered, strict=True)
    ]
    return spans.is_hit(np.array(overlaps), iou)
