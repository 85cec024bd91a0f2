import numpy as np
import pytest

from tlrr_jax.data_prep import generated
from tlrr_jax.inference.speech import phrases
from tlrr_jax.inference.speech.transcript import Transcript
from tlrr_jax.video.subtitles import Cue


def track(*lines, gap=0):
    return [Cue(k * (2 + gap), k * (2 + gap) + 2, line) for k, line in enumerate(lines)]


def places(phrase, *tracks):
    return Transcript.of_video(tracks, None).saying(phrases.words(phrase)).tolist()


def encode(texts):
    return np.tile(generated.embed(texts), 6) / np.sqrt(6)


@pytest.mark.parametrize(
    "phrase, line, is_there",
    [
        ("ou est le cafe", "— OÙ est… le Café ?!", True),
        ("cat", "Concatenate the cats.", False),
        ("STRASSE in Lodz", "Eine Straße in Łódź", True),
        ("well known", "It is well-known.", True),
        ("I dont know", "I don\u2019t know", True),
        ("I can", "I can't.", False),
        ("dog", "The dog's bowl", True),
        ("1000 hours", "Over 1,000 hours", True),
        ("明年的预算", "我们讨论明年的预算问题。", True),
        ("预算明年", "我们讨论明年的预算问题。", False),
        ("コーヒー", "朝はｺｰﾋｰを飲む", True),
        ("かき", "かぎをください", False),
        ("iPhone", "新しいiPhoneです", True),
        ("ขอบคุณ", "ขอบคุณมากครับ", True),
        ("كتب", "كَتَبَ الولد", True),
        ("कम", "यह काम है", False),
        ("?!", "What?!", False),
        ("one two three", "one two", False),
    ],
)
def test_a_phrase_is_whole_words_however_they_are_written(phrase, line, is_there):
    assert places(phrase, track(line)) == [[0, 0]] * is_there


def test_a_phrase_crosses_cues_but_not_pauses_tracks_or_videos():
    lines = "we will move", "♪", "to Lisbon. Move", "to Lisbon!"
    assert places("move to Lisbon", track(*lines)) == [[0, 2], [2, 3]]
    assert not places("move to Lisbon", track(*lines, gap=30))
    halves = track("we will move"), track("to Lisbon")
    assert not places("move to Lisbon", *halves)
    videos = Transcript.joined([Transcript.of_video([half], None) for half in halves])
    assert not len(videos.saying(["move", "to"])) and videos.saying(["to"]).tolist() == [[1, 1]]


def test_only_marks_around_the_whole_sentence_quote_it():
    for sentence in '"a b"', " “a b”. ", "'a b'", "«a b»", "„a b“", "「a b」":
        assert phrases.is_quoted(sentence)
    for sentence in 'the words "a b"', '"a" or "b"', "a dog's bowl", "'a' or 'b'":
        assert not phrases.is_quoted(sentence)


def test_only_english_is_searched_by_meaning():
    english = track(*["We have to talk about the plan for next year."] * 9)
    german = track(*["Was wir im nächsten Jahr vorhaben, ist noch offen."] * 9)
    transcript = Transcript.of_video([german, english, track("明年的预算")], encode)
    assert transcript.pieces.tolist() == [[cue, cue] for cue in range(9, 18)]


def test_a_passage_is_the_sum_of_pieces_that_follow_each_other():
    lines = [f"a person {deed} in the hall." for deed in ("opens a door", "lifts a box", "sits")]
    first, second = (Transcript.of_video([track(*lines, gap=gap)], encode) for gap in (0, 30))
    vectors, both = encode(lines), Transcript.joined([first, second])
    sums = np.cumsum(vectors, axis=0)
    cosines = both.closeness(vectors[1])
    assert cosines[:, 0] == pytest.approx(
        sums @ vectors[1] / np.linalg.norm(sums, axis=1), abs=0.01
    )
    assert cosines[0, 4] == pytest.approx(1, abs=0.01)
    assert not cosines[1:, 2:].any()  # Nothing goes on into the next video, or across its pauses.
    for name, array in second.arrays.items():
        np.testing.assert_array_equal(both.of(1).arrays[name], array)
