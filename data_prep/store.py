"""The TFDS folder: builds each dataset once, and reads queries and features back from it."""

import contextlib
import dataclasses
import io
import json
import logging
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from etils import epath

from tlrr_jax import digests, files, locks
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets
from tlrr_jax.encoders.vectors import from_float16
from tlrr_jax.errors import InputError
from tlrr_jax.readers.features import Features
from tlrr_jax.records import Query, Rows

_log = logging.getLogger(__name__)

VERSION = "2.0.0"  # Raise it when a change makes the same input files give another dataset.
FILE_FORMAT = "array_record"
# A bucket cannot rename a folder atomically, so a copy is complete once it has this file.
_WRITTEN_LAST = "dataset_info.json"
_CHECKSUM = "checksum.txt"  # Of the other files in a dataset's folder.


class FeatureSource(NamedTuple):
    """What a `tlrr_videos` dataset is built from."""

    features: Features
    videos: Sequence[str]  # Any that cannot be read, or have another width, are left out.
    width: int


class StoredVideos:
    """A `VideoRows` that reads each video from TFDS on demand. It is thread-safe."""

    def __init__(self, folder: Path, ids: Mapping[str, tuple[str, ...]]) -> None:
        """`ids` has, for each video that will be asked for, its id in each stream of features."""
        metadata = _metadata(folder)
        stored = {tuple(of_video): position for position, of_video in enumerate(metadata["ids"])}
        self._folder = folder
        self._positions = {video: stored[of_video] for video, of_video in ids.items()}
        self._lock = threading.Lock()
        self._source: Any = None
        self.name = _name(folder)
        self.digests: list[str] = [metadata["digests"][k] for k in self._positions.values()]

    def __call__(self, video: str) -> Rows:
        with self._lock:
            if self._source is None:
                import tensorflow_datasets as tfds

                self._source = tfds.builder_from_directory(self._folder).as_data_source("videos")
            example = self._source[self._positions[video]]
        return from_float16(example["rows"], example["scale"])


