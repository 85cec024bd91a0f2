import jax
import numpy as np

from tlrr_jax.models.tlrr import augmentation


def test_true_spans_follow_their_clips_when_rotated():
    clips = np.tile(np.arange(16.0)[:, None], (200, 1, 1))
    truth = np.tile(np.float32([[0, 4], [10, 16]]) / 16, (200, 1, 1))
    rotated, moved = map(np.asarray, augmentation.rotate(clips, truth, 0.5, jax.random.key(0)))
    inside = [
        [video[first:stop, 0].tolist() for first, stop in (16 * spans).round().astype(int)]
        for video, spans in zip(rotated, moved, strict=True)
    ]
    assert all(first == [0, 1, 2, 3] for first, _ in inside)
    assert {tuple(second) for _, second in inside} == {(0, 1, 2, 3), (10, 11, 12, 13, 14, 15)}
    assert 0.35 < np.mean(rotated[:, 0, 0] != 0) < 0.6
