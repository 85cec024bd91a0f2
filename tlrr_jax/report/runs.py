"""Finds run folders, and sorts them into a section for each dataset and a row for each setting."""

import dataclasses
import functools
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from etils import epath

from tlrr_jax import config
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.errors import InputError
from tlrr_jax.evaluation.comparison import BLINDING_KEYS
from tlrr_jax.records import Query
from tlrr_jax.run import storage
from tlrr_jax.run.results import AnsweredQuery, Results, read_answers, test_sets

# They change how training is carried out, and not what it learns.
_MECHANICS = ("train.checkpoint_seconds", "train.parameter_shards", "train.resident_gib")


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """A run, finished or not, or what `--mode=eval --out` wrote about one."""

    path: epath.Path
    stored_results: Results | None  # None until the run has been scored.
    run: epath.Path | None  # Holds the config, curves and training sentences.

    @property
    def results(self) -> Results:
        assert self.stored_results is not None
        return self.stored_results

    @property
    def is_scored(self) -> bool:
        """Reads the predictions, so that damaged ones are reported before anything is drawn."""
        return bool(self.stored_results and self.tests)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """What tells this run from another of the same model and data, apart from the seed."""
        stored = config.flatten(storage.read_config(self.run)) if self.run else {}
        recipe = {k: v for k, v in stored.items() if k.startswith("train.") and k not in _MECHANICS}
        if self.run:  # Runs that are scored on the same data may have learnt from different data.
            recipe["trained on"] = data_name(storage.read_config(self.run).data)
        recipe["labelled moments"] = self.results.supports
        return self.results.model | recipe

    @functools.cached_property
    def tests(self) -> dict[str, list[AnsweredQuery]]:
        return {split: read_answers(self.path, split) for split in test_sets(self.results.splits)}

    @property
    def answers(self) -> list[AnsweredQuery]:
        return [answer for answers in self.tests.values() for answer in answers]

    @functools.cached_property
    def training_queries(self) -> tuple[Query, ...]:
        """The run's labels, less the scored ones: with only `val`, its refit has those too."""
        if not self.run:
            return ()
        stored, _ = storage.read_supports(self.run)
        scored = {(answer.query.video, answer.query.sentence) for answer in self.answers}
        return tuple(query for query in stored if (query.video, query.sentence) not in scored)

    @functools.cached_property
    def history(self) -> list[dict[str, float]]:
        file = self.run and self.run / storage.CURVES / "train" / storage.HISTORY
        return storage.read_json(file) if file and file.exists() else []


# Runs by row name, fold and seed.
RunsByRow = dict[str, list[list[RunFolder]]]


def data_name(data: DataConfig) -> str:
    """The dataset, or the user's annotations, and the fold."""
    name = data.dataset
    if name == DataConfig.dataset and data.annotations:
        name = data.annotations.rstrip("/").rpartition("/")[2]
    return name if data.fold is None else f"{name}, fold {data.fold}"


def find(paths: Sequence[str]) -> list[RunFolder]:
    """Each path is a run, or a folder with runs at any depth."""
    folders: list[epath.Path] = []
    for path in map(storage.folder_at, paths):
        if not path.is_dir():
            raise InputError(f"{path} is not a folder.")
        inside = [path] if _is_run(path) else _runs_in(path, set())
        if not inside:
            raise InputError(f"{path} is neither a run nor a folder of runs: no config.json there.")
        folders += inside
    return [_read(path) for path in dict.fromkeys(folders)]


def sections(folders: Sequence[RunFolder], *, folds: bool = False) -> list[RunsByRow]:
    """A section for each dataset, real ones first. With `folds`, one that averages over them."""
    by_data = defaultdict(list)
    for folder in sorted(folders, key=lambda folder: folder.results.data.generated):
        # The same files can give other queries, since the seed draws the validation videos.
        asked = tuple(answer.query.id for answer in folder.answers)
        by_data[folder.results.data.fingerprint, asked].append(folder)
    named = [_by_name(runs) for runs in by_data.values()]
    if not folds or not named:
        return [{name: [seeds] for name, seeds in rows.items()} for rows in named]

    if len({folder.results.data.generated for folder in folders}) > 1:
        raise InputError("--folds would average generated data with real data.")
    counts = [{name: len(seeds) for name, seeds in rows.items()} for rows in named]
    for other in counts:
        if other != counts[0]:
            raise InputError(
                "--folds needs the same settings, with as many seeds, on every fold. "
                f"One has {counts[0]} and another {other}."
            )
    return [{name: [rows[name] for rows in named] for name in named[0]}]


def _runs_in(folder: epath.Path, entered: set[str]) -> list[epath.Path]:
    """In the order that they were started, so that a sweep's first setting stays first."""

    def started(path: epath.Path) -> tuple[float, str]:
        file = path / storage.CONFIG
        return file.stat().mtime if file.exists() else math.inf, path.name

    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not path.is_dir() or os.path.realpath(path) in entered:
            continue
        entered.add(os.path.realpath(path))  # Links may lead to one folder twice, or in a circle.
        found += [path] if _is_run(path) else _runs_in(path, entered)
    return sorted(found, key=started)


def _is_run(path: epath.Path) -> bool:
    return path.is_dir() and any(
        (path / name).exists() for name in (storage.CONFIG, storage.RESULTS)
    )


def _read(path: epath.Path) -> RunFolder:
    results = Results.read(path) if (path / storage.RESULTS).exists() else None
    run = epath.Path(results.run) if results and not (path / storage.CONFIG).exists() else path
    if not (run / storage.CONFIG).exists():
        return RunFolder(path, results, None)
    storage.read_config(run)
    return RunFolder(path, results, run)


def _by_name(folders: Sequence[RunFolder]) -> dict[str, list[RunFolder]]:
    """A row holds the seeds of one setting. A repeated seed is another run, so another row."""
    rows: dict[str, list[RunFolder]] = defaultdict(list)
    for folder in folders:
        name = _name(folder, folders)
        if any(other.results.seed == folder.results.seed for other in rows[name]):
            unique = sum(other.path.name == folder.path.name for other in folders) == 1
            name += f" ({folder.path.name if unique else folder.path})"
        rows[name].append(folder)
    return {name: sorted(row, key=lambda folder: folder.results.seed) for name, row in rows.items()}


def _name(folder: RunFolder, among: Sequence[RunFolder]) -> str:
    """The model, and the settings in which its runs differ. A blind control always says so."""
    settings = folder.settings
    alike = [other.settings for other in among if other.settings["name"] == settings["name"]]
    told = [
        f"{key}={value}"
        for key, value in settings.items()
        if (
            not value
            if key in BLINDING_KEYS
            else any(other.get(key, value) != value for other in alike)
        )
    ]
    return ", ".join([settings["name"], *told])
