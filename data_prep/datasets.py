"""The datasets that `data.dataset` names: which files each reads, and how it splits them."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import activities, downloads, generated, manifests, novelty, splitting
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.readers import annotations
from tlrr_jax.records import Query

CUSTOM = "custom"
FOLDS = 4
_ROOT = Path("data")
_OWN_FEATURES = ("features.h5", "features")


@dataclasses.dataclass(frozen=True)
class Dataset:
    files: tuple[downloads.File, ...]
    videos: downloads.Videos
    own_folder: str | None = None  # Under `data/`, if not the videos'.
    frozen: bool = False  # Split by the manifest of the same name.
    # Split by each query's activities, which this reads from the files that hold no queries.
    labels: Callable[[Sequence[Query], Sequence[Path]], list[set[str]]] | None = None

    @property
    def folder(self) -> str:
        return self.own_folder or self.videos.folder


_CHARADES = Dataset(downloads.CHARADES_STA, downloads.CHARADES_VIDEOS)
_ANET = Dataset(downloads.ACTIVITYNET_CAPTIONS, downloads.ACTIVITYNET_VIDEOS)
DATASETS = {
    "charades": _CHARADES,
    "charades_unseen": dataclasses.replace(_CHARADES, frozen=True),
    "charades_unseen_strict": dataclasses.replace(_CHARADES, frozen=True),
    "charades_activity": dataclasses.replace(_CHARADES, labels=activities.charades),
    "charades_cg": Dataset(downloads.CHARADES_CG, _CHARADES.videos, "charades_cg"),
    "charades_cd": Dataset(downloads.CHARADES_CD, _CHARADES.videos, "charades_cd"),
    "anet": _ANET,
    "anet_unseen": dataclasses.replace(_ANET, frozen=True),
    "anet_unseen_strict": dataclasses.replace(_ANET, frozen=True),
    "anet_400_500": dataclasses.replace(_ANET, frozen=True),
    "anet_activity": Dataset(
        (*_ANET.files, downloads.ACTIVITYNET_LABELS), _ANET.videos, labels=activities.activitynet
    ),
    "anet_cg": Dataset(downloads.ACTIVITYNET_CG, _ANET.videos, "activitynet_cg"),
    "tacos": Dataset(downloads.TACOS, downloads.TACOS_VIDEOS),
    "qvhighlights": Dataset(
        (downloads.QVHIGHLIGHTS_TRAIN, downloads.QVHIGHLIGHTS_VAL), downloads.QVHIGHLIGHTS_VIDEOS
    ),
}


def read(data: DataConfig, videos: Collection[str] = ()) -> list[Query]:
    """The dataset's queries, unclipped. Only own rows can be without a split.

    `videos` are ids known to exist, which settles what own rows' names mean.
    """
    if data.fold not in (None, *range(FOLDS)):
        raise InputError(f"`data.fold` must be 0 to {FOLDS - 1}, not {data.fold}.")
    if data.dataset == generated.NAME:
        return generated.world()[0]
    if data.dataset == CUSTOM:
        return _read_own(data, videos)
    dataset = _dataset(data)
    paths = _annotation_paths(data, dataset)
    queries = [
        dataclasses.replace(query, split=file.split)
        for file, path in paths.items()
        if file.split
        for query in annotations.read(path)
    ]
    if dataset.labels:
        labels = dataset.labels(queries, [path for file, path in paths.items() if not file.split])
        known = [k for k, own in enumerate(labels) if own]
        queries, labels = [queries[k] for k in known], [labels[k] for k in known]
        held = novelty.deal_labels(labels, FOLDS, seed=0)[data.fold or 0]
        return novelty.hold_out(queries, labels, held, seed=0)
    if data.fold is not None:
        return splitting.fold(queries, data.fold, FOLDS)
    return manifests.apply(data.dataset, queries) if dataset.frozen else queries


def find_features(data: DataConfig) -> str:
    """Where the features are. If nowhere, says all that is missing before any download."""
    if data.dataset == CUSTOM:
        if not data.features:
            raise InputError(_OWN_FILES)
        return data.features
    dataset = _dataset(data)
    if data.features:
        return data.features
    home = _ROOT / dataset.videos.folder
    for folder in (_folder(data, dataset), home):
        for name in (*dataset.videos.usual_names, *_OWN_FEATURES):
            if (folder / name).exists():
                return str(folder / name)
    lines = [
        f"{data.dataset} needs video features, of any width. Put one of these in {home}/ "
        "(a folder as `features`), or give its place with --config.data.features=PATH:",
        *(f"  {origin}" for origin in dataset.videos.origins),
        f"  your own, from the videos: tlrr extract VIDEOS --out {home / _OWN_FEATURES[0]}",
    ]
    raise InputError("\n".join([*lines, *_missing_annotations(data, dataset)]))


_OWN_FILES = (
    "Your own data needs --config.data.annotations=FILE (CSV, .xlsx or JSON Lines with video, "
    "start, end and query) and --config.data.features=PATH (a folder of videos, or features)."
)


def _read_own(data: DataConfig, videos: Collection[str]) -> list[Query]:
    if not data.annotations:
        raise InputError(_OWN_FILES)
    queries = annotations.read(Path(data.annotations).expanduser(), videos=videos)
    without = [query for query in queries if not query.split]
    if without and len(without) < len(queries):
        raise InputError(f"{without[0].where}: has no split, though other rows have one.")
    if data.fold is None:
        return queries
    if not without:
        raise InputError(f"`data.fold` is set, but {data.annotations} has splits of its own.")
    return splitting.fold(queries, data.fold, FOLDS)


def _dataset(data: DataConfig) -> Dataset:
    if data.dataset not in DATASETS:
        raise unknown("dataset", data.dataset, [*DATASETS, CUSTOM, generated.NAME])
    dataset = DATASETS[data.dataset]
    if data.fold is None or dataset.labels:
        return dataset
    if downloads.QVHIGHLIGHTS_VAL not in dataset.files:
        raise InputError(f"{data.dataset} has no folds: unset `data.fold`.")
    return dataclasses.replace(dataset, files=(downloads.QVHIGHLIGHTS_VAL,))


def _folder(data: DataConfig, dataset: Dataset) -> Path:
    place = Path(data.annotations or _ROOT / dataset.folder).expanduser()
    if place.is_file() and not any(file.within(place.parent) == place for file in dataset.files):
        raise InputError(
            f"{place} is not one of the files of {data.dataset}. Give their folder, or use "
            "--config=custom for other annotations."
        )
    return place.parent if place.is_file() else place


def _annotation_paths(data: DataConfig, dataset: Dataset) -> dict[downloads.File, Path]:
    """Downloads only into the default folder: one that the user names is never written to."""
    folder = _folder(data, dataset)
    missing = [file for file in dataset.files if not file.within(folder)]
    if missing and (data.annotations or not all(file.sha256 for file in missing)):
        raise InputError("\n".join(_missing_annotations(data, dataset)))
    return {file: file.within(folder) or downloads.download(file, folder) for file in dataset.files}


def _missing_annotations(data: DataConfig, dataset: Dataset) -> list[str]:
    folder = _folder(data, dataset)
    missing = [file for file in dataset.files if not file.within(folder)]
    if not missing:
        return []
    fetched = not data.annotations and all(file.sha256 for file in missing)
    lines = [
        f"{data.dataset} needs these annotations in {folder}/ (--config.data.annotations=FOLDER)"
        + (", and downloads them itself once it has features:" if fetched else ":"),
        *(f"  {file.name}: {file.origin}" for file in missing),
    ]
    if missing == [downloads.QVHIGHLIGHTS_TRAIN]:
        lines.append(f"Or cross-validate on val alone, with --config.data.fold=0 to {FOLDS - 1}.")
    return lines
