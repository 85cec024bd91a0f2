"""Answers as video files, one for each moment."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tlrr_jax import digests
from tlrr_jax.inference.answers import Answer
from tlrr_jax.video.clips import cut
from tlrr_jax.video.container import read_timeline


def cut_all(answers: Sequence[Answer], paths: Mapping[str, Path], folder: Path) -> None:
    """A file for each moment, named by its sentence, video and times."""
    timeline_of = functools.cache(read_timeline)
    for sentence, moments, _ in answers:
        for moment in moments:
            path = paths[moment.video]
            name = f"{_slug(sentence)}_{_slug(moment.video)}_{moment.start:.1f}-{moment.end:.1f}"
            cut(path, timeline_of(path), moment.start, moment.end, folder / f"{name}.mp4")


def _slug(text: str) -> str:
    """Part of a file name. A digest keeps apart texts that had to be shortened."""
    words = "-".join(re.findall(r"\w+", text))
    is_whole = len(words.encode()) <= 80 and words == text.rstrip(".").replace(" ", "-")
    return words if is_whole and words else f"{words[:20]}-{digests.of_value(text)[:6]}".lstrip("-")
