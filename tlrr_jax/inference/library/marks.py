"""A file of marks, tied to the videos of a library even where those have been renamed."""

import functools
import logging
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Mark
from tlrr_jax.inference.library.feature_index import FeatureIndex
from tlrr_jax.inference.library.index import Index
from tlrr_jax.readers import annotations, names

_log = logging.getLogger(__name__)


def read_marks(path: Path, source: Index | FeatureIndex, columns: str | None = None) -> list[Mark]:
    """Marks of videos that cannot be found are named and left out. It stops if all are."""
    if not path.exists():
        raise InputError(f"There is no file of marks at {path}.")
    rows = annotations.read(path, videos=source.videos.ids, columns=columns, keep_wrong=True)
    video_of = functools.cache(functools.partial(source.find, folder=path.parent))
    located = [(row, video_of(row.video, row.fingerprint)) for row in rows]
    if lost := [row for row, video in located if video is None]:
        fault = (
            f"{lost[0].where}: the video {lost[0].video!r} is not among those searched."
            f"{names.suggestion(lost[0].video, source.videos.ids)}"
        )
        if len(lost) == len(rows):
            raise InputError(f"{fault} Nor is the video of any other mark.")
        _log.warning("Leaving out %d of %d marks. %s", len(lost), len(rows), fault)
    marks = []
    for row, video in located:
        if video is not None:
            start, end = row.spans[0]
            if row.time_warning and end > video.duration + 1:
                raise InputError(f"{row.time_warning} The video lasts {video.duration:g} s.")
            marks.append(Mark(video, row.sentence, start, end, row.correct).checked(row.where))
    return marks
