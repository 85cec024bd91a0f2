"""Mishaps that once ended in a traceback, or in a message that named the wrong cause."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tlrr_jax import Localizer, files
from tlrr_jax.errors import InputError
from tlrr_jax.training import videos


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_save_does_not_block_its_folder(trained, tmp_path, exists):
    folder = tmp_path if exists else tmp_path / "new"
    program = f"""
import os, tlrr_jax
localizer = tlrr_jax.Localizer.load({str(trained)!r})
type(localizer.run).save_weights = lambda *_: os.kill(os.getpid(), 9)
localizer.save({str(folder)!r})
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    Localizer.load(trained).save(folder)
    with pytest.raises(InputError, match="not empty"):
        Localizer.load(folder).save(folder)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A local folder that is written as a bucket is: file by file, with no renaming."""
    monkeypatch.setattr(files, "is_remote", lambda path: str(path).startswith(str(tmp_path)))
    return tmp_path


@pytest.mark.parametrize("written", [1, 2, 3, 4])
def test_a_killed_save_does_not_block_its_bucket(trained, stored, bucket, monkeypatch, written):
    localizer, write = Localizer.load(trained), files.write_bytes

    def write_until_killed(path, data):
        write(path, data)
        if len(list(bucket.iterdir())) == written:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_bytes", write_until_killed)
        localizer.save(bucket)
    localizer.save(bucket)
    stored(bucket).assert_same_weights(stored(trained))


@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoints", "notes.txt", "config.json"])
def test_a_bucket_with_weights_or_the_users_files_is_not_replaced(trained, stored, bucket, name):
    shutil.copy(trained / "config.json", bucket)
    (bucket / name).write_text("{}")
    before = stored(bucket).contents()
    with pytest.raises(InputError, match="not empty"):
        Localizer.load(trained).save(bucket)
    assert stored(bucket).contents() == before


@pytest.mark.parametrize(
    ("device_gib", "host_gib", "setting", "resident_gib"),
    [(60, 1024, None, 15), (60, 32, None, 4), (4, 32, None, 1), (0, 32, None, 2), (60, 32, 0, 0)],
)
def test_resident_videos_follow_the_memory(
    monkeypatch, device_gib, host_gib, setting, resident_gib
):
    device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": device_gib * 2**30})
    monkeypatch.setattr(videos, "jax", SimpleNamespace(local_devices=lambda: [device]))
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 2**30, "SC_PHYS_PAGES": host_gib}.get)
    assert videos.resident_limit(setting) == resident_gib * 2**30


def test_a_users_model_may_be_called_lstm(tlrr, world, stored, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parent / "models/tiny.py", tmp_path / "lstm.py")
    monkeypatch.setenv("TLRR_MODELS", str(tmp_path))
    assert tlrr(*world.train(tmp_path / "run", model__name="lstm", train__steps=4)).code == 0
    assert stored(tmp_path / "run").results["model"]["name"] == "lstm"


@pytest.mark.parametrize("jobs", [1, 2])
def test_two_rows_of_a_sweep_may_be_one_run(tlrr, world, tmp_path, jobs):
    flags = ["--also", "train.resident_gib=1", "--workdir", tmp_path, "--json", "--jobs", jobs]
    result = tlrr("sweep", *world.flags(train__steps=4), *flags)
    first, second = json.loads(result.out)["splits"]["seen"].values()
    assert first["runs"] == second["runs"] and second["difference"]["mIoU"] == 0
    assert "are the same runs" in result.err


def test_edited_labels_are_named_and_not_the_settings_fitted_to_them(tlrr, world, tmp_path):
    labels = world.write_rows(tmp_path / "labels.jsonl", world.rows)
    command = world.train(tmp_path / "run", data__annotations=labels)
    assert tlrr(*command).code == 0
    world.write_rows(labels, world.rows[100:])
    result = tlrr(*command)
    assert result.code == 2 and "the labels or the features have changed" in result.err
    assert " there and " not in result.err


def test_the_prior_is_printed_once(tlrr, world, tmp_path):
    lines = tlrr(*world.train(tmp_path, model__name="prior")).out.splitlines()
    assert sum(line.startswith("| seen") and "prior" in line for line in lines) == 1
