"""Cuts a moment out as an upright H.264 file with its sound."""

import itertools
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from tlrr_jax.video import clip_mark, sound
from tlrr_jax.video.container import Timeline
from tlrr_jax.video.decoding import decode, frames_for

_TICK = Fraction(1, 90_000)
_PREVIEW_SIDE, _PREVIEW_RATE = 480, 15
_LONGEST_HOLD = 0.25  # Seconds. A picture that stays longer is repeated, or the clip ends early.
_BT601 = 6  # FFmpeg's number for the matrix that turns our RGB frames back into YUV.


def cut(
    path: Path, timeline: Timeline, start: float, end: float, out: Path, *, preview: bool = False
) -> None:
    """Encodes afresh: a copy could only start at a keyframe, which may be seconds early.

    A `preview` is small enough to embed in a page.
    """
    times = _frame_times(timeline, start, end, preview=preview)
    packets, where = frames_for(timeline, times)
    images = decode(path, timeline, packets)
    first = next(images)
    shown = zip(itertools.chain([first], images), np.bincount(where), strict=True)
    pictures = (picture for image, count in shown for picture in [image] * count)
    samples = sound.read(path, timeline, start, end)
    opening = list(itertools.islice(samples, 1))

    with av.open(str(out.resolve()), "w", "mp4", {"movflags": "faststart"}) as container:
        rate = Fraction(len(times) / (end - start)).limit_denominator(1001)
        options = {"crf": "30" if preview else "20", "preset": "veryfast"}
        video = container.add_stream("libx264", rate, options)
        scale = min(_PREVIEW_SIDE / max(first.size), 1) if preview else 1
        video.width, video.height = (max(round(side * scale) // 2 * 2, 2) for side in first.size)
        video.codec_context.time_base, video.codec_context.colorspace = _TICK, _BT601
        video.codec_context.thread_type = "AUTO"
        if opening:
            audio = container.add_stream("aac", sound.RATE, layout="stereo")
            audio.codec_context.bit_rate = 32_000 if preview else 128_000
            for piece in itertools.chain(opening, samples, [None]):
                container.mux(audio.encode(piece))
        for time, picture in zip(times, pictures, strict=True):
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round((time - start) / _TICK), _TICK
            container.mux(video.encode(frame))
        container.mux(video.encode())
    clip_mark.add(out)


def _frame_times(
    timeline: Timeline, start: float, end: float, *, preview: bool
) -> Float[np.ndarray, " frames"]:
    changes = np.arange(start, end, 1 / _PREVIEW_RATE) if preview else np.sort(timeline.times)
    edges = [start, *changes[(changes > start + 1e-3) & (changes < end - 1e-3)], end]
    times = np.concatenate([np.arange(a, b, _LONGEST_HOLD) for a, b in itertools.pairwise(edges)])
    return times[np.diff(times, append=np.inf) > 2 * _TICK]
