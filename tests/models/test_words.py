import pytest

from tlrr_jax.models import words

CURLY = "the baby\u2019s toy"


def ids(sentence, vocabulary, strip=False):
    split = words.split_words(sentence, strip_punctuation=strip)
    return words.word_ids([split], vocabulary, 3)["words"][0].tolist()


@pytest.mark.parametrize(
    ("stored", "strip"),
    [("baby's", False), ("babys", True), ("baby\u2019s", False), ("baby\u2019s", True)],
)
def test_a_curly_apostrophe_is_a_straight_one(stored, strip):
    vocabulary = ("the", stored, "toy")
    assert ids(CURLY, vocabulary, strip) == ids("the baby's toy", vocabulary, strip) == [0, 1, 2]


def test_only_a_sentence_of_unknown_words_alone_is_warned_of(caplog):
    ids("the qzx", ("the",))
    assert not caplog.text
    ids("qzx vrrk", ("the",))
    assert "knows no word" in caplog.text and "qzx vrrk" in caplog.text
