import jax
import numpy as np
import pytest

from tlrr_jax.data_prep import generated
from tlrr_jax.models.tlrr.support_attention import RIDGE, SupportAttention

EVENTS = ["opens the door", "lifts the box", "lifts the door", "cleans the jar", "pushes the bag"]
BANK = [f"a person {event} slowly" for event in EVENTS for _ in range(100)]


@pytest.fixture(scope="module")
def attend():
    vectors = generated.embed(BANK)

    def call(event, allowed=True, novel=False, limit=None):
        attention = SupportAttention(generated.WIDTH, limit=limit)
        attention.fit(BANK, vectors)
        sentence = [f"a person {event} slowly"]
        query = {"key": attention.keys(sentence, generated.embed(sentence))}
        supports = {"key": attention.keys(BANK, vectors)}
        allowed = np.broadcast_to(allowed, (1, len(BANK)))
        found = jax.jit(attention.__call__)(query, supports, allowed, np.array([novel]))
        return jax.tree.map(lambda array: np.asarray(array)[0], found)

    return call


def by_event(weights):
    return weights.reshape(len(EVENTS), -1).sum(axis=1)


def test_the_weights_predict_what_a_direct_ridge_regression_does():
    random = np.random.default_rng(0)
    sentences = [f"word{n % 7} and word{n % 5}" for n in range(43)]
    vectors, values = random.standard_normal((43, 12)), random.standard_normal((40, 2))
    attention = SupportAttention(12)
    attention.fit(sentences[:40], vectors[:40])
    keys, queries = np.split(attention.keys(sentences, vectors), [40])

    # Ridge regression is least squares with a row added for each coefficient.
    width = keys.shape[1]
    inputs = np.vstack([keys, np.sqrt(RIDGE) * np.eye(width)])
    targets = np.vstack([values - values.mean(axis=0), np.zeros((width, 2))])
    expected = queries @ np.linalg.lstsq(inputs, targets)[0]

    weigh = jax.jit(lambda *arrays: attention(*arrays).weights)
    with jax.default_matmul_precision("highest"):
        weights = weigh({"key": queries}, {"key": keys}, np.ones((3, 40), bool), np.zeros(3, bool))
    np.testing.assert_allclose(np.asarray(weights) @ values, expected, atol=1e-5)


def test_a_new_combination_is_composed_from_its_parts(attend):
    opens_door, lifts_box, lifts_door, *_ = by_event(attend("opens the box").weights)
    assert min(opens_door, lifts_box) > 0.2
    assert lifts_door < -0.2


def test_a_support_that_is_not_allowed_has_no_weight(attend):
    allowed = np.arange(len(BANK)) >= 50
    found = attend("opens the door", allowed)
    assert not found.weights[~allowed].any()
    assert by_event(found.shares)[0] > 0.9
    assert found.weights.sum() == pytest.approx(0, abs=1e-5)


def test_a_novel_query_loses_its_own_event(attend):
    found = attend("opens the door", novel=True)
    assert by_event(found.weights)[0] == 0
    assert found.familiarity <= 0.5 < attend("opens the door").familiarity


def test_a_limit_keeps_the_closest(attend):
    shares = attend("cleans the jar", limit=1).shares
    assert [BANK[row] for row in np.flatnonzero(shares)] == ["a person cleans the jar slowly"]


@pytest.mark.parametrize("keys", [{"limit": 0}, {"allowed": False}])
def test_no_supports_give_zeros(attend, keys):
    assert not any(part.any() for part in attend("opens the door", **keys)[:3])
