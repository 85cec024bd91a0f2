"""Notices a model that has learned where moments usually lie, and little else."""

from collections.abc import Sequence

import numpy as np

from tlrr_jax.run.results import AnsweredQuery, CommonestAnswer

_STEPS = 200  # Of a video's length. Ends that lie within two adjacent steps count as the same.
_ALARMING_SHARE = 30.0
_FEWEST_ALIKE = 5  # In a tiny set, any two answers are a large share.


def commonest_answer(answers: Sequence[AnsweredQuery]) -> CommonestAnswer:
    """The span that is most often the best answer, as fractions of the video."""
    spans = np.array([np.divide(answer.spans[0][:2], answer.query.seconds) for answer in answers])
    cells = np.clip(spans * _STEPS, 0, _STEPS - 1).astype(int)
    counts = np.zeros((_STEPS, _STEPS), int)
    np.add.at(counts, tuple(cells.T), 1)
    # Times are rounded, so one span of a model's grid can fall on both sides of a step's edge.
    blocks = counts[:-1, :-1] + counts[1:, :-1] + counts[:-1, 1:] + counts[1:, 1:]
    offsets = cells - np.unravel_index(blocks.argmax(), blocks.shape)
    alike = spans[((offsets == 0) | (offsets == 1)).all(axis=1)]
    share = round(100 * len(alike) / len(answers), 4)
    return CommonestAnswer(
        np.median(alike, axis=0).round(3).tolist(),
        share,
        hardly_varies=share >= _ALARMING_SHARE and len(alike) >= _FEWEST_ALIKE,
    )
