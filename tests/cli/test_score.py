import collections
import json

import pytest

TRUTH = [
    {"video": "a", "start": 0, "end": 10, "duration": 20, "query": "one"},
    {"video": "a", "start": 10, "end": 24, "duration": 20, "query": "two"},
    {"video": "b", "start": 0, "end": 10, "duration": 20, "query": "three"},
]
ANSWERS = [
    {"id": "truth/a/0", "spans": [[0, 5, 1]]},
    {"id": "truth/a/1", "spans": [[14, 20, 1]]},
    {"id": "truth/b/0", "spans": [[10, 20, 1], [0, 10, 0.5]]},
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def score(tlrr, tmp_path):
    def run(answers, *flags, truth=TRUTH):
        files = write(tmp_path / "truth.jsonl", truth), write(tmp_path / "answers.jsonl", answers)
        result = tlrr("score", *files, "--json", *flags)
        return json.loads(result.out) if result.code == 0 else result.err

    return run


def test_the_conventions(score):
    assert score(ANSWERS)["R1@0.5"] == pytest.approx(200 / 3, abs=1e-3)
    assert score(ANSWERS, "--strict")["R1@0.5"] == pytest.approx(100 / 3, abs=1e-3)
    assert score(ANSWERS, "--strict", "--no-clip")["R1@0.5"] == 0


def test_rows_are_matched_by_id_or_in_order(score):
    assert score(ANSWERS[::-1]) == score(ANSWERS)
    theirs = [{"pred_relevant_windows": row["spans"], "start": 0} for row in ANSWERS]
    assert score(theirs) == score(ANSWERS)


def test_rows_that_name_their_sentence_may_be_in_any_order(score):
    named = [
        {"vid": row["video"], "query": f"{row['query'].title()}.", "spans": answer["spans"]}
        for row, answer in zip(TRUTH, ANSWERS, strict=True)
    ]
    assert score([named[1], named[0], named[2]]) == score(ANSWERS)


def test_sorting_the_annotations_does_not_move_the_answers(score):
    ours = [
        answer | {"video": row["video"], "query": row["query"]}
        for row, answer in zip(TRUTH, ANSWERS, strict=True)
    ]
    swapped = [TRUTH[1], TRUTH[0], TRUTH[2]]
    assert score(ours, truth=swapped) == score(ours)
    reworded = TRUTH[2] | {"query": "thrice"}
    assert score(ours, truth=[*TRUTH[:2], reworded]) == score(ours)
    assert "but the sentence of" in score(ours, truth=[*swapped[:2], reworded])


MOMENTS = """My answers

Score;Sentence;Video;Start;End
0,5;three;clips/b.mp4;0;0:10
1;one;a;0;5,0
1;three;clips/b.mp4;10;20
0,2;two;a;14;20
0,9;two;b;1;2
"""


def test_a_table_of_moments_scores_as_its_rankings_do(score, tlrr, tmp_path):
    expected = score(ANSWERS)

    def table(text):
        (tmp_path / "found.csv").write_text(text)
        return tlrr("score", tmp_path / "truth.jsonl", tmp_path / "found.csv", "--json")

    result = table(MOMENTS)
    assert json.loads(result.out).items() >= expected.items()  # And detection mAP.
    assert "1 pairs of video and sentence have no truth" in result.err
    not_found = table(MOMENTS.replace("0,2;two;a;14;20", ";two;a;;"))
    assert json.loads(not_found.out)["R1@0.5"] == pytest.approx(100 / 3, abs=1e-3)
    assert "found.csv:7: the score 'high' is not" in table(MOMENTS.replace("0,2", "high")).err
    hours = "video,start,end,query\na,0,0:05:00,one\na,14000,20000,two\nb,0,9,three"
    assert "found.csv:2: most moments end far past" in table(hours).err
    assert "no row has a video and sentence" in table("video,start,end,query\nz,1,2,one").err


def test_a_part_is_scored_only_if_it_is_a_whole_split_or_asked_for(score):
    assert "no prediction for 1 of 3" in score(ANSWERS[:2])
    assert score(ANSWERS[:2], "--subset")["n"] == 2
    split = [row | {"split": "test" if row["video"] == "a" else "train"} for row in TRUTH]
    assert score(ANSWERS[:2], truth=split)["n"] == 2


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([], "no predictions"),
        ([*ANSWERS, ANSWERS[0]], "both answer"),
        ([{"id": "other", "spans": []}], "answers.jsonl:1: no query has the id 'other'"),
        ([{"spans": []}], "1 predictions for 3 queries"),
        ([{"video": "b", "spans": []}] * 3, "is about 'b'"),
        ([ANSWERS[0], {"id": "truth/a/1", "spans": [[1, "2"]]}], "answers.jsonl:2"),
        ([{"id": "truth/a/0", "spans": [[0, float("nan")]]}], "is not [start, end]"),
        ([{"id": "truth/a/0"}], "expected a list"),
    ],
)
def test_faulty_predictions_are_named(score, answers, message):
    assert message in score(answers)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--strict", "--no-clip"], [36.21, 17.98, 70.51, 50.27, 35.70]),
        ([], [36.99, 18.68, 71.83, 52.47, 36.02]),
    ],
)
def test_cbp_on_charades(tlrr, real_data, tmp_path, flags, expected):
    published = json.loads((real_data / "predictions/cbp_charades_test.json").read_text())[
        "results"
    ]
    truth, seen, rows = real_data / "charades/charades_sta_test.txt", collections.Counter(), []
    for line in truth.read_text().splitlines():
        video = line.split()[0]
        answers = published[f"{video}-{seen[video]}"]
        rows.append({"spans": [[*answer["timestamp"], answer["score"]] for answer in answers]})
        seen[video] += 1
    record = json.loads(
        tlrr("score", truth, write(tmp_path / "cbp.jsonl", rows), "--json", *flags).out
    )
    names = ["R1@0.5", "R1@0.7", "R5@0.5", "R5@0.7", "mIoU"]
    assert [round(record[name], 2) for name in names] == expected


def test_moment_detr_on_qvhighlights(tlrr, real_data):
    truth = real_data / "qvhighlights/highlight_val_release.jsonl"
    answers = real_data / "predictions/moment_detr_qvhighlights_val.jsonl"
    record = json.loads(tlrr("score", truth, answers, "--json").out)
    names = ["R1@0.5", "R1@0.7", "mAP", "mAP@0.5", "mAP@0.75"]
    assert [round(record[name], 2) for name in names] == [53.94, 34.84, 32.20, 54.96, 31.01]
