import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax import spans

times = st.integers(0, 40).map(lambda quarter: quarter / 4)
span = st.tuples(times, times).map(sorted)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [((0, 4), (2, 8), 0.25), ((0, 1), (2, 3), 0), ((1, 3), (0, 4), 0.5), ((2, 2), (2, 2), 0)],
)
def test_iou_by_hand(first, second, expected):
    assert spans.iou(np.array(first, float), np.array(second, float)) == expected
    assert spans.iou(np.array(first, float), jnp.array(second, float)) == expected


def test_rounding_noise_does_not_decide_a_tie():
    tie = spans.iou(np.array([0.1, 0.4]), np.array([0.1, 0.7]))
    assert tie != 0.5
    assert spans.is_hit(tie, 0.5) and not spans.is_hit(tie, 0.5, strict=True)


@given(span, st.integers(1, 20))
def test_coverage_adds_up_to_the_length(seconds, clips):
    shares = spans.coverage(np.array(seconds) / 10, clips)
    assert shares.sum() == pytest.approx((seconds[1] - seconds[0]) / 10 * clips)
    assert shares.min() >= 0 and shares.max() <= 1


@given(st.floats(-2, 3), st.floats(-2, 3), st.floats(1e-4, 1e5))
def test_any_output_becomes_a_span_inside_the_video(first, second, duration):
    [[[start, end]]] = spans.to_seconds(np.array([[[first, second]]]), np.array([duration]))
    assert 0 <= start < end <= duration


@given(
    st.lists(st.tuples(span, st.integers(0, 3)), min_size=1, max_size=12),
    st.sampled_from([0.3, 0.5]),
)
def test_nms_agrees_with_a_plain_loop(scored, threshold):
    boxes, scores = (np.array(column, float) for column in zip(*scored, strict=True))
    expected = []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        if all(spans.iou(boxes[index], boxes[kept]) <= threshold for kept in expected):
            expected.append(index)
    assert (
        spans.nms(boxes[None], scores[None], threshold, 5)[0].tolist() == (expected + [-1] * 5)[:5]
    )
