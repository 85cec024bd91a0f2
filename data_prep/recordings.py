"""Which videos are one recording. Splits, supports and leak counts compare only that.

Two videos are one recording if they have exactly the same id or the same feature rows, or if they
are cuts of one QVHighlights video.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tlrr_jax import digests
from tlrr_jax.encoders.catalog import Pin
from tlrr_jax.readers import names
from tlrr_jax.records import FeatureDescription, FeatureStatistics, Query, Rows, recording_by_name

_SAME_LENGTH_SECONDS = 0.1


def content_digest(rows: Rows) -> str:
    """Empty for a video that never changes: two blank videos are not copies of each other."""
    if (rows == rows[0]).all():
        return ""
    return digests.of_bytes(np.ascontiguousarray(rows, np.float32).data)[:24]


class KnownRecordings:
    """The recordings that a run holds labels of."""

    def __init__(self, labelled: Iterable[Query] = ()) -> None:
        self._by_content: dict[str, str] = {}
        self._by_name: dict[str, str] = {}
        self._without_content: dict[str, list[Query]] = defaultdict(list)
        for query in {(query.video, query.content): query for query in labelled}.values():
            self._by_name[recording_by_name(query.video)] = query.recording
            if query.content:
                self._by_content[query.content] = query.recording
            elif query.content is None:
                self._without_content[names.base_name(query.video)].append(query)

    def find(self, video: str, content: str, seconds: float) -> str | None:
        """The recording that this video is, if it is one of these."""
        if recording := self._by_content.get(content, self._by_name.get(recording_by_name(video))):
            return recording
        # Run formats 1 and 2 stored no digests. There, `a` is `videos/a` if it is as long.
        for query in self._without_content.get(names.base_name(video), ()):
            is_as_long = abs(query.seconds - seconds) < _SAME_LENGTH_SECONDS
            if is_as_long and names.may_be_same(query.video, video):
                return query.recording
        return None


class Expected(NamedTuple):
    """What a trained run needs the ingest to know, when it is given further data."""

    features: FeatureDescription  # Videos are encoded like these, and other features refused.
    encoders: Mapping[str, Pin]
    recordings: KnownRecordings
    statistics: FeatureStatistics | None = None


def identify(
    queries: Sequence[Query], contents: Mapping[str, str], known: KnownRecordings | None = None
) -> list[Query]:
    """Sets each query's `recording` and `content`, given each video's `content_digest`.

    A recording goes by the name that a run `known` to hold it uses, or else by its first name.
    """
    recordings = _join_copies(contents)
    durations = {query.video: query.seconds for query in queries} if known else {}
    renamed = {
        recordings[video]: name
        for video, seconds in durations.items()
        if known and (name := known.find(video, contents[video], seconds))
    }
    return [
        dataclasses.replace(
            query,
            recording=renamed.get(recordings[query.video], recordings[query.video]),
            content=contents[query.video],
        )
        for query in queries
    ]


def _join_copies(contents: Mapping[str, str]) -> dict[str, str]:
    """Each video's recording, by union-find: one copied cut joins all cuts of both recordings."""
    parents: dict[str, str] = {}

    def root(video: str) -> str:
        name = recording_by_name(video)
        while name in parents:
            name = parents[name]
        return name

    first_video: dict[str, str] = {}
    for video, content in sorted(contents.items()):
        first, second = sorted([root(video), root(first_video.setdefault(content, video))])
        if content and first != second:
            parents[second] = first
    return {video: root(video) for video in contents}
