"""Is a sentence found where it is true, and "Not found" where it is not?"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.search import asking, plain
from benchmarks.search.figures import Figure, Values, percentages
from benchmarks.search.sets import Bench
from tlrr_jax.inference.answers import is_found
from tlrr_jax.records import Query

_UNRELATED_SENTENCES = 100
_FEW_CLIPS = 40


def in_one_video(bench: Bench) -> Iterator[Figure]:
    labelled = bench.qvhighlights
    kinds = labelled.queries, bench.absent(labelled, "alike"), bench.absent(labelled, "unrelated")
    kinds = [queries[:: bench.every] for queries in kinds]
    asked = [query for queries in kinds for query in queries]
    answers = asking.of_own_videos(asking.zero_shot(labelled.space), labelled, asked)
    matches = plain.own_matches(labelled, asked)
    yield Figure(
        "Found in one QVHighlights video: present / alike / unrelated",
        len(asked),
        ">= 90 / <= 12 / <= 3",
        _by_kind(kinds, list(map(is_found, answers))),
        "plain cosine, cut at 90",
        _by_kind(kinds, matches >= plain.cut_passing(matches[: len(kinds[0])], 0.9)),
    )


def in_many_clips(bench: Bench) -> Iterator[Figure]:
    localizer, unrelated = asking.zero_shot(bench.msrvtt.space), _unrelated(bench)[:: bench.every]
    few = bench.msrvtt.only(list(bench.msrvtt.durations)[:_FEW_CLIPS])
    for labelled, most in (few, 8), (bench.msrvtt, 20):
        present = labelled.queries[:: bench.every]
        sentences = [query.sentence for query in (*present, *unrelated)]
        answers = localizer.locate_all(asking.videos(localizer, labelled), sentences)
        matches = plain.matches(labelled, sentences).max(axis=1)
        cut = plain.cut_passing(matches[: len(present)], 0.85)
        yield Figure(
            f"Found in {len(labelled.durations)} MSR-VTT clips: present / unrelated",
            len(sentences),
            f">= 85 / <= {most}",
            _by_kind([present, unrelated], list(map(is_found, answers))),
            "plain cosine, cut at 85",
            _by_kind([present, unrelated], matches >= cut),
        )


def _unrelated(bench: Bench) -> list[Query]:
    """They belong to no clip, so each one's own text decides its half."""
    distinct = sorted({query.sentence for query in bench.absent(bench.charades, "unrelated")})
    picks = np.linspace(0, len(distinct) - 1, _UNRELATED_SENTENCES).round().astype(int)
    return [Query(str(k), "", distinct[k], (), recording=distinct[k]) for k in picks]


def _by_kind(kinds: Sequence[Sequence[Query]], found: Sequence[bool]) -> Values:
    parts = np.split(np.asarray(found), np.cumsum(list(map(len, kinds)))[:-1])
    return percentages(*zip(kinds, parts, strict=True))
