"""The two TFDS builders. Importing this module imports TFDS, which takes a second.

Features and queries are separate datasets, so that an edited sentence or a new split of the same
videos does not copy the features again. Each config is named by a fingerprint of its content.
"""

import contextlib
import functools
import hashlib
import io
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tqdm

from tlrr_jax.data_prep import store
from tlrr_jax.encoders.vectors import to_float16
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query, VideoRows

Examples = Iterator[tuple[str, dict[str, Any]]]
Shards = dict[str, list[Callable[[], Examples]]]

_SHARD_BYTES = 128 * 2**20  # TFDS keeps a shard in memory while it writes it.
_MOST_SHARDS = 512  # A reader keeps every shard open, and the system limits open files.


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. TFDS would look in its public bucket, even without `try_download_gcs`."""


class _Builder(tfds.core.ShardBasedBuilder):
    VERSION = tfds.core.Version(store.VERSION)

    def __init__(self, data_dir: Path, config: str) -> None:
        with _quiet():
            super().__init__(
                data_dir=data_dir,
                config=tfds.core.BuilderConfig(name=config, version=self.VERSION),
                file_format="array_record",
            )

    def build(self) -> None:
        """TFDS writes to a temporary folder, and renames it once the dataset is complete."""
        with _quiet():
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )


class TlrrVideos(_Builder):
    """Each video's rows once, unsampled. The true values are `rows * scale`."""

    def __init__(
        self,
        data_dir: Path,
        config: str,
        *,
        durations: Mapping[str, float],
        rows: VideoRows,
        source_bytes: int,
    ) -> None:
        self._durations, self._rows, self._source_bytes = durations, rows, source_bytes
        self._first_video = next(iter(durations))
        self._width = rows(self._first_video).shape[1]
        super().__init__(data_dir, config)

    def _info(self) -> tfds.core.DatasetInfo:
        rows = tfds.features.Tensor(
            shape=(None, self._width), dtype=np.float16, encoding=tfds.features.Encoding.BYTES
        )
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(
                {"video": np.str_, "duration": _float64(()), "rows": rows, "scale": np.float32}
            ),
            metadata=tfds.core.MetadataDict(width=self._width, row_counts=[], digests=[]),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> Shards:
        videos = list(self._durations)
        shards = min(math.ceil(self._source_bytes / _SHARD_BYTES) or 1, _MOST_SHARDS)
        size = math.ceil(len(videos) / shards)
        progress = tqdm.tqdm(
            desc="Storing features", total=len(videos), unit="video", delay=2, disable=None
        )
        return {
            "videos": [
                functools.partial(self._examples, videos[start : start + size], progress)
                for start in range(0, len(videos), size)
            ]
        }

    def _examples(self, videos: Sequence[str], progress: tqdm.tqdm) -> Examples:
        for video in videos:
            rows, scale = to_float16(self._rows(video))
            if rows.shape[1] != self._width:
                raise InputError(
                    f"The features of {video!r} have width {rows.shape[1]}, but those of "
                    f"{self._first_video!r} have width {self._width}."
                )
            self.info.metadata["row_counts"].append(len(rows))
            digest = hashlib.sha256(rows.data).hexdigest()[:16]
            self.info.metadata["digests"].append(f"{digest}*{scale}")
            duration = np.array(self._durations[video], np.float64)
            yield video, {"video": video, "duration": duration, "rows": rows, "scale": scale}
            progress.update()


class TlrrQueries(_Builder):
    """Sentences and their true spans in seconds. `metadata["videos"]` names their rows' dataset."""

    def __init__(
        self, data_dir: Path, config: str, *, splits: Mapping[str, Sequence[Query]], videos: str
    ) -> None:
        self._splits, self._videos = splits, videos
        super().__init__(data_dir, config)

    def _info(self) -> tfds.core.DatasetInfo:
        texts = dict.fromkeys(("id", "video", "sentence"), np.str_)
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict({**texts, "spans": _float64((None, 2))}),
            metadata=tfds.core.MetadataDict(videos=self._videos),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> Shards:
        return {
            _split_name(name, position): [functools.partial(self._examples, queries)]
            for position, (name, queries) in enumerate(self._splits.items())
        }

    def _examples(self, queries: Sequence[Query]) -> Examples:
        for query in queries:
            texts = {"id": query.id, "video": query.video, "sentence": query.sentence}
            yield query.id, {**texts, "spans": np.array(query.spans, np.float64)}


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


def _float64(shape: tuple[int | None, ...]) -> tfds.features.Tensor:
    """A float64 feature. It is stored as bytes, because TFDS otherwise rounds to float32."""
    return tfds.features.Tensor(
        shape=shape, dtype=np.float64, encoding=tfds.features.Encoding.BYTES
    )


def _split_name(name: str, position: int) -> str:
    """A split name that TFDS accepts. It reserves `all`, and parses punctuation as slicing."""
    return name if re.fullmatch(r"(?!all$)[a-z]\w*", name, re.ASCII) else f"Split{position}"
