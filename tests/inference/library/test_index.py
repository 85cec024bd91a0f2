import logging
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tlrr_jax import digests, files
from tlrr_jax.errors import InputError
from tlrr_jax.inference.library import index_file, listing, sketches
from tlrr_jax.inference.library.index import Index
from tlrr_jax.inference.library.marks import on_videos, read_rows
from tlrr_jax.inference.speech import store
from tlrr_jax.video import decoding
from tlrr_jax.video.extraction import Extractor


@pytest.fixture(scope="module")
def originals(write_video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for seconds, name in enumerate("abc", 2):
        write_video(folder / f"{name}.mp4", np.arange(10 * seconds) / 10)
    return folder


@pytest.fixture(autouse=True)
def library(originals, tiny_encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("TLRR_ENCODERS", str(tiny_encoders))
    monkeypatch.setenv("TLRR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(originals, "lib", ignore=shutil.ignore_patterns("c.*"))


def updated():
    index = Index(Extractor("clip-b32"), [Path("lib")])
    index.update()
    return index


def test_it_follows_added_changed_renamed_copied_and_removed_files(originals, monkeypatch):
    index = updated()
    assert index.videos.durations == {"a": 2, "b": 3}
    assert (index.progress.done, index.progress.total) == (2, 2)
    shutil.copy(originals / "c.mp4", "lib/a.mp4")
    index.update()
    assert index.videos.durations == {"a": 4, "b": 3}

    monkeypatch.delattr(decoding, "decode")
    Path("lib/b.mp4").rename("lib/new.mp4")
    shutil.copy("lib/a.mp4", "lib/a copy.mp4")
    assert updated().videos.durations == {"a": 4, "new": 3}
    Path("lib/a.mp4").unlink()
    assert updated().videos.durations == {"a copy": 4, "new": 3}
    assert len(updated().videos.sketched().counts) == 2


def test_an_unchanged_library_is_neither_read_nor_written(monkeypatch):
    first = updated().videos
    for module, name in (listing, "stamp"), (sketches, "sketch"), (index_file, "write"):
        monkeypatch.delattr(module, name)
    again = updated().videos
    np.testing.assert_array_equal(again.sketched().pools.codes, first.sketched().pools.codes)
    np.testing.assert_array_equal(again.named("b").rows, first.named("b").rows)


def test_a_change_that_keeps_size_and_time_is_seen():
    before, stat = updated().fingerprints["a"], Path("lib/a.mp4").stat()
    Path("lib/a.mp4").write_bytes(Path("lib/a.mp4").read_bytes().replace(b"Lavf", b"Lavg"))
    os.utime("lib/a.mp4", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert updated().fingerprints["a"] != before


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_it_is_searched_with_the_drive_unplugged(leaves_a_mount_point, caplog):
    rows = updated().videos.named("b").rows
    Path("lib").rename("away")
    if leaves_a_mount_point:
        Path("lib").mkdir()
    with caplog.at_level(logging.WARNING):
        videos = updated().videos
    assert videos.ids == ["a", "b"] and "Using its index" in caplog.text
    np.testing.assert_array_equal(videos.named("b").rows, rows)
    with pytest.raises(InputError, match="no video or folder"):
        Index(Extractor("clip-b32"), [Path("never")])


@pytest.mark.parametrize("damage", ["flip", "cut", "format"])
def test_a_damaged_index_is_rebuilt_without_encoding(damage, monkeypatch):
    codes = updated().videos.sketched().pools.codes
    for path in files.cache_folder("indexes").iterdir():
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= damage == "flip"
        path.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    if damage == "format":
        monkeypatch.setattr(index_file, "FORMAT", index_file.FORMAT + 1)
    monkeypatch.delattr(decoding, "decode")
    assert not Index(Extractor("clip-b32"), [Path("lib")]).videos
    np.testing.assert_array_equal(updated().videos.sketched().pools.codes, codes)


def test_an_interrupted_update_keeps_what_it_has(monkeypatch):
    def only_the_first(rows, duration, sketch=sketches.sketch):
        if duration > 2:
            raise KeyboardInterrupt
        return sketch(rows, duration)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sketches, "sketch", only_the_first)
        updated()
    assert Index(Extractor("clip-b32"), [Path("lib")]).videos.ids == ["a"]
    assert updated().videos.ids == ["a", "b"]


def marked(index, *rows, header="video,start,end,query,correct"):
    Path("marks.csv").write_text("\n".join([header, *rows]) + "\n")
    marks = on_videos(read_rows(Path("marks.csv"), index.videos.ids), index, Path("marks.csv"))
    return [(m.video.id, m.start, m.end, m.correct) for m in marks]


def test_marks_follow_a_renamed_file_and_a_copy():
    fingerprint = updated().fingerprints["b"]
    Path("lib/b.mp4").rename("lib/new.mp4")
    shutil.copy("lib/a.mp4", "lib/a copy.mp4")
    updated()
    rows = "b.mp4,1,9,x,no", "a copy,0,1,x,"
    assert marked(updated(), *rows) == [("new", 1, 3, False), ("a", 0, 1, True)]

    shutil.rmtree(files.cache_folder(""))
    header = "video,start,end,query,fingerprint"
    assert marked(updated(), f"a,1,2,x,{fingerprint}", header=header) == [("new", 1, 2, True)]


def test_a_mark_of_another_file_of_the_same_name_is_left_out(caplog):
    header = "video,start,end,query,fingerprint"
    assert marked(updated(), "a,0,1,x,abc123", header=header) == []
    assert "marks.csv:2: 'a' is not the file that was marked" in caplog.text


def test_marks_of_other_videos_teach_or_are_named(originals, caplog):
    shutil.copy(originals / "c.mp4", "c.mp4")
    index = updated()
    assert marked(index, "c,0,1,x,yes", "bb,0,1,x,yes") == [
        (str(Path("c.mp4").absolute()), 0, 1, 1)
    ]
    assert "marks.csv:3: the video 'bb' is not among those searched" in caplog.text
    assert marked(index) == []
    with pytest.raises(InputError, match=r"marks\.csv:2: 7 to 9 is no span of a"):
        marked(index, "a,7,9,x,yes")


def test_a_mark_is_looked_up_while_its_renamed_file_is_being_added(monkeypatch):
    fingerprint, found = updated().fingerprints["b"], []
    Path("lib/b.mp4").rename("lib/new.mp4")
    index, follow = (
        Index(Extractor("clip-b32"), listing.Listing([Path("lib")])),
        store.TranscriptStore.follow,
    )
    assert index.videos.ids == ["a"]

    def looking_up(*arguments):
        found.append(index.find("b", fingerprint, Path()))
        follow(*arguments)

    monkeypatch.setattr(store.TranscriptStore, "follow", looking_up)
    index.update()
    assert found[0] is None and found[-1].id == "new"


def test_marks_follow_a_file_whose_name_others_now_share(originals, caplog):
    fingerprint = updated().fingerprints["a"]
    for card, file in ("one", "lib/a.mp4"), ("two", originals / "c.mp4"):
        Path("lib", card).mkdir()
        shutil.copy(file, f"lib/{card}/a.mp4")
    Path("lib/a.mp4").unlink()
    rows = f"a,0,1,x,{fingerprint}", "a,1,2,x,", "a,0,2,x,abc123"
    marks = marked(updated(), *rows, header="video,start,end,query,fingerprint")
    assert marks == [("one/a", 0, 1, True), ("one/a", 1, 2, True)]
    assert "marks.csv:4: 'a' is not the file that was marked" in caplog.text
    Path("lib/one/a.mp4").rename("lib/new.mp4")
    assert marked(updated(), "a,0,1,x,yes") == [("new", 0, 1, True)]


def test_marks_in_a_search_of_named_videos():
    shutil.copy("lib/a.mp4", "lib/z.mp4")
    fingerprint = updated().fingerprints["a"]
    (named := listing.Listing([Path("lib")])).keep(["a", "z"])
    (index := Index(Extractor("clip-b32"), named)).update()
    rows = f"a,0,1,x,{fingerprint}", f"z,0,1,x,{fingerprint}", "b,0,1,x,"
    marks = marked(index, *rows, header="video,start,end,query,fingerprint")
    assert [mark[0] for mark in marks] == ["a", "z", str(Path("lib/b.mp4").absolute())]


def test_a_file_that_grew_while_it_was_encoded_is_indexed_again(originals, monkeypatch):
    def then_growing(self, path, *more, encode=Extractor._encode):
        encoded = encode(self, path, *more)
        if path.name == "a.mp4":
            shutil.copy(originals / "c.mp4", path)
        return encoded

    with monkeypatch.context() as patch:
        patch.setattr(Extractor, "_encode", then_growing)
        updated()
    updated()
    assert updated().videos.durations == {"a": 4, "b": 3}
