"""Detection mAP, as THUMOS14 measures it: does a search find every occurrence, and only those?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tlrr_jax import spans
from tlrr_jax.evaluation.metrics import average_precision
from tlrr_jax.readers.predictions import wording
from tlrr_jax.records import Query, Span

METRIC = "detection mAP"
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)


class Detection(NamedTuple):
    video: str
    sentence: str
    start: float
    end: float
    score: float


def mean_average_precision(
    truth: Sequence[Query], detections: Iterable[Detection], *, strict: bool = False
) -> dict[str, float]:
    """In percent, at each IoU threshold and averaged over them.

    A sentence's detections in all videos are ranked together. Each claims the true moment that it
    overlaps most, of those still unclaimed; any other is a false positive. The sentences of `truth`
    count equally.
    """
    moments: dict[str, dict[str, set[Span]]] = defaultdict(lambda: defaultdict(set))
    for query in truth:
        moments[wording(query.sentence)][query.video].update(query.spans)
    ranked = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        ranked[wording(detection.sentence)].append(detection)
    by_sentence = [_average_precisions(moments[text], ranked[text], strict) for text in moments]
    means = 100 * np.mean(by_sentence, axis=0)
    values = {f"{METRIC}@{iou}": mean for iou, mean in zip(THRESHOLDS, means, strict=True)}
    return {name: round(float(mean), 4) for name, mean in {METRIC: means.mean(), **values}.items()}


def _average_precisions(
    moments: dict[str, set[Span]], ranked: Sequence[Detection], strict: bool
) -> list[float]:
    true_spans = {video: np.array(sorted(of_video)) for video, of_video in moments.items()}
    overlaps = [
        (rank, detection.video, spans.iou(true_spans[detection.video], np.array(detection[2:4])))
        for rank, detection in enumerate(ranked)
        if detection.video in true_spans
    ]
    precisions = []
    for threshold in THRESHOLDS:
        unclaimed = {video: np.ones(len(of_video)) for video, of_video in true_spans.items()}
        hits = np.zeros(len(ranked), bool)
        for rank, video, ious in overlaps:
            available = ious * unclaimed[video]
            if spans.is_hit(available.max(), threshold, strict=strict):
                hits[rank], unclaimed[video][available.argmax()] = True, 0
        precisions.append(float(average_precision(hits, sum(map(len, moments.values())))))
    return precisions
