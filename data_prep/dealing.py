"""Splits by source video, so that no recording is on both sides."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tlrr_jax.data_prep import digests, names
from tlrr_jax.data_prep.records import TEST, TRAIN, VAL, Query, source_video
from tlrr_jax.errors import InputError

_TEST_SHARE = 0.2


def shuffled(items: Iterable[str], seed: int) -> list[str]:
    """An order that follows from the seed and the names, on any platform, in any folder."""
    return sorted(
        set(items), key=lambda item: (digests.of_value([seed, names.base_name(item)]), item)
    )


def deal(queries: Sequence[Query], seed: int | None) -> list[Query]:
    """A fifth of the videos are `test`, the others `train`. Without a seed, all are `test`."""
    if seed is None:
        return [dataclasses.replace(query, split=TEST) for query in queries]
    sources = _sources(queries, seed, at_least=2)
    return _hold_out(queries, set(sources[: max(round(_TEST_SHARE * len(sources)), 1)]))


def fold(queries: Sequence[Query], index: int, folds: int, seed: int = 0) -> list[Query]:
    """Each video is `test` in one of the `folds`, and `train` in the others."""
    return _hold_out(queries, set(_sources(queries, seed, at_least=folds)[index::folds]))


def by_split(queries: Iterable[Query]) -> dict[str, tuple[Query, ...]]:
    """`train`, `val`, then the test sets by name. Queries without a split are left out."""
    groups = defaultdict(list)
    for query in queries:
        if query.split:
            groups[query.split].append(query)
    order = sorted(groups, key=lambda name: (name != TRAIN, name != VAL, name))
    return {name: tuple(groups[name]) for name in order}


def videos_in_train_and_test(queries: Sequence[Query]) -> list[str]:
    train = {source_video(query.video) for query in queries if query.split == TRAIN}
    tested = (query for query in queries if query.split not in (TRAIN, None))
    return sorted(train & {source_video(query.video) for query in tested})


def _sources(queries: Sequence[Query], seed: int, at_least: int) -> list[str]:
    sources = shuffled((source_video(query.video) for query in queries), seed)
    if len(sources) < at_least:
        raise InputError(
            f"Dealing videos into train and test needs at least {at_least} of them, and there "
            f"are {len(sources)}. Label more videos, or give every row a `split`."
        )
    return sources


def _hold_out(queries: Sequence[Query], test: set[str]) -> list[Query]:
    return [
        dataclasses.replace(query, split=TEST if source_video(query.video) in test else TRAIN)
        for query in queries
    ]
