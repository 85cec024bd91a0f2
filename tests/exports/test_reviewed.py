"""`tlrr convert` on sheets as people leave them."""

import csv
import datetime
import io
import shutil
from pathlib import Path

import openpyxl
import pytest

from tests.video.recordings import join
from tlrr_jax.exports import reviewed, writing
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.outputs import Outputs

ANSWERS = [
    Answer("=jump", [Moment("pal", 1, 2, 0.9, 0.8), Moment("007", 3, 4, 0.5, line="Jump!")]),
    Answer("a café", [Moment("pal", 5, 6, 0.2), Moment("pal", 7, 8, 0.1, found=False)]),
    Answer("a whale", []),
]


@pytest.fixture(autouse=True)
def _sheets(videos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(videos["pal"].parent, "drive")
    paths = {name: Path("drive", path.name) for name, path in videos.items()}
    for suffix in writing.TABLES:
        writing.write(ANSWERS, paths, Path(f"a{suffix}"), Outputs("locate"), calibrated=True)


def csv_rows():
    return list(csv.DictReader(io.StringIO(Path("a.csv").read_text("utf-8-sig"))))


def save(rows, delimiter=",", encoding="utf-8"):
    with Path("b.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return Path("b.csv")


def kept(path, *folders):
    sheet = reviewed.read(Path(path), folders)
    moments = [(each.sentence, m) for each in sheet.answers for m in each.moments if m.found]
    return [(text, sheet.videos[m.video].path.name, m.start, m.end) for text, m in moments]


@pytest.mark.parametrize("suffix", writing.TABLES)
def test_an_untouched_table_converts_to_itself(tlrr, suffix):
    result = tlrr("convert", f"a{suffix}", "--out", "again.csv")
    assert (result.out, result.err) == ("again.csv\n", "Wrote 4 moments to again.csv.\n")
    assert Path("again.csv").read_text() == Path("a.csv").read_text()


def test_a_sheet_saved_again_by_a_german_excel():
    first, second, third, fourth, nowhere = rows = csv_rows()
    for row in rows:
        row["Correct"], row["Notiz"] = "", "gut; wirklich"
        for name in ("start", "end", "score", "confidence", "fps", "file_seconds"):
            row[name] = row[name].removesuffix(".0").replace(".", ",")
        for name in ("found", "calibrated"):
            row[name] = {"True": "WAHR", "False": "FALSCH"}[row[name]]
    first["end"], second["video"], second["start"] = "2,6", "7", "0:02,5"
    third["Correct"], fourth["Correct"] = "nein", "ja"
    path = save([second, fourth, third, first, nowhere], ";", "utf-8-sig")
    expected = [("=jump", "007.mov", 2.5, 4), ("a café", "pal.mov", 7, 8)]
    assert kept(path) == [*expected, ("=jump", "pal.mov", 1, 2.6)]


def test_a_workbook_with_rows_deleted_marked_and_added(tlrr):
    workbook = openpyxl.load_workbook("a.xlsx")
    sheet = workbook.active
    sheet["A2"], sheet["D3"] = "no", datetime.time(0, 0, 2)
    sheet.delete_rows(4)
    sheet.append(["yes", "a fall", "pal", "10:00:08:00", 9])
    workbook.save("b.xlsx")
    assert kept("b.xlsx") == [("=jump", "007.mov", 2, 4), ("a fall", "pal.mov", 8, 9)]
    assert tlrr("convert", "b.xlsx", "--out", "b.json").code == 0
    assert "NaN" not in Path("b.json").read_text()

    sheet["E3"] = datetime.time(0, 5)  # What becomes of a typed 0:05.
    workbook.save("b.xlsx")
    assert "hours and minutes" in tlrr("convert", "b.xlsx", "--out", "b.srt").err


def test_a_row_that_was_copied_for_another_video_follows_its_name(tlrr):
    first, second, *_ = csv_rows()
    assert kept(save([first | {"video": "7"}, second | {"video": "7"}]))[0] == (
        "=jump",
        "007.mov",
        1,
        2,
    )
    result = tlrr("convert", save([first | {"video": "drop"}]), "--out", "a.edl")
    assert result.code == 2 and "not known for drop" in result.err


def test_a_name_that_became_a_date_and_one_name_in_two_folders():
    Path("day2").mkdir()
    for name in ("day2/pal.mov", "day2/2024-01-05.mov"):
        shutil.copy("drive/pal.mov", name)
    first = csv_rows()[0]
    dated = {"video": "05.01.2024", "path": "day2/2024-01-05.mov"}
    sheet = reviewed.read(save([first, first | {"path": "day2/pal.mov"}, first | dated]))
    assert [file.path.parent.name for file in sheet.videos.values()] == ["drive", "day2", "day2"]


def test_an_edit_to_a_column_that_is_not_read_is_pointed_out(tlrr):
    path = save([csv_rows()[0] | {"time": "0:01.5 - 0:02.0"}])
    assert "In 1 row, `time` or `timecode` says" in tlrr("convert", path, "--out", "a.srt").err


def test_videos_on_an_unplugged_drive_or_in_a_new_place(tlrr):
    def convert(*flags):
        result = tlrr("convert", "a.csv", "--out", "a.edl", "--pad", 1, *flags)
        return result.err, Path("a.25fps.edl").read_text().replace("AA/V", "V   ")

    _, before = convert()
    assert "10:00:00:00 10:00:03:00" in before
    Path("drive").rename("moved")
    warning, offline = convert()
    assert "pal.mov is not there" in warning and offline == before
    assert convert("--videos", "moved")[1] == before.replace("/drive/", "/moved/")


def test_a_file_that_states_too_short_a_length_keeps_its_late_moments(tlrr):
    join(Path("joined.ts"), [{"span": (0, 2)}, {"span": (2, 4)}])
    Path("m.csv").write_text("video,start,end,query\njoined.ts,1,2.6,a\njoined.ts,3,3.6,b\n")
    assert tlrr("convert", "m.csv", "--out", "m.xlsx").code == 0
    Path("joined.ts").unlink()
    assert [row[2:] for row in kept("m.xlsx")] == [(1, 2.6), (3, 3.6)]


def test_marks_or_any_table_with_a_folder_of_videos(tlrr):
    Path("m.csv").write_text(
        "clip,In,Out,What,correct\ndrop,1,2,a jump,yes\npal.mov,3,4,a jump,no\n"
    )
    command = ["convert", "m.csv", "--out", "m.edl", "--columns", "query=What"]
    assert "tlrr convert --videos" in tlrr(*command).err
    assert tlrr(*command, "--videos", "drive").out == "m.edl\n"
    assert "00:00:59;00" in Path("m.edl").read_text() and "pal" not in Path("m.edl").read_text()


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"start": "3"}, [], "b.csv:2: no moment runs from 3 s to 2 s"),
        ({"end": "75"}, [], "ends at 75 s, but its video lasts 10.0 s"),
        ({"end": ""}, [], "end is empty"),
        ({"correct": "maybe"}, [], "Write yes or no"),
        ({}, ["--pad", "-1"], "--pad must be 0 or more"),
        ({}, ["--out", "a.fcpxml"], "names no format"),
        ({}, ["--out", "b.csv", "--force"], "among the inputs"),
        ({}, ["--out", "a.xlsx"], "would replace a.xlsx"),
    ],
)
def test_refusals(tlrr, change, flags, message):
    result = tlrr("convert", save([csv_rows()[0] | change]), "--out", "out.xml", *flags)
    assert result.code == 2 and message in result.err and not Path("out.xml").exists()
