"""A video file's frame rate and start timecode, which give an editor's timecode its meaning."""

from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.readers.annotations.timecode import Clock
from tlrr_jax.video.container import open_video


def read_clock(path: Path) -> Clock:
    with open_video(path) as (container, stream):
        rate = stream.guessed_rate or stream.average_rate
        # QuickTime has it on a track, MXF on the file, and Matroska in capitals.
        tags = [stream.metadata, container.metadata, *(each.metadata for each in container.streams)]
        starts = [value for of in tags for key, value in of.items() if key.lower() == "timecode"]
    if not rate:
        raise InputError(f"{path} states no frame rate, so timecode cannot be read against it.")
    return Clock(float(rate), starts[0] if starts else None)
