"""A config's prepared data, and the validation set carved from it. Imports no JAX."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tlrr_jax.configs.base import Config, DataConfig
from tlrr_jax.data_prep import datasets, matching
from tlrr_jax.data_prep.ingest import prepare
from tlrr_jax.encoders import catalog
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.records import Corpus, Query, source_video
from tlrr_jax.video.finding import find_videos, is_video_folder

_MOST_VALIDATION_VIDEOS = 1000


def load_corpus(config: Config, trained: Mapping[str, float] | None = None) -> Corpus:
    """Given the videos that a run was `trained` on, other rows without a split are a test set."""
    return prepare(with_feature_file(config.data), config.seed, trained)


def with_feature_file(data: DataConfig, fps: float = catalog.DEFAULT_FPS) -> DataConfig:
    """Where `data.features` is a folder of videos, the annotated ones' cached feature file."""
    if not (data.features and is_video_folder(data.features)):
        return data
    from tlrr_jax.video.extraction import features_for

    # Faulty rows and missing videos stop it before the work.
    videos = find_videos([Path(data.features).expanduser()])
    queries, find = datasets.read(data, videos), names.Finder(videos)
    found = {video: find(video) for video in {query.video for query in queries}}
    missing = [query for query in queries if found[query.video] is None]
    if len(missing) == len(queries):
        held = ", ".join(list(videos)[:5])
        raise InputError(f"{data.features} holds none of the annotated videos. It has {held}.")
    if missing and not data.skip_missing:
        raise matching.missing_videos(missing, f"{data.features} has no video", videos)
    used = set(found.values())
    wanted = {id_: path for id_, path in videos.items() if id_ in used}
    file = features_for(wanted, data.feature_space, fps, skip_unreadable=data.skip_missing)
    return dataclasses.replace(data, features=str(file))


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
