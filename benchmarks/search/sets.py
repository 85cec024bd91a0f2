"""The public sets, as feature rows and queries."""

import csv
import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.figures import in_half_b
from tlrr_jax.data_prep import clipping
from tlrr_jax.readers import annotations
from tlrr_jax.readers.features import Features
from tlrr_jax.records import Query, Rows

THUMOS_FEATURES = "thumos/caption_minilm_validation.h5"


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    name: str
    space: str
    queries: Sequence[Query]
    rows: Mapping[str, Rows]  # Of the queries' videos, and perhaps of others.

    @functools.cached_property
    def durations(self) -> dict[str, float]:
        """Of the queries' videos, by id in order."""
        return dict(sorted({query.video: query.seconds for query in self.queries}.items()))

    def only(self, videos: Iterable[str]) -> "Labelled":
        kept = set(videos)
        return dataclasses.replace(self, queries=[q for q in self.queries if q.video in kept])

    def halves(self) -> tuple["Labelled", "Labelled"]:
        half_b = {query.video for query in self.queries if in_half_b(query.recording)}
        return self.only(self.durations.keys() - half_b), self.only(half_b)


@dataclasses.dataclass(frozen=True)
class Bench:
    """What the command was told, and the sets, each read once."""

    data: Path
    every: int
    runs: Path
    steps: int | None

    @functools.cached_property
    def charades(self) -> Labelled:
        queries = self.queries("charades/charades_sta_test.txt")
        return self._with_rows("Charades", "clip-b32", queries, "charades/clip_b32_test_videos.h5")

    @functools.cached_property
    def qvhighlights(self) -> Labelled:
        queries = self.queries("qvhighlights/highlight_val_release.jsonl")
        features = "qvhighlights/caption_minilm_val.h5"
        return self._with_rows("QVHighlights", "minilm", queries, features)

    @functools.cached_property
    def thumos(self) -> Labelled:
        queries = self.queries("thumos/validation.jsonl")
        return self._with_rows("THUMOS14", "minilm", queries, THUMOS_FEATURES)

    @functools.cached_property
    def msrvtt(self) -> Labelled:
        """A clip's sentence is true of all of it."""
        with Features(self.data / "msrvtt/siglip2.h5") as features:
            seconds = {video: features.duration(video) for video in features.ids}
        with (self.data / "msrvtt/sentences.csv").open(encoding="utf-8") as file:
            sentences = {row["video"]: row["query"] for row in csv.DictReader(file)}
        queries = [
            Query(video, video, sentence, ((0, seconds[video]),), seconds[video])
            for video, sentence in sentences.items()
        ]
        return self._with_rows("MSR-VTT", "siglip2-base", queries, "msrvtt/siglip2.h5")

    def queries(self, file: str) -> list[Query]:
        return clipping.clip_to_videos(annotations.read(self.data / file))[0]

    def absent(self, labelled: Labelled, kind: str) -> list[Query]:
        """Sentences that the set's videos do not show: `alike` its own, or `unrelated`."""
        path = self.data / f"absent/{labelled.name.lower()}_{kind}.jsonl"
        rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        return [
            Query(f"{kind}/{number}", row["video"], row["query"], (), seconds)
            for number, row in enumerate(rows)
            if (seconds := labelled.durations.get(row["video"]))
        ]

    def _with_rows(self, name: str, space: str, queries: list[Query], file: str) -> Labelled:
        with Features(self.data / file) as features:
            rows = {video: features.rows(video) for video in {query.video for query in queries}}
        return Labelled(name, space, queries, rows)


def by_video(queries: Iterable[Query]) -> dict[str, list[Query]]:
    groups = defaultdict(list)
    for query in queries:
        groups[query.video].append(query)
    return groups


def joined(labelled: Labelled, seconds: int) -> Labelled:
    """Videos of a row a second, shuffled and joined until each lasts at least `seconds`."""
    asked, queries, rows = by_video(labelled.queries), [], {}
    parts, moved, length = [], [], 0
    for video in np.random.default_rng(0).permutation(list(labelled.durations)).tolist():
        part = labelled.rows[video]
        for query in asked[video]:
            spans = length + np.array(query.spans) * len(part) / query.seconds
            moved.append((query, tuple(map(tuple, spans.tolist()))))
        parts.append(part)
        length += len(part)
        if length >= seconds:
            name = f"joined-up-to-{video}"
            rows[name] = np.concatenate(parts)
            queries += [Query(q.id, name, q.sentence, spans, length) for q, spans in moved]
            parts, moved, length = [], [], 0
    return dataclasses.replace(labelled, queries=queries, rows=rows)
