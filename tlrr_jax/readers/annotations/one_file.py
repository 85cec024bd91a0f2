"""One annotation file: which format it is in, and which video and columns it means."""

import dataclasses
import functools
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import columns, names, tables, text_files
from tlrr_jax.readers.annotations import benchmark_formats as formats
from tlrr_jax.readers.annotations import elan, own_rows, timecode, tracks
from tlrr_jax.readers.columns import Columns
from tlrr_jax.readers.tables import Row, Table
from tlrr_jax.records import TEST, TRAIN, VAL, Query

_log = logging.getLogger(__name__)
_OPTIONAL = ("duration", "split", "correct", "found", "fingerprint", "subset", "observationid")
_OF_A_MOMENT = (*own_rows.REQUIRED, "duration", "split")
_SUBSETS = {TRAIN, VAL, TEST, "testing", *own_rows.SPLIT_NAMES}
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-[A-Za-z]{2,4})?$")  # As in kitchen.en-GB.srt.
_HOW_TO_MAP = (
    'To say which is which, add --columns "query=NAME,start=NAME,end=NAME,video=NAME", or only '
    "those in doubt. In a config, the key is data.columns."
)
Objects = Sequence[tuple[str, dict[str, Any]]]


class NoRowsError(InputError):
    """The file is well formed, but empty."""


@dataclasses.dataclass
class Reader:
    """Reads files with what is known beforehand. `annotations.read` explains the fields."""

    videos: Collection[str] = ()
    mapping: Mapping[str, str] = dataclasses.field(default_factory=dict)
    clock_of: timecode.ClockOf | None = None
    look_beside: bool = True  # For Charades' tables of durations.
    is_folder: bool = False
    named_after_video: set[Path] = dataclasses.field(default_factory=set)  # Of the files read.
    _told: set[str] = dataclasses.field(default_factory=set)

    def __call__(self, path: Path) -> list[Query]:
        """The file's queries, also those that are marked wrong."""
        content = tables.load(path)
        try:
            found = self._parse(content, path) if content.strip() else []
        except columns.ColumnError as error:
            raise InputError(f"{error} {_HOW_TO_MAP}") from None
        if isinstance(found, Table):
            if len(found.rows) > limits.ROWS:
                raise InputError(f"{path} has more than the limit of {limits.ROWS:,} rows.")
            found = own_rows.read(found, path.stem, self.videos, self.clock_of)
        if not found:
            raise NoRowsError(f"{path} holds no annotations.")
        return found

    @functools.cached_property
    def _find(self) -> names.Finder:
        return names.Finder(self.videos)

    def _parse(self, content: tables.Content, path: Path) -> Table | list[Query]:
        text = content if isinstance(content, str) else ""
        if text_files.is_json(text):
            return self._json(text_files.parse_json(text, path), path)
        if formats.is_charades_sta(text):
            durations = _durations_beside(path) if self.look_beside else {}
            return formats.charades_sta(text, path, durations)
        if tracks.subtitle_format(text):
            video = path.stem if self._find(path.stem) else _LANGUAGE.sub("", path.stem)
            return self._of_video(Table(tracks.subtitles(text, path)), video, path)
        if elan.is_eaf(text):
            rows, linked = elan.read(text, path, self.mapping.get("query"))
            is_renamed = not linked or (self._find(path.stem) and not self._find(linked))
            return self._of_video(Table(rows), path.stem if is_renamed else str(linked), path)
        if tracks.is_audacity(text):
            return self._of_video(Table(tracks.audacity(text, path)), path.stem, path)
        table = self._table(functools.partial(tables.parse, content, path), path)
        if path in self.named_after_video:
            _refuse_unknown_video_column(tables.top_rows(content, path), path)
        return table

    def _json(self, items: Objects, path: Path) -> Table | list[Query]:
        if len(items) == 1:
            nested = items[0][1].get("database")
            videos = nested if isinstance(nested, dict) else items[0][1]
            if formats.is_by_video(videos):
                return formats.by_video(videos, path)
            items = formats.nested_moments(videos, path) or items
        if items and formats.is_moment_detr(items[0][1]):
            return formats.moment_detr(items, path)
        table = self._table(functools.partial(tables.from_objects, self._unpaired(items)), path)
        if path in self.named_after_video:
            _refuse_unknown_video_column([list(map(str, items[0][1].values()))], path)
        return table

    def _unpaired(self, items: Objects) -> Objects:
        """Gives `start` and `end` to objects that have one pair for both, as TVR's `ts`."""
        where, first = items[0] if items else ("", {})
        has_times = not Columns(("start", "end"), mapping=self.mapping).missing(list(first))
        if has_times and "span" not in self.mapping:
            return items
        key = Columns((), ["span"], self.mapping).header(list(first), where).written.get("span")
        if key is None:
            return items
        pairs = (own_rows.span(item.get(key), where) for where, item in items)
        return [
            (where, item | {"start": start, "end": end})
            for (where, item), (start, end) in zip(items, pairs, strict=True)
        ]

    def _table(self, parse: functools.partial[Table], path: Path) -> Table:
        try:
            table = parse(Columns(own_rows.REQUIRED, _OPTIONAL, self.mapping))
        except tables.NoHeaderError as refusal:
            try:
                table = parse(Columns(own_rows.REQUIRED[1:], ["video", *_OPTIONAL], self.mapping))
            except tables.NoHeaderError:
                if self._find(path.stem):
                    raise
                raise refusal from None
            # In a folder, one missing video is for the ingest to name or skip.
            is_of_no_video = self.videos and not self.is_folder and not self._find(path.stem)
            if is_of_no_video or any("video" in row.values for row in table.rows):
                raise refusal from None
            self.named_after_video.add(path)
        # A remark in a further column does not make an empty row a moment.
        table.rows[:] = [
            row for row in table.rows if not row.values.keys().isdisjoint(_OF_A_MOMENT)
        ]
        if path in self.named_after_video:
            self._of_video(table, path.stem, path)
        if table.header:
            _settle_columns(table.rows, table.header)
            self._tell(table.header, path)
        return table

    def _of_video(self, table: Table, video: str, path: Path) -> Table:
        self.named_after_video.add(path)
        for row in table.rows:
            row.values["video"] = video
        return table

    def _tell(self, header: columns.Header, path: Path) -> None:
        """Says which columns were taken for ours, once for a folder of files that are alike."""
        used = {name: header.written.get(name) for name in (*own_rows.REQUIRED, "split")}
        listed = ", ".join(f"{name}={written}" for name, written in used.items() if written)
        listed += "" if used["video"] else "; the video is the file's name"
        are_ours = all(name == (written or name).lower() for name, written in used.items())
        if not (are_ours and used["video"]) and listed not in self._told:
            self._told.add(listed)
            _log.info("Columns used in %s: %s.", path, listed)


