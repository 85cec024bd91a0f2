"""The one training loop: step, validate, checkpoint, and stop cleanly when told to."""

import contextlib
import dataclasses
import enum
import logging
import math
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh
from tqdm import tqdm

from tlrr_jax import devices
from tlrr_jax.models.weights import Weights
from tlrr_jax.run import storage
from tlrr_jax.run.trained import Run
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.checkpoints import Checkpoints
from tlrr_jax.training.curves import Curves
from tlrr_jax.training.step import Report, initial_state, make_step

_log = logging.getLogger(__name__)
_CURVE_POINTS = 100

# (weights, step, score to beat) -> metrics, among them the "score" that checkpoints are chosen by.
Validate = Callable[[Weights, int, float], dict[str, float]]


class Signal(enum.IntEnum):
    CONTINUE = 0
    SAVE = 1
    STOP = 2


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds beside arrays."""

    step: int = 0
    best_step: int = 0
    best_score: float = -1.0
    seconds: float = 0.0
    losses: list[float] = dataclasses.field(default_factory=list)  # Since the last curve point.
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)


def train(
    run: Run,
    batches: Batches,
    steps: int,
    validate: Validate | None,
    folder: epath.Path,
    stage: str,
    mesh: Mesh,
) -> tuple[Weights, Progress]:
    """Trains or resumes up to `steps`. Returns the best weights; without `validate`, the last."""
    settings = run.config.train
    assert settings.steps is not None and settings.learning_rate is not None
    # The schedule is that of the full length, so that a refit retraces the chosen part of it.
    optimizer = run.model.optimizer(settings.learning_rate, settings.steps)
    averaging = run.model.recipe(len(run.supports.queries)).averaging
    step = make_step(run.model, optimizer, averaging, settings.accumulate, mesh)
    state = initial_state(run.model, optimizer, averaging, run.config.seed, mesh)
    best, progress = _copy(state.weights(), mesh), Progress()
    curve_steps = _spread(_CURVE_POINTS, steps)
    validation_steps = _spread(settings.validations, steps) if validate else set()

    with contextlib.ExitStack() as stack:
        checkpoints = Checkpoints(folder / storage.CHECKPOINTS / stage)
        stack.callback(checkpoints.close)
        if restored := checkpoints.restore((state, best)):
            (state, best), progress = restored[0], Progress(**restored[1])
            _log.info("Resuming %s from step %d of %d.", stage, progress.step, steps)
        curves = stack.enter_context(Curves(folder, stage, progress.history, progress.step))
        bar = stack.enter_context(_bar(stage, steps, progress.step))
        stopping = stack.enter_context(_catching_termination())
        signals = {value: _signal_array(value, mesh) for value in Signal}
        started, saved = time.monotonic() - progress.seconds, time.monotonic()
        unread: list[Report] = []

        for selection in batches.between(progress.step, steps):
            due = time.monotonic() - saved >= settings.checkpoint_seconds
            sent = Signal.STOP if stopping.is_set() else Signal.SAVE if due else Signal.CONTINUE
            state, report = step(state, batches.tables, selection, signals[sent])
            progress.step += 1
            bar.update()

            # Reports are read one step late, so that the devices stay busy.
            agreed = _read(unread, progress)
            unread.append(report)
            if agreed or progress.step in curve_steps or progress.step in validation_steps:
                agreed = max(agreed, _read(unread, progress))
            if progress.step in curve_steps:
                loss, progress.losses = statistics.fmean(progress.losses), []
                curves.add(progress.step, {"loss": loss})
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            if validate and progress.step in validation_steps:
                weights = _copy(state.weights(), mesh)
                metrics = validate(jax.device_get(weights), progress.step, progress.best_score)
                curves.add(progress.step, {f"val/{name}": metrics[name] for name in metrics})
                if metrics["score"] > progress.best_score:
                    best, progress.best_step = weights, progress.step
                    progress.best_score = metrics["score"]
            if agreed or progress.step == steps:
                progress.seconds = time.monotonic() - started
                checkpoints.save(progress.step, (state, best), dataclasses.asdict(progress))
                curves.flush()
                saved = time.monotonic()
            if agreed == Signal.STOP:
                _log.warning("Stopped at step %d. The same command resumes.", progress.step)
                raise SystemExit(128 + signal.SIGTERM)
        if stopping.is_set():
            raise SystemExit(128 + signal.SIGTERM)

    return jax.device_get(best if validate else _copy(state.weights(), mesh)), progress


def _read(reports: list[Report], progress: Progress) -> Signal:
    """Waits for a step's report, if one is outstanding."""
    if not reports:
        return Signal.CONTINUE
    loss, agreed = jax.device_get(reports.pop())
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss or its gradient is not finite, near step {progress.step}. Checkpoints from "
            "before are kept. A lower train.learning_rate may help."
        )
    progress.losses.append(float(loss))
    return Signal(int(agreed))


def _spread(count: int, steps: int) -> set[int]:
    """Up to `count` evenly spaced steps, the last among them."""
    return {math.ceil(steps * (index + 1) / count) for index in range(count)}


def _copy(weights: Weights, mesh: Mesh) -> Weights:
    """Whole on every device, and safe from the step, which reuses the state's buffers."""
    return jax.jit(_unchanged, out_shardings=devices.replicated(mesh))(weights)


def _unchanged(weights: Weights) -> Weights:
    return weights


def _signal_array(value: Signal, mesh: Mesh) -> jax.Array:
    """This host's entries of a per-device array. Other hosts fill theirs as they see fit."""
    return devices.put(np.full(mesh.size, value, np.int32), devices.by_example(mesh))


def _bar(stage: str, steps: int, done: int) -> tqdm:
    hidden = None if devices.is_writer() else True  # None: shown on a terminal only.
    return tqdm(desc=stage, total=steps, initial=done, unit="step", leave=False, disable=hidden)


@contextlib.contextmanager
def _catching_termination() -> Iterator[threading.Event]:
    received = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield received  # Python delivers signals to the main thread alone.
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, previous)
