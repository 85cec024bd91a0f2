"""Picks a file's picture track and lists when each frame is shown, without decoding any."""

import array
import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import Bool, Float, Int

from tlrr_jax import limits
from tlrr_jax.errors import InputError
from tlrr_jax.readers.annotations import timecode
from tlrr_jax.video import clock, demuxing

# Tracks, and the duration that a file states, may end this far apart and mean nothing by it.
_SLACK_SECONDS, _SLACK_SHARE = 1.0, 0.02
_FALLBACK_RATE, _CLOCK_TICK_RATE = 25, 1000
_FEWEST_MOVING_FRAMES = 5  # A track with fewer is a poster, if another has more.


@dataclasses.dataclass(frozen=True)
class Timeline:
    """A picture track's packets in the file's order. Time 0 is where a player starts."""

    track: int
    times: Float[np.ndarray, " packets"]  # NaN for a packet that an edit list hides.
    keyframes: Bool[np.ndarray, " packets"]
    stamped: Bool[np.ndarray, " packets"]  # False: the file gives no time, so it was counted.
    # What turns the file's timestamps into times: one for each stretch between jumps of its clock.
    offsets: Float[np.ndarray, " stretches"]
    duration: float
    flaw: str | None  # What to warn of, as words that follow the file's name.
    # Set if only a stretch is listed: the track's timestamp to seek to, from where packets count.
    entry: int | None = None

    def shown_at(self, times: Float[np.ndarray, " times"]) -> Int[np.ndarray, " times"]:
        """The packet on screen at each time."""
        order = np.argsort(self.times, kind="stable")
        return order[np.maximum(np.searchsorted(self.times[order], times + 1e-6) - 1, 0)]


@dataclasses.dataclass(frozen=True)
class Header:
    """What a file states about itself."""

    rate: float | None = None  # Frames a second.
    timecode: str | None = None  # Of the first frame. Drop-frame has a `;`.
    duration: float | None = None
    size: tuple[int, int] | None = None  # Width and height.
    channels: int = 2  # Of its sound.


@dataclasses.dataclass
class _Scan:
    """What one pass over all packets finds. Times are the file's own, in seconds."""

    # By picture track, for each packet: shown at, decoded at, length, is a keyframe, is hidden.
    tables: dict[int, "array.array[float]"]
    sound: "array.array[float]"  # For each packet: heard at, length.
    end: float = 0.0
    ends_midway: bool = False  # The last packet is incomplete.

    def table(self, track: int) -> Float[np.ndarray, "packets 5"]:
        return np.asarray(self.tables[track]).reshape(-1, 5)


def read_timeline(path: Path) -> Timeline:
    """Measures the duration from the packets, since many files state none or a wrong one."""
    with demuxing.open_file(path) as container:
        scan = _scan(container, _picture_tracks(path, container))
        stream = _main_track(container, scan)
        _check_size(path, stream)
        shown, decoded, lengths, keyframes, hidden = scan.table(stream.index).T
        if hidden.all():
            raise InputError(f"{path} has no frames. It may be truncated.")
        if len(shown) == 1 and container.format.name.endswith(("_pipe", "image2", "gif")):
            raise InputError(f"{path} is a picture, not a video.")

        is_broadcast = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        lengths = np.where(lengths > 0, lengths, 1 / float(stream.guessed_rate or _FALLBACK_RATE))
        sound = np.asarray(scan.sound).reshape(-1, 2)
        stamps = clock.Stamps(shown, decoded, lengths, sound)
        times, offsets = clock.continuous(stamps, is_broadcast=is_broadcast)
        times = np.where(hidden, np.nan, times)
        origin = _origin(container, float(np.nanmin(times)))
        times, offsets = times - origin, offsets - origin

        duration = float(np.nanmax(times + lengths))
        # A player keeps the last picture on screen for as long as there is sound.
        sound_end = min(sound[-1:].sum() + offsets[-1], duration + sound[:, 1].sum())
        if sound_end > duration + _SLACK_SECONDS:
            duration = float(sound_end)
        flaw = None if is_broadcast else _truncation(container, scan, duration)
        is_key, stamped = keyframes.astype(bool), ~np.isnan(shown)
        return Timeline(stream.index, times, is_key, stamped, np.unique(offsets), duration, flaw)


@contextlib.contextmanager
def open_video(
    path: Path, timeline: Timeline | None = None
) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """The file and the picture track that a player shows. Errors in the block name the file."""
    track = (timeline or read_timeline(path)).track
    with demuxing.open_file(path) as container:
        stream = next(s for s in container.streams.video if s.index == track)
        if timeline and timeline.entry is not None:
            container.seek(timeline.entry, stream=stream)
        yield container, stream


