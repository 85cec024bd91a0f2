"""A whole experiment: claim the folder, train or resume, score every test set, write results."""

import dataclasses
import logging
from typing import Any

from etils import epath
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from tlrr_jax import devices, files
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import matching
from tlrr_jax.evaluation import scoring
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.models import building
from tlrr_jax.records import TRAIN, VAL, Corpus
from tlrr_jax.run import provenance, storage
from tlrr_jax.run.trained import Run
from tlrr_jax.training import stages, videos, workdir
from tlrr_jax.training.plan import Plan, make_plan, new_run

Results = dict[str, Any]

_log = logging.getLogger(__name__)
_INITIAL = "initial.safetensors"
# Settings that the weights do not depend on.
_FREE_AT_EVALUATION = ("model.dtype", "model.map_conv", "model.nms", "model.decoding")


def train(
    config: Config, corpus: Corpus, path: str | None = None, *, parent: str = "runs"
) -> tuple[epath.Path, Results]:
    """Trains or resumes the run at `path`, or else in a folder of its own under `parent`."""
    devices.cache_compilations()
    mesh = devices.make_mesh(config.train.parameter_shards)
    if path:
        added = storage.added_model_keys(storage.folder_at(path), config.model["name"])
        config = dataclasses.replace(config, model=added | config.model)
    plan = make_plan(config, corpus)
    folder = storage.folder_at(path or f"{parent}/{workdir.name(plan.config, corpus.fingerprint)}")
    with workdir.locked(folder):
        workdir.check_unused_or_same(folder, plan.config, corpus.fingerprint)
        workdir.check_same_code(folder, config.model["name"])
        weights = folder / storage.WEIGHTS
        run = Run.load_inputs(folder).with_stored_weights(weights) if weights.exists() else None
        if run is None or not run.outcome.finished:
            run = stages.fit(_starting_run(plan, folder), plan, folder, mesh)
            if devices.is_writer():
                run.save_weights(weights)
        else:
            _log.info("%s is already trained, and is only scored again.", folder)
        run = dataclasses.replace(run, config=plan.config)
        return folder, _score_tests(run, folder, corpus, folder, mesh)


def evaluate(
    config: Config, corpus: Corpus, path: str, out: str | None
) -> tuple[epath.Path, Results]:
    """Scores a stored run. Only with `out` may the data differ from what it was trained on."""
    devices.cache_compilations()
    folder = storage.folder_at(path)
    stored = storage.read_config(folder)
    if config.model["name"] == stored.model["name"]:
        settings = dataclasses.asdict(building.settings_from(config.model))
        config = dataclasses.replace(config, model=config.model | settings)
    workdir.refuse_differences(folder, stored, config, free=_FREE_AT_EVALUATION)
    run = dataclasses.replace(Run.load(folder, config.model), config=config)
    run.check_features(corpus.features, str(config.data.features or config.data.dataset))
    _note_another_rate(run, corpus)
    target = storage.folder_at(out or path)
    if target == folder:
        remedy = "To score it so, add --out=ANOTHER_FOLDER."
        workdir.refuse_other_data(folder, run.data.fingerprint, config, corpus.fingerprint, remedy)
        workdir.refuse_differences(folder, stored, config, remedy=remedy)
    else:
        workdir.check_unused_or_scored(target, folder)
    return target, _score_tests(run, folder, corpus, target, devices.make_mesh())


def _note_another_rate(run: Run, corpus: Corpus) -> None:
    trained, given = run.model.features.rows_per_second, corpus.features.rows_per_second
    if matching.is_another_rate(given, trained):
        _log.warning(
            "These features have %.2g rows a second, and the run's had %.2g. If they do not cover "
            "their videos' whole duration, every answer is misplaced.",
            *(given, trained),
        )


def _starting_run(plan: Plan, folder: epath.Path) -> Run:
    """The run at step 0. It is stored, since fitted values could come out otherwise elsewhere."""
    initial = folder / storage.CHECKPOINTS / _INITIAL
    resuming = initial.exists()
    multihost_utils.sync_global_devices("before the first write")
    if resuming:
        run = Run.load_inputs(folder).with_stored_weights(initial)
        return dataclasses.replace(run, config=plan.config)
    run = new_run(plan)
    if devices.is_writer():
        run.save_inputs(folder)
        run.save_weights(initial)
    return run


def _score_tests(
    run: Run, origin: epath.Path, corpus: Corpus, folder: epath.Path, mesh: Mesh
) -> Results:
    """Reads the test sets, for the first and only time, and writes the results to `folder`."""
    names = sorted(corpus.splits.keys() - {TRAIN}, key=lambda name: (name == VAL, name))
    scored = [query for name in names for query in corpus.splits[name]]
    tested = dataclasses.replace(run, supports=run.supports.without(scored, corpus.copies))
    predictor = Predictor(tested, run.config.eval.batch_size, mesh)
    if run.config.eval.on_train and TRAIN in corpus.splits:
        names.append(TRAIN)
    splits, labelled = {}, tested.supports.queries or corpus.splits.get(TRAIN, ())
    for name in names:
        load = videos.loader(run.model, corpus.splits[name], corpus.rows)
        splits[name] = scoring.score(predictor, name, corpus.splits[name], load, folder, labelled)
    if not scored and folder == origin and run.outcome.validation:
        splits[VAL] = run.outcome.validation  # From before the refit, which has seen these rows.

    results = {"splits": splits, "run": str(origin), **_provenance(run, corpus)}
    known = set(run.supports.sources([query.video for query in scored]).tolist()) - {-1}
    if len(known) > corpus.counts["videos_in_train_and_test"]:
        _log.warning("The run holds labels of %d scored videos, which flatters it.", len(known))
        results["data"]["videos_in_train_and_test"] = len(known)
    if devices.is_writer():
        files.write_json(folder / storage.RESULTS, results)
    return results


def _provenance(run: Run, corpus: Corpus) -> Results:
    """What is needed to trust the scores."""
    return {
        "format_version": storage.FORMAT_VERSION,
        "model": run.config.model,
        "seed": run.config.seed,
        "steps": run.config.train.steps,
        "chosen_step": run.outcome.step,
        "finished": run.outcome.finished,
        "training_seconds": round(run.outcome.seconds, 1),
        "validation": run.outcome.validation,
        "supports": len(run.supports.queries),
        "data": {
            "dataset": run.config.data.dataset,
            "generated": corpus.generated,
            "fingerprint": corpus.fingerprint,
            "features": dataclasses.asdict(corpus.features),
            "queries": {name: len(queries) for name, queries in corpus.splits.items()},
            **corpus.counts,
        },
        "encoders": run.embed.revisions,
        "trained_with": run.trained_with,
        **provenance.environment(),
    }
