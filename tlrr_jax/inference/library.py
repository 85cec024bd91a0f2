"""Asks sentences of many videos, holding only a bounded amount of footage at a time."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import threadpoolctl

from tlrr_jax.errors import InputError
from tlrr_jax.inference import events, verdicts
from tlrr_jax.inference.answers import Moment, Video
from tlrr_jax.inference.merging import Located
from tlrr_jax.inference.search import Question, Reading, Search, Sentences
from tlrr_jax.inference.verdicts import Verdict
from tlrr_jax.limits import RANKS
from tlrr_jax.records import Query, VideoRows
from tlrr_jax.run.calibration import logit

_VALUES_HELD = 2**25  # Of videos' rows, and
_QUESTIONS_HELD = 2**18  # of questions, among which the most promising are read first.
_ROWS_READ = 2**18  # Of the videos of questions whose candidates are in memory together,
_QUESTIONS_READ = 256  # and of those questions.
# Across videos, an event scores by its strength, by the match of its video's best rows, and by the
# presence at its place.
_BEST_ROWS, _MATCH_WEIGHT, _PRESENCE_WEIGHT = 0.05, 0.5, 0.15

# A search makes many small products. BLAS threads would spin beside JAX's, and slow it tenfold.
_on_one_thread = threadpoolctl.ThreadpoolController().wrap(limits=1, user_api="blas")


class _Searched:
    """Counts the footage that passes through it, which raises the bar for "found"."""

    def __init__(self, search: Search, words: Sequence[str]) -> None:
        self.search, self.sentences = search, search.sentences(words)
        self._seconds, self._videos = 0.0, 0

    def groups(self, videos: Iterable[Video]) -> Iterator[list[Question]]:
        """Every sentence against every video, some videos at a time."""
        group, values, numbers = list[Question](), 0, list(range(len(self.sentences.words)))
        for video in videos:
            self._seconds, self._videos = self._seconds + video.duration, self._videos + 1
            group += self.search.questions(video, self.sentences, numbers)
            values += video.rows.size
            if values >= _VALUES_HELD or len(group) >= _QUESTIONS_HELD:
                yield group
                group, values = [], 0
        if group:
            yield group

    def conclude(self, number: int, kept: Sequence[Verdict]) -> list[Moment]:
        sentence, unusualness = self.sentences.words[number], self.sentences.unusualness[number]
        searched = {"seconds": self._seconds, "videos": self._videos, "unusualness": unusualness}
        return verdicts.conclude(self.search.run, sentence, kept, **searched)


@_on_one_thread
def best_moments(
    search: Search,
    videos: Iterable[Video],
    words: Sequence[str],
    top: int,
    min_confidence: float,
    *,
    per_video: bool,
) -> list[list[Moment]]:
    """For each sentence, the best `top` moments of all the videos, or of each one."""
    searched, run = _Searched(search, words), search.run
    kept: list[list[Verdict]] = [[] for _ in words]

    def keep(questions: Sequence[Question]) -> None:
        for question, reading in _read(search, questions, searched.sentences, top):
            # A confident moment may rank below less confident ones, which must not use up `top`.
            count = 2 * top if min_confidence else top
            located = search.locate(question, reading, count, every=min_confidence > 0)
            new = _confident(verdicts.weigh(run, question, reading, located), min_confidence)
            best = kept[question.sentence]
            best += new[:top]
            if not per_video:
                best[:] = sorted(best, key=lambda verdict: -verdict.moment.score)[:top]

    def may_enter(bound: float, number: int) -> bool:
        return len(kept[number]) < top or bound > kept[number][-1].moment.score

    for group in searched.groups(videos):
        if per_video or verdicts.best_score(run, group[0]) == math.inf:
            keep(group)
            continue
        # The model reads each sentence's most promising videos, until no other can beat them.
        waiting = defaultdict(list)
        for question in group:
            waiting[question.sentence].append((verdicts.best_score(run, question), question))
        for queue in waiting.values():
            queue.sort(key=lambda item: item[0])
        while turn := [
            queue.pop()[1]
            for number, queue in waiting.items()
            if queue and may_enter(queue[-1][0], number)
        ]:
            keep(turn)
    return [searched.conclude(number, best) for number, best in enumerate(kept)]


@_on_one_thread
def own_video_moments(
    search: Search, queries: Sequence[Query], rows: VideoRows, top: int, *, novel: bool = False
) -> list[tuple[list[Moment], list[Verdict]]]:
    """Each query's moments in its own video, as `locate` gives them, and what led to them."""
    run, sentences = search.run, search.sentences([query.sentence for query in queries])
    by_video = defaultdict(list)
    for number, query in enumerate(queries):
        by_video[query.video].append(number)
    questions = (
        question
        for numbers in by_video.values()
        for question in search.questions(
            video_of(search, queries[numbers[0]], rows), sentences, numbers
        )
    )
    answers = {}
    for question, reading in _read(search, questions, sentences, top, novel=novel):
        query, unusualness = queries[question.sentence], sentences.unusualness[question.sentence]
        weighed = verdicts.weigh(run, question, reading, search.locate(question, reading, top))
        searched = {"seconds": query.seconds, "videos": 1, "unusualness": unusualness}
        answers[question.sentence] = (
            verdicts.conclude(run, query.sentence, weighed, **searched),
            weighed,
        )
    return [answers[number] for number in range(len(queries))]


