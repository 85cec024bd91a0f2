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
_BROADCAST_CODECS = ("eac3", "mp2", "aac")  # Codecs that such a file's sound may switch among.
_MOST_PLACED_CHANNELS = 8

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
            yield _frame(np.nan_to_num(piece).copy(), written)
            written += piece.shape[1]


def padded(frames: Iterator[av.AudioFrame], seconds: float) -> Iterator[av.AudioFrame]:
    """What `read` gives, and then silence until it has lasted so long."""
    written = 0
    for frame in frames:
        written += frame.samples
        yield frame
    if (lacking := round(seconds * RATE) - written) > 0:
        yield _frame(np.zeros((2, lacking), np.float32), written)


def _frame(samples: Samples, place: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
    frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), place
    return frame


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
                for time, samples in _track(container, track, timeline, start, end):
                    if time + samples.shape[1] / RATE > start:
                        is_heard = True
                        yield time, samples
            if is_heard:
                return
        if not may_gain_tracks:
            return


def _track(
    container: av.container.InputContainer, track: int, timeline: Timeline, start: float, end: float
) -> Iterator[tuple[float, Samples]]:
    decoders = [next(s.codec_context for s in container.streams.audio if s.index == track)]
    start -= _RUN_UP_SECONDS
    if is_open_ended := container.format.name in _OPEN_ENDED:
        spares = (av.CodecContext.create(name, "r") for name in _BROADCAST_CODECS)
        decoders += [spare for spare in spares if isinstance(spare, av.AudioCodecContext)]
    if start > 0 and len(timeline.offsets) == 1 and (timeline.entry or not is_open_ended):
        with contextlib.suppress(av.FFmpegError):  # Then it is read from the start.
            container.seek(round((start - timeline.offsets[0]) * av.time_base))
    return _stereo(_between(_timed(container, track, timeline), start, end), decoders)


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


def _between(
    packets: Iterator[tuple[float, av.Packet]], start: float, end: float
) -> Iterator[tuple[float, av.Packet]]:
    previous = -np.inf
    for time, packet in packets:
        if min(time, previous) >= end:  # One packet alone could have a garbled timestamp.
            return
        previous = time
        if start <= time + float((packet.duration or 0) * packet.time_base) and time < end:
            yield time, packet


def _stereo(
    packets: Iterator[tuple[float, av.Packet]], decoders: list[av.AudioCodecContext]
) -> Iterator[tuple[float, Samples]]:
    """Leaves out what cannot be decoded, and follows changes of the rate and the channels."""
    resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
    for time, packet in packets:
        for decoded in _decode(packet, decoders):
            kind = decoded.format.name, decoded.layout.name, decoded.sample_rate
            if kind not in resamplers:
                resamplers[kind] = av.AudioResampler("fltp", "stereo", RATE)
            for frame in resamplers[kind].resample(_mixable(decoded)):
                yield time, frame.to_ndarray()
                time += frame.samples / RATE


def _decode(packet: av.Packet, decoders: list[av.AudioCodecContext]) -> list[av.AudioFrame]:
    for decoder in decoders:
        with contextlib.suppress(av.FFmpegError):
            return decoder.decode(packet)
    return []


def _mixable(frame: av.AudioFrame) -> av.AudioFrame:
    """Studio recorders write many channels with no places. FFmpeg cannot mix those down."""
    channels = frame.layout.nb_channels
    if channels <= _MOST_PLACED_CHANNELS or frame.format.is_planar:
        return frame
    first_two = frame.to_ndarray().reshape(-1, channels)[:, :2].reshape(1, -1)
    stereo = av.AudioFrame.from_ndarray(first_two.copy(), frame.format.name, "stereo")
    stereo.sample_rate = frame.sample_rate
    return stereo
