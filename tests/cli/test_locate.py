"""From video files to answers, with the real SigLIP 2."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tlrr_jax.video import decoding
from tlrr_jax.video.container import read_timeline

RED, BLUE = "a plain red screen", "a plain blue screen"


@pytest.fixture(scope="module")
def folder(write_video, tmp_path_factory):
    def showing(colour, start, end):
        return lambda t: np.full((48, 64, 3), colour if start <= t < end else (0, 160, 0), np.uint8)

    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "=red.mp4", np.arange(80) / 10, showing((255, 0, 0), 4, 7))
    write_video(folder / "blue.mp4", np.arange(80) / 10, showing((0, 0, 255), 1, 4))
    return folder


def test_one_video_and_then_its_copy_from_the_cache(tlrr, folder, tmp_path, monkeypatch):
    odd = ["THE BABY'S TOY", "qzx vrrk", "красный экран", " ".join(["red screen"] * 250)]
    result = tlrr("locate", folder / "=red.mp4", RED, *odd, "--json", "--top", 2)
    answers = json.loads(result.out)
    assert [answer["query"] for answer in answers] == [RED, *odd]
    assert all(0 <= m["start"] < m["end"] <= 8 for a in answers for m in a["moments"])
    for answer in answers[0], answers[-1]:
        best = answer["moments"][0]
        assert (best["start"], best["end"]) == pytest.approx((4, 7), abs=1)
    assert "first 64 tokens" in result.err

    monkeypatch.delattr(decoding, "decode")
    shutil.copy(folder / "=red.mp4", tmp_path / "copy.mp4")
    assert tlrr("locate", tmp_path / "copy.mp4", RED).out.startswith(f"{RED}\n")


def test_a_file_of_sentences_over_a_folder(tlrr, folder, tmp_path):
    videos = shutil.copytree(folder, tmp_path / "videos")
    (videos / "broken.mp4").write_text("not a video")
    (tmp_path / "sentences.txt").write_text(f"{RED}\n\n{BLUE}\n")
    search = ["locate", videos, "--queries", tmp_path / "sentences.txt", "--top", 1]
    result = tlrr(*search, "--csv", tmp_path / "out.csv", "--clips", tmp_path / "clips")
    assert result.code == 1 and "broken.mp4" in result.err
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["query"], row["video"]) for row in rows] == [(RED, "'=red"), (BLUE, "blue")]
    (tmp_path / "labels.csv").write_text("video,start,end,query\n")
    assert "would replace" in tlrr(*search, "--csv", tmp_path / "labels.csv").err
    assert tlrr(*search, "--csv", tmp_path / "out.csv").code == 1  # Its own file, again.
    lengths = [read_timeline(clip).duration for clip in sorted((tmp_path / "clips").iterdir())]
    expected = [float(row["end"]) - float(row["start"]) for row in rows[::-1]]
    assert lengths == pytest.approx(expected, abs=0.15)

    assert tlrr(*search, "--min-confidence", 1).out.count("Not found.") == 2


def test_answers_go_to_an_editor_at_once_or_by_way_of_a_sheet(tlrr, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    search = ["locate", folder, BLUE, "--top", 1]
    tlrr(*search, "--out", "a/hits.edl", "--pad", 5, "--csv", "found.csv", "--clips", "clips")
    tlrr("convert", "found.csv", "--out", "b/hits.edl", "--pad", 5)
    direct, converted = ((tmp_path / name / "hits.edl").read_text() for name in "ab")
    assert direct == converted and "00:00:00:00 00:00:08:00" in direct and "blue.mp4" in direct
    (clip,) = (tmp_path / "clips").iterdir()
    assert read_timeline(clip).duration == pytest.approx(8, abs=0.15)
    assert "Add one of them" in tlrr(*search, "--pad", 1).err


def test_every_out_is_written(tlrr, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tlrr("locate", folder, BLUE, "--out", "a.csv", "--out", "a.edl")
    assert tlrr("convert", "a.csv", "--out", "b.xml", "--out", "b.json").out == "b.xml\nb.json\n"
    assert all((tmp_path / name).exists() for name in ("a.csv", "a.edl", "b.xml", "b.json"))


def test_each_row_is_asked_of_its_own_video_and_scored(tlrr, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = f"video,start,end,query\nblue.mp4,1,4,{BLUE}\n=red,4,7,{RED}\n"
    (tmp_path / "labels.csv").write_text(rows)
    search = ["locate", folder, "--queries", "labels.csv", "--own-video", "--top", 2]
    assert tlrr(*search, "--csv", "found.csv").code == 0
    found = list(csv.DictReader((tmp_path / "found.csv").read_text().splitlines()))
    assert [row["video"] + row["rank"] for row in found] == ["blue1", "blue2", "'=red1", "'=red2"]
    assert json.loads(tlrr("score", "labels.csv", "found.csv", "--json").out)["R1@0.5"] == 100
    tlrr(*search, "--csv", "found.csv", "--min-confidence", 1)
    assert json.loads(tlrr("score", "labels.csv", "found.csv", "--json").out)["R1@0.5"] == 0

    result = tlrr("locate", folder, "--queries", "found.csv", "--csv", "found.csv")
    assert "among the inputs" in result.err
    (tmp_path / "labels.csv").write_text(rows.replace("blue.mp4", "Blue"))
    assert "labels.csv:2:" in tlrr(*search).err and "Did you mean 'blue'?" in tlrr(*search).err


def test_several_files_and_clips_cut_beside_them(tlrr, folder, tmp_path):
    result = tlrr("locate", *sorted(folder.iterdir()), BLUE, "--json")
    [answer] = json.loads(result.out)
    assert answer["moments"][0]["video"] == "blue"

    videos = shutil.copytree(folder, tmp_path / "videos")
    search = ["locate", videos, BLUE, "--top", 1, "--clips", videos / "clips"]
    assert tlrr(*search).out == tlrr(*search).out
    assert len(list((videos / "clips").iterdir())) == 1


def test_clips_are_cut_of_every_occurrence_and_not_of_what_is_absent(tlrr, folder, tmp_path):
    result = tlrr("locate", folder, RED, "--all", "--json", "--clips", tmp_path / "all")
    [answer] = json.loads(result.out)
    best, *look_alikes = sorted(answer["moments"], key=lambda moment: -moment["score"])
    assert (best["video"], best["start"], best["end"]) == ("=red", 4, 7)
    assert all(moment["video"] == "blue" for moment in look_alikes)
    assert len(list((tmp_path / "all").iterdir())) == len(answer["moments"])
    result = tlrr("locate", folder, "a horse jumps over a fence", "--clips", tmp_path / "none")
    assert "Not found" in result.out and not list(tmp_path.glob("none/*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["blue.mp4"], "Give a sentence"),
        (["blue.mp4", " "], "Sentence 1 is empty"),
        (["missing.mp4", RED], "no video or folder at missing.mp4"),
        (["blue.mp4", RED, "--top", 0], "top must be"),
        (["blue.mp4", RED, "--min-confidence", 70], "from 0 to 1"),
        (["blue.mp4", RED, "--window", 0], "window must be above 0"),
        (["blue.mp4", RED, "--csv", "blue.mp4"], "not .mp4"),
        (["blue.mp4", RED, "--csv", "found.xlsx"], "Name found.csv"),
        (["blue.mp4", RED, "--csv", "blue.mp4/found.csv"], "blue.mp4 is a file"),
        (["blue.mp4", RED, "--out", "a.mov", "--out", "a.csv"], "a.mov names no format"),
        (["blue.mp4", RED, "--out", "a.csv", "--out", "./a.csv"], "both named a.csv"),
        (["blue.mp4", RED, "--json", "found.json"], "not a sentence"),
        (["blue.mp4", RED, "--own-video"], "--queries alone"),
        (["blue.mp4", RED, "--run", "nowhere"], "no run folder at"),
        (["blue.mp4", RED, "--encoder", "minilm"], "'minilm'"),
        (["blue.mp4", RED, "--run", "."], "run"),
        (["blue", RED, "--features", "f.h5", "--clips", "out"], "--clips needs the video file"),
    ],
)
def test_a_wrong_call_names_its_cause(tlrr, folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder)
    result = tlrr("locate", *arguments)
    assert result.code == 2 and cause in result.err


def test_examples_and_marks_over_an_indexed_folder_that_is_unplugged(tlrr, folder, tmp_path):
    videos = shutil.copytree(folder, tmp_path / "videos")
    assert "Indexed 2 videos" in tlrr("index", videos).err
    videos.rename(tmp_path / "away")
    Image.new("RGB", (64, 48), (0, 0, 250)).save(tmp_path / "still.png")

    def first(*arguments):
        return json.loads(tlrr("locate", videos, *arguments, "--json").out)[0]["moments"][0]

    for like, video, span in (
        (tmp_path / "still.png", "blue", (1, 4)),
        (f"{folder / '=red.mp4'}@0:04-0:07", "=red", (4, 7)),
    ):
        best = first("--like", like)
        assert best["video"] == video and best["found"]
        assert (best["start"], best["end"]) == pytest.approx(span, abs=1)

    (tmp_path / "marks.csv").write_text(f"video;start;end;query\nblue.mp4;5,5;7;{RED}\n")
    shown = tlrr("locate", videos, RED, "--marks", tmp_path / "marks.csv").out.splitlines()
    assert shown[1].split() == ["blue", "0:05.5", "-", "0:07.0", "confirmed"]
    paged = tlrr("locate", videos, RED, "--html", tmp_path / "page.html")
    assert paged.code == 0 and "has no pictures" in paged.err
    assert RED in (tmp_path / "page.html").read_text()
    assert "after the @" in tlrr("locate", videos, "--like", f"{folder}/blue.mp4@5").err


def test_a_timeline_that_lacks_its_drive_costs_no_other_file(tlrr, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tlrr("index", videos := shutil.copytree(folder, tmp_path / "videos"))
    videos.rename(tmp_path / "away")
    outputs = ["--out", "a.edl", "--out", "a.xlsx", "--totals", "a.csv", "--html", "a.html"]
    result = tlrr("locate", videos, BLUE, *outputs)
    assert result.code == 2 and "Connect their drive" in result.err
    assert {path.name for path in tmp_path.glob("a.*")} == {"a.xlsx", "a.csv", "a.html"}
