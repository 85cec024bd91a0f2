"""Answers as text for people, as JSON and as CSV."""

import csv
import dataclasses
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from tlrr_jax.data_prep.cells import as_cell
from tlrr_jax.inference.records import Moment, is_found

Answers = Sequence[tuple[str, Sequence[Moment]]]  # Each sentence, with its moments.

_NUMBERS = ("start", "end", "score", "confidence", "presence")
_COLUMNS = ("query", "video", *_NUMBERS, "found", "calibrated", "support")


def clock(seconds: float) -> str:
    """`m:ss.s`, or `h:mm:ss.s` from an hour on."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def as_text(answers: Answers, *, name_videos: bool) -> str:
    return "\n\n".join("\n".join(_lines(*answer, name_videos)) for answer in answers)


def as_json(answers: Answers, *, calibrated: bool) -> str:
    records = [
        {
            "query": sentence,
            "found": is_found(moments),
            "calibrated": calibrated,
            "moments": [dataclasses.asdict(moment) for moment in moments],
        }
        for sentence, moments in answers
    ]
    return json.dumps(records, indent=2)


def is_our_csv(path: Path) -> bool:
    """Whether a file holds earlier answers, and not someone's labels or sentences."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip() in ("", ",".join(_COLUMNS))


def as_csv(answers: Answers, *, calibrated: bool) -> str:
    """A row per moment, and one with no moment for a sentence that has none."""
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS)
    writer.writeheader()
    for sentence, moments in answers:
        shared = {"query": as_cell(sentence), "calibrated": calibrated}
        if not moments:
            writer.writerow(shared | {"found": False})
        for moment in moments:
            numbers = {name: getattr(moment, name) for name in _NUMBERS}
            writer.writerow(
                shared
                | {name: round(value, 4) for name, value in numbers.items() if value is not None}
                | {"video": as_cell(moment.video), "found": is_found([moment])}
                | {"support": as_cell(moment.supports[0].sentence) if moment.supports else ""}
            )
    return table.getvalue()


def _lines(sentence: str, moments: Sequence[Moment], name_videos: bool) -> Iterator[str]:
    yield _printable(sentence)
    if not is_found(moments):
        yield "  Not found. The closest moments:" if moments else "  Not found."
    videos = [_printable(moment.video) for moment in moments]
    times = [f"{clock(moment.start)} - {clock(moment.end)}" for moment in moments]
    for moment, video, time in zip(moments, videos, times, strict=True):
        cells = [video.ljust(max(map(len, videos)))] if name_videos else []
        cells.append(time.rjust(max(map(len, times))))
        if moment.confidence is None:
            cells.append(f"score {moment.score:.3f}")
        else:
            cells.append(f"confidence {moment.confidence:.2f}")
        cells += [f'like "{_printable(support.sentence)}"' for support in moment.supports[:1]]
        yield "  " + "  ".join(cells)


def _printable(text: str) -> str:
    """A terminal would obey control characters."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
