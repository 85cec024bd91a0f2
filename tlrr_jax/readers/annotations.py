"""Annotations of any format we accept, recognised by content."""

import dataclasses
from collections.abc import Collection, Iterable
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers import benchmark_formats as formats
from tlrr_jax.readers import names, own_rows, tables, text_files
from tlrr_jax.records import TRAIN, VAL, Query

_SUFFIXES = (*tables.SUFFIXES, ".txt")
_NOT_ANNOTATIONS = (".*", "~$*", "README*", formats.CHARADES_TABLES, "anet_anno_action.json")
_COLUMNS = own_rows.REQUIRED, own_rows.OPTIONAL


def read(path: Path, *, durations: Path | None = None, videos: Collection[str] = ()) -> list[Query]:
    """A file's or folder's queries as written, unclipped and in order.

    Ids are `FILE/VIDEO/k`: the file's name without its extension, the video, and how many of
    that video's queries come before it in the file. `durations` is a Charades CSV or another
    annotation file, and overrides what `path` says. `videos` are ids known to exist.
    """
    if path.is_dir():
        queries = _read_folder(path, videos)
    else:
        queries = _read_file(path, videos, look_beside=durations is None)
    check_distinct(queries)
    if durations is None:
        return queries
    by_video = read_durations(durations)
    find = names.Finder(by_video)
    matches = {video: find(video) for video in {query.video for query in queries}}
    return [
        dataclasses.replace(query, duration=by_video[match])
        if (match := matches[query.video])
        else query
        for query in queries
    ]


def read_durations(path: Path) -> dict[str, float]:
    if path.suffix.lower() == ".csv":
        text = text_files.read_text(path)
        if formats.is_charades_table(text):
            return formats.charades_durations(text, path)
    by_video = {query.video: query.duration for query in read(path) if query.duration is not None}
    if not by_video:
        raise InputError(f"{path} gives no video's duration.")
    return by_video


def check_distinct(queries: Iterable[Query]) -> None:
    first: dict[str, Query] = {}
    for query in queries:
        if (other := first.setdefault(query.id, query)) is not query:
            raise InputError(
                f"{other.where} and {query.where} have the same id, {query.id!r}. "
                "Remove the repeated row, or give the files different names."
            )


def _read_folder(folder: Path, videos: Collection[str]) -> list[Query]:
    """If one file is named `train`, each file's name is the split of its rows that state none."""
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not any(map(path.match, _NOT_ANNOTATIONS))
    ]
    paths.sort(key=lambda path: (TRAIN not in path.stem, VAL not in path.stem, path.name))
    if not paths:
        raise InputError(f"{folder} holds no annotation file ({', '.join(_SUFFIXES)}).")
    named = any(path.stem.lower() == TRAIN for path in paths)
    return [
        dataclasses.replace(query, split=path.stem.lower()) if named and not query.split else query
        for path in paths
        for query in _read_file(path, videos, look_beside=True)
    ]


def _read_file(path: Path, videos: Collection[str], *, look_beside: bool) -> list[Query]:
    content = tables.load(path)
    if not content.strip():
        queries = []
    elif isinstance(content, str) and text_files.is_json(content):
        queries = _read_json(content, path, videos)
    elif isinstance(content, str) and formats.is_charades_sta(content):
        durations = _durations_beside(path) if look_beside else {}
        queries = formats.charades_sta(content, path, durations)
    else:
        queries = own_rows.read(tables.parse(content, path, *_COLUMNS), path.stem, videos)
    if not queries:
        raise InputError(f"{path} holds no annotations.")
    return queries


def _read_json(text: str, path: Path, videos: Collection[str]) -> list[Query]:
    items = text_files.parse_json(text, path)
    if len(items) == 1 and formats.is_by_video(items[0][1]):
        return formats.by_video(items[0][1], path)
    if items and formats.is_moment_detr(items[0][1]):
        return formats.moment_detr(items, path)
    return own_rows.read(tables.from_objects(items, *_COLUMNS), path.stem, videos)


def _durations_beside(path: Path) -> dict[str, float]:
    """Charades-STA's files leave durations to Charades' own tables."""
    by_video: dict[str, float] = {}
    for table in sorted(path.parent.glob(formats.CHARADES_TABLES)):
        by_video |= read_durations(table)
    return by_video
