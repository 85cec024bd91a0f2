import json
import re

import pytest

import tlrr_jax
from tlrr_jax.data_prep import manifests
from tlrr_jax.errors import InputError


@pytest.mark.parametrize("keys", [{"model.name": "prior"}, {"model.use_video": False}])
def test_a_model_that_needs_no_video_scores_the_same_without_features(world, tmp_path, keys):
    keys = {"model.name": "tiny", "model.sentence_encoder": "generated"} | keys
    keys |= {"data.annotations": world.annotations, "data.feature_space": "generated"}
    without = tlrr_jax.train("custom", workdir=tmp_path / "a", overrides=keys)
    given = keys | {"data.features": world.features}
    with_features = tlrr_jax.train("custom", workdir=tmp_path / "b", overrides=given).results
    assert without.results.data.features.blank and not with_features.data.features.blank
    for results in without.results, tlrr_jax.evaluate(without):
        assert results.splits["seen"].means == with_features.splits["seen"].means


def test_other_models_and_unknown_durations_still_need_features(world, tmp_path):
    with pytest.raises(InputError, match=r"needs.*data\.features"):
        tlrr_jax.train("custom", overrides={"data.annotations": world.annotations})
    rows = world.write_rows(tmp_path / "a.jsonl", [row | {"duration": None} for row in world.rows])
    with pytest.raises(InputError, match=r"a\.jsonl:1: without features, the duration"):
        tlrr_jax.train("custom", overrides={"data.annotations": rows, "model.name": "prior"})


def test_the_headline_command_shows_sizes_and_controls_and_stops(tlrr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "data/activitynet").mkdir(parents=True)
    entry = {"duration": 30, "timestamps": [[1, 9]] * 4, "sentences": ["a door opens"] * 4}
    listed = manifests.read("anet_unseen")[0]
    for part in ("train", "val", "test"):
        videos = [video for its_part, video, _ in listed if its_part == part][::100]
        (folder / f"{part}.json").write_text(json.dumps(dict.fromkeys(videos, entry)))
    result = tlrr(
        *("train", "--config=anet_unseen", "--workdir=mine"),
        *("--config.model.sentence_encoder=generated", "--config.train.steps=2"),
        *("--config.train.validations=1", "--config.train.refit=False"),
    )
    lines = result.out.replace(" ", "")
    [count] = re.findall(r"\|anet_unseen\|unseen\|(\d+)\|2553\|", lines)
    assert f"|unseen|{count}|tlrr,use_video=False|" in lines and f"|unseen|{count}|prior|" in lines
    assert result.code == 2 and "tlrr extract VIDEOS" in result.err.splitlines()[-1]
    assert "tlrr_queries/anet_unseen" in result.err and not (tmp_path / "mine").exists()
    [results] = tmp_path.glob("runs/*/results.json")
    assert json.loads(results.read_text())["data"]["features"]["blank"]
