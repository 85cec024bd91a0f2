"""A run's best and worst answers, each with the labelled moment that it leaned on most."""

import dataclasses

import numpy as np

from tlrr_jax.evaluation import metrics
from tlrr_jax.records import Query, Span
from tlrr_jax.report.runs import RunFolder

_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Example:
    query: Query
    answer: Span
    iou: float
    confidence: float | None
    support: Query | None


def best_and_worst(folder: RunFolder, split: str) -> dict[str, list[Example]]:
    """By IoU. Of equally bad answers, the most confident teach the most."""
    answers = folder.tests[split]
    ious = metrics.of_answers(answers)["mIoU"] / 100
    order = np.lexsort((-np.array([answer.confidence or 0 for answer in answers]), ious))
    train = {query.id: query for query in folder.training_queries}

    def example(index: int) -> Example:
        answer = answers[index]
        support = train.get(answer.supports[0]["id"]) if answer.supports else None
        start, end, *_ = answer.spans[0] if answer.spans else (0, 0)
        return Example(answer.query, (start, end), ious[index], answer.confidence, support)

    def of_different_videos(indices: np.ndarray) -> list[Example]:
        _, first = np.unique([answers[index].query.video for index in indices], return_index=True)
        return [example(index) for index in indices[np.sort(first)[:_SHOWN]]]

    worse, better = np.split(order, [len(order) // 2])
    return {"Best": of_different_videos(better[::-1]), "Worst": of_different_videos(worse)}
