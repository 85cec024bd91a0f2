"""Prediction files: ours, Moment-DETR's, and tables with a row a moment."""

import dataclasses
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tlrr_jax.errors import InputError
from tlrr_jax.limits import RANKS
from tlrr_jax.readers import cells, columns, names, tables, text_files
from tlrr_jax.readers.annotations import own_rows

_NAMES = ("video", "query")
_COLUMNS = columns.Columns(own_rows.REQUIRED, ("score",))


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    where: str
    id: str | None
    video: str | None
    sentence: str | None
    spans: list[list[float]]  # Best first, each starting with its start and end.
    from_moments: bool = False  # Gathered from a table of moments, so not matched by position.


def read(path: Path) -> list[Prediction]:
    """JSON with a ranking a query, or any table with a row a moment."""
    content = tables.load(path)
    if isinstance(content, str) and text_files.is_json(content):
        predictions = _from_json(text_files.parse_json(content, path))
    else:
        predictions = (
            _from_moments(tables.parse(content, path, _COLUMNS)) if content.strip() else []
        )
    if not predictions:
        raise InputError(f"{path} holds no predictions.")
    return predictions


def wording(sentence: str) -> str:
    """What stays of a sentence when another program lowers its case or cuts its full stop."""
    return " ".join(unicodedata.normalize("NFKC", sentence).casefold().split()).rstrip(" .")


def _from_json(items: Sequence[tuple[str, dict[str, Any]]]) -> list[Prediction]:
    keys = list(items[0][1]) if items else []
    if {"spans", "pred_relevant_windows"}.isdisjoint(keys) and columns.named(
        keys, ("start", "end")
    ):
        return _from_moments(tables.from_objects(items, _COLUMNS))
    return [_from_ranking(where, row) for where, row in items]


def _from_moments(table: tables.Table) -> list[Prediction]:
    """Rows rank by their score, or else in their order. One with no times says "not found"."""
    marks = own_rows.decimal_marks(table)
    places = {row.where: float(place) for place, row in enumerate(table.rows)}
    named = []
    for row in table.rows:
        if row.values.keys() & {"video", "start", "end"}:  # Else `locate` found it nowhere.
            video, sentence = (cells.text(row.values.get(n), row.where, n) for n in _NAMES)
            named.append((row, video, sentence))
    # Unless one video is spelt in two ways, extensions stay: the truth may hold A.MOV and A.mp4.
    spellings = {video for _, video, _ in named}
    name_of = names.video_names(spellings)
    if len(set(name_of.values())) == len(spellings):
        name_of = {video: video for video in spellings}
    groups = defaultdict(list)
    for row, video, sentence in named:
        groups[name_of[video], wording(sentence)].append(row)
    predictions = []
    for (video, sentence), group in groups.items():
        moments = [row for row in group if row.values.keys() & {"start", "end"}]
        if any("score" in row.values for row in moments):
            scores = [cells.score(row.values.get("score"), row.where) for row in moments]
        else:
            scores = [-places[row.where] for row in moments]
        spans = [[*own_rows.span_of(row, marks), s] for row, s in zip(moments, scores, strict=True)]
        spans.sort(key=lambda span: -span[2])
        predictions.append(Prediction(group[0].where, None, video, sentence, spans, True))
    return predictions


def _from_ranking(where: str, row: dict[str, Any]) -> Prediction:
    spans = row.get("spans", row.get("pred_relevant_windows"))
    if not isinstance(spans, list):
        raise InputError(f"{where}: expected a list under `spans` or `pred_relevant_windows`.")
    for span in spans[:RANKS]:
        if not _is_span(span):
            raise InputError(
                f"{where}: {text_files.shown(span)} is not [start, end] or [start, end, score] "
                "in seconds."
            )
    given = row.get("id", row.get("qid")), row.get("video", row.get("vid")), row.get("query")
    name, video, sentence = (None if value is None else str(value) for value in given)
    return Prediction(where, name, video, sentence, spans[:RANKS])


def _is_span(span: object) -> bool:
    return (
        isinstance(span, list)
        and len(span) in (2, 3)
        and type(span[0]) in (int, float)
        and type(span[1]) in (int, float)
        and abs(span[0]) < 1e15 > abs(span[1])
    )
