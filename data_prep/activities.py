"""Reads the activity classes that some datasets are split by."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tlrr_jax import spans
from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations, tables, text_files
from tlrr_jax.readers.annotations import own_rows
from tlrr_jax.records import Query


def charades_actions(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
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


def activitynet_activities(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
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


def thumos_classes(queries: Sequence[Query], paths: Sequence[Path]) -> list[set[str]]:
    """A query's class is its sentence. Every cliff dive is labelled as a dive too."""
    return [{query.sentence.removeprefix("cliff ")} for query in queries]


def read_thumos(path: Path) -> list[Query]:
    """THUMOS14's folder has `ClassName_val.txt` for each class, with lines of `VIDEO START END`."""
    if not path.is_dir():
        return annotations.read(path)
    rows = [
        tables.Row(
            f"{file}:{number}",
            dict(zip(own_rows.REQUIRED, [*line.split(), sentence], strict=False)),
        )
        for file in sorted(path.glob("*_val.txt"))
        if (sentence := " ".join(re.findall("[A-Z][a-z]*", file.stem)).lower()) != "ambiguous"
        for number, line in enumerate(text_files.read_text(file).split("\n"), 1)
        if line.strip()
    ]
    if not rows:
        raise InputError(f"{path} holds no files such as BaseballPitch_val.txt.")
    return own_rows.read(tables.Table(rows), "validation")
