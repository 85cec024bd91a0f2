import json
import os
import shutil
import subprocess
import sys

import av
import h5py
import numpy as np
import pytest

import tlrr_jax
from tests.video.frames import noise
from tlrr_jax import digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep.ingest import open_labels
from tlrr_jax.errors import InputError
from tlrr_jax.readers.features import Features
from tlrr_jax.video import decoding, row_cache
from tlrr_jax.video.extraction import Extractor, stamp
from tlrr_jax.video.feature_files import cached_feature_file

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
        places = {"annotations": str(tmp_path / "rows.csv"), "features": str(videos)}
        data = DataConfig(**places, feature_space=space, **keys)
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


def test_a_mark_follows_its_renamed_file_by_its_fingerprint(videos, tmp_path):
    row = f"old name,0,1,opens,{stamp(videos / '007.mp4')}"
    (tmp_path / "marks.csv").write_text(f"video,start,end,query,fingerprint\n{row}\n")
    places = {"annotations": str(tmp_path / "marks.csv"), "features": str(videos)}
    with open_labels(DataConfig(**places, feature_space="clip-b32")) as labels:
        assert [query.video for query in labels.queries] == ["007"]
    (tmp_path / "marks.csv").write_text("video,start,end,query,fingerprint\n007,0,1,opens,abc\n")
    with pytest.raises(InputError, match="'007' is not the file that was marked"):
        open_labels(DataConfig(**places, feature_space="clip-b32")).__enter__()


def test_two_videos_of_one_name_stay_apart(labels_of, videos):
    shutil.copy(videos / "day 2/-b.mp4", videos / "day 2/007.mp4")
    queries = labels_of("007.mp4", "day 2/007.mp4").queries
    assert [(query.video, query.duration) for query in queries] == [("007", 3), ("day 2/007", 9.4)]


@pytest.mark.parametrize("labelled", [["A.MOV", "A.mp4"], ["A.MOV"]])
def test_labels_tell_videos_apart_by_their_extension(tlrr, videos, tmp_path, labelled):
    (videos / "007.mp4").rename(videos / "A.MOV")
    (videos / "day 2/-b.mp4").rename(videos / "A.mp4")
    rows, run = tmp_path / "rows.csv", tmp_path / "run"
    lines = [f"{name},{k},{k + 1},opens,test\n" for k, name in enumerate(labelled)]
    lines.append("day 1/-b,0,0.2,opens,train\n")
    rows.write_text("video,start,end,query,split\n" + "".join(lines))
    data = DataConfig(annotations=str(rows), features=str(videos), feature_space="clip-b32")
    with open_labels(data) as labels:
        durations = {query.video: query.duration for query in labels.queries[:-1]}
    assert durations == {name: {"A.MOV": 3, "A.mp4": 9.4}[name] for name in labelled}

    keys = {"data.annotations": rows, "data.features": videos, "data.feature_space": "clip-b32"}
    trained = tlrr_jax.train("custom", workdir=run, overrides=keys | {"model.name": "prior"})
    scored = json.loads(tlrr("score", rows, run / "predictions/test.jsonl", "--json").out)
    assert scored["mIoU"] == trained.results.to_json()["splits"]["test"]["mIoU"]

    found = tmp_path / "found.csv"
    tlrr("locate", videos, "--run", run, "--queries", rows, "--own-video", "--csv", found)
    assert {line.split(",")[1] for line in found.read_text().splitlines()[1:]} == {
        *labelled,
        "day 1/-b",
    }
    assert json.loads(tlrr("score", rows, found, "--json").out)["n"] == len(lines)

    found.write_text("video,start,end,query\nA.mp4,0,1,opens\nA.MOV,2,3,opens\n")
    assert json.loads(tlrr("score", rows, found, "--json").out)["mIoU"] == 0


def test_evaluation_encodes_videos_as_the_runs_were(tlrr, extract, videos, tmp_path):
    extract(videos, "--out", tmp_path / "f.h5", "--fps", 2)
    rows = tmp_path / "rows.csv"
    rows.write_text("video,start,end,query\n007,0,1,opens\nday 2/-b,1,2,shuts\n")
    keys = {"data.annotations": rows, "data.features": tmp_path / "f.h5", "model.name": "prior"}
    run = tlrr_jax.train("custom", workdir=tmp_path / "run", overrides=keys)
    again = tlrr_jax.evaluate(run, out=tmp_path / "out", overrides={"data.features": videos})
    assert again.data.features == run.results.data.features
    assert (again.data.features.space, again.data.features.fps) == ("clip-b32", 2)
    assert not tlrr_jax.Localizer.load(tmp_path / "run").extractor.quick


def test_an_empty_or_damaged_cache_entry_is_rebuilt(videos, tmp_path):
    expected = Extractor("clip-b32")(videos / "007.mp4").rows
    (entry,) = (tmp_path / "cache/videos").iterdir()
    whole = entry.read_bytes()
    for content in b"", whole[:-30], whole[:1000] + b"12345678" + whole[1008:]:
        entry.write_bytes(content)
        extractor = Extractor("clip-b32")
        np.testing.assert_array_equal(extractor(videos / "007.mp4").rows, expected)
        assert extractor.encoded and row_cache.load(entry)


