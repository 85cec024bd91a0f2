import numpy as np
import pytest

from tlrr_jax.encoders import generated
from tlrr_jax.models.tlrr import doers
from tlrr_jax.models.tlrr.settings import TlrrSettings, fit_settings
from tlrr_jax.records import FeatureDescription, Query
from tlrr_jax.rewording.captions import as_caption


def embed(encoder, phrases):
    """An encoder that knows only which phrases are people or remarks."""
    first = ", ".join([doers._PEOPLE_OR_THINGS[0], doers._REMARKS_OR_SIGHTS[0]]).split(", ")
    return np.eye(2)[[int(p in (*first, "a homeowner", "mark my words")) for p in phrases]]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("the homeowner open a door", "a person opening a door."),
        ("A tall homeowner is opening a door", "a tall person opening a door."),
        ("the homeowner in a hat is opening a door", "a person in a hat opening a door."),
        ("mark my words, a man opens a door", "a person opening a door."),
        ("opens a door", "a person opening a door."),
        ("the dog opens a door", None),
        ("the box hoists a jar as a man opens a door", None),
        ("men open a door", None),
        ("running water", None),
        ("門", None),
    ],
)
def test_only_what_introduces_a_person_gives_way(sentence, expected):
    [neutral] = doers.by_anyone([sentence], "any", embed)
    assert (as_caption(neutral) == expected) if expected else (neutral == sentence)


def test_the_sentence_as_written_still_counts():
    written, neutral = ["a cat", "a man opens a door"], ["a cat", "a person opens a door"]
    vectors = doers.blended(lambda some: {"of": generated.embed(some)}, written, neutral, 1 / 3)[
        "of"
    ]
    ends = generated.embed(written), generated.embed(neutral)
    np.testing.assert_array_equal(vectors[0], ends[0][0])
    share = np.linalg.norm(vectors[1] - ends[1][1]) / np.linalg.norm(ends[0][1] - ends[1][1])
    assert share == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize(("subject", "weight"), [("a person", 0.33), ("a woman", 1)])
def test_a_subject_counts_in_full_where_the_labels_tell_people_apart(subject, weight):
    train = [Query("0", "video", f"{subject} opens a door", ((1, 5),), 30)]
    fitted = fit_settings(TlrrSettings(), train, FeatureDescription(64, "generated", 1))
    assert fitted.subject_weight == weight
