"""Checks a user's word that features are the ones which the paper's scores can be compared on.

No checksum of them is published, so the check can refute the word but never replace it.
"""

from typing import NamedTuple

import numpy as np

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets
from tlrr_jax.errors import InputError
from tlrr_jax.records import Corpus

_SAMPLE = 32  # Videos.
_LEAST_CONTINUITY = 0.2


class Usual(NamedTuple):
    name: str
    width: int
    rows_per_second: tuple[float, float]  # The range that their sources give or imply.


USUAL = {
    "charades": Usual("2D-TAN's VGG features", 4096, (5.5, 8.5)),
    "activitynet": Usual("ActivityNet's C3D features", 500, (2.9, 4.0)),
}


def check(data: DataConfig, corpus: Corpus) -> None:
    usual, found = USUAL[datasets.DATASETS[data.dataset].folder], corpus.features
    least, most = usual.rows_per_second
    faults = {
        f"they are in the space {found.space!r}": found.has_text_side,
        f"their width is {found.width}, not {usual.width}": found.width != usual.width,
        f"they have {found.rows_per_second:.1f} rows a second, not {least} to {most}": not (
            least <= found.rows_per_second <= most
        ),
        f"{corpus.counts['videos_skipped']} videos lack them": corpus.counts["videos_skipped"],
        "a row says nothing of the next, as in random stand-ins": not _is_continuous(corpus),
    }
    if reasons := [reason for reason, holds in faults.items() if holds]:
        raise InputError(
            f"--usual-features: {datasets.find_features(data)} does not hold {usual.name}: "
            f"{'; '.join(reasons)}. Without the flag, the table has our scores alone."
        )


def _is_continuous(corpus: Corpus) -> bool:
    """Whether neighbouring rows are alike, beyond what all rows have in common."""
    videos = sorted({query.video for queries in corpus.splits.values() for query in queries})
    sample = [corpus.rows(video) for video in videos[:: len(videos) // _SAMPLE + 1]]
    centre = np.concatenate(sample).mean(axis=0)
    together = sum(np.sum((rows[1:] - centre) * (rows[:-1] - centre)) for rows in sample)
    return bool(together > _LEAST_CONTINUITY * sum(np.sum((rows - centre) ** 2) for rows in sample))