def _picture_tracks(path: Path, container: av.container.InputContainer) -> list[int]:
    cover = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not streams:
        held = "only audio" if container.streams.audio else "no pictures"
        raise InputError(f"{path} has no video track: it holds {held}.")
    return [stream.index for stream in streams]


def _scan(container: av.container.InputContainer, tracks: list[int]) -> _Scan:
    scan = _Scan({track: array.array("d") for track in tracks}, array.array("d"))
    sound = next((stream.index for stream in demuxing.sound_tracks(container)), None)
    ticks = [float(stream.time_base or 0) for stream in container.streams]
    for packet in demuxing.packets(container):
        track = packet.stream_index
        tick, pts, dts = ticks[track], packet.pts, packet.dts
        shown = np.nan if pts is None else pts * tick
        decoded = np.nan if dts is None else dts * tick
        length = (packet.duration or 0) * tick
        scan.end = max(scan.end, shown + length, decoded + length)
        scan.ends_midway = packet.is_corrupt
        if track in scan.tables:
            row = shown, decoded, length, packet.is_keyframe, packet.is_discard
            scan.tables[track].extend(row)
        elif track == sound and pts is not None and not packet.is_discard:
            scan.sound.extend((shown, length))
    return scan


def _main_track(container: av.container.InputContainer, scan: _Scan) -> av.VideoStream:
    """One that moves, then one that can be decoded, then the default, then the largest."""

    def merit(stream: av.VideoStream) -> tuple[int, bool, bool, int]:
        frames = min(len(scan.table(stream.index)), _FEWEST_MOVING_FRAMES)
        is_known = stream.codec_context is not None
        pixels = stream.codec_context.width * stream.codec_context.height if is_known else 0
        return frames, is_known, demuxing.is_default(stream), pixels

    return max((s for s in container.streams.video if s.index in scan.tables), key=merit)


def _check_size(path: Path, stream: av.VideoStream) -> None:
    if stream.codec_context is None:
        raise InputError(f"{path} uses a video codec that FFmpeg cannot decode here.")
    # The size is 0 if no frame has been decoded.
    pixels = stream.codec_context.width * stream.codec_context.height
    if pixels > limits.FRAME_PIXELS or (not pixels and stream.codec.intra_only):
        raise InputError(
            f"{path} has frames of no size, or of more than the limit of "
            f"{limits.FRAME_PIXELS:,} pixels."
        )


def _origin(container: av.container.InputContainer, first_picture: float) -> float:
    """The timestamp at which a player starts: the first picture's, or that of earlier sound."""
    if container.start_time is None:
        return first_picture
    return min(container.start_time / av.time_base, first_picture)


def _truncation(container: av.container.InputContainer, scan: _Scan, duration: float) -> str | None:
    stated = (container.duration or 0) / av.time_base
    reached = scan.end - min(container.start_time or 0, 0) / av.time_base
    falls_short = stated - reached > max(_SLACK_SECONDS, _SLACK_SHARE * stated)
    if not (falls_short or scan.ends_midway):
        return None
    of_stated = f" of {stated:.1f} s" if falls_short else ""
    return f"is truncated: it breaks off at {duration:.1f} s{of_stated}, and is read up to there"


def read_timecode(path: Path) -> timecode.Clock:
    """The frame rate and start timecode, which give an editor's timecode its meaning."""
    header = read_header(path)
    if not header.rate:
        raise InputError(f"{path} states no frame rate, so timecode cannot be read against it.")
    return timecode.Clock(header.rate, header.timecode)


def read_header(path: Path) -> Header:
    """Reads the whole file only if it has several picture tracks, or states no duration."""
    with demuxing.open_file(path) as container:
        tracks, duration = (
            _picture_tracks(path, container),
            (container.duration or 0) / av.time_base,
        )
        if len(tracks) > 1 or duration <= 0:
            timeline = read_timeline(path)
            tracks, duration = [timeline.track], timeline.duration
        stream = next(each for each in container.streams.video if each.index == tracks[0])
        _check_size(path, stream)
        # Where frames come unevenly, FFmpeg's guess can be the tick of the file's clock.
        rates = (stream.guessed_rate, stream.average_rate)
        rate = next((float(rate) for rate in rates if rate and rate < _CLOCK_TICK_RATE), None)
        # QuickTime has it on a track, MXF on the file, and Matroska in capitals.
        tags = [stream.metadata, container.metadata, *(each.metadata for each in container.streams)]
        starts = (value for of in tags for key, value in of.items() if key.lower() == "timecode")
        channels = next(
            (sound.codec_context.channels for sound in demuxing.sound_tracks(container)), 0
        )
        codec = stream.codec_context
        size = (codec.width, codec.height) if codec.width else None
        return Header(rate, next(starts, None), duration, size, channels)
