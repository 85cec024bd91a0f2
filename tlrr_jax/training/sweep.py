"""Many runs from one config: which, and training them one after another or side by side."""

import concurrent.futures
import itertools
import logging
import multiprocessing
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from etils import epath

from tlrr_jax import compilation_cache, config
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import BusyError, InputError
from tlrr_jax.models import registry
from tlrr_jax.run import storage
from tlrr_jax.training import api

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
    if jobs == 1:
        return _collect(map(_train, configs, itertools.repeat(workdir)), len(configs))
    context = multiprocessing.get_context("spawn")  # JAX does not survive a fork.
    slots = context.SimpleQueue()
    for slot in range(jobs):
        slots.put(slot)
    with concurrent.futures.ProcessPoolExecutor(jobs, context, _claim, (slots, jobs)) as pool:
        try:
            return _collect(pool.map(_train, configs, itertools.repeat(workdir)), len(configs))
        except concurrent.futures.BrokenExecutor:
            raise ChildProcessError(
                "A worker was killed, most often for want of memory. Lower --jobs: the same "
                "command resumes."
            ) from None


def _collect(finished: Iterable[str], count: int) -> list[epath.Path]:
    folders = []
    for number, folder in enumerate(finished, 1):
        _log.info("Run %d of %d is done: %s", number, count, folder)
        folders.append(storage.folder_at(folder))
    return folders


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


def _claim(slots: "multiprocessing.SimpleQueue[int]", jobs: int) -> None:
    """Gives this worker its share of the machine, before JAX looks for devices."""
    compilation_cache.switch_on()
    slot = slots.get()
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[slot % len(cores) :: jobs])
    installed = ",".join(str(index) for index, _ in enumerate(Path("/dev").glob("nvidia[0-9]*")))
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", installed).split(",")
    os.environ |= {
        "CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)],
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several workers may share a GPU.
        "TPU_VISIBLE_CHIPS": str(slot),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
    }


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
