import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

import tlrr_jax
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep.ingest import open_labels
from tlrr_jax.errors import InputError
from tlrr_jax.readers.features import Features
from tlrr_jax.video import decoding
from tlrr_jax.video.extraction import Extractor
from tlrr_jax.video.finding import find_videos, is_video_folder

SECONDS = {"007": 3.0, "day 1/-b": 0.2, "day 2/-b": 9.4}


@pytest.fixture(autouse=True)
def _tiny(tiny_encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_ENCODERS", str(tiny_encoders))
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def videos(write_video, tmp_path):
    for id_, seconds in SECONDS.items():
        path = tmp_path / "videos" / f"{id_}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, np.arange(round(10 * seconds)) / 10)
    (tmp_path / "videos" / "notes.txt").write_text("not a video")
    return tmp_path / "videos"


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded."""
    names, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda *a: names.append(a[0].name) or decode(*a))
    return names


@pytest.fixture
def extract(tlrr):
    return lambda *arguments: tlrr("extract", "--encoder", "clip-b32", *arguments)


def test_the_file_records_encoder_rate_and_durations(extract, videos, tmp_path):
    assert extract(videos, "--out", tmp_path / "f.h5", "--fps", 2).code == 0
    with Features(tmp_path / "f.h5") as features:
        assert (features.space(), features.fps) == ("clip-b32", 2)
        assert {id_: features.duration(id_) for id_ in features.ids} == SECONDS
        assert [len(features.rows(id_)) for id_ in SECONDS] == [6, 1, 19]
        np.testing.assert_allclose(np.linalg.norm(features.rows("007"), axis=1), 1, atol=1e-3)


def test_unreadable_files_are_named_and_the_rest_is_kept(extract, videos, tmp_path):
    (videos / "0 broken.mp4").write_bytes(b"\0" * 100)
    result = extract(videos, "--out", tmp_path / "f.h5")
    assert result.code == 1 and "0 broken.mp4" in result.err
    with Features(tmp_path / "f.h5") as features:
        assert sorted(features.ids) == sorted(SECONDS)


def test_an_interrupted_call_resumes(extract, videos, tmp_path, decoded, monkeypatch):
    def interrupted(path, *rest, decode=decoding.decode):
        if path.parent.name == "day 2":
            raise KeyboardInterrupt
        return decode(path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(decoding, "decode", interrupted)
        assert extract(videos, "--out", tmp_path / "f.h5").code == 130
    assert not (tmp_path / "f.h5").exists()
    assert extract(videos, "--out", tmp_path / "f.h5").code == 0
    assert sorted(decoded) == ["-b.mp4", "-b.mp4", "007.mp4"]


def test_only_new_content_is_encoded_again(extract, videos, tmp_path, decoded, write_video):
    extract(videos, "--out", tmp_path / "f.h5")
    decoded.clear()
    shutil.copy(videos / "007.mp4", videos / "copy.mp4")
    write_video(videos / "007.mp4", np.arange(50) / 10)
    extract(videos, "--out", tmp_path / "f.h5")
    assert decoded == ["007.mp4"]
    with Features(tmp_path / "f.h5") as features:
        assert (features.duration("007"), features.duration("copy")) == (5, 3)


def test_another_folders_video_of_the_same_name_replaces_nothing(extract, videos, tmp_path):
    out = tmp_path / "f.h5"
    extract(videos / "day 1", "--out", out)
    before = out.read_bytes()
    refused = extract(videos / "day 2", "--out", out)
    assert refused.code == 2 and "'-b' from another file" in refused.err
    assert out.read_bytes() == before
    assert extract(videos / "day 2", "--out", out, "--force").code == 0
    with Features(out) as features:
        assert features.duration("-b") == 9.4


def test_adding_videos_keeps_hand_edits(extract, videos, tmp_path):
    extract(videos / "007.mp4", "--out", tmp_path / "f.h5")
    with h5py.File(tmp_path / "f.h5", "a") as file:
        file.attrs["note"], file["mine"], file["007"][0] = "checked", np.ones((2, 512)), 0
    assert extract(videos, "--out", tmp_path / "f.h5").code == 0
    with h5py.File(tmp_path / "f.h5") as file:
        assert file.attrs["note"] == "checked" and len(file) == 4 and not file["007"][0].any()


def test_shards_share_the_videos_and_the_file(extract, videos, tmp_path, decoded):
    for shard, total in ("1/2", 1), ("0/2", 3):
        assert extract(videos, "--out", tmp_path / "f.h5", "--shard", shard).code == 0
        with Features(tmp_path / "f.h5") as features:
            assert len(features.ids) == len(decoded) == total


def test_frames_are_split_over_devices(videos, tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "TLRR_CACHE": str(tmp_path / "other")}
    command = ["extract", videos, "--encoder=clip-b32", "--fps=3", "--out", tmp_path / "f.h5"]
    subprocess.run([sys.executable, "-m", "tlrr_jax", *command], env=environment, check=True)
    expected = Extractor("clip-b32", 3)(videos / "day 2/-b.mp4").rows
    assert np.abs(expected[0] - expected[-1]).max() > 0.01
    with Features(tmp_path / "f.h5") as features:
        np.testing.assert_allclose(features.rows("day 2/-b"), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fps", "2"], "has fps 1.0, not 2.0"),
        (["--fps", "nan"], "above 0"),
        (["--shard", "2/2"], "K/N"),
        (["--encoder", "minilm"], "Unknown encoder"),
        (["missing.mp4"], "no video or folder at missing.mp4"),
    ],
)
def test_a_wrong_call_changes_nothing(extract, videos, tmp_path, flags, cause):
    extract(videos, "--out", tmp_path / "f.h5")
    before = (tmp_path / "f.h5").read_bytes()
    result = extract(videos, "--out", tmp_path / "f.h5", *flags)
    assert result.code == 2 and cause in result.err
    assert (tmp_path / "f.h5").read_bytes() == before


def test_a_video_is_not_overwritten_by_mistake(extract, videos):
    before = (videos / "007.mp4").read_bytes()
    assert extract(videos, "--out", videos / "007.mp4").code == 2
    assert (videos / "007.mp4").read_bytes() == before


@pytest.fixture
def labels_of(videos, tmp_path):
    """Ingests a row for each name. Gives the features' file and ids, and the queries."""

    def ingest(*names, space="clip-b32", **keys):
        rows = "".join(f"{name},0,0.1,opens\n" for name in names)
        (tmp_path / "rows.csv").write_text(f"video,start,end,query\n{rows}")
        data = DataConfig("custom", str(tmp_path / "rows.csv"), str(videos), space, **keys)
        with open_labels(data) as labels:
            return labels

    return ingest


def test_a_folder_of_videos_stands_for_its_features(labels_of, videos):
    assert labels_of("007").features.place == labels_of("007.mp4").features.place
    assert sorted(labels_of("day 1/-b", "day 2/-b").features.ids) == ["day 1/-b", "day 2/-b"]
    with pytest.raises(InputError, match="'minilm'"):
        labels_of("007", space="minilm")
    with pytest.raises(InputError, match=r"rows.csv:3: .*videos has no video '7'. Did you mean '0"):
        labels_of("day 1/-b", "7")
    (videos / "007.mp4").write_text("damaged")
    with pytest.raises(InputError, match=r"Cannot read .*007.mp4. Replace"):
        labels_of("day 1/-b", "007")
    labels = labels_of("day 1/-b", "007", "gone", skip_missing=True)
    assert labels.features.ids == ["day 1/-b"] and labels.counts["videos_skipped"] == 2


def test_two_videos_of_one_name_stay_apart(labels_of, videos):
    shutil.copy(videos / "day 2/-b.mp4", videos / "day 2/007.mp4")
    queries = labels_of("007.mp4", "day 2/007.mp4").queries
    assert [(query.video, query.duration) for query in queries] == [("007", 3), ("day 2/007", 9.4)]


def test_evaluation_encodes_videos_as_the_runs_were(tlrr, extract, videos, tmp_path):
    extract(videos, "--out", tmp_path / "f.h5", "--fps", 2)
    rows = tmp_path / "rows.csv"
    rows.write_text("video,start,end,query\n007,0,1,opens\nday 2/-b,1,2,shuts\n")
    keys = {"data.annotations": rows, "data.features": tmp_path / "f.h5", "model.name": "prior"}
    run = tlrr_jax.train("custom", workdir=tmp_path / "run", overrides=keys)
    again = tlrr_jax.evaluate(run, out=tmp_path / "out", overrides={"data.features": videos})
    assert again.data.features == run.results.data.features
    assert (again.data.features.space, again.data.features.fps) == ("clip-b32", 2)


def test_a_converted_copy_goes_before_the_cameras_file(videos):
    for name in ("007.MOD", "tape.dv"):
        (videos / name).touch()
    found = find_videos([videos])
    assert (found["007"].name, found["tape"].name) == ("007.mp4", "tape.dv")


def test_linked_folders_are_searched_once(videos, tmp_path):
    shutil.move(videos / "day 1", tmp_path / "elsewhere")
    (videos / "day 1").symlink_to(tmp_path / "elsewhere")
    (videos / "day 2/again").symlink_to(videos)
    (tmp_path / "elsewhere/up").symlink_to(tmp_path)
    assert list(find_videos([videos])) == list(SECONDS)


def test_finding_videos(videos, tmp_path):
    assert is_video_folder(videos)
    assert not is_video_folder(videos / "007.mp4")
    (videos / "z.npy").touch()
    assert not is_video_folder(videos)
    with pytest.raises(InputError, match="would both be '-b'"):
        find_videos([videos / "day 1", videos / "day 2"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty holds no videos"):
        find_videos([tmp_path / "empty"])
