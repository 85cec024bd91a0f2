"""A file of marks, tied to the videos of a library even where those have been renamed."""

import functools
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Mark
from tlrr_jax.inference.library.feature_index import FeatureIndex
from tlrr_jax.inference.library.index import Index
from tlrr_jax.readers import annotations, names
from tlrr_jax.readers.annotations.one_file import NoRowsError
from tlrr_jax.records import Query

_log = logging.getLogger(__name__)


def read_rows(path: Path, ids: Collection[str], columns: str | None = None) -> list[Query]:
    """Needs no encoded video, so that a fault in the file is told before the long work."""
    if not path.exists():
        raise InputError(f"There is no file of marks at {path}.")
    try:
        rows = annotations.read(path, videos=ids, columns=columns, keep_wrong=True)
    except NoRowsError:  # Nothing has been marked yet.
        return []
    return [row for row in rows if not row.unreviewed]


def on_videos(rows: Sequence[Query], index: Index | FeatureIndex, path: Path) -> list[Mark]:
    """Marks of videos that cannot be found are named and left out."""
    if not rows:
        return []
    video_of = functools.cache(functools.partial(index.find, folder=path.parent))
    located = [(row, video_of(row.video, row.fingerprint)) for row in rows]
    if lost := [row for row, video in located if video is None]:
        row, ids = lost[0], index.videos.ids
        fault = f"{row.where}: the video {row.video!r} is not among those searched."
        if row.fingerprint and any(names.may_be_same(row.video, id_) for id_ in ids):
            fault = f"{row.where}: {names.another_file(row.video)}"
        else:
            fault += names.suggestion(row.video, ids)
        _log.warning("Leaving out %d of %d marks. %s", len(lost), len(rows), fault)
    marks = []
    for row, video in located:
        if video is not None:
            start, end = row.spans[0]
            if row.time_warning and end > video.duration + 1:
                raise InputError(f"{row.time_warning} The video lasts {video.duration:g} s.")
            marks.append(Mark(video, row.sentence, start, end, row.correct).checked(row.where))
    return marks
