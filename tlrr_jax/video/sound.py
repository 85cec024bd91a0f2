"""A stretch of a video's sound as unbroken stereo, in step with its pictures."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from jaxtyping import Float

from tlrr_jax.video import demuxing
from tlrr_jax.video.container import Timeline

RATE = 48_000
_RUN_UP_SECONDS = 1.0  # A decoder needs some packets before its output is right.
_JITTER = RATE // 25  # Samples by which timestamps may be off before sound is padded or trimmed.
# These formats may gain a track midway, which PyAV sees only if FFmpeg looks that far on opening.
_OPEN_ENDED = ("flv", "mpeg", "mpegts")
_LOOK_FAR = {"probesize": str(2**29), "analyzeduration": str(2**40), "scan_all_pmts": "1"}

Samples = Float[np.ndarray, "2 samples"]


def read(path: Path, timeline: Timeline, start: float, end: float) -> Iterator[av.AudioFrame]:
    """The sound from `start` to `end`, timed from 0. Nothing if there is none."""
    written, total = 0, round((end - start) * RATE)
    for time, samples in _first_track_heard(path, timeline, start, end):
        gap = min(round((time - start) * RATE), total) - written
        if written and abs(gap) <= _JITTER:
            gap = 0
        piece = np.pad(samples, ((0, 0), (gap, 0))) if gap > 0 else samples[:, -gap:]
        if (piece := piece[:, : total - written]).size:
            frame = av.AudioFrame.from_ndarray(np.nan_to_num(piece).copy(), "fltp", "stereo")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), written
            written += frame.samples
            yield frame


def _first_track_heard(
    path: Path, timeline: Timeline, start: float, end: float
) -> Iterator[tuple[float, Samples]]:
    for options in {}, _LOOK_FAR:
        with demuxing.open_file(path, **options) as container:
            tracks = [stream.index for stream in demuxing.sound_tracks(container)]
            may_gain_tracks = container.format.name in _OPEN_ENDED
        for track in tracks:
            is_heard = False
            with demuxing.open_file(path, **options) as container:
                if start > _RUN_UP_SECONDS and len(timeline.offsets) == 1 and not may_gain_tracks:
                    stamp = start - _RUN_UP_SECONDS - timeline.offsets[0]
                    with contextlib.suppress(av.FFmpegError):  # Then it is read from the start.
                        container.seek(round(stamp * av.time_base))
                for time, samples in _stereo(_timed(container, track, timeline), start, end):
                    is_heard = True
                    yield time, samples
            if is_heard:
                return
        if not may_gain_tracks:
            return


def _timed(
    container: av.container.InputContainer, track: int, timeline: Timeline
) -> Iterator[tuple[float, av.Packet]]:
    """Where the clock jumps, sound belongs to the stretch that puts it nearest to the pictures
    stored beside it."""
    picture_times = iter(np.nan_to_num(timeline.times).tolist())
    picture_time = time = 0.0
    for packet in demuxing.packets(container, track, timeline.track):
        if packet.stream_index == timeline.track:
            picture_time = next(picture_times, picture_time)
            continue
        tick = float(packet.time_base)
        if packet.pts is not None:
            times = packet.pts * tick + timeline.offsets
            time = float(times[np.abs(times - picture_time).argmin()])
        yield time, packet
        time += (packet.duration or 0) * tick


def _stereo(
    packets: Iterator[tuple[float, av.Packet]], start: float, end: float
) -> Iterator[tuple[float, Samples]]:
    """Leaves out what cannot be decoded, and follows changes of the rate and the channels."""
    resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
    previous = -np.inf
    for time, packet in packets:
        if min(time, previous) >= end:  # One packet alone could have a garbled timestamp.
            return
        previous = time
        if not start - _RUN_UP_SECONDS <= time + (packet.duration or 0) * packet.time_base:
            continue
        with contextlib.suppress(av.FFmpegError):
            for decoded in packet.decode():
                assert isinstance(decoded, av.AudioFrame)
                kind = decoded.format.name, decoded.layout.name, decoded.sample_rate
                if kind not in resamplers:
                    resamplers[kind] = av.AudioResampler("fltp", "stereo", RATE)
                for frame in resamplers[kind].resample(decoded):
                    if start - frame.samples / RATE < time < end:
                        yield time, frame.to_ndarray()
                    time += frame.samples / RATE
