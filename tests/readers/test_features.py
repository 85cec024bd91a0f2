import os
import pickle
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo
from tlrr_jax.readers.features import Features
from tlrr_jax.records import FeatureDescription

ROWS = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
ENCODER = {"feature_space": "clip-b32", "encoder_revision": "abc", "fps": 1}


def hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return path


def rows_of(place, video):
    with Features(place) as features:
        return features.rows(video)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("key", "video"),
    [
        ("AO8RW", "AO8RW"),
        ("v_abc/c3d_features", "v_abc"),
        ("v_abc/c3d_fc6_features", "abc"),
        ("abc/i3d_rgb_features", "v_abc"),
        ("s17-d69.avi", "s17-d69"),
        ("s17-d69/c3d_fc6_features", "s17-d69.avi"),
        ("-4M_210.0_360.0", "videos/-4M_210.0_360.0.mp4"),
    ],
)
def test_hdf5_layouts_whatever_the_file_is_called(tmp_path, key, video):
    path = hdf5(tmp_path / "any.bin", {key: ROWS.astype(np.float64)}, compression="gzip")
    np.testing.assert_array_equal(rows_of(path, video), ROWS, strict=True)


def test_ids_that_look_like_numbers_stay_apart(tmp_path):
    ids = ["007", "7", "1e5", "100000", "v_7"]
    path = hdf5(tmp_path / "a.h5", {id_: ROWS * k for k, id_ in enumerate(ids)})
    assert [rows_of(path, id_)[0, 0] for id_ in ids] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("count", [1, 3])
def test_a_file_per_video(tmp_path, count):
    rows = ROWS[:count]
    np.save(tmp_path / "vslnet.npy", rows)
    np.save(tmp_path / "lgi.npy", rows[:, None, None])
    np.savez_compressed(tmp_path / "detr.npz", features=rows, other=[1])
    (tmp_path / "feature_shapes.json").write_text("{}")
    for protocol in (2, 4, 5):
        data = pickle.dumps(np.asfortranarray(rows, ">f8"), protocol)
        (tmp_path / f"pickle{protocol}.pkl").write_bytes(data)
    with Features(tmp_path) as features:
        assert len(features.ids) == 6
        for video in features.ids:
            np.testing.assert_array_equal(features.rows(video), rows, strict=True)


@pytest.mark.parametrize("as_zip", [True, False])
def test_pytorch_files(tmp_path, as_zip):
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(ROWS), tmp_path / "a.pt", _use_new_zipfile_serialization=as_zip)
    np.testing.assert_array_equal(rows_of(tmp_path, "a"), ROWS)


@pytest.mark.parametrize("name", ["{}.npy", "frame_{}.npy", "a-{}.txt"])
def test_a_file_per_frame_is_read_in_numeric_order(tmp_path, name):
    (tmp_path / "a").mkdir()
    for number, row in zip([8, 9, 10], ROWS, strict=True):
        save = np.savetxt if name.endswith("txt") else np.save
        save(tmp_path / "a" / name.format(number), row)
    np.testing.assert_array_equal(rows_of(tmp_path, "a"), ROWS)


def test_a_file_per_window_gives_the_shortest_windows_in_order(tmp_path):
    for start, row in zip([85, 97, 109], ROWS, strict=True):
        np.save(tmp_path / f"s1.avi_{start}_{start + 64}.npy", row)
        np.save(tmp_path / f"s1.avi_{start}_{start + 128}.npy", -row)
    np.testing.assert_array_equal(rows_of(tmp_path, "s1"), ROWS)


def frames(folder, names, rows=None):
    (folder / "a").mkdir()
    for k, name in enumerate(names):
        np.save(folder / "a" / f"{name}.npy", np.full(4, k) if rows is None else rows)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        [f"{k / 4:g}s" for k in range(12)],
        [f"frame_{round(k * 1.5)}" for k in range(20)],
        [f"cam2_{k}_{k + 16}" for k in range(0, 160, 8)],
        [f"00-{k // 60:02}-{k % 60:02}" for k in range(55, 65)],
    ],
)
def test_frames_are_ordered_by_value(tmp_path, names):
    assert rows_of(frames(tmp_path, names), "a")[:, 0].tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    ("names", "rows", "message"),
    [
        ([*range(1, 18), 28, 29, 30], None, "gap between 17.npy and 28.npy"),
        ([*range(5), *range(6, 30)], None, "gap between 4.npy and 6.npy"),
        ([1, "01", 2], None, "the same frame"),
        ([1, 2, 3, "mean"], None, "mean.npy and 1.npy are neither"),
        (["resnet50", "resnet101"], np.ones((30, 4)), "parts of one stream, or two streams"),
    ],
)
def test_frames_that_would_be_misplaced_are_named(tmp_path, names, rows, message):
    with pytest.raises(InputError, match=message):
        rows_of(frames(tmp_path, names, rows), "a")


@pytest.mark.parametrize("per_frame", [False, True])
def test_streams_in_a_videos_folder_are_joined(tmp_path, per_frame):
    (tmp_path / "a").mkdir()
    for name, rows in ("flow", -ROWS), ("rgb", ROWS):
        for suffix, array in enumerate(rows) if per_frame else [("", rows)]:
            np.save(tmp_path / "a" / f"{name}{suffix}.npy", array)
    np.testing.assert_allclose(rows_of(tmp_path, "a"), np.hstack([unit(ROWS), -unit(ROWS)]), 1e-6)


