"""The datasets that `data.dataset` names: which files each reads, and how it splits them."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tlrr_jax import digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import activities, downloads, generated, manifests, splitting
from tlrr_jax.data_prep.splitting import FOLDS
from tlrr_jax.errors import InputError, MissingFeaturesError, unknown
from tlrr_jax.readers import annotations
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.records import Query

CUSTOM = "custom"
_ROOT = Path("data")
_OWN_FEATURES = ("features.h5", "features")
# It defines `charades_verbs`, so a change here changes that benchmark.
_CHARADES_SUBJECT = re.compile(
    r"^((a|an|the|another|one|this|that) )?((same|other|first|second|third) )?person\b"
)


@dataclasses.dataclass(frozen=True)
class Dataset:
    files: tuple[downloads.File, ...]
    videos: downloads.Videos
    own_folder: str | None = None  # Under `data/`, if it is not the folder of its videos.
    manifest: str | None = None  # The one that splits it. `{fold}` stands for `data.fold`.
    # For a split by activity: reads each query's activities from the dataset's other files.
    labels: Callable[[Sequence[Query], Sequence[Path]], list[set[str]]] | None = None
    reader: Callable[[Path], list[Query]] | None = None  # If no other dataset has its format.
    reword: Callable[[str], str] | None = None  # Applied to every sentence, after the split.

    @property
    def folder(self) -> str:
        return self.own_folder or self.videos.folder

    @property
    def is_one_of_folds(self) -> bool:
        """Whether it has no split but by fold, so that an unset `data.fold` means the first."""
        return bool(self.labels) or "{fold}" in (self.manifest or "")

    @property
    def has_folds(self) -> bool:
        return self.is_one_of_folds or downloads.QVHIGHLIGHTS_VAL in self.files


def _neutral_subject(sentence: str) -> str:
    """How a Charades sentence opens hints at where its moment lies. This takes the hint away."""
    return _CHARADES_SUBJECT.sub("someone", sentence)


_CHARADES = Dataset(downloads.CHARADES_STA, downloads.CHARADES_VIDEOS)
_CHARADES_VERBS = Dataset(
    tuple(file for file in _CHARADES.files if "test" in file.name),
    _CHARADES.videos,
    manifest="charades_verbs_fold{fold}",
)
_ANET = Dataset(downloads.ACTIVITYNET_CAPTIONS, downloads.ACTIVITYNET_VIDEOS)
DATASETS = {
    "charades": _CHARADES,
    "charades_unseen": dataclasses.replace(_CHARADES, manifest="charades_unseen"),
    "charades_unseen_strict": dataclasses.replace(_CHARADES, manifest="charades_unseen_strict"),
    "charades_verbs": dataclasses.replace(_CHARADES_VERBS, reword=_neutral_subject),
    "charades_verbs_original": _CHARADES_VERBS,
    "charades_activity": dataclasses.replace(_CHARADES, labels=activities.charades_actions),
    "charades_cg": Dataset(downloads.CHARADES_CG, _CHARADES.videos, "charades_cg"),
    "charades_cd": Dataset(downloads.CHARADES_CD, _CHARADES.videos, "charades_cd"),
    "anet": _ANET,
    "anet_unseen": dataclasses.replace(_ANET, manifest="anet_unseen"),
    "anet_unseen_strict": dataclasses.replace(_ANET, manifest="anet_unseen_strict"),
    "anet_400_500": dataclasses.replace(_ANET, manifest="anet_400_500"),
    "anet_activity": Dataset(
        (*_ANET.files, downloads.ACTIVITYNET_LABELS),
        _ANET.videos,
        labels=activities.activitynet_activities,
    ),
    "anet_cg": Dataset(downloads.ACTIVITYNET_CG, _ANET.videos, "activitynet_cg"),
    "thumos": Dataset(
        (downloads.THUMOS_VALIDATION,),
        downloads.THUMOS_VIDEOS,
        labels=activities.thumos_classes,
        reader=activities.read_thumos,
    ),
    "tacos": Dataset(downloads.TACOS, downloads.TACOS_VIDEOS),
    "qvhighlights": Dataset(
        (downloads.QVHIGHLIGHTS_TRAIN, downloads.QVHIGHLIGHTS_VAL), downloads.QVHIGHLIGHTS_VIDEOS
    ),
}


def read(
    data: DataConfig, videos: Collection[str] = (), clock_of: timecode.ClockOf | None = None
) -> list[Query]:
    """The dataset's queries, unclipped. Only a user's own rows can lack a split, or be wrong.

    `videos` are ids known to exist, so that two of them are never taken for one video.
    """
    _check_fold(data)
    if data.dataset == generated.NAME:
        return generated.world()[0]
    if data.dataset == CUSTOM:
        if not data.annotations:
            raise InputError(_OWN_FILES)
        path = Path(data.annotations).expanduser()
        rows = annotations.read(
            path, videos=videos, columns=data.columns, clock_of=clock_of, keep_wrong=True
        )
        return annotations.true_only(rows, path) + annotations.rejected(rows)
    dataset = _dataset(data)
    paths = _annotation_paths(data, dataset)
    queries = [
        dataclasses.replace(query, split=file.split)
        for file, path in paths.items()
        if file.split
        for query in (dataset.reader or annotations.read)(path)
    ]
    if dataset.labels:
        labels = dataset.labels(queries, [path for file, path in paths.items() if not file.split])
        queries = list(itertools.compress(queries, labels))  # Those without a label are dropped.
        labels = list(filter(None, labels))
        held_out = splitting.label_folds(labels, FOLDS, seed=0)[data.fold or 0]
        return splitting.hold_out_labels(queries, labels, held_out, seed=0)
    if dataset.manifest:
        queries = manifests.apply(_manifest(data, dataset), queries)
    elif data.fold is not None:
        queries = splitting.fold(queries, data.fold, FOLDS)
    if dataset.reword:
        return [dataclasses.replace(q, sentence=dataset.reword(q.sentence)) for q in queries]
    return queries


def variants() -> list[DataConfig]:
    """Every dataset that needs no rows of the user's, and every fold of one."""
    named = [
        DataConfig(name, fold=fold)
        for name, dataset in DATASETS.items()
        for fold in (None, *range(FOLDS * dataset.has_folds))
    ]
    return [*named, DataConfig(generated.NAME)]


