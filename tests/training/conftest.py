import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy

from tlrr_jax import cli
from tlrr_jax.data_prep import generated


@pytest.fixture(scope="package", autouse=True)
def _tiny_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLRR_MODELS", str(Path(__file__).parent / "models"))
        yield


class World:
    """Generated videos as a user's own files. The test set divides by no batch or device count."""

    def __init__(self, folder):
        queries, videos = generated.world()
        kept = [query for query in queries if query.split == "train"][:200]
        kept += [query for query in queries if query.split == "seen"][:53]
        self.rows = [
            {
                "video": query.video,
                "start": query.spans[0][0],
                "end": query.spans[0][1],
                "duration": query.duration,
                "query": query.sentence,
                "split": query.split,
            }
            for query in kept
        ]
        self.videos = {query.video: videos[query.video] for query in kept}
        self.annotations = self.write_rows(folder / "moments.jsonl", self.rows)
        self.features = self.write_features(folder / "features.h5", self.videos)

    @staticmethod
    def write_rows(path, rows):
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    @staticmethod
    def write_features(path, videos):
        with h5py.File(path, "w") as file:
            for name, rows in videos.items():
                file[name] = rows
        return path

    def flags(self, **keys):
        """Config flags; `train__steps=3` sets `train.steps`."""
        keys = {
            "data__annotations": self.annotations,
            "data__features": self.features,
            "model__name": "tiny",
            "model__sentence_encoder": "generated",
            "train__validations": 4,
        } | keys
        changes = [f"--config.{key.replace('__', '.')}={value}" for key, value in keys.items()]
        return ["--config=custom", *changes]

    def train(self, workdir, **keys):
        return ["train", f"--workdir={workdir}", *self.flags(**keys)]


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="package")
def trained(world, tmp_path_factory):
    """A run of the tiny model that nothing interrupted. Tests only read it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    assert cli.main(world.train(folder)) == 0
    return folder


class Stored:
    """Reads a run folder's files."""

    def __init__(self, folder):
        self.folder = Path(folder)

    @property
    def weights(self):
        weights = safetensors.numpy.load_file(self.folder / "weights.safetensors")
        del weights["record.json"]
        return weights

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    def lines(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def losses(self):
        history = json.loads((self.folder / "curves/train/history.json").read_text())
        return [point["loss"] for point in history if "loss" in point]

    def spans(self, split="seen"):
        rows = self.lines(f"predictions/{split}.jsonl")
        return [[span[:2] for span in row["spans"]] for row in rows]

    def state_by_the_docs(self):
        """The newest checkpoint, restored by the five lines that the docs give Orbax users."""
        page = (Path(__file__).parents[2] / "docs/formats.md").read_text()
        [program] = re.findall(r"```python\n(.*?)```", page, re.S)
        assert len([line for line in program.splitlines() if line]) == 5
        exec(program.replace("runs/tlrr", str(self.folder)), names := {})
        return names["state"]

    def contents(self):
        files = (file for file in self.folder.rglob("*") if file.is_file() and file.name != ".lock")
        return {file: file.read_bytes() for file in files}

    def assert_same_weights(self, other, tolerance=0.0):
        assert self.weights.keys() == other.weights.keys()
        for name, array in self.weights.items():
            np.testing.assert_allclose(array, other.weights[name], rtol=0, atol=tolerance)


@pytest.fixture(scope="package")
def stored():
    return Stored


@pytest.fixture
def launch():
    """Starts a command as one or several processes on loopback, each with some CPU devices."""
    started = []

    def start(arguments, processes=1, devices=1):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        join = [f"--coordinator=127.0.0.1:{port}", f"--processes={processes}"]
        group = [
            subprocess.Popen(
                [sys.executable, "-m", "tlrr_jax", *arguments]
                + ([*join, f"--process={index}"] if processes > 1 else []),
                env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)},
                stdout=subprocess.DEVNULL,
            )
            for index in range(processes)
        ]
        started.extend(group)
        return group

    yield start
    for process in started:
        process.kill()
        process.wait()
