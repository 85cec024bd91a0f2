"""Does the first pass give the answer that reading every video would?"""

from collections.abc import Iterator
from unittest import mock

from benchmarks.search import asking
from benchmarks.search.figures import Figure, percentages
from benchmarks.search.sets import Bench, joined
from tlrr_jax.inference.library import shortlist

_MOST_SENTENCES = 400


def agreement(bench: Bench) -> Iterator[Figure]:
    libraries = {
        labelled.name: labelled
        for labelled in (bench.qvhighlights, bench.charades, bench.msrvtt, bench.thumos)
    }
    libraries["Charades joined into 10 minutes"] = joined(bench.charades, 600)
    for name, labelled in libraries.items():
        distinct = list({query.sentence: query for query in labelled.queries}.values())
        queries = distinct[:: bench.every * max(len(distinct) // _MOST_SENTENCES, 1)]
        localizer = asking.zero_shot(labelled.space)
        asked = asking.videos(localizer, labelled), [query.sentence for query in queries]
        quick = localizer.locate_all(*asked)
        with mock.patch.object(shortlist, "BUDGET", float("inf")):
            whole = localizer.locate_all(*asked)
        same = [
            (a.video, a.start, a.end) == (b.video, b.start, b.end)
            for (a, *_), (b, *_) in zip(quick, whole, strict=True)
        ]
        title = f"{name}: first answer as when all is read"
        yield Figure(title, len(queries), "97", percentages((queries, same)))
