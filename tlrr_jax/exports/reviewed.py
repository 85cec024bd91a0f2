"""Reads answers back from a sheet that a person has reviewed, or from any table of moments."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.errors import InputError
from tlrr_jax.exports import answer_formats
from tlrr_jax.exports.hits import VideoFile
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.readers import cells, columns, names, tables, text_files
from tlrr_jax.readers.annotations import own_rows, timecode
from tlrr_jax.readers.tables import Row
from tlrr_jax.video import finding
from tlrr_jax.video.container import Header, read_timeline

_log = logging.getLogger(__name__)
_OPTIONAL = (
    *("correct", "found", "score", "confidence", "presence", "calibrated", "line"),
    *("time", "timecode", "path", "fps", "filetimecode", "fileseconds"),
)
_ROUNDING_SECONDS, _SLACK_SECONDS = 0.05, 1.0


class Sheet(NamedTuple):
    answers: list[Answer]  # In the order of the rows. A row marked wrong is not `found`.
    videos: dict[str, VideoFile]
    calibrated: bool | None


def read(path: Path, folders: Sequence[Path] = (), mapping: str | None = None) -> Sheet:
    """`folders` are where the videos are now. `mapping` names columns, as `--columns` does."""
    table = _table(
        path, columns.Columns(own_rows.REQUIRED, _OPTIONAL, columns.parse_mapping(mapping))
    )
    if not table.rows:
        raise InputError(f"{path} has no rows.")
    timed = [row for row in table.rows if row.values.keys() & {"start", "end"}]
    videos, marks = _Videos(timed, path, folders), own_rows.decimal_marks(table)
    moments = {row.where: _moment(row, videos, marks) for row in timed}
    _warn_of_unread_edits(timed, moments, videos.files)

    answers = []
    for sentence, rows in itertools.groupby(table.rows, lambda row: _text(row, "query")):
        own = []
        for row in rows:
            if row.where in moments:
                own.append(moments[row.where])
            elif own_rows.is_correct(row.values, row.where):  # Else `locate` found it nowhere.
                raise InputError(f"{row.where}: start and end are empty.")
            else:
                answers.append(
                    Answer(sentence, [], _text(row, "video") if "video" in row.values else None)
                )
        answers += [Answer(sentence, own)] if own else []
    stated = (
        cells.yes_or_no(row.values["calibrated"], row.where, "calibrated")
        for row in table.rows
        if "calibrated" in row.values
    )
    return Sheet(answers, videos.files, next(stated, None))


def _table(path: Path, wanted: columns.Columns) -> tables.Table:
    content = tables.load(path)
    if isinstance(content, bytes) or not text_files.is_json(content):
        return tables.parse(content, path, wanted)
    objects = []
    for where, item in text_files.parse_json(content, path):
        if not isinstance(moments := item.get("moments"), list):
            objects.append((where, item))
            continue
        # Our own JSON has a sentence's moments under it.
        if not all(isinstance(moment, dict) for moment in moments):
            raise InputError(f"{where}: `moments` must be objects with a start and an end.")
        rows = [item | moment for moment in moments] or [dict.fromkeys(own_rows.REQUIRED) | item]
        objects += [(f"{where}, moment {number}", row) for number, row in enumerate(rows, 1)]
    return tables.from_objects(objects, wanted)


class _Videos:
    """Which file each row means. `path` outranks `video`, which a spreadsheet may have changed."""

    def __init__(self, rows: Sequence[Row], sheet: Path, folders: Sequence[Path]) -> None:
        self.files: dict[str, VideoFile] = {}
        self._sheet, self._folders, self._present = sheet, folders, finding.find_videos(folders)
        self._find = names.Finder(self._present)
        self._ids: dict[Path, str] = {}
        self._path_of = {
            _written(row): path
            for row in rows
            if (path := self._stated(row)) and _is_name_of(_written(row), path)
        }

    def id_of(self, row: Row) -> str:
        name, stated = _written(row), self._stated(row)
        if stated and not _is_name_of(name, stated):
            # A spreadsheet makes a date of 2024-01-05. Or else a row was copied for another video.
            is_date = stated.name[0].isdigit() and not (name.isdigit() or name in self._path_of)
            name, stated = (stated.stem, stated) if is_date else (name, None)
        stated = stated or self._path_of.get(name)
        if stated and name.isdigit():
            name = stated.stem
        if stated in self._ids:
            return self._ids[stated]
        if stated and name in self.files:  # Rows from two searches, each with its own C0001.
            name = names.video_name(str(stated)).lstrip("/")
        if name not in self.files:
            self.files[name] = self._file(name, stated, row)
        if stated:
            self._ids[stated] = name
        return name

    def _stated(self, row: Row) -> Path | None:
        if "path" not in row.values:
            return None
        return self._sheet.absolute().parent / _text(row, "path").replace("\\", "/")

    def _file(self, name: str, stated: Path | None, row: Row) -> VideoFile:
        if self._folders and not (stated and stated.is_file()):
            id_ = self._find(str(stated)) if stated else None
            if (id_ := id_ or self._find(name)) is not None:
                return VideoFile.at(self._present[id_])
            if not stated:
                hint = names.suggestion(name, self._present)
                _log.warning("%s: --videos holds no %r.%s", row.where, name, hint)
        if not stated:
            beside = self._sheet.parent / name
            return VideoFile.at(beside if finding.is_video(beside) and beside.is_file() else None)
        if stated.is_file() or "fps" not in row.values:
            return VideoFile.at(stated)
        _log.warning("%s is not there. Its frame rate and timecode are the sheet's.", stated)
        start = row.values.get("filetimecode")
        header = Header(_number(row, "fps"), start and str(start), _number(row, "fileseconds"))
        if not 0 < (header.rate or 0) < 1000:
            raise InputError(f"{row.where}: fps {row.values['fps']!r} is not a frame rate.")
        return VideoFile(stated, header)


def _moment(row: Row, videos: _Videos, marks: set[str]) -> Moment:
    video = videos.id_of(row)
    header = videos.files[video].header

    def clock_of(_: str) -> timecode.Clock:
        if not header.rate:
            raise InputError(f"{row.where}: timecode needs the file of {video}. Add --videos.")
        return timecode.Clock(header.rate, header.timecode)

    start, end = own_rows.span_of(timecode.in_seconds(row, video, clock_of), marks)
    is_correct = own_rows.is_correct(row.values, row.where)
    if not 0 <= start <= end:
        raise InputError(f"{row.where}: no moment runs from {start:g} s to {end:g} s.")
    end = _within_video(row, start, end, videos.files[video])
    confidence = _number(row, "confidence")
    score = next(each for each in (_number(row, "score"), confidence, math.nan) if each is not None)
    line = _text(row, "line") if "line" in row.values else None
    presence = _number(row, "presence")
    return Moment(video, min(start, end), end, score, confidence, presence, (), is_correct, line)


def _within_video(row: Row, start: float, end: float, file: VideoFile) -> float:
    """The row's end, cut to its video's if it is only just past that."""
    duration = file.header.duration or math.inf
    if end > duration + _ROUNDING_SECONDS and file.path and file.path.is_file():
        duration = read_timeline(file.path).duration  # Some files state a wrong one.
    if end > duration + _SLACK_SECONDS:
        times = {"start": start, "end": end}
        is_typed = any(cells.may_be_minutes(row.values[name], times[name]) for name in times)
        hint = " Spreadsheets take a typed 1:15 for hours and minutes: write 75." * is_typed
        raise InputError(
            f"{row.where}: ends at {end:g} s, but its video lasts {duration:.1f} s.{hint}"
        )
    return min(end, duration)


def _warn_of_unread_edits(
    rows: Sequence[Row], moments: Mapping[str, Moment], files: Mapping[str, VideoFile]
) -> None:
    """Someone may have edited the columns that only show the times."""

    def differs(row: Row) -> bool:
        moment = moments[row.where]
        timecodes = answer_formats.timecode_cell(moment, files[moment.video])
        expected = {"time": answer_formats.time_cell(moment), "timecode": timecodes}
        return any(cell and row.values.get(name, cell) != cell for name, cell in expected.items())

    if edited := list(filter(differs, rows)):
        _log.warning(
            "Times are taken from `start` and `end`. In %d row%s, `time` or `timecode` says "
            "otherwise (%s).",
            *(len(edited), "s" * (len(edited) != 1), edited[0].where),
        )


def _is_name_of(name: str, path: Path) -> bool:
    if name.isdigit() and path.stem.isdigit():  # A spreadsheet makes 7 of 007.
        return name.lstrip("0") == path.stem.lstrip("0")
    return names.may_be_same(names.video_name(name), names.video_name(str(path)))


def _written(row: Row) -> str:
    """The row's name for its video. Beside a path, even a cell that became a date will do."""
    if "path" not in row.values:
        return _text(row, "video")
    value = row.values.get("video", Path(_text(row, "path")).stem)
    return cells.text(value if isinstance(value, float) else str(value), row.where, "video")


def _text(row: Row, name: str) -> str:
    return cells.text(row.values.get(name), row.where, name)


def _number(row: Row, name: str) -> float | None:
    return cells.score(row.values[name], f"{row.where}, {name}") if name in row.values else None
