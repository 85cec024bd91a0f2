"""Small stand-ins for the files that the docs name, each made in the working folder on demand."""

import functools
from pathlib import Path

import pytest
from PIL import Image

from benchmarks import made_up
from tests.video.subtitled import write_subtitles
from tlrr_jax import cli
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, splitting
from tlrr_jax.readers import annotations

BRIEFLY = ["--config.train.steps=20", "--config.train.validations=1", "--config.train.refit=False"]
VIDEOS = {"kitchen": 4.0, "garden": 3.0, "hall": 3.0}
FEATURED = made_up.durations(12, 20, seed=0) | {"v_uqiMw7tQ1Cc": 20.0}


def succeed(*words):
    assert cli.main([str(word) for word in words]) == 0


def write_videos(_):
    for seed, (name, seconds) in enumerate(VIDEOS.items()):
        made_up.write_video(Path(f"videos/{name}.mp4"), seconds, seed)


def write_talks(folder):
    made_up.write_video(folder / "monday.mp4", 4, seed=0)
    write_subtitles(folder / "monday.srt", (1, 3, "The office will move to Lisbon in March."))


def write_moments(path, videos=VIDEOS, seed=0):
    made_up.write_moments(path, made_up.queries(videos, 2, seed))


def write_features(path, width=512):
    """Of our made-up videos, and of a few in each split of any published set under data/."""
    videos = dict(FEATURED)
    names = ("charades", "charades_unseen", "charades_verbs", "anet_unseen")
    presets = [DataConfig(name) for name in names]
    for data in [*presets, DataConfig("qvhighlights", fold=0)] if Path("data").exists() else []:
        for split in splitting.by_split(datasets.read(data)).values():
            videos |= {query.video: query.duration for query in split[:12]}
    made_up.write_features(path, videos, width)


def train_on_features(path):
    make("fold0.jsonl", "c3d.h5")
    data = ["--config.data.annotations=fold0.jsonl", "--config.data.features=c3d.h5"]
    succeed("train", "--config=custom", *data, *BRIEFLY, "--workdir", path)


def train_on_videos(path):
    make("videos", "moments.csv")
    data = ["--config.data.annotations=moments.csv", "--config.data.features=videos"]
    succeed("train", "--config=custom", *data, *BRIEFLY, "--workdir", path)


def train_quickstart(path, model="prior"):
    flags = [f"--config.model.name={model}", *BRIEFLY]
    succeed("train", "--config=quickstart", *flags, "--workdir", path)


def write_folds(_):
    write_moments(Path("all.csv"), FEATURED)
    succeed("split", "all.csv", "--folds=4", "--out=.")


def write_answers(path, truth):
    make(truth)
    made_up.write_predictions(path, annotations.read(Path(truth)), seed=0)


def write_2dtan(_):
    pytest.importorskip("torch")
    places = Path("CHECKPOINT.pkl"), Path("glove.6B.300d.txt")
    made_up.write_2dtan(*places, features=512, width=8, words=10)


MAKERS = {
    **dict.fromkeys(["videos", "videos/"], write_videos),
    "talks/": write_talks,
    "kitchen.mp4": lambda path: made_up.write_video(path, 4, seed=0),
    "still.jpg": lambda path: Image.new("RGB", (64, 48), "red").save(path),
    "marks.csv": lambda path: path.write_text("video,start,end,query\nhall,1,2,a dog jumps\n"),
    "sentences.txt": lambda path: path.write_text("a dog jumps\nsomeone sits down\n"),
    **dict.fromkeys(["moments.csv", "moments.xlsx", "TRUTH"], write_moments),
    "more.csv": functools.partial(write_moments, seed=1),
    "PREDICTIONS": functools.partial(write_answers, truth="TRUTH"),
    "their_predictions.jsonl": functools.partial(write_answers, truth="exported/unseen.jsonl"),
    **{f"fold{k}.jsonl": write_folds for k in range(4)},
    **dict.fromkeys(["FEATURES", "c3d.h5", "clip.h5", "vgg_rgb_features.hdf5"], write_features),
    "captions.h5": functools.partial(write_features, width=384),
    **dict.fromkeys(["CHECKPOINT.pkl", "glove.6B.300d.txt"], write_2dtan),
    "RUN": train_on_videos,
    "C3D_RUN": train_on_features,
    "runs/tlrr": functools.partial(train_quickstart, model="tlrr"),
    "runs/tan2d": train_quickstart,
    "runs/sweep": lambda path: train_quickstart(path / "one"),
    "runs/cross-validation": lambda path: train_quickstart(path / "one"),
}


def make(*words):
    for word in words:
        if word in MAKERS and not Path(word).exists():
            MAKERS[word](Path(word))
