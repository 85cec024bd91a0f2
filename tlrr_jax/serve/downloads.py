"""A list of results as one file to download."""

import io
import re
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.errors import unknown
from tlrr_jax.exports import totals, writing
from tlrr_jax.inference.answers import Answer, Moment
from tlrr_jax.outputs import Outputs
from tlrr_jax.serve.messages import Export, Stretch
from tlrr_jax.serve.playback import Playable
from tlrr_jax.serve.searching import Searcher

_FORMATS = (*(suffix[1:] for suffix in writing.SUFFIXES), "totals")


class Download(NamedTuple):
    name: str
    data: bytes


def export(asked: Export, library: Searcher) -> Download:
    """A format that takes several files, such as subtitles for several videos, comes zipped."""
    if asked.format not in _FORMATS:
        raise unknown("format", asked.format, _FORMATS)
    by_sentence = defaultdict(list)
    for listed in asked.moments:
        by_sentence[listed.sentence].append(Moment(**listed.model_dump(exclude={"sentence"})))
    answers = [Answer(*pair) for pair in (by_sentence or {asked.name: []}).items()]
    stem, paths = _stem(asked.name), {m.video: library.path(m.video) for m in asked.moments}
    if asked.format == "totals":
        # A list without lines, such as one of marks, does not tell how often anything was said.
        has_lines = any(moment.line for moment in asked.moments)
        table = totals.as_csv(answers, library.durations, library.subtitled if has_lines else None)
        return Download(f"{stem}-totals.csv", table.encode())

    with tempfile.TemporaryDirectory() as folder:
        path, outputs = Path(folder, f"{stem}.{asked.format}"), Outputs("serve")
        written = writing.write(
            answers, paths, path, outputs, pad=asked.pad, calibrated=library.calibrated
        )
        if len(written) == 1:
            return Download(written[0].name, written[0].read_bytes())
        with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
            for file in written:
                zipped.write(file, file.relative_to(folder))
        return Download(f"{stem}-{asked.format}.zip", archive.getvalue())


def clip(asked: Stretch, video: Playable) -> Download:
    with tempfile.TemporaryDirectory() as folder:
        video.cut(asked.start, asked.end, file := Path(folder, "clip.mp4"))
        name = f"{_stem(asked.video)}_{asked.start:.1f}-{asked.end:.1f}.mp4"
        return Download(name, file.read_bytes())


def _stem(text: str) -> str:
    return "-".join(re.findall(r"\w+", text))[:50] or "moments"