def video_of(search: Search, query: Query, rows: VideoRows) -> Video:
    space = search.run.model.features.space
    return Video(query.video, rows(query.video), query.seconds, space, recording=query.recording)


@_on_one_thread
def every_occurrence(
    search: Search,
    videos: Iterable[Video],
    words: Sequence[str],
    min_confidence: float | None,
    join: float,
) -> list[list[Moment]]:
    """For each sentence its events, by video and time. Without `min_confidence`, the found ones."""
    run = search.run
    if not run.model.scans:
        raise InputError(
            f"{run.config.model['name']} gives one ranking for a video, and cannot find every "
            "occurrence. Use a run of tlrr, or none."
        )
    searched = _Searched(search, words)
    lengths = [query.spans[0][1] - query.spans[0][0] for query in run.supports.queries]
    usual = (
        float(np.median(lengths)) if run.model.uses_supports and lengths else events.BURST_SECONDS
    )
    kept: list[list[Verdict]] = [[] for _ in words]
    for group in searched.groups(videos):
        # The model runs only if its presence counts.
        needs_model = verdicts.best_score(run, group[0]) == math.inf
        readings = (
            (r for _, r in _read(search, group, searched.sentences, 1))
            if needs_model
            else itertools.repeat(None)
        )
        for question, matches, reading in zip(
            group, search.matches(group, searched.sentences), readings, strict=False
        ):
            footage = question.video.footage
            occurrences = events.every_event(footage, matches, usual)
            if min_confidence is None:
                occurrences = [
                    event for event in occurrences if event.strength >= events.LEAST_STRENGTH
                ]
            located = [
                Located(*footage.seconds(*e[:2]), 1, float(logit(e.chance)), 0) for e in occurrences
            ]
            best_rows = np.sort(matches.match)[-max(int(_BEST_ROWS * len(footage)), 2) :].mean()
            for event, verdict in zip(
                occurrences, verdicts.weigh(run, question, reading, located), strict=True
            ):
                chance = verdict.moment.presence
                score = (
                    event.strength
                    + _MATCH_WEIGHT * best_rows
                    + _PRESENCE_WEIGHT * logit(chance or 0.5)
                )
                moment = dataclasses.replace(
                    verdict.moment, score=float(score), confidence=event.chance * (chance or 1)
                )
                if event.strength < events.LEAST_STRENGTH:
                    verdict = verdict._replace(local_logit=-math.inf)  # It is never found.
                kept[question.sentence] += _confident(
                    [verdict._replace(moment=moment)], min_confidence or 0
                )
    answers = (searched.conclude(number, all_events) for number, all_events in enumerate(kept))
    return [
        _joined([m for m in moments if m.found or min_confidence is not None], join)
        for moments in answers
    ]


def _read(
    search: Search,
    questions: Iterable[Question],
    sentences: Sentences,
    top: int,
    *,
    novel: bool = False,
) -> Iterator[tuple[Question, Reading]]:
    batch, rows, most = list[Question](), 0, _QUESTIONS_READ * RANKS // max(top, RANKS)
    for question in itertools.chain(questions, [None]):
        if batch and (question is None or rows >= _ROWS_READ or len(batch) >= most):
            yield from zip(batch, search.read(batch, sentences, top, novel=novel), strict=True)
            batch, rows = [], 0
        if question is not None:
            batch.append(question)
            rows += len(question.video.footage)


def _confident(weighed: Sequence[Verdict], least: float) -> list[Verdict]:
    if least and any(verdict.moment.confidence is None for verdict in weighed):
        raise InputError("This run gives no confidence, so none can be required.")
    return [verdict for verdict in weighed if (verdict.moment.confidence or 0) >= least]


def _joined(moments: Sequence[Moment], seconds: float) -> list[Moment]:
    """Merges a video's events that are at most so far apart. The better one gives the figures."""
    joined: list[Moment] = []
    for moment in moments:
        last = joined[-1] if joined else None
        if last and last.video == moment.video and 0 <= moment.start - last.end <= seconds:
            better = max(joined.pop(), moment, key=lambda event: event.score)
            moment = dataclasses.replace(better, start=last.start, end=moment.end)
        joined.append(moment)
    return joined
