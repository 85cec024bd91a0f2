"""The TFDS builders. Importing this module registers them, and imports TFDS, which takes a second.

    import tlrr_jax.data_prep.builders
    unseen = tfds.data_source("tlrr_queries/anet_unseen", split="unseen")

Queries and features are separate datasets, so that all splits of some videos share one copy of
their features.
"""

import dataclasses
import functools
import hashlib
import importlib
import inspect
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tqdm

from tlrr_jax import threads
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import credits, datasets, generated, splitting, store
from tlrr_jax.encoders.vectors import to_float16
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query

Examples = Iterator[tuple[str, dict[str, Any]]]
Shards = dict[str, list[Callable[[], Examples]]]

_SHARD_BYTES = 128 * 2**20  # TFDS keeps a shard in memory while it writes it.
_MOST_SHARDS = 512  # A reader keeps every shard open, and the system limits open files.


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. TFDS would look in its public bucket, even without `try_download_gcs`."""


class _Builder(tfds.core.ShardBasedBuilder):
    """Writes ArrayRecord files unless told otherwise, since reading those needs no TensorFlow."""

    VERSION = tfds.core.Version(store.VERSION)

    def __init__(self, *, file_format: str | None = None, **options: Any) -> None:
        super().__init__(file_format=file_format, **options)
        if file_format is None and not self.data_path.exists():
            self.info.set_file_format(store.FILE_FORMAT, override=True)

    def download_and_prepare(self, *, download_config: Any = None, **options: Any) -> None:
        """As for any builder, but without asking TFDS's public bucket, which has no copy."""
        settings = download_config or tfds.download.DownloadConfig()
        is_written = not self.data_path.exists() or settings.download_mode.overwrite_dataset
        super().download_and_prepare(
            download_config=dataclasses.replace(settings, try_download_gcs=False), **options
        )
        if is_written:
            store.sign(self.data_dir)


@dataclasses.dataclass(eq=False)
class QueriesConfig(tfds.core.BuilderConfig):
    """A dataset of `datasets.py` and its fold, or else someone's own `rows`, already split."""

    dataset: str = datasets.CUSTOM
    fold: int | None = None
    rows: Sequence[Query] = dataclasses.field(default=(), repr=False)
    videos: str | None = None  # The `tlrr_videos` dataset that `rows` were checked against.


def _named_config(data: DataConfig) -> QueriesConfig:
    preset = importlib.import_module(f"tlrr_jax.configs.{datasets.preset_name(data.dataset)}")
    summary = str(preset.__doc__).partition("\n")[0]
    return QueriesConfig(
        name=datasets.config_name(data),
        description=summary if data.fold is None else f"{summary} This is fold {data.fold}.",
        dataset=data.dataset,
        fold=data.fold,
    )


