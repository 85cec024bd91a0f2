"""A whole experiment: claim the folder, train or resume, score every test set, write results."""

import dataclasses
import json
import logging

from etils import epath
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from tlrr_jax import devices, files
from tlrr_jax.configs.base import Config
from tlrr_jax.evaluation import scoring
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.models import building
from tlrr_jax.outputs import Outputs
from tlrr_jax.records import TRAIN, VAL, Corpus
from tlrr_jax.run import migrations, provenance, storage
from tlrr_jax.run.results import Results, ScoredData, SplitResult, answer_files, test_sets
from tlrr_jax.run.trained import Run
from tlrr_jax.training import corpora, stages, workdir
from tlrr_jax.training.plan import Plan, make_plan, new_run

_log = logging.getLogger(__name__)
_INITIAL = "initial.safetensors"
# Settings that the weights do not depend on.
_FREE_AT_EVALUATION = ("model.dtype", "model.map_conv", "model.nms", "model.decoding")


def train(config: Config, corpus: Corpus, folder: epath.Path | None, parent: str) -> Results:
    """Trains or resumes the run in `folder`, or else in a folder of its own under `parent`."""
    mesh = devices.make_mesh(config.train.parameter_shards)
    if folder:
        added = storage.added_model_keys(folder, config.model["name"])
        config = dataclasses.replace(config, model=added | config.model)
    plan = make_plan(config, corpus)
    folder = folder or storage.folder_at(parent) / workdir.name(plan.config, corpus.fingerprint)
    with workdir.locked(folder):
        if (folder / storage.INPUTS).exists() and storage.read_inputs(
            folder
        ).data.first_validation_rule:
            plan = make_plan(config, corpus, first_validation_rule=True)
        workdir.check_unused_or_same(folder, plan.config, corpus.fingerprint)
        workdir.check_same_code(folder, config.model["name"])
        if corpus.rejected and not plan.learns_rejections:
            _log.warning(
                "This model cannot learn from the %d rows marked wrong, so they are left out. "
                "tlrr and zero_shot can, if they see both text and video.",
                len(corpus.rejected),
            )
        weights = folder / storage.WEIGHTS
        run = _stored_run(plan, folder, weights) if weights.exists() else None
        if run is None or not run.outcome.finished:
            run = stages.fit(_starting_run(plan, folder), plan, folder, mesh)
            if devices.is_writer():
                run.save_weights(weights)
        else:
            _log.info("%s is already trained, and is only scored again.", folder)
        results, texts = _score(run, folder, corpus, folder, mesh)
        for path, text in texts.items():
            files.write_text(path, text)
        return results


def evaluate(config: Config, folder: epath.Path, out: epath.Path, *, force: bool) -> Results:
    """Scores a stored run. Its data and settings may differ only if `out` is another folder."""
    stored = storage.read_config(folder)
    if config.model["name"] == stored.model["name"]:
        settings = dataclasses.asdict(building.settings_from(config.model))
        config = dataclasses.replace(config, model=config.model | settings)
    workdir.refuse_differences(folder, stored, config, free=_FREE_AT_EVALUATION)
    run = dataclasses.replace(Run.load(folder, config.model), config=config)

    # Rows without a split are all tested, except those of recordings that the run was trained on.
    # In place, though, the split must be training's own. So it must with `data.labels`, where most
    # videos that the run lacks are not test videos either.
    trained = {query.recording for query in run.labelled}
    splits_as_trained = trained and (
        out == folder or (config.data.labels and config.data == stored.data)
    )
    corpus = corpora.load(config, run.expects, trained=None if splits_as_trained else trained)
    outputs = Outputs("train --mode=eval", force=force)
    if out == folder:
        remedy = "To score it so, add --out=ANOTHER_FOLDER."
        workdir.refuse_other_data(folder, run.data.fingerprint, config, corpus.fingerprint, remedy)
        workdir.refuse_differences(folder, stored, config, remedy=remedy)
    elif devices.is_writer():
        workdir.check_unused_or_scored(out, folder, force=force)
        paths = (
            path
            for name in _splits_to_score(config, corpus)
            for path in storage.answer_paths(out, name)
        )
        outputs.check(*paths, out / storage.RESULTS)

    results, texts = _score(run, folder, corpus, out, devices.make_mesh())
    for path, text in texts.items():
        (files.write_text if out == folder else outputs.write_text)(path, text)
    if texts and out != folder:
        for kind in (storage.PREDICTIONS, storage.DETAILS):
            outputs.remove_others(out / kind, "*.jsonl", kept=texts)
    return results


