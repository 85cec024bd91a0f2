"""Cuts a moment out as an upright H.264 file with its sound."""

import io
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from tlrr_jax.video import clip_mark, sound
from tlrr_jax.video.container import Timeline
from tlrr_jax.video.decoding import decode, frames_for

_TICK = Fraction(1, 90_000)
_PREVIEW_SIDE, _PREVIEW_RATE = 270, 15  # Sizes are of the shorter side.
_STREAM_SIDE = 540
# Fragments that a browser plays as they arrive, each timed as we say and not by an edit list.
_FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "200000"}
_QUICK = {"crf": "23", "preset": "ultrafast", "tune": "zerolatency", "g": "30"}
_LONGEST_HOLD = 0.25  # Seconds. A picture that stays longer is repeated, or the clip ends early.
_BT601 = 6  # FFmpeg's number for the matrix that turns our RGB frames back into YUV.


def cut(
    path: Path, timeline: Timeline, start: float, end: float, out: Path, *, preview: bool = False
) -> None:
    """Encodes afresh: a copy could only start at a keyframe, which may be seconds early.

    A `preview` is small enough to embed in a page.
    """
    times = _frame_times(timeline, start, end, preview=preview)
    frames = _frames(path, timeline, times, _PREVIEW_SIDE if preview else None)
    first = next(frames)
    samples = sound.read(path, timeline, start, end)
    opening = list(itertools.islice(samples, 1))

    with av.open(str(out.resolve()), "w", "mp4", {"movflags": "faststart"}) as container:
        options = {"crf": "30" if preview else "20", "preset": "veryfast"}
        video = _add_h264(container, first, len(times) / (end - start), options)
        video.codec_context.thread_type = "AUTO"
        if opening:
            audio = container.add_stream("aac", sound.RATE, layout="stereo")
            audio.codec_context.bit_rate = 32_000 if preview else 128_000
            for piece in itertools.chain(opening, samples, [None]):
                container.mux(audio.encode(piece))
        for frame in itertools.chain([first], frames):
            container.mux(video.encode(frame))
        container.mux(video.encode())
    clip_mark.add(out)


def stream(
    path: Path, timeline: Timeline, start: float, end: float, *, with_sound: bool
) -> Iterator[bytes]:
    """A small fragmented MP4, timed from 0, in pieces as it is encoded.

    `with_sound`, it has sound from end to end, since a browser waits wherever a track has a gap.
    """
    times = _frame_times(timeline, start, end, preview=False)
    frames = _frames(path, timeline, times, _STREAM_SIDE)
    first, written = next(frames), _Written()
    stops = np.round((np.append(times[1:], end) - start) / float(_TICK)).astype(int).tolist()
    samples = sound.padded(sound.read(path, timeline, start, end), end - start)
    with av.open(written, "w", "mp4", _FRAGMENTED) as container:
        video = _add_h264(container, first, len(times) / (end - start), _QUICK)
        audio = container.add_stream("aac", sound.RATE, layout="stereo") if with_sound else None

        def mux_sound(piece: av.AudioFrame | None) -> None:
            # The encoder's run-up lies before 0. Kept, it would shift both tracks.
            packets = audio.encode(piece) if audio else []
            container.mux([packet for packet in packets if (packet.pts or 0) >= 0])

        heard = 0
        for frame, stop in zip(itertools.chain([first], frames), stops, strict=True):
            while audio and heard < stop * _TICK * sound.RATE and (piece := next(samples, None)):
                mux_sound(piece)
                heard += piece.samples
            for packet in video.encode(frame):
                packet.duration = stop - (frame.pts or 0)
                container.mux(packet)
            yield from written.take()
        mux_sound(None)
    yield from written.take()


class _Written(io.RawIOBase):
    """A file that only collects what is written to it."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        taken, self._pieces = self._pieces, []
        return taken


def _frames(
    path: Path, timeline: Timeline, times: Float[np.ndarray, " frames"], side: int | None
) -> Iterator[av.VideoFrame]:
    """What is on screen at each of `times`, timed from the first."""
    packets, where = frames_for(timeline, times)
    shown = zip(decode(path, timeline, packets, side=side), np.bincount(where), strict=True)
    pictures = (picture for image, count in shown for picture in [image] * count)
    for time, picture in zip(times, pictures, strict=True):
        frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
        frame.pts, frame.time_base = round((time - times[0]) / _TICK), _TICK
        yield frame


def _add_h264(
    container: av.container.OutputContainer,
    first: av.VideoFrame,
    rate: float,
    options: dict[str, str],
) -> av.VideoStream:
    video = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
    codec = video.codec_context
    codec.width, codec.height = (max(side // 2 * 2, 2) for side in (first.width, first.height))
    video.codec_context.time_base, video.codec_context.colorspace = _TICK, _BT601
    return video


def _frame_times(
    timeline: Timeline, start: float, end: float, *, preview: bool
) -> Float[np.ndarray, " frames"]:
    changes = np.arange(start, end, 1 / _PREVIEW_RATE) if preview else np.sort(timeline.times)
    edges = [start, *changes[(changes > start + 1e-3) & (changes < end - 1e-3)], end]
    times = np.concatenate([np.arange(a, b, _LONGEST_HOLD) for a, b in itertools.pairwise(edges)])
    return times[np.diff(times, append=np.inf) > 2 * _TICK]
