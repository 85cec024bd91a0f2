import dataclasses
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from benchmarks import stand_in_features
from tlrr_jax import digests, files
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import builders
from tlrr_jax.data_prep.ingest import load_corpus, load_queries
from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.generated import embed
from tlrr_jax.errors import InputError
from tlrr_jax.readers.feature_file import FeatureWriter, Hdf5Stream, StoredVideo

TWO = [{"video": "a"}, {"video": "b", "split": "night shift"}]
ONES = np.ones((15, 4))


def stored(data):
    return list(Path(data.cache).glob("tlrr_*/*/*"))


def test_tfds_loads_what_was_built_without_a_network(own_data, monkeypatch, capsys):
    import tensorflow_datasets as tfds

    contacts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: contacts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda *address: contacts.append(address))
    rows = np.array([[0.5, 1], [2, 0]])  # Ends in zero bytes, which strings lose.
    data = own_data([{"video": "é", "end": 2.1}], {"é": rows})
    corpus = load_corpus(data, 0)
    [folder] = Path(data.cache, "tlrr_queries").glob("custom_*")
    options = {"data_dir": data.cache, "download": False}
    queries = tfds.data_source(f"tlrr_queries/{folder.name}", split="train", **options)
    assert (queries[0]["id"].decode(), queries[0]["spans"].tolist()) == ("rows/é/0", [[1, 2.1]])
    [video] = tfds.data_source(queries.dataset_info.metadata["videos"], split="videos", **options)
    np.testing.assert_array_equal(video["rows"], rows.astype(np.float16), strict=True)
    np.testing.assert_array_equal(corpus.rows("é"), rows.astype(np.float32), strict=True)
    assert queries[0]["duration"] == 30 and video["video"].decode() == "é"
    assert not contacts
    assert capsys.readouterr().out == ""


def test_rows_are_right_from_many_threads_and_shards(own_data, monkeypatch):
    monkeypatch.setattr(builders, "_SHARD_BYTES", 4000)
    videos = {f"v{k}": np.full((k + 1, 4), k) for k in range(30)}
    data = own_data([{"video": video} for video in videos], videos)
    corpus = load_corpus(data, 0)
    assert len(list(Path(data.cache).rglob("*videos.array_record*"))) > 1
    with ThreadPoolExecutor(8) as pool:
        for video, rows in zip([*videos] * 9, pool.map(corpus.rows, [*videos] * 9), strict=True):
            np.testing.assert_array_equal(rows, videos[video])


@pytest.mark.parametrize("size", [0, 1e-12, 1e6, 1e38])
def test_values_outside_float16_survive(own_data, size):
    rows = np.array([[1, -3], [0.5, 2]]) * size
    corpus = load_corpus(own_data([{"video": "a"}], {"a": rows}), 0)
    np.testing.assert_allclose(corpus.rows("a"), rows, rtol=1e-3)


def test_the_number_of_rows_does_not_move_the_target(own_data):
    corpus = load_corpus(own_data(TWO, {"a": ONES, "b": np.ones((60, 4))}), 0)
    assert {(q.spans, q.duration) for [q] in corpus.splits.values()} == {(((1, 2),), 30)}
    assert [len(corpus.rows(video)) for video in "ab"] == [15, 60]


def test_missing_features_stop_or_are_counted(own_data):
    rows = [*TWO, {"video": "gone"}, {"video": "gone", "query": "again"}]
    data = own_data(rows, {"a": ONES, "b": ONES})
    with pytest.raises(InputError, match=r"'gone'.*data\.skip_missing"):
        load_corpus(data, 0)
    counts = load_corpus(dataclasses.replace(data, skip_missing=True), 0).counts
    assert (counts["videos_skipped"], counts["queries_skipped"]) == (1, 2)


