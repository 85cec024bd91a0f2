"""What a search reads: video files, or the videos of a feature file. The two work alike."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.data_prep import feature_statistics
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Video
from tlrr_jax.readers import names
from tlrr_jax.readers.features import Features
from tlrr_jax.video import finding
from tlrr_jax.video.library import Library, closing_line

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer

_log = logging.getLogger(__name__)


def holds_features(place: str) -> bool:
    """A feature file, or a folder of arrays that holds no videos."""
    path = Path(place).expanduser()
    if not path.is_dir():
        return path.suffix.lower() in (".h5", ".hdf5", ".hdf")
    has_arrays = any(file.suffix.lower() in names.ARRAY_SUFFIXES for file in path.iterdir())
    return has_arrays and not any(map(finding.is_video, path.rglob("*")))


class VideoFiles:
    def __init__(self, places: Sequence[Path]) -> None:
        self.library = Library(places)
        self.is_several = self.library.is_several
        self.durations: dict[str, float] = {}  # Of the videos that `each` has given.

    @property
    def ids(self) -> list[str]:
        return list(self.library.paths)

    @property
    def has_unreadable(self) -> bool:
        return self.library.has_unreadable

    def choose(self, named: Iterable[str]) -> None:
        """Narrows the search to the `named` videos, or else to all but copies and our own clips."""
        if ids := list(named):
            self.library.keep(ids)
        else:
            self.library.skip_own_clips()
            self.library.skip_copies()

    def space(self, stated: str | None, *, has_run: bool) -> str | None:
        """Files can be encoded into any feature space."""
        return stated

    def each(self, localizer: "Localizer") -> Iterator[Video]:
        for video in self.library.readable(localizer.encode_each):
            self.durations[video.id] = video.duration
            yield video

    def video(self, localizer: "Localizer", id_: str) -> Video:
        return localizer.encode(self.library.paths[id_], name=id_)

    def summary(self, localizer: "Localizer") -> str:
        return self.library.summary("Searched", localizer.extractor.encoded)


class FeatureFile:
    """The videos of open features.

    Args:
        only: the one video to search, if not all.
        duration: that video's seconds, in place of what the file records.
        fps: the rows a second of videos whose duration the file does not record.
    """

    def __init__(
        self,
        features: Features,
        only: str | None = None,
        *,
        duration: float | None = None,
        fps: float | None = None,
    ) -> None:
        self._features, self._duration, self._fps = features, duration, fps or features.fps
        self.ids = list(features.ids) if only is None else [only]
        self.is_several = only is None
        self.durations: dict[str, float] = {}  # Of the videos that `each` has given.
        self._has_assumed_rate = False

    @property
    def has_unreadable(self) -> bool:
        return len(self.durations) < len(self.ids)

    def choose(self, named: Iterable[str]) -> None:
        """Narrows the search to the `named` videos, if there are any."""
        self.ids = list(dict.fromkeys(named)) or self.ids

    def space(self, stated: str | None, *, has_run: bool) -> str | None:
        """The rows' feature space. None means that of the run."""
        space = self._features.space(stated) if stated else self._features.recorded_space
        if not (space or has_run):
            raise InputError(
                f"{self._features.place} does not say which encoder made it. Name one with "
                "--encoder, or give the --run that was trained on such features."
            )
        return space

    def each(self, localizer: "Localizer") -> Iterator[Video]:
        """Names and skips the videos that cannot be read. Stops if none can."""
        for id_ in self.ids:
            try:
                rows = self._features.rows(id_)
                self._features.duration(id_)
            except InputError as error:
                if not self.is_several:
                    raise
                _log.error("%s", error)
                continue
            if not self.durations:
                self._check_encoder(localizer, id_, rows.shape[1])
            video = localizer.encode(rows, self._seconds(localizer, id_, len(rows)), name=id_)
            self.durations[id_] = video.duration
            yield video
        if not self.durations:
            raise InputError(f"None of the videos in {self._features.place} can be read.")

    def video(self, localizer: "Localizer", id_: str) -> Video:
        return localizer.encode(self._features.rows(id_), self.durations[id_], name=id_)

    def summary(self, localizer: "Localizer") -> str:
        return closing_line("Searched", len(self.durations), 0, len(self.ids) - len(self.durations))

    def _check_encoder(self, localizer: "Localizer", id_: str, width: int) -> None:
        place, expected = self._features.place, localizer.run.model.features
        catalog.check_features(self._features.describe(width, expected.space, 0), expected, place)
        feature_statistics.check_file(place, id_, localizer.run.data.statistics)

    def _seconds(self, localizer: "Localizer", id_: str, rows: int) -> float:
        known = self._features.duration(id_) if self._duration is None else self._duration
        if known is not None:
            return known
        if not (self._fps or localizer.run.supports.queries):
            raise InputError(
                f"{self._features.place} records no duration for {id_}, so its rows have no times. "
                f"Give {'--fps' if self.is_several else '--duration or --fps'}."
            )
        rate = self._fps or localizer.run.model.features.rows_per_second
        if not (self._fps or self._has_assumed_rate):
            self._has_assumed_rate = True
            _log.warning(
                "%s records no duration. At the run's %.3g rows a second, %.1f s for %s; set %s "
                "if the rate differs.",
                *(self._features.place, rate, rows / rate, id_),
                "--fps" if self.is_several else "--duration or --fps",
            )
        return rows / rate


Source = VideoFiles | FeatureFile
