"""Does `find_all` give every occurrence of THUMOS14's classes, and the right totals?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from benchmarks.search import asking, plain
from benchmarks.search.figures import Figure, Keep, Values, by_half, in_half_b, percent
from benchmarks.search.sets import Bench, Labelled
from tlrr_jax.evaluation.detection import METRIC, Detection, mean_average_precision
from tlrr_jax.inference.answers import Moment

Pair = tuple[str, str]  # A video and a sentence.
_PLAIN_SHARE = 0.05  # Of the library's rows, those that the baseline takes for a class.


def thumos(bench: Bench) -> Iterator[Figure]:
    labelled = bench.thumos.only(list(bench.thumos.durations)[:: bench.every])
    localizer = asking.zero_shot(labelled.space)
    videos = asking.videos(localizer, labelled)
    names = sorted({query.sentence for query in labelled.queries})
    candidates = localizer.find_all_of(videos, names, min_confidence=0)
    yield Figure(
        "THUMOS14, every occurrence: mAP",
        len(labelled.queries),
        "9",
        _precision(labelled, detections(names, candidates)),
        "runs of plain cosine",
        _precision(labelled, _plain_detections(labelled, names)),
    )

    truth = _totals({Detection(q.video, q.sentence, *q.spans[0], 0) for q in labelled.queries})
    counted = _totals(detections(names, localizer.find_all_of(videos, names)))
    yield Figure(
        "THUMOS14, videos with the event: median error of the count / total time",
        len(truth),
        "< 35 / < 35",
        _errors(truth, counted),
        "guess from the duration",
        _errors(truth, _guessed_totals(labelled, truth)),
    )

    pairs = [(video, name) for name in names for video in labelled.durations]
    matches = plain.matches(labelled, names).ravel()
    cut = plain.cut_passing(matches[[pair in truth for pair in pairs]], 0.9)
    yield Figure(
        "THUMOS14: a count of zero without the event / above zero with it",
        len(pairs),
        "95 / none",
        _zeros(pairs, truth, np.array([pair in counted for pair in pairs])),
        "plain cosine, cut at 90",
        _zeros(pairs, truth, matches >= cut),
    )


def detections(names: Sequence[str], events: Sequence[Sequence[Moment]]) -> list[Detection]:
    return [
        Detection(moment.video, name, moment.start, moment.end, moment.score)
        for name, moments in zip(names, events, strict=True)
        for moment in moments
    ]


def _plain_detections(labelled: Labelled, names: Sequence[str]) -> list[Detection]:
    """Each unbroken run of a class's best rows, scored by its mean cosine."""
    vectors, runs = plain.embed(labelled.space, names), []
    cosines = {video: plain.cosines(labelled.rows[video], vectors) for video in labelled.durations}
    cuts = np.quantile(np.hstack(list(cosines.values())), 1 - _PLAIN_SHARE, axis=1)
    for video, curves in cosines.items():
        step = labelled.durations[video] / curves.shape[1]
        for name, curve, cut in zip(names, curves, cuts, strict=True):
            edges = np.flatnonzero(np.diff(curve > cut, prepend=False, append=False))
            runs += [
                Detection(video, name, start * step, end * step, curve[start:end].mean())
                for start, end in edges.reshape(-1, 2)
            ]
    return runs


def _precision(labelled: Labelled, events: Sequence[Detection]) -> Values:
    def measure(keep: Keep) -> list[float]:
        truth = [query for query in labelled.queries if keep(query.video)]
        kept = [detection for detection in events if keep(detection.video)]
        return [mean_average_precision(truth, kept)[METRIC]] if truth else []

    return by_half(measure)


def _totals(events: Iterable[Detection]) -> dict[Pair, np.ndarray]:
    """The count and the total seconds, where there is any event."""
    totals = defaultdict(lambda: np.zeros(2))
    for event in events:
        totals[event.video, event.sentence] += 1, event.end - event.start
    return dict(totals)


def _guessed_totals(labelled: Labelled, truth: Mapping[Pair, np.ndarray]) -> dict[Pair, np.ndarray]:
    """Half A's median events a second and share of the time. It is told which videos have any."""
    seconds = labelled.durations
    rates = [
        totals / seconds[video] for (video, _), totals in truth.items() if not in_half_b(video)
    ]
    rate = np.median(rates, axis=0)
    return {(video, name): rate * seconds[video] for video, name in truth}


def _errors(truth: Mapping[Pair, np.ndarray], given: Mapping[Pair, np.ndarray]) -> Values:
    def measure(keep: Keep) -> list[float]:
        errors = [abs(given.get(pair, 0) / truth[pair] - 1) for pair in truth if keep(pair[0])]
        return list(100 * np.median(errors, axis=0)) if errors else []

    return by_half(measure)


def _zeros(pairs: Sequence[Pair], truth: Mapping[Pair, np.ndarray], has_any: np.ndarray) -> Values:
    is_true = np.array([pair in truth for pair in pairs])

    def measure(keep: Keep) -> list[float]:
        kept = np.array([keep(video) for video, _ in pairs])
        return [percent(~has_any[kept & ~is_true]), percent(has_any[kept & is_true])]

    return by_half(measure)
