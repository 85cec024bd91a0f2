"""The marks file: ordinary annotations, in which each change is on disk before it is confirmed."""

import contextlib
import dataclasses
import functools
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from tlrr_jax import digests, files, locks
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, text_files
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.readers.annotations.one_file import Reader
from tlrr_jax.records import TRAIN
from tlrr_jax.serve.messages import Marked
from tlrr_jax.serve.sheet import Line, Sheet

# The version is a column of each row that we write. A line above the header would trip other tools.
FORMAT, _FORMAT_COLUMN = 1, "marks_format"
_SAME_SECONDS = 0.0015  # Times are saved to the millisecond.


class Videos(Protocol):
    @property
    def ids(self) -> Sequence[str]: ...
    @property
    def version(self) -> str: ...
    def id_of(self, name: str, fingerprint: str) -> str | None: ...
    def fingerprint(self, id_: str) -> str: ...
    def duration(self, id_: str) -> float: ...
    def clock(self, name: str) -> timecode.Clock: ...


class MarksFile:
    """A change is made to the file as it is now, so other tabs, servers and editors lose nothing.

    Rows about videos that cannot be found stay in the file, and are not given out.
    """

    def __init__(self, path: Path, videos: Videos) -> None:
        if path.suffix.lower() not in (".csv", ".tsv"):
            raise InputError(f"Marks are saved as CSV. Name {path.stem}.csv, not {path.name}.")
        self.path, self._videos = path.resolve(), videos
        files.check_writable(self.path)
        self._reader, self._turn = Reader(clock_of=videos.clock), threading.Lock()
        self._known: tuple[str, list[Marked]] = ("", [])
        self._found: tuple[str, Callable[[str, str], str | None]] = ("", videos.id_of)

    def version(self) -> str:
        """Changes whenever `read` may give other marks."""
        return digests.of_value([digests.of_bytes(self._bytes()), self._videos.version])

    def check(self) -> None:
        """Stops unless rows can be added. It needs no video, so it suits a start."""
        self._sheet(self._bytes())

    def read(self) -> list[Marked]:
        if not self.path.exists():
            return []
        if (version := self.version()) != self._known[0]:
            with self._locked():
                rows = self._rows(sheet := self._sheet(self._bytes()), self.path)
            self._known = version, [mark for line, mark in rows if _is_judged(sheet, line, mark)]
        return self._known[1]

    def change(self, before: Marked | None, after: Marked | None) -> Marked | None:
        """Puts `after` in the place of `before`, and gives the mark that was really there.

        Making a change twice does no harm, so a page may repeat one that it got no answer to.
        """
        after = after and self._checked(after)
        with self._locked():
            sheet = self._sheet(self._bytes())
            rows = self._rows(sheet, self.path)
            old = [row for wanted in (before, after) for row in rows if _is_same(row[1], wanted)]
            line, was = old[0] if old else (None, None)
            if was and line:
                written = {"cells": sheet.as_written(line)}
                was = was.model_copy(update=written) if _is_judged(sheet, line, was) else None
            gone = {id(each) for each, _ in old if not (after and each is line)}
            sheet.lines[:] = [each for each in sheet.lines if id(each) not in gone]
            if after:
                splits = (sheet.get(each, "split") for each, m in rows if m.video == after.video)
                self._fill(
                    sheet, line or sheet.append(after.cells), after, was, next(splits, TRAIN)
                )
            if old or after:
                self._save(sheet)
        return was

    def _checked(self, mark: Marked) -> Marked:
        sentence = cells.text(cells.as_cell(" ".join(mark.sentence.split())), "A mark", "its query")
        if "\0" in sentence:
            raise InputError("A mark's query cannot hold a NUL character.")
        duration = self._videos.duration(mark.video)
        if not (mark.cells or 0 <= mark.start < min(round(mark.end, 3), duration)):
            raise InputError(f"{mark.start:g} to {mark.end:g} s is no moment of {mark.video}.")
        return mark.model_copy(update={"sentence": sentence})

    def _fill(self, sheet: Sheet, line: Line, mark: Marked, was: Marked | None, split: str) -> None:
        if not _is_same(mark, was):
            sheet.set(line, "start", mark.start)
            sheet.set(line, "end", mark.end)
            sheet.set(line, "query", cells.as_cell(mark.sentence))
        if not sheet.get(line, "video") or (was and was.video != mark.video):
            sheet.set(line, "video", cells.as_cell(mark.video))
        # Training wants a split on all rows or on none, and one for all rows of a video.
        if not sheet.get(line, "split") and any(sheet.get(each, "split") for each in sheet.lines):
            sheet.set(line, "split", split)
        sheet.set(line, "correct", "yes" if mark.correct else "no")
        sheet.set(line, "fingerprint", self._videos.fingerprint(mark.video))
        sheet.set(line, _FORMAT_COLUMN, str(FORMAT))

    def _save(self, sheet: Sheet) -> None:
        exists = self.path.exists()
        if exists and not os.access(self.path, os.W_OK):
            raise PermissionError(f"{self.path} is read-only for you.")
        data = sheet.as_bytes()
        with files.atomic_path(self.path) as scratch:
            files.write_bytes(scratch, data)
            self._rows(self._sheet(data), scratch)  # Never leave a file that cannot be read.
            if exists:
                shutil.copymode(self.path, scratch)

    def _bytes(self) -> bytes:
        return text_files.read_bytes(self.path) if self.path.exists() else b""

    def _sheet(self, data: bytes) -> Sheet:
        sheet = Sheet(data, self.path)
        for line in sheet.lines:
            if (stated := sheet.get(line, _FORMAT_COLUMN)).isdecimal() and int(stated) > FORMAT:
                raise InputError(
                    f"{self.path}:{line.number}: this mark is in format {stated}, and this version "
                    f"of tlrr knows up to {FORMAT}. Upgrade it."
                )
        return sheet

    def _rows(self, sheet: Sheet, path: Path) -> list[tuple[Line, Marked]]:
        """The sheet's marks, as the reader of all annotations understands its file."""
        if not any(sheet.get(line, "start") for line in sheet.lines):
            return []
        if (version := self._videos.version) != self._found[0]:
            self._found = version, functools.cache(self._videos.id_of)
        id_of = self._found[1]
        lines = {f"{path}:{line.number}": line for line in sheet.lines}
        rows = []
        for query in dataclasses.replace(self._reader, videos=self._videos.ids)(path):
            line, (start, end) = lines[query.where], query.spans[0]
            if video := id_of(query.video, query.fingerprint):
                mark = Marked(
                    video=video,
                    sentence=query.sentence,
                    start=start,
                    end=end,
                    correct=query.correct,
                )
                rows.append((line, mark))
        return rows

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._turn, locks.held(self.path.with_name(f".{self.path.name}.lock")):
            yield


def _is_judged(sheet: Sheet, line: Line, mark: Marked) -> bool:
    """A row that `locate` wrote as not found is no wrong mark until someone says so."""
    return mark.correct or bool(sheet.get(line, "correct"))


def _is_same(mark: Marked, other: Marked | None) -> bool:
    """Whether both are about one moment and sentence, be their verdicts what they may."""
    return (
        other is not None
        and (mark.video, mark.sentence.split()) == (other.video, other.sentence.split())
        and max(abs(mark.start - other.start), abs(mark.end - other.end)) < _SAME_SECONDS
    )
