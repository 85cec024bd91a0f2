"""Which rows are trained on, tested, or not true at all."""

import json

import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations

MARKED = (
    "video,start,end,query,found,Correct\n"
    "a,1,2,x,True,\na,3,4,x,FALSCH,\na,5,6,x,True,no\na,7,8,x,False,Yes\n,,,y,False,\n"
    "b,1,2,x,,\nb,3,4,x,,\nb,1,2,x,,no\n"
)


def folder_of(folder, names):
    for k, name in enumerate(names.split()):
        (folder / f"{name}.csv").write_text(f"video,start,end,query\nv{k},1,2,x\n")
    return folder


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("toy_train_release toy_test_release", ["train", "test"]),
        ("training validation testing", ["train", "val", "test"]),
        ("train dev night", ["train", "val", "night"]),
        ("MyTrain MyValid", ["train", "val"]),
        ("x.train1 x.train2 x.test-iid x.test-ood", ["train", "train", "test_iid", "test_ood"]),
        ("dog_training cat_feeding", [None, None]),
        ("test_monday test_tuesday", [None, None]),
    ],
)
def test_file_names_give_the_splits(tmp_path, names, splits):
    queries = sorted(annotations.read(folder_of(tmp_path, names)), key=lambda query: query.video)
    assert [query.split for query in queries] == splits


@pytest.mark.parametrize("names", ["labels labels_test", "a_train a_test extra"])
def test_a_file_of_no_clear_split_stops(tmp_path, names):
    with pytest.raises(InputError, match="not clear which split"):
        annotations.read(folder_of(tmp_path, names))


@pytest.mark.parametrize("column", ["split", "Subset"])
def test_other_words_for_train_and_val(tmp_path, column):
    words = ["Training", "validation", "valid", "dev", "test"]
    rows = "".join(f"v{k},1,2,x,{word}\n" for k, word in enumerate(words))
    (tmp_path / "a.csv").write_text(f"video,start,end,query,{column}\n{rows}")
    splits = [query.split for query in annotations.read(tmp_path / "a.csv")]
    assert splits == ["train", "val", "val", "val", "test"]


def test_side_files_do_not_stop_a_folder_but_faulty_annotations_do(tmp_path, caplog):
    for name, text in {
        "sta_train.txt": "a 2 8##x.\n",
        "sta_test.txt": "b 2 8##x.\n",
        "videos.json": json.dumps({"a": {"duration": 30, "actions": [[1, 2, 3]]}}),
        "classes.txt": "c000 Holding some clothes\n",
        "sizes.csv": "id,width,height\na,640,480\n",
        "ids.json": '["a", "b"]',
        "a.srt": "1\n00:00:02,000 --> 00:00:08,000\nHello.\n",
    }.items():
        (tmp_path / name).write_text(text)
    queries = annotations.read(tmp_path)
    assert [(q.video, q.split, q.duration) for q in queries] == [
        ("a", "train", 30),
        ("b", "test", None),
    ]
    assert "a.srt, classes.txt, ids.json, sizes.csv, videos.json" in caplog.text
    for name, text in {
        "more.csv": "Film,Von,Bis,Was\nc,1,2,x\n",
        "more.jsonl": '{"film": "c", "von": 1, "bis": 2, "was": "x"}',
    }.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match=f"{name}.*Columns found"):
            annotations.read(tmp_path)
        (tmp_path / name).unlink()


def test_rows_marked_wrong_are_never_true_and_move_no_id(tmp_path):
    (tmp_path / "m.csv").write_text(MARKED)
    assert {query.id: query.spans for query in annotations.read(tmp_path / "m.csv")} == {
        "m/a/0": ((1, 2), (7, 8)),
        "m/a/3": ((7, 8), (1, 2)),
        "m/b/1": ((3, 4),),
    }


@pytest.mark.parametrize(
    ("mark", "message"), [("maybe", "m.csv:2: correct is"), ("0", "every row")]
)
def test_unclear_marks_stop(tmp_path, mark, message):
    (tmp_path / "m.csv").write_text(f"video,start,end,query,correct\na,1,2,x,{mark}\n")
    with pytest.raises(InputError, match=message):
        annotations.read(tmp_path / "m.csv")


def test_commands_honour_marks_and_mapped_columns(tlrr, tmp_path):
    marks, answers = tmp_path / "m.csv", tmp_path / "answers.jsonl"
    marks.write_text(MARKED.replace("Correct", "ok"))
    rows = [{"id": id_, "spans": [[5, 6]]} for id_ in ("m/a/0", "m/a/2", "m/a/3", "m/b/1")]
    answers.write_text("\n".join(map(json.dumps, rows)))
    scores = json.loads(tlrr("score", marks, answers, "--json", "--columns=correct=ok").out)
    assert (scores["n"], scores["R1@0.5"]) == (3, 0)
    tlrr("split", marks, "--folds=2", "--columns=correct=ok", "--out", tmp_path / "folds")
    assert len(annotations.read(tmp_path / "folds/fold0.jsonl")) == 3
    rows = annotations.read(tmp_path / "folds/fold0.jsonl", keep_wrong=True)
    assert not all(query.correct for query in rows)
    assert len({(query.video, query.split) for query in rows}) == 2


def test_a_later_right_mark_overrules_a_wrong_one(tmp_path):
    path = tmp_path / "marks.csv"
    path.write_text("video,start,end,query,correct\na,1,2,x,no\na,1,2,x,yes\n")
    assert [(q.spans, q.correct) for q in annotations.read(path)] == [(((1, 2),), True)]
