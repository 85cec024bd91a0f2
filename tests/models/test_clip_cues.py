import jax
import numpy as np
import pytest
from jaxtyping import TypeCheckError
from scipy.special import softmax

from tlrr_jax.models import clip_cues

CLIPS = np.random.default_rng(0).standard_normal((2, 9, 5)).astype(np.float32)
DIRECTIONS = CLIPS / np.linalg.norm(CLIPS, axis=-1, keepdims=True)
SIMILARITY = DIRECTIONS @ DIRECTIONS.mT


@pytest.fixture(autouse=True)
def _true_float32():
    with jax.default_matmul_precision("highest"):
        yield


def boundary_by_hand(directions, edge, reach):
    """At the edge just before clip `edge`."""
    before, after = (
        np.average(side, axis=0, weights=np.exp(-np.arange(len(side)) / reach))
        for side in (directions[:edge][::-1], directions[edge:])
    )
    return np.sum((after - before) ** 2)


def test_video_cues_equal_a_plain_loop():
    cues = jax.jit(lambda x: clip_cues.video_cues(x, clip_cues.self_similarity(x)))(CLIPS)
    clips, directions = CLIPS[1], DIRECTIONS[1]
    pair_cues = [(gap, lambda a, b: directions[a] @ directions[b]) for gap in (1, 2, 4)]
    pair_cues += [(1, lambda _, b, r=r: boundary_by_hand(directions, b, r)) for r in (1, 2, 5)]
    pair_cues += [(1, lambda a, b: np.log(np.linalg.norm(clips[a] - clips[b]) + 0.1))]
    pair_cues += [(1, lambda a, b: 1)]

    assert cues.shape == (2, 9, clip_cues.VIDEO_CUES)
    for clip, ours in enumerate(np.asarray(cues[1])):
        expected = [2 * np.log(np.linalg.norm(clips[clip]) + 0.1)]
        for gap, cue in pair_cues:
            pairs = (clip - gap, clip), (clip, clip + gap)
            expected += [cue(a, b) if a >= 0 and b < len(clips) else 0 for a, b in pairs]
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_match_cues_follow_their_definitions():
    scene, prototype = np.random.default_rng(1).standard_normal((2, 2, 5))
    cues = jax.jit(clip_cues.match_cues)(CLIPS, scene, SIMILARITY, prototype)
    direction = 6 * prototype[1] / np.linalg.norm(prototype[1])
    raw = CLIPS[1] @ direction
    standardized = (raw - raw.mean()) / raw.std()
    smoothed = 2 * softmax(SIMILARITY[1] / 0.35, axis=1) @ standardized
    expected = raw, standardized, smoothed, np.full(9, scene[1] @ direction)
    np.testing.assert_allclose(np.array(cues)[:, 1], expected, atol=1e-4)


def test_a_smoothed_peak_prefers_a_stretch_to_a_spike():
    values = np.zeros((3, 40))
    values[0, 20], values[1, 15:25], values[2] = 3, 1, 0.5
    spike, stretch, constant = clip_cues.smoothed_peak(values, 0.05)
    assert spike < stretch <= 1
    assert constant == pytest.approx(0.5)


def test_the_tests_check_annotated_shapes():
    with pytest.raises(TypeCheckError, match="similarity"):
        clip_cues.average_over_similar(np.ones((2, 9)), np.ones((2, 1, 9)))
