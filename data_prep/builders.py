"""The two TFDS builders. Importing this module imports TFDS, which takes a second.

Rows and queries are datasets of their own, so that an edited sentence or a new split of the same
videos does not copy the features again. Each config is named by a fingerprint of its content.
"""

import contextlib
import functools
import hashlib
import io
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tqdm
from array_record.python.array_record_module import ArrayRecordWriter
from tensorflow_datasets.core import writer

from tlrr_jax.data_prep import store
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query, Rows, VideoRows

Examples = Iterator[tuple[str, dict[str, Any]]]
Shards = dict[str, list[Callable[[], Examples]]]

_SHARD_BYTES = 128 * 2**20  # TFDS keeps a shard in memory while it writes it.
_MOST_SHARDS = 512  # A reader keeps each one open.


class _PlainWriter(writer.ExampleWriter):
    """Features hardly compress, and are read several times faster as they are."""

    def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> None:
        records = ArrayRecordWriter(os.fspath(path), "group_size:1,uncompressed")
        try:
            for _, example in examples:
                records.write(example)
        finally:
            records.close()


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look in its public bucket in spite of `try_download_gcs`."""


class _Builder(tfds.core.dataset_builder.ShardBasedBuilder):
    VERSION = tfds.core.Version(store.VERSION)

    def __init__(self, data_dir: Path, config: str) -> None:
        with _quiet():
            super().__init__(
                data_dir=data_dir,
                config=tfds.core.BuilderConfig(name=config, version=self.VERSION),
                file_format="array_record",
            )

    def build(self) -> None:
        with _quiet():
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )

    def _example_writer(self) -> writer.ExampleWriter:
        return _PlainWriter(self.info.file_format)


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
        self._first = next(iter(durations))
        self._width = rows(self._first).shape[1]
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
            rows, scale = _to_float16(self._rows(video))
            if rows.shape[1] != self._width:
                raise InputError(
                    f"The features of {video!r} have width {rows.shape[1]}, but those of "
                    f"{self._first!r} have width {self._width}."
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
            _split_name(name, k): [functools.partial(self._examples, queries)]
            for k, (name, queries) in enumerate(self._splits.items())
        }

    def _examples(self, queries: Sequence[Query]) -> Examples:
        for query in queries:
            texts = {"id": query.id, "video": query.video, "sentence": query.sentence}
            yield query.id, {**texts, "spans": np.array(query.spans, np.float64)}


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """TFDS prints that it is downloading, and warns of every config that it does not list."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)


def _float64(shape: tuple[int | None, ...]) -> tfds.features.Tensor:
    """As bytes, because TFDS otherwise rounds to float32."""
    return tfds.features.Tensor(
        shape=shape, dtype=np.float64, encoding=tfds.features.Encoding.BYTES
    )


def _to_float16(rows: Rows) -> tuple[Rows, float]:
    """Rows that float16 would turn into infinity or zero are first scaled by a power of two."""
    peak = float(max(rows.max(), -rows.min()))
    if peak == 0 or 2**-8 <= peak <= float(np.finfo(np.float16).max):
        return np.ascontiguousarray(rows, np.float16), 1.0
    scale = 2.0 ** max(math.floor(math.log2(peak)), -126)
    return np.ascontiguousarray(rows / scale, np.float16), scale


def _split_name(name: str, position: int) -> str:
    """TFDS reserves `all`, and reads other characters as slices."""
    return name if re.fullmatch(r"(?!all$)[a-z]\w*", name, re.ASCII) else f"Split{position}"
