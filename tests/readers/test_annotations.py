import json
import subprocess
import sys

import pytest

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations, text_files

STA = "AAA 1.0 2.5##a person opens a door.\nBBB 3 9##person sits.\nAAA 4 5##person leaves.\n"
LENGTHS = 'id,script,length\nAAA,"opens, leaves",30.5\nBBB,sits,8\n'


def write(folder, name, content):
    path = folder / name
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def rows(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def row(video="a", start=1, end=2, query="x", **more):
    return {"video": video, "start": start, "end": end, "query": query, **more}


def test_charades_takes_durations_from_the_tables_beside_it(tmp_path):
    write(tmp_path, "Charades_v1_test.csv", LENGTHS)
    queries = annotations.read(write(tmp_path, "sta.txt", STA))
    assert [(q.id, q.sentence, q.spans, q.duration) for q in queries] == [
        ("sta/AAA/0", "a person opens a door", ((1.0, 2.5),), 30.5),
        ("sta/BBB/0", "person sits", ((3.0, 9.0),), 8.0),
        ("sta/AAA/1", "person leaves", ((4.0, 5.0),), 30.5),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lengths.csv", LENGTHS),
        ("other.jsonl", rows(row("AAA.mp4", duration=30.5), row("BBB", duration=8))),
    ],
)
def test_durations_come_from_another_file(tmp_path, name, content):
    path = write(tmp_path, "sta.txt", STA)
    assert [q.duration for q in annotations.read(path)] == [None] * 3
    queries = annotations.read(path, durations=write(tmp_path, name, content))
    assert [q.duration for q in queries] == [30.5, 8, 30.5]


@pytest.mark.parametrize(
    "entry",
    [
        {"timestamps": [[1, 3]], "duration": 10},
        {"timestamps": [[1, 3]], "video_duration": 10, "video_fps": -1},
        {"timestamps": [[25, 75]], "num_frames": 250, "fps": 25},
    ],
)
def test_formats_keyed_by_video_give_seconds(tmp_path, entry):
    content = {"s1.avi": {"sentences": [" He cuts it."], **entry}}
    [query] = annotations.read(write(tmp_path, "val.anything", content))
    assert (query.id, query.sentence) == ("val/s1/0", "He cuts it.")
    assert (query.spans, query.duration) == (((1, 3),), 10)


def test_qvhighlights_keeps_its_qid_and_every_window(tmp_path):
    item = {"qid": 7, "vid": "x_0.0_9.0", "query": "q", "relevant_windows": [[4, 6], [0, 2]]}
    [query] = annotations.read(write(tmp_path, "val.jsonl", rows(item)))
    assert (query.qid, query.video, query.spans) == ("7", "x_0.0_9.0", ((4, 6), (0, 2)))


def test_own_rows_of_one_video_and_sentence_are_true_for_each_other(tmp_path):
    text = rows(row(duration=9), row("a.mp4", 5, 6), row(query="y"), row("b"))
    queries = annotations.read(write(tmp_path, "own.jsonl", text))
    assert [q.spans for q in queries] == [((1, 2), (5, 6)), ((5, 6), (1, 2)), ((1, 2),), ((1, 2),)]
    assert [q.duration for q in queries] == [9, 9, 9, None]


def test_benchmarks_keep_their_own_truth(tmp_path):
    queries = annotations.read(write(tmp_path, "sta.txt", "A 1 2##x.\nA 5 6##x.\n"))
    assert [q.spans for q in queries] == [((1, 2),), ((5, 6),)]


def test_a_name_and_its_path_are_one_video_but_two_folders_are_two(tmp_path):
    names = ["a", "clips\\a.MP4", "monday/cam.mov", "tuesday/cam.mov"]
    queries = annotations.read(write(tmp_path, "own.jsonl", rows(*map(row, names))))
    assert [q.video for q in queries] == ["clips/a", "clips/a", "monday/cam", "tuesday/cam"]


def test_files_beside_train_name_their_splits(tmp_path):
    write(tmp_path, "night.jsonl", rows(row("b")))
    write(tmp_path, "train.jsonl", rows(row("a")))
    assert [(q.id, q.split) for q in annotations.read(tmp_path)] == [
        ("train/a/0", "train"),
        ("night/b/0", "night"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no annotations"),
        (rows(row()) + '{"video": \n', r"bad:3: not valid JSON"),
        (rows(row(), {"video": "a"}), r"bad:2: has no 'start', 'end', 'query'"),
        (rows(row(), row(end=float("nan"))), r"bad:2: end nan is not a time"),
        (rows(row(query=" ")), "query is empty"),
        (rows(row(duration=0)), "must be above 0"),
        (rows(row(duration=5), row(duration=9)), "the whole video's"),
        (rows(row(split="../x")), "letters and digits"),
        (rows(row(id="s/a/0"), row(id="s/a/0")), "the same id"),
        (rows(row(query="x" * (limits.SENTENCE_CHARACTERS + 1))), "longer than the limit"),
        (rows({"qid": 1, "vid": "a", "query": "x"}), "no `relevant_windows`"),
        ('{"a": {"timestamps": [[1, 2]], "sentences": []}}', "equal length"),
        ('{"a": {"sentences": []}, "a": {}}', "'a' appears twice"),
        ('{"a": ' + "[" * 100_000, "nests deeper"),
        (STA + "CCC 1##x\n", r"bad:4: expected `VIDEO"),
    ],
    ids=range(15),
)
def test_a_faulty_file_names_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        annotations.read(write(tmp_path, "bad", content))


def test_brackets_in_sentences_are_not_nesting(tmp_path):
    [(_, item)] = text_files.read_json(write(tmp_path, "a.json", {"query": '"' + "[" * 500}))
    assert len(item["query"]) == 501


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 2)
    for text in (STA, rows(*[row()] * 3), "video,start,end,query\n" + "a,1,2,x\n" * 3):
        with pytest.raises(InputError, match="limit of 2 rows"):
            annotations.read(write(tmp_path, "many", text))
    with (tmp_path / "large").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        annotations.read(tmp_path / "large")


def test_reading_annotations_imports_nothing_heavy():
    code = (
        "import sys, tlrr_jax.readers.annotations, tlrr_jax.data_prep.clipping;"
        "print({'jax', 'tensorflow_datasets', 'h5py', 'openpyxl', 'spacy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
