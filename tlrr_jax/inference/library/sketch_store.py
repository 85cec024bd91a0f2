"""The sketches of one library on disk, each under a fingerprint of its video."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from tlrr_jax.inference.library import index_file, sketches
from tlrr_jax.inference.library.collection import Sketched
from tlrr_jax.inference.library.sketches import Quantized
from tlrr_jax.records import Rows


class Entry(NamedTuple):
    duration: float
    flaws: Sequence[str]  # As `Extracted.flaws`.
    pools: Quantized


class SketchStore:
    def __init__(self, *key: object) -> None:
        self._path = index_file.path_for("sketches", *key)
        record, arrays = index_file.read(self._path)
        self.entries: dict[str, Entry] = {}
        self._saved: tuple[list[str], Sketched] = [], Sketched.join([])
        if record:
            pools = Quantized(arrays["codes"], arrays["scales"])
            self._adopt(record["videos"], Sketched(pools, arrays["counts"]))

    def add(self, fingerprint: str, rows: Rows, duration: float, flaws: Sequence[str] = ()) -> None:
        if fingerprint in self.entries:  # The file may have been growing when it was last encoded.
            self._saved = [], Sketched.join([])
        self.entries[fingerprint] = Entry(duration, flaws, sketches.sketch(rows, duration))

    def sketched(self, fingerprints: Sequence[str]) -> Callable[[], Sketched]:
        """For a `Collection`. Nothing is copied if these are the videos that were saved."""
        order, saved = self._saved
        if order == list(fingerprints):
            return lambda: saved
        parts = [self.entries[fingerprint].pools for fingerprint in fingerprints]
        return lambda: Sketched.join(parts)

    def save(self, searched: Sequence[str], others: Collection[str] = ()) -> None:
        """Keeps the `searched` videos, and any of the `others` that it has. It drops the rest."""
        order = [key for key in dict.fromkeys([*searched, *others]) if key in self.entries]
        if order == self._saved[0] or (others and set(order) == set(self._saved[0])):
            return
        sketched = self.sketched(order)()
        videos = [(key, *self.entries[key][:2]) for key in order]
        arrays = {"counts": sketched.counts, **sketched.pools._asdict()}
        index_file.write(self._path, {"videos": videos}, arrays)
        self._adopt(videos, sketched)

    def _adopt(self, videos: Sequence[Sequence], sketched: Sketched) -> None:
        """Entries become views of the joined arrays, so that memory holds each sketch once."""
        stops = np.cumsum(sketched.counts).tolist()
        entries = {
            key: Entry(duration, flaws, sketched.pools.part(slice(start, stop)))
            for (key, duration, flaws), start, stop in zip(videos, [0, *stops], stops, strict=False)
        }
        self.entries, self._saved = entries, (list(entries), sketched)
