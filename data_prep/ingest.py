"""From a data config to a `Corpus`: read, match with features, check, store in TFDS."""

import dataclasses
import logging
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tlrr_jax import digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, generated, matching, splitting
from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.data_prep.store import Store, StoredVideos
from tlrr_jax.readers.features import Features
from tlrr_jax.records import TRAIN, VAL, Corpus, FeatureDescription, Query

_log = logging.getLogger(__name__)


class Selected(NamedTuple):
    queries: list[Query]  # Usable, clipped, and each in a split.
    counts: dict[str, int]  # Of what was not usable.
    copies: dict[str, str]

    @property
    def durations(self) -> dict[str, float]:
        return dict(sorted({query.video: query.seconds for query in self.queries}.items()))


def prepare(data: DataConfig, seed: int, trained: Mapping[str, float] | None = None) -> Corpus:
    """Builds the TFDS datasets unless they exist.

    Rows that have no split are dealt by `seed` or, given the durations of the videos that a run
    was `trained` on, are all test but for those.
    """
    store = Store(data.cache)
    if data.dataset == generated.NAME:
        return _generated(store, data, seed)
    with Features(datasets.find_features(data)) as features:
        space = features.space(data.feature_space)
        selected = select(data, seed, features, trained)
        durations = selected.durations
        config = digests.of_value([features.digest(durations), durations])
        size = sum(path.stat().st_size for path in features.files(durations))
        stored = store.videos(config, durations, features.rows, size)
    rate = matching.usual_rate(stored.row_counts, durations)
    description = features.describe(stored.width, space, rate)
    return _corpus(store, data.dataset, selected, stored, description)


def select(
    data: DataConfig,
    seed: int,
    features: Features | None,
    trained: Mapping[str, float] | None = None,
) -> Selected:
    queries = datasets.read(data, features.ids if features else ())
    skipped, copies = {"videos_skipped": 0, "queries_skipped": 0}, {}
    if features:
        queries, skipped = matching.with_features(queries, features, skip=data.skip_missing)
        queries = matching.with_durations(queries, features, data.rows_per_second)
    queries, faults = clip_to_videos(queries)
    if features and data.dataset == datasets.CUSTOM:  # Published splits stay as they are.
        copies = matching.copies(queries, features)
    if not queries[0].split and trained is not None:
        queries = splitting.around(queries, trained)
        if known := sum(query.split == TRAIN for query in queries):
            _log.info("%d rows are about videos that the run was trained on: not scored.", known)
    elif not queries[0].split:
        queries = splitting.keep_together(splitting.deal(queries, seed), copies)
    elif data.fold is not None and copies:
        queries = splitting.keep_together(queries, copies)
    if data.labels:
        queries = splitting.fewer_labels(queries, data.labels, seed)
    return Selected(queries, faults | skipped, copies)


def _generated(store: Store, data: DataConfig, seed: int) -> Corpus:
    selected = select(data, seed, features=None)
    videos, durations = generated.world()[1], selected.durations
    config = digests.of_value([durations, [zlib.crc32(rows.data) for rows in videos.values()]])
    stored = store.videos(config, durations, lambda video: videos[video], source_bytes=0)
    description = FeatureDescription(stored.width, generated.NAME, rows_per_second=1.0)
    corpus = _corpus(store, generated.NAME, selected, stored, description)
    return dataclasses.replace(corpus, generated=True)


def _corpus(
    store: Store, name: str, selected: Selected, stored: StoredVideos, features: FeatureDescription
) -> Corpus:
    queries, counts, copies = selected
    splits = splitting.by_split(queries)
    labels = [(q.id, q.video, q.sentence, q.spans, q.duration, q.split) for q in queries]
    fingerprint = digests.of_value([labels, stored.digests, features.space])
    store.queries(f"{name}_{digests.of_value([fingerprint, stored.name])}", splits, stored)
    counts = counts | _overlaps(queries, copies)
    return Corpus(splits, stored, features, fingerprint, counts, copies=copies)


def _overlaps(queries: Sequence[Query], copies: dict[str, str]) -> dict[str, int]:
    if shared := splitting.videos_also_tested(queries, TRAIN, copies):
        names = [video for video, first in copies.items() if first == shared[0]] or shared[:1]
        _log.warning(
            "%d videos are in both train and a scored set (such as %s), which can flatter scores.",
            len(shared),
            ", the same as ".join(names[:2]),
        )
    validated = splitting.videos_also_tested(queries, VAL, copies)
    return {"videos_in_train_and_test": len(shared), "videos_in_val_and_test": len(validated)}
