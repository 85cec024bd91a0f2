from tlrr_jax.exports import totals
from tlrr_jax.inference.answers import Answer, Moment

DURATIONS = {"=a": 40.0, "b": 10.0}


def test_a_row_for_each_video_and_sentence_with_zeros():
    events = [Moment("=a", 2.5, 5.0, 1, found=True), Moment("=a", 10.0, 17.5, 2, found=True)]
    assert totals.as_csv([Answer("+jump", events), Answer("run", [])], DURATIONS).splitlines() == [
        "query,video,count,total_seconds,mean_seconds,first_onset,share,duration",
        "'+jump,'=a,2,10.0,5.0,2.5,0.25,40.0",
        "'+jump,b,0,0,,,0.0,10.0",
        "run,'=a,0,0,,,0.0,40.0",
        "run,b,0,0,,,0.0,10.0",
    ]


def test_a_video_that_was_not_asked_gets_no_zero():
    table = totals.as_csv([Answer("跳ぶ", [], "b")], DURATIONS)
    assert table.startswith("\ufeff") and table.splitlines()[1:] == ["跳ぶ,b,0,0,,,0.0,10.0"]
