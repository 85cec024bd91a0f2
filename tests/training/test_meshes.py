"""Several CPU devices and processes, on loopback. `TLRR_TEST_MODELS=all` covers every model."""

import os
import re
import shutil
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

BUILT_IN = sorted(registry.model_files())
# The number of processes, the devices in each, and config keys.
SHARDED = (1, 4, {"train__parameter_shards": 2})
TWO_HOSTS_STREAMING = (2, 2, {"train__resident_gib": 0})
# Every process compiles the model anew, so by default `tlrr` takes the layout with one process.
LAYOUTS = {"tiny": [SHARDED, TWO_HOSTS_STREAMING], "tlrr": [SHARDED]}
if os.environ.get("TLRR_TEST_MODELS") == "all":
    LAYOUTS = {name: [SHARDED, TWO_HOSTS_STREAMING] for name in BUILT_IN}
TIMEOUT = 180  # Seconds. Processes that wait for each other for longer fail the test.


def small(name, width=16):
    keys = {"model__name": name, "data__feature_space": "generated", "train__validations": 1}
    if "width" in registry.model_class(name).settings_type.__dataclass_fields__:
        keys["model__width"] = width
    return keys | {"train__steps": 6, "train__batch_size": 10, "train__refit": False}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_curve_and_metrics(tlrr, world, stored, launch, tmp_path, name):
    assert tlrr(*world.train(tmp_path / "1x1", **small(name))).code == 0
    single_device = stored(tmp_path / "1x1")
    for processes, count, keys in LAYOUTS[name]:
        run = stored(tmp_path / f"{processes}x{count}")
        group = launch(world.train(run.folder, **small(name), **keys), processes, count)
        assert [process.wait(TIMEOUT) for process in group] == [0] * processes
        assert run.results["devices"]["count"] == 4
        if single_device.results["steps"]:
            assert run.state_by_the_docs()["step"] == single_device.results["steps"]
            np.testing.assert_allclose(run.losses(), single_device.losses(), rtol=1e-3)
        for metric in ("n", "R1@0.5", "R1@0.7", "mIoU"):
            expected = single_device.results["splits"]["seen"][metric]
            assert run.results["splits"]["seen"][metric] == pytest.approx(expected, abs=0.1)


def test_hosts_use_no_compiled_programs_that_only_one_may_have(
    world, launch, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "xla"))
    group = launch(world.train(tmp_path / "run", model__name="prior"), processes=2)
    assert [process.wait(TIMEOUT) for process in group] == [0, 0]
    assert "Devices: 2 x cpu, on 2 hosts." in capfd.readouterr().err
    assert not list(tmp_path.glob("xla/*"))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_two_hosts_stop_and_one_resumes(tlrr, world, trained, stored, launch, tmp_path, ending):
    group = launch(world.train(tmp_path, train__checkpoint_seconds=0), processes=2)
    deadline = time.monotonic() + TIMEOUT
    while not list(tmp_path.glob("checkpoints/train/[0-9]")) and group[0].poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    group[1].send_signal(ending)
    if ending == signal.SIGTERM:
        assert [process.wait(TIMEOUT) for process in group] == [128 + signal.SIGTERM] * 2
    group[0].kill()  # As a scheduler does when one task of a job has died.
    group[0].wait()
    assert "Resuming train" in tlrr(*world.train(tmp_path)).err
    stored(tmp_path).assert_same_weights(stored(trained), tolerance=1e-3)


# Python runs this as it starts. It makes the second process alone fail to load a checkpoint.
FAULT_ON_ONE_HOST = """
import sys
if "--process=1" in sys.orig_argv:
    import orbax.checkpoint as ocp
    def fail(*arguments, **options):
        raise ValueError("DATA_LOSS: seen by one host")
    ocp.StandardCheckpointHandler.restore = fail
"""


def test_hosts_set_a_checkpoint_aside_only_if_all_find_it_damaged(
    world, trained, stored, launch, tmp_path, monkeypatch, capfd
):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "weights.safetensors").unlink()  # The run now resumes from its checkpoints.
    newest = run / "checkpoints/train/40"
    contents = stored(run / "checkpoints").contents()
    (tmp_path / "sitecustomize.py").write_text(FAULT_ON_ONE_HOST)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        group = launch(world.train(run), processes=2)
    assert [process.wait(TIMEOUT) for process in group] == [1, 1]
    assert "another host could not load it" in capfd.readouterr().err
    assert stored(run / "checkpoints").contents() == contents

    shutil.rmtree(newest / "progress")
    group = launch(world.train(run), processes=2)
    assert [process.wait(TIMEOUT) for process in group] == [0, 0]
    assert (run / "checkpoints/train-40-damaged").exists()


@pytest.mark.parametrize(
    ("name", "form"), [*((name, None) for name in BUILT_IN), ("tan2d", "spectral")]
)
def test_steps_lower_for_accelerators(world, monkeypatch, name, form):
    # Models choose their form by the default backend. A width that no other test uses keeps JAX
    # from reusing a trace made for the CPU.
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    keys = {key.replace("__", "."): value for key, value in small(name, width=24).items()}
    keys |= {"model.map_conv": form} if form else {}
    files = {"data.annotations": str(world.annotations), "data.features": str(world.features)}
    settings = config.load("custom", keys | files | {"model.sentence_encoder": "generated"})
    planned = plan.make_plan(settings, load_corpus(settings.data, settings.seed))
    run, mesh, queries = plan.new_run(planned), devices.make_mesh(), planned.fit[:10]
    videos = PreparedVideos(run.model, queries, planned.corpus.rows, np.inf)
    batches = Batches(run, queries, videos, mesh, steps=1)
    tables, selection = batches.tables, next(batches.between(0, 1))

    def lower(function):
        """The function's StableHLO, for both platforms."""
        # `jax.export` would want our own types registered, so they are kept out of the signature.
        flat = jax.jit(lambda: jax.tree.leaves(function()))
        return jax.export.export(flat, platforms=["tpu", "cuda"])().mlir_module()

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

    programs = [prediction := lower(predict)]
    if planned.config.train.steps:
        state = step.initial_state(run.model, run.model.optimizer(1e-3, 6), 0.1, 0, mesh)
        programs.append(lower(train))

    # Accelerators round float32 products unless each one asks for the highest precision.
    for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*", prediction):
        assert "HIGHEST" in product
    for program in programs:
        assert not re.search(r"[<x]f64>", program), "A TPU has no float64."
        assert "callback" not in program, "The device would wait for the host."
        if name in ("tan2d", "tlrr_nearest"):
            # Unlike a CPU, an accelerator runs the dense form unless the spectral one is settings.
            assert ("stablehlo.convolution" in program) == (form != "spectral")
