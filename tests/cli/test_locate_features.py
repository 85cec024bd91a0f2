"""A feature file as the library, and every occurrence in it. Generated features need no encoder."""

import csv
import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from tlrr_jax import Localizer
from tlrr_jax.encoders import generated

DOOR, BOX, ABSENT = "a person opens the door", "a person lifts the box", "a person paints the jar"
EVENTS = {
    "hall": {DOOR: [(20, 30), (36, 46), (90, 100)]},
    "=shed": {BOX: [(50, 62)]},
}
SECONDS = 120


def rows_showing(events, seed):
    rows = np.repeat(generated.embed(["someone wipes a bag"]), SECONDS, axis=0)
    for sentence, spans in events.items():
        for start, end in spans:
            rows[start:end] = generated.embed([sentence])
    return rows + np.random.default_rng(seed).normal(0, 0.03, rows.shape).astype(np.float32)


def table(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def spans_of(answer):
    return np.array([(moment["start"], moment["end"]) for moment in answer["moments"]])


@pytest.fixture(autouse=True)
def _library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("library.h5", "w") as file:
        file.attrs["feature_space"] = generated.NAME
        for seed, (name, events) in enumerate(EVENTS.items()):
            file[name] = rows_showing(events, seed)
            file[name].attrs["duration"] = SECONDS


def test_a_feature_file_is_searched_whole(tlrr):
    result = tlrr("locate", "library.h5", BOX, ABSENT)
    found, absent = (part.splitlines()[1:] for part in result.out.split("\n\n"))
    assert len(found) == 1 and found[0].startswith("  =shed  0:50.0 - 1:02.0  confidence")
    assert len(absent) == 1 and absent[0].startswith("  Not found. The closest moment is")
    assert result.err.strip() == "Searched 2 videos, 0 newly encoded, 0 skipped."
    [answer] = json.loads(tlrr("locate", "library.h5", ABSENT, "--json").out)
    assert [moment["found"] for moment in answer["moments"]] == [False] * 5


def test_a_damaged_video_is_named_and_gets_no_count(tlrr):
    with h5py.File("library.h5", "a") as file:
        file["broken"] = np.full((9, generated.WIDTH), np.nan)
    result = tlrr("locate", "library.h5", BOX, "--totals", "totals.csv")
    assert result.code == 1 and "'broken'" in result.err and "1 skipped" in result.err
    assert {row["video"] for row in table("totals.csv")} == {"'=shed", "hall"}


def test_a_folder_of_arrays_that_record_nothing(tlrr):
    Path("arrays").mkdir()
    for seed, (name, events) in enumerate(EVENTS.items()):
        np.save(f"arrays/{name}.npy", rows_showing(events, seed))
    assert "which encoder made it" in tlrr("locate", "arrays", BOX).err
    search = ["locate", "arrays", BOX, "--encoder", "generated"]
    untimed = tlrr(*search)
    assert untimed.code == 2 and "records no duration" in untimed.err and "--fps" in untimed.err
    assert "=shed  0:25.0 - 0:31.0" in tlrr(*search, "--fps", 2).out


def test_every_occurrence_and_its_totals(tlrr):
    result = tlrr("locate", "library.h5", DOOR, BOX, ABSENT, "--totals", "totals.csv")
    assert "3 events in 1 video, 0:30.0 in all." in result.out
    assert result.out.endswith(f"{ABSENT}\n  Not found.\n")
    totals = {(row["query"], row["video"]): row for row in table("totals.csv")}
    counts = {pair: row["count"] for pair, row in totals.items() if row["count"] != "0"}
    assert len(totals) == 6 and counts == {(DOOR, "hall"): "3", (BOX, "'=shed"): "1"}
    names = "total_seconds", "mean_seconds", "first_onset", "share"
    assert [float(totals[DOOR, "hall"][name]) for name in names] == [30, 10, 20, 0.25]


def test_join_and_the_least_confidence(tlrr):
    search = ["locate", "library.h5", DOOR, "--json"]
    [joined] = json.loads(tlrr(*search, "--join", 8).out)
    np.testing.assert_allclose(spans_of(joined), [(20, 46), (90, 100)], atol=1)
    [candidates] = json.loads(tlrr(*search, "--all", "--min-confidence", 0).out)
    assert {moment["found"] for moment in candidates["moments"]} == {True, False}


def test_each_row_is_asked_of_its_own_video(tlrr):
    Path("rows.csv").write_text(f"video,query\nhall.mp4,{DOOR}\nhall,{BOX}\n")
    search = ["locate", "library.h5", "--queries", "rows.csv", "--own-video"]
    tlrr(*search, "--top", 2, "--csv", "found.csv")
    verdicts = [(row["query"], row["found"]) for row in table("found.csv")]
    assert verdicts == [(DOOR, "True")] * 2 + [(BOX, "False")] * 2
    assert "Searched 1 video," in tlrr(*search, "--totals", "totals.csv").err
    assert [row["video"] + row["count"] for row in table("totals.csv")] == ["hall3", "hall0"]


def test_a_closed_pipe_loses_no_file(tlrr, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    outputs = ["--csv", "found.csv", "--totals", "totals.csv", "--html", "page.html"]
    with os.fdopen(writer, "w", buffering=1) as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        tlrr("locate", "library.h5", DOOR, "--json", *outputs)
    assert len(table("found.csv")) == 3 and len(table("totals.csv")) == 2
    assert "3 events" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--csv", "out.srt"], "Name out.csv"),
        (["--totals", "totals.xlsx"], "--totals writes CSV"),
        (["--totals", "out.csv", "--csv", "./out.csv"], "both name"),
        (["--join", -1], "0 or more seconds"),
        (["--join", "nan"], "0 or more seconds"),
        (["--all", "--top", 3], "--top does not go with them"),
        (["--clips", "clips"], "--clips needs the video file"),
        (["--duration", 5], "--features"),
        (["--encoder", "minilm"], "space 'generated'"),
    ],
)
def test_a_wrong_call_names_its_cause(tlrr, flags, cause):
    result = tlrr("locate", "library.h5", DOOR, *flags)
    assert result.code == 2 and cause in result.err


def test_python_takes_a_rate_for_features_without_durations():
    with h5py.File("bare.h5", "w") as file:
        file["hall"] = rows_showing({}, 0)
    videos = Localizer.zero_shot(generated.NAME, fps=2).index("bare.h5")
    assert videos.durations == {"hall": SECONDS / 2}
