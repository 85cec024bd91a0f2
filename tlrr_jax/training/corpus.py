"""A config's prepared data, and the validation set carved from it. Imports no JAX."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep.prepare import prepare
from tlrr_jax.data_prep.records import Corpus, Query, source_video
from tlrr_jax.inference.video_files import is_video_folder

_MOST_VALIDATION_VIDEOS = 1000


def load_corpus(config: Config) -> Corpus:
    data = config.data
    if data.features:
        data = dataclasses.replace(data, features=feature_file(data.features, data.feature_space))
    return prepare(data, config.seed)


def feature_file(place: str, space: str | None) -> str:
    """`place` itself, or for a folder of videos, the cached file of their features."""
    if not is_video_folder(place):
        return place
    from tlrr_jax.inference.extraction import features_for

    return str(features_for(place, space))


def carve(
    train: Sequence[Query], share: float, seed: int
) -> tuple[tuple[Query, ...], tuple[Query, ...]]:
    """The queries to fit on, and those of the source videos that the seed holds out."""
    sources = sorted({source_video(query.video) for query in train})
    count = min(int(np.ceil(share * len(sources))), len(sources) - 1, _MOST_VALIDATION_VIDEOS)
    held = {
        sources[index] for index in np.random.default_rng(seed).permutation(len(sources))[:count]
    }
    return (
        tuple(query for query in train if source_video(query.video) not in held),
        tuple(query for query in train if source_video(query.video) in held),
    )
