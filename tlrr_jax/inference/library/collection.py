"""`Collection`: videos with their sketches, whose rows are loaded only when they are read."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.library import sketches
from tlrr_jax.inference.library.sketches import Quantized
from tlrr_jax.inference.speech.transcript import Transcripts
from tlrr_jax.readers import names
from tlrr_jax.records import Rows

_VALUES_KEPT = 2**23  # Of the videos read last, which the next search is likely to read too.


class Sketched(NamedTuple):
    """The sketches of some videos, end to end."""

    pools: Quantized
    counts: Int[np.ndarray, " videos"]  # How many pools each video has.

    @classmethod
    def join(cls, parts: Sequence[Quantized]) -> "Sketched":
        counts = np.array([len(part.codes) for part in parts], int)
        empty = sketches.quantize(np.zeros((0, 1)))
        return cls(sketches.concatenate(parts) if parts else empty, counts)

    def sample(self, most: int) -> Rows:
        """Pooled rows from all over the videos."""
        count = len(self.pools.codes)
        return self.pools.part(np.linspace(0, count - 1, min(most, count)).astype(int)).restored()


class Collection:
    """It never changes, and can stand wherever a list of videos can.

    Args:
        load: gives the video at a position.
        sketched: gives all the sketches. It is called once, if they are needed.
        transcripts: of the videos that have subtitles.
    """

    def __init__(
        self,
        ids: Sequence[str],
        seconds: Sequence[float],
        load: Callable[[int], Video],
        sketched: Callable[[], Sketched],
        transcripts: Transcripts | None = None,
    ) -> None:
        self.ids, self.transcripts = list(ids), transcripts or Transcripts({})
        self.seconds: Float[np.ndarray, " videos"] = np.array(seconds, float)
        self._load, self.sketched = load, functools.cache(sketched)
        self._kept, self._keeping = OrderedDict[int, Video](), threading.Lock()

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Video]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> Video:
        with self._keeping:
            video = self._kept.get(position) or self._load(position)
            self._kept[position] = video
            self._kept.move_to_end(position)
            values = sum(kept.rows.size for kept in self._kept.values())
            while values > _VALUES_KEPT and len(self._kept) > 1:
                values -= self._kept.popitem(last=False)[1].rows.size
        return video

    @functools.cached_property
    def durations(self) -> dict[str, float]:
        return dict(zip(self.ids, self.seconds.tolist(), strict=True))

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {id_: position for position, id_ in enumerate(self.ids)}

    def named(self, id_: str) -> Video:
        if id_ not in self.positions:
            raise InputError(f"There is no video {id_!r}.{names.suggestion(id_, self.ids)}")
        return self[self.positions[id_]]
