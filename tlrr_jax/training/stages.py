"""From initial to final weights: choose the length on validation, calibrate, then refit."""

import dataclasses
import logging
import math
import statistics

from etils import epath
from jax.sharding import Mesh

from tlrr_jax import devices, files, threads
from tlrr_jax.evaluation import confidence, metrics, scoring
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.models.weights import Weights, with_weights
from tlrr_jax.records import VAL
from tlrr_jax.run import storage
from tlrr_jax.run.results import answer_files
from tlrr_jax.run.trained import Outcome, Run
from tlrr_jax.training import loop
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.plan import Plan
from tlrr_jax.training.videos import PreparedVideos, resident_limit

_log = logging.getLogger(__name__)
_CHOSEN_BY = ("R1@0.5", "R1@0.7", "mIoU")


def fit(start: Run, plan: Plan, folder: epath.Path, mesh: Mesh) -> Run:
    """Trains `start`, resuming whichever stage was interrupted."""
    settings, held_out = plan.config.train, plan.validation
    if not settings.steps and not held_out:
        return dataclasses.replace(start, outcome=Outcome())
    train, validation = plan.as_read(plan.train), plan.as_read(held_out)
    _log.info("Devices: %s.", devices.describe(mesh))
    if settings.steps:
        resident_bytes = resident_limit(settings.resident_gib)
        with threads.one_for_blas():
            videos = PreparedVideos(
                start.model, train + validation, plan.cropped.rows, resident_bytes
            )
    selecting = dataclasses.replace(
        start, supports=start.supports.without(held_out), rejections=plan.rejections(held_out)
    )

    def predictor(run: Run) -> Predictor:
        return Predictor(run, plan.config.eval.batch_size, mesh)

    def validate(weights: Weights, step: int, score_to_beat: float) -> dict[str, float]:
        answers = predictor(_with_weights(selecting, weights)).answer(
            validation, videos, top=1, novel=plan.is_held_out
        )
        means = metrics.means(metrics.per_query(validation, answers.spans))
        values = {name: means[name] for name in _CHOSEN_BY}
        score = statistics.fmean(values.values())
        if late_bias := plan.shapes.recipe(len(plan.train)).late_bias:
            standard_error = 50 / math.sqrt(len(validation))  # Of a percentage, at most.
            score -= late_bias * standard_error * (1 - step / (settings.steps or 1))
        if score > score_to_beat and devices.is_writer():
            live = _with_weights(start, weights, Outcome(finished=False, step=step))
            live.save_weights(folder / storage.WEIGHTS)
        return values | {"score": score}

    run = dataclasses.replace(selecting, outcome=Outcome())
    if settings.steps:
        _log.info("Training on %d queries, validating on %d.", len(plan.fit), len(held_out))
        batches = Batches(selecting, train, videos, mesh, settings.steps, held_out)
        weights, progress = loop.train(
            selecting,
            batches,
            settings.steps,
            validate if held_out else None,
            folder,
            "train",
            mesh,
        )
        step = progress.best_step or progress.step
        run = _with_weights(selecting, weights, Outcome(step=step, seconds=progress.seconds))
        del batches

    if held_out:
        # With a text side, novel events are hardly harder, so supports need not be hidden.
        as_novel = plan.is_held_out and run.model.text_space is None
        run = dataclasses.replace(
            run,
            calibration=confidence.calibrate(
                scoring.search_for(predictor(run)), held_out, plan.corpus.rows, as_novel
            ),
        )
        scores, answers = scoring.score(
            predictor(run), held_out, plan.corpus.rows, run.supports.queries, novel=plan.is_held_out
        )
        run = dataclasses.replace(run, outcome=dataclasses.replace(run.outcome, validation=scores))
        if devices.is_writer():
            for path, text in answer_files(folder, VAL, answers).items():
                files.write_text(path, text)

    if settings.steps and settings.refit and plan.is_held_out:
        _log.info("Refitting on all %d queries for %d steps.", len(plan.train), run.outcome.step)
        batches = Batches(start, train, videos, mesh, run.outcome.step)
        weights, progress = loop.train(
            start, batches, run.outcome.step, None, folder, "refit", mesh
        )
        seconds = run.outcome.seconds + progress.seconds
        run = _with_weights(run, weights, dataclasses.replace(run.outcome, seconds=seconds))
    return dataclasses.replace(run, supports=start.supports, rejections=start.rejections)


def _with_weights(run: Run, weights: Weights, outcome: Outcome | None = None) -> Run:
    model = with_weights(run.model, weights)
    return dataclasses.replace(run, model=model, outcome=outcome or run.outcome)
