"""Moments as exports hold them: tied to their video's file, lengthened, and on its frames."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Moment
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.video.container import Header, read_header

_log = logging.getLogger(__name__)
_NTSC = 1000 / 1001


@dataclasses.dataclass(frozen=True)
class VideoFile:
    """As much as is known of a video's file. Of a feature file's video, that is nothing."""

    path: Path | None = None
    header: Header = dataclasses.field(default_factory=Header)

    @classmethod
    def at(cls, path: Path | None) -> "VideoFile":
        """A file that cannot be read keeps its path."""
        if path is None:
            return cls()
        try:
            return cls(path.absolute(), read_header(path))
        except InputError as error:
            _log.warning("%s Its frame rate and timecode are not known.", error)
            return cls(path.absolute())

    def reaching(self, time: float) -> "VideoFile":
        """Recordings that were joined into one file state the length of only one of them."""
        if (self.header.duration or math.inf) >= time:
            return self
        return VideoFile(self.path, dataclasses.replace(self.header, duration=time))

    @property
    def frames(self) -> "Frames | None":
        return Frames.of(self.header.rate, self.header.timecode) if self.header.rate else None


class Frames(NamedTuple):
    """How a video's frames are counted."""

    rate: float
    drops: bool = False  # Whether its timecode is drop-frame.
    first: int = 0  # The first frame's timecode, in frames since midnight.

    @classmethod
    def of(cls, rate: float, start: str | None) -> "Frames":
        nominal = cls(rate).nominal
        # Files and sheets round 30000/1001, which over a day of timecode would add up.
        if math.isclose(rate, nominal * _NTSC, rel_tol=2e-4):
            rate = nominal * 1000 / 1001
        if not (start and timecode.is_timecode(start)):
            return cls(rate)
        drops = ";" in start and nominal % 30 == 0
        return cls(rate, drops, timecode.as_frames(start, nominal, drops=drops))

    @property
    def nominal(self) -> int:
        return max(round(self.rate), 1)

    @property
    def is_ntsc(self) -> bool:
        return math.isclose(self.rate, self.nominal * _NTSC)

    def at(self, seconds: float) -> int:
        """The number of the frame that starts nearest to this time."""
        return round(seconds * self.rate)

    def timecode(self, frame: int) -> str:
        return timecode.of_frames(self.first + frame, self.nominal, drops=self.drops)


class Hit(NamedTuple):
    sentence: str
    moment: Moment
    file: VideoFile

    @classmethod
    def of(cls, sentence: str, moment: Moment, file: VideoFile, pad: float = 0.0) -> "Hit":
        """`pad` stops at the video's ends. A moment keeps at least one frame."""
        last = file.header.duration or math.inf
        start, end = max(moment.start - pad, 0.0), min(moment.end + pad, last)
        if frames := file.frames:
            after = max(frames.at(end), 1)
            start, end = min(frames.at(start), after - 1) / frames.rate, after / frames.rate
        return cls(sentence, dataclasses.replace(moment, start=start, end=end), file)


class Cut(NamedTuple):
    """A hit whose file and frame rate are known, which an editor needs."""

    sentence: str
    path: Path
    header: Header
    frames: Frames
    start: int  # From the file's first frame, which is 0.
    end: int  # The first frame after it.

    @classmethod
    def of(cls, hit: Hit) -> "Cut | None":
        sentence, moment, file = hit
        if file.path is None or (frames := file.frames) is None:
            return None
        span = frames.at(moment.start), frames.at(moment.end)
        return cls(sentence, file.path, file.header, frames, *span)

    @property
    def file_length(self) -> int:
        return self.frames.at(self.header.duration) if self.header.duration else self.end
