"""The plan of a run: every default filled in, and which queries are fitted and which validate."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from tlrr_jax import spans, threads
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import splitting
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.models import building, inputs, registry
from tlrr_jax.models.contract import Model
from tlrr_jax.records import TRAIN, VAL, Corpus, Query
from tlrr_jax.run import migrations, provenance, stretches
from tlrr_jax.run.rejections import Rejections
from tlrr_jax.run.storage import TrainingData
from tlrr_jax.run.stretches import Cropped, Scale
from tlrr_jax.run.supports import Supports, true_fractions
from tlrr_jax.run.trained import Run

_log = logging.getLogger(__name__)
_GRID_SAMPLE = 500
_LEAST_REACHABLE = 0.9


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config
    corpus: Corpus
    shapes: Model  # Its settings and vocabulary; its weights are only shapes.
    train: tuple[Query, ...]
    fit: tuple[Query, ...]  # `train`, less the validation held out from it.
    validation: tuple[Query, ...]
    first_validation_rule: bool
    scale: Scale | None  # None: every video is read whole.
    cropped: Cropped  # `train` and `validation`, as training reads them.

    def as_read(self, queries: Sequence[Query]) -> tuple[Query, ...]:
        return _as_read(self.cropped, queries)

    @property
    def is_held_out(self) -> bool:
        """Whether validation comes out of the training set, for want of a `val` split."""
        return bool(self.validation) and VAL not in self.corpus.splits

    @property
    def learns_rejections(self) -> bool:
        settings = self.shapes.settings
        return self.shapes.scans and settings.use_text and settings.use_video

    def rejections(self, held_out: Sequence[Query] = ()) -> Rejections:
        """What the training rows marked wrong teach, without the recordings of `held_out`."""
        if not self.learns_rejections:
            return Rejections()
        hidden = {query.recording for query in held_out}
        wrong, right = (
            [query for query in queries if query.split == TRAIN and query.recording not in hidden]
            for queries in (self.corpus.rejected, self.train)
        )
        return Rejections.fit(wrong, right, self.corpus.rows)


def make_plan(config: Config, corpus: Corpus, *, first_validation_rule: bool = False) -> Plan:
    """With `first_validation_rule`, plans as runs of formats 1 and 2 did, so that they resume."""
    name, train = config.model["name"], corpus.splits.get(TRAIN, ())
    fit, validation = train, corpus.splits.get(VAL, ())
    if train and not validation:
        rule = (
            migrations.first_validation if first_validation_rule else splitting.holdout_validation
        )
        validation = rule(train, config.train.validation_share, config.seed)
        held_out = {query.id for query in validation}
        fit = tuple(query for query in train if query.id not in held_out)

    scale, model_class = None, registry.model_class(name)
    if fit and model_class.scans and model_class.needs_labels and not first_validation_rule:
        scale = stretches.fit_scale(fit, corpus.features.rows_per_second)
    cropped = stretches.crop(train + corpus.splits.get(VAL, ()), corpus.rows, scale)
    shapes = _shapes(config, corpus, _as_read(cropped, train if first_validation_rule else fit))
    recipe = shapes.recipe(max(len(train), 1))
    untested = not corpus.splits.keys() - {TRAIN, VAL}
    defaults = {
        "steps": recipe.steps,
        "batch_size": recipe.batch_size,
        "learning_rate": recipe.learning_rate,
        "refit": recipe.refit or untested,  # With nothing to test on, every label should count.
    }
    unset = {key: value for key, value in defaults.items() if getattr(config.train, key) is None}
    if not recipe.steps:
        unset["steps"] = 0
    settings = dataclasses.replace(config.train, **unset)  # type: ignore[arg-type]
    config = dataclasses.replace(
        config, train=settings, model=config.model | dataclasses.asdict(shapes.settings)
    )

    if settings.accumulate > 1 and shapes.couples_examples:
        raise InputError(
            f"The loss of {name} couples a batch's examples: train.accumulate must be 1."
        )
    if settings.steps and (settings.batch_size or 0) % settings.accumulate:
        raise InputError(
            f"train.accumulate={settings.accumulate} does not divide the batch of "
            f"{settings.batch_size}."
        )
    if not settings.steps and not untested:
        fit = train  # No step is chosen, so validation only calibrates.
    return Plan(
        config, corpus, shapes, train, fit, validation, first_validation_rule, scale, cropped
    )


def new_run(plan: Plan) -> Run:
    """The run before its first step. Nothing in its model comes from the validation queries."""
    config, corpus, shapes, embed = plan.config, plan.corpus, plan.shapes, Embedder()
    name = config.model["name"]
    model = building.new_model(
        name,
        shapes.settings,
        corpus.features,
        shapes.vocabulary,
        embed.width,
        config.seed,
    )
    everything = [query for queries in corpus.splits.values() for query in queries]
    if plan.train:
        if model.needs_labels:
            _warn_of_a_coarse_grid(model, plan.as_read(plan.fit))
        inputs.initialize(model, plan.as_read(plan.fit), plan.cropped.rows, embed)
    # Embeds all training sentences in one go, and pins every encoder that the model uses.
    inputs.prepare_text(model, [query.sentence for query in plan.train or everything[:1]], embed)
    seconds = float(np.median([query.seconds for query in plan.fit or everything]))
    with threads.one_for_blas():
        supports = Supports.build(model, plan.train, corpus.rows, embed, plan.scale)
    return Run(
        config,
        model,
        embed,
        supports,
        TrainingData(
            corpus.fingerprint,
            corpus.generated,
            seconds,
            plan.scale,
            plan.first_validation_rule,
            corpus.statistics,
        ),
        trained_with=provenance.environment() | {"model_source": provenance.model_source(name)},
        rejections=plan.rejections(),
    )


def _as_read(cropped: Cropped, queries: Sequence[Query]) -> tuple[Query, ...]:
    by_id = {query.id: query for query in cropped.queries}
    return tuple(by_id[query.id] for query in queries)


def _shapes(config: Config, corpus: Corpus, train: tuple[Query, ...]) -> Model:
    name = config.model["name"]
    model_class = registry.model_class(name)
    if not train and model_class.needs_labels:
        raise InputError(
            f"{name} needs training rows, but the data has only {', '.join(corpus.splits)}. Set "
            "some rows' `split` to `train`, or use --config.model.name=zero_shot."
        )
    settings = building.settings_from(config.model)
    if train:
        settings = model_class.fit_settings(settings, train, corpus.features)
    sentences = inputs.shown_sentences(settings, [query.sentence for query in train])
    vocabulary = model_class.build_vocabulary(settings, sentences)
    return building.new_model(name, settings, corpus.features, vocabulary, Embedder().width, None)


def _warn_of_a_coarse_grid(model: Model, train: tuple[Query, ...]) -> None:
    if (grid := model.candidate_spans()) is None:
        return
    moments = true_fractions(train[:: len(train) // _GRID_SAMPLE + 1])[:, :1]
    reachable = spans.is_hit(spans.iou(moments, np.asarray(grid)).max(axis=1), 0.5).mean()
    if reachable < _LEAST_REACHABLE:
        _log.warning(
            "The model's grid is too coarse: only %.0f%% of the training moments have a candidate "
            "that reaches IoU 0.5. Raise model.clips, or cut the videos shorter.",
            100 * reachable,
        )
