"""Training that is killed, damaged or diverges. `TLRR_TEST_KILLS=50` makes the long version."""

import builtins
import contextlib
import errno
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import orbax.checkpoint as ocp
import pytest
from etils import epath

from tlrr_jax import devices
from tlrr_jax.run.trained import Run
from tlrr_jax.training import checkpoints

KILLS = int(os.environ.get("TLRR_TEST_KILLS", "3"))
OFTEN = {"train__checkpoint_seconds": 0.2}
SLOWLY = {"model__pause": 0.03}


def wait_for(folder, pattern, group):
    while not list(folder.glob(pattern)) and all(process.poll() is None for process in group):
        time.sleep(0.005)


def steps_in(folder):
    return sorted(
        int(step.name)
        for step in (folder / "checkpoints/train").glob("[0-9]*")
        if step.name.isdigit()
    )


def test_killed_training_ends_with_the_same_weights(world, trained, stored, launch, tmp_path):
    # Each phase of a run is recognised by a file that appears as it starts.
    phases = [
        "run/checkpoints/train/*tmp*",
        "cache/*/*/incomplete*",
        "run/predictions/val.jsonl",
        "run/config.json",
        "run/weights.safetensors",
        "run/checkpoints/refit/*tmp*",
        "run/predictions/seen.jsonl",
    ]
    rng, kills, attempt = random.Random(0), 0, 0
    while kills < KILLS:
        folder = tmp_path / str(attempt := attempt + 1)
        command = world.train(folder / "run", data__cache=folder / "cache", **OFTEN, **SLOWLY)
        targets = rng.sample(phases, 5) if KILLS > 3 else phases[:3]
        for phase in sorted(targets, key=[phases[k] for k in (1, 3, 4, 0, 2, 5, 6)].index):
            [process] = group = launch(command)
            wait_for(folder, phase, group)
            time.sleep(rng.uniform(0, 0.1))
            process.send_signal(rng.choice([signal.SIGKILL, signal.SIGTERM]))
            assert process.wait() in (0, -signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)
            kills += process.returncode != 0
        assert launch(command)[0].wait() == 0
        assert not list(folder.glob("cache/*/*/incomplete*"))
        stored(folder / "run").assert_same_weights(stored(trained))
        assert stored(folder / "run").losses() == stored(trained).losses()
        assert stored(folder / "run").spans() == stored(trained).spans()


@pytest.fixture
def interrupted(world, tmp_path, monkeypatch, tlrr):
    """A run that got SIGTERM while it saved step 10."""
    save = checkpoints.Checkpoints.save

    def save_then_signal(self, step, *rest):
        save(self, step, *rest)
        if step == 10:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(checkpoints.Checkpoints, "save", save_then_signal)
        tlrr(*world.train(tmp_path, train__checkpoint_seconds=0))
    assert stop.value.code == 128 + signal.SIGTERM
    return tmp_path


def test_sigterm_saves_and_a_live_run_loads(tlrr, world, interrupted, trained, stored):
    assert steps_in(interrupted) == [10, 11]
    assert Run.load(interrupted).outcome.finished is False
    assert "Resuming train from step 11" in tlrr(*world.train(interrupted)).err
    stored(interrupted).assert_same_weights(stored(trained))


def test_an_orbax_user_restores_nested_state(interrupted, stored):
    state = stored(interrupted).state_by_the_docs()
    assert state.keys() == {"step", "key", "params", "variables", "optimizer", "average"}
    assert state["step"] == state["variables"]["batches_seen"] == 11
    assert state["params"]["match"].any()


def largest_data_file(checkpoint):
    return max((checkpoint / "state").rglob("d/*"), key=lambda file: file.stat().st_size)


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def test_training_resumes_before_a_damaged_checkpoint(tlrr, world, interrupted, trained, stored):
    flip_a_bit(largest_data_file(interrupted / "checkpoints/train/11"))
    result = tlrr(*world.train(interrupted))
    assert "Checkpoint 11 is damaged" in result.err and "Resuming train from step 10" in result.err
    stored(interrupted).assert_same_weights(stored(trained))


def test_a_read_error_stops_training_and_loses_nothing(tlrr, world, interrupted, monkeypatch):
    with monkeypatch.context() as patch:
        fail_loading(patch, OSError(errno.ESTALE, "Stale file handle"))
        result = tlrr(*world.train(interrupted))
    assert result.code == 1 and "Could not read" in result.err and "Stale file" in result.err
    assert "Resuming train from step 11" in tlrr(*world.train(interrupted)).err


class TwoCheckpoints:
    """Steps 1 and 2 of a stand-in state, for faults that need no model."""

    def __init__(self, folder):
        self.folder, self.newest = folder, folder / "train/2"
        values = np.random.default_rng(0).random((64, 64), np.float32)
        self.items = devices.put(
            {"state": {"values": values}}, devices.replicated(devices.make_mesh())
        )
        with self.open() as manager:
            for step in (1, 2):
                manager.save(step, self.items, {"step": step})

    def open(self):
        return contextlib.closing(checkpoints.Checkpoints(epath.Path(self.folder / "train")))

    def restored_step(self):
        with self.open() as manager:
            items, record = manager.restore(self.items)
        np.testing.assert_array_equal(items["state"]["values"], self.items["state"]["values"])
        return record["step"]

    def contents(self):
        return {file: file.read_bytes() for file in self.folder.rglob("*") if file.is_file()}

    def assert_stops_and_changes_nothing(self, monkeypatch, cause, contents):
        with pytest.raises(OSError, match=f"Could not read .*{cause}.*still in place"):
            self.restored_step()
        monkeypatch.undo()
        assert self.contents() == contents


