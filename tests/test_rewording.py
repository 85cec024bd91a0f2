import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax import rewording
from tlrr_jax.rewording import verbs
from tlrr_jax.rewording.captions import as_caption
from tlrr_jax.rewording.gist import gist


@pytest.mark.parametrize(
    ("rule", "sentence", "expected"),
    [
        ("subject", "person opens a door.", "someone opens a door."),
        ("subject", "Another person sits", "Someone sits"),
        ("subject", "someone waves", "a person waves"),
        ("subject", "a smiling person waves", "a smiling individual waves"),
        ("subject", "A baby in a hat sleeps", "An infant in a hat sleeps"),
        ("subject", "She peels a fig", "The woman peels a fig"),
        ("subject", "opening the baby gate", None),
        ("subject", "a dog with a man", None),
        ("articles", "a person opens the fridge", "person opens a fridge"),
        ("articles", "person eats an apple", "a person eats the apple"),
        ("articles", "Old man lifts the egg.", "An old man lifts an egg."),
        ("articles", "A few people climb the stairs in the snow", None),
        ("tense", "a person opens a door", "a person is opening a door"),
        ("tense", "a person is tidying up", "a person tidies up"),
        ("tense", "person putting shoes on", "person puts shoes on"),
        ("tense", "She took a knife", "She is taking a knife"),
        ("tense", "Two men run", "Two men are running"),
        ("tense", "they are lying down", "they lie down"),
        ("tense", "a man wearing a hat waves", "a man wearing a hat is waving"),
        ("tense", "a tray of drinks", None),
        ("tense", "a man is seen running", None),
    ],
)
def test_each_rule_changes_its_own_part(rule, sentence, expected):
    assert rewording.REWORDINGS[rule](sentence) == (expected or sentence)


@given(st.lists(st.sampled_from(["a", "The", "person", "is", "opens", "opening", ",", "門"])))
def test_no_rule_fails_on_odd_text_or_empties_it(words):
    sentence = " ".join(words)
    for rule in rewording.REWORDINGS.values():
        assert bool(rule(sentence).strip()) == bool(sentence)


def test_verbs_that_time_reversal_turns_into_others():
    assert all(map(verbs.has_opposite, ["he opened it", "person sitting", "a dog runs down"]))
    assert not any(map(verbs.has_opposite, ["he eats by the stand", "a dog runs", "long jump"]))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Person opened the door", "a person opening a door."),
        ("someone is slowly opening a door.", "a person slowly opening a door."),
        ("The individual has opened a box and drinks", "a person opening a box and drinking."),
        ("old man will eat the apple!", "an old man eating an apple."),
        ("She will have been eating", "a woman eating."),
        ("they are about to feed a cat", "a person feeding a cat."),
        ("a person photographed a cat", "a person photographing a cat."),
        ("the cashier has taken a coin", "a cashier taking a coin."),
        ("A dog runs", "a dog running."),
        ("Now, in this clip, we can see that he has put it down", "a man putting it down."),
        ("find the moment when a dog jumps in the video", "a dog jumping."),
        ("When does the person leave?", "a person leaving."),
        ("there is a girl who waves", "a girl waving."),
        ("a man has water", "a man has water."),
        ("next to a car", "next to a car"),
        ("find a key", "find a key"),
        ("the toy trains", "a toy trains"),
        ("a car parked outside", "a car parked outside"),
        ("a toy train", "a toy train"),
        ("a human pyramid", "a human pyramid."),
        ("a door is open", "a door is open"),
        ("एक आदमी दरवाज़ा खोलता है", "एक आदमी दरवाज़ा खोलता है"),
    ],
)
def test_a_caption_has_one_form_and_keeps_what_is_no_verb(sentence, expected):
    assert as_caption(sentence) == expected


@given(
    st.text()
    | st.lists(st.sampled_from(["the", "a", "person", "is", "opens", "and", "he", "will"])).map(
        " ".join
    )
)
def test_any_text_gives_a_caption(text):
    assert as_caption(text).strip() or not text.strip()


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("A Man Opens A Door", "the man opened the door.", True),
        ("holds a 'no entry' sign", "holds the 'no entry' sign", True),
        ("rat A", "Rat a", True),
        ("rat A jumps", "rat a jumps", True),
        ("rat A", "rat", False),
        ("rat A grooming", "rat grooming", False),
        ("rat a in the box", "rat in a box", False),
    ],
)
def test_the_gist_drops_articles_but_not_the_name_a(first, second, is_same):
    assert (gist(first) == gist(second)) == is_same
