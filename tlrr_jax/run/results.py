"""What scoring a run gives: typed records, and their form in `results.json` and beside it.

All metrics are in percent.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from etils import epath

from tlrr_jax.errors import InputError
from tlrr_jax.records import TRAIN, VAL, FeatureDescription, Query
from tlrr_jax.run import storage

PRIOR = "prior"  # The control that every score stands beside: the best fixed window.


@dataclasses.dataclass(frozen=True)
class Scores:
    """Metrics by name, as in `scores["R1@0.5"]`."""

    means: dict[str, float]
    intervals: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # 95%: low, high.

    def __getitem__(self, metric: str) -> float:
        return self.means[metric]

    def to_json(self) -> dict[str, Any]:
        return self.means | ({"intervals": self.intervals} if self.intervals else {})

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Scores":
        means = dict(record)
        return Scores(intervals=means.pop("intervals", {}), means=means)


@dataclasses.dataclass(frozen=True, kw_only=True)
class StressResult(Scores):
    """The scores of `n` queries under one stress test."""

    n: int
    changed: int  # The others had nothing that the test could change, and keep their answers.
    effect: Scores  # These scores less those of the same queries without the stress.

    def to_json(self) -> dict[str, Any]:
        counts = {"n": self.n, "changed": self.changed}
        return counts | super().to_json() | {"effect": self.effect.to_json()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        means = dict(record)
        others = {key: means.pop(key) for key in ("n", "changed", "intervals")}
        return cls(effect=Scores.from_json(means.pop("effect")), means=means, **others)


@dataclasses.dataclass(frozen=True)
class CommonestAnswer:
    span: list[float]  # As fractions of the video.
    share: float  # Of the queries, those that have it as their best answer.
    hardly_varies: bool  # Whether that is so many that the model is close to a fixed window.


@dataclasses.dataclass(frozen=True)
class ConfidenceBin:
    """The best answers whose confidence lies in one fifth of the scale."""

    confidence: list[float]  # The fifth's two ends.
    n: int
    stated: float  # Their mean confidence.
    hit: float  # How many of them reach IoU 0.5.


@dataclasses.dataclass(frozen=True)
class ConfidenceResult:
    """A part is None where the run is not calibrated for it."""

    reliability: list[ConfidenceBin] | None = None
    found_if_present: float | None = None  # How often a sentence is found in its own video,
    found_if_absent: float | None = None  # and in another video of the set.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitResult(Scores):
    """A run's scores on one split of `n` queries."""

    n: int
    controls: dict[str, Scores]
    seconds: float  # To answer them all, compilation included.
    confidence: ConfidenceResult
    commonest_answer: CommonestAnswer | None = None  # Older runs did not record it.
    stress: dict[str, StressResult] = dataclasses.field(default_factory=dict)  # By test.

    def to_json(self) -> dict[str, Any]:
        confidence = dataclasses.asdict(self.confidence)
        return {
            "n": self.n,
            **super().to_json(),
            "controls": {name: scores.to_json() for name, scores in self.controls.items()},
            "seconds": self.seconds,
            "confidence": {key: value for key, value in confidence.items() if value is not None},
            "commonest_answer": self.commonest_answer and dataclasses.asdict(self.commonest_answer),
            "stress": {test: result.to_json() for test, result in self.stress.items()},
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        means, confidence = dict(record), dict(record["confidence"])
        del means["confidence"]
        if bins := confidence.get("reliability"):
            confidence["reliability"] = [ConfidenceBin(**values) for values in bins]
        controls = {name: Scores(values) for name, values in means.pop("controls").items()}
        others = {key: means.pop(key) for key in ("n", "intervals", "seconds")}
        if commonest := means.pop("commonest_answer", None):
            others["commonest_answer"] = CommonestAnswer(**commonest)
        others["stress"] = {
            k: StressResult.from_json(v) for k, v in means.pop("stress", {}).items()
        }
        return cls(means, controls=controls, confidence=ConfidenceResult(**confidence), **others)


@dataclasses.dataclass(frozen=True)
class ScoredData:
    dataset: str
    generated: bool
    fingerprint: str
    features: FeatureDescription
    queries: dict[str, int]  # By split.
    counts: dict[str, int]  # Of rows clipped, dropped or skipped, and of videos in two splits.


@dataclasses.dataclass(frozen=True)
class Results:
    """`results.json`: the scores of every test set, and what is needed to trust them."""

    splits: dict[str, SplitResult]
    run: str  # The run folder.
    model: dict[str, Any]  # The `model.*` keys.
    seed: int
    steps: int | None
    chosen_step: int
    finished: bool
    training_seconds: float
    validation: SplitResult | None
    supports: int
    data: ScoredData
    encoders: dict[str, dict[str, str]]
    devices: dict[str, Any]  # These two are of the process that scored,
    versions: dict[str, str]
    trained_with: dict[str, Any] = dataclasses.field(default_factory=dict)  # and this of training.

    def to_json(self) -> dict[str, Any]:
        data = dataclasses.asdict(self.data)
        data |= data.pop("counts")
        return vars(self) | {
            "format_version": storage.FORMAT_VERSION,
            "splits": {name: result.to_json() for name, result in self.splits.items()},
            "validation": self.validation and self.validation.to_json(),
            "data": data,
        }

    @classmethod
    def read(cls, folder: epath.Path) -> Self:
        stored = storage.read_versioned(folder / storage.RESULTS)
        with storage.naming_damage(folder / storage.RESULTS):
            del stored["format_version"]
            counts = stored["data"]
            data = {
                key: counts.pop(key) for key in ("dataset", "generated", "fingerprint", "queries")
            }
            features = FeatureDescription(**counts.pop("features"))
            stored["data"] = ScoredData(features=features, counts=counts, **data)
            stored["splits"] = {k: SplitResult.from_json(v) for k, v in stored["splits"].items()}
            if stored["validation"]:
                stored["validation"] = SplitResult.from_json(stored["validation"])
            return cls(**stored)


@dataclasses.dataclass(frozen=True)
class AnsweredQuery:
    """A row of `predictions/SPLIT.jsonl`, with the same row of `details/SPLIT.jsonl`."""

    query: Query
    spans: list[list[float]]  # [start, end, score], best first.
    confidence: float | None = None  # Of the best span.
    supports: list[dict[str, Any]] | None = None  # The heaviest: id, video, query and weight.
    # By stress test, the query as that test changed it, and its answer.
    stress: dict[str, "AnsweredQuery"] = dataclasses.field(default_factory=dict)


def test_sets(splits: Collection[str]) -> list[str]:
    """Validation stands in where there is no test set."""
    tests = [split for split in splits if split not in (TRAIN, VAL)]
    return tests or [split for split in splits if split == VAL]


def answer_files(
    folder: epath.Path, split: str, answers: Sequence[AnsweredQuery]
) -> dict[epath.Path, str]:
    """The text of the split's two files."""
    predictions, details = [], []
    for answer in answers:
        query = answer.query
        predictions.append(
            {"id": query.id, "video": query.video, "query": query.sentence, "spans": answer.spans}
        )
        known = {"id": query.id, "duration": query.duration, "truth": query.spans}
        more = {
            "recording": query.recording,
            "confidence": answer.confidence,
            "supports": answer.supports,
            "stress": {test: _stressed_row(under) for test, under in answer.stress.items()} or None,
        }
        details.append(known | {key: value for key, value in more.items() if value is not None})
    texts = ("".join(json.dumps(row) + "\n" for row in rows) for rows in (predictions, details))
    return dict(zip(storage.answer_paths(folder, split), texts, strict=True))


def read_answers(folder: epath.Path, split: str) -> list[AnsweredQuery]:
    def answer(row: dict[str, Any], details: dict[str, Any]) -> AnsweredQuery:
        about = row["id"], row["video"], row["query"], tuple(map(tuple, details["truth"]))
        query = Query(*about, details["duration"], recording=details.get("recording", ""))
        stress = {test: _stressed(query, row) for test, row in details.get("stress", {}).items()}
        return AnsweredQuery(
            query, row["spans"], details.get("confidence"), details.get("supports"), stress
        )

    try:
        lines = (path.read_bytes().splitlines() for path in storage.answer_paths(folder, split))
        return [answer(*map(json.loads, pair)) for pair in zip(*lines, strict=True)]
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder} has missing or damaged predictions: {error}") from None


def _stressed_row(answer: AnsweredQuery) -> dict[str, Any]:
    query = answer.query
    return {
        "video": query.video,
        "query": query.sentence,
        "truth": query.spans,
        "spans": answer.spans,
    }


def _stressed(query: Query, row: Mapping[str, Any]) -> AnsweredQuery:
    truth = tuple(map(tuple, row["truth"]))
    changed = dataclasses.replace(query, video=row["video"], sentence=row["query"], spans=truth)
    return AnsweredQuery(changed, row["spans"])
