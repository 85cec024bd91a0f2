"""`sweep --jobs`: how workers end, and which devices they get, on stand-ins for GPUs and TPUs."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tlrr_jax import cli
from tlrr_jax.training import workers

TIMEOUT = 180


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGTERM to all", "SIGKILL"])
def test_ending_a_sweep_saves_and_ends_every_worker(world, tmp_path, ending):
    # Checkpoints are not due, and the runs would take far longer than the test waits.
    flags = world.flags(train__steps=10**5, model__pause=0.02, train__checkpoint_seconds=10**5)
    command = ["sweep", *flags, "--seeds=0,1,2,3", "--jobs=2", f"--workdir={tmp_path}"]
    sweep = subprocess.Popen([sys.executable, "-m", "tlrr_jax", *command], start_new_session=True)
    try:
        wait_until(lambda: len(list(tmp_path.glob("*/checkpoints/train"))) == 2 or sweep.poll())
        family = psutil.Process(sweep.pid).children()
        send = os.killpg if ending == "SIGTERM to all" else os.kill
        send(sweep.pid, signal.Signals[ending.split()[0]])
        if ending == "SIGKILL":
            wait_until(lambda: all(map(has_ended, family)))
        else:
            assert sweep.wait(TIMEOUT) == 128 + signal.SIGTERM
        saved = list(tmp_path.glob("*/checkpoints/train/*/commit_success.txt"))
        assert len(saved) == 2 and all(file.parent.name.isdigit() for file in saved)
        wait_until(lambda: all(map(has_ended, family)))
        assert len(list(tmp_path.iterdir())) == 2
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(sweep.pid, signal.SIGKILL)
        sweep.wait()


def test_a_failure_reaches_the_parent_and_stops_the_others():
    with pytest.raises(ValueError, match="non-negative"):
        workers.run_all(time.sleep, [10**4, -1, 10**4], 2, print)
    with pytest.raises(ChildProcessError, match="Lower --jobs"):
        workers.run_all(signal.raise_signal, [signal.SIGKILL], 2, print)


def given(variable, jobs):
    """The variable's value in each of `jobs` tasks."""
    return workers.run_all(os.getenv, [variable] * jobs, jobs, print)


def automatic_jobs():
    return cli._parse(["sweep", "--config=quickstart", "--jobs=auto"])[1].jobs


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder that stands for the PATH, `/dev` and installed packages. It has no accelerator."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(workers, "_DEVICE_FILES", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_gpus_are_shared_out_and_never_hidden(machine, monkeypatch):
    assert given("CUDA_VISIBLE_DEVICES", 2) == [None, None] and automatic_jobs() == 1
    (machine / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: V100'\necho 'GPU 1: V100'\n")
    (machine / "nvidia-smi").chmod(0o755)
    assert given("CUDA_VISIBLE_DEVICES", 3) == ["0", "1", "0"] and automatic_jobs() == 2
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    assert given("CUDA_VISIBLE_DEVICES", 2) == ["5", "7"]


@pytest.mark.parametrize("files", [["accel0", "accel1"], ["vfio/0", "vfio/1", "vfio/vfio"]])
def test_no_worker_is_sent_to_a_tpu_chip_that_is_taken_or_missing(machine, files):
    for name in "libtpu.py", *files:
        (machine / name).parent.mkdir(exist_ok=True)
        (machine / name).touch()
    assert set(given("TPU_VISIBLE_CHIPS", 3)) == {"0", "1"} and automatic_jobs() == 2
