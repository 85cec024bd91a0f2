import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.encoders.packing import pack

sentences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), max_size=12)


@given(sentences, st.booleans())
def test_every_token_sees_exactly_its_own_sentence(tokens, causal):
    found = []
    for row in pack(dict(enumerate(tokens)), 8, causal=causal):
        for index, slots in row.slots.items():
            found.append(index)
            assert row.tokens[slots].tolist() == tokens[index]
            assert row.positions[slots].tolist() == list(range(len(slots)))
            for place, slot in enumerate(slots):
                expected = slots[: place + 1] if causal else slots
                assert np.flatnonzero(row.visible[slot]).tolist() == expected
    assert sorted(found) == list(range(len(tokens)))


def test_only_causal_sentences_share_an_opening():
    tokens = {last: [7, 7, 7, 7, last] for last in range(4)}
    assert len(list(pack(tokens, 8, causal=True))) == 1
    assert len(list(pack(tokens, 8, causal=False))) == 4
