"""`tlrr_queries` as a TFDS user meets it, and as the source of training's queries."""

import dataclasses
import json
import socket
import subprocess
import sys

import pytest
import tensorflow_datasets as tfds

import tlrr_jax
from tlrr_jax import config
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import builders, datasets, generated, ingest
from tlrr_jax.errors import InputError


def write_tacos(folder, sentence="she cuts a fig"):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("train", "val", "test"):
        entry = {"duration": 30, "timestamps": [[1, 2]], "sentences": [sentence]}
        (folder / f"{name}.json").write_text(json.dumps({name: entry}))


def prepare(name, data_dir, manual_dir=None):
    builder = tfds.builder(f"tlrr_queries/{name}", data_dir=data_dir)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(manual_dir=manual_dir)
    )
    return builder


def test_every_preset_has_a_described_config(tmp_path, monkeypatch):
    monkeypatch.delattr(tfds.core.DatasetInfo, "initialize_from_bucket")
    for name in set(config.presets()) - {"custom"} | {"charades_verbs_fold3"}:
        info = tfds.builder(f"tlrr_queries/{name}", data_dir=tmp_path).info
        assert info.config_description and "paul2022" in info.citation
        assert name == "quickstart" or "tensorflow.org" not in info.homepage


def test_a_fresh_process_loads_the_papers_split_by_name(real_data, tmp_path):
    code = f"""
import tensorflow_datasets as tfds
import tlrr_jax.data_prep.builders
builder = tfds.builder("tlrr_queries/anet_unseen", data_dir={str(tmp_path)!r})
manual = tfds.download.DownloadConfig(manual_dir={str(real_data)!r})
builder.download_and_prepare(download_config=manual)
print(*map(len, builder.as_data_source(["unseen", "seen"])))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("2679 754\n")


def test_training_follows_what_the_builder_holds(tmp_path, monkeypatch):
    def fewer(data):
        kept = (query for query in generated.world()[0] if query.video[-1] == "0")
        return [dataclasses.replace(query, sentence=f"then {query.sentence}") for query in kept]

    with monkeypatch.context() as patch:
        patch.setattr(datasets, "read", fewer)
        patch.delattr(socket, "getaddrinfo")
        builder = prepare("quickstart", tmp_path / "tfds")
    keys = {"data.cache": tmp_path / "tfds", "model.name": "prior"}
    run = tlrr_jax.train("quickstart", workdir=tmp_path / "run", overrides=keys)
    assert run.results.data.queries == {"train": 60, "seen": 16, "unseen": 16}
    answered = (run.folder / "predictions/unseen.jsonl").read_text().splitlines()
    held = [example["sentence"].decode() for example in builder.as_data_source("unseen")]
    assert [json.loads(line)["query"] for line in answered] == held and held[0].startswith("then")


def test_what_was_built_from_manual_dir_needs_no_annotations_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(datasets.downloads, "download")
    write_tacos(tmp_path / "manual/tacos")
    prepare("tacos", "tfds", "manual")
    queries = ingest.read_annotated(DataConfig("tacos", cache="tfds"))
    assert [(query.split, query.where) for query in queries][-1] == (
        "test",
        "test.json, video 'test'",
    )


def test_edited_annotations_are_noticed_and_leave_the_published_name_alone(tmp_path):
    data = DataConfig("tacos", str(tmp_path / "mine"), cache=str(tmp_path / "tfds"))
    for sentence in ("she cuts a fig", "she peels a fig"):
        write_tacos(tmp_path / "mine", sentence)
        assert ingest.read_annotated(data)[0].sentence == sentence
    assert not (tmp_path / "tfds/tlrr_queries/tacos").exists()


def test_files_without_a_known_checksum_are_built_again_when_they_change(tmp_path):
    data = DataConfig("charades_cd", str(tmp_path), cache=str(tmp_path / "tfds"))
    for end in (2, 3):
        for file in datasets.DATASETS["charades_cd"].files:
            entry = {"duration": 30, "timestamps": [[1, end]], "sentences": ["a door opens"]}
            (tmp_path / file.name).write_text(json.dumps({"a": entry}))
        assert ingest.read_annotated(data)[0].spans == ((1, end),)


def test_builders_say_what_they_lack(tmp_path):
    with pytest.raises(
        InputError, match=r"charades_cd needs these files.*\n.*charades_train\.json"
    ):
        prepare("charades_cd", tmp_path)
    with pytest.raises(InputError, match="a config for each feature file"):
        builders.TlrrVideos(data_dir=tmp_path)
