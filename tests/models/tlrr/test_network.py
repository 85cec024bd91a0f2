import jax
import numpy as np
import pytest

from tlrr_jax.models.tlrr.network import _pool
from tlrr_jax.spans import valid_cells


@pytest.mark.parametrize("clips", [4, 21])
def test_pooling_equals_a_plain_loop(clips):
    cells = valid_cells(clips)
    scores = np.random.default_rng(0).standard_normal((2, clips, 6))
    with jax.default_matmul_precision("highest"):
        logits = jax.jit(lambda scores: _pool(scores, cells))(scores)

    start, end, total, mean, root, around = scores[1].T
    expected = []
    for first, last in zip(cells.first, cells.last, strict=True):
        inside, length = slice(first, last + 1), last + 1 - first
        margin = max(length // 2, 2)
        beside = [*around[:first][-margin:], *around[last + 1 :][:margin]]
        expected.append(
            start[first]
            + end[last]
            + total[inside].sum() * 8 / clips
            + mean[inside].mean()
            + root[inside].sum() / (2 * length**0.5)
            + sum(beside) / (2 * margin)
        )
    np.testing.assert_allclose(logits[1], expected, atol=1e-4)
