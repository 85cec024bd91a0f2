"""Training that is killed, damaged or diverges. `TLRR_TEST_KILLS=50` makes the long version."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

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
    # Each phase is known by a file that appears as it starts.
    phases = [
        "run/checkpoints/train/*tmp*",
        "cache/.incomplete*",
        "run/predictions/val.jsonl",
        "run/config.json",
        "run/weights.safetensors",
        "run/checkpoints/refit/*tmp*",
        "run/predictions/seen.jsonl",
    ]
    rng, killed, attempt = random.Random(0), 0, 0
    while killed < KILLS:
        folder = tmp_path / str(attempt := attempt + 1)
        command = world.train(folder / "run", data__cache=folder / "cache", **OFTEN, **SLOWLY)
        chosen = rng.sample(phases, 5) if KILLS > 3 else phases[:3]
        for phase in sorted(chosen, key=[phases[k] for k in (1, 3, 4, 0, 2, 5, 6)].index):
            [process] = group = launch(command)
            wait_for(folder, phase, group)
            time.sleep(rng.uniform(0, 0.1))
            process.send_signal(rng.choice([signal.SIGKILL, signal.SIGTERM]))
            assert process.wait() in (0, -signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)
            killed += process.returncode != 0
        assert launch(command)[0].wait() == 0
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


@pytest.mark.parametrize("damage", ["truncate", "flip", "remove"])
def test_a_damaged_checkpoint_falls_back(tlrr, world, interrupted, trained, stored, damage):
    older, newest = steps_in(interrupted)
    arrays = interrupted / f"checkpoints/train/{newest}/arrays"
    largest = max((file for file in arrays.rglob("d/*")), key=lambda file: file.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    if damage == "remove":
        shutil.rmtree(arrays)
    else:
        largest.write_bytes(data if damage == "flip" else data[:100])
    result = tlrr(*world.train(interrupted))
    assert f"Checkpoint {newest} is damaged" in result.err
    assert f"Resuming train from step {older}" in result.err
    stored(interrupted).assert_same_weights(stored(trained))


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
