"""Is the printed confidence the hit rate, when half of the sentences asked are absent?"""

from collections.abc import Iterator

import numpy as np

from benchmarks.search import asking
from benchmarks.search.figures import Figure, Values, half_b_mask, percent
from benchmarks.search.sets import Bench, Labelled
from benchmarks.search.trained import train_on
from tlrr_jax import Localizer

_ENOUGH_ANSWERS = 100


def zero_shot(bench: Bench) -> Iterator[Figure]:
    for labelled in bench.charades, bench.qvhighlights:
        yield from _fifths(bench, asking.zero_shot(labelled.space), labelled, "zero-shot")


def trained(bench: Bench) -> Iterator[Figure]:
    for labelled in bench.charades, bench.qvhighlights:
        train, test = labelled.halves()
        localizer = train_on(bench, train, labelled.name.lower())
        yield from _fifths(bench, localizer, test, "trained on half A")


def _fifths(bench: Bench, localizer: Localizer, labelled: Labelled, how: str) -> Iterator[Figure]:
    present = labelled.queries[:: bench.every]
    queries = list(present)
    for kind in "alike", "unrelated":
        absent = bench.absent(labelled, kind)
        picks = np.linspace(0, len(absent) - 1, len(present) // 2).astype(int)
        queries += [absent[pick] for pick in picks]
    answers = asking.of_own_videos(localizer, labelled, queries)
    stated = np.array([moments[0].confidence for moments in answers])
    hits, half_b = asking.hits(queries, asking.first_spans(answers)), half_b_mask(queries)

    def stated_and_real(chosen: np.ndarray) -> list[float]:
        is_enough = chosen.sum() * bench.every >= _ENOUGH_ANSWERS
        return [percent(stated[chosen]), percent(hits[chosen])] if is_enough else []

    for fifth in range(5):
        inside = np.minimum(5 * stated, 4).astype(int) == fifth
        whole = [] if half_b.all() else stated_and_real(inside)
        if any(values := Values(whole, stated_and_real(inside & half_b))):
            scale = f"{fifth / 5:g} to {(fifth + 1) / 5:g}"
            name = f"{labelled.name}, {how}, confidence {scale}: stated / hit rate"
            yield Figure(name, int(inside.sum()), "within 7", values)
