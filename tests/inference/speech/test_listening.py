"""Made-up pictures, with subtitles that the real MiniLM reads."""

import dataclasses

import pytest

from tests.inference.footage import SENTENCE, footage
from tlrr_jax import Localizer
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Mark, Moment
from tlrr_jax.inference.speech import listening, said
from tlrr_jax.inference.speech.transcript import ENCODER, Transcript
from tlrr_jax.inference.worth_showing import worth_showing
from tlrr_jax.video.subtitles import Cue

CUES = [
    Cue(1, 4, "Good morning, everyone, and thank you for coming."),
    Cue(5, 7, "Last year we spent far more"),
    Cue(7, 9, "money than we had planned."),
    Cue(20, 23, "Whenever a person opens the door, it gets cold."),
    Cue(70, 73, "The office will move to Lisbon in March."),
    Cue(73, 76, "Lisbon is sunny, and the rents there are low."),
]


@pytest.fixture(scope="module")
def localizer():
    return Localizer.zero_shot("generated")


@pytest.fixture(scope="module")
def silent(localizer):
    return localizer.encode(footage(120, (40, 50)), 120, name="silent")


@pytest.fixture(scope="module")
def talk(silent):
    embed = Embedder()
    transcript = Transcript.of_video([CUES], lambda texts: embed(ENCODER, texts))
    return dataclasses.replace(silent, id="talk", transcript=transcript)


def found(moments):
    return [(moment.start, moment.end) for moment in moments if moment.found]


def test_other_words_find_a_thought_that_spans_cues(localizer, talk):
    best = localizer.locate(talk, "going over budget")[0]
    assert (best.start, best.end, best.found) == (5, 9, True)
    assert best.line == "Last year we spent far more money than we had planned."
    assert not found(localizer.locate(talk, "a horse jumps a fence", only="said"))


def test_quotation_marks_ask_for_the_phrase_alone(localizer, talk, silent):
    assert found(localizer.locate(talk, '"MORE money"')) == [(5, 9)]
    assert localizer.locate(talk, '"going over budget"') == []
    for videos in [silent, talk], iter([silent, talk]):
        [[moment]] = localizer.locate_all(videos, [f'"{SENTENCE}"'])
        assert (moment.video, moment.start, moment.confidence) == ("talk", 20, 1)
    assert localizer.locate(silent, f'"{SENTENCE}"')[0].line is None


def test_both_kinds_answer_unless_one_is_asked_for(localizer, talk, silent):
    both = localizer.locate(talk, SENTENCE)
    assert [moment.score for moment in both] == sorted((m.score for m in both), reverse=True)
    assert len(both) == 5 and worth_showing(both)[:2] == both[:2]
    assert sorted(found(both[:2])) == [(20, 23), pytest.approx((40, 50), abs=2)]
    seen = localizer.locate(talk, SENTENCE, only="seen")
    assert seen == [
        dataclasses.replace(m, video="talk") for m in localizer.locate(silent, SENTENCE)
    ]
    assert [moment for moment in both if not moment.line] == seen[:4]
    assert found(localizer.locate_all(iter([talk]), [SENTENCE], only="said")[0]) == [(20, 23)]
    assert localizer.locate(silent, SENTENCE, only="said") == []
    with pytest.raises(InputError, match="Did you mean 'said'"):
        localizer.locate(talk, SENTENCE, only="sad")


def test_neither_kind_buries_the_other():
    def ranking(sights, lines):
        seen = [Moment("v", 0, 1, -k, p, p, found=p > 0.5) for k, p in enumerate(sights)]
        heard = [Moment("v", 2, 3, 9, p, p, found=p > 0.5, line="dog") for p in lines]
        return ["said" if m.line else "seen" for m in listening.in_turns(seen, heard, 3)]

    assert ranking([0.95] * 9, [0.6] * 9) == ["seen", "said", "seen"]
    assert ranking([0.6] * 9, [0.99] * 9) == ["said", "seen", "said"]
    assert ranking([0.4] * 9, [0.6] * 9) == ["said"] * 3
    assert ranking([0.6] * 9, [0.4] * 9) == ["seen"] * 3


def test_each_video_gets_its_own_best(localizer, talk, silent):
    videos = [talk, silent, dataclasses.replace(talk, id="again")]
    [moments] = localizer.locate_all(videos, ["Lisbon"], 1, per_video=True)
    assert [(m.video, bool(m.line)) for m in moments] == [
        ("talk", True),
        ("silent", False),
        ("again", True),
    ]


def test_every_occurrence_of_both_kinds_in_time_order(localizer, talk):
    events = localizer.find_all(talk, SENTENCE)
    assert [bool(event.line) for event in events] == [True, False]
    assert found(localizer.find_all(talk, '"Lisbon"')) == [(70, 73), (73, 76)]
    assert found(localizer.find_all(talk, '"Lisbon"', join=1)) == [(70, 76)]
    assert not localizer.find_all(talk, "going over budget", only="said", min_confidence=0.999)


def test_marks_settle_lines_and_teach_the_picture_nothing(localizer, talk):
    wrong, right = Mark(talk, "Lisbon", 70, 73, False), Mark(talk, "Lisbon", 73, 76)
    assert found(localizer.locate(talk, '"Lisbon"', marks=[wrong])) == [(73, 76)]
    for ask in localizer.locate, localizer.find_all:
        moments = ask(talk, "Lisbon", marks=[wrong, right])
        [kept] = [moment for moment in moments if moment.start < 76 and moment.end > 70]
        assert kept.confirmed and kept.line == CUES[-1].text

    # Here the picture shows something else while the line is said, and shows it again later.
    rows = footage(120, (73, 76), (100, 110))
    twice = dataclasses.replace(talk, rows=rows.astype("f4"))
    as_line = right._replace(video=twice)
    as_sight = right._replace(video=dataclasses.replace(twice, transcript=None))
    assert found(localizer.locate(twice, "Lisbon", 1, marks=[as_line], only="seen")) == [(73, 76)]
    assert len(found(localizer.locate(twice, "Lisbon", 1, marks=[as_sight], only="seen"))) == 2


def test_more_lines_raise_the_bar_but_never_out_of_reach():
    assert said.least_cosine(1) < said.least_cosine(10**4) < said.least_cosine(10**9) < 0.7
