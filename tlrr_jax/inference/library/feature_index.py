"""`FeatureIndex`: the videos of a feature file, with their sketches kept on disk."""

import functools
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax import digests
from tlrr_jax.data_prep import feature_statistics
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.library.collection import Collection
from tlrr_jax.inference.library.sketch_store import SketchStore
from tlrr_jax.readers import names
from tlrr_jax.readers.features import Features

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer

_log = logging.getLogger(__name__)


class FeatureIndex:
    """Opening one reads the videos that are new. It names and skips those that cannot be read.

    Args:
        ids: the videos to search. Unset: all.
        is_several: False if one video was asked for by name, whose faults then stop the search.
        duration: that video's seconds, in place of what the file records.
        fps: the rows a second of videos whose duration the file does not record.
    """

    def __init__(
        self,
        localizer: "Localizer",
        features: Features,
        ids: Sequence[str] | None = None,
        *,
        is_several: bool = True,
        duration: float | None = None,
        fps: float | None = None,
    ) -> None:
        self._localizer, self._features, self._is_several = localizer, features, is_several
        self._duration, self._fps = duration, fps or features.fps
        run, started = localizer.run, time.time()
        self._assumed = run.model.features.rows_per_second if run.supports.queries else None
        store = SketchStore(os.path.abspath(features.place), self._fps, self._assumed, duration)  # noqa: PTH100
        state = functools.cache(_state)
        keys, is_settled = {}, True
        for id_ in features.ids if ids is None else ids:
            changed, digest = state(tuple(features.files([id_])))
            keys[id_], is_settled = (
                f"{digest} {id_}",
                is_settled and digests.is_settled(changed, started),
            )
        for id_, key in list(keys.items()):
            if key not in store.entries and not self._add(store, id_, key):
                del keys[id_]
        if not keys:
            raise InputError(f"None of the videos in {features.place} can be read.")
        if is_settled and ids is None:
            store.save(list(keys.values()))
        self._check_encoder(next(iter(keys)))
        entries, kept = [store.entries[key] for key in keys.values()], list(keys)
        if notice := next((entry.flaws[0] for entry in entries if entry.flaws), None):
            _log.warning("%s %s", features.place, notice)

        def load(position: int) -> Video:
            id_ = kept[position]
            return localizer.encode(features.rows(id_), entries[position].duration, name=id_)

        seconds = [entry.duration for entry in entries]
        self.videos = Collection(kept, seconds, load, store.sketched(list(keys.values())))

    def find(self, name: str, fingerprint: str, folder: Path) -> Video | None:
        """As `Index.find`. A feature file's videos go by their names alone."""
        id_ = self._finder(name)
        return None if id_ is None else self.videos.named(id_)

    @functools.cached_property
    def _finder(self) -> names.Finder:
        return names.Finder(self.videos.ids)

    def _add(self, store: SketchStore, id_: str, key: str) -> bool:
        try:
            rows, recorded = self._features.rows(id_), self._features.duration(id_)
        except InputError as error:
            if not self._is_several:
                raise
            _log.error("%s", error)
            return False
        if not store.entries:
            self._check_encoder(id_)
        seconds, notices = self._seconds(id_, len(rows), recorded)
        self._localizer.encode(rows, seconds, name=id_)  # Refuses rows of another width.
        store.add(key, rows, seconds, notices)
        return True

    def _check_encoder(self, id_: str) -> None:
        features, run = self._features, self._localizer.run
        described = features.describe(features.rows(id_).shape[1], run.model.features.space, 0)
        catalog.check_features(described, run.model.features, features.place)
        feature_statistics.check_file(features.place, id_, run.data.statistics)

    def _seconds(self, id_: str, rows: int, recorded: float | None) -> tuple[float, list[str]]:
        """A video's duration, and what to tell the user if it is a guess."""
        known = recorded if self._duration is None else self._duration
        if known is not None:
            return known, []
        if self._fps:
            return rows / self._fps, []
        flags = "--fps" if self._is_several else "--duration or --fps"
        if not self._assumed:
            raise InputError(
                f"{self._features.place} records no duration for {id_}, so its rows have no times. "
                f"Give {flags}."
            )
        seconds = rows / self._assumed
        return seconds, [
            f"records no duration. At the run's {self._assumed:.3g} rows a second, "
            f"{seconds:.1f} s for {id_}; set {flags} if the rate differs."
        ]


def _state(paths: tuple[Path, ...]) -> tuple[float, str]:
    """When the last of the files changed, and a digest that changes whenever one does."""
    stats = [path.stat() for path in paths]
    digest = digests.of_value([(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])
    return max(stat.st_ctime for stat in stats), digest
