"""Stress tests: a test set asked again with its wording, its time or its sentences changed.

What is drawn follows from the queries alone, so every model and seed meets the same changes.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tlrr_jax import digests, rewording
from tlrr_jax.records import Query, Rows, VideoRows
from tlrr_jax.rewording import verbs
from tlrr_jax.run.results import AnsweredQuery

REVERSED = "reversed"
# The answers of `REVERSED`, on only the sentences that stay true when time runs backwards.
NO_OPPOSITE = "reversed_no_opposite"


class Stressed(NamedTuple):
    """A counterpart of each query, equal to it where nothing could be changed."""

    queries: list[Query]
    rows: VideoRows


def stress_answers(
    answers: Sequence[AnsweredQuery],
    rows: VideoRows,
    tests: Sequence[str],
    ask: Callable[[Sequence[Query], VideoRows], list[AnsweredQuery]],
) -> list[AnsweredQuery]:
    """The answers, each with its `stress`. Only the queries that a test changes are asked again."""
    queries = [answer.query for answer in answers]
    by_query: list[dict[str, AnsweredQuery]] = [{} for _ in answers]
    for name in (name for name in TESTS if name in tests):
        stressed = TESTS[name](queries, rows)
        changed = [new for new, old in zip(stressed.queries, queries, strict=True) if new != old]
        asked = {new.query.id: new for new in ask(changed, stressed.rows)} if changed else {}
        for answer, under in zip(answers, by_query, strict=True):
            under[name] = asked.get(answer.query.id, answer)
            if name == REVERSED and not verbs.has_opposite(answer.query.sentence):
                under[NO_OPPOSITE] = under[name]
    return [
        dataclasses.replace(answer, stress=under)
        for answer, under in zip(answers, by_query, strict=True)
    ]


def _reworded(reword: Callable[[str], str], queries: Sequence[Query], rows: VideoRows) -> Stressed:
    return Stressed([dataclasses.replace(q, sentence=reword(q.sentence)) for q in queries], rows)


def _reversed(queries: Sequence[Query], rows: VideoRows) -> Stressed:
    def backwards(query: Query) -> Query:
        spans = tuple((query.seconds - end, query.seconds - start) for start, end in query.spans)
        return dataclasses.replace(query, video=f"{query.video} reversed", spans=spans)

    def reversed_rows(video: str) -> Rows:
        return rows(video.removesuffix(" reversed"))[::-1].copy()

    return Stressed(list(map(backwards, queries)), reversed_rows)


def _rotated(queries: Sequence[Query], rows: VideoRows) -> Stressed:
    """Cuts each query's video between two rows, outside its true spans, and swaps the two parts."""
    row_count = functools.cache(lambda video: len(rows(video)))

    def rotate(query: Query) -> Query:
        count, seconds = row_count(query.video), query.seconds
        times = np.arange(count) * seconds / count
        inside = np.any([(start < times) & (times < end) for start, end in query.spans], axis=0)
        if not len(cuts := np.flatnonzero(~inside)[1:]):  # A cut before row 0 changes nothing.
            return query
        cut = int(cuts[_draw("rotated", query, len(cuts))])
        time = float(times[cut])
        moves = [-time if start >= time else seconds - time for start, _ in query.spans]
        spans = tuple(
            (start + move, min(end + move, seconds))
            for (start, end), move in zip(query.spans, moves, strict=True)
        )
        return dataclasses.replace(query, video=f"{query.video} from row {cut}", spans=spans)

    def rotated_rows(video: str) -> Rows:
        source, _, cut = video.rpartition(" from row ")
        return np.roll(rows(source), -int(cut), axis=0)

    return Stressed(list(map(rotate, queries)), rotated_rows)


def _wrong_sentence(queries: Sequence[Query], rows: VideoRows) -> Stressed:
    """Another video's sentence. The first word stays if it can, since it may hint at a position."""
    sentences = sorted({query.sentence for query in queries})
    by_opening, said_of = defaultdict(list), defaultdict(set)
    for sentence in sentences:
        by_opening[sentence.lower().split()[0]].append(sentence)
    for query in queries:
        said_of[query.recording].add(query.sentence)

    def mislabel(query: Query) -> Query:
        for pool in by_opening[query.sentence.lower().split()[0]], sentences:
            first = _draw("wrong_sentence", query, len(pool))
            for k in range(first, first + len(pool)):
                if (sentence := pool[k % len(pool)]) not in said_of[query.recording]:
                    return dataclasses.replace(query, sentence=sentence)
        return query

    return Stressed(list(map(mislabel, queries)), rows)


def _draw(test: str, query: Query, count: int) -> int:
    return int(digests.of_value([test, query.id]), 16) % count


TESTS: dict[str, Callable[[Sequence[Query], VideoRows], Stressed]] = {
    **{name: functools.partial(_reworded, rule) for name, rule in rewording.REWORDINGS.items()},
    REVERSED: _reversed,
    "rotated": _rotated,
    "wrong_sentence": _wrong_sentence,
}
REPORTED = (*rewording.REWORDINGS, REVERSED, NO_OPPOSITE, "rotated", "wrong_sentence")
