"""Editors' timecode, `HH:MM:SS:FF`, which counts a video's frames from its own start timecode."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tlrr_jax.errors import InputError
from tlrr_jax.readers.tables import Row

WARNING = "timecode warning"  # The key under which a converted row says how it may be misread.
_ACROSS_MIDNIGHT_SECONDS = 3 * 3600  # Timecode starts again at midnight, also within a video.
_TIMECODE = re.compile(r"(\d\d?)[:;]([0-5]\d)[:;]([0-5]\d)[:;](\d{1,3})")


class Clock(NamedTuple):
    rate: float  # Frames a second.
    start: str | None = None  # The first frame's timecode. Drop-frame has a `;`.


ClockOf = Callable[[str], Clock]  # By a video's name.


def in_seconds(row: Row, video: str, clock_of: ClockOf | None) -> Row:
    """The row, with any timecode as seconds from the video's first frame."""
    if not (is_timecode(row.values.get("start")) or is_timecode(row.values.get("end"))):
        return row
    coded = [name for name in ("start", "end") if is_timecode(row.values.get(name))]
    first = f"{row.where}: {coded[0]} {row.values[coded[0]]!r} is timecode"
    if clock_of is None:
        raise InputError(
            f"{first}, and only the video file of {video!r} tells its frame rate and start. Give "
            "the folder of videos as the features (`tlrr export` then writes these rows in "
            "seconds), or write the times in seconds."
        )
    clock = clock_of(video)
    values = row.values | {name: _seconds(row.values[name], clock, row.where) for name in coded}
    if is_timecode(values.get("duration")):  # Editors give the marker's.
        del values["duration"]
    values[WARNING] = (
        f"{first}, and {video!r} starts at {clock.start or '00:00:00:00'}. Export the clip's "
        "markers rather than a sequence's."
    )
    return Row(row.where, values)


def is_timecode(value: object) -> bool:
    return isinstance(value, str) and len(value) > 8 and _TIMECODE.fullmatch(value) is not None


def _seconds(timecode: str, clock: Clock, where: str) -> float:
    start = clock.start or "00:00:00:00"
    if not is_timecode(start):
        raise InputError(f"{where}: its video's start timecode, {start!r}, is not HH:MM:SS:FF.")
    drops = ";" in start
    frames = _frames(timecode, clock.rate, drops or ";" in timecode, where)
    elapsed = frames - _frames(start, clock.rate, drops, where)
    day = _frames("24:00:00:00", clock.rate, drops, where)
    if (elapsed + day) / clock.rate < _ACROSS_MIDNIGHT_SECONDS:
        elapsed += day
    if elapsed < 0:
        raise InputError(
            f"{where}: the timecode {timecode} is before its video starts, at {start}. Export the "
            "clip's markers rather than a sequence's."
        )
    return round(elapsed / clock.rate, 6)


def _frames(timecode: str, rate: float, drops: bool, where: str) -> int:
    nominal, frames = round(rate), int(re.split("[:;]", timecode)[-1])
    if frames >= nominal or (drops and (nominal % 30 or abs(nominal - rate) < 0.01)):
        raise InputError(
            f"{where}: the timecode {timecode} does not fit its video's {rate:.5g} frames a second."
        )
    return as_frames(timecode, nominal, drops=drops)


def as_frames(timecode: str, nominal: int, *, drops: bool) -> int:
    """The frames since midnight. `nominal` is the whole number nearest to the frame rate."""
    hours, minutes, seconds, frames = map(int, re.split("[:;]", timecode))
    minutes += 60 * hours
    # Drop-frame skips two numbers in 30 at the start of each minute, except every tenth.
    skipped = nominal // 15 * (minutes - minutes // 10) if drops else 0
    return (60 * minutes + seconds) * nominal + frames - skipped


def of_frames(frames: int, nominal: int, *, drops: bool) -> str:
    """The inverse of `as_frames`."""
    if drops:
        skip = nominal // 15
        tens, rest = divmod(frames, 600 * nominal - 9 * skip)
        frames += skip * (9 * tens + max(rest - skip, 0) // (60 * nominal - skip))
    seconds, frame = divmod(frames, nominal)
    time = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{time}{';' if drops else ':'}{frame:02}"