@pytest.mark.parametrize("inside", [None, "clip/a.npy", "charades/clip/a.npy"])
def test_an_empty_folder_or_one_too_high_names_the_layouts(own_data, tmp_path, inside):
    folder = tmp_path / "downloads"
    (folder / (inside or "x")).parent.mkdir(parents=True)
    if inside:
        np.save(folder / inside, ONES)
    data = own_data(TWO, features=str(folder), skip_missing=True)
    with pytest.raises(InputError, match=r"downloads.*Accepted: an HDF5 file"):
        load_corpus(data, 0)
    assert not stored(data)


@pytest.mark.parametrize(
    ("second", "message"),
    [(ONES * np.nan, r"video 'b'.*NaN"), (np.ones((15, 5)), r"'b' have width 5.*'a' have width 4")],
)
def test_faulty_features_leave_nothing_behind(own_data, second, message):
    data = own_data(TWO, {"a": ONES, "b": second})
    with pytest.raises(InputError, match=message):
        load_corpus(data, 0)
    assert not stored(data)


def test_two_videos_cannot_share_features(own_data):
    data = own_data([{"video": "monday/cam"}, {"video": "tuesday/cam"}], {"cam": ONES})
    with pytest.raises(InputError, match="both match one video"):
        load_corpus(data, 0)


def test_edits_are_never_missed_and_moves_change_nothing(own_data, tmp_path):
    data = own_data(TWO)
    first = load_corpus(data, 0)
    moved = shutil.copy(data.features, tmp_path / "moved.h5")
    elsewhere = dataclasses.replace(data, features=str(moved), cache=str(tmp_path / "other"))
    assert load_corpus(elsewhere, 0).fingerprint == first.fingerprint

    reworded = load_corpus(own_data([TWO[0] | {"query": "a door shuts"}, TWO[1]]), 0)
    assert reworded.splits["train"][0].sentence == "a door shuts"
    assert len(list(Path(data.cache, "tlrr_videos").iterdir())) == 1

    doubled = load_corpus(own_data(TWO, {"a": 2 * ONES, "b": ONES}), 0)
    assert doubled.rows("a").min() == 2
    assert len({corpus.fingerprint for corpus in (first, reworded, doubled)}) == 3


def test_a_feature_file_is_stored_once_for_all_sets_of_its_videos(own_data):
    unasked = {"broken": ONES * np.nan, "wide": np.ones((15, 9))}
    data = own_data([{"video": "v_b"}], {"a": ONES, "b": 2 * ONES, "c": 3 * ONES} | unasked)
    assert load_corpus(data, 0).rows("v_b").max() == 2
    Path(data.annotations).write_text(Path(data.annotations).read_text().replace("v_b", "c"))
    assert load_corpus(data, 0).rows("c").max() == 3
    assert len(list(Path(data.cache, "tlrr_videos").iterdir())) == 1


def test_a_warm_start_reads_no_features_until_they_change(own_data, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    data = own_data(TWO)
    cold = load_corpus(data, 0)
    with monkeypatch.context() as patch:
        patch.delattr(digests, "of_file")
        patch.delattr(Hdf5Stream, "rows")
        assert load_corpus(data, 0).fingerprint == cold.fingerprint
    assert load_corpus(own_data(TWO, {"a": ONES, "b": np.ones((99, 4))}), 0).rows("b").shape == (
        99,
        4,
    )


def test_processes_that_build_at_once_agree(own_data):
    data = own_data(TWO)
    code = (
        "import sys; from tlrr_jax.data_prep.ingest import DataConfig, load_corpus;"
        f"corpus = load_corpus({data!r}, 0);"
        "print(corpus.fingerprint, corpus.rows('b').sum(), 'jax' in sys.modules)"
    )
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(subprocess.check_output, [[sys.executable, "-c", code]] * 2))
    assert outputs == {f"{load_corpus(data, 0).fingerprint} 60.0 False\n".encode()}
    assert not list(Path(data.cache).rglob("*incomplete*"))