class Store:
    """The TFDS datasets at `place`, which is a folder, a bucket, or None for the cache folder.

    Datasets are always built and read on a local disk. A bucket holds copies for other machines.
    """

    def __init__(self, place: str | None) -> None:
        self._bucket = place if place and files.is_remote(place) else None
        is_local = place and not self._bucket
        self._root = Path(str(place)).expanduser() if is_local else files.cache_folder("tfds")

    def queries(self, data: DataConfig) -> list[Query]:
        """What `tlrr_queries` holds for a named dataset. Once built, it needs no annotations."""
        config, source = datasets.config_name(data), datasets.source_digest(data)
        if source and datasets.is_edited(data):
            config += f"_{source}"  # The plain name is kept for the published files.
            _log.warning(
                "The annotations of %s are not exactly the published files, so scores on them may "
                "not be comparable with others.",
                data.dataset,
            )

        def builder(builders: ModuleType) -> Any:
            chosen = config
            if config not in builders.TlrrQueries.builder_configs:
                chosen = builders.QueriesConfig(config, dataset=data.dataset, fold=data.fold)
            folder = datasets.annotation_folder(data)
            return builders.TlrrQueries(data_dir=self._root, config=chosen, annotations=folder)

        return self._read_queries(self._dataset_folder("tlrr_queries", config, builder, source))

    def own_queries(self, queries: Sequence[Query], videos: str | None) -> list[Query]:
        """Stores a user's rows, split and with their `tlrr_videos`' name, and reads them back."""
        rows = [dataclasses.replace(query, where="") for query in queries]
        digest = digests.of_value([videos, [list(vars(row).values()) for row in rows]])
        config = f"{datasets.CUSTOM}_{digest}"

        def builder(builders: ModuleType) -> Any:
            chosen = builders.QueriesConfig(config, rows=rows, videos=videos)
            return builders.TlrrQueries(data_dir=self._root, config=chosen)

        contents = {query.video: query.content for query in queries}
        stored = self._read_queries(self._dataset_folder("tlrr_queries", config, builder))
        return [dataclasses.replace(query, content=contents[query.video]) for query in stored]

    def videos(self, features: Features, annotated: Collection[str], width: int) -> StoredVideos:
        """The rows of the `annotated` videos. All of the file is stored, for any other split."""
        ids = {video: features.ids_of(video) for video in sorted(annotated)}
        names = {of_video: video for video, of_video in ids.items()}
        for video in features.ids:
            with contextlib.suppress(InputError):  # A fault in a video that nobody asked for.
                features.files([video])
                names[features.ids_of(video)] = video
        source = FeatureSource(features, sorted(names.values()), width)
        config = digests.of_value([features.digest(source.videos), width])

        def builder(builders: ModuleType) -> Any:
            chosen = builders.tfds.core.BuilderConfig(config)
            return builders.TlrrVideos(data_dir=self._root, config=chosen, source=source)

        stored = StoredVideos(self._dataset_folder("tlrr_videos", config, builder), ids)
        _log.info("Features: %s", stored.name)
        return stored

    def _read_queries(self, folder: Path) -> list[Query]:
        from tlrr_jax.data_prep import builders

        _log.info("Queries: %s, in %s", _name(folder), self._root)
        return builders.read_queries(folder)

    def _dataset_folder(
        self,
        name: str,
        config: str,
        builder: Callable[[ModuleType], Any],
        source: str | None = None,
    ) -> Path:
        """The dataset's local folder. It is fetched, or else built, unless `_is_usable`.

        `builder` is handed the module `builders`, which is slow to import.
        """
        folder = self._root / name / config / VERSION

        def build() -> None:
            from tlrr_jax.data_prep import builders

            with _quiet():
                builder(builders).download_and_prepare()

        if self._bucket is None:
            self._create_once(folder, source, build)
            return folder
        mirror = epath.Path(self._bucket) / name / config / VERSION

        def fetch() -> None:
            with files.atomic_path(folder) as scratch:
                _copy(mirror, epath.Path(scratch))

        if (mirror / _WRITTEN_LAST).exists():
            self._create_once(folder, source, fetch)
            if _is_usable(folder, source):
                return folder
        self._create_once(folder, source, build)
        _copy(epath.Path(folder), mirror)
        return folder

    def _create_once(self, folder: Path, source: str | None, create: Callable[[], None]) -> None:
        """Calls `create` unless `folder` is there and usable.

        TFDS takes no lock, and never removes what a killed build left behind.
        """
        if _is_usable(folder, source):
            return
        if any(folder.glob("*.tfrecord*")):
            raise InputError(
                f"{folder} holds TFRecord files, which only TensorFlow reads. Build it as "
                f"{FILE_FORMAT}, or set `data.cache` to another folder."
            )
        try:
            with locks.held(self._root / ".locks" / folder.parent.name):
                if _is_usable(folder, source):
                    return
                for leftover in folder, *folder.parent.glob("*incomplete*"):
                    shutil.rmtree(leftover, ignore_errors=True)
                create()
        except OSError as error:
            raise InputError(f"Cannot write a dataset to {self._root}: {error}") from None


def sign(data_dir: str) -> None:
    """Records that a dataset which training could read is complete, so that damage will show."""
    folder = Path(data_dir)
    if not files.is_remote(data_dir) and any(folder.glob(f"*.{FILE_FORMAT}*")):
        files.write_text(folder / _CHECKSUM, _checksum(folder))


def _is_usable(folder: Path, source: str | None) -> bool:
    """Whether it is intact and, if the digest of its `source` is given, was built from that."""
    try:
        is_intact = (folder / _CHECKSUM).read_bytes() == _checksum(folder).encode()
    except FileNotFoundError:
        return False
    return is_intact and source in (None, _metadata(folder).get("source"))


def _metadata(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "metadata.json").read_text(encoding="utf-8"))


def _name(folder: Path) -> str:
    return "/".join(folder.parts[-3:-1])


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silences TFDS, which announces a download and warns of configs not in `BUILDER_CONFIGS`."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)


def _checksum(folder: Path) -> str:
    return digests.of_files(sorted(set(folder.glob("[!.]*")) - {folder / _CHECKSUM}))


def _copy(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == _WRITTEN_LAST):
        path.copy(target / path.name, overwrite=True)
