"""Splits by source video, so that no recording is on both sides."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.records import TEST, TRAIN, VAL, Query, source_video

_TEST_SHARE = 0.2


def shuffled(items: Iterable[str], seed: int) -> list[str]:
    """An order that follows from the seed and the names, on any platform, in any folder."""
    return sorted(
        set(items), key=lambda item: (digests.of_value([seed, names.base_name(item)]), item)
    )


def deal(queries: Sequence[Query], seed: int) -> list[Query]:
    """A fifth of the videos are `test`, the others `train`."""
    sources = _sources(queries, seed, at_least=2)
    return _hold_out(queries, set(sources[: max(round(_TEST_SHARE * len(sources)), 1)]))


def keep_together(queries: Sequence[Query], copies: Mapping[str, str]) -> list[Query]:
    """Moves a video's `copies` to its side of a deal, unless that leaves a side empty."""
    sides = {query.video: query.split for query in queries}
    moved = [
        dataclasses.replace(query, split=sides[copies[query.video]])
        if query.video in copies
        else query
        for query in queries
    ]
    return moved if len({query.split for query in moved}) > 1 else list(queries)


def around(queries: Sequence[Query], trained: Mapping[str, float]) -> list[Query]:
    """The videos that a run was not `trained` on are `test`; if there is none, all are.

    A name with more or fewer folders in front is a trained video's if it is as long too.
    """
    sources = set(map(source_video, trained))
    namesakes = defaultdict(list)
    for video, seconds in trained.items():
        namesakes[names.base_name(video)].append((video, seconds))

    def is_trained(query: Query) -> bool:
        return source_video(query.video) in sources or any(
            names.may_be_same(video, query.video) and abs(seconds - query.seconds) < 0.1
            for video, seconds in namesakes.get(names.base_name(query.video), ())
        )

    new = {source_video(query.video) for query in queries if not is_trained(query)}
    return _hold_out(queries, new or {source_video(query.video) for query in queries})


def fold(queries: Sequence[Query], index: int, folds: int, seed: int = 0) -> list[Query]:
    """Each video is `test` in one of the `folds`, and `train` in the others."""
    return _hold_out(queries, set(_sources(queries, seed, at_least=folds)[index::folds]))


def fewer_labels(queries: Sequence[Query], count: int, seed: int) -> list[Query]:
    """Keeps `count` of the `train` queries, video by video, as someone who labels would."""
    train = [query for query in queries if query.split == TRAIN]
    order = {source: k for k, source in enumerate(_sources(train, seed, at_least=0))}
    kept = {query.id for query in sorted(train, key=lambda q: order[source_video(q.video)])[:count]}
    return [query for query in queries if query.split != TRAIN or query.id in kept]


def by_split(queries: Iterable[Query]) -> dict[str, tuple[Query, ...]]:
    """`train`, `val`, then the test sets by name. Queries without a split are left out."""
    groups = defaultdict(list)
    for query in queries:
        if query.split:
            groups[query.split].append(query)
    order = sorted(groups, key=lambda name: (name != TRAIN, name != VAL, name))
    return {name: tuple(groups[name]) for name in order}


def videos_also_tested(
    queries: Sequence[Query], split: str = TRAIN, copies: Mapping[str, str] | None = None
) -> list[str]:
    """The recordings of `train` that are scored too, or those of `val` that are tested too."""
    sources = defaultdict(set)
    for query in queries:
        sources[query.split].add(source_video((copies or {}).get(query.video, query.video)))
    tested = (own for name, own in sources.items() if name not in (split, TRAIN, None))
    return sorted(set().union(*tested) & sources.get(split, set()))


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
