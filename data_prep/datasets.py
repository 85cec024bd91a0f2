"""The datasets that `data.dataset` names: which files each reads, and how it splits them."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from tlrr_jax import spans
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import downloads, generated, manifests, splitting
from tlrr_jax.data_prep.splitting import FOLDS
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.readers import annotations, tables, text_files
from tlrr_jax.readers.annotations import own_rows, timecode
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


def _charades_actions(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """The action classes whose intervals fit the query's moment best."""
    actions = {}
    for path in paths:
        for row in tables.read(path, ("id", "actions")).rows:
            items = [item.split() for item in row.values.get("actions", "").split(";") if item]
            times = [own_rows.span(item[1:], row.where) for item in items]
            actions[row.values.get("id")] = [item[0] for item in items], np.reshape(times, (-1, 2))
    labels = []
    for query in queries:
        classes, intervals = actions.get(query.video, ([], np.empty((0, 2))))
        ious = spans.iou(intervals, np.array(query.spans[0]))
        best = spans.is_hit(ious, ious.max(initial=0)) & (ious > 0)
        labels.append({classes[k] for k in np.flatnonzero(best)})
    return labels


def _activitynet_activities(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """The activities of the query's video."""
    try:
        [(_, videos)] = text_files.read_json(paths[0])
        return [
            {str(item["label"]) for item in videos[query.video]["annotations"]}
            if query.video in videos
            else set()
            for query in queries
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{paths[0]} does not list each video's activities: {error}") from None


def _thumos_classes(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """A query's class is its sentence. Every cliff dive is labelled as a dive too."""
    return [{query.sentence.removeprefix("cliff ")} for query in queries]


def _read_thumos(path: Path) -> list[Query]:
    """THUMOS14's folder has `ClassName_val.txt` for each class, with lines of `VIDEO START END`."""
    if not path.is_dir():
        return annotations.read(path)
    rows = [
        tables.Row(
            f"{file}:{number}",
            dict(zip(own_rows.REQUIRED, [*line.split(), sentence], strict=False)),
        )
        for file in sorted(path.glob("*_val.txt"))
        if (sentence := " ".join(re.findall("[A-Z][a-z]*", file.stem)).lower()) != "ambiguous"
        for number, line in enumerate(text_files.read_text(file).split("\n"), 1)
        if line.strip()
    ]
    if not rows:
        raise InputError(f"{path} holds no files such as BaseballPitch_val.txt.")
    return own_rows.read(tables.Table(rows), "validation")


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
    "charades_activity": dataclasses.replace(_CHARADES, labels=_charades_actions),
    "charades_cg": Dataset(downloads.CHARADES_CG, _CHARADES.videos, "charades_cg"),
    "charades_cd": Dataset(downloads.CHARADES_CD, _CHARADES.videos, "charades_cd"),
    "anet": _ANET,
    "anet_unseen": dataclasses.replace(_ANET, manifest="anet_unseen"),
    "anet_unseen_strict": dataclasses.replace(_ANET, manifest="anet_unseen_strict"),
    "anet_400_500": dataclasses.replace(_ANET, manifest="anet_400_500"),
    "anet_activity": Dataset(
        (*_ANET.files, downloads.ACTIVITYNET_LABELS), _ANET.videos, labels=_activitynet_activities
    ),
    "anet_cg": Dataset(downloads.ACTIVITYNET_CG, _ANET.videos, "activitynet_cg"),
    "thumos": Dataset(
        (downloads.THUMOS_VALIDATION,),
        downloads.THUMOS_VIDEOS,
        labels=_thumos_classes,
        reader=_read_thumos,
    ),
    "tacos": Dataset(downloads.TACOS, downloads.TACOS_VIDEOS),
    "qvhighlights": Dataset(
        (downloads.QVHIGHLIGHTS_TRAIN, downloads.QVHIGHLIGHTS_VAL), downloads.QVHIGHLIGHTS_VIDEOS
    ),
}


def read(
    data: DataConfig, videos: Collection[str] = (), clock_of: timecode.ClockOf | None = None
) -> list[Query]:
    """The dataset's queries, unclipped. Only a user's own rows can be without a split.

    `videos` are ids known to exist, so that two of them are never taken for one video.
    """
    if data.fold not in (None, *range(FOLDS)):
        raise InputError(f"`data.fold` must be 0 to {FOLDS - 1}, not {data.fold}.")
    if data.dataset == generated.NAME:
        return generated.world()[0]
    if data.dataset == CUSTOM:
        if not data.annotations:
            raise InputError(_OWN_FILES)
        path = Path(data.annotations).expanduser()
        return annotations.read(path, videos=videos, columns=data.columns, clock_of=clock_of)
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
        queries = manifests.apply(dataset.manifest.format(fold=data.fold or 0), queries)
    elif data.fold is not None:
        queries = splitting.fold(queries, data.fold, FOLDS)
    if dataset.reword:
        return [dataclasses.replace(q, sentence=dataset.reword(q.sentence)) for q in queries]
    return queries


def find_features(data: DataConfig) -> str:
    """Where the features are. If nowhere, says all that is missing before any download."""
    if data.dataset == generated.NAME:
        return str(generated.feature_file())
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


def _dataset(data: DataConfig) -> Dataset:
    if data.dataset not in DATASETS:
        raise unknown("dataset", data.dataset, [*DATASETS, CUSTOM, generated.NAME])
    dataset = DATASETS[data.dataset]
    if data.fold is None or dataset.is_one_of_folds:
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
