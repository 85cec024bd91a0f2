"""Which split each query is in. Whole recordings move together, so that none is on two sides."""

import dataclasses
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from tlrr_jax import digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.errors import InputError
from tlrr_jax.readers import names
from tlrr_jax.records import SEEN, TEST, TRAIN, UNSEEN, VAL, Query

_log = logging.getLogger(__name__)

FOLDS = 4  # What `data.fold` counts.
_TEST_SHARE = 0.2
_MOST_VALIDATION_RECORDINGS = 1000
_UNSEEN_PER_SEEN = 4  # Test queries, where words or activities are held out.


def assign(
    queries: Sequence[Query],
    data: DataConfig,
    seed: int,
    *,
    unusable: Sequence[Query] = (),
    trained: Collection[str] | None = None,
) -> list[Query]:
    """Gives every query a split, unless the annotations or the dataset's preset have.

    Rows marked wrong come last. They `follow` the others, and move none of them.

    Args:
        unusable: rows that were left out. They still count when folds are drawn, so that a missing
            video moves no other.
        trained: the recordings that a run was trained on. If given, all others are `test`.
    """
    right, wrong = right_and_wrong(queries)
    queries, unusable = right, right_and_wrong(unusable)[0]
    unsplit = [query for query in queries if not query.split]
    if unsplit and len(unsplit) < len(queries):
        raise InputError(f"{unsplit[0].where}: has no split, though other rows have one.")
    if not unsplit:
        if data.fold is not None and data.dataset == "custom":
            raise InputError(f"`data.fold` is set, but {data.annotations} has splits of its own.")
    elif data.fold is not None:
        queries = fold([*queries, *unusable], data.fold, FOLDS)[: len(queries)]
    elif trained is not None:
        queries = _test_untrained(queries, trained)
    else:
        order = _shuffled_recordings(queries, seed, at_least=2)
        queries = _with_test(queries, order[: max(round(_TEST_SHARE * len(order)), 1)])
    kept = _fewer_labels(queries, data.labels, seed) if data.labels else list(queries)
    return kept + follow(wrong, kept, right)


def right_and_wrong(queries: Sequence[Query]) -> tuple[list[Query], list[Query]]:
    return [q for q in queries if q.correct], [q for q in queries if not q.correct]


def follow(wrong: Sequence[Query], split: Sequence[Query], right: Sequence[Query]) -> list[Query]:
    """Rows marked wrong, each in the split that its recording has among the `right` rows.

    A recording without right rows is never scored, so it is `train` unless its rows say otherwise.
    A row is left out if all its recording's right rows were, or if it would teach an unseen event.
    """
    splits = {query.recording: set[str | None]() for query in right}
    for query in split:
        splits[query.recording].add(query.split)
    sentences = {name: {q.sentence for q in group} for name, group in by_split(split).items()}
    unseen = sentences.get(UNSEEN, set()) - sentences.get(TRAIN, set())
    followed = []
    for query in wrong:
        choices = splits.get(query.recording, {query.split or TRAIN})
        scored = sorted(filter(None, choices - {TRAIN}))
        name = query.split if query.split in choices else next(iter(scored), TRAIN)
        if choices and not (name == TRAIN and query.sentence in unseen):
            followed.append(dataclasses.replace(query, split=name))
    return followed


def fold(queries: Sequence[Query], index: int, folds: int, seed: int = 0) -> list[Query]:
    """Each recording is `test` in one of the `folds`, and `train` in the others."""
    return _with_test(queries, _shuffled_recordings(queries, seed, at_least=folds)[index::folds])


def holdout_validation(train: Sequence[Query], share: float, seed: int) -> tuple[Query, ...]:
    """The queries of a `share` of the recordings, for data that has no `val` split."""
    order = _shuffled_recordings(train, seed, at_least=0)
    held_out = set(order[: validation_size(len(order), share)])
    return tuple(query for query in train if query.recording in held_out)


def validation_size(recordings: int, share: float) -> int:
    return min(math.ceil(share * recordings), recordings - 1, _MOST_VALIDATION_RECORDINGS)


def by_novelty(
    queries: Sequence[Query], kinds: Sequence[str | None], test: Collection[str] | None = None
) -> list[Query]:
    """Splits queries whose kind is SEEN or UNSEEN, and drops those of no kind.

    The `test` recordings, by default all that have an unseen query, make the two test sets. The
    seen queries of the others are `train`.
    """
    pairs = list(zip(queries, kinds, strict=True))
    if test is None:
        test = {query.recording for query, kind in pairs if kind == UNSEEN}
    return [
        dataclasses.replace(query, split=kind if query.recording in test else TRAIN)
        for query, kind in pairs
        if kind == SEEN or (kind == UNSEEN and query.recording in test)
    ]


def label_folds(labels: Sequence[Collection[str]], folds: int, seed: int) -> list[set[str]]:
    """Divides the queries' words or activities into folds of about as many queries each."""
    counts = Counter(label for of_query in labels for label in set(of_query))
    if len(counts) < folds:
        raise InputError(f"{folds} folds need as many distinct words, and there are {len(counts)}.")
    members: list[set[str]] = [set() for _ in range(folds)]
    sizes = [0] * folds
    # Frequent labels go first, so that rare ones can even out the folds.
    for label in sorted(_shuffled(counts, seed), key=lambda label: -counts[label].bit_length()):
        smallest = sizes.index(min(sizes))
        members[smallest].add(label)
        sizes[smallest] += counts[label]
    return members


