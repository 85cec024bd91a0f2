"""The frames on screen at given times, decoding no more of the video than they need."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from tlrr_jax.errors import InputError
from tlrr_jax.video import demuxing
from tlrr_jax.video.container import Timeline, open_video
from tlrr_jax.video.pictures import Display

_SHORTEST_JUMP = 60  # Packets. A jump empties the decoder's pipeline, so a short one gains nothing.
_NEAR_SECONDS = 0.25  # A frame this close to a wanted one may stand for it.
# How many keyframes earlier than the nearest each attempt starts. Some streams (intra refresh)
# give whole pictures only well after a keyframe. The last attempt, None, skips nothing.
_LEADS = (0, 1, None)
_CLOSE_KEYFRAMES_SECONDS = 1.1  # Many phones and cameras write one about every second, or more.


def onto_keyframes(
    timeline: Timeline, times: Float[np.ndarray, " times"]
) -> Float[np.ndarray, " times"]:
    """Moves each time that lies between close keyframes to the nearer, which decodes alone."""
    shown = timeline.times[timeline.keyframes & ~np.isnan(timeline.times)]
    keyframes = np.r_[-np.inf, np.sort(shown), np.inf]
    following = np.searchsorted(keyframes, times + 1e-6)
    before, after = keyframes[following - 1], keyframes[following]
    nearer = np.where(times - before <= after - times + 1e-6, before, after)
    return np.where(after - before <= _CLOSE_KEYFRAMES_SECONDS, nearer, times)


def frames_for(
    timeline: Timeline, times: Float[np.ndarray, " times"]
) -> tuple[Int[np.ndarray, " frames"], Int[np.ndarray, " times"]]:
    """The distinct packets shown at `times`, by time, and each time's place among them."""
    shown = timeline.shown_at(times)
    _, first, where = np.unique(timeline.times[shown], return_index=True, return_inverse=True)
    return shown[first], where


def decode(
    path: Path,
    timeline: Timeline,
    packets: Int[np.ndarray, " frames"],
    frozen: list[float] | None = None,
    side: int | None = None,
) -> Iterator[Image.Image]:
    """An image for each of `packets`, which are in order of time.

    Through damage the last good picture stays, as in a player. Such times are added to `frozen`.
    Larger pictures are shrunk until their shorter side is `side`.
    """
    wanted = timeline.times[packets]
    # A recording may begin between keyframes. Its first picture then stands for the time before.
    opening = int(np.argmax(timeline.keyframes))
    is_early = wanted < timeline.times[opening]
    packets = np.append(packets, [opening] if is_early.any() else packets[:0])
    done = 0
    for lead in _LEADS if timeline.stamped.all() else _LEADS[-1:]:
        if done == len(wanted):
            return
        with open_video(path, timeline) as (container, stream):
            frames = _frames(container, stream, timeline, packets[done:], lead)
            display = None
            for frame, is_near in _on_screen(frames, wanted[done:]):
                is_lost = not (is_near or is_early[done])
                if is_lost and lead is not None:
                    break
                if is_lost and frozen is not None:
                    frozen.append(float(wanted[done]))
                display = display or Display(frame, stream, side)
                done += 1
                yield display(frame)
    if done < len(wanted):
        raise InputError(f"{path} is damaged: none of its frames can be decoded.")


def _on_screen(
    frames: Iterator[tuple[float, av.VideoFrame]], wanted: Float[np.ndarray, " frames"]
) -> Iterator[tuple[av.VideoFrame, bool]]:
    """For each wanted time a frame, and whether it is from about then."""
    if (ahead := next(frames, None)) is None:
        return
    behind = ahead
    for time in wanted.tolist():
        while ahead is not None and ahead[0] < time - 1e-6:
            behind, ahead = ahead, next(frames, None)
        if ahead is not None and ahead[0] - time <= _NEAR_SECONDS:
            yield ahead[1], True
        else:
            yield behind[1], abs(time - behind[0]) <= _NEAR_SECONDS


def _frames(
    container: av.container.InputContainer,
    stream: av.VideoStream,
    timeline: Timeline,
    packets: Int[np.ndarray, " frames"],
    lead: int | None,
) -> Iterator[tuple[float, av.VideoFrame]]:
    """The frames of `packets` and some others, each with its time."""
    wanted = np.full(len(timeline.times), lead is None)
    wanted[packets] = True
    feed = (
        wanted
        if lead is None or stream.codec_context.codec.intra_only
        else _needed(timeline, wanted, lead)
    )
    in_order, place = np.sort(timeline.times), -1
    for frame in _decoded(container, stream, feed, wanted):
        index = frame.pts
        if index is not None and timeline.stamped[index]:
            place = int(np.searchsorted(in_order, timeline.times[index]))
        elif index is not None and timeline.keyframes[index]:
            place = max(place + 1, index)  # Makes up for frames that were lost.
        else:
            place += 1
        if place < len(in_order) and not np.isnan(in_order[place]):
            yield float(in_order[place]), frame


def _decoded(
    container: av.container.InputContainer,
    stream: av.VideoStream,
    feed: Bool[np.ndarray, " packets"],
    wanted: Bool[np.ndarray, " packets"],
) -> Iterator[av.VideoFrame]:
    """Frames whose `pts` is their packet's place in the track, which no jump of the clock moves."""
    decoder = stream.codec_context
    decoder.options, decoder.thread_type = dict(demuxing.DECODER_OPTIONS), "AUTO"

    def attempt(packet: av.Packet | None) -> list[av.VideoFrame]:
        with contextlib.suppress(av.FFmpegError):  # `decode` notices what is missing.
            return decoder.decode(packet)
        return []

    in_file = demuxing.packets(container, stream.index)
    for index, packet in zip(range(len(feed)), in_file, strict=False):
        if feed[index]:
            packet.pts = packet.dts = index
            decoder.skip_frame = "DEFAULT" if wanted[index] else "NONREF"
            yield from attempt(packet)
            if index + 1 == len(feed) or not feed[index + 1]:
                yield from attempt(None)
                decoder.flush_buffers()


def _needed(
    timeline: Timeline, wanted: Bool[np.ndarray, " packets"], lead: int
) -> Bool[np.ndarray, " packets"]:
    """The packets from each wanted one back to a keyframe shown before it, and short gaps.

    The gap before a wanted keyframe is always jumped, so that keyframes alone cost no other frame.
    """
    if wanted.all():
        return wanted
    keyframes = np.union1d(0, np.flatnonzero(timeline.keyframes))
    needed = np.zeros_like(wanted)
    end = 0
    for index in np.flatnonzero(wanted).tolist():
        key = int(np.searchsorted(keyframes, index, side="right")) - 1
        if timeline.times[keyframes[key]] > timeline.times[index]:
            key -= 1  # In an open group of pictures, the frame also draws on the group before.
        start = keyframes[max(key - lead, 0)]
        is_short_gap = 0 <= start - end < _SHORTEST_JUMP and start < index
        needed[end if is_short_gap else start : index + 1] = True
        end = index + 1
    return needed
