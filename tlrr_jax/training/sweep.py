"""Many runs from one config: which, and training them one after another or side by side."""

import functools
import itertools
import logging
import os
import time
from collections.abc import Sequence

from etils import epath

from tlrr_jax import config
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import BusyError, InputError
from tlrr_jax.models import registry
from tlrr_jax.run import storage
from tlrr_jax.training import api, workers

_log = logging.getLogger(__name__)
_LONGEST_PAUSE_SECONDS = 60


def grid(
    base: Config,
    seeds: Sequence[str],
    folds: str | None,
    varied: Sequence[str],
    extra: Sequence[Sequence[str]],
) -> dict[str, list[list[Config]]]:
    """Configs by row name, fold and seed. `folds` and `varied` are `KEY=A,B`; `extra`, `KEY=A`."""
    rows = [dict(choice) for choice in itertools.product(*map(_choices, varied))]
    rows += [rows[0] | dict(map(_assignment, changes)) for changes in extra]
    by_fold = [dict([choice]) for choice in _choices(folds)] if folds else [{}]
    return {
        " ".join(f"{key}={value}" for key, value in row.items()) or base.model["name"]: [
            [
                config.override(base, row | fold | {"seed": seed})
                for seed in seeds or [str(base.seed)]
            ]
            for fold in by_fold
        ]
        for row in rows
    }


def train_all(configs: Sequence[Config], workdir: str, jobs: int) -> list[epath.Path]:
    """Trains or resumes each config in a folder of its own under `workdir`."""
    if jobs < 1:
        raise InputError("--jobs must be at least 1.")
    for chosen in configs:
        registry.find(chosen.model["name"])  # A mistyped name stops it now, not hours in.
    train, numbers = functools.partial(_train, workdir=workdir), itertools.count(1)

    def announce(folder: str) -> None:
        _log.info("Run %d of %d is done: %s", next(numbers), len(configs), folder)

    if jobs == 1:
        folders = []
        for chosen in configs:
            folders.append(train(chosen))
            announce(folders[-1])
    else:
        folders = workers.run_all(train, configs, jobs, announce)
    return [storage.folder_at(folder) for folder in folders]


def _train(chosen: Config, workdir: str) -> str:
    """Two rows can turn out to be one run once defaults are filled in. The later one waits."""
    attempts = 0
    while True:
        try:
            return os.fspath(api.train(chosen, parent=workdir))
        except BusyError as error:
            if not attempts:
                _log.warning("%s Waiting for that run.", error)
        attempts += 1
        time.sleep(min(attempts, _LONGEST_PAUSE_SECONDS))


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"Expected KEY=VALUE, not {text!r}.")
    if key == "seed" or key.startswith("eval."):
        raise InputError(f"{key} does not make a row of its own. Use --seeds, or --config.{key}.")
    return key, value


def _choices(text: str) -> list[tuple[str, str]]:
    key, values = _assignment(text)
    return [(key, value) for value in values.split(",")]