def _stored_run(plan: Plan, folder: epath.Path, weights: epath.Path) -> Run:
    run = Run.load_inputs(folder).with_stored_weights(weights)
    queries = migrations.with_recordings(run.supports.queries, plan.train)
    supports = dataclasses.replace(run.supports, queries=queries)
    return dataclasses.replace(run, config=plan.config, supports=supports)


def _starting_run(plan: Plan, folder: epath.Path) -> Run:
    """The run at step 0. It is stored, since another machine could fit slightly other values."""
    initial = folder / storage.CHECKPOINTS / _INITIAL
    resuming = initial.exists()
    multihost_utils.sync_global_devices("before the first write")
    if resuming:
        return _stored_run(plan, folder, initial)
    run = new_run(plan)
    if devices.is_writer():
        run.save_inputs(folder)
        run.save_weights(initial)
    return run


def _splits_to_score(config: Config, corpus: Corpus) -> list[str]:
    names = sorted(corpus.splits.keys() - {TRAIN}, key=lambda name: (name == VAL, name))
    return [*names, TRAIN] if config.eval.on_train and TRAIN in corpus.splits else names


def _score(
    run: Run, folder: epath.Path, corpus: Corpus, out: epath.Path, mesh: Mesh
) -> tuple[Results, dict[epath.Path, str]]:
    """The only place that reads the test sets. Also gives the files that this host must write."""
    tested = [query for name, split in corpus.splits.items() if name != TRAIN for query in split]
    supports = run.supports.without(tested)
    predictor = Predictor(
        dataclasses.replace(run, supports=supports), run.config.eval.batch_size, mesh
    )
    labelled = supports.queries or corpus.splits.get(TRAIN, ())
    splits, texts = dict[str, SplitResult](), dict[epath.Path, str]()
    stressed = test_sets(corpus.splits) if run.config.eval.stress else []
    if run.config.eval.stress and not stressed:
        _log.warning("`eval.stress` needs a test set or `val` rows, and this data has neither.")
    for name in _splits_to_score(run.config, corpus):
        tests = run.config.eval.stress_tests if name in stressed else ()
        splits[name], answers = scoring.score(
            predictor, corpus.splits[name], corpus.rows, labelled, stress_tests=tests
        )
        texts |= answer_files(out, name, answers)
    if not tested and out == folder and run.outcome.validation:
        splits[VAL] = run.outcome.validation  # From before the refit, which has seen these rows.

    counts = dict(corpus.counts)
    if run.rejections.queries:
        counts["wrong_rows_learnt"] = len(run.rejections.queries)
    leaked = {query.recording for query in tested} & {q.recording for q in run.labelled}
    if len(leaked) > counts["videos_in_train_and_test"]:
        _log.warning("The run holds labels of %d scored videos, which flatters it.", len(leaked))
        counts["videos_in_train_and_test"] = len(leaked)
    sizes = {name: len(queries) for name, queries in corpus.splits.items()}
    results = Results(
        splits=splits,
        run=str(folder),
        model=run.config.model,
        seed=run.config.seed,
        steps=run.config.train.steps,
        chosen_step=run.outcome.step,
        finished=run.outcome.finished,
        training_seconds=round(run.outcome.seconds, 1),
        validation=run.outcome.validation,
        supports=len(run.supports.queries),
        data=ScoredData(
            run.config.data.dataset,
            corpus.generated,
            corpus.fingerprint,
            corpus.features,
            sizes,
            counts,
        ),
        encoders=run.embed.revisions,
        trained_with=run.trained_with,
        **provenance.environment(),
    )
    texts[out / storage.RESULTS] = (
        json.dumps(results.to_json(), indent=2, ensure_ascii=False) + "\n"
    )
    return results, texts if devices.is_writer() else {}
