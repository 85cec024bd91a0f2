"""`tlrr reproduce` on the real annotations. The features are stand-ins, so scores mean nothing."""

import json

import h5py
import numpy as np
import pytest

from tlrr_jax import config
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, splitting
from tlrr_jax.errors import InputError
from tlrr_jax.records import Corpus, FeatureDescription, Query
from tlrr_jax.reproduce import configs, paper, usual_features

NO_PLACES = dict.fromkeys(
    f"{name}_{place}" for name in ("charades", "activitynet") for place in configs.PLACES
)
PRESETS = {"charades": ["charades", "charades_unseen"], "activitynet": ["anet_unseen"]}


@pytest.fixture(scope="module")
def annotations(real_data):
    return [f"--{name}-annotations={real_data / name}" for name in PRESETS]


@pytest.fixture(scope="module")
def flags(real_data, annotations, tmp_path_factory):
    """For tiny runs, on the few videos of each split that get features."""
    folder = tmp_path_factory.mktemp("paper")
    for name, presets in PRESETS.items():
        durations = {
            query.video: query.duration
            for preset in presets
            for split in splitting.by_split(
                datasets.read(DataConfig(preset, str(real_data / name)))
            ).values()
            for query in split[:6]
        }
        with h5py.File(folder / f"{name}.h5", "w") as file:
            for video, duration in durations.items():
                file[video] = np.random.default_rng(0).normal(size=(int(duration), 4))
    return [
        *annotations,
        *(f"--{name}-features={folder / name}.h5" for name in PRESETS),
        f"--workdir={folder / 'runs'}",
        "--config.data.skip_missing=true",
        "--config.model.sentence_encoder=generated",
    ]


TINY_CTRL = ["--models=ctrl", "--config.model.width=4"]
TINY_CTRL += ["--config.train.steps=2", "--config.train.refit=false"]


def test_counts_stand_beside_the_papers(tlrr, annotations):
    lines = tlrr("reproduce", "table1", *annotations).out.replace(" ", "").splitlines()
    assert "|charades_unseen|train|5525|5525|3362|3366||" in lines
    assert "|anet_unseen|unseen|2679|2553|2077|1993|0|" in lines


def test_the_papers_scores_need_the_usual_features(tlrr, flags, monkeypatch):
    plain = tlrr("reproduce", "table5", *flags, *TINY_CTRL)
    assert "| ctrl " in plain.out and "| prior " in plain.out
    assert "23.63" not in plain.out and "(paper)" not in plain.out

    refused = tlrr("reproduce", "table5", *flags, *TINY_CTRL, "--usual-features")
    assert (refused.code, refused.out) == (2, "")
    assert "width is 4, not 4096" in refused.err and "videos lack them" in refused.err

    monkeypatch.setattr(usual_features, "check", lambda data, corpus: None)
    stated = tlrr("reproduce", "table5", *flags, *TINY_CTRL, "--usual-features")
    assert "|ctrl(paper)|23.63|8.89|58.92|29.52|" in stated.out.replace(" ", "")
    assert "train.steps=2" in stated.out
    assert "Training on" in plain.err and "Training on" not in stated.err


def test_table7_scores_the_training_set(tlrr, flags):
    done = tlrr("reproduce", "table7", *flags, "--models=prior", "--json")
    for record in json.loads(done.out)["datasets"].values():
        assert record["splits"]["train"]["prior"]["R1@0.5"] > 0
        assert "paper" not in record["splits"]["train"]["prior"]


def test_table4_times_a_batch(tlrr, flags):
    done = tlrr("reproduce", "table4", *flags, "--models=prior", "--config.eval.batch_size=3")
    assert "| prior " in done.out and "1.00x" in done.out and "Batches of 3 " in done.out


def test_figure1_is_drawn(tlrr, flags, tmp_path):
    done = tlrr("reproduce", "figure1", *flags, "--models=prior", f"--out={tmp_path / 'a.svg'}")
    assert done.code == 0
    figure = (tmp_path / "a.svg").read_text()
    assert "charades_unseen" in figure and "anet_unseen" in figure


def smooth(random, shape):
    return random.normal(size=shape).cumsum(axis=0)


@pytest.mark.parametrize(
    ("make", "features", "fault"),
    [
        (smooth, (4096, "none", 6.0), None),
        (np.random.Generator.random, (4096, "none", 6.0), "random stand-ins"),
        (smooth, (4096, "none", 1.0), "1.0 rows a second"),  # Such as C3D, of the same width.
        (smooth, (4096, "clip-b32", 6.0), "space 'clip-b32'"),
    ],
)
def test_other_features_of_the_usual_width_are_refused(make, features, fault):
    rows = make(np.random.default_rng(0), (60, 4096))
    splits = {"train": (Query("id", "video", "a door", ((0, 1),), 10),)}
    corpus = Corpus(
        splits, lambda _: rows, FeatureDescription(*features), "", {"videos_skipped": 0}
    )
    data = DataConfig("charades", features="features.h5")
    if fault is None:
        assert usual_features.check(data, corpus) is None
    else:
        with pytest.raises(InputError, match=fault):
            usual_features.check(data, corpus)


@pytest.mark.parametrize("name", paper.TARGETS)
def test_every_published_score_has_a_run(name):
    target = paper.TARGETS[name]
    bases = configs.by_preset(target, NO_PLACES, {})
    grid = configs.by_model(bases, target.models, {}, usual_features=True)
    assert {preset: tuple(models) for preset, models in grid.items()} == target.models
    assert all(model in grid[preset] for preset, _, model in target.scores)


def test_a_model_key_goes_to_the_models_that_have_it():
    target, overrides = paper.TARGETS["unseen"], {"model.phrases": "2", "seed": "3"}
    bases = configs.by_preset(target, NO_PLACES, overrides)
    grid = configs.by_model(bases, target.models, overrides, usual_features=False)
    keys = {name: config.flatten(chosen) for name, chosen in grid["anet_unseen"].items()}
    assert [name for name in keys if "model.phrases" in keys[name]] == ["lgi"]
    assert {each["seed"] for each in keys.values()} == {3}
    with pytest.raises(InputError, match=r"Did you mean 'model\.phrases'"):
        configs.by_model(bases, target.models, {"model.phrase": "2"}, usual_features=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table5"], "--charades-features=PATH"),
        (["table5", "--config.model.name=lgi"], "use --models"),
        (["unseen", "--config.data.features=a.h5"], "--activitynet-features"),
        (["figure1", "--out=figure.doc"], "must end in .png"),
    ],
)
def test_mistakes_are_named_before_any_work(tlrr, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    refused = tlrr("reproduce", *arguments)
    assert refused.code == 2 and message in refused.err
    assert not list(tmp_path.iterdir())
