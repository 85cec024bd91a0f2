import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tlrr_jax import spans
from tlrr_jax.models import proposal_map

CELLS = proposal_map.map_cells(32)


def cell(first, last):
    return np.flatnonzero((CELLS.first == first) & (CELLS.last == last))[0]


def logits_of(chances):
    logits = np.full((1, len(CELLS.first)), -50.0, np.float32)
    for (first, last), chance in chances.items():
        logits[0, cell(first, last)] = np.log(chance)
    return logits


@jax.jit(static_argnums=1)
def decode(logits, decoding="expected"):
    return proposal_map.decode(logits, CELLS, proposal_map.hit_tables(CELLS), decoding)


def test_window_sums_count_nothing_outside_the_video():
    values = jnp.array([[1.0, 2.0, 4.0, 8.0]])
    sums = proposal_map.window_sums(values, np.array([0, 1, -3, 3]), np.array([4, 3, 1, 9]))
    np.testing.assert_array_equal(sums, [[15, 6, 1, 8]])


@pytest.mark.parametrize("clips", [4, 33, 75, 128, 129, 256])
def test_few_cells_reach_every_span_of_three_clips_or_more(clips):
    grid = proposal_map.map_cells(clips).spans
    truth = np.sort(np.random.default_rng(0).random((300, 2)), axis=1)
    truth = truth[np.diff(truth)[:, 0] * clips >= 3]
    assert len(grid) < 3000
    assert spans.iou(truth[:, None], grid).max(axis=1).min() >= 0.7


def test_expected_hits_prefer_agreeing_spans_to_a_lone_peak():
    logits = logits_of({(0, 3): 0.4, (16, 25): 0.2, (17, 25): 0.2, (17, 26): 0.2})
    assert decode(logits, "peak").scores.argmax() == cell(0, 3)
    found = decode(logits)
    best, second = np.argsort(-found.scores[0])[:2]
    assert best == cell(17, 25)
    assert second == cell(0, 3)  # Another place, not a shifted copy of the first.
    np.testing.assert_allclose(found.confidence[0, [best, second]], [0.6, 0.4], rtol=1e-5)


def test_confidence_counts_an_iou_of_exactly_one_half():
    confidence = decode(logits_of({(3, 8): 1.0})).confidence[0]
    np.testing.assert_allclose(confidence[np.array([cell(3, 5), cell(3, 4)])], [1, 0], atol=1e-6)


def test_loss_accepts_any_true_span_and_ignores_repeats():
    logits = np.concatenate([logits_of({span: 1.0}) for span in [(0, 7), (16, 23), (8, 15)]])
    truth = np.tile([[0, 0.25], [0.5, 0.75], [0, 0.25]], (3, 1, 1))
    loss = jax.jit(lambda truth: proposal_map.map_loss(logits, truth, CELLS))
    first, second, neither = loss(truth)
    assert max(first, second) < neither - 10
    np.testing.assert_allclose(loss(truth), loss(truth[:, :2]))


def test_sigmoid_scores_are_decoded_alike_but_a_weak_map_stays_weak():
    logits = logits_of({(0, 3): 0.4, (16, 25): 0.2, (17, 25): 0.2, (17, 26): 0.2})
    rescore = jax.jit(
        lambda logits: proposal_map.rescore(logits, CELLS, proposal_map.hit_tables(CELLS), 1)
    )
    strong, weak = rescore(logits), rescore(logits - 3)
    assert strong.argmax() == weak.argmax() == decode(logits).scores.argmax()
    assert weak.max() < strong.max() / 10
