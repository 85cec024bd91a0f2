"""The checks of `benchmarks.accelerator`: does a model answer and train as it does on the CPU?

Models choose their form by JAX's default backend, so `on_cpu` and `compare` each need a process.
"""

import dataclasses
import shutil
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from tlrr_jax import compilation_cache, devices
from tlrr_jax.configs.base import Config, TrainConfig
from tlrr_jax.data_prep import generated
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.inference.predictor import Predictor, RankedSpans
from tlrr_jax.models import building, inputs, registry
from tlrr_jax.models.weights import Weights, weights_of, with_weights
from tlrr_jax.records import SEEN, TRAIN, Corpus, FeatureDescription
from tlrr_jax.run.supports import Supports
from tlrr_jax.run.trained import Run
from tlrr_jax.training import loop
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.videos import PreparedVideos, loader

_STEPS, _HALFWAY, _BATCH_SIZE = 6, 3, 8
_TRAIN_QUERIES, _TEST_QUERIES = 120, 32
_SMALL_WIDTH = 16

# Prediction runs in true float32 on every device, so scores differ only by the order of sums.
_SCORE_TOLERANCE, _SPAN_TOLERANCE_SECONDS = 1e-3, 0.01
_LEAST_SAME_SPANS = 0.9  # A barely trained model has near-ties, which rounding can reorder.
_LOSS_TOLERANCE = 0.02  # Relative. Accelerators train with rounded products, such as TF32.


class Reference(NamedTuple):
    """What the CPU computed. A model that does not train has no halfway weights and no losses."""

    initial_weights: Weights
    halfway_weights: Weights | None
    final_weights: Weights
    losses: list[float]  # Of the steps after the halfway checkpoint.
    answers: RankedSpans


def on_cpu(name: str, small: bool, folder: str) -> Reference:
    """Trains and answers on the CPU, and leaves the halfway checkpoint in `folder`/device."""
    jax.config.update("jax_platforms", "cpu")
    corpus = _corpus()
    run = _new_run(name, small, corpus)
    initial = final = jax.device_get(weights_of(run.model))
    halfway, losses = None, []
    if run.config.train.steps:
        halfway, _ = _train(run, corpus, _HALFWAY, f"{folder}/cpu")
        shutil.copytree(f"{folder}/cpu", f"{folder}/device")
        final, losses = _train(run, corpus, _STEPS, f"{folder}/cpu")
    return Reference(initial, halfway, final, losses, _answer(run, corpus, final))


def compare(name: str, small: bool, folder: str, reference: Reference) -> dict[str, Any]:
    """On the default device, answers with the CPU's weights and resumes from its checkpoint."""
    corpus = _corpus()
    run = _new_run(name, small, corpus, reference.initial_weights)
    answers = _answer(run, corpus, reference.final_weights)
    span_errors = np.abs(answers.spans - reference.answers.spans).max(axis=(1, 2))
    same_spans = float(np.mean(span_errors <= _SPAN_TOLERANCE_SECONDS))
    score_difference = float(np.abs(answers.scores - reference.answers.scores).max())
    row = {"same_spans": same_spans, "score_difference": score_difference}
    passed = same_spans >= _LEAST_SAME_SPANS and score_difference <= _SCORE_TOLERANCE

    if reference.halfway_weights is not None:
        # With no step left to take, the loop returns the weights that it restored.
        restored, _ = _train(run, corpus, _HALFWAY, f"{folder}/device")
        is_exact = jax.tree.all(jax.tree.map(np.array_equal, restored, reference.halfway_weights))
        _, losses = _train(run, corpus, _STEPS, f"{folder}/device")
        loss_difference = float(np.abs(np.divide(losses, reference.losses) - 1).max())
        row |= {"restored_exactly": is_exact, "loss_difference": loss_difference}
        passed = passed and is_exact and loss_difference <= _LOSS_TOLERANCE
    return row | {"passed": passed}


def _corpus() -> Corpus:
    """A part of the quickstart's generated world, held in memory."""
    queries, videos = generated.world()
    splits = {
        split: tuple(query for query in queries if query.split == split)[:count]
        for split, count in {TRAIN: _TRAIN_QUERIES, SEEN: _TEST_QUERIES}.items()
    }
    features = FeatureDescription(generated.WIDTH, generated.NAME, rows_per_second=1.0)
    return Corpus(splits, lambda video: videos[video], features, "", {}, generated=True)


def _new_run(name: str, small: bool, corpus: Corpus, weights: Weights | None = None) -> Run:
    """The run before its first step, with these weights or else with new ones."""
    compilation_cache.switch_on()
    model_class, train, embed = registry.model_class(name), corpus.splits[TRAIN], Embedder()
    keys: dict[str, Any] = {"name": name, "sentence_encoder": generated.NAME}
    if small and hasattr(model_class.settings_type, "width"):
        keys["width"] = _SMALL_WIDTH
    settings = model_class.fit_settings(building.settings_from(keys), train, corpus.features)
    vocabulary = model_class.build_vocabulary(settings, [query.sentence for query in train])
    seed = 0 if weights is None else None
    model = building.new_model(name, settings, corpus.features, vocabulary, embed.width, seed)
    if weights is None:
        inputs.initialize(model, train, corpus.rows, embed)
    else:
        model = with_weights(model, jax.device_put(weights))
    recipe = model.recipe(len(train))
    training = TrainConfig(_STEPS if recipe.steps else 0, _BATCH_SIZE, recipe.learning_rate)
    supports = Supports.build(model, train, corpus.rows, embed)
    return Run(Config(model=keys, train=training), model, embed, supports)


def _train(run: Run, corpus: Corpus, steps: int, folder: str) -> tuple[Weights, list[float]]:
    """Trains or resumes up to `steps`. Returns the weights, and the losses after halfway."""
    mesh, train = devices.make_mesh(), corpus.splits[TRAIN]
    videos = PreparedVideos(run.model, train, corpus.rows, resident_bytes=np.inf)
    batches = Batches(run, train, videos, mesh, _STEPS)
    weights, progress = loop.train(run, batches, steps, None, epath.Path(folder), "train", mesh)
    return weights, [point["loss"] for point in progress.history if point["step"] > _HALFWAY]


def _answer(run: Run, corpus: Corpus, weights: Weights) -> RankedSpans:
    run = dataclasses.replace(run, model=with_weights(run.model, weights))
    queries = corpus.splits[SEEN]
    predictor = Predictor(run, _BATCH_SIZE, devices.make_mesh())
    return predictor.answer(queries, loader(run.model, queries, corpus.rows), top=1)
