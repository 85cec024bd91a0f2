"""Which examples, marks and supports bear on which sentence, and the sentences that result."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Example, Mark, Video
from tlrr_jax.inference.presence import Background
from tlrr_jax.inference.search import Search
from tlrr_jax.inference.sentences import Sentences
from tlrr_jax.inference.teaching import steering
from tlrr_jax.inference.teaching.steering import Lesson
from tlrr_jax.models import zero_shot
from tlrr_jax.records import Query, Rows
from tlrr_jax.rewording.gist import gist
from tlrr_jax.run.rejections import Rejections
from tlrr_jax.run.trained import Run

_PART_WEIGHT = 0.8  # Of an example of "Coco", for "Coco on the sofa".
_STAND_IN = "something happens"  # What the model is told where there are only examples.


def has_examples(run: Run) -> bool:
    return run.model.takes_examples and bool(run.supports.moment)


def taught_sentences(
    search: Search,
    words: Sequence[str],
    like: Sequence[Example],
    marks: Sequence[Mark],
    scenery: Callable[[], Rows],
) -> Sentences:
    """The sentences, each turned by its lessons. `scenery` samples the footage on demand."""
    sentences = search.sentences([sentence or _STAND_IN for sentence in words])._replace(
        words=words
    )
    scenery, marks = functools.cache(scenery), [mark for mark in marks if mark.line is None]
    if search.background is not None:
        sentences = _turned(search.run, search.background, sentences, like, marks, scenery)
    elif like:
        raise InputError(
            f"A search by example needs features that have a text side, and a model that reads "
            f"it. This run has {search.run.config.model['name']} on "
            f"{search.run.model.features.space!r} features."
        )
    asked = set(map(gist, words))
    marks = [mark for mark in marks if gist(mark.sentence) in asked]
    if not search.run.model.scans or all(mark.correct for mark in marks):
        return sentences
    return sentences.rejecting(_rejections(marks, scenery().mean(axis=0)))


def _turned(
    run: Run,
    background: Background,
    sentences: Sentences,
    like: Sequence[Example],
    marks: Sequence[Mark],
    scenery: Callable[[], Rows],
) -> Sentences:
    shown = [_lesson(*example) for example in like]
    labelled = _supports(run) + [
        (
            mark.sentence,
            functools.cache(functools.partial(_lesson, mark.video, mark.start, mark.end)),
        )
        for mark in marks
        if mark.correct
    ]
    steered = {}
    for number, sentence in enumerate(sentences.words):
        lessons = shown + [
            lesson()._replace(weight=weight)
            for label, lesson in labelled
            if (weight := _bearing(label, sentence))
        ]
        own = sentences.vectors(number) * bool(sentence)
        # A support never comes from the recording that is asked.
        for recording in {"", *(lesson.recording for lesson in lessons)} if lessons else ():
            others = [one for one in lessons if not recording or one.recording != recording]
            steered[number, recording] = steering.steer(own, others, scenery(), background)
    return sentences.turned(steered)


def _rejections(marks: Sequence[Mark], usual: steering.Vector) -> Rejections:
    videos, queries = {mark.video.id: mark.video for mark in marks}, defaultdict(list)
    for number, (video, sentence, start, end, correct, _) in enumerate(marks):
        query = Query(
            str(number), video.id, sentence, ((start, end),), video.duration, recording=video.id
        )
        queries[bool(correct)].append(query)
    return Rejections.fit(
        queries[False], queries[True], lambda video: videos[video].rows.astype(np.float32), usual
    )


def _bearing(label: str, sentence: str) -> float:
    if gist(label) == gist(sentence):
        return 1.0
    return _PART_WEIGHT * (bool(gist(label)) and set(gist(label)) <= set(gist(sentence)))


def _lesson(video: Video, start: float, end: float) -> Lesson:
    seen = zero_shot.describe_moment(video.rows, video.duration, (start, end))
    is_whole = not seen["around"].any()  # A still, or a clip that need not be cut to the event.
    return Lesson(seen["inside"], seen["around"], 0 if is_whole else end - start)


def _supports(run: Run) -> list[tuple[str, Callable[[], Lesson]]]:
    if not has_examples(run):
        return []
    moments, queries = run.supports.moment, run.supports.queries

    def lesson(row: int) -> Lesson:
        inside, around, (start, end) = (
            moments["inside"][row],
            moments["around"][row],
            queries[row].spans[0],
        )
        seconds = (end - start) * bool(around.any())
        return Lesson(inside, around, seconds, recording=queries[row].recording)

    # A zero_shot run also lists its training rows, of which it keeps nothing.
    rows = np.flatnonzero(moments["inside"].any(axis=1)).tolist()
    return [(queries[row].sentence, functools.partial(lesson, row)) for row in rows]
