"""`tlrr_jax.train` and `tlrr_jax.evaluate`, which the commands call too.

JAX is imported only once the config and the data have been read, so a mistake is named at once.
"""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etils import epath

from tlrr_jax import config as configs
from tlrr_jax import files
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError
from tlrr_jax.models import registry
from tlrr_jax.run import storage
from tlrr_jax.run.results import Results
from tlrr_jax.training import corpora

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """What `train` returns. It serves as the path of its folder, in `Localizer.load` for one."""

    folder: epath.Path
    results: Results = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def train(
    config: PathLike | Config,
    *,
    workdir: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    parent: PathLike = "runs",
) -> TrainedRun:
    """Builds the data if needed, trains or resumes, and scores every test set.

    Args:
        config: a preset's name, a config file, or a `Config`.
        workdir: the run folder. Unset: one under `parent`, named after the settings and the data.
        overrides: values by dotted key, such as `{"train.steps": 100}`.

    Raises:
        InputError: a file or setting is wrong, or `workdir` holds another run.
    """
    chosen = configs.load(config, overrides)
    registry.find(chosen.model["name"])
    folder = _writable(workdir, chosen) if workdir else None
    corpus = corpora.load(chosen)

    from tlrr_jax.training import experiment

    results = experiment.train(chosen, corpus, folder, os.fspath(parent))
    return TrainedRun(epath.Path(results.run), results)


def evaluate(
    run: PathLike,
    config: PathLike | Config | None = None,
    *,
    out: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
) -> Results:
    """Scores a stored run, by default on the data that it was trained with.

    Args:
        run: the run folder, or what `train` returned.
        config: a preset, file or `Config` whose `data.*` and `eval.*` keys replace the run's.
        out: where results and predictions go. Other data or settings than the run's need one.
        overrides: values by dotted key, applied last.
        force: replace files in `out` that an earlier evaluation did not write.
    """
    folder = storage.folder_at(run)
    chosen = _evaluation_config(storage.read_config(folder), config, overrides or {})
    target = _writable(out or run, chosen)

    from tlrr_jax.training import experiment

    return experiment.evaluate(chosen, folder, target, force=force)


def _writable(path: PathLike, chosen: Config) -> epath.Path:
    folder = storage.folder_at(path)
    if not files.is_remote(folder):
        files.check_writable(Path(folder) / storage.RESULTS)
        is_data = chosen.data.features and Path(chosen.data.features).resolve() == Path(folder)
        if is_data and not (folder / storage.CONFIG).exists():
            raise InputError(f"{folder} holds the videos or features. Give the run its own folder.")
    return folder


def _evaluation_config(
    stored: Config, config: PathLike | Config | None, overrides: Mapping[str, Any]
) -> Config:
    given = configs.flatten(configs.load(config)) if config else {}
    if given.get("data.dataset") == stored.data.dataset:
        # What the file leaves at its default, such as paths, stays as the run had it.
        defaults = configs.flatten(Config())
        given = {key: value for key, value in given.items() if value != defaults.get(key)}
    kept = {key: value for key, value in given.items() if key.startswith(("data.", "eval."))}
    # The run may be someone else's, and its cache their bucket or a folder of their machine.
    if stored.data.cache and not Path(stored.data.cache).is_dir():
        kept.setdefault("data.cache", None)
    return configs.override(stored, {**kept, **overrides})
