"""Real videos for the benchmarks of encoding: their frames, and copies in other sizes."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from tlrr_jax.video import container, decoding

RATE = 30


def each_second(
    path: Path, timeline: container.Timeline | None = None, side: int | None = None
) -> Iterator[Image.Image]:
    """The frames that `tlrr extract` encodes."""
    timeline = timeline or container.read_timeline(path)
    count = max(int(timeline.duration + 0.5), 1)
    times = (np.arange(count) + 0.5) * timeline.duration / count
    packets, _ = decoding.frames_for(timeline, times)
    return decoding.decode(path, timeline, packets, None, side)


def write_resized(
    sources: Iterable[Path], out: Path, seconds: int, height: int, options: Mapping[str, str]
) -> None:
    """The sources one after another, as H.264 of 16:9 with the encoder's `options`."""

    def frames() -> Iterator[av.VideoFrame]:
        for source in sources:
            with av.open(source) as file:
                yield from file.decode(video=0)

    with av.open(out, "w") as file:
        stream = file.add_stream("libx264", RATE, dict(options))
        stream.codec_context.width, stream.codec_context.height = height * 16 // 9, height
        for number, frame in enumerate(itertools.islice(frames(), RATE * seconds)):
            resized = frame.reformat(stream.codec_context.width, height, "yuv420p")
            resized.pts, resized.time_base = number, Fraction(1, RATE)
            resized.pict_type = av.video.frame.PictureType.NONE  # Or its keyframes are copied.
            file.mux(stream.encode(resized))
        file.mux(stream.encode())
