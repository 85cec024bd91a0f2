"""The activity labels that Charades and ActivityNet give their videos, for each query."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tlrr_jax import spans
from tlrr_jax.errors import InputError
from tlrr_jax.readers import own_rows, tables, text_files
from tlrr_jax.records import Query


def charades(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """The action classes whose intervals fit the query's moment best."""
    actions = {}
    for path in paths:
        for row in tables.read(path, ("id", "actions")).rows:
            items = [item.split() for item in row.values.get("actions", "").split(";") if item]
            times = [own_rows.span(item[1:], row.where) for item in items]
            actions[row.values.get("id")] = [item[0] for item in items], np.reshape(times, (-1, 2))
    labels = []
    for query in queries:
        classes, intervals = actions.get(query.video, ([], np.empty((0, 2))))
        ious = spans.iou(intervals, np.array(query.spans[0]))
        best = spans.is_hit(ious, ious.max(initial=0)) & (ious > 0)
        labels.append({classes[k] for k in np.flatnonzero(best)})
    return labels


def activitynet(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """The activities of the query's video."""
    try:
        [(_, videos)] = text_files.read_json(paths[0])
        return [
            {str(item["label"]) for item in videos[query.video]["annotations"]}
            if query.video in videos
            else set()
            for query in queries
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{paths[0]} does not list each video's activities: {error}") from None
