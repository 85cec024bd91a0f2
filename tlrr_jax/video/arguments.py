"""Tells which words of a command line are videos and which are sentences."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.video.finding import is_video

_PICTURE = re.compile(r".+\.(avif|bmp|dng|hei[cf]|jpe?g|jxl|png|svg|tiff?|webp)", re.IGNORECASE)
_OTHER_FILE = re.compile(
    r".+\.(aac|csv|docx?|flac|h5|html?|jsonl?|m4a|mp3|np[yz]|ogg|pdf|srt|tsv|txt|vtt|wav|xlsx?)",
    re.IGNORECASE,
)


def places_and_sentences(
    first: str, words: Sequence[str], *, has_other_sentences: bool = False
) -> tuple[list[Path], list[str]]:
    """A shell turns `*.mp4` or `day*` into several arguments, none of which is a sentence."""
    places, sentences = [Path(first).expanduser()], list[str]()
    for number, word in enumerate(words, 1):
        may_be_folder = not sentences and (has_other_sentences or number < len(words))
        if _is_video_file(word) or _is_meant_as_folder(word, places, may_be_folder=may_be_folder):
            places.append(Path(word))
        else:
            check_sentence(word)
            sentences.append(word)
    return places, sentences


def check_sentence(word: str) -> None:
    """Stops at the name of a file, so that its letters are never searched for."""
    # Unlike `Path`, `os.path` takes a sentence too long for a file's name without an error.
    if " " in word and not os.path.isfile(word):  # noqa: PTH113
        return
    if _PICTURE.fullmatch(word):
        raise InputError(
            f"{word!r} is a picture's name, not a sentence. To search by a picture, put --like "
            "before it."
        )
    if is_video(Path(word)) and not os.path.isfile(word):  # noqa: PTH113
        raise InputError(f"{word!r} is a video's name, not a sentence, and there is no such file.")
    is_file = os.path.isfile(word) and any(mark in word for mark in "./")  # noqa: PTH113
    if is_file or _OTHER_FILE.fullmatch(word):
        raise InputError(
            f"{word!r} is a file's name, not a sentence. Sentences in a file go after "
            "--queries, and `--json > FILE` writes JSON."
        )


def example(word: str) -> tuple[Path, tuple[float, float] | None]:
    """The file, and the seconds of it, that `clip.mp4@0:05-0:09` or a plain name means."""
    from tlrr_jax.readers import cells  # It imports NumPy, which `--help` can do without.

    name, at, times = word.rpartition("@")
    if not at or os.path.exists(word) or is_video(Path(word)) or _PICTURE.fullmatch(word):  # noqa: PTH110
        return Path(word).expanduser(), None
    start, dash, end = times.replace("\N{EN DASH}", "-").partition("-")
    if not dash:
        raise InputError(f"{word}: give a start and an end after the @, as in {name}@0:05-0:09.")
    span = (
        cells.seconds(start.strip(), word, "the start"),
        cells.seconds(end.strip(), word, "the end"),
    )
    return Path(name).expanduser(), span


def _is_video_file(word: str) -> bool:
    return is_video(Path(word)) and os.path.isfile(word)  # noqa: PTH113


def _is_meant_as_folder(word: str, places: Sequence[Path], *, may_be_folder: bool) -> bool:
    """In `locate . dog cat`, the words are sentences even if folders are called so."""
    if not os.path.isdir(word):  # noqa: PTH112
        return False
    is_covered = any(Path(word).resolve().is_relative_to(place.resolve()) for place in places)
    return os.sep in word or (may_be_folder and not is_covered)