class TlrrQueries(_Builder):
    """Sentences about videos with the spans, in seconds, where they are true.

    Published annotations are split here, by manifest or by rule, and otherwise left as they are: a
    span may reach past its video's end. `duration` is NaN where the annotations give none.
    Someone's own rows also have `correct`, which is False for a moment that they marked wrong.
    """

    BUILDER_CONFIGS = [_named_config(data) for data in datasets.variants()]  # noqa: RUF012
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Put the dataset's annotation files in manual_dir, or in its own folder there, such as "
        "charades/ or activitynet/. Those with a known address are otherwise downloaded."
    )

    def __init__(self, *, annotations: str | None = None, **options: Any) -> None:
        """`annotations` is a folder to read in place of `manual_dir`."""
        self._annotations = annotations
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        texts = dict.fromkeys(("id", "qid", "video", "recording", "sentence", "where"), np.str_)
        numbers = {"spans": _float64((None, 2)), "duration": _float64(()), "position": np.int64}
        if self.builder_config.dataset == datasets.CUSTOM:
            numbers["correct"] = np.bool_
        dataset = datasets.DATASETS.get(self.builder_config.dataset)
        homepage, citation = credits.CREDITS[dataset.folder] if dataset else (None, "")
        return _LocalInfo(
            builder=self,
            description=inspect.getdoc(self),
            features=tfds.features.FeaturesDict(texts | numbers),
            homepage=homepage,
            citation=citation + credits.PAPER,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> Shards:
        config = self.builder_config
        if config.dataset == datasets.CUSTOM:
            queries, folder, about = config.rows, "", {"videos": config.videos}
        else:
            data = DataConfig(config.dataset, fold=config.fold)
            folder = self._annotations or self._find_annotations(data, dl_manager)
            data = dataclasses.replace(data, annotations=folder)
            queries, about = datasets.read(data), {"source": datasets.source_digest(data)}
        names = {_split_name(name, k): name for k, name in enumerate(splitting.by_split(queries))}
        self.info.metadata.update(about, splits=names)

        def examples(split: str) -> Examples:
            for position, query in enumerate(queries):
                if query.split == split:
                    example = _query_example(query, position, folder)
                    yield query.id, {name: example[name] for name in self.info.features}

        return {name: [functools.partial(examples, split)] for name, split in names.items()}

    def _find_annotations(self, data: DataConfig, dl_manager: Any) -> str:
        if data.dataset == generated.NAME:
            return ""
        try:
            manual = Path(dl_manager.manual_dir)
        except AssertionError:  # How TFDS says that the folder is missing or empty.
            manual = None
        return str(datasets.find_or_download(data, manual, Path(dl_manager.download_dir)))


class TlrrVideos(_Builder):
    """Every video of one feature file or folder, unsampled. The true values are `rows * scale`.

    `duration` is NaN where the file records none.
    """

    def __init__(self, *, source: store.FeatureSource | None = None, **options: Any) -> None:
        if source is None:
            raise InputError(
                "tlrr_videos has a config for each feature file, which `tlrr train` builds and "
                "names. Load it by that name, with training's `data.cache` as data_dir."
            )
        self._features, self._videos, self._width = source
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        rows = tfds.features.Tensor(
            shape=(None, self._width), dtype=np.float16, encoding=tfds.features.Encoding.BYTES
        )
        return _LocalInfo(
            builder=self,
            description=inspect.getdoc(self),
            features=tfds.features.FeaturesDict(
                {"video": np.str_, "duration": _float64(()), "rows": rows, "scale": np.float32}
            ),
            citation=credits.PAPER,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> Shards:
        videos = self._videos
        source_bytes = sum(path.stat().st_size for path in self._features.files(videos))
        shards = min(math.ceil(source_bytes / _SHARD_BYTES) or 1, _MOST_SHARDS)
        size = math.ceil(len(videos) / shards)
        progress = tqdm.tqdm(
            desc="Storing features", total=len(videos), unit="video", delay=2, disable=None
        )
        self.info.metadata.update(ids=[], digests=[])
        return {
            "videos": [
                functools.partial(self._examples, videos[start : start + size], progress)
                for start in range(0, len(videos), size)
            ]
        }

    def _examples(self, videos: Sequence[str], progress: tqdm.tqdm) -> Examples:
        for video, read in zip(videos, threads.map_in_order(self._read, videos), strict=True):
            progress.update()
            if read:
                (example, digest), ids = read, self._features.ids_of(video)
                self.info.metadata["ids"].append(ids)
                self.info.metadata["digests"].append(digest)
                yield video, {"video": ids[0], **example}

    def _read(self, video: str) -> tuple[dict[str, Any], str] | None:
        try:
            rows, scale = to_float16(self._features.rows(video))
            duration = _seconds(self._features.duration(video))
        except InputError:  # The ingest has checked every video that is annotated.
            return None
        if rows.shape[1] != self._width:
            return None
        digest = f"{hashlib.sha256(rows.data).hexdigest()[:16]}*{scale}"
        return {"duration": duration, "rows": rows, "scale": scale}, digest


def read_queries(folder: Path) -> list[Query]:
    """What a built `tlrr_queries` holds, in the order of its annotations."""
    builder, queries = tfds.builder_from_directory(folder), {}
    for name, split in builder.info.metadata["splits"].items():
        source = builder.as_data_source(name)
        for example in source.__getitems__(range(len(source))):
            queries[int(example["position"])] = _query(example, split)
    return [queries[position] for position in sorted(queries)]


def _query_example(query: Query, position: int, folder: str) -> dict[str, Any]:
    return {
        "id": query.id,
        "qid": query.qid or "",
        "video": query.video,
        "recording": query.recording,
        "sentence": query.sentence,
        "where": query.where.removeprefix(f"{Path(folder)}{os.sep}"),
        "spans": np.array(query.spans, np.float64),
        "duration": _seconds(query.duration),
        "position": position,
        "correct": query.correct,
    }


def _query(example: Mapping[str, Any], split: str) -> Query:
    texts = {
        key: example[key].decode() for key in ("id", "video", "sentence", "recording", "where")
    }
    duration = float(example["duration"])
    return Query(
        spans=tuple(map(tuple, example["spans"].tolist())),
        duration=None if math.isnan(duration) else duration,
        split=split,
        qid=example["qid"].decode() or None,
        correct=bool(example.get("correct", True)),
        **texts,
    )


def _seconds(duration: float | None) -> np.ndarray:
    return np.array(math.nan if duration is None else duration, np.float64)


def _float64(shape: tuple[int | None, ...]) -> tfds.features.Tensor:
    """A float64 feature. It is stored as bytes, because TFDS otherwise rounds to float32."""
    return tfds.features.Tensor(
        shape=shape, dtype=np.float64, encoding=tfds.features.Encoding.BYTES
    )


def _split_name(name: str, position: int) -> str:
    """A split name that TFDS accepts. It reserves `all`, and parses punctuation as slicing."""
    return name if re.fullmatch(r"(?!all$)[a-z]\w*", name, re.ASCII) else f"Split{position}"
