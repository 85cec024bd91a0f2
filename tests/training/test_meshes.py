"""Several CPU devices and processes, on loopback. `TLRR_TEST_MODELS=all` covers every model."""

import os
import signal
import time

import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax import config, devices
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.inference import predictor
from tlrr_jax.models import registry
from tlrr_jax.training import plan, step
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.videos import PreparedVideos

BUILT_IN = sorted(name for name in registry.model_files())
COMPARED = BUILT_IN if os.environ.get("TLRR_TEST_MODELS") == "all" else ["tiny"]
PATIENCE = 180  # Seconds, after which processes that wait for each other fail the test.


def small(name):
    keys = {"model__name": name, "data__feature_space": "generated", "train__validations": 1}
    if "width" in registry.model_class(name).settings_type.__dataclass_fields__:
        keys["model__width"] = 16
    return keys | {"train__steps": 6, "train__batch_size": 10, "train__refit": False}


@pytest.mark.parametrize("name", COMPARED)
def test_every_layout_gives_the_same_curve_and_metrics(tlrr, world, stored, launch, tmp_path, name):
    assert tlrr(*world.train(tmp_path / "1x1", **small(name))).code == 0
    alone = stored(tmp_path / "1x1")
    for processes, count, keys in [
        (1, 4, {"train__parameter_shards": 2}),
        (2, 2, {"train__resident_gib": 0}),
    ]:
        run = stored(tmp_path / f"{processes}x{count}")
        group = launch(world.train(run.folder, **small(name), **keys), processes, count)
        assert [process.wait(PATIENCE) for process in group] == [0] * processes
        assert run.results["devices"]["count"] == 4
        if alone.results["steps"]:
            np.testing.assert_allclose(run.losses(), alone.losses(), rtol=1e-3)
        for metric in ("n", "R1@0.5", "R1@0.7", "mIoU"):
            expected = alone.results["splits"]["seen"][metric]
            assert run.results["splits"]["seen"][metric] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_two_hosts_stop_and_one_resumes(tlrr, world, trained, stored, launch, tmp_path, ending):
    group = launch(world.train(tmp_path, train__checkpoint_seconds=0), processes=2)
    deadline = time.monotonic() + PATIENCE
    while not list(tmp_path.glob("checkpoints/train/[0-9]")) and group[0].poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    group[1].send_signal(ending)
    if ending == signal.SIGTERM:
        assert [process.wait(PATIENCE) for process in group] == [128 + signal.SIGTERM] * 2
    group[0].kill()  # As a scheduler does when one task of a job has died.
    group[0].wait()
    assert "Resuming train" in tlrr(*world.train(tmp_path)).err
    stored(tmp_path).assert_same_weights(stored(trained), tolerance=1e-3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_steps_lower_for_accelerators(world, name):
    keys = {key.replace("__", "."): value for key, value in small(name).items()}
    files = {"data.annotations": str(world.annotations), "data.features": str(world.features)}
    chosen = config.load("custom", keys | files | {"model.sentence_encoder": "generated"})
    planned = plan.make_plan(chosen, load_corpus(chosen.data, chosen.seed))
    run, mesh, queries = plan.new_run(planned), devices.make_mesh(), planned.fit[:10]
    videos = PreparedVideos(run.model, queries, planned.corpus.rows, np.inf)
    batches = Batches(run, queries, videos, mesh, steps=1)
    tables, selection = batches.tables, next(batches.between(0, 1))

    def lower(function):
        # Without inputs or outputs of our own types, which `jax.export` would want registered.
        flat = jax.jit(lambda: jax.tree.leaves(function()))
        return jax.export.export(flat, platforms=["tpu", "cuda"])()

    def predict():
        graph, state = nnx.split(run.model)
        constants = predictor._precompute(graph, 10, state, tables.bank)
        encoded = predictor._encode(graph, state, tables.videos)
        return predictor._predict(
            graph, mesh, state, constants, encoded, tables.video_rows, tables.queries
        )

    def train():
        optimizer = run.model.optimizer(1e-3, 6)
        advance = step.make_step(run.model, optimizer, 0.1, 1, mesh)
        return advance(state, tables, selection, np.zeros(1, np.int32))

    assert lower(predict).platforms == ("tpu", "cuda")
    if planned.config.train.steps:
        state = step.initial_state(run.model, run.model.optimizer(1e-3, 6), 0.1, 0, mesh)
        assert lower(train).platforms == ("tpu", "cuda")
