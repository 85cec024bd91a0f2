"""What is learnt from moments marked wrong: for each sentence, how its wrong answers look.

`tlrr`'s network never sees features, so no loss could teach it that. A linear detector is fitted
instead, which gives 1 on a sentence's rejected moments and 0 on its confirmed ones. Where it fires,
in any video, the search lowers the scan's match, the spans' chances and the presence.
"""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models.contract import Candidates
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.records import Query, Rows, VideoRows
from tlrr_jax.rewording.gist import Gist, gist

_RIDGE = 0.3  # As a share of a marked moment's squared distance from usual footage.
_USUAL_VIDEOS = 200  # Usual footage is the mean of at most this many training videos.
_LEAST_LIKENESS = 0.4  # Below this the detector is ignored, or its noise would blur true events.
_POOLED_ROWS = 3
_SPAN_LOGITS, _PRESENCE_LOGITS = 8.0, 4.0  # What a perfect look-alike loses.
_STEERED_SHARE = 0.5  # Of a look-alike's match with the sentence, what presence no longer counts.

Vector = Float[np.ndarray, " width"]


@dataclasses.dataclass(frozen=True)
class Rejections:
    """Row `i` of each array is of the sentence of `queries[i]`. Other sentences are left alone."""

    queries: tuple[Query, ...] = ()
    # "look" is the mean rejected moment less usual footage. "detector" multiplies a unit row.
    arrays: dict[str, Float[np.ndarray, "queries width"]] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        wrong: Sequence[Query],
        right: Sequence[Query],
        rows: VideoRows,
        usual: Vector | None = None,
    ) -> "Rejections":
        """A rejected span that overlaps a confirmed one only had wrong ends, and is skipped.

        `usual` is the footage's mean unit row. Unset: that of these moments' videos.
        """
        confirmed = _by_gist(right) if wrong else {}
        kept = [q for q in wrong if not _overlaps(q, confirmed.get(gist(q.sentence), ()))]
        if not kept:
            return cls()
        rejected = _by_gist(kept)
        kin = [query for key in rejected for query in confirmed.get(key, ())]
        if usual is None:
            videos = sorted({query.video for query in (*right, *kept)})
            sample = videos[:: len(videos) // _USUAL_VIDEOS + 1]
            usual = np.mean([unit_length(rows(video)).mean(axis=0) for video in sample], axis=0)
        looks, scenes = _mean_rows([*kept, *kin], rows)
        fitted = {}
        for key, marked in rejected.items():
            unwanted, true = [looks[query] for query in marked], confirmed.get(key, [])
            # The rest of a video with a confirmed moment is wanted too, so its presence stays.
            wanted = [looks[query] for query in true]
            wanted += [scenes[video] for video in dict.fromkeys(query.video for query in true)]
            fitted[key] = np.mean(unwanted, axis=0) - usual, _detector(unwanted, wanted, usual)
        pairs = np.array([fitted[gist(query.sentence)] for query in kept], np.float32)
        return cls(tuple(kept), {"look": pairs[:, 0], "detector": pairs[:, 1]})

    def __add__(self, later: "Rejections") -> "Rejections":
        if not (self.queries and later.queries):
            return later if later.queries else self
        arrays = {name: np.concatenate([a, later.arrays[name]]) for name, a in self.arrays.items()}
        return Rejections(self.queries + later.queries, arrays)

    def match(self, sentence: str, rows: Rows, direction: Vector) -> Float[np.ndarray, " rows"]:
        """Unit rows' product with a direction. Look-alikes match no better than usual footage."""
        if not (learnt := self._of(sentence)):
            return rows @ direction
        look, detector = learnt
        return rows @ direction - max(look @ direction, 0) * _likeness(rows @ detector)

    def steer(
        self, sentences: Sequence[str], directions: Float[np.ndarray, "sentences width"]
    ) -> Float[np.ndarray, "sentences width"]:
        """Directions for presence that match look-alikes less, and confirmed moments as before."""
        steered = directions.copy()
        for sentence, direction in zip(sentences, steered, strict=True):
            if learnt := self._of(sentence):
                look, detector = learnt
                direction -= _STEERED_SHARE * max(look @ direction, 0) * detector
        return steered

    def discount(
        self, sentence: str, rows: Rows, bounds: Int[np.ndarray, "stretches 2"], found: Candidates
    ) -> Candidates:
        """What a model `found` in stretches of these unit rows, with look-alikes less likely.

        The chance that they lose goes to no other span, since the event may not be there at all.
        """
        if not (learnt := self._of(sentence)):
            return found
        detected = rows @ learnt[1]
        ends = bounds[:, :1, None] + np.asarray(found.spans) * np.diff(bounds)[..., None]
        share = np.exp(-_SPAN_LOGITS * _means(_likeness(detected), ends))
        lowered = {
            name: share * values
            for name in ("scores", "chances", "confidence")
            if (values := getattr(found, name)) is not None
        }
        if found.presence is not None:
            lowered["presence"] = found.presence - _PRESENCE_LOGITS * _means(detected, bounds).clip(
                0, 1
            )
        return found._replace(**lowered)

    def _of(self, sentence: str) -> tuple[Vector, Vector] | None:
        if not self.queries or (row := self._rows.get(gist(sentence))) is None:
            return None
        return self.arrays["look"][row], self.arrays["detector"][row]

    @functools.cached_property
    def _rows(self) -> dict[Gist, int]:
        return {gist(query.sentence): row for row, query in enumerate(self.queries)}


def _by_gist(queries: Sequence[Query]) -> dict[Gist, list[Query]]:
    groups = defaultdict(list)
    for query in queries:
        groups[gist(query.sentence)].append(query)
    return groups


def _overlaps(query: Query, others: Sequence[Query]) -> bool:
    start, end = query.spans[0]
    spans = (span for other in others if other.recording == query.recording for span in other.spans)
    return any(first < end and start < last for first, last in spans)


def _mean_rows(
    queries: Sequence[Query], rows: VideoRows
) -> tuple[dict[Query, Vector], dict[str, Vector]]:
    """The mean unit row of each query's moment, and of each of their videos."""
    looks, scenes = dict[Query, Vector](), dict[str, Vector]()
    for video, group in itertools.groupby(
        sorted(queries, key=lambda q: q.video), lambda q: q.video
    ):
        unit = unit_length(rows(video))
        scenes[video] = unit.mean(axis=0)
        looks |= {q: stretch_means(unit, np.array(q.spans[0]) / q.seconds)[0] for q in group}
    return looks, scenes


def _detector(unwanted: list[Vector], wanted: list[Vector], usual: Vector) -> Vector:
    """Ridge regression to 1 and to 0, among the directions that give 0 on usual footage."""
    import scipy.sparse.linalg

    samples, common = np.array([*unwanted, *wanted], np.float64), unit_length(usual)
    samples -= np.outer(samples @ common, common)
    targets = np.r_[np.ones(len(unwanted)), np.zeros(len(wanted))]
    # The floor keeps rounding errors from being fitted, where all footage looks the same.
    ridge = max(_RIDGE * np.square(samples).sum(axis=1).mean(), 1e-6)
    return scipy.sparse.linalg.lsqr(samples, targets, damp=ridge**0.5)[0]


def _likeness(detected: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """From 0 to 1, how surely each row lies in a look-alike."""
    padded = np.pad(detected, _POOLED_ROWS // 2, "edge")
    pooled = np.convolve(padded, np.ones(_POOLED_ROWS) / _POOLED_ROWS, "valid")
    return ((pooled - _LEAST_LIKENESS) / (1 - _LEAST_LIKENESS)).clip(0, 1)


def _means(values: Float[np.ndarray, " rows"], spans: np.ndarray) -> np.ndarray:
    """Each span's mean value. Its ends are in rows, and need not be whole."""
    sums = np.r_[0, np.cumsum(values, dtype=np.float64)]
    totals = np.diff(np.interp(spans, np.arange(len(sums)), sums))
    return (totals / np.maximum(np.diff(spans), 1e-6))[..., 0]
