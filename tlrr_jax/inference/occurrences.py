"""Every occurrence of an event in many videos. All are read, since a count must miss none."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tlrr_jax import threads
from tlrr_jax.errors import InputError
from tlrr_jax.inference import asking, events, verdicts
from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.merging import Located
from tlrr_jax.inference.scan import Matches
from tlrr_jax.inference.search import Question, Reading
from tlrr_jax.inference.teaching.marked import Marked
from tlrr_jax.inference.verdicts import Verdict
from tlrr_jax.run.calibration import logit

# Across videos, an event scores by its strength, by the match of its video's best rows, and by the
# presence at its place.
_BEST_ROWS, _MATCH_WEIGHT, _PRESENCE_WEIGHT = 0.05, 0.5, 0.15


@threads.one_for_blas()
def every_occurrence(
    asked: asking.Asked, min_confidence: float | None, join: float
) -> list[list[Moment]]:
    """For each sentence its events, by video and time. Without `min_confidence`, the found ones."""
    search, run = asked.search, asked.search.run
    if not run.model.scans:
        raise InputError(
            f"{run.config.model['name']} gives one ranking for a video, and cannot find every "
            "occurrence. Use a run of tlrr, or none."
        )
    lengths = [query.spans[0][1] - query.spans[0][0] for query in run.supports.queries]
    usual = float(np.mean(lengths)) if run.model.uses_supports and lengths else events.BURST_SECONDS
    least = events.LEAST_STRENGTH if min_confidence is None else -math.inf
    kept: list[list[Verdict]] = [[] for _ in asked.marked]
    for group in asked.of_all():
        # The model runs only if its presence counts.
        needs_model = verdicts.best_score(run, group[0]) == math.inf
        readings = (
            (reading for _, reading in asking.read_in_batches(search, group, asked.sentences, 1))
            if needs_model
            else itertools.repeat(None)
        )
        for question, matches, reading in zip(
            group, search.matches(group, asked.sentences), readings, strict=False
        ):
            seconds = asked.sentences.seconds.get(question.row, usual)
            occurrences = events.every_event(question.video.footage, matches, seconds)
            strong = [event for event in occurrences if event.strength >= least]
            weighed = _weigh(asked, question, reading, matches, strong)
            kept[question.sentence] += asking.confident(weighed, min_confidence or 0)
    answers = []
    for number, marked in enumerate(asked.marked):
        moments = asked.conclude(number, kept[number])
        if marked.videos:
            moments.sort(key=lambda moment: (asked.order[moment.video], moment.start))
        moments = [moment for moment in moments if moment.found or min_confidence is not None]
        answers.append(joined(moments, join, marked))
    return answers


def _weigh(
    asked: asking.Asked,
    question: Question,
    reading: Reading | None,
    matches: Matches,
    occurrences: Sequence[events.Event],
) -> list[Verdict]:
    footage = question.video.footage
    located = asked.unmarked(
        question,
        (Located(*footage.seconds(*e[:2]), 1, float(logit(e.chance)), 0) for e in occurrences),
    )
    weighed = verdicts.weigh(asked.search.run, question, reading, list(filter(None, located)))
    best_rows = np.sort(matches.match)[-max(int(_BEST_ROWS * len(footage)), 2) :].mean()
    results = []
    for event, verdict in zip(itertools.compress(occurrences, located), weighed, strict=True):
        chance = verdict.moment.presence
        score = event.strength + _MATCH_WEIGHT * best_rows + _PRESENCE_WEIGHT * logit(chance or 0.5)
        moment = dataclasses.replace(
            verdict.moment, score=float(score), confidence=event.chance * (chance or 1)
        )
        if event.strength < events.LEAST_STRENGTH:
            verdict = verdict._replace(local_logit=-math.inf)  # It is never found.
        results.append(verdict._replace(moment=moment))
    return results


def joined(moments: Sequence[Moment], seconds: float, marked: Marked) -> list[Moment]:
    """Merges a video's events that are at most so far apart. The better one gives the figures."""
    merged: list[Moment] = []
    for moment in moments:
        last = merged[-1] if merged else None
        is_near = last and last.video == moment.video and 0 <= moment.start - last.end <= seconds
        if last and is_near and not marked.touches(moment.video, last.start, moment.end):
            better = max(merged.pop(), moment, key=lambda event: event.score)
            moment = dataclasses.replace(better, start=last.start, end=moment.end)
        merged.append(moment)
    return merged
