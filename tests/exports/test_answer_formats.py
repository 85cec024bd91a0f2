import csv
import io
import json
from collections import defaultdict

import pytest

from tlrr_jax import spans
from tlrr_jax.exports import answer_formats, spreadsheets
from tlrr_jax.exports.hits import VideoFile
from tlrr_jax.inference.answers import Answer, Moment, Support


def csv_rows(*answers):
    rows = answer_formats.rows(answers, defaultdict(VideoFile), calibrated=True)
    return list(csv.DictReader(io.StringIO(spreadsheets.as_csv(answer_formats.COLUMNS, rows))))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0:00.0"), (59.96, "1:00.0"), (75.24, "1:15.2"), (3599.99, "1:00:00.0")],
)
def test_clock(seconds, text):
    assert spans.clock(seconds) == text


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "-2+3", "+1", "\t=1", '=HYPERLINK("x","y")'])
def test_text_stays_text_in_a_spreadsheet(text):
    moment = Moment(text, 1, 2, -0.5, supports=(Support(text, "v", 0, 1, 9, 1),), found=True)
    (row,) = csv_rows(Answer(text, [moment]))
    assert row["query"] == row["video"] == row["support"] == f"'{text}"
    assert (row["score"], row["confidence"]) == ("-0.5", "")


def test_every_moment_says_whether_it_is_found_and_ranks_by_score():
    by_time = [Moment("a", 0, 1, -2, found=False), Moment("a", 5, 6, 1, found=True)]
    answers = [Answer("sitting", [*by_time, Moment("b", 0, 1, 0, found=True)]), Answer("none", [])]
    cells = [(row["video"], row["found"], row["rank"]) for row in csv_rows(*answers)]
    assert cells == [("a", "False", "2"), ("a", "True", "1"), ("b", "True", "1"), ("", "False", "")]
    sitting, none = json.loads(answer_formats.as_json(answers, calibrated=True))
    assert [moment["found"] for moment in sitting["moments"]] == [False, True, True]
    assert sitting["found"] and not none["found"]


def test_an_answer_that_was_said_carries_its_line():
    answer = Answer("hello", [Moment("a", 0, 1, 1, line="- Hello!"), Moment("a", 5, 6, 0)])
    cells = [(row["evidence"], row["line"]) for row in csv_rows(answer)]
    assert cells == [("said", "'- Hello!"), ("seen", "")]
    (record,) = json.loads(answer_formats.as_json([answer], calibrated=True))
    fields = [(moment["evidence"], moment["line"]) for moment in record["moments"]]
    assert fields == [("said", "- Hello!"), ("seen", None)]
