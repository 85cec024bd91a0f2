"""Opens a video file and lists when each frame is shown, without decoding any."""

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

# A file may end this much before its stated duration without being called truncated.
_SLACK_SECONDS, _SLACK_SHARE = 1.0, 0.02
_FALLBACK_RATE = 25
_DECODER_OPTIONS = {"max_pixels": str(limits.FRAME_PIXELS)}  # Also where the size changes midway.


@dataclasses.dataclass(frozen=True)
class Timeline:
    """A video's packets in the file's order. Time 0 is where a player starts."""

    times: Float[np.ndarray, " packets"]  # NaN for a packet that an edit list hides.
    keyframes: Bool[np.ndarray, " packets"]
    duration: float
    # The file's timestamp at time 0, in seconds. None: timestamps are missing or jump back, and
    # frames are timed by counting.
    origin: float | None

    def shown_at(self, times: Float[np.ndarray, " times"]) -> Int[np.ndarray, " times"]:
        """The packet on screen at each time."""
        order = np.argsort(self.times, kind="stable")
        return order[np.maximum(np.searchsorted(self.times[order], times + 1e-6) - 1, 0)]


@contextlib.contextmanager
def open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Within the block, FFmpeg's errors become `InputError`s that name the file."""
    if not path.is_file():
        raise InputError(f"There is no video file at {path}.")
    try:
        # A playlist that poses as a video may open nothing else.
        options = {"protocol_whitelist": "none"}
        with (
            path.open("rb") as file,
            av.open(
                file, "r", None, _DECODER_OPTIONS, options, metadata_errors="ignore"
            ) as container,
        ):
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams:
                held = "only audio" if container.streams.audio else "no pictures"
                raise InputError(f"{path} has no video track: it holds {held}.")
            if streams[0].codec_context is None:
                raise InputError(f"{path} uses a video codec that FFmpeg cannot decode here.")
            pixels = streams[0].width * streams[0].height  # 0 if no frame has been decoded.
            if pixels > limits.FRAME_PIXELS or (not pixels and streams[0].codec.intra_only):
                raise InputError(
                    f"{path} has frames of no size, or of more than the limit of "
                    f"{limits.FRAME_PIXELS:,} pixels."
                )
            streams[0].codec_context.options = dict(_DECODER_OPTIONS)
            yield container, streams[0]
    except (av.FFmpegError, OSError) as error:
        hint = "" if isinstance(error, PermissionError) else " It may be truncated, or not a video."
        raise InputError(f"Cannot read {path}: {error.strerror}.{hint}") from error


def read_timeline(path: Path) -> Timeline:
    """Measures the duration from the packets, since many files state none or a wrong one."""
    with open_video(path) as (container, stream):
        # Per packet: presentation time, decoding time, length, is a keyframe, is hidden.
        table = array.array("d")
        file_end, cut_short = 0.0, False
        for packet in container.demux():
            if not packet.size:
                continue
            tick = float(packet.time_base)
            pts, dts = (np.nan if t is None else t * tick for t in (packet.pts, packet.dts))
            length = (packet.duration or 0) * tick
            file_end, cut_short = max(file_end, pts + length, dts + length), packet.is_corrupt
            if packet.stream_index == stream.index:
                table.extend((pts, dts, length, packet.is_keyframe, packet.is_discard))
        start = None if container.start_time is None else container.start_time / av.time_base
        stated = (container.duration or 0) / av.time_base
        usual_length = 1 / float(stream.guessed_rate or _FALLBACK_RATE)
        is_picture = container.format.name.endswith(("_pipe", "image2"))
        may_end_anywhere = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)

    times, decoding, lengths, keyframes, hidden = np.asarray(table).reshape(-1, 5).T
    if hidden.all():
        raise InputError(f"{path} has no frames. It may be truncated.")
    reached = file_end - min(start or 0, 0)
    falls_short = stated - reached > max(_SLACK_SECONDS, _SLACK_SHARE * stated)
    if (cut_short or falls_short) and not may_end_anywhere:
        of_stated = f" of {stated:.1f} s" if falls_short else ""
        raise InputError(f"{path} is truncated: it breaks off at {reached:.1f} s{of_stated}.")

    if len(times) == 1 and is_picture:
        raise InputError(f"{path} is a picture, not a video.")

    lengths = np.where(lengths > 0, lengths, usual_length)
    origin = None
    if np.isnan(times).any() or (np.diff(decoding) < -_SLACK_SECONDS).any():
        times = np.cumsum(lengths) - lengths
    else:
        times = np.where(hidden, np.nan, times)
        origin = float(np.nanmin(times) if start is None else min(start, np.nanmin(times)))
        times = times - origin
    return Timeline(times, keyframes.astype(bool), float(np.nanmax(times + lengths)), origin)
