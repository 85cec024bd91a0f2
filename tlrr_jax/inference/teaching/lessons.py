"""Which examples, marks and supports bear on which sentence, and the sentences that result."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Example, Mark, Video
from tlrr_jax.inference.search import Search, Sentences
from tlrr_jax.inference.teaching.steering import Lesson, Scenery
from tlrr_jax.models import zero_shot
from tlrr_jax.records import Rows
from tlrr_jax.rewording.captions import as_caption
from tlrr_jax.rewording.sentence import Sentence
from tlrr_jax.run.trained import Run

_ARTICLES = frozenset(("a", "an", "the"))
_PART_WEIGHT = 0.8  # Of an example of "Coco", for "Coco on the sofa".
_STAND_IN = "something happens"  # What the model is told where there are only examples.


@functools.lru_cache(2**16)
def gist(sentence: str) -> tuple[str, ...]:
    """What two wordings of one sentence share: not their case, articles, tense or punctuation."""
    words = Sentence(as_caption(sentence)).words if sentence.strip() else []
    return tuple(word for word in words if word not in _ARTICLES) or tuple(sentence.split())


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
    sentences = search.sentences([sentence or _STAND_IN for sentence in words])
    if (background := search.background) is None:
        if like:
            raise InputError(
                f"A search by example needs features that have a text side, and a model that "
                f"reads it. This run has {search.run.config.model['name']} on "
                f"{search.run.model.features.space!r} features."
            )
        return sentences
    shown = [_lesson(*example) for example in like]
    labelled = _supports(search.run) + [
        (mark.sentence, functools.cache(functools.partial(_marked, mark))) for mark in marks
    ]
    footage = functools.cache(lambda: Scenery(scenery(), background))
    turned = {}
    for number, sentence in enumerate(words):
        lessons = shown + [
            lesson()._replace(weight=weight)
            for label, lesson in labelled
            if (weight := _bearing(label, sentence))
        ]
        own = sentences.vectors(number) * bool(sentence)
        # A support never comes from the recording that is asked.
        for recording in {"", *(lesson.recording for lesson in lessons)} if lessons else ():
            others = [one for one in lessons if not recording or one.recording != recording]
            turned[number, recording] = footage().steer(own, others)
    return sentences.turned(turned)._replace(words=words)


def _bearing(label: str, sentence: str) -> float:
    if gist(label) == gist(sentence):
        return 1.0
    return _PART_WEIGHT * (bool(gist(label)) and set(gist(label)) <= set(gist(sentence)))


def _lesson(video: Video, start: float, end: float) -> Lesson:
    seen = zero_shot.describe_moment(video.rows, video.duration, (start, end))
    is_whole = not seen["around"].any()  # A still, or a clip that need not be cut to the event.
    return Lesson(seen["inside"], seen["around"], 0 if is_whole else end - start)


def _marked(mark: Mark) -> Lesson:
    return _lesson(mark.video, mark.start, mark.end)._replace(correct=mark.correct)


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