def preset_name(dataset: str) -> str:
    return "quickstart" if dataset == generated.NAME else dataset


def config_name(data: DataConfig) -> str:
    """What TFDS calls one of the `variants`."""
    _check_fold(data)
    if data.fold is None or data.dataset == generated.NAME:
        return preset_name(data.dataset)
    return f"{data.dataset}_fold{data.fold}"


def source_digest(data: DataConfig) -> str | None:
    """Of the files that `read` would read. None if the default folder lacks some of them."""
    if data.dataset == generated.NAME:
        return digests.of_value([list(vars(query).values()) for query in generated.world()[0]])
    dataset = _dataset(data)
    if not data.annotations and _missing_annotations(data, dataset):
        return None
    places = _annotation_paths(data, dataset).values()
    paths = [
        path for place in places for path in (place, *sorted(place.glob("*"))) if path.is_file()
    ]
    if dataset.manifest:
        paths.append(manifests.path_of(_manifest(data, dataset)))
    return digests.of_value([[path.name for path in paths], digests.of_files(paths)])


def is_edited(data: DataConfig) -> bool:
    """Whether an annotation file that is here differs from the one published."""
    if data.dataset == generated.NAME:
        return False
    dataset = _dataset(data)
    found = ((file, file.within(_folder(data, dataset))) for file in dataset.files)
    return any(
        file.sha256 not in (None, digests.of_file(path))
        for file, path in found
        if path and path.is_file()
    )


def annotation_folder(data: DataConfig) -> str:
    """The folder that `read` reads, after downloading what it may."""
    if data.dataset == generated.NAME:
        return ""
    _annotation_paths(data, dataset := _dataset(data))
    return str(_folder(data, dataset))


def find_or_download(data: DataConfig, manual: Path | None, download_root: Path) -> Path:
    """The folder of the annotations, as TFDS users place them: under `manual`, or else fetched."""
    dataset = _dataset(data)
    fetched = download_root / dataset.folder
    for folder in (manual / dataset.folder, manual, fetched) if manual else (fetched,):
        if all(file.within(folder) for file in dataset.files):
            return folder
    if not all(file.sha256 for file in dataset.files):
        needed = (f"  {file.name}: {file.origin}" for file in dataset.files)
        where = f"{manual or 'manual_dir'}/{dataset.folder}/"
        raise InputError("\n".join([f"{data.dataset} needs these files in {where}:", *needed]))
    for file in dataset.files:
        if not file.within(fetched):
            downloads.download(file, fetched)
    return fetched


def find_features(data: DataConfig) -> str:
    """Where the features are. If nowhere, says all that is missing before any download."""
    if data.dataset == generated.NAME:
        return str(generated.feature_file())
    if data.dataset == CUSTOM:
        if not data.features:
            raise (MissingFeaturesError if data.annotations else InputError)(_OWN_FILES)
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
    raise MissingFeaturesError("\n".join([*lines, *_missing_annotations(data, dataset)]))


_OWN_FILES = (
    "Your own data needs --config.data.annotations=FILE (CSV, .xlsx or JSON Lines with video, "
    "start, end and query) and --config.data.features=PATH (a folder of videos, or features)."
)


def _dataset(data: DataConfig) -> Dataset:
    if data.dataset not in DATASETS:
        raise unknown("dataset", data.dataset, [*DATASETS, CUSTOM, generated.NAME])
    dataset = DATASETS[data.dataset]
    if data.fold is None or dataset.is_one_of_folds:
        return dataset
    if not dataset.has_folds:
        raise InputError(f"{data.dataset} has no folds: unset `data.fold`.")
    return dataclasses.replace(dataset, files=(downloads.QVHIGHLIGHTS_VAL,))


def _check_fold(data: DataConfig) -> None:
    if data.fold not in (None, *range(FOLDS)):
        raise InputError(f"`data.fold` must be 0 to {FOLDS - 1}, not {data.fold}.")


def _manifest(data: DataConfig, dataset: Dataset) -> str:
    return str(dataset.manifest).format(fold=data.fold or 0)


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
        + (", and downloads them itself:" if fetched else ":"),
        *(f"  {file.name}: {file.origin}" for file in missing),
    ]
    if missing == [downloads.QVHIGHLIGHTS_TRAIN]:
        lines.append(f"Or cross-validate on val alone, with --config.data.fold=0 to {FOLDS - 1}.")
    return lines
