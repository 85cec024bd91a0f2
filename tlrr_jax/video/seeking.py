"""Lists the packets of one stretch of a video, without reading the rest of its file."""

import contextlib
from pathlib import Path

import av
import numpy as np

from tlrr_jax.video import demuxing
from tlrr_jax.video.container import Timeline

# Seconds before the stretch to seek to. Files without an index land between keyframes.
_RUN_UPS = (0, 2, 15)
_SLACK_SECONDS = 1.0


def stretch_timeline(path: Path, start: float, end: float, duration: float) -> Timeline | None:
    """None where the file's timestamps are not simply its clock. Then `read_timeline` is needed.

    `duration` is what that has measured. A file whose clock jumps states another one.
    """
    with demuxing.open_file(path) as container, contextlib.suppress(av.FFmpegError):
        stated = (container.duration or 0) / av.time_base
        if len(container.streams.video) != 1 or container.start_time is None:
            return None
        if container.format.name == "mpeg":  # After a seek, its frames can be stamped wrongly.
            return None
        origin = container.start_time / av.time_base
        # Matroska states where it ends, and other formats how long they last.
        if min(abs(stated - duration), abs(stated - origin - duration)) > _SLACK_SECONDS:
            return None
    for run_up in _RUN_UPS:
        with demuxing.open_file(path) as container, contextlib.suppress(av.FFmpegError):
            if timeline := _listed(container, origin, start - run_up, start, end, duration):
                return timeline
    return None


def _listed(
    container: av.container.InputContainer,
    origin: float,
    seek_to: float,
    start: float,
    end: float,
    duration: float,
) -> Timeline | None:
    """None unless every packet is stamped, and a keyframe leads up to `start`."""
    stream = container.streams.video[0]
    tick = float(stream.time_base or 0)
    entry = int((seek_to + origin) / tick) if seek_to > 0 else None
    if entry is not None:
        container.seek(entry, stream=stream)
    shown, is_key = [], []
    for packet in demuxing.packets(container, stream.index):
        if packet.pts is None:
            return None
        shown.append(np.nan if packet.is_discard else packet.pts * tick - origin)
        is_key.append(packet.is_keyframe)
        # Frames are stored out of order, but none is shown before it is decoded.
        if packet.dts is not None and packet.dts * tick - origin > end + _SLACK_SECONDS:
            break
    times, keyframes = np.array(shown), np.array(is_key, bool)
    if np.isnan(times).all() or not (entry is None or (times[keyframes] <= start).any()):
        return None
    stamped, offsets = np.ones_like(keyframes), np.array([-origin])
    return Timeline(stream.index, times, keyframes, stamped, offsets, duration, None, entry)
