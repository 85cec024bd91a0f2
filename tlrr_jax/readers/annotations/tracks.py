"""Text along one video's timeline, without a header: subtitles, and Audacity's labels."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells
from tlrr_jax.readers.tables import Row

_OPENINGS = {
    "vtt": re.compile(r"\s*WEBVTT"),
    "ass": re.compile(r"\s*\[Script Info\]"),
    "srt": re.compile(r"\s*(\d+ *\n)? *\d+:[\d:,.]+ *-->"),
}
_BLOCK = re.compile(r"(?:^[^\S\n]*\S.*\n?)+", re.MULTILINE)  # Lines with no blank one between.
_TIMING = re.compile(r"^.*-->", re.MULTILINE)
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_NOT_A_CUE = re.compile(r"\s*(WEBVTT|NOTE|STYLE|REGION)\b")


def subtitle_format(text: str) -> str | None:
    return next((name for name, opening in _OPENINGS.items() if opening.match(text)), None)


def subtitles(text: str, path: Path) -> list[Row]:
    """A row for each cue that has text, without its styling."""
    import pysubs2

    form, rows = subtitle_format(text), []
    for where, part in [(str(path), text)] if form == "ass" else _cues(text, path):
        try:
            events = pysubs2.SSAFile.from_string(part, None if form == "ass" else form).events
        except Exception as error:  # pysubs2 lets Python's own errors through.
            raise InputError(f"{where}: not readable as subtitles ({error!r}).") from None
        if form != "ass" and len(events) != max(part.count("-->"), 1):
            raise InputError(f"{where}: expected a cue, as in 00:00:02,000 --> 00:00:08,000.")
        for event in events:
            sentence = " ".join(html.unescape(event.plaintext).split())
            if sentence and event.is_text:
                times = {"start": event.start / 1000, "end": event.end / 1000}
                rows.append(Row(where, times | {"query": sentence}))
    return rows


def is_audacity(text: str) -> bool:
    first = _label_cells(text.lstrip().partition("\n")[0])
    return list(map(cells.is_time, first)) == [True, True, False] and "\t" not in first[2]


def audacity(text: str, path: Path) -> list[Row]:
    """Lines of start, end and label, parted by tabs."""
    return [
        Row(
            f"{path}:{number}",
            dict(zip(("start", "end", "query"), _label_cells(line), strict=False)),
        )
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip('\t "') and not line.startswith("\\")  # That opens a range of frequencies.
    ]


def _label_cells(line: str) -> list[str]:
    """Audacity quotes nothing, so only a cell that a spreadsheet quoted whole loses its marks."""
    parts = (part.strip() for part in line.split("\t", 2))
    return [part[1:-1].replace('""', '"') if _QUOTED.fullmatch(part) else part for part in parts]


def _cues(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """Each cue alone: pysubs2 takes notes, cue names and damaged cues for the text above them."""
    line, counted = 1, 0
    for block in _BLOCK.finditer(text):
        line, counted = line + text.count("\n", counted, block.start()), block.start()
        if timing := _TIMING.search(block[0]):
            yield f"{path}:{line}", block[0][timing.start() :]
        elif not _NOT_A_CUE.match(block[0]):
            yield f"{path}:{line}", block[0]