@pytest.mark.parametrize(
    ("arrays", "duration"),
    [
        ({"clip": ROWS, "fps": 0.5, "timestamps_ms": [0, 2000, 4000]}, 6),
        ({"clip": ROWS, "fps": 0.5}, 6),
        ({"rgb": ROWS, "fps": 25, "timestamps_ms": [2560, 5120, 7680]}, 7.68),
        ({"rgb": ROWS, "fps": 25}, None),  # The video's rate, and not that of its stacks.
    ],
)
def test_side_files_give_the_duration_and_are_no_videos(tmp_path, arrays, duration):
    for key, array in arrays.items():
        np.save(tmp_path / f"a_{key}.npy", array)
    with Features(tmp_path) as features:
        assert features.duration("a") == duration and "a_fps" not in features.ids


def test_crops_are_averaged(tmp_path):
    rows = np.tile(ROWS, 4)
    np.save(tmp_path / "a.npy", rows[:, None] + np.linspace(-1, 1, 10)[:, None])
    np.testing.assert_allclose(rows_of(tmp_path, "a"), rows, 1e-5)


@pytest.mark.parametrize("mode", ["r", "a"])
def test_a_file_that_the_caller_has_open(tmp_path, mode):
    with h5py.File(hdf5(tmp_path / "a.h5", {"a": ROWS}), mode) as file:
        np.testing.assert_array_equal(rows_of(tmp_path / "a.h5", "a"), ROWS)
        np.testing.assert_array_equal(file["a"], ROWS)


def test_streams_named_by_their_key_are_joined(tmp_path):
    for key, array in {"rgb": ROWS, "flow": -ROWS, "fps": 25, "timestamps_ms": [0, 1, 2]}.items():
        np.save(tmp_path / f"a_{key}.npy", array)
    np.testing.assert_allclose(rows_of(tmp_path, "a"), np.hstack([unit(ROWS), -unit(ROWS)]), 1e-6)


@pytest.mark.parametrize(("second", "order"), [(4, [0, 1, 2]), (6, [0, 0, 1, 1, 2, 2])])
def test_several_files_are_cut_or_stretched_and_joined(tmp_path, second, order):
    first = hdf5(tmp_path / "1.h5", {"v_a": ROWS, "b": ROWS})
    other = hdf5(tmp_path / "2.h5", {"a": np.full((second, 1), 9)})
    with Features(f"{first},{other}") as features:
        expected = np.hstack([unit(ROWS)[order], np.ones((len(order), 1))])
        np.testing.assert_allclose(features.rows("a"), expected, 1e-6)
        assert features.find("b") is None


def test_pickled_code_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    np.save(tmp_path / "b.npy", np.array([MakesAFolder()]))
    for video, message in ("a", "numpy.save"), ("b", "not plain numbers"):
        with pytest.raises(InputError, match=message):
            rows_of(tmp_path, video)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("shape", [(10**9, 512), (4, 10**6), (0, 4), (2, 7, 7)])
def test_absurd_shapes_are_refused_unread(tmp_path, shape):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", shape, np.float32)
    with pytest.raises(InputError, match=r"video 'a'.*shape"):
        rows_of(tmp_path / "a.h5", "a")


def test_rows_kept_in_another_file_are_refused(tmp_path):
    """That file could change without the fingerprint changing."""
    other = hdf5(tmp_path / "other.h5", {"a": ROWS})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = h5py.ExternalLink(str(other), "a")
    with pytest.raises(InputError, match="another file"):
        rows_of(tmp_path / "a.h5", "a")


def test_the_writer_appends_replaces_and_describes(tmp_path):
    path, old, new = tmp_path / "a.h5", StoredVideo("old"), StoredVideo("new")
    writer = FeatureWriter(path, **ENCODER)
    ids = ["day", "day/cam", "night/cam", "50%2F", "."]
    writer.add((video, ROWS * k, 3.5, old) for k, video in enumerate(ids))
    writer.add([("day/cam", -ROWS, 4.5, new)])
    assert writer.videos() == dict.fromkeys(ids, old) | {"day/cam": new}
    assert list(tmp_path.iterdir()) == [path]
    with Features(path) as features:
        assert sorted(features.ids) == [".", "50%2F", "day", "day/cam", "night/cam"]
        np.testing.assert_array_equal(features.rows("day/cam.mp4"), -ROWS)
        assert [features.duration("day/cam"), features.duration("night/cam")] == [4.5, 3.5]
        assert features.describe(4, "none", 9) == FeatureDescription(4, "clip-b32", 1, "abc")
        with pytest.raises(InputError, match="could be any of"):
            features.rows("cam")
        with pytest.raises(InputError, match="'clip-b32', not 'minilm'"):
            features.space("minilm")
    with pytest.raises(InputError, match=r"has fps 1\.0, not 2\.0"):
        FeatureWriter(path, **ENCODER | {"fps": 2}).videos()


def test_a_killed_writer_leaves_the_file_as_it_was(tmp_path):
    path = tmp_path / "a.h5"
    FeatureWriter(path, **ENCODER).add([("first", ROWS, 3, StoredVideo())])
    before = path.read_bytes()
    code = f"""
import numpy, os, pathlib
from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo
def videos():
    yield "first", numpy.zeros((9, 4)), 1, StoredVideo()
    os.kill(os.getpid(), 9)
FeatureWriter(pathlib.Path({str(path)!r}), **{ENCODER}).add(videos())
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_a_newer_format_is_refused(tmp_path):
    with h5py.File(hdf5(tmp_path / "a.h5", {"a": ROWS}), "a") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="format version 2"):
        Features(tmp_path / "a.h5")
