"""From a data config to a `Corpus`: read, match with features, check, store in TFDS."""

import dataclasses
import logging
import zlib
from collections.abc import Mapping, Sequence

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, dealing, digests, generated, matching
from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.data_prep.features import Features, describe
from tlrr_jax.data_prep.records import Corpus, Query
from tlrr_jax.data_prep.store import Store, StoredVideos

_log = logging.getLogger(__name__)


def prepare(data: DataConfig, seed: int | None) -> Corpus:
    """Builds the TFDS datasets unless they exist.

    `seed` deals rows that have no split into train and test. Without one, all are test.
    """
    store = Store(data.cache)
    if data.dataset == generated.NAME:
        return _generated(store)
    with Features(datasets.find_features(data)) as features:
        space = features.space(data.feature_space)
        queries, counts = select(data, seed, features)
        durations = _durations(queries)
        config = digests.of_value([features.digest(durations), durations])
        size = sum(path.stat().st_size for path in features.files(durations))
        stored = store.videos(config, durations, features.rows, size)
    corpus = _corpus(store, data.dataset, queries, stored, space, counts)
    rate = float(features.fps or corpus.features.rows_per_second)
    return dataclasses.replace(
        corpus, features=dataclasses.replace(corpus.features, rows_per_second=rate)
    )


def select(
    data: DataConfig, seed: int | None, features: Features | None
) -> tuple[list[Query], dict[str, int]]:
    """The usable queries, clipped and each in a split, and the counts of what was not usable."""
    queries = datasets.read(data, features.ids if features else ())
    skipped = {"videos_skipped": 0, "queries_skipped": 0}
    if features:
        queries, skipped = matching.with_features(queries, features, skip=data.skip_missing)
        queries = matching.with_durations(queries, features, data.rows_per_second)
    queries, faults = clip_to_videos(queries)
    if not queries[0].split:
        queries = dealing.deal(queries, seed)
    return queries, faults | skipped


def _generated(store: Store) -> Corpus:
    queries, counts = select(DataConfig(generated.NAME), seed=0, features=None)
    videos, durations = generated.world()[1], _durations(queries)
    config = digests.of_value([durations, [zlib.crc32(rows.data) for rows in videos.values()]])
    stored = store.videos(config, durations, lambda video: videos[video], source_bytes=0)
    corpus = _corpus(store, generated.NAME, queries, stored, generated.NAME, counts)
    return dataclasses.replace(corpus, generated=True)


def _durations(queries: Sequence[Query]) -> dict[str, float]:
    return dict(sorted({query.video: query.seconds for query in queries}.items()))


def _corpus(
    store: Store,
    name: str,
    queries: Sequence[Query],
    stored: StoredVideos,
    space: str,
    counts: Mapping[str, int],
) -> Corpus:
    splits, durations = dealing.by_split(queries), _durations(queries)
    labels = [(q.id, q.video, q.sentence, q.spans, q.duration, q.split) for q in queries]
    fingerprint = digests.of_value([labels, stored.digests, space])
    store.queries(f"{name}_{digests.of_value([fingerprint, stored.name])}", splits, stored)
    if shared := dealing.videos_in_train_and_test(queries):
        _log.warning(
            "%d videos are in both train and a scored set (such as %s), which can flatter scores.",
            len(shared),
            shared[0],
        )
    return Corpus(
        splits=splits,
        rows=stored,
        features=describe(stored.width, space, stored.row_counts, list(durations.values())),
        fingerprint=fingerprint,
        counts={**counts, "videos_in_train_and_test": len(shared)},
    )
