"""A folder of annotation files: which of its files are annotations, and which splits they are."""

import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers import cells, columns, tables, text_files
from tlrr_jax.readers.annotations import benchmark_formats, elan, own_rows
from tlrr_jax.readers.annotations.one_file import Reader
from tlrr_jax.readers.names import SUBTITLE_SUFFIXES
from tlrr_jax.records import TEST, TRAIN, VAL, Query

_log = logging.getLogger(__name__)
_TRACKS = (*SUBTITLE_SUFFIXES, elan.SUFFIX)
_SUFFIXES = (*tables.SUFFIXES, ".txt", *_TRACKS)
_NOT_ANNOTATIONS = (
    *(".*", "~$*", "README*"),
    *(benchmark_formats.CHARADES_TABLES, "anet_anno_action.json"),
)
_SPLIT_WORDS = {TRAIN: TRAIN, VAL: VAL, TEST: TEST, "testing": TEST} | own_rows.SPLIT_NAMES
_SPLIT_WORDS |= {"trainval": TRAIN, "eval": TEST}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")
_JSON_PAIR = re.compile(r'"([^"\n]{1,40})"\s*:\s*"?([^",}\n]{0,100})')
_KEYED_BY_VIDEO = re.compile(r'[^"]*"[^"]*"\s*:\s*[{\[]')
_JSON_TIMES = re.compile(r'"(timestamps|relevant_windows)"\s*:\s*\[|\[\s*[\d.]+\s*,\s*[\d.]+\s*\]')


def read(folder: Path, reader: Reader) -> list[Query]:
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not any(map(path.match, _NOT_ANNOTATIONS))
    ]
    paths.sort(key=lambda path: (TRAIN not in path.stem, VAL not in path.stem, path.name))
    by_file: dict[Path, list[Query]] = {}
    refusals: dict[Path, InputError] = {}
    for path in sorted(paths, key=lambda path: path.suffix.lower() in _TRACKS):
        # Beside a table of videos, a video's subtitles are its dialogue.
        if path.suffix.lower() in _TRACKS and by_file.keys() - reader.named_after_video:
            continue
        try:
            by_file[path] = reader(path)
        except InputError as error:
            if _may_hold_moments(path):
                raise
            refusals[path] = error
    if not by_file:
        none = InputError(f"{folder} holds no annotation file ({', '.join(_SUFFIXES)}).")
        raise next(iter(refusals.values()), none)
    if others := [path.name for path in paths if path not in by_file]:
        listed = ", ".join(others[:10]) + (", ..." if len(others) > 10 else "")
        _log.warning("Not read as annotations in %s: %s.", folder, listed)
    splits = _splits_by_name(
        {path: of_file for path, of_file in by_file.items() if path not in reader.named_after_video}
    )
    durations = {video: seconds for path in refusals for video, seconds in _durations(path).items()}
    return [
        dataclasses.replace(
            query,
            split=query.split or splits.get(path),
            duration=query.duration or durations.get(query.video),
        )
        for path, queries in by_file.items()
        for query in queries
    ]


def _may_hold_moments(path: Path) -> bool:
    """Whether a file that was refused is faulty annotations, and not a side file."""
    data = text_files.read_bytes(path)
    is_text = path.suffix.lower() != ".xlsx"
    content = data.decode(errors="ignore").replace("\0", "") if is_text else data
    if path.suffix.lower() in _TRACKS:
        return bool(content.strip())
    if isinstance(content, str) and text_files.is_json(content.lstrip("\ufeff")):
        pairs = _JSON_PAIR.findall(content[:100_000])[: limits.COLUMNS]
        keys = list({key for key, _ in pairs})
        has_text = columns.named(keys, ["query"]) or "sentences" in keys
        is_of_rows = not _KEYED_BY_VIDEO.match(content)
        first_row = list(dict(reversed(pairs)).values())
        return bool(has_text and _JSON_TIMES.search(content)) or (
            _is_like_a_moment(keys) or (is_of_rows and _is_like_a_moment(first_row))
        )
    return any(map(_is_like_a_moment, tables.top_rows(content, path)))


def _is_like_a_moment(row: Sequence[str]) -> bool:
    """A header that names both times, or a row with two times side by side, and some words."""
    if columns.named(row, ("start", "end")) == 2 or re.search(r"\d\s*##", "".join(row)):
        return True
    are_times = list(map(cells.is_time, row))
    words = sum(len(cell.split()) for cell in row if not cells.is_time(cell))
    return words > 1 and any(map(all, itertools.pairwise(are_times)))


def _durations(path: Path) -> dict[str, float]:
    """Those of a side file of the form `{VIDEO: {"duration": SECONDS}}`."""
    try:
        [(where, videos)] = text_files.read_json(path)
        return {video: cells.duration(entry["duration"], where) for video, entry in videos.items()}
    except (KeyError, TypeError, ValueError):
        return {}


def _splits_by_name(by_file: Mapping[Path, Sequence[Query]]) -> dict[Path, str]:
    """Each file's split, if the files are named as a release names its splits."""
    plain = {path: path.stem.lower() for path in by_file}
    if TRAIN in plain.values():
        return {path: own_rows.SPLIT_NAMES.get(name, name) for path, name in plain.items()}
    own_words = _distinctive_words(list(by_file))
    kinds = {
        path: {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
        for path, words in own_words.items()
    }
    every_kind = set().union(*kinds.values())
    # One such word among other names is chance, as in `dog_training`, unless it is the whole name.
    if len(every_kind) < 2 and not any(kinds[path] and len(own_words[path]) == 1 for path in kinds):
        return {}
    splits = {}
    for path, words in own_words.items():
        if len(kinds[path]) == 1:
            [kind] = kinds[path]
            is_alone = sum(other == {kind} for other in kinds.values()) == 1
            splits[path] = kind if is_alone or kind == TRAIN else "_".join(words)
        elif not all(query.split for query in by_file[path]):
            named = next(other.name for other in kinds if other != path and kinds[other])
            raise InputError(
                f"{path.parent}: {named} is named after a split, but it is not clear which split "
                f"{path.name} is. Put train, val or test in its name, or give it a `split` column."
            )
    _log.info("Splits by file name: %s.", ", ".join(f"{k.name} is {v}" for k, v in splits.items()))
    return splits


def _distinctive_words(paths: Sequence[Path]) -> dict[Path, list[str]]:
    """The words of each name, less those that all the names begin or end with."""
    names = [[word.lower() for word in _WORD.findall(path.stem)] for path in paths]
    for _ in ("beginnings", "endings"):
        shared = len(os.path.commonprefix(names))  # noqa: RUF071
        names = [words[shared:][::-1] for words in names]
    return dict(zip(paths, names, strict=True))
