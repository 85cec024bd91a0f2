import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.inference import windows


def scenes(*lengths):
    random = np.random.default_rng(0)
    looks = random.standard_normal((len(lengths), 32)).repeat(lengths, axis=0)
    return (looks + 0.3 * random.standard_normal(looks.shape)).astype(np.float32)


@given(st.integers(1, 400), st.floats(0.1, 5000), st.floats(0.01, 100) | st.just(math.inf))
def test_every_short_event_lies_whole_in_a_window(count, duration, trained):
    planned = windows.plan(scenes(count), duration, trained)
    starts, ends = planned.rows.T
    assert starts.min() == 0 and ends.max() == count and (starts < ends).all()
    assert planned.seconds.max() == duration
    assert len(planned) <= 1 + count / 2
    event = min(trained / duration, 1) * count // 2 - 1
    assert all(((starts <= k) & (min(k + event, count) <= ends)).any() for k in range(count))


def test_a_short_video_is_seen_whole_and_trusted():
    planned = windows.plan(scenes(30, 30), 60, 30)
    assert planned.rows.tolist() == [[0, 60]]
    assert (planned.trust(np.array([[[0, 0.5], [0.2, 1]]])) == 1).all()


def test_scenes_become_windows_and_a_flash_does_not():
    rows = scenes(23, 37, 100)
    rows[110] *= -1
    planned = windows.plan(rows, 160, 30)
    assert planned.rows[planned.durations.round() != 30].tolist() == [[0, 23], [23, 60]]
    for (start, end), across in zip(planned.rows, planned.across_cut, strict=True):
        assert across == (start < 23 < end or start < 60 < end)


def test_spans_that_a_window_may_have_cut_count_for_less():
    planned = windows.plan(np.zeros((90, 4), np.float32), 90, 30)
    trust = planned.trust(np.tile([[0, 0.3], [0.3, 0.6], [0.6, 1]], (len(planned), 1, 1)))
    assert (trust[[0, 2, -1]] == 1).tolist() == [[1, 1, 0], [0, 1, 0], [0, 1, 1]]