def _durations_beside(path: Path) -> dict[str, float]:
    """Charades-STA's files leave durations to Charades' own tables."""
    by_video: dict[str, float] = {}
    for table in sorted(path.parent.glob(formats.CHARADES_TABLES)):
        by_video |= formats.charades_durations(text_files.read_text(table), table)
    return by_video


def _refuse_unknown_video_column(rows: Sequence[Sequence[str]], path: Path) -> None:
    """Else the moments of many videos would pass for those of one."""
    for cell in rows[-1] if rows else ():
        video = names.video_name(cell)
        is_file = Path(cell).suffix.lower() in names.VIDEO_SUFFIXES
        if is_file and not names.may_be_same(video, names.video_name(path.stem)):
            raise columns.ColumnError(f"{path} names {cell!r}, but has no 'video' column.")


def _settle_columns(rows: list[Row], header: columns.Header) -> None:
    """Corrects, in place, what the columns' names alone could not tell."""
    if header.is_of_elan:  # A row with no text is another tier's.
        rows[:] = [row for row in rows if "query" in row.values]
    if header.rivals:
        _settle_query(rows, header)
    subsets = {str(row.values["subset"]).lower() for row in rows if "subset" in row.values}
    if "split" not in header.written and subsets & _SUBSETS:
        header.written["split"] = header.written.get("subset", "subset")
        for row in rows:
            row.values.update({"split": row.values["subset"]} if "subset" in row.values else {})
    observed: dict[str, object] = {}
    for row in rows:
        video = row.values.get("video")
        if isinstance(video, str) and video.lower().endswith(elan.SUFFIX):
            row.values["video"] = video[: -len(elan.SUFFIX)]  # ELAN's exports name its own file.
        observation = row.values.get("observationid")
        is_of_boris = header.written.get("video", "").lower().startswith("media")
        if observation and is_of_boris and observed.setdefault(str(observation), video) != video:
            raise InputError(
                f"{row.where}: the observation {observation!r} has several videos, and BORIS "
                "counts time on through them. Give each video an observation of its own."
            )


def _settle_query(rows: Sequence[Row], header: columns.Header) -> None:
    """A column that is empty, or only ever describes a whole video, may not be the sentence."""

    def differs_within_a_video(name: str) -> bool:
        values = defaultdict(set)
        for row in rows:
            values[str(row.values.get("video"))].add(str(row.values.get(name)))
        return any(len(of_video) > 1 for of_video in values.values())

    filled = [name for name in header.rivals if any(name in row.values for row in rows)]
    lacking = [row for row in rows if "query" not in row.values and "start" in row.values]
    if len(filled) == 1 and not any("query" in row.values for row in rows):
        header.written["query"] = filled[0]
        for row in rows:
            row.values["query"] = row.values.get(filled[0])
    elif filled and lacking:
        raise columns.ambiguous(lacking[0].where, "query", [header.written["query"], *filled])
    elif header.written["query"].lower() == "description":
        varying = list(filter(differs_within_a_video, filled))
        if varying and not differs_within_a_video("query"):
            raise columns.ambiguous(rows[0].where, "query", [header.written["query"], *varying])
