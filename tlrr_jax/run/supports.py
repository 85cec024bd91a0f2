"""A run's labelled moments, with what its model keeps of each to use it as a support."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.errors import InputError
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Bank, Embed, HostArrays, Model
from tlrr_jax.readers import names
from tlrr_jax.records import Query, VideoRows, source_video


@dataclasses.dataclass(frozen=True)
class Supports:
    """Row `i` of every array describes the first span of `queries[i]`."""

    queries: tuple[Query, ...] = ()
    text: HostArrays = dataclasses.field(default_factory=dict)
    moment: HostArrays = dataclasses.field(default_factory=dict)
    # Rows taken out leave blanks in the bank, so that its compiled programs still serve.
    blanks: int = 0

    @classmethod
    def build(
        cls, model: Model, queries: Sequence[Query], rows: VideoRows, embed: Embed
    ) -> "Supports":
        if not model.uses_supports:
            return cls(tuple(queries))
        moments: list[HostArrays] = [{}] * len(queries)
        by_video = sorted(enumerate(queries), key=lambda item: item[1].video)
        for video, group in itertools.groupby(by_video, lambda item: item[1].video):
            shown = rows(video)
            for index, query in group:
                moments[index] = inputs.prepare_support(model, shown, query.seconds, query.spans[0])
        text = inputs.prepare_text(model, [query.sentence for query in queries], embed)
        return cls(tuple(queries), text, inputs.stack(moments))

    def without(self, scored: Sequence[Query], copies: Mapping[str, str] = {}) -> "Supports":
        """A support never comes from the set being scored, nor from `copies` of its videos."""
        videos = {query.video for query in scored}
        firsts = {copies[video] for video in videos if video in copies}
        copied = {video for video, first in copies.items() if first in firsts} - videos
        pairs = {(self.name_of(query.video), query.sentence) for query in scored}
        kept = [
            k
            for k, own in enumerate(self.queries)
            if (own.video, own.sentence) not in pairs and own.video not in copied
        ]
        return Supports(
            tuple(self.queries[index] for index in kept),
            {name: array[kept] for name, array in self.text.items()},
            {name: array[kept] for name, array in self.moment.items()},
            self.blanks + len(self.queries) - len(kept),
        )

    def __add__(self, other: "Supports") -> "Supports":
        def join(first: HostArrays, second: HostArrays) -> HostArrays:
            return {name: np.concatenate([first[name], second[name]]) for name in first}

        return Supports(
            self.queries + other.queries,
            join(self.text, other.text),
            join(self.moment, other.moment),
        )

    def bank(self) -> Bank | None:
        """The arrays that the model sees, still on the host. None if it uses no supports."""
        if not (self.text or self.moment):
            return None

        def padded(array: np.ndarray, blank: float = 0) -> np.ndarray:
            blanks = np.full((self.blanks, *array.shape[1:]), blank, array.dtype)
            return np.concatenate([array, blanks]) if self.blanks else array

        arrays = (
            {name: padded(array) for name, array in self.text.items()},
            {name: padded(array) for name, array in self.moment.items()},
            padded(true_fractions(self.queries)[:, 0]),
            padded(np.array([query.seconds for query in self.queries], np.float32), 1),
            padded(self.sources([query.video for query in self.queries]), -1),
        )
        return Bank._make(arrays)

    def sources(self, videos: Sequence[str]) -> Int[np.ndarray, " videos"]:
        """Each video's recording on the bank's numbering, or -1."""
        recordings = (source_video(self.name_of(video)) for video in videos)
        return np.array([self._numbers.get(recording, -1) for recording in recordings], np.int32)

    def name_of(self, video: str) -> str:
        """The bank's name for a video that it holds under an id, a file name or a path."""
        with contextlib.suppress(InputError):  # It could be any of several: then it is none.
            return self._find(video) or video
        return video

    @functools.cached_property
    def _find(self) -> names.Finder:
        return names.Finder({query.video for query in self.queries})

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {source_video(query.video): index for index, query in enumerate(self.queries)}


def true_fractions(queries: Sequence[Query]) -> Float[np.ndarray, "queries spans 2"]:
    """True spans as fractions of their videos. A query with fewer repeats its first."""
    most = max((len(query.spans) for query in queries), default=1)
    padded = [query.spans + query.spans[:1] * (most - len(query.spans)) for query in queries]
    durations = np.array([query.seconds for query in queries])
    return (np.reshape(padded, (-1, most, 2)) / durations[:, None, None]).astype(np.float32)
