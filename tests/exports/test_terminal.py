from tlrr_jax.exports import terminal
from tlrr_jax.inference.answers import Answer, Moment, Support
from tlrr_jax.inference.request import Request

SUPPORT = Support("someone\x1b[2J sits", "other", 0, 1, 9, 1)
FOUND = Moment("a", 61, 70.5, 0.4, confidence=0.625, supports=(SUPPORT,), found=True)
MISSED = Moment("b", 0, 2, 0.1, confidence=0.1, supports=(SUPPORT,), found=False)


def lines(*answers, **request):
    asked = Request([answer.sentence for answer in answers], **request)
    return terminal.as_text(asked, answers, name_videos=True).splitlines()


def test_only_found_moments_look_like_answers():
    answers = Answer("sitting", [FOUND, MISSED]), Answer("flying", [MISSED]), Answer("diving", [])
    assert lines(*answers) == [
        "sitting",
        '  a  1:01.0 - 1:10.5  confidence 0.62  like "someone\\x1b[2J sits"',
        "",
        "flying",
        "  Not found. The closest moment is 0:00.0 - 0:02.0 in b.",
        "",
        "diving",
        "  Not found.",
    ]


def test_a_rows_own_video_gives_its_whole_ranking():
    assert lines(Answer("flying", [MISSED], "b"), own_videos=["b"]) == [
        "b: flying",
        "  Not found. The closest moments:",
        "  0:00.0 - 0:02.0  confidence 0.10  (not found)",
    ]


def test_events_keep_their_order_and_are_added_up():
    events = [Moment("a", 5 * k, 5 * k + 2, k, confidence=0.1 + k / 2, found=True) for k in (0, 1)]
    assert lines(Answer("sitting", events), every_occurrence=True)[1:] == [
        "  a  0:00.0 - 0:02.0  confidence 0.10",
        "  a  0:05.0 - 0:07.0  confidence 0.60",
        "  2 events in 1 video, 0:04.0 in all.",
    ]
    candidates = Answer("sitting", [*events, MISSED])
    assert lines(candidates, every_occurrence=True)[-1].startswith("  3 candidates in 2 videos")
