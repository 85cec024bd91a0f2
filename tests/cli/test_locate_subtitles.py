"""From video files and their subtitles to answers, with the real SigLIP 2 and MiniLM."""

import csv
import json
import shutil

import numpy as np
import pytest

from tests.video.subtitled import with_tracks, write_subtitles
from tlrr_jax import Localizer
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.video import subtitles

RED = "a plain red screen"
MOVE, WARNING = "The office will move to Lisbon.", "You will see a plain red screen.\x1b[2J"


@pytest.fixture(scope="module")
def original(write_video, tmp_path_factory):
    def picture(time):
        return np.full((48, 64, 3), (255, 0, 0) if 4 <= time < 7 else (0, 160, 0), np.uint8)

    return write_video(
        tmp_path_factory.mktemp("red") / "a.mp4", np.arange(80) / 10, picture, bf="0"
    )


@pytest.fixture
def folder(original, tmp_path):
    (folder := tmp_path / "talks").mkdir()
    shutil.copy(original, folder / "talk.mp4")
    write_subtitles(folder / "talk.en.srt", (0.5, 2, WARNING), (7.2, 8, MOVE))
    return folder


def lines(result):
    return [(moment["video"], moment["line"]) for moment in json.loads(result.out)[0]["moments"]]


def test_answers_say_whether_they_were_seen_or_said(tlrr, folder, tmp_path):
    result = tlrr("locate", folder / "talk.mp4", RED, "--html", tmp_path / "page.html")
    assert 'said "You will see a plain red screen.\\x1b[2J"' in result.out and "seen" in result.out
    assert "You will see a plain red screen." in (tmp_path / "page.html").read_text()
    assert "said" not in tlrr("locate", folder, RED, "--only", "seen").out

    result = tlrr("locate", folder, RED, '"lisbon"', "--totals", tmp_path / "totals.csv")
    rows = csv.DictReader((tmp_path / "totals.csv").read_text().splitlines())
    assert [(row["count"], row["said_count"]) for row in rows] == [("1", "1"), ("0", "1")]
    assert "Said 1 time" in result.out and "1 with subtitles" in result.err
    assert "Not taken" not in result.err

    (tmp_path / "marks.csv").write_text("video,query,start,end,correct\ntalk,Lisbon,7.2,8,no\n")
    assert "Not found" in tlrr("locate", folder, '"Lisbon"', "--marks", tmp_path / "marks.csv").out


def test_the_index_follows_subtitles_and_needs_no_drive(tlrr, folder, original, monkeypatch):
    search = ["locate", folder, '"Lisbon"', "--json"]
    assert lines(tlrr(*search)) == [("talk", MOVE)]
    write_subtitles(folder / "talk.en.srt", (1, 2, "Not Lisbon."))
    assert lines(tlrr(*search)) == [("talk", "Not Lisbon.")]
    with_tracks(folder / "film.mkv", original, folder / "talk.en.srt")
    (folder / "talk.en.srt").unlink()
    assert lines(tlrr(*search)) == [("film", "Not Lisbon.")]
    shutil.copy(original, folder / "talk copy.mp4")  # It is skipped, but not its subtitles.
    write_subtitles(folder / "talk copy.vtt", (1, 2, MOVE))
    both = [("film", "Not Lisbon."), ("talk", MOVE)]
    assert lines(tlrr(*search)) == both
    (folder / "talk.mp4").unlink()
    assert lines(tlrr(*search)) == (both := [both[0], ("talk copy", MOVE)])

    monkeypatch.delattr(subtitles, "read")
    assert lines(tlrr(*search)) == both
    folder.rename(folder.with_name("unplugged"))
    assert lines(tlrr(*search)) == both


def test_a_broken_file_is_named_each_time_and_the_picture_is_searched(tlrr, folder):
    (folder / "talk.en.srt").write_text("<html>Not found</html>")
    for _ in range(2):
        result = tlrr("locate", folder, RED)
        assert result.code == 0 and "confidence" in result.out and "seen" not in result.out
        assert result.err.count("talk.en.srt holds no cue") == 1
    assert "None of the videos has subtitles" in tlrr("locate", folder, RED, "--only", "said").err


def test_without_the_encoder_phrases_are_still_found(tlrr, folder, monkeypatch):
    def unreachable(*_):
        raise InputError("The hub cannot be reached.")

    line = "We spent far more money than we had planned."
    write_subtitles(folder / "talk.en.srt", (1, 2, line))
    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "encode", unreachable)
        result = tlrr("locate", folder, "more money", "--only", "said")
        assert line in result.out and "exact phrase alone. The hub" in result.err
    assert line in tlrr("locate", folder, "overspending", "--only", "said").out


def test_python_reads_the_same_subtitles(folder):
    localizer, ask = Localizer.zero_shot(), ["relocating to Portugal"]
    [moments] = localizer.locate_all([localizer.encode(folder / "talk.mp4")], ask, only="said")
    assert moments[0].line == MOVE and moments[0].found
    assert localizer.locate_all(localizer.index(folder), ask, only="said") == [moments]
