"""A run's best and worst answers, each with the labelled moment that it leaned on most."""

import dataclasses

import numpy as np

from tlrr_jax.evaluation import metrics
from tlrr_jax.records import Query, Span
from tlrr_jax.report.runs import Folder

_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Example:
    query: Query
    answer: Span
    iou: float
    confidence: float | None
    support: Query | None


def best_and_worst(folder: Folder, split: str) -> dict[str, list[Example]]:
    """By IoU. Of equally bad answers, the most confident teach the most."""
    test = folder.tests[split]
    ious = metrics.per_query(test.queries, test.ranked)["mIoU"] / 100
    confidence = np.array([row.get("confidence", 0) for row in test.details])
    order = np.lexsort((-confidence, ious))
    train = {query.id: query for query in folder.training_queries}

    def example(index: int) -> Example:
        details = test.details[index]
        supports = [train.get(support["id"]) for support in details.get("supports", [])]
        start, end = np.nan_to_num(test.ranked[index, 0]).tolist()
        chance = details.get("confidence")
        return Example(
            test.queries[index], (start, end), ious[index], chance, next(iter(supports), None)
        )

    def of_different_videos(indices: np.ndarray) -> list[Example]:
        _, first = np.unique([test.queries[index].video for index in indices], return_index=True)
        return [example(index) for index in indices[np.sort(first)[:_SHOWN]]]

    worse, better = np.split(order, [len(order) // 2])
    return {"Best": of_different_videos(better[::-1]), "Worst": of_different_videos(worse)}