def hold_out_labels(
    queries: Sequence[Query], labels: Sequence[Collection[str]], held_out: set[str], seed: int
) -> list[Query]:
    """A query with any `held_out` word or activity is unseen, and is never trained on.

    Recordings with an unseen query are tested, up to half of all recordings; the rest of them are
    trained on without those queries. Others join the test until it has enough seen queries, which
    matters where one label covers a whole video.
    """
    kinds = [SEEN if held_out.isdisjoint(of_query) else UNSEEN for of_query in labels]
    counts = Counter(zip((query.recording for query in queries), kinds, strict=True))
    order = _shuffled_recordings(queries, seed, at_least=0)
    most = max(len(order) // 2, 1)
    test = set([recording for recording in order if counts[recording, UNSEEN]][:most])
    lacking = sum(counts[name, UNSEEN] / _UNSEEN_PER_SEEN - counts[name, SEEN] for name in test)
    for recording in order:
        if lacking > 0 and len(test) < most and not counts[recording, UNSEEN]:
            test.add(recording)
            lacking -= counts[recording, SEEN]
    return by_novelty(queries, kinds, test)


def by_split(queries: Iterable[Query]) -> dict[str, tuple[Query, ...]]:
    """`train`, `val`, then the test sets by name. Queries without a split are left out."""
    groups = defaultdict(list)
    for query in queries:
        if query.split:
            groups[query.split].append(query)
    order = sorted(groups, key=lambda name: (name != TRAIN, name != VAL, name))
    return {name: tuple(groups[name]) for name in order}


def leaked_recordings(queries: Sequence[Query], split: str = TRAIN) -> list[str]:
    """The recordings of `train` that are also scored, or those of `val` that are also tested."""
    scored = {query.recording for query in queries if query.split not in (split, TRAIN, None)}
    return sorted(scored.intersection(query.recording for query in queries if query.split == split))


@dataclasses.dataclass(frozen=True)
class SplitSize:
    queries: int
    videos: int
    videos_in_train: int  # Whose recording is also in train; 0 for train itself.
    sentences_in_train: int  # Queries that train has word for word; 0 for train itself.


def sizes(queries: Sequence[Query]) -> dict[str, SplitSize]:
    def words(query: Query) -> str:
        return " ".join(re.findall(r"\w+", query.sentence.casefold()))

    splits = by_split(queries)
    train = splits.get(TRAIN, ())
    recordings, sentences = {query.recording for query in train}, set(map(words, train))
    result = {}
    for name, members in splits.items():
        tested = () if name == TRAIN else members
        result[name] = SplitSize(
            len(members),
            len({query.video for query in members}),
            len({query.video for query in tested if query.recording in recordings}),
            sum(words(query) in sentences for query in tested),
        )
    return result


def describe_sizes(queries: Sequence[Query]) -> str:
    by_name = sizes(queries)
    width = max(map(len, ["split", *by_name]))
    lines = [f"{'split':{width}}  queries  videos  videos also in train  sentences also in train"]
    for name, size in by_name.items():
        line = f"{name:{width}}  {size.queries:7}  {size.videos:6}"
        leaks = f"  {size.videos_in_train:20}  {size.sentences_in_train:23}"
        lines.append(line if name == TRAIN else line + leaks)
    return "\n".join(lines)


def _test_untrained(queries: Sequence[Query], trained: Collection[str]) -> list[Query]:
    """If the run was trained on every one of the recordings, all are tested."""
    recordings = {query.recording for query in queries}
    split = _with_test(queries, recordings.difference(trained) or recordings)
    if count := sum(query.split == TRAIN for query in split):
        _log.info("%d rows are about videos that the run was trained on: not scored.", count)
    return split


def _fewer_labels(queries: Sequence[Query], count: int, seed: int) -> list[Query]:
    """Keeps `count` of the `train` queries, video by video, as someone who labels would."""
    train = [query for query in queries if query.split == TRAIN]
    rank = {name: k for k, name in enumerate(_shuffled_recordings(train, seed, at_least=0))}
    kept = {query.id for query in sorted(train, key=lambda query: rank[query.recording])[:count]}
    return [query for query in queries if query.split != TRAIN or query.id in kept]


def _shuffled(items: Iterable[str], seed: int) -> list[str]:
    """Sorts by a hash, so the order is the same on any platform and whatever folders are named."""
    return sorted(
        set(items), key=lambda item: (digests.of_value([seed, names.base_name(item)]), item)
    )


def _shuffled_recordings(queries: Sequence[Query], seed: int, at_least: int) -> list[str]:
    recordings = _shuffled((query.recording for query in queries), seed)
    if len(recordings) < at_least:
        raise InputError(
            f"Splitting into train and test needs at least {at_least} different videos, and there "
            f"are {len(recordings)}. Label more videos, or give every row a `split`."
        )
    return recordings


def _with_test(queries: Sequence[Query], recordings: Iterable[str]) -> list[Query]:
    test = set(recordings)
    return [
        dataclasses.replace(query, split=TEST if query.recording in test else TRAIN)
        for query in queries
    ]
