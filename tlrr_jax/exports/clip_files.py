"""Answers as video files, one for each moment."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.outputs import Outputs
from tlrr_jax.video.container import read_timeline
from tlrr_jax.video.cutting import cut
from tlrr_jax.video.disk_space import needing_room


def cut_all(
    answers: Sequence[Answer],
    videos: Mapping[str, Path],
    folder: Path,
    outputs: Outputs,
    pad: float = 0.0,
) -> int:
    """Writes a file for each moment, and gives their number."""
    moments = {
        folder / _name(answer.sentence, moment): moment
        for answer in answers
        for moment in answer.moments
    }
    outputs.check(*moments)
    timeline_of = functools.cache(read_timeline)
    failures = []
    for path, moment in moments.items():
        video = videos[moment.video]
        try:
            with needing_room(path), outputs.writing(path) as scratch:
                timeline = timeline_of(video)
                start, end = max(moment.start - pad, 0), min(moment.end + pad, timeline.duration)
                cut(video, timeline, start, end, scratch)
        except InputError as error:  # The other clips are still worth having.
            failures.append(str(error))
    if failures:
        causes = " ".join(dict.fromkeys(failures))
        raise InputError(f"{len(failures)} of {len(moments)} clips could not be cut. {causes}")
    return len(moments)


def _name(sentence: str, moment: Moment) -> str:
    times = f"{moment.start:.1f}-{moment.end:.1f}"
    verdict = "" if moment.found else "_not-found"
    return f"{_slug(sentence)}_{_slug(moment.video)}_{times}{verdict}.mp4"


def _slug(text: str) -> str:
    """Part of a file name. A digest keeps apart texts that had to be shortened."""
    words = "-".join(re.findall(r"\w+", text))
    is_whole = len(words.encode()) <= 80 and words == text.rstrip(".").replace(" ", "-")
    return words if is_whole and words else f"{words[:20]}-{digests.of_value(text)[:6]}".lstrip("-")
