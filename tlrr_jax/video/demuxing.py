"""Opens a video file and reads its packets, going on past damage as a player does."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import av

from tlrr_jax import limits
from tlrr_jax.errors import InputError

DECODER_OPTIONS = {"max_pixels": str(limits.FRAME_PIXELS)}  # Also where the size changes midway.
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "none",  # A playlist that poses as a video may open nothing else.
    "merge_pmt_versions": "1",  # Joined broadcasts may carry one track under changing numbers.
}
_MOST_ERRORS_IN_A_ROW = 100
# Only a broadcast's demuxer has that option, and a file's format is not known until it is open.
warnings.filterwarnings("ignore", ".*merge_pmt_versions", module=__name__)


@contextlib.contextmanager
def open_file(path: Path, **options: str) -> Iterator[av.container.InputContainer]:
    """Within the block, every error becomes an `InputError` that names the file."""
    if not path.is_file():
        raise InputError(f"There is no video file at {path}.")
    options |= _CONTAINER_OPTIONS
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", None, DECODER_OPTIONS, options) as opened,
        ):
            yield opened
    except InputError:
        raise
    except Exception as error:  # On odd files, PyAV raises built-in errors of many kinds.
        cause = getattr(error, "strerror", None) or repr(error)
        is_content = isinstance(error, av.FFmpegError) or not isinstance(error, OSError)
        hint = " It may be truncated, or not a video." if is_content else ""
        raise InputError(f"Cannot read {path}: {cause}.{hint}") from error


def packets(container: av.container.InputContainer, *tracks: int) -> Iterator[av.Packet]:
    """The packets of these tracks, or of all, in the file's order.

    A failing disk is not damage: its `OSError` passes, so that half a video is never cached.
    """
    errors = 0
    while errors < _MOST_ERRORS_IN_A_ROW:
        try:
            # Asking for all tracks makes every pass over a damaged file see the same packets.
            for packet in container.demux():
                if packet.size:
                    errors = 0
                    if not tracks or packet.stream_index in tracks:
                        yield packet
            return
        except IndexError:  # PyAV's, after the last packet of a file that gained a track midway.
            return
        except av.FFmpegError:
            errors += 1


def is_default(stream: av.stream.Stream) -> bool:
    return bool(stream.disposition & av.stream.Disposition.default)


def sound_tracks(container: av.container.InputContainer) -> list[av.AudioStream]:
    """Those that can be decoded, the one that a player picks first."""
    known = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return sorted(known, key=lambda stream: not is_default(stream))
