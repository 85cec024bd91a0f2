"""Video files to feature rows, each video encoded once and then kept by its content."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import logging
import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tlrr_jax import digests, files, limits
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.records import FeatureDescription, Rows
from tlrr_jax.video import row_cache, stills, thinning
from tlrr_jax.video.disk_space import needing_room
from tlrr_jax.video.progress import Progress
from tlrr_jax.video.row_cache import Extracted

if TYPE_CHECKING:
    from tlrr_jax.encoders.frame_tower import FrameTower, Pixels
    from tlrr_jax.encoders.preprocessing import Preprocessing

_log = logging.getLogger(__name__)

_MOST_FPS = 120.0
# Videos decoded side by side. An accelerator encodes faster than one decoder feeds it.
_WORKERS = min(max((os.cpu_count() or 1) // 2, 1), 8)


class Extractor:
    """Loads its encoder only when a video is not in the cache.

    A `quick` one gives as many rows, near the exact ones, for searching. It takes keyframes where
    they are close together, leaves frames out (see `thinning`), and uses int8 where that is faster.
    """

    def __init__(
        self,
        space: str = catalog.DEFAULT_FRAME_ENCODER,
        fps: float = catalog.DEFAULT_FPS,
        pin: catalog.Pin | None = None,
        *,
        quick: bool = False,
    ) -> None:
        if not 0 < fps <= _MOST_FPS:
            raise InputError(f"The rate must be above 0 and at most {_MOST_FPS:g}, not {fps}.")
        self.encoder = catalog.resolve(space, catalog.FRAME_ENCODERS, pin)
        self.fps, self.quick = float(fps), quick
        self._loaded: tuple[Preprocessing, FrameTower] | None = None
        self._loading = threading.Lock()
        self._entry_locks: dict[Path, threading.Lock] = {}
        self._warned_of: set[Path] = set()
        self.encoded: set[Path] = set()  # The files that were not in the cache.

    @classmethod
    def of_space(cls, space: str | None) -> Self:
        """For `data.feature_space`, which may be unset."""
        if space is not None and space not in catalog.FRAME_ENCODERS:
            raise InputError(
                f"No encoder turns videos into the feature space {space!r}. Leave "
                f"data.feature_space unset, or choose from: {', '.join(catalog.FRAME_ENCODERS)}."
            )
        return cls(space or catalog.DEFAULT_FRAME_ENCODER)

    @classmethod
    def like(
        cls,
        features: FeatureDescription,
        pins: Mapping[str, catalog.Pin],
        fps: float | None = None,
        *,
        quick: bool = False,
    ) -> Self:
        """Encodes as a run's training videos were encoded. `pins` are its text encoders'."""
        if features.space not in catalog.FRAME_ENCODERS:
            raise InputError(
                f"The run reads features of width {features.width} in space {features.space!r}, "
                f"but a video file gives {catalog.DEFAULT_FRAME_ENCODER!r} (or any of "
                f"{', '.join(catalog.FRAME_ENCODERS)}). Pass the video's own features, with "
                "--features FILE or as an array."
            )
        encoder = catalog.FRAME_ENCODERS[features.space]
        is_one_model = encoder == catalog.TEXT_ENCODERS[features.space]
        pin = pins.get(features.space) if is_one_model else None
        extractor = cls(features.space, fps or features.fps, pin, quick=quick)
        made = (encoder.width, features.space, extractor.fps, extractor.encoder.revision)
        catalog.check_features(FeatureDescription(*made), features, "A video file")
        return extractor

    @property
    def recipe(self) -> str:
        """Changes whenever the same video would give other rows. It is safe as a file's name."""
        return digests.of_value([row_cache.FORMAT, *self._settings])

    def cached(self, content_digest: str) -> Extracted | None:
        """The rows of the video with this `stamp`, if the cache has them. Its file is not read."""
        return row_cache.load(row_cache.entry_for(content_digest, *self._settings))

    def __call__(self, path: Path) -> Extracted:
        progress = Progress([path])
        with progress.shown():
            return self._extract(path, progress, lambda: False)

    def each(
        self, paths: Iterable[Path], progress: Progress | None = None
    ) -> Generator[Extracted | InputError, None, None]:
        """For each video in order its rows, or why it cannot be read."""
        paths, stopped = list(paths), threading.Event()
        pending: collections.deque[concurrent.futures.Future[Extracted]] = collections.deque()
        progress = progress or Progress(paths)
        with progress.shown(), concurrent.futures.ThreadPoolExecutor(_WORKERS) as pool:
            try:
                for done, path in enumerate(paths):
                    for ahead in paths[done + len(pending) : done + 2 * _WORKERS]:
                        pending.append(pool.submit(self._extract, ahead, progress, stopped.is_set))
                    try:
                        yield pending.popleft().result()
                    except UnreadableError as error:
                        yield error
                    progress.finished(path)
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)

    def still(self, path: Path) -> Rows:
        """A picture's one row, as if it were a frame."""
        image = stills.read(path)
        preprocessing, tower = self._load()
        return np.concatenate(list(tower(map(preprocessing, [image])))).astype(np.float16)

    def warn_of(self, path: Path, flaws: Sequence[str]) -> None:
        if flaws and path not in self._warned_of:
            self._warned_of.add(path)
            _log.warning("%s %s.", path, "; it also ".join(flaws))

    @property
    def _settings(self) -> tuple[object, ...]:
        shortcuts = (thinning.FORMAT, self._precision == "int8") if self.quick else ()
        return self.encoder.name, self.encoder.revision, self.fps, *shortcuts

    @functools.cached_property
    def _precision(self) -> str:
        from tlrr_jax import devices
        from tlrr_jax.encoders import int8

        return "int8" if self.quick and int8.is_fast_here() else devices.fastest_float()

    def _extract(self, path: Path, progress: Progress, stopped: Callable[[], bool]) -> Extracted:
        entry = row_cache.entry_for(stamp(path), *self._settings)
        with self._entry_locks.setdefault(entry, threading.Lock()):  # Copies are encoded once.
            if (video := row_cache.load(entry)) is None:
                video = self._encode(path, progress, stopped)
                row_cache.store(entry, video)
                self.encoded.add(path)
        self.warn_of(path, video.flaws)
        return video

    def _encode(self, path: Path, progress: Progress, stopped: Callable[[], bool]) -> Extracted:
        from tlrr_jax.video import container, decoding

        with _blaming_the_video():
            timeline = container.read_timeline(path)
            count = max(math.floor(timeline.duration * self.fps + 0.5), 1)
            if count > (most := limits.FEATURE_VALUES // self.encoder.width):
                raise InputError(
                    f"{path} lasts {timeline.duration / 3600:.1f} h, which makes more than "
                    f"{most:,} rows at {self.fps:g} a second. Split it, or lower the rate."
                )
        times = (np.arange(count) + 0.5) * timeline.duration / count
        if self.quick:
            times = decoding.onto_keyframes(timeline, times)
        packets, where = decoding.frames_for(timeline, times)
        preprocessing, tower = self._load()
        frozen, side = list[float](), 2 * preprocessing.side if self.quick else None

        def frames() -> Iterator["Pixels"]:
            for image in decoding.decode(path, timeline, packets, frozen, side):
                if stopped():
                    raise concurrent.futures.CancelledError
                yield preprocessing(image)
                progress.encoded(path, 1 / len(packets))

        def encode(frames: Iterable["Pixels"]) -> Rows:
            with _blaming_the_video():
                return np.concatenate([rows.astype(np.float16) for rows in tower(frames)])

        if self.quick:
            # A frame that stays on screen counts once for each row, so it is never filled in.
            repeats = map(itertools.repeat, frames(), np.bincount(where).tolist())
            shown, places = itertools.chain.from_iterable(repeats), list[float]()
            encoded = encode(thinning.thinned(shown, thinning.thumbnail, places))
            rows = thinning.filled(encoded, places)
        else:
            rows = encode(frames())[where]
        flaws = [timeline.flaw] if timeline.flaw else []
        if frozen:
            flaws.append(
                f"is damaged between {frozen[0]:.1f} and {frozen[-1]:.1f} s: {len(frozen)} of "
                f"{len(packets)} frames cannot be decoded, and the last good picture stays there"
            )
        return Extracted(rows, round(timeline.duration, 3), tuple(flaws))

    def _load(self) -> tuple["Preprocessing", "FrameTower"]:
        with self._loading:
            if self._loaded is None:
                from tlrr_jax.encoders.frame_tower import FrameTower
                from tlrr_jax.encoders.preprocessing import Preprocessing

                preprocessing = Preprocessing.read(self.encoder)
                self._loaded = preprocessing, FrameTower(self.encoder, np.dtype(self._precision))
            return self._loaded


class UnreadableError(InputError):
    """A fault of one video alone, after which the others are still encoded."""


@contextlib.contextmanager
def _blaming_the_video() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnreadableError(*error.args) from error


def stamp(path: Path) -> str:
    """Names a video by its content."""
    try:
        if not path.is_file():
            raise UnreadableError(f"There is no video file at {path}.")
        with contextlib.suppress(OSError):
            return digests.of_files([path])
        digests.of_file(path)  # Tells a fault of the video from one of the cache of digests.
    except OSError as error:
        raise UnreadableError(f"Cannot read {path}: {error.strerror}.") from error
    with needing_room(files.cache_folder("")):
        return digests.of_files([path])
