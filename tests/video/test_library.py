"""Which files a command works on, what it calls them, and what it says of the rest."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.inference.library.listing import Listing
from tlrr_jax.video import cutting
from tlrr_jax.video.arguments import places_and_sentences
from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.finding import find_videos, is_video_folder
from tlrr_jax.video.library import Library


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))


def ids(*places):
    return list(find_videos(map(Path, places)))


def test_only_files_that_would_share_an_id_get_longer_ones():
    make("lib/A.MOV", "lib/A.mp4", "lib/B.mp4", "lib/B.mxf", "lib/C.gif", "lib/sub/A.dv")
    assert ids("lib") == ["A.MOV", "A.mp4", "B.mp4", "B.mxf", "C", "sub/A"]
    make("day1/C1.mp4", "day1/C2.mp4", "day2/C1.mp4")
    assert ids("day1", "day2", "day1/C2.mp4") == ["day1/C1", "C2", "day2/C1"]
    make("odd/A.mp4", "odd/A.mov", "odd/A.mp4.mkv", "odd/e\u0301.mp4", "odd/\xe9.mp4")
    assert len(ids("odd")) == len(list(Path("odd").iterdir()))


def test_what_systems_keep_is_left_out_and_named():
    folders = ["@eaDir", "#recycle", "$RECYCLE.BIN", "$Recycle.Bin/S-1", "a/#snapshot", ".Trashes"]
    make(*(f"lib/{folder}/a.mp4" for folder in folders))
    make("lib/#1/a.mp4", "lib/@home/a.mp4", "lib/.b.mp4", "lib/._c.mp4", "lib/d.r3d")
    library = Library([Path("lib")])
    assert list(library.paths) == ["#1/a", "@home/a"]
    line = library.summary("Searched", [Path("lib/#1/a.mp4")])
    assert line.startswith("Searched 2 videos, 1 newly encoded, 1 skipped: 1 hidden (lib/.b.mp4).")
    assert all(name in line for name in [*folders[:3], "#snapshot", ".Trashes", "1 .r3d"])
    assert ids("lib/#recycle") == ["a"]


def test_identical_content_is_kept_once():
    make("lib/a.mp4", "lib/b.mp4")
    shutil.copy("lib/a.mp4", "lib/a copy.mp4")
    library = Listing([Path("lib")])
    library.tidy()
    assert list(library.paths) == ["a", "b"]
    assert "1 identical to another (lib/a copy.mp4)" in library.summary("Searched", ())


def test_our_clips_are_known_wherever_they_go(write_video):
    video = write_video(Path("a.mp4"), np.arange(20) / 10)
    Path("clips").mkdir()
    cutting.cut(video, read_timeline(video), 0, 1, Path("clips/cut.mp4"))
    shutil.copy("clips/cut.mp4", "renamed.mp4")
    for place, expected in (".", ["a"]), ("clips", ["cut"]), ("renamed.mp4", ["renamed"]):
        library = Library([Path(place)])
        library.skip_own_clips()
        assert list(library.paths) == expected


def test_linked_folders_are_searched_once(tmp_path):
    make("lib/a.mp4", "lib/sub/b.mp4", "elsewhere/c.mp4")
    Path("lib/linked").symlink_to(tmp_path / "elsewhere")
    Path("lib/sub/again").symlink_to(tmp_path / "lib")
    Path("elsewhere/up").symlink_to(tmp_path)
    assert ids("lib") == ["a", "linked/c", "sub/b"]


def test_a_folder_of_videos_is_told_from_others():
    make("lib/a.mp4", "notes/a.txt")
    assert is_video_folder("lib") and not is_video_folder("lib/a.mp4")
    make("lib/z.npy")
    assert not is_video_folder("lib")
    with pytest.raises(InputError, match="notes holds no videos"):
        ids("notes")


@pytest.mark.parametrize(
    ("words", "count"),
    [
        (["lib", "my b.mp4", "a dog"], 2),
        (["lib", "dog", "a dog"], 2),
        (["lib", "dog"], 1),
        ([".", "dog", "lib"], 1),
        (["lib", "a sign says amazon.com", "U.S.A.", "long " * 100], 1),
    ],
)
def test_videos_are_told_from_sentences(words, count):
    make("lib/a.mp4", "dog/a.mp4", "my b.mp4")
    expected = list(map(Path, words[:count])), words[count:]
    assert places_and_sentences(words[0], words[1:]) == expected


@pytest.mark.parametrize("word", ["still.png", "gone.JPG", "my still.heic", "a.xyz", "gone.mov"])
def test_a_files_name_is_never_searched_for(tlrr, word):
    make("lib/a.mp4", "still.png", "my still.heic", "a.xyz")
    result = tlrr("locate", "lib", word)
    assert result.code == 2 and repr(word) in result.err and "not a sentence" in result.err


def test_clips_cut_into_the_library_hide_nothing_and_are_not_searched(tlrr, write_video):
    Path("lib").mkdir()
    for name, seconds in ("A.MOV", 2), ("A.mp4", 3):
        write_video(Path("lib", name), np.arange(10 * seconds) / 10)
    shutil.copy("lib/A.mp4", "lib/backup.mp4")

    def search(*arguments):
        result = tlrr("locate", *arguments, "a grey wall", "--json", "--per-video", "--top", 1)
        videos = sorted(moment["video"] for moment in json.loads(result.out)[0]["moments"])
        return videos, result.err.splitlines()[-1]

    videos, last = search("lib", "--clips", "lib")
    assert videos == ["A.MOV", "A.mp4"] and last.startswith("Searched 2 videos, 2 newly encoded, 1")
    videos, last = search(".")
    assert videos == ["lib/A.MOV", "lib/A.mp4"]
    assert last.startswith("Searched 2 videos, 0 newly encoded, 3 skipped: 2 cut by --clips")
