"""From a file's timestamps, which may be missing or jump, to the clock that a player shows."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

# FFmpeg's own bounds, in seconds, on a step between two timestamps of a broadcast stream.
_LONGEST_STEP, _LONGEST_STEP_BACK = 10.0, 0.1
_SLACK_SECONDS = 1.0

PerPacket = Float[np.ndarray, " packets"]


class Stamps(NamedTuple):
    """What a file says of its packets, in seconds. NaN where it says nothing."""

    shown: PerPacket  # This and the next two are of the picture track.
    decoded: PerPacket
    lengths: PerPacket
    sound: Float[np.ndarray, "sound_packets 2"]  # The timestamp and length of each.


class Clock(NamedTuple):
    times: PerPacket  # When each packet is shown, on a clock that runs on.
    offsets: PerPacket  # What was added to its timestamp.


def continuous(stamps: Stamps, *, is_broadcast: bool) -> Clock:
    """Fills in missing timestamps and closes jumps.

    In a broadcast format, such as MPEG-TS, a jump forward means that recordings were joined. In
    others it means that a picture stays on screen, unless the clock also runs backwards.
    """
    decoded = _filled(stamps.decoded, stamps.lengths)
    delays = stamps.shown - decoded
    usual_delay = 0.0 if np.isnan(delays).all() else float(np.nanmedian(delays))
    delays = np.nan_to_num(delays, nan=usual_delay)

    steps = np.diff(decoded)
    jumps = steps < -(_LONGEST_STEP_BACK if is_broadcast else _SLACK_SECONDS)
    offsets = np.zeros_like(decoded)
    if len(steps) and (is_broadcast or jumps.any()):
        jumps |= _undone_at_once(steps, jumps)
        # While the sound plays on, a gap between pictures is time that passes.
        heard = np.minimum(np.diff(_sound_before(decoded, stamps.sound)), steps)
        expected = np.where(~jumps & (heard > _SLACK_SECONDS), heard, stamps.lengths[:-1])
        jumps |= steps - expected > _LONGEST_STEP
        offsets[1:] = np.cumsum(np.where(jumps, expected - steps, 0))
        longest_delay = _LONGEST_STEP + np.abs(steps[~jumps]).max(initial=0)
        delays[np.abs(delays - usual_delay) > longest_delay] = usual_delay
    return Clock(decoded + delays + offsets, offsets)


def _sound_before(stamps: PerPacket, sound: Float[np.ndarray, "sound_packets 2"]) -> PerPacket:
    starts, lengths = sound[np.argsort(sound[:, 0])].T
    return np.append(0, np.cumsum(lengths))[np.searchsorted(starts, stamps)]


def _filled(stamps: PerPacket, lengths: PerPacket) -> PerPacket:
    """A packet without a timestamp follows on from the one before."""
    counted = np.cumsum(lengths) - lengths
    known = np.flatnonzero(~np.isnan(stamps))
    if not len(known):
        return counted
    last = known[np.maximum(np.searchsorted(known, np.arange(len(stamps)), side="right") - 1, 0)]
    return stamps[last] + (counted - counted[last])


def _undone_at_once(
    steps: Float[np.ndarray, " steps"], back: Bool[np.ndarray, " steps"]
) -> Bool[np.ndarray, " steps"]:
    """The steps to and from one garbled timestamp, which must not shift all that follows."""
    there_and_back = steps[:-1] + steps[1:]
    goes_back = back[:-1] | back[1:]
    pairs = goes_back & (abs(there_and_back) < _SLACK_SECONDS)
    undone = np.zeros_like(back)
    undone[:-1] |= pairs
    undone[1:] |= pairs
    return undone
