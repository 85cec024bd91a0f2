"""Accuracy of zero-shot `locate` on Charades-STA's video files, apart and joined into one.

  python benchmarks/locate.py CHARADES

CHARADES holds `charades_sta_*.txt`, `Charades_v1_*.csv` and `videos/`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from tlrr_jax import Localizer, compilation_cache, spans
from tlrr_jax.data_prep import clipping
from tlrr_jax.inference.answers import Moment, is_found
from tlrr_jax.models import fixed_window
from tlrr_jax.readers import annotations
from tlrr_jax.records import Query
from tlrr_jax.video import container, decoding, finding


def read(charades: Path, split: str) -> list[Query]:
    return clipping.clip_to_videos(annotations.read(charades / f"charades_sta_{split}.txt"))[0]


def hit(moments: Sequence[Moment], span: Sequence[float], threshold: float = 0.5) -> bool:
    found = np.array([(moment.start, moment.end) for moment in moments]).reshape(-1, 2)
    return bool(spans.is_hit(spans.iou(found, np.array(span)), threshold).any())


def show(name: str, outcomes: dict[str, list[bool]]) -> None:
    print(f"{name}:", ", ".join(f"{k} {100 * np.mean(v):.1f}" for k, v in outcomes.items()))


def recalls(answers: Sequence[Sequence[Moment]], truths: Sequence[Sequence[float]]) -> dict:
    return {
        f"R{top}@{iou}": [hit(a[:top], t, iou) for a, t in zip(answers, truths, strict=True)]
        for top, iou in [(1, 0.3), (1, 0.5), (1, 0.7), (5, 0.5)]
    }


def join(paths: Sequence[Path], out: Path) -> list[float]:
    """One file of 5 frames a second, and when each part starts in it."""
    starts, count = [], 0
    with av.open(str(out), "w") as joined:
        stream = joined.add_stream("libx264", 5, {"preset": "veryfast"}, width=480, height=360)
        for path in paths:
            starts.append(count / 5)
            timeline = container.read_timeline(path)
            packets, _ = decoding.frames_for(timeline, np.arange(0.1, timeline.duration, 0.2))
            for image in decoding.decode(path, timeline, packets):
                frame = av.VideoFrame.from_image(image)
                frame.pts, frame.time_base, count = count, Fraction(1, 5), count + 1
                joined.mux(stream.encode(frame))
        joined.mux(stream.encode())
    return starts


def measure(charades: Path) -> None:
    paths = finding.find_videos([charades / "videos"])
    queries = [query for query in read(charades, "test") if query.video in paths]
    truths = [query.spans[0] for query in queries]
    localizer = Localizer.zero_shot()
    encoded = {name: localizer.encode(path) for name, path in paths.items()}
    print(f"{len(queries)} sentences about {len(paths)} videos, in percent")
    answers = [localizer.locate(encoded[query.video], query.sentence) for query in queries]
    show("zero-shot", recalls(answers, truths) | {"found": list(map(is_found, answers))})
    windows = fixed_window.predict(fixed_window.fit(read(charades, "train")), queries, 5)
    fixed = [[Moment("", *span, 0) for span in each] for each in windows]
    show("fixed window", recalls(fixed, truths))

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "joined.mp4")
        starts = dict(zip(paths, join(list(paths.values()), path), strict=True))
        printed = locate_command(path, *(query.sentence for query in queries), "--json")
    answers = [[Moment(**moment) for moment in each["moments"]] for each in json.loads(printed)]
    shifted = [np.add(query.spans[0], starts[query.video]) for query in queries]
    show("zero-shot, all joined into one file", recalls(answers, shifted))


def locate_command(*arguments: object) -> str:
    command = [sys.executable, "-m", "tlrr_jax", "locate", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("charades", type=Path)
    compilation_cache.switch_on()
    measure(parser.parse_args().charades)


if __name__ == "__main__":
    main()
