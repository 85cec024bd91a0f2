"""Cuts a moment out as an upright H.264 file with its sound."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from tlrr_jax.video.container import Timeline, open_video
from tlrr_jax.video.decoding import decode, frames_for

_TICK = Fraction(1, 90_000)
_SOUND_RATE = 48_000
_PREVIEW_SIDE, _PREVIEW_RATE = 480, 15
_BT601 = 6  # FFmpeg's number for the matrix that turns our RGB frames back into YUV.


def cut(
    path: Path, timeline: Timeline, start: float, end: float, out: Path, *, preview: bool = False
) -> None:
    """Encodes afresh: a copy could only start at a keyframe, which may be seconds early.

    A `preview` is small enough to embed in a page.
    """
    inside = timeline.times[(timeline.times > start + 1e-3) & (timeline.times < end - 1e-3)]
    if preview:
        inside = np.arange(start, end - 1e-3, 1 / _PREVIEW_RATE)
    packets, _ = frames_for(timeline, np.append(start, inside))
    times = np.append(0, timeline.times[packets[1:]] - start)
    images = decode(path, timeline, packets)
    first = next(images)
    sound = _sound(path, start + (timeline.origin or 0), end - start)
    opening = list(itertools.islice(sound, 1))

    with av.open(str(out.resolve()), "w", "mp4", {"movflags": "faststart"}) as container:
        rate = Fraction(len(times) / (end - start)).limit_denominator(1001)
        options = {"crf": "30" if preview else "20", "preset": "veryfast"}
        video = container.add_stream("libx264", rate, options)
        scale = min(_PREVIEW_SIDE / max(first.size), 1) if preview else 1
        video.width, video.height = (max(round(side * scale) // 2 * 2, 2) for side in first.size)
        video.codec_context.time_base, video.codec_context.colorspace = _TICK, _BT601
        video.codec_context.thread_type = "AUTO"
        if opening:
            audio = container.add_stream("aac", _SOUND_RATE, layout="stereo")
            audio.codec_context.bit_rate = 32_000 if preview else 128_000
            for samples in itertools.chain(opening, sound, [None]):
                container.mux(audio.encode(samples))
        for time, image in zip(times, itertools.chain([first], images), strict=True):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            container.mux(video.encode(frame))
        container.mux(video.encode())


def _sound(path: Path, start: float, length: float) -> Iterator[av.AudioFrame]:
    """The first sound track from the file's timestamp `start`, timed from 0."""
    with open_video(path) as (container, _):
        resampler = av.AudioResampler("fltp", "stereo", _SOUND_RATE)
        for stream in container.streams.audio[:1]:
            if stream.codec_context is None:
                return
            if start > 1:
                container.seek(round((start - 1) * av.time_base))
            for decoded in container.decode(stream):
                for frame in resampler.resample(decoded):
                    if frame.time is None or (time := frame.time - start) >= length:
                        return
                    if time >= 0:
                        frame.pts = round(time * _SOUND_RATE)
                        frame.time_base = Fraction(1, _SOUND_RATE)
                        yield frame