def test_cached_rows_are_read_without_the_file_by_the_same_recipe_alone(videos):
    extractor, faster = Extractor("clip-b32"), Extractor("clip-b32", 2)
    content = stamp(videos / "007.mp4")
    assert extractor.cached(content) is None
    expected = extractor(videos / "007.mp4").rows
    shutil.rmtree(videos)
    np.testing.assert_array_equal(Extractor("clip-b32").cached(content).rows, expected)
    assert faster.cached(content) is None
    assert Extractor("clip-b32").recipe == extractor.recipe != faster.recipe


def test_an_empty_digest_in_the_cache_is_rebuilt(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    expected = stamp(videos / "007.mp4")
    (entry,) = (tmp_path / "cache/digests").iterdir()
    entry.write_bytes(b"")
    assert stamp(videos / "007.mp4") == expected and entry.read_bytes()


def test_a_damaged_feature_file_in_the_cache_is_rebuilt(videos):
    arguments = {"007": videos / "007.mp4"}, Extractor("clip-b32")
    file = cached_feature_file(*arguments, skip_unreadable=False)
    with Features(file) as features:
        expected = features.rows("007")
    for content in b"", file.read_bytes()[:-100] + bytes(100):
        file.write_bytes(content)
        with Features(cached_feature_file(*arguments, skip_unreadable=False)) as features:
            np.testing.assert_array_equal(features.rows("007"), expected)


def test_rows_of_an_older_format_are_checked_and_not_reused(extract, videos, tmp_path):
    out = tmp_path / "f.h5"
    extract(videos, "--out", out)

    def make_old():
        with h5py.File(out, "a") as file:
            for rows in file.values():
                rows.attrs["stamp"] = rows.attrs["stamp"].partition("/")[0]

    make_old()
    assert extract(videos, "--out", out).code == 0
    make_old()
    with h5py.File(out, "a") as file:
        file["007"][0] = -file["007"][0]
    before, refused = out.read_bytes(), extract(videos, "--out", out)
    assert refused.code == 2 and "(007)" in refused.err and out.read_bytes() == before
    assert extract(videos, "--out", out, "--force").code == 0
    with Features(out) as features:
        fresh = Extractor("clip-b32")(videos / "007.mp4").rows
        np.testing.assert_array_equal(features.rows("007"), fresh)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_full_disk_is_not_blamed_on_the_video(extract, videos, tmp_path, is_cached):
    out = tmp_path / "out/f.h5"
    extract(videos / "007.mp4", "--out", out)
    if is_cached:
        extract(videos, "--out", tmp_path / "other.h5")
    before = out.read_bytes()
    # A limit on the size of files stands in for the disk. It would hit this process's output too.
    limited = (
        "import resource, sys; from tlrr_jax import cli; "
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + 500},) * 2); "
        "sys.exit(cli.main())"
    )
    command = [sys.executable, "-c", limited, "extract", videos, "--encoder=clip-b32", "--out", out]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    place = out if is_cached else tmp_path / "cache/videos"
    assert result.returncode == 1, result.stderr
    assert f"no room to write {place}" in result.stderr
    assert "Traceback" not in result.stderr and ".mp4" not in result.stderr
    assert out.read_bytes() == before and not list(tmp_path.rglob(".incomplete*"))


def test_any_error_of_pyav_costs_one_video(extract, videos, tmp_path, monkeypatch):
    def failing(file, *rest, open_=av.open, **options):
        if "007" in file.name:
            raise KeyError("odd")
        return open_(file, *rest, **options)

    monkeypatch.setattr(av, "open", failing)
    result = extract(videos, "--out", tmp_path / "f.h5")
    assert result.code == 1 and "007.mp4: KeyError" in result.err and "2 of 3" in result.out


def test_extract_keeps_every_name_and_says_what_it_did(extract, videos, tmp_path):
    shutil.copy(videos / "007.mp4", videos / "007.MOV")
    (videos / "broken.avi").touch()
    last = extract(videos, "--out", tmp_path / "f.h5").err.splitlines()[-1]
    assert last.startswith("Extracted 4 videos, 3 newly encoded, 1 skipped: 1 unreadable (")
    with Features(tmp_path / "f.h5") as features:
        assert sorted(features.ids) == ["007.MOV", "007.mp4", "day 1/-b", "day 2/-b"]
    assert "4 videos, 0 newly" in extract(videos, "--out", tmp_path / "f.h5").err


def test_a_truncated_video_is_warned_of_at_each_use(write_video, tmp_path, caplog):
    path = write_video(tmp_path / "a.mkv", np.arange(100) / 10, noise, g="1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for _ in range(2):
        assert Extractor("clip-b32")(path).duration == pytest.approx(5, abs=0.5)
    assert caplog.text.count("a.mkv is truncated") == 2
