"""The one training loop: step, validate, checkpoint, and stop cleanly when told to."""

import contextlib
import dataclasses
import enum
import logging
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh
from jaxtyping import Array, Int
from tqdm import tqdm

from tlrr_jax import devices
from tlrr_jax.models.weights import Weights
from tlrr_jax.run import storage
from tlrr_jax.run.trained import Run
from tlrr_jax.training import sigterm
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.checkpoints import Checkpoints, Items
from tlrr_jax.training.curves import Curves
from tlrr_jax.training.step import Report, State, initial_state, make_step

_log = logging.getLogger(__name__)
_CURVE_POINTS = 100

# (weights, step, best score so far) -> metrics. The weights with the highest "score" are kept.
Validate = Callable[[Weights, int, float], dict[str, float]]


class Signal(enum.IntEnum):
    """What a host asks of all hosts. Each step returns the highest request, so all act together."""

    CONTINUE = 0
    SAVE = 1
    STOP = 2


@dataclasses.dataclass
class Progress:
    """The loop's own state, which a checkpoint stores as JSON under these fields' names."""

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
    """Trains or resumes up to `steps`. Returns the best weights, or the last if none validate."""
    settings = run.config.train
    assert settings.steps is not None and settings.learning_rate is not None
    # A refit stops early, at the best step, but must see the same learning rates on the way. So the
    # schedule spans the configured steps, not `steps`.
    optimizer = run.model.optimizer(settings.learning_rate, settings.steps)
    averaging = run.model.recipe(len(run.supports.queries)).averaging
    step = make_step(run.model, optimizer, averaging, settings.accumulate, mesh)
    state = initial_state(run.model, optimizer, averaging, run.config.seed, mesh)
    best_weights, progress = _replicated_copy(state.weights(), mesh), Progress()
    curve_steps = _evenly_spaced(_CURVE_POINTS, steps)
    validation_steps = _evenly_spaced(settings.validations, steps) if validate else set()

    with contextlib.ExitStack() as stack:
        # First, so that a second SIGTERM cannot cut short the last save, which `close` awaits.
        stop = stack.enter_context(sigterm.deferred())
        checkpoints = Checkpoints(folder / storage.CHECKPOINTS / stage)
        stack.callback(checkpoints.close)
        if restored := checkpoints.restore(_items(state, best_weights)):
            items, progress = restored[0], Progress(**restored[1])
            state, best_weights = items["state"], items["best_weights"]
            _log.info("Resuming %s from step %d of %d.", stage, progress.step, steps)
        curves = stack.enter_context(Curves(folder, stage, progress.history, progress.step))
        bar = stack.enter_context(_progress_bar(stage, steps, progress.step))
        signals = {value: _signal_array(value, mesh) for value in Signal}
        start_time, save_time = time.monotonic() - progress.seconds, time.monotonic()
        pending_reports: list[Report] = []

        for selection in batches.between(progress.step, steps):
            is_due = time.monotonic() - save_time >= settings.checkpoint_seconds
            request = Signal.SAVE if is_due else Signal.CONTINUE
            request = Signal.STOP if stop.is_set() else request
            state, report = step(state, batches.tables, selection, signals[request])
            progress.step += 1
            bar.update()

            # The host waits for the previous step's report, not this one's, so that the devices
            # stay busy. It catches up only when it has to log, validate or save.
            decision = _await_report(pending_reports, progress)
            pending_reports.append(report)
            if decision or progress.step in curve_steps or progress.step in validation_steps:
                decision = max(decision, _await_report(pending_reports, progress))
            if progress.step in curve_steps:
                loss, progress.losses = statistics.fmean(progress.losses), []
                curves.add(progress.step, {"loss": loss})
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            if validate and progress.step in validation_steps:
                weights = _replicated_copy(state.weights(), mesh)
                metrics = validate(jax.device_get(weights), progress.step, progress.best_score)
                curves.add(progress.step, {f"val/{name}": metrics[name] for name in metrics})
                if metrics["score"] > progress.best_score:
                    best_weights, progress.best_step = weights, progress.step
                    progress.best_score = metrics["score"]
            if decision or progress.step == steps:
                progress.seconds = time.monotonic() - start_time
                record = dataclasses.asdict(progress)
                checkpoints.save(progress.step, _items(state, best_weights), record)
                curves.flush()
                save_time = time.monotonic()
            if decision == Signal.STOP:
                _log.warning("Stopped at step %d. The same command resumes.", progress.step)
                raise SystemExit(sigterm.EXIT_STATUS)

    weights = best_weights if validate else _replicated_copy(state.weights(), mesh)
    return jax.device_get(weights), progress


def _items(state: State, best_weights: Weights) -> Items:
    return {"state": state, "best_weights": best_weights}


def _await_report(reports: list[Report], progress: Progress) -> Signal:
    """Waits for the pending report, if any, records its loss and returns the hosts' decision."""
    if not reports:
        return Signal.CONTINUE
    loss, decision = jax.device_get(reports.pop())
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss or its gradient is not finite, near step {progress.step}. Checkpoints from "
            "before are kept. A lower train.learning_rate may help."
        )
    progress.losses.append(float(loss))
    return Signal(int(decision))


def _evenly_spaced(count: int, steps: int) -> set[int]:
    """Up to `count` evenly spaced steps, ending with step `steps`."""
    return {math.ceil(steps * (index + 1) / count) for index in range(count)}


def _replicated_copy(weights: Weights, mesh: Mesh) -> Weights:
    """A full copy on every device, which survives when the step donates the state's buffers."""
    return jax.jit(_identity, out_shardings=devices.replicated(mesh))(weights)


def _identity(weights: Weights) -> Weights:
    return weights


def _signal_array(value: Signal, mesh: Mesh) -> Int[Array, " devices"]:
    """An entry per device. This host sets only those of its own devices to `value`."""
    return devices.put(np.full(mesh.size, value, np.int32), devices.by_example(mesh))


def _progress_bar(stage: str, steps: int, done: int) -> tqdm:
    hidden = None if devices.is_writer() else True  # With None, tqdm shows on a terminal only.
    return tqdm(desc=stage, total=steps, initial=done, unit="step", leave=False, disable=hidden)
