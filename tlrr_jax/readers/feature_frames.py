"""Features in many files a video: which files are one stream, and in what order of time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tlrr_jax.errors import InputError

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_MOST_STREAMS = 4


def streams(folder: Path, paths: Sequence[Path]) -> list[list[Path]]:
    """Files whose names differ only in their numbers are one stream, in order of those values."""
    by_pattern = defaultdict(list)
    for path in paths:
        by_pattern[_NUMBER.sub("#", path.stem)].append(path)
    found = [_in_order(by_pattern[name]) for name in sorted(by_pattern, key=rgb_first)]
    sizes = sorted(map(len, found))
    if len(found) > _MOST_STREAMS or sizes[0] == 1 < sizes[-1]:
        odd, usual = min(found, key=len)[0], max(reversed(found), key=len)[0]
        raise InputError(
            f"{folder}: {odd.name} and {usual.name} are neither numbered frames of one stream nor "
            f"up to {_MOST_STREAMS} whole streams. Number the frames, and move other files away."
        )
    return found


def rgb_first(name: str) -> tuple[bool, str]:
    """A sort key for streams, as I3D's are usually joined."""
    return "rgb" not in name.lower(), name


def first_number(paths: Sequence[Path]) -> float:
    """Where the numbering of a stream's files begins."""
    numbers = np.array(list(map(_numbers, paths)))
    return float(numbers[0, np.ptp(numbers, axis=0).argmax()])


def check_no_gap(positions: Sequence[float], labels: Sequence[str], where: object) -> None:
    """Rows are spread evenly over their video, so a gap would move all the others."""
    steps = np.diff(positions)
    if len(steps) < 2:
        return
    usual = np.sort(steps)[len(steps) // 2]
    # Rounding to whole frames gives long steps too, but often, and they never add up.
    is_lone = 0 < np.mean(steps > 1.75 * usual) < 0.3
    even = np.linspace(positions[0], positions[-1], len(positions))
    if is_lone or np.abs(positions - even).max() > 2 * steps.mean():
        at = int(steps.argmax())
        raise InputError(
            f"{where}: there is a gap between {labels[at]} and {labels[at + 1]}. Rows must cover "
            "their video evenly, so extract the missing ones."
        )


def _numbers(path: Path) -> list[float]:
    return list(map(float, _NUMBER.findall(path.stem)))


def _in_order(paths: list[Path]) -> list[Path]:
    paths = sorted(paths, key=_numbers)
    numbers = np.array(list(map(_numbers, paths)))
    for k in np.flatnonzero((numbers[1:] == numbers[:-1]).all(axis=1))[:1]:
        raise InputError(f"{paths[k]} and {paths[k + 1].name} are the same frame. Remove one.")
    # Hours, minutes and seconds in a name each start again, so none of them shows a gap.
    for counting in [column for column in numbers.T if (np.diff(column) > 0).all()][:1]:
        check_no_gap(counting.tolist(), [path.name for path in paths], paths[0].parent)
    return paths