def test_a_second_machine_fetches_from_the_mirror(own_data, tmp_path, monkeypatch):
    data = own_data(TWO)
    monkeypatch.setattr(files, "is_remote", lambda place: place == data.cache)
    first = load_corpus(data, 0)
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "second"))
    monkeypatch.setattr(builders._Builder, "download_and_prepare", None)
    second = load_corpus(data, 0)
    assert (second.fingerprint, second.rows("b").sum()) == (first.fingerprint, 60)


def test_a_damaged_dataset_is_built_again(own_data):
    data = own_data(TWO)
    first = load_corpus(data, 0)
    paths = list(Path(data.cache).glob("tlrr_*/*/*/*"))
    assert len(paths) > 8
    for path in paths:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        again = load_corpus(data, 0)
        assert (again.fingerprint, again.rows("b").sum()) == (first.fingerprint, 60)
        assert path.stat().st_size > len(whole) // 2


def test_a_damaged_mirror_is_mended(own_data, tmp_path, monkeypatch):
    data = own_data(TWO)
    monkeypatch.setattr(files, "is_remote", lambda place: place == data.cache)
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "first"))
    load_corpus(data, 0)
    (shard,) = Path(data.cache).glob("tlrr_videos/*/*/*array_record*")
    shard.write_bytes(b"")
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "second"))
    assert load_corpus(data, 0).rows("b").sum() == 60 and shard.stat().st_size


def test_durations_come_from_the_features_or_their_rate(own_data, tmp_path):
    data = own_data([{"video": "a", "duration": None}])
    with pytest.raises(InputError, match=r"data\.rows_per_second"):
        load_corpus(data, 0)
    [query] = load_corpus(dataclasses.replace(data, rows_per_second=2), 0).splits["train"]
    assert query.duration == 7.5

    path = tmp_path / "extracted.h5"
    writer = FeatureWriter(path, feature_space="minilm", encoder_revision="r", fps=1)
    writer.add([("a", ONES, 15, StoredVideo())])
    corpus = load_corpus(dataclasses.replace(data, features=str(path)), 0)
    assert dataclasses.astuple(corpus.features) == (4, "minilm", 1.0, "r", False)
    with pytest.raises(InputError, match="lasts 30 s here, but 15 s"):
        load_corpus(own_data([{"video": "a"}], features=str(path)), 0)


def test_a_measured_duration_outranks_a_wrong_one(own_data, tmp_path):
    path = tmp_path / "extracted.h5"
    writer = FeatureWriter(path, feature_space="minilm", encoder_revision="r", fps=1)
    writer.add([("a", ONES, 36, StoredVideo()), ("b", ONES, 30.4, StoredVideo())])
    corpus = load_corpus(own_data(TWO, features=str(path)), 0)
    assert [query.duration for [query] in corpus.splits.values()] == [36, 30]


def test_rows_that_cover_part_of_a_video_stop(own_data):
    videos = dict.fromkeys("abcd", ONES) | {"cut": ONES[:5]}
    data = own_data([{"video": name} for name in videos], videos)
    with pytest.raises(InputError, match=r"'cut' lasts 30 s, but its 5 rows.*data\.mixed_rates"):
        load_corpus(data, 0)
    assert len(load_corpus(dataclasses.replace(data, mixed_rates=True), 0).rows("cut")) == 5


def test_a_stream_that_breaks_off_is_not_stretched(own_data, tmp_path):
    for name in "abcde":
        np.save(tmp_path / f"{name}_rgb.npy", ONES)
        np.save(tmp_path / f"{name}_flow.npy", ONES[:4] if name == "e" else ONES)
    with pytest.raises(InputError, match="'e' lasts 30 s, but its 4 rows"):
        load_corpus(own_data([{"video": name} for name in "abcde"], features=str(tmp_path)), 0)


def test_any_backbone_can_be_named_but_a_typo_cannot(own_data):
    features = load_corpus(own_data(TWO, feature_space="c3d"), 0).features
    assert features.space == "c3d" and not features.has_text_side
    for space in catalog.TEXT_ENCODERS:
        assert dataclasses.replace(features, space=space).has_text_side
    with pytest.raises(InputError, match="Did you mean 'clip-b32'"):
        load_corpus(own_data(TWO, feature_space="CLIP_B32"), 0)


