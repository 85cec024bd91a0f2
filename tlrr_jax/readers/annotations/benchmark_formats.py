"""The annotation formats of published benchmarks."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns, tables
from tlrr_jax.readers.annotations import own_rows
from tlrr_jax.readers.names import video_name
from tlrr_jax.readers.text_files import shown
from tlrr_jax.records import Query

CHARADES_TABLES = "Charades_v1_*.csv"
_OF_WHOLE_VIDEO = ("duration", "duration_second", "video_duration", "subset", "split")
_CHARADES_LINE = re.compile(r"\s*(\S++)\s+(\S++)\s+([^\s#]++)\s*##(.*)")


def is_charades_sta(text: str) -> bool:
    return _CHARADES_LINE.match(text.lstrip().partition("\n")[0]) is not None


def charades_sta(text: str, path: Path, durations: Mapping[str, float]) -> list[Query]:
    """Lines of `VIDEO START END##SENTENCE`. The closing full stop is cut, as 2D-TAN cuts it."""
    queries: list[Query] = []
    number = own_rows.Numbering(path.stem)
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        where = f"{path}:{line_number}"
        if not (match := _CHARADES_LINE.match(line)):
            raise InputError(f"{where}: expected `VIDEO START END##SENTENCE`.")
        if len(queries) == limits.ROWS:
            raise InputError(f"{where}: more than the limit of {limits.ROWS:,} rows.")
        video = video_name(match[1])
        sentence = cells.text(match[4].strip().removesuffix("."), where, "the sentence")
        span = own_rows.span([match[2], match[3]], where)
        queries.append(
            Query(number(video), video, sentence, (span,), durations.get(video), where=where)
        )
    return queries


def is_charades_table(text: str) -> bool:
    return {"id", "length"} <= set(re.findall(r"\w+", text[:500].partition("\n")[0]))


def charades_durations(text: str, path: Path) -> dict[str, float]:
    return {
        cells.text(row.values.get("id"), row.where, "id"): cells.duration(
            row.values.get("length"), row.where
        )
        for row in tables.parse(text, path, columns.Columns(("id", "length"))).rows
    }


def is_by_video(item: Mapping[str, Any]) -> bool:
    first = next(iter(item.values()), None)
    return isinstance(first, dict) and ("timestamps" in first or "sentences" in first)


def by_video(videos: Mapping[str, Any], path: Path) -> list[Query]:
    """`{VIDEO: {"timestamps", "sentences", ...}}`: ActivityNet, TACoS, the CG and CD splits."""
    queries = []
    number = own_rows.Numbering(path.stem)
    for written, entry in videos.items():
        where = f"{path}, video {written!r}"
        video = video_name(cells.text(written, where, "the video's name"))
        entry = entry if isinstance(entry, dict) else {}
        times, sentences = entry.get("timestamps"), entry.get("sentences")
        if not (isinstance(times, list) and isinstance(sentences, list)) or len(times) != len(
            sentences
        ):
            raise InputError(f"{where}: needs lists `timestamps` and `sentences` of equal length.")
        rate, stated = 1.0, entry.get("duration", entry.get("video_duration"))
        if stated is None and "num_frames" in entry:  # TACoS counts in frames.
            rate, stated = cells.seconds(entry.get("fps"), where, "fps"), entry["num_frames"]
            if rate < 1e-3:
                raise InputError(f"{where}: fps must be above 0.")
        duration = None if stated is None else cells.duration(stated, where) / rate
        for pair, written_sentence in zip(times, sentences, strict=True):
            start, end = own_rows.span(pair, where)
            sentence = cells.text(written_sentence, where, "a sentence")
            spans = ((start / rate, end / rate),)
            queries.append(Query(number(video), video, sentence, spans, duration, where=where))
    return queries


def nested_moments(videos: Mapping[str, Any], path: Path) -> list[tuple[str, dict[str, Any]]]:
    """An object a moment, from `{VIDEO: {"annotations": [...]}}`: YouCook2, ActivityNet, COIN."""
    moments = []
    for video, entry in videos.items():
        entry = entry if isinstance(entry, dict) else {}
        listed = entry.get("annotations", entry.get("annotation"))
        shared = {key: entry[key] for key in _OF_WHOLE_VIDEO if key in entry} | {"video": video}
        for number, moment in enumerate(listed if isinstance(listed, list) else (), 1):
            where = f"{path}, video {video!r}, annotation {number}"
            if not isinstance(moment, dict):
                raise InputError(f"{where}: expected a JSON object, not {shown(moment)}.")
            moments.append((where, moment | shared))
    if len(moments) > limits.ROWS:
        raise InputError(f"{path} has more than the limit of {limits.ROWS:,} rows.")
    return moments


def is_moment_detr(item: Mapping[str, Any]) -> bool:
    has_times = columns.named(list(item), ("start", "span"))
    return "relevant_windows" in item or ("qid" in item and "vid" in item and not has_times)


def moment_detr(items: Iterable[tuple[str, Mapping[str, Any]]], path: Path) -> list[Query]:
    """Rows of `qid`, `vid`, `query`, `duration` and `relevant_windows`, as QVHighlights has."""
    queries = []
    number = own_rows.Numbering(path.stem)
    for where, item in items:
        if item.get("relevant_windows") is None:
            raise InputError(f"{where}: has no `relevant_windows`, so it gives no true spans.")
        video = video_name(cells.text(item.get("vid"), where, "vid"))
        duration = item.get("duration")
        queries.append(
            Query(
                id=number(video, item.get("id")),
                video=video,
                sentence=cells.text(item.get("query"), where, "query"),
                spans=own_rows.span_list(item["relevant_windows"], where),
                duration=None if duration is None else cells.duration(duration, where),
                qid=cells.text(item["qid"], where, "qid") if "qid" in item else None,
                correct=own_rows.is_correct(item, where),
                unreviewed=own_rows.is_unreviewed(item, where),
                where=where,
            )
        )
    return queries


def with_qids(queries: Sequence[Query]) -> list[Query]:
    """Numbers the queries, unless they all have numbers of their own."""
    qids = {query.qid for query in queries}
    if len(qids) == len(queries) and all(qid and qid.isdecimal() for qid in qids):
        return list(queries)
    return [dataclasses.replace(query, qid=str(k)) for k, query in enumerate(queries)]


def to_moment_detr(queries: Iterable[Query]) -> str:
    """JSON Lines of queries `with_qids`. They also keep our `id`, which other projects ignore."""
    lines = []
    for query in queries:
        if query.duration is None:
            raise InputError(
                f"{query.where}: this format needs the video's duration. Add a `duration` "
                "column, or set `data.features`."
            )
        row = {
            "qid": int(str(query.qid)),
            "query": query.sentence,
            "duration": query.duration,
            "vid": query.video,
            "relevant_windows": query.spans,
            "id": query.id,
        }
        lines.append(json.dumps(row) + "\n")
    return "".join(lines)
