"""A library video for the browser: the file itself if that will play, and else made on demand."""

import functools
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from tlrr_jax.errors import InputError
from tlrr_jax.video import container, cutting, decoding, demuxing, seeking
from tlrr_jax.video.container import Timeline

LONGEST_STREAM = 60.0  # Seconds. The page asks for the next stretch as it nears the end of one.
_STILL_SIDE = 270
# By FFmpeg's names. A browser that lacks a picture codec says so, but without a sound codec it
# plays in silence. So only sound that all of them have is listed.
_MEDIA_TYPES = {"mov,mp4,m4a,3gp,3g2,mj2": "video/mp4", "matroska,webm": "video/webm"}
_PICTURE_CODECS = {"video/mp4": ("h264", "hevc", "vp9", "av1"), "video/webm": ("vp8", "vp9", "av1")}
_SOUND_CODECS = {"video/mp4": ("aac", "mp3"), "video/webm": ("opus", "vorbis")}
_STARTS_AT_ZERO = 0.01  # Seconds. Browsers disagree on the clock of a file that starts later.


class Playable(NamedTuple):
    path: Path
    duration: float

    @property
    def media_type(self) -> str | None:
        """None unless a browser may play the file as it is, with our tracks and on our clock."""
        with demuxing.open_file(self.path) as file:
            kind = _MEDIA_TYPES.get(file.format.name)
            pictures, sounds = file.streams.video, file.streams.audio
            if not kind or len(pictures) != 1 or len(sounds) > 1:
                return None
            is_plain = (
                _codec(pictures[0]) in _PICTURE_CODECS[kind]
                and all(_codec(sound) in _SOUND_CODECS[kind] for sound in sounds)
                and abs((file.start_time or 0) / av.time_base) < _STARTS_AT_ZERO
                and abs((file.duration or 0) / av.time_base - self.duration) <= 1
            )
            return kind if is_plain else None

    @property
    def has_sound(self) -> bool:
        with demuxing.open_file(self.path) as file:
            return bool(demuxing.sound_tracks(file))

    def still(self, time: float) -> bytes:
        """The frame on screen then, as a small JPEG."""
        time = min(time, self.duration)
        timeline = self._timeline(time, time)
        packets, _ = decoding.frames_for(timeline, np.array([time]))
        [image] = decoding.decode(self.path, timeline, packets, side=_STILL_SIDE)
        image.save(jpeg := io.BytesIO(), "jpeg", quality=82)
        return jpeg.getvalue()

    def stream(self, start: float, end: float) -> Iterator[bytes]:
        """A file that cannot be read fails here, while the answer can still say so."""
        start, end = self._within(start, min(end, start + LONGEST_STREAM))
        timeline = self._timeline(start, end)
        pieces = cutting.stream(self.path, timeline, start, end, with_sound=self.has_sound)
        return itertools.chain([next(pieces)], pieces)

    def cut(self, start: float, end: float, out: Path) -> None:
        start, end = self._within(start, end)
        cutting.cut(self.path, self._timeline(start, end), start, end, out)

    def _within(self, start: float, end: float) -> tuple[float, float]:
        if start >= self.duration:
            raise InputError(f"{self.path.name} ends at {self.duration:g} s, before {start:g} s.")
        return start, min(end, self.duration)

    def _timeline(self, start: float, end: float) -> Timeline:
        nearby = seeking.stretch_timeline(self.path, start, end, self.duration)
        return nearby or _whole_timeline(self.path, self.path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=64)
def _whole_timeline(path: Path, _changed_at: int) -> Timeline:
    return container.read_timeline(path)


def _codec(stream: av.VideoStream | av.AudioStream) -> str | None:
    return stream.codec_context.codec.canonical_name if stream.codec_context else None
