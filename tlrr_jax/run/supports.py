"""A run's labelled moments, with what its model keeps of each to use it as a support."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax import threads
from tlrr_jax.data_prep.recordings import KnownRecordings
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Bank, Embed, HostArrays, Model
from tlrr_jax.records import Query, VideoRows
from tlrr_jax.run.stretches import Scale, crop


@dataclasses.dataclass(frozen=True)
class Supports:
    """Row `i` of every array describes the first span of `queries[i]`."""

    queries: tuple[Query, ...] = ()
    text: HostArrays = dataclasses.field(default_factory=dict)
    moment: HostArrays = dataclasses.field(default_factory=dict)
    # Empty rows in place of those taken out. The bank keeps its shape, so nothing compiles again.
    padding: int = 0
    # The seconds of its video that each moment was read in. None: the whole of every video.
    stretches: Float[np.ndarray, "supports 2"] | None = None

    @classmethod
    def build(
        cls,
        model: Model,
        queries: Sequence[Query],
        rows: VideoRows,
        embed: Embed,
        scale: Scale | None = None,
        *,
        are_added: bool = False,
    ) -> "Supports":
        if not (model.uses_supports or are_added):
            return cls(tuple(queries))
        cropped = crop(queries, rows, scale)
        by_video = defaultdict(list)
        for index, query in sorted(enumerate(cropped.queries), key=lambda item: item[1].video):
            by_video[query.video].append(index)
        prepared: dict[int, HostArrays] = {}
        read = threads.map_in_order(cropped.rows, by_video)
        for group, shown in zip(by_video.values(), read, strict=True):
            spans = [cropped.queries[index].spans[0] for index in group]
            seconds = cropped.queries[group[0]].seconds
            of_video = inputs.prepare_supports(model, shown, seconds, spans)
            prepared.update(zip(group, of_video, strict=True))
        moments = [prepared[index] for index in range(len(queries))]
        text = inputs.prepare_text(model, [query.sentence for query in queries], embed)
        stretches = np.array(cropped.stretches) if scale else None
        return cls(tuple(queries), text, inputs.stack(moments), stretches=stretches)

    def without(self, scored: Sequence[Query]) -> "Supports":
        """Takes out these queries, and their copies: a set being scored supports nothing."""
        pairs = {(query.recording, query.sentence) for query in scored}
        kept = [k for k, q in enumerate(self.queries) if (q.recording, q.sentence) not in pairs]
        return Supports(
            tuple(self.queries[index] for index in kept),
            {name: array[kept] for name, array in self.text.items()},
            {name: array[kept] for name, array in self.moment.items()},
            self.padding + len(self.queries) - len(kept),
            None if self.stretches is None else self.stretches[kept],
        )

    def __add__(self, other: "Supports") -> "Supports":
        def join(first: HostArrays, second: HostArrays) -> HostArrays:
            # Of its training labels, a model that only takes examples keeps no arrays.
            return {
                name: np.concatenate([first[name], rows])
                if first
                else np.pad(rows, ((len(self.queries), 0), (0, 0)))
                for name, rows in second.items()
            }

        return Supports(
            self.queries + other.queries,
            join(self.text, other.text),
            join(self.moment, other.moment),
            stretches=np.concatenate([self._read_in, other._read_in]),
        )

    def bank(self) -> Bank | None:
        """The arrays that the model sees, still on the host. None if it uses no supports."""
        if not (self.text or self.moment):
            return None

        def padded(array: np.ndarray, fill: float = 0) -> np.ndarray:
            padding = np.full((self.padding, *array.shape[1:]), fill, array.dtype)
            return np.concatenate([array, padding]) if self.padding else array

        starts, seconds = self._read_in[:, :1], np.diff(self._read_in)
        moments = np.reshape([query.spans[0] for query in self.queries], (-1, 2))
        arrays = (
            {name: padded(array) for name, array in self.text.items()},
            {name: padded(array) for name, array in self.moment.items()},
            padded(((moments - starts) / seconds).clip(0, 1).astype(np.float32)),
            padded(seconds[:, 0].astype(np.float32), 1),
            padded(self.sources([query.recording for query in self.queries]), -1),
        )
        return Bank._make(arrays)

    def sources(self, recordings: Sequence[str]) -> Int[np.ndarray, " recordings"]:
        """The numbers by which a model tells recordings apart. -1: the bank has none of it."""
        return np.array([self._numbers.get(recording, -1) for recording in recordings], np.int32)

    @functools.cached_property
    def recordings(self) -> KnownRecordings:
        return KnownRecordings(self.queries)

    @property
    def _read_in(self) -> Float[np.ndarray, "supports 2"]:
        if self.stretches is not None:
            return self.stretches
        return np.reshape([(0, query.seconds) for query in self.queries], (-1, 2))

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {query.recording: index for index, query in enumerate(self.queries)}


def true_fractions(queries: Sequence[Query]) -> Float[np.ndarray, "queries spans 2"]:
    """True spans as fractions of their videos. A query with fewer repeats its first."""
    most = max((len(query.spans) for query in queries), default=1)
    padded = [query.spans + query.spans[:1] * (most - len(query.spans)) for query in queries]
    durations = np.array([query.seconds for query in queries])
    return (np.reshape(padded, (-1, most, 2)) / durations[:, None, None]).astype(np.float32)
