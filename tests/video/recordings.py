"""Videos with sound, as recorders write them. Brightness tells the time, and 6 to 7 s beeps."""

from fractions import Fraction

import av
import numpy as np

from tests.video.frames import grey


def record(
    path,
    span=(0, 10),
    *,
    pictures=None,
    clock=0,
    codec="libx264",
    sound="aac",
    layout="stereo",
    rate=48_000,
):
    """The `span` of the scene, with timestamps from `clock`. `pictures` are the frames' times."""
    start, end = span
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, 25, {"g": "25"}, width=64, height=48)
        audio = container.add_stream(sound, rate, layout=layout) if sound else None
        for step in range(25 * start, 25 * end):
            time, stamp = step / 25, step + 25 * (clock - start)
            if pictures is None or time in pictures:
                frame = av.VideoFrame.from_ndarray(grey(time), "rgb24")
                frame.pts, frame.time_base = stamp, Fraction(1, 25)
                container.mux(video.encode(frame))
            if audio:
                wave = (
                    20_000 * np.sin(np.arange(rate // 25) * 1000 * np.pi / rate) * (6 <= time < 7)
                )
                samples = wave.astype(np.int16).repeat(audio.codec_context.layout.nb_channels)[None]
                piece = av.AudioFrame.from_ndarray(samples, "s16", layout)
                piece.sample_rate, piece.time_base = rate, Fraction(1, rate)
                piece.pts = stamp * rate // 25
                container.mux(audio.encode(piece))
        container.mux([*video.encode(), *(audio.encode() if audio else ())])
    return path


def join(path, parts):
    """Recordings written one after another into one file."""
    path.write_bytes(b"".join(record(path, **part).read_bytes() for part in parts))
    return path


def beeps(path):
    """When the sound starts and stops being loud."""
    with av.open(str(path)) as clip:
        loud = [f.time for f in clip.decode(audio=0) if np.abs(f.to_ndarray()).max() > 0.2]
    return loud[0], loud[-1]
