"""Each baseline through the ordinary commands, on a set small enough to learn by heart."""

import json
import signal

import h5py
import numpy as np
import pytest

from tlrr_jax.training.checkpoints import Checkpoints

SMALL = {
    "scdm": {"width": 16, "head_width": 8, "word_width": 8, "length": 32, "levels": 2},
    "lgi": {"width": 16, "word_width": 8, "samples": 24, "phrases": 1, "blocks": 1, "kernel": 5},
    "ctrl": {"width": 32, "hidden": 64, "sentence_encoder": "generated"},
}
EVENTS = ("opens a door", "lifts a box", "cleans a jar")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every video shows the three events, in an order of its own. No window suits over a third."""
    folder, random, rows = tmp_path_factory.mktemp("data"), np.random.default_rng(0), []
    with h5py.File(folder / "features.h5", "w") as file:
        for video in map("video{}".format, range(6)):
            order = random.permutation(3)
            file[video] = np.eye(4)[order].repeat(16, axis=0) + random.normal(0, 0.1, (48, 4))
            rows += [
                {"video": video, "duration": 24, "query": EVENTS[event], "split": "train"}
                | {"start": 8 * place + 0.5, "end": 8 * place + 7.5}
                for place, event in enumerate(order)
            ]
    (folder / "moments.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.mark.parametrize("name", SMALL)
def test_trains_resumes_overfits_and_locates(tlrr, data, tmp_path, monkeypatch, name):
    keys = {f"model.{key}": value for key, value in SMALL[name].items()} | {
        "model.name": name,
        "data.annotations": data / "moments.jsonl",
        "data.features": data / "features.h5",
        "train.steps": 300,
        "train.batch_size": 18,
        "train.learning_rate": 0.01,
        "train.validation_share": 0,
        "eval.on_train": True,
    }
    train = ["train", "--config=custom", f"--workdir={tmp_path}"]
    train += [f"--config.{key}={value}" for key, value in keys.items()]

    save = Checkpoints.save
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        stop = lambda *given: (save(*given), signal.raise_signal(signal.SIGTERM))  # noqa: E731
        patch.setattr(Checkpoints, "save", stop)
        tlrr(*train, "--config.train.checkpoint_seconds=0")
    resumed = tlrr(*train)
    assert resumed.code == 0
    assert "Resuming train from step" in resumed.err
    assert json.loads((tmp_path / "results.json").read_text())["splits"]["train"]["R1@0.5"] > 90

    row = json.loads((tmp_path / "predictions/train.jsonl").read_text().splitlines()[0])
    where = ["--features", data / "features.h5", "--run", tmp_path]
    located = tlrr("locate", row["video"], row["query"], *where, "--json")
    best = json.loads(located.out)[0]["moments"][0]
    assert [best["start"], best["end"]] == pytest.approx(row["spans"][0][:2], abs=0.01)
