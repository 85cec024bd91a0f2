"""Answers as text for people, as JSON and as CSV."""

import csv
import dataclasses
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from tlrr_jax.inference.answers import Answer, Moment, is_found
from tlrr_jax.readers.cells import as_cell
from tlrr_jax.spans import clock

_NUMBERS = ("start", "end", "score", "confidence", "presence")
_COLUMNS = ("query", "video", *_NUMBERS, "found", "calibrated", "support", "rank", "time")


def as_text(answers: Sequence[Answer], *, name_videos: bool) -> str:
    return "\n\n".join("\n".join(_lines(answer, name_videos)) for answer in answers)


def as_json(answers: Sequence[Answer], *, calibrated: bool) -> str:
    records = [
        {
            "query": sentence,
            **({"video": video} if video else {}),
            "found": is_found(moments),
            "calibrated": calibrated,
            "moments": [dataclasses.asdict(moment) for moment in moments],
        }
        for sentence, moments, video in answers
    ]
    return json.dumps(records, indent=2)


def as_csv(answers: Sequence[Answer], *, calibrated: bool) -> str:
    """A row per moment, and one with no moment for a sentence that has none."""
    table = io.StringIO()
    writer = csv.DictWriter(table, _COLUMNS)
    writer.writeheader()
    for sentence, moments, video in answers:
        shared = {"query": as_cell(sentence), "calibrated": calibrated}
        if not moments:
            writer.writerow(shared | {"video": as_cell(video or ""), "found": False})
        ranks: Counter[str] = Counter()
        for moment in moments:
            ranks[moment.video] += 1
            numbers = {name: getattr(moment, name) for name in _NUMBERS}
            writer.writerow(
                shared
                | {name: round(value, 4) for name, value in numbers.items() if value is not None}
                | {"video": as_cell(moment.video), "found": is_found([moment])}
                | {"support": as_cell(moment.supports[0].sentence) if moment.supports else ""}
                | {"rank": ranks[moment.video], "time": _times(moment)}
            )
    return table.getvalue()


def _times(moment: Moment) -> str:
    return f"{clock(moment.start)} - {clock(moment.end)}"


def _lines(answer: Answer, name_videos: bool) -> Iterator[str]:
    sentence, moments, asked_of = answer
    yield _printable(f"{asked_of}: {sentence}" if asked_of else sentence)
    if not is_found(moments):
        yield "  Not found. The closest moments:" if moments else "  Not found."
    videos = [_printable(moment.video) for moment in moments]
    times = list(map(_times, moments))
    for moment, video, time in zip(moments, videos, times, strict=True):
        cells = [video.ljust(max(map(len, videos)))] if name_videos and not asked_of else []
        cells.append(time.rjust(max(map(len, times))))
        if moment.confidence is None:
            cells.append(f"score {moment.score:.3f}")
        else:
            cells.append(f"confidence {moment.confidence:.2f}")
        cells += [f'like "{_printable(support.sentence)}"' for support in moment.supports[:1]]
        yield "  " + "  ".join(cells)


def _printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