def test_stand_in_features_are_labelled_as_generated(own_data, tmp_path):
    assert not load_corpus(own_data(TWO), 0).generated
    layout = stand_in_features.Layout("{}", 4, 1)
    stand_in_features.write(tmp_path / "random.h5", {"a": 30, "b": 30}, layout)
    assert load_corpus(own_data(TWO, features=str(tmp_path / "random.h5")), 0).generated


@pytest.mark.parametrize("name", ["k.mov", "k.mkv"])
def test_timecode_is_read_against_the_video(
    tmp_path, write_video, tiny_encoders, monkeypatch, name
):
    monkeypatch.setenv("TLRR_ENCODERS", str(tiny_encoders))
    (tmp_path / "videos").mkdir()
    times, start = np.arange(40) / 10, {"timecode": "01:00:00:00"}
    write_video(
        tmp_path / "videos" / name, times, setup=lambda stream: stream.metadata.update(start)
    )
    (tmp_path / "k.csv").write_text("What,In,Out,split\nx,01:00:01:05,01:00:03:00,train\n")
    places = {"annotations": str(tmp_path / "k.csv"), "features": str(tmp_path / "videos")}
    [query] = load_queries(DataConfig(**places, columns="query=What", feature_space="clip-b32"), 0)
    assert query.spans == ((1.5, 3),)


def test_rows_without_a_split_are_split_by_recording_and_seed(own_data):
    cuts = [f"r{k}_{start}.0_{start + 30}.0" for k in range(10) for start in (0, 30)]
    data = own_data([{"video": video, "split": None} for video in cuts])
    first, again, other = (load_corpus(data, seed) for seed in (0, 0, 1))
    assert {name: len(split) for name, split in first.splits.items()} == {"train": 16, "test": 4}
    assert first.counts["videos_in_train_and_test"] == 0
    assert first.splits == again.splits != other.splits


def test_a_video_on_both_sides_is_allowed_and_counted(own_data):
    corpus = load_corpus(own_data([{"video": "a"}, {"video": "a", "split": "all"}]), 0)
    assert corpus.counts["videos_in_train_and_test"] == 1


def test_a_split_on_some_rows_only_is_refused(own_data):
    with pytest.raises(InputError, match=r"rows\.jsonl:2: has no split"):
        load_corpus(own_data([{"video": "a"}, {"video": "b", "split": None}]), 0)


def test_the_generated_world_holds_words_out():
    corpus = load_corpus(DataConfig("generated"), 0)
    words = {
        name: {word for query in split for word in query.sentence.split()[2::2]}
        for name, split in corpus.splits.items()
    }
    assert corpus.generated and corpus.features.space == "generated"
    assert words["seen"] <= words["train"] and not words["unseen"] & words["train"]
    assert corpus.counts["videos_in_train_and_test"] == 0


def test_generated_text_puts_held_out_words_near_their_kin():
    vectors = embed(["unlatches", "Opens!", "paints", "", "开门", "x " * 500])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, 1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > abs(vectors[0] @ vectors[2])


def test_building_asks_no_bucket(own_data, monkeypatch):
    monkeypatch.delattr(builders.tfds.core.DatasetInfo, "initialize_from_bucket")
    monkeypatch.delattr(socket, "getaddrinfo")
    assert load_corpus(own_data(TWO, {"a": 3 * ONES, "b": ONES}), 0).rows("a").max() == 3


def test_fewer_labels_leave_the_test_sets_whole():
    whole = load_corpus(DataConfig("generated"), 0).splits
    few, more = (load_corpus(DataConfig("generated", labels=count), 0).splits for count in (7, 20))
    assert len(few["train"]) == 7 and len({query.video for query in few["train"]}) == 3
    assert set(few["train"]) < set(more["train"]) and few["unseen"] == whole["unseen"]
