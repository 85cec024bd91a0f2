"""What a command searches: video files, or the videos of a feature file. The two work alike.

Each can name its videos before any model is loaded, so that a wrong name is told at once.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tlrr_jax.errors import InputError
from tlrr_jax.inference.library.feature_index import FeatureIndex
from tlrr_jax.inference.library.index import Index
from tlrr_jax.inference.library.listing import Listing
from tlrr_jax.readers import names
from tlrr_jax.readers.features import Features
from tlrr_jax.video import finding
from tlrr_jax.video.library import closing_line

if TYPE_CHECKING:
    from tlrr_jax.inference.localizer import Localizer


def holds_features(place: str) -> bool:
    """A feature file, or a folder of arrays that holds no videos."""
    path = Path(place).expanduser()
    if not path.is_dir():
        return path.suffix.lower() in (".h5", ".hdf5", ".hdf")
    has_arrays = any(file.suffix.lower() in names.ARRAY_SUFFIXES for file in path.iterdir())
    return has_arrays and not any(map(finding.is_video, path.rglob("*")))


class VideoFiles:
    def __init__(self, places: Sequence[Path]) -> None:
        self.library = Listing(places)
        self.is_several, self._subtitled = self.library.is_several, 0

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
            self.library.tidy()

    def space(self, stated: str | None, *, has_run: bool) -> str | None:
        """Files can be encoded into any feature space."""
        return stated

    def indexed(self, localizer: "Localizer") -> Index:
        index = Index(localizer.extractor, self.library)
        index.update()
        self._subtitled = len(index.videos.transcripts.of)
        return index

    def summary(self, localizer: "Localizer", verb: str = "Searched") -> str:
        return self.library.summary(verb, localizer.extractor.encoded, self._subtitled)


class FeatureFile:
    """The videos of open features, or `only` one. `FeatureIndex` explains the other arguments."""

    def __init__(
        self,
        features: Features,
        only: str | None = None,
        *,
        duration: float | None = None,
        fps: float | None = None,
    ) -> None:
        self._features, self._duration, self._fps = features, duration, fps
        self._chosen = None if only is None else [only]
        self.is_several, self._readable = only is None, 0

    @property
    def ids(self) -> list[str]:
        return self._chosen or self._features.ids

    @property
    def has_unreadable(self) -> bool:
        return self._readable < len(self.ids)

    def choose(self, named: Iterable[str]) -> None:
        """Narrows the search to the `named` videos, if there are any."""
        self._chosen = list(dict.fromkeys(named)) or self._chosen

    def space(self, stated: str | None, *, has_run: bool) -> str | None:
        """The rows' feature space. None means that of the run."""
        space = self._features.space(stated) if stated else self._features.recorded_space
        if not (space or has_run):
            raise InputError(
                f"{self._features.place} does not say which encoder made it. Name one with "
                "--encoder, or give the --run that was trained on such features."
            )
        return space

    def indexed(self, localizer: "Localizer") -> FeatureIndex:
        index = FeatureIndex(
            localizer,
            self._features,
            self._chosen,
            is_several=self.is_several,
            duration=self._duration,
            fps=self._fps,
        )
        self._readable = len(index.videos)
        return index

    def summary(self, localizer: "Localizer", verb: str = "Searched") -> str:
        return closing_line(verb, self._readable, 0, len(self.ids) - self._readable)


Source = VideoFiles | FeatureFile
