"""What is in a split, and what leaks from its training set into its tests."""

import dataclasses
import re
from collections.abc import Sequence

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets, splitting
from tlrr_jax.records import TRAIN, Query, source_video


@dataclasses.dataclass(frozen=True)
class Counts:
    queries: int
    videos: int
    videos_in_train: int  # Whose recording is also in train; 0 for train itself.
    sentences_in_train: int  # Queries that train has word for word; 0 for train itself.


# The supplement's (queries, videos) by split. It gives no queries for the larger lists.
PAPER: dict[str, dict[str, tuple[int | None, int]]] = {
    "charades_unseen": {"train": (5525, 3366), "seen": (867, 486), "unseen": (1665, 1271)},
    "anet_unseen": {"train": (5669, 3939), "seen": (710, 513), "unseen": (2553, 1993)},
    "anet_400_500": {"train": (None, 10600), "seen": (None, 141), "unseen": (None, 235)},
}


def of_dataset(data: DataConfig) -> dict[str, Counts]:
    """From the annotations alone, before faulty rows are dropped, as the paper counts."""
    return of_queries(datasets.read(data))


def of_queries(queries: Sequence[Query]) -> dict[str, Counts]:
    splits = splitting.by_split(queries)
    recordings = {source_video(query.video) for query in splits.get(TRAIN, ())}
    sentences = {_words(query.sentence) for query in splits.get(TRAIN, ())}
    counts = {}
    for name, own in splits.items():
        videos = {query.video for query in own}
        leaks = (
            sum(source_video(video) in recordings for video in videos),
            sum(_words(query.sentence) in sentences for query in own),
        )
        counts[name] = Counts(len(own), len(videos), *((0, 0) if name == TRAIN else leaks))
    return counts


def table(queries: Sequence[Query]) -> str:
    counts = of_queries(queries)
    width = max(map(len, ["split", *counts]))
    lines = [f"{'split':{width}}  queries  videos  videos also in train  sentences also in train"]
    for name, own in counts.items():
        line = f"{name:{width}}  {own.queries:7}  {own.videos:6}"
        leaks = f"  {own.videos_in_train:20}  {own.sentences_in_train:23}"
        lines.append(line if name == TRAIN else line + leaks)
    return "\n".join(lines)


def _words(sentence: str) -> str:
    return " ".join(re.findall(r"\w+", sentence.casefold()))