@pytest.fixture
def saved(tmp_path):
    return TwoCheckpoints(tmp_path)


def fail_loading(monkeypatch, error, times=sys.maxsize):
    """Makes Orbax raise `error` the first `times` times that it loads arrays."""
    restore, calls = ocp.StandardCheckpointHandler.restore, itertools.count()

    def failing(*arguments, **options):
        if next(calls) < times:
            raise error
        return restore(*arguments, **options)

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "restore", failing)


def fail_under(monkeypatch, folder, module, name, code):
    """Makes a function of the file system fail on `folder` and on all that is in it."""
    function = getattr(module, name)

    def failing(path, *arguments, **options):
        if str(path).startswith(str(folder)):
            raise OSError(code, os.strerror(code))
        return function(path, *arguments, **options)

    monkeypatch.setattr(module, name, failing)


DAMAGE = {
    "flipped bit": lambda step: flip_a_bit(largest_data_file(step)),
    "short data": lambda step: os.truncate(largest_data_file(step), 100),
    "no data": lambda step: largest_data_file(step).unlink(),
    "corrupt index": lambda step: flip_a_bit(step / "state/manifest.ocdbt"),
    "no arrays": lambda step: shutil.rmtree(step / "state"),
    "short record": lambda step: os.truncate(step / "progress/metadata", 5),
    "no record": lambda step: shutil.rmtree(step / "progress"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_proven_damage_sets_a_checkpoint_aside(saved, damage):
    DAMAGE[damage](saved.newest)
    assert saved.restored_step() == 1
    assert (saved.folder / "train-2-damaged").exists() and not saved.newest.exists()


def test_a_checkpoint_of_a_newer_format_is_refused_and_kept(saved, monkeypatch):
    (saved.newest / "progress/metadata").write_text('{"format_version": 99}')
    saved.assert_stops_and_changes_nothing(monkeypatch, "format 99.*Upgrade", saved.contents())


@pytest.mark.parametrize(
    "error",
    [
        ValueError("UNAVAILABLE: HTTP response code: 503"),
        ConnectionResetError(errno.ECONNRESET, "Connection reset by peer"),
        OSError(errno.ESTALE, "Stale file handle"),
        ValueError("RESOURCE_EXHAUSTED: Too many open files"),
        RuntimeError("something new"),
        MemoryError(),
    ],
    ids=repr,
)
def test_other_errors_leave_every_checkpoint_in_place(saved, monkeypatch, error):
    contents = saved.contents()
    fail_loading(monkeypatch, error)
    saved.assert_stops_and_changes_nothing(monkeypatch, re.escape(str(error)), contents)
    assert saved.restored_step() == 2


@pytest.mark.parametrize(
    ("module", "name", "code"), [(builtins, "open", errno.EMFILE), (os, "stat", errno.ESTALE)]
)
def test_a_failing_file_system_is_not_damage(saved, monkeypatch, module, name, code):
    contents = saved.contents()
    fail_under(monkeypatch, saved.newest, module, name, code)
    saved.assert_stops_and_changes_nothing(monkeypatch, "", contents)


def test_a_file_that_seems_missing_once_is_not_damage(saved, monkeypatch):
    fail_loading(monkeypatch, ValueError("NOT_FOUND: Error reading"), times=1)
    assert saved.restored_step() == 2


def test_damage_is_not_proven_while_a_file_cannot_be_read(saved, monkeypatch):
    contents = saved.contents()
    fail_loading(monkeypatch, ValueError("NOT_FOUND: Error reading"))
    fail_under(monkeypatch, largest_data_file(saved.newest), builtins, "open", errno.EIO)
    saved.assert_stops_and_changes_nothing(monkeypatch, "Input/output error", contents)


def test_a_failed_write_is_named_and_loses_nothing(tlrr, world, interrupted, trained, stored):
    # A limit on file size fails a write as a full disk does, and needs no privileges.
    limited = (
        "import resource, sys; from tlrr_jax import cli;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)); sys.exit(cli.main())"
    )
    command = [
        sys.executable,
        "-c",
        limited,
        *world.train(interrupted, train__checkpoint_seconds=0),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "tlrr: Could not write a checkpoint" in result.stderr
    assert "Resuming train from step 11" in tlrr(*world.train(interrupted)).err
    stored(interrupted).assert_same_weights(stored(trained))


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(tlrr, world, tmp_path):
    keys = {"train__learning_rate": 3e38, "train__checkpoint_seconds": 0}
    result = tlrr(*world.train(tmp_path, **keys))
    assert result.code == 1 and "not finite" in result.err
    assert steps_in(tmp_path) == [1] and not (tmp_path / "results.json").exists()
