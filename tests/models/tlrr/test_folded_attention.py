import jax
import numpy as np
import pytest

from tlrr_jax.models.tlrr import folded_attention, neighbours
from tlrr_jax.models.tlrr.folded_attention import Sentences
from tlrr_jax.models.tlrr.support_attention import SupportAttention

WIDTH, COUNT = 24, 600


def bank(*, verbs=False, recordings=100, **keys):
    """Sentences on 30 topics, with values that follow from them. The last rows are padding."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((30, WIDTH))[random.integers(30, size=COUNT)]
    vectors = (vectors + 0.5 * random.standard_normal(vectors.shape)).astype(np.float32)
    words, attention = [f"word{k % 7}" for k in range(COUNT)], SupportAttention(WIDTH, **keys)
    attention.fit(words, vectors)
    sources = random.integers(recordings, size=COUNT)
    sources[-5:] = -1
    codes = random.geometric(0.02, COUNT) * (random.random(COUNT) < 0.7) * verbs
    values = 3 + vectors[:, :4] + random.standard_normal((COUNT, 4), np.float32)
    return attention, Sentences(attention.keys(words, vectors), codes, sources), values


def both_ways(attention, supports, values):
    """For the seen and the novel case: what is folded, and what comparing every pair gives."""
    folded = folded_attention.retrieve(attention, supports, supports, {"values": values})
    allowed = (supports.sources[:, None] != supports.sources) & (supports.sources >= 0)
    np.testing.assert_allclose(folded.plain["values"], allowed @ values, rtol=1e-4)
    text = {"key": supports.keys, "verb": supports.verbs}
    for novel, ours in enumerate(folded[:2]):
        with jax.default_matmul_precision("highest"):
            full = jax.jit(attention.__call__)(text, text, allowed, np.full(COUNT, bool(novel)))
        expected = np.c_[np.asarray(full.weights * full.trusted) @ values, full.familiarity]
        yield np.c_[ours["values"], ours["familiarity"]], expected


@pytest.mark.parametrize(
    "keys",
    [{}, {"verbs": True}, {"wording": True}, {"limit": 3}, {"limit": 0}, {"recordings": 1}],
    ids=str,
)
def test_folding_gives_what_comparing_every_pair_does(keys):
    for folded, expected in both_ways(*bank(**keys)):
        np.testing.assert_allclose(folded, expected, atol=1e-4)


def test_in_a_large_bank_only_the_nearest_rows_are_approximate(monkeypatch):
    monkeypatch.setattr(neighbours, "SEARCHED", COUNT // 3)
    monkeypatch.setattr(neighbours, "_GROUP", 10)
    seen, novel = both_ways(*bank())
    np.testing.assert_allclose(seen[0][:, :-1], seen[1][:, :-1], atol=1e-4)
    assert np.isclose(seen[0][:, -1], seen[1][:, -1], atol=1e-4).mean() > 0.95
    assert np.isclose(*novel, atol=1e-4).all(axis=1).mean() > 0.7


def test_each_query_is_compared_with_a_bounded_number_of_rows():
    table = np.random.default_rng(0).standard_normal((3 * neighbours.SEARCHED, 4))
    groups, rows = zip(*neighbours.neighbourhoods(table[:1000], table), strict=True)
    assert sorted(np.concatenate(groups)) == list(range(1000))
    assert {len(each) for each in rows} == {neighbours.SEARCHED}
