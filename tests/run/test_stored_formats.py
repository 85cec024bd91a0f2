"""A run and a feature file of each released format, made from generated data, still answer.

Never regenerate `stored/`: a change that breaks these needs a migration and a new version.
"""

import contextlib
import functools
import json
import operator
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.errors import InputError
from tlrr_jax.run import migrations, storage
from tlrr_jax.run.trained import Run
from tlrr_jax.training import experiment

STORED = Path(__file__).parents[1] / "stored"
VALIDATED_BY_RELEASE_0_2 = [
    "video000",
    "video006",
    "video039",
    "video054",
]  # The quickstart's first.


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_a_stored_run_gives_its_stored_answer(tlrr, version):
    [expected] = json.loads((STORED / f"answer-{version}.json").read_text())
    files = ["--run", STORED / f"run-{version}", "--features", STORED / "features-1.h5"]
    result = tlrr("locate", "clip", expected["query"], *files, "--top", 1, "--json")
    [found], [stored] = json.loads(result.out)[0]["moments"], expected["moments"]
    for name in ("start", "end", "score", "confidence"):
        assert found[name] == pytest.approx(stored[name], abs=1e-3)
    named = ([each["sentence"] for each in moment["supports"]] for moment in (found, stored))
    assert operator.eq(*named)


def places(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from places(item, (*path, key))


@pytest.mark.parametrize("name", ["config.json", "inputs.json", "vocabulary.json"])
@given(
    choice=st.integers(0, 999), value=st.sampled_from([None, -1, 0, "x", [], {}, [[]], {"a": 1}])
)
def test_a_damaged_run_gives_our_error_or_still_opens(tmp_path_factory, name, choice, value):
    folder = shutil.copytree(STORED / "run-1", tmp_path_factory.mktemp("damaged") / "run")
    holder = {name: json.loads((folder / name).read_text())}
    every = list(places(holder))[1:]
    *above, last = every[choice % len(every)]
    functools.reduce(operator.getitem, above, holder)[last] = value
    (folder / name).write_text(json.dumps(holder[name]))
    with contextlib.suppress(InputError):
        assert len(Run.load(folder).supports.queries) > 0


def test_an_older_run_resumes_on_its_own_validation_videos_and_settings(
    tlrr, tmp_path, monkeypatch
):
    train = ["train", "--config=quickstart", "--config.train.steps=10", f"--workdir={tmp_path}"]
    with monkeypatch.context() as patch:
        as_before = functools.partial(experiment.make_plan, first_validation_rule=True)
        patch.setattr(experiment, "make_plan", as_before)
        added = migrations.added_settings(1, "tlrr")
        first = tlrr(*train, *(f"--config.model.{key}={value}" for key, value in added.items()))
    config, inputs = (
        json.loads((tmp_path / n).read_text()) for n in ("config.json", "inputs.json")
    )
    config["model"] = {key: value for key, value in config["model"].items() if key not in added}
    del config["data"]["labels"]
    del inputs["data"]["first_validation_rule"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 1}))
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    (tmp_path / "weights.safetensors").unlink()
    again = tlrr(*train)
    assert again.out == first.out and "Resuming train" in again.err
    rows = map(json.loads, (tmp_path / "predictions/val.jsonl").read_text().splitlines())
    assert list(dict.fromkeys(row["video"] for row in rows))[:4] == VALIDATED_BY_RELEASE_0_2
    assert "is 0.0 there" in tlrr(*train, "--mode=eval", "--config.model.zero_shot_share=1").err


def test_a_run_that_release_0_2_began_ends_as_it_would_have(tlrr, tmp_path):
    """That release wrote `run` until SIGTERM, and the history when it then finished a copy."""
    folder = shutil.copytree(STORED / "stopped-2", tmp_path / "stopped")
    keys = {
        "data.annotations": folder / "moments.jsonl",
        "data.features": folder / "features.h5",
        "model.sentence_encoder": "generated",
        "model.width": 4,
        "model.clips": 16,
        "train.steps": 12,
        "train.batch_size": 8,
        "train.validations": 2,
        "train.refit": False,
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    result = tlrr("train", "--config=custom", *flags, "--workdir", folder / "run")
    assert result.code == 0 and "Resuming train from step 7 of 12" in result.err
    losses, expected = (
        [point["loss"] for point in json.loads((folder / name).read_text()) if "loss" in point]
        for name in ("run/curves/train/history.json", "finished-history.json")
    )
    assert losses == pytest.approx(expected, rel=1e-4)


def test_an_older_tlrr_nearest_keeps_its_relation_and_can_be_decoded_anew(tlrr, tmp_path):
    keys = {"name": "tlrr_nearest", "width": 8, "samples": 16, "depth": 1, "kernel": 1}
    train = ["train", "--config=quickstart", "--config.train.steps=2", f"--workdir={tmp_path}/run"]
    train += [f"--config.model.{key}={value}" for key, value in keys.items()]
    old = ("relation=product", "related=5", "unrelated_share=0.25")
    first = tlrr(*train, *(f"--config.model.{key}" for key in old))
    config = json.loads((tmp_path / "run/config.json").read_text())
    del config["model"]["relation"], config["model"]["decoding"]
    (tmp_path / "run/config.json").write_text(json.dumps(config | {"format_version": 2}))

    again = tlrr(*train)
    assert again.out == first.out and "already trained" in again.err
    anew = ["--mode=eval", "--config.model.decoding=expected", f"--out={tmp_path}/expected"]
    assert tlrr("train", f"--workdir={tmp_path}/run", *anew).code == 0
    answers = [
        (tmp_path / run / "predictions/seen.jsonl").read_text() for run in ("run", "expected")
    ]
    assert answers[0] != answers[1]
