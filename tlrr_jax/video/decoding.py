"""Upright frames at given times, decoding no more of the video than they need."""

import logging
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from tlrr_jax.errors import InputError
from tlrr_jax.video.container import Timeline, open_video

_log = logging.getLogger(__name__)

_SHORTEST_JUMP = 60  # Packets. A jump empties the decoder's pipeline, so a short one gains nothing.
_NEAR_SECONDS = 1.0  # A frame that cannot be decoded is replaced by the next that can.
_MOST_LOST = 0.1  # The share of frames that may have no replacement that near.
_TURN = Image.Transpose


def frames_for(
    timeline: Timeline, times: Float[np.ndarray, " times"]
) -> tuple[Int[np.ndarray, " frames"], Int[np.ndarray, " times"]]:
    """The distinct packets shown at `times`, by time, and each time's place among them."""
    shown = timeline.shown_at(times)
    _, first, where = np.unique(timeline.times[shown], return_index=True, return_inverse=True)
    return shown[first], where


def decode(
    path: Path, timeline: Timeline, packets: Int[np.ndarray, " frames"]
) -> Iterator[Image.Image]:
    """An image for each of `packets`, which are in order of time."""
    wanted = timeline.times[packets]
    done = lost = 0
    frame, time, upright = None, 0.0, None
    with open_video(path) as (container, stream):
        for count, frame in enumerate(_frames(container, stream, timeline, packets)):
            upright = upright or _Upright(frame, stream)
            if timeline.origin is None:
                time = timeline.times[min(count, len(timeline.times) - 1)]
            elif frame.pts is not None:
                time = frame.pts * float(stream.time_base or 0) - timeline.origin
            while done < len(wanted) and wanted[done] <= time + 1e-6:
                lost += time - wanted[done] > _NEAR_SECONDS
                done += 1
                yield upright(frame)
            if done == len(wanted):
                break
        lost += int(np.sum(wanted[done:] - time > _NEAR_SECONDS))
        if len(wanted) and (frame is None or lost > _MOST_LOST * len(wanted)):
            raise InputError(f"{path} is damaged: too many of its frames cannot be decoded.")
        if lost:
            _log.warning("%s is damaged: %d frames were replaced by others nearby.", path, lost)
        if frame is not None and upright is not None:
            yield from (upright(frame) for _ in wanted[done:])


def _frames(
    container: av.container.InputContainer,
    stream: av.VideoStream,
    timeline: Timeline,
    packets: Int[np.ndarray, " frames"],
) -> Iterator[av.VideoFrame]:
    decoder = stream.codec_context
    decoder.thread_type = "AUTO"
    wanted = np.full(len(timeline.times), timeline.origin is None)
    wanted[packets] = True
    feed = wanted if decoder.codec.intra_only else _needed(timeline, wanted)

    def attempt(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.InvalidDataError:
            return []  # `decode` notices what is missing.

    for index, packet in zip(
        range(len(feed)), (p for p in container.demux(stream) if p.size), strict=False
    ):
        if feed[index]:
            decoder.skip_frame = "DEFAULT" if wanted[index] else "NONREF"
            yield from attempt(packet)
            if index + 1 == len(feed) or not feed[index + 1]:
                yield from attempt(None)
                decoder.flush_buffers()


def _needed(timeline: Timeline, wanted: Bool[np.ndarray, " packets"]) -> np.ndarray:
    """The packets from each wanted one back to a keyframe shown before it, and short gaps."""
    if wanted.all():
        return wanted
    keyframes = np.union1d(0, np.flatnonzero(timeline.keyframes))
    needed = np.zeros_like(wanted)
    end = 0
    for index in np.flatnonzero(wanted).tolist():
        key = np.searchsorted(keyframes, index, side="right") - 1
        if key and timeline.times[keyframes[key]] > timeline.times[index]:
            key -= 1  # In an open group of pictures, the frame also draws on the group before.
        start = keyframes[key]
        needed[end if 0 <= start - end < _SHORTEST_JUMP else start : index + 1] = True
        end = index + 1
    return needed


class _Upright:
    """Applies what a player applies: the pixels' aspect ratio, then rotation and mirroring."""

    def __init__(self, first: av.VideoFrame, stream: av.VideoStream) -> None:
        self._stretch = float(stream.sample_aspect_ratio or 1)
        self._reformatter = av.video.reformatter.VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        sideways = abs(b) > abs(a)
        steps = {
            _TURN.TRANSPOSE: sideways,
            _TURN.FLIP_LEFT_RIGHT: (c if sideways else a) < 0,
            _TURN.FLIP_TOP_BOTTOM: (b if sideways else d) < 0,
        }
        self._steps = [step for step, applies in steps.items() if applies]

    def __call__(self, frame: av.VideoFrame) -> Image.Image:
        width = max(round(frame.width * min(self._stretch, 4)), 1)
        rgb = self._reformatter.reformat(frame, width, frame.height, "rgb24")
        image = Image.fromarray(rgb.to_ndarray())
        for step in self._steps:
            image = image.transpose(step)
        return image
