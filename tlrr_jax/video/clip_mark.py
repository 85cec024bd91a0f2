"""Marks the clips that we cut, so that a later search does not take them for footage.

The mark is a last MP4 box that players ignore. It goes with every copy of the file, and is read
without opening the video. Unlike a tag, it does not pass into a film that is edited from a clip.
"""

import os
from pathlib import Path

_TEXT = b"A clip cut by tlrr locate"
_BOX = (8 + len(_TEXT)).to_bytes(4, "big") + b"free" + _TEXT


def add(path: Path) -> None:
    with path.open("ab") as file:
        file.write(_BOX)


def is_on(path: Path) -> bool:
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            return False
        with path.open("rb") as file:
            file.seek(-len(_BOX), os.SEEK_END)
            return file.read() == _BOX
    except OSError:  # Too short, or unreadable, which reading the video will report.
        return False
