"""The stills and clips that a page embeds. All are asked for first, then each made once."""

import base64
import functools
import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from tlrr_jax.records import Span
from tlrr_jax.video import container, cutting, decoding

LONGEST_CLIP = 60.0  # Seconds played of one moment.
_ALL_CLIPS = 600.0  # Seconds, which keeps a page to some tens of megabytes.


class Media:
    def __init__(self) -> None:
        self._stills: dict[Path, dict[tuple[float, int], str]] = defaultdict(dict)
        self._played: dict[Path, list[Span]] = defaultdict(list)  # Sorted and disjoint.
        self._timeline = functools.cache(container.read_timeline)

    def still(self, path: Path, time: float, side: int) -> str:
        """The name that `stills` will give the frame at `time`, scaled to fit a square."""
        named = self._stills[path]
        name = f"still-{list(self._stills).index(path)}-{len(named)}"
        return named.setdefault((time, side), name)

    def play(self, path: Path, start: float, end: float) -> bool:
        """Whether there is room to embed this span. Spans that overlap share a clip."""
        merged: list[Span] = []
        for span in sorted([*self._played[path], (start, min(end, start + LONGEST_CLIP))]):
            if merged and span[0] <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(merged[-1][1], span[1]))
            else:
                merged.append(span)
        played = self._played | {path: merged}
        if sum(last - first for spans in played.values() for first, last in spans) > _ALL_CLIPS:
            return False
        self._played[path] = merged
        return True

    def clip_at(self, path: Path, time: float) -> tuple[str, Span]:
        """The name and span of the clip that holds `time`, once every span has been asked for."""
        number, span = [each for each in enumerate(self._played[path]) if each[1][0] <= time][-1]
        return f"clip-{list(self._played).index(path)}-{number}", span

    def stills(self) -> Iterator[tuple[str, str]]:
        """Names and data URLs, from one pass over each video."""
        for path, named in self._stills.items():
            timeline = self._timeline(path)
            packets, places = decoding.frames_for(timeline, np.array([time for time, _ in named]))
            wanted = defaultdict(list)
            for place, ((_, side), name) in zip(places, named.items(), strict=True):
                wanted[place].append((name, side))
            for place, frame in enumerate(decoding.decode(path, timeline, packets)):
                for name, side in wanted[place]:
                    scaled = frame.copy()
                    scaled.thumbnail((side, side))
                    yield name, data_url(scaled, "jpeg")

    def clips(self) -> Iterator[tuple[str, str]]:
        """Names and H.264 in Base64, which browsers play whatever the source's codec."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "clip.mp4")
            for path, spans in self._played.items():
                for start, end in spans:
                    cutting.cut(path, self._timeline(path), start, end, file, preview=True)
                    yield self.clip_at(path, start)[0], base64.b64encode(file.read_bytes()).decode()


def data_url(image: Image.Image, kind: str) -> str:
    stream = io.BytesIO()
    image.save(stream, kind)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
