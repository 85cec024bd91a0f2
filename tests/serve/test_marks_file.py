import concurrent.futures
import csv
import os
import pathlib

import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations
from tlrr_jax.readers.annotations.timecode import Clock
from tlrr_jax.serve.marks_file import MarksFile
from tlrr_jax.serve.messages import Marked

DOG = Marked(video="park", sentence="a dog jumps", start=1.234, end=5, correct=True)


class Videos:
    def __init__(self, **fingerprints):
        self._fingerprints = fingerprints or {"park": "f1", "yard": "f2"}
        self.ids, self.version = list(self._fingerprints), "1"

    def id_of(self, name, fingerprint):
        by_content = {value: id_ for id_, value in self._fingerprints.items()}
        return by_content.get(fingerprint, name if name in self.ids else None)

    def fingerprint(self, id_):
        return self._fingerprints[id_]

    def duration(self, id_):
        return 100.0

    def clock(self, name):
        return Clock(25.0, "01:00:00:00")


def but(mark, **changes):
    return mark.model_copy(update=changes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "marks.csv"


@pytest.fixture
def marks(path):
    return MarksFile(path, Videos())


def test_marks_are_ordinary_annotations(marks, path):
    assert marks.read() == [] and not list(path.parent.iterdir())
    odd = but(DOG, sentence='=SUM(1), "門"', video="yard")
    wrong = but(DOG, start=7, end=9, correct=False)
    for mark in DOG, odd, wrong:
        marks.change(None, mark)
    assert marks.read() == [DOG, odd, wrong]
    assert path.read_text("utf-8").splitlines()[:3] == [
        "\ufeffvideo,start,end,query,correct,fingerprint,marks_format",
        "park,1.234,5,a dog jumps,yes,f1,1",
        'yard,1.234,5,"\'=SUM(1), ""門""",yes,f2,1',
    ]
    assert [(q.video, q.sentence, q.spans) for q in annotations.read(path)] == [
        (mark.video, mark.sentence, ((1.234, 5),)) for mark in (DOG, odd)
    ]


def test_a_change_that_is_sent_twice_counts_once(marks):
    moved = but(DOG, end=6)
    for before, after in [(None, DOG)] * 2 + [(DOG, moved)] * 2:
        marks.change(before, after)
        assert marks.read() == [after]
    for _ in range(2):
        marks.change(moved, None)
        assert marks.read() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_users_sheet_keeps_its_style_columns_and_rows(marks, path, encoding):
    lines = [
        "Study 7",
        "Notes;File;Behavior;Start (s);Stop (s)",
        '"on two\r\nlines; né";park.mp4;sits;1,5;2,5',
        "",
        ";elsewhere.mp4;runs;3;4",
    ]
    path.write_bytes("\r\n".join(lines).encode(encoding))
    marks.change(None, DOG)
    assert path.read_bytes().decode(encoding) == "\r\n".join(
        [
            lines[0],
            lines[1] + ";correct;fingerprint;marks_format",
            *(line and line + ";;;" for line in lines[2:]),
            ";park;a dog jumps;1,234;5;yes;f1;1\r\n",
        ]
    )
    assert marks.read() == [but(DOG, sentence="sits", start=1.5, end=2.5), DOG]


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("start_ms,end_ms", "2000,3000"),
        ("In,Out", "01:00:02:00,01:00:03:00"),
        ("from,to", "0:02,3"),
    ],
)
def test_other_ways_to_write_times(marks, path, names, times):
    path.write_text(f"video,{names},query\npark,{times},sits\n")
    sits = but(DOG, sentence="sits", start=2, end=3)
    marks.change(None, DOG)
    marks.change(sits, but(sits, correct=False))
    assert marks.read() == [but(sits, correct=False), DOG]
    assert f"park,{times},sits,no" in path.read_text()


def test_undo_brings_back_a_row_with_its_notes(marks, path):
    path.write_text("video,start,end,query,note,note\npark,1.234,5,a dog jumps,by Ann,twice\n")
    was = marks.change(DOG, None)
    assert "Ann" not in path.read_text()
    marks.change(None, was)
    assert "park,1.234,5,a dog jumps,by Ann,twice,yes" in path.read_text()


def test_a_new_row_joins_its_videos_split(marks, path):
    path.write_text("video,start,end,query,split\npark,7,9,sits,test\n")
    marks.change(None, DOG)
    marks.change(None, but(DOG, video="yard"))
    assert [query.split for query in annotations.read(path)] == ["test", "test", "train"]


def test_marks_follow_a_renamed_file(marks, path):
    marks.change(None, DOG)
    later, renamed = MarksFile(path, Videos(garden="f1")), but(DOG, video="garden")
    assert later.read() == [renamed]
    later.change(renamed, but(renamed, correct=False))
    assert later.read() == [but(renamed, correct=False)]


def test_servers_that_share_a_file_lose_nothing(path):
    def mark_ten(video):
        own = MarksFile(path, Videos())
        for start in range(10):
            own.change(None, but(DOG, video=video, start=start, end=start + 1))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(mark_ten, ["park", "yard"]))
    assert len(list(csv.DictReader(path.read_text().splitlines()))) == 20


def test_a_write_that_breaks_off_leaves_the_file_whole(marks, path, monkeypatch):
    marks.change(None, DOG)

    def fail(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        marks.change(DOG, None)
    assert marks.read() == [DOG]


def test_a_link_and_permissions_stay(path, tmp_path):
    path.touch(0o640)
    (link := tmp_path / "link.csv").symlink_to(path)
    MarksFile(link, Videos()).change(None, DOG)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and path.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,price\ntea,3\n", "no header row"),
        ('{"video": "park", "start": 1, "end": 2, "query": "sits"}', "not CSV"),
        ("video,start,end,query\npark,soon,2,sits\n", r"marks.csv:2: start 'soon'"),
        ("video,start,end,query,marks_format\npark,1,2,sits,2\n", "format 2"),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(marks, path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        marks.change(None, DOG)
    assert path.read_text() == text


@pytest.mark.parametrize("changes", [{"sentence": " "}, {"end": 1}, {"start": 100, "end": 101}])
def test_a_mark_needs_words_and_a_span(marks, changes):
    with pytest.raises(InputError):
        marks.change(None, but(DOG, **changes))


def test_a_workbook_is_refused():
    with pytest.raises(InputError, match=r"Name marks\.csv"):
        MarksFile(pathlib.Path("marks.xlsx"), Videos())


def test_a_row_that_was_only_not_found_is_no_mark(marks, path):
    path.write_text("video,start,end,query,found\npark,1.234,5,a dog jumps,False\n")
    assert marks.read() == []
    assert marks.change(None, DOG) is None
    assert marks.read() == [DOG] and len(path.read_text().splitlines()) == 2
