import datetime

import openpyxl
import pytest

from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations, cells, tables, word_lists

HEADER = ["video", "start", "end", "query"]
CLEAN = 'video,start,end,query\n007,75.5,80,"Zoë öffnet, 开门"\n1e5,0,3.25,sits\n'
EXPECTED = [("007", ((75.5, 80),), "Zoë öffnet, 开门"), ("1e5", ((0, 3.25),), "sits")]
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "My moments, 2026\n\n" + CLEAN.replace("\n1e5", "\n,,,\n\n1e5"),
    "semicolons": "sep=;\nvideo;start;end;query\n007;75,5;80;Zoë öffnet, 开门\n1e5;0;3,25;sits\n",
    "tabs": "video\tstart\tend\tquery\n007\t75.5\t80\tZoë öffnet, 开门\n1e5\t0\t3.25\tsits",
    "a title in quotation marks": '"Kitchen" study; March, 2026\n' + CLEAN,
    "column names in a title": "Start; end; and more\n" + CLEAN,
    "a comma in a header": "video;start;end;query;note, if any\n007;75,5;80;Zoë öffnet, 开门;a, b\n"
    "1e5;0;3,25;sits;c, d\n",
    "a line break in a header": CLEAN.replace("video,start", '"Video\nname","Start\ntime"'),
    "clock times": CLEAN.replace("75.5,80", "1:15.5,00:01:20.000"),
    "file names": CLEAN.replace("007", "007.mp4").replace("1e5", "./1e5.MOV"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "other headers": 'Note, QUERY,End (s),Start Time,File name\nn,"Zoë öffnet, 开门",80,75.5,007\n'
    ",sits,3.25,0,1e5\n",
}


def read(path):
    return [(query.video, query.spans, query.sentence) for query in annotations.read(path)]


def workbook(path, *rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Moments")
    for row in rows:
        sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, how, encoding):
    text = SAVED[how].lstrip("\ufeff") if encoding == "utf-16" else SAVED[how]
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.csv") == EXPECTED


def test_a_workbook_reads_the_same(tmp_path):
    first = ["007", datetime.time(0, 1, 15, 500_000), 80, "Zoë öffnet, 开门"]
    path = workbook(tmp_path / "a.xlsx", ["Title"], [], HEADER, first, ["1e5", 0, "3,25", "sits"])
    assert read(path) == EXPECTED


@pytest.mark.parametrize("typed", [datetime.time(1, 15), datetime.timedelta(minutes=75)])
def test_minutes_that_a_spreadsheet_took_for_hours_stop_with_the_cell(tmp_path, typed):
    good = [["a", 1, 2, "x", 180]] * 9
    path = workbook(tmp_path / "a.xlsx", [*HEADER, "duration"], *good, ["a", 3, typed, "y", 180])
    with pytest.raises(InputError, match=r"cell C11: end is stored as 1 h 15 min.*lasts 180 s"):
        clip_to_videos(annotations.read(path))


def test_a_duration_stretched_the_same_way_does_not_hide_it(tmp_path):
    times = datetime.time(1, 15), datetime.time(1, 30), datetime.time(3, 0)
    path = workbook(tmp_path / "a.xlsx", [*HEADER, "duration"], ["a", *times[:2], "x", times[2]])
    with pytest.raises(InputError, match="cell B2"):
        annotations.read(path)


def test_whole_minutes_are_fine_in_a_long_video(tmp_path):
    (tmp_path / "a.csv").write_text("video,start,end,query,duration\na,1:15:00,1:16:00,x,7200\n")
    [query], _ = clip_to_videos(annotations.read(tmp_path / "a.csv"))
    assert query.spans == ((4500, 4560),)


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,250.5", 1250.5), ("1.250,5", 1250.5), ("12 s", 12), ("90:00", 5400), ("0:01:02,5", 62.5)],
)
def test_times(text, value):
    assert cells.seconds(text, "here", "start") == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('video,start,end,query\na,1.5,"1,234",x', r"a.csv:2: end '1,234' could be 1.234 or 1234"),
        ("video;start;end;query\na;1,5;1.234;x", "could be 1.234 or 1234"),
        ("video,start,end,query\na,1,5,2,5,x", "a.csv:2: has 6 cells"),
        ("video,start,end,query\na,1:75,2,x", "start '1:75' is not a time"),
        ('video,start,end,query\na,1,2,"x\nb,1,2,y\n', "a.csv:2: not valid CSV"),
        ("video,start,end,caption,text\na,1,2,x,y", "could each be the 'query' column"),
        ("video,start,query\na,1,x", "no header row"),
        ("video,start,end,query\na,1,2,caf\xe9", "a.csv:2: this is not Unicode"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match=message):
        annotations.read(tmp_path / "a.csv")


def test_a_lone_column_keeps_its_commas(tmp_path):
    (tmp_path / "q.csv").write_text('Query\nopens, then closes\n"sits, stands"\n')
    rows = tables.read(tmp_path / "q.csv", ["query"]).rows
    assert [row.values["query"] for row in rows] == ["opens, then closes", "sits, stands"]


def test_word_lists_as_people_save_them(tmp_path):
    (tmp_path / "a.txt").write_bytes("# verbs\r\nOpen, close\r\n\r\n open\r\n".encode("utf-8-sig"))
    assert word_lists.read(tmp_path / "a.txt", "verb") == ["open", "close"]
    path = workbook(tmp_path / "a.xlsx", ["Title"], ["Noun", "Verb"], ["cup", "open"], ["door"])
    assert word_lists.read(path, "verb") == ["open"]
    assert word_lists.read(path, "noun") == ["cup", "door"]


@pytest.mark.parametrize(
    "text",
    [
        "door\nword\n",
        "door word",
        "Word\ndoor\nword\n",
        "My list, 2026\n\nCount;Noun\n12;door\n;\n3;Word\n",
        "word,count\ndoor,12\nword,3",
        "noun,count\ndoor,12\nword,3\nTotal,15",
    ],
)
def test_a_header_is_not_one_of_the_words(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert word_lists.read(tmp_path / "a.csv", "noun") == ["door", "word"]


@pytest.mark.parametrize("text", ["door\nnoun\ntotal", "word, door\ncup, box", "word, door, cup"])
def test_no_word_is_taken_for_a_header(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert word_lists.read(tmp_path / "a.txt", "noun") == text.replace(",", "").split()


def test_older_workbooks_are_named(tmp_path):
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(508))
    with pytest.raises(InputError, match=r"a.xls is not a readable .* save it as plain .xlsx"):
        annotations.read(tmp_path / "a.xls")
