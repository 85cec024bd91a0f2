"""Video files to feature rows, each video encoded once and then kept by its content."""

import collections
import concurrent.futures
import contextlib
import logging
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import filelock
import numpy as np
import safetensors.numpy
import tqdm

from tlrr_jax import digests, files, limits
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.records import FeatureDescription, Rows

if TYPE_CHECKING:
    from tlrr_jax.encoders.frame_tower import FrameTower
    from tlrr_jax.encoders.preprocessing import Preprocessing

_log = logging.getLogger(__name__)

_MOST_FPS = 120.0
_CACHE_FORMAT = 1  # Raise it when the same video and weights start to give other rows.
# Videos decoded side by side. An accelerator encodes faster than one decoder feeds it.
_WORKERS = min(max((os.cpu_count() or 1) // 2, 1), 8)


class Extracted(NamedTuple):
    rows: Rows  # Float16 unit vectors, one from the middle of each equal part of the video.
    duration: float


class Extractor:
    """Loads its encoder only when a video is not in the cache."""

    def __init__(
        self,
        space: str = catalog.DEFAULT_FRAME_ENCODER,
        fps: float = catalog.DEFAULT_FPS,
        pin: catalog.Pin | None = None,
    ) -> None:
        if not 0 < fps <= _MOST_FPS:
            raise InputError(f"The rate must be above 0 and at most {_MOST_FPS:g}, not {fps}.")
        self.source = catalog.resolve(space, catalog.FRAME_ENCODERS, pin)
        self.fps = float(fps)
        self._loaded: tuple[Preprocessing, FrameTower] | None = None
        self._loading = threading.Lock()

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
        cls, features: FeatureDescription, pins: Mapping[str, catalog.Pin], fps: float | None = None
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
        extractor = cls(features.space, fps or features.fps, pin)
        made = (encoder.width, features.space, extractor.fps, extractor.source.revision)
        catalog.check_features(FeatureDescription(*made), features, "A video file")
        return extractor

    def __call__(self, path: Path) -> Extracted:
        with _frame_counter(path.name) as bar:
            return self._cached(path, bar, lambda: False)

    def each(self, paths: Iterable[Path]) -> Iterator[Extracted | InputError]:
        """For each video in order its rows, or why it cannot be read."""
        paths, stopped = list(paths), threading.Event()
        pending: collections.deque[concurrent.futures.Future[Extracted]] = collections.deque()
        bar = _frame_counter("", bar_format="{desc}: {n_fmt} frames [{elapsed}, {rate_fmt}]")
        with bar, concurrent.futures.ThreadPoolExecutor(_WORKERS) as pool:
            try:
                for done in range(len(paths)):
                    bar.set_description_str(f"video {done + 1}/{len(paths)}", refresh=False)
                    for path in paths[done + len(pending) : done + 2 * _WORKERS]:
                        pending.append(pool.submit(self._cached, path, bar, stopped.is_set))
                    try:
                        yield pending.popleft().result()
                    except _UnreadableError as error:
                        yield error
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)

    def _cached(self, path: Path, bar: tqdm.tqdm, stopped: Callable[[], bool]) -> Extracted:
        key = (_CACHE_FORMAT, stamp(path), self.source.name, self.source.revision, self.fps)
        entry = files.cache_folder("videos") / f"{digests.of_value(key)}.safetensors"
        if not entry.exists():
            video = self._encode(path, bar, stopped)
            with files.atomic_path(entry) as scratch:
                arrays = {"rows": video.rows, "duration": np.array([video.duration])}
                scratch.write_bytes(safetensors.numpy.save(arrays))
            return video
        arrays = safetensors.numpy.load_file(entry)
        return Extracted(arrays["rows"], arrays["duration"].item())

    def _encode(self, path: Path, bar: tqdm.tqdm, stopped: Callable[[], bool]) -> Extracted:
        from tlrr_jax.video import container, decoding

        with _blaming_the_video():
            timeline = container.read_timeline(path)
            count = max(math.floor(timeline.duration * self.fps + 0.5), 1)
            if count > (most := limits.FEATURE_VALUES // self.source.encoder.width):
                raise InputError(
                    f"{path} lasts {timeline.duration / 3600:.1f} h, which makes more than "
                    f"{most:,} rows at {self.fps:g} a second. Split it, or lower the rate."
                )
        times = (np.arange(count) + 0.5) * timeline.duration / count
        packets, where = decoding.frames_for(timeline, times)
        preprocessing, tower = self._load()
        bar.total += len(packets)
        batches = []
        with _blaming_the_video():
            for rows in tower(map(preprocessing, decoding.decode(path, timeline, packets))):
                if stopped():
                    raise concurrent.futures.CancelledError
                batches.append(rows.astype(np.float16))
                bar.update(len(rows))
        return Extracted(np.concatenate(batches)[where], round(timeline.duration, 3))

    def _load(self) -> tuple["Preprocessing", "FrameTower"]:
        with self._loading:
            if self._loaded is None:
                from tlrr_jax.encoders.frame_tower import FrameTower
                from tlrr_jax.encoders.preprocessing import Preprocessing

                self._loaded = Preprocessing.read(self.source), FrameTower(self.source)
            return self._loaded


class _UnreadableError(InputError):
    """A fault of one video alone, after which the others are still encoded."""


@contextlib.contextmanager
def _blaming_the_video() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise _UnreadableError(*error.args) from error


def _frame_counter(description: str, bar_format: str | None = None) -> tqdm.tqdm:
    """The total grows as videos are opened, so a percentage makes sense for one video only."""
    return tqdm.tqdm(
        total=0,
        desc=description,
        unit="frame",
        disable=None,
        delay=1,
        leave=False,
        bar_format=bar_format,
    )


def stamp(path: Path) -> str:
    """Names a video by its content."""
    try:
        if not path.is_file():
            raise _UnreadableError(f"There is no video file at {path}.")
        return digests.of_files([path])
    except PermissionError as error:
        raise _UnreadableError(f"Cannot read {error.filename}: {error.strerror}.") from error


def extract_to_file(
    videos: Mapping[str, Path],
    out: Path,
    extractor: Extractor,
    *,
    shared: bool = False,
    force: bool = False,
) -> list[str]:
    """Adds the videos that `out` lacks or has an older version of. Returns the unreadable ids.

    Rows wait in the cache until all are there, so an interrupted call loses only the videos under
    way, and other jobs wait only briefly for an `out` that is `shared`.
    """
    from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo

    writer = FeatureWriter(
        out,
        feature_space=extractor.source.name,
        encoder_revision=extractor.source.revision,
        fps=extractor.fps,
    )

    def described(path: Path) -> StoredVideo:
        return StoredVideo(stamp(path), digests.of_value(str(path.resolve())))

    def outdated(ids: Iterable[str]) -> list[str]:
        """The ids whose rows `out` lacks. It never gives one video's id to another's rows."""
        stored, missing = writer.videos(), []
        for id_ in ids:
            with contextlib.suppress(_UnreadableError):  # Encoding will say why.
                if id_ in stored and (file := described(videos[id_])).stamp == stored[id_].stamp:
                    continue
                if id_ in stored and file.origin != stored[id_].origin and not force:
                    raise InputError(
                        f"{out} holds {id_!r} from another file than {videos[id_]}. To keep both, "
                        "extract the folder above them, so that their ids differ, or name another "
                        "--out. To replace the rows, add --force."
                    )
            missing.append(id_)
        return missing

    files.check_writable(out)
    missing, failed = outdated(videos), []
    for id_, result in zip(missing, extractor.each(videos[id_] for id_ in missing), strict=True):
        if isinstance(result, InputError):
            _log.error("%s", result)
            failed.append(id_)
    # Jobs on other hosts may not share this cache, so their lock lies beside the file.
    private_lock = files.cache_folder("locks") / digests.of_value(str(out.resolve()))
    with filelock.FileLock(f"{out}.lock" if shared else private_lock):
        if missing := outdated(id_ for id_ in missing if id_ not in failed):
            writer.add((id_, *extractor(videos[id_]), described(videos[id_])) for id_ in missing)
    return failed


def cached_feature_file(
    videos: Mapping[str, Path], extractor: Extractor, *, skip_unreadable: bool
) -> Path:
    """A feature file of these videos in the cache, made unless it is there."""
    stamps = [(id_, stamp(path)) for id_, path in videos.items() if os.access(path, os.R_OK)]
    key = (_CACHE_FORMAT, stamps, extractor.source.name, extractor.source.revision, extractor.fps)
    out = files.cache_folder("features") / f"{digests.of_value(key)}.h5"
    failed = [str(videos[id_]) for id_ in extract_to_file(videos, out, extractor)]
    if len(failed) == len(videos):
        raise InputError(f"None of the annotated videos can be read, {failed[0]} for one.")
    if failed and not skip_unreadable:
        raise InputError(
            f"Cannot read {', '.join(failed[:5])}. Replace what is damaged, or set "
            "`data.skip_missing` to True to leave it out."
        )
    return out
