"""The first pass: from the sketches alone, the videos that are worth judging for a sentence."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from tlrr_jax.inference import presence
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.library import sketches
from tlrr_jax.inference.library.collection import Collection, Sketched

# A sentence's shortlist holds this much work, in units of judging one part of a video.
BUDGET = 48.0
# The work of opening a video, and the seconds of it that take one unit to load.
_OPENING, _SECONDS_A_UNIT = 0.5, 500.0
_SPREAD = 1.4  # About that of any encoder, in units of a random direction's.
_OUT_OF_REACH = 2.5  # Spreads behind the best sketch, from which judging will not make up for it.
_SENTENCES_AT_ONCE = 32
_VALUES_HELD = 2**25  # Of videos that come one by one, beside those on a shortlist so far.


class Shortlisted(NamedTuple):
    videos: Collection
    asked: dict[int, list[int]]  # By position in `videos`, the sentences. The likeliest are first.
    searched: int  # How many videos there were in all,
    seconds: float  # and their length together.


class Shortlister:
    """Keeps the sketches of videos in memory for as long as its caller keeps the videos."""

    def __init__(self) -> None:
        self._sketches = weakref.WeakKeyDictionary[Video, sketches.Quantized]()
        self._last: tuple[list[weakref.ref[Video]], Sketched] = [], Sketched.join([])

    def __call__(
        self,
        videos: Iterable[Video],
        directions: Float[np.ndarray, "sentences width"],
        top: int,
        depth: float,
    ) -> Shortlisted:
        """`depth` multiplies the work allowed."""
        if isinstance(videos, Collection | Sequence):
            whole = self.collection(videos)
            asked = _choose(whole, directions, top, depth)
            return Shortlisted(whole, asked, len(whole), float(whole.seconds.sum()))
        # A video that misses a shortlist of some videos misses that of all, and can be let go.
        held, asked, seconds = self.collection([]), {}, list[float]()
        for batch in _batches(iter(videos)):
            seconds += [video.duration for video in batch]
            held = self.collection([*(held[position] for position in sorted(asked)), *batch])
            asked = _choose(held, directions, top, depth, keep_next=True)
        asked = _choose(held, directions, top, depth)
        return Shortlisted(held, asked, len(seconds), float(np.sum(seconds)))

    def collection(self, videos: Iterable[Video]) -> Collection:
        if isinstance(videos, Collection):
            return videos
        held = list(videos)
        ids, seconds = [video.id for video in held], [video.duration for video in held]
        return Collection(ids, seconds, held.__getitem__, lambda: self._sketched(held))

    def _sketched(self, videos: Sequence[Video]) -> Sketched:
        references, sketched = self._last
        if [reference() for reference in references] != videos:
            for video in videos:
                if video not in self._sketches:
                    self._sketches[video] = sketches.sketch(video.rows, video.duration)
            sketched = Sketched.join([self._sketches[video] for video in videos])
            self._last = list(map(weakref.ref, videos)), sketched
        return sketched


def _choose(
    videos: Collection,
    directions: Float[np.ndarray, "sentences width"],
    top: int,
    depth: float,
    *,
    keep_next: bool = False,
) -> dict[int, list[int]]:
    """With `keep_next`, also the video that ends a list, as it may end a later one too."""
    parts = np.minimum(videos.seconds / presence.PART_SECONDS * 2, presence.JUDGED_PARTS)
    work = _OPENING + parts / 2 + videos.seconds / _SECONDS_A_UNIT
    budget, numbers = depth * BUDGET, list(range(len(directions)))
    if len(videos) <= top + 1 or work.sum() <= budget:
        return dict.fromkeys(range(len(videos)), numbers)
    lists, reach = [], depth * _OUT_OF_REACH * _SPREAD / directions.shape[1] ** 0.5
    for first in range(0, len(directions), _SENTENCES_AT_ONCE):
        for estimates in _estimates(videos.sketched(), directions[first:][:_SENTENCES_AT_ONCE]).T:
            order = np.argsort(-estimates, kind="stable")
            affordable = int(np.searchsorted(np.cumsum(work[order]), budget, "right"))
            in_reach = int((estimates >= estimates[order[0]] - reach).sum())
            lists.append(order[: max(min(affordable, in_reach), top + 1) + keep_next].tolist())
    asked = defaultdict(list)
    for places in itertools.zip_longest(*lists):
        for number, position in enumerate(places):
            if position is not None:
                asked[position].append(number)
    return asked


def _estimates(
    sketched: Sketched, directions: Float[np.ndarray, "sentences width"]
) -> Float[np.ndarray, "videos sentences"]:
    """Each video's best pool, less what its length would give by luck, as `presence` ranks it."""
    cosines = sketches.products(sketched.pools, directions)
    pools_a_part = round(presence.PART_SECONDS / sketches.POOL_SECONDS)
    parts = np.maximum(np.rint(sketched.counts / pools_a_part), 1).astype(int)
    owners = np.repeat(np.arange(len(parts)), parts)
    starts = _starts(sketched.counts)[owners] + sketches.places_in_groups(parts) * pools_a_part
    by_part = np.maximum.reduceat(cosines, starts)
    best = np.maximum.reduceat(by_part, _starts(parts))
    luck = presence.LUCK * _SPREAD / directions.shape[1] ** 0.5
    rivals = np.add.reduceat(np.exp((by_part - best[owners]) / luck), _starts(parts))
    return best + luck * np.log(rivals / parts[:, None])


def _starts(sizes: Int[np.ndarray, " groups"]) -> Int[np.ndarray, " groups"]:
    return np.cumsum(sizes) - sizes


def _batches(videos: Iterator[Video]) -> Iterator[list[Video]]:
    batch, values = list[Video](), 0
    for video in videos:
        batch.append(video)
        values += video.rows.size
        if values >= _VALUES_HELD:
            yield batch
            batch, values = [], 0
    yield batch
