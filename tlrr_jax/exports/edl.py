"""Cuts as CMX 3600 edit decision lists.

OpenTimelineIO's adapter is not used: it writes no sound and no `FCM` line, and takes all footage
at 29.97 frames a second for drop-frame.
"""

from collections import defaultdict
from collections.abc import Sequence

from tlrr_jax.exports.hits import Cut, Frames
from tlrr_jax.exports.texts import one_line

_MOST_EVENTS, _LONGEST_TITLE = 999, 70  # The format's limits.
_TRACKS = {0: "V", 1: "B"}  # By the channels of sound. With more, it is AA/V.


def lists(cuts: Sequence[Cut]) -> dict[str, Sequence[Cut]]:
    """The cuts of each list, by a part of its file's name. A list has one kind of timecode."""
    kinds = defaultdict(list)
    for cut in cuts:
        kinds[f"{cut.frames.rate:.5g}fps{'-drop' * cut.frames.drops}"].append(cut)
    return {
        f"{kind}-{first // _MOST_EVENTS + 1}" if first else kind: alike[first:][:_MOST_EVENTS]
        for kind, alike in kinds.items()
        for first in range(0, len(alike), _MOST_EVENTS)
    }


def as_edl(cuts: Sequence[Cut], title: str) -> str:
    """One of `lists`, its cuts end to end from 01:00:00:00."""
    rate, drops, _ = cuts[0].frames if cuts else Frames(25)
    record, at = Frames.of(rate, "01:00:00;00" if drops else "01:00:00:00"), 0
    lines = [
        f"TITLE: {one_line(title)[:_LONGEST_TITLE]}",
        f"FCM: {'DROP FRAME' if drops else 'NON-DROP FRAME'}",
    ]
    for number, cut in enumerate(cuts, 1):
        after = at + cut.end - cut.start
        times = *map(cut.frames.timecode, (cut.start, cut.end)), *map(record.timecode, (at, after))
        tracks = _TRACKS.get(cut.header.channels, "AA/V")
        lines += [
            "",
            # AX is the reel of footage that is a file: editors then go by the clip's name.
            f"{number:03}  AX       {tracks:5} C        {' '.join(times)}",
            f"* FROM CLIP NAME: {one_line(cut.path.name)}",
            f"* FROM CLIP: {one_line(str(cut.path))}",
            f"* COMMENT: {one_line(cut.sentence)}",
        ]
        at = after
    return "\r\n".join([*lines, ""])
