import csv
import io

import pytest

from tlrr_jax import spans
from tlrr_jax.exports import answer_formats
from tlrr_jax.inference.answers import Answer, Moment, Support


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0:00.0"), (59.96, "1:00.0"), (75.24, "1:15.2"), (3599.99, "1:00:00.0")],
)
def test_clock(seconds, text):
    assert spans.clock(seconds) == text


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "-2+3", "+1", "\t=1", '=HYPERLINK("x","y")'])
def test_text_stays_text_in_a_spreadsheet(text):
    moment = Moment(text, 1, 2, -0.5, supports=(Support(text, "v", 0, 1, 9, 1),))
    (row,) = csv.DictReader(
        io.StringIO(answer_formats.as_csv([Answer(text, [moment])], calibrated=True))
    )
    assert row["query"] == row["video"] == row["support"] == f"'{text}"
    assert (row["score"], row["confidence"]) == ("-0.5", "")


def test_text_for_people():
    support = Support("someone\x1b[2J sits", "other", 0, 1, 9, 1)
    answers = [
        Answer("sitting", [Moment("a", 61, 70.5, 0.4, 0.625, 0.9, (support,))]),
        Answer("flying", [Moment("b", 0, 2, 0.1, 0.1, 0.2)]),
        Answer("diving", []),
    ]
    assert answer_formats.as_text(answers, name_videos=True).splitlines() == [
        "sitting",
        '  a  1:01.0 - 1:10.5  confidence 0.62  like "someone\\x1b[2J sits"',
        "",
        "flying",
        "  Not found. The closest moments:",
        "  b  0:00.0 - 0:02.0  confidence 0.10",
        "",
        "diving",
        "  Not found.",
    ]
