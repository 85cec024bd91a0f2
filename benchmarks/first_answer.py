"""Seconds from new footage to the first answer, against OpenVINO at a frame a second.

  python -m benchmarks.first_answer DATA --keep FOLDER

DATA holds `charades/videos` and `msrvtt/videos`. Both sides share the decoder, the text tower and
the search, and take turns. Every pass has an empty cache of rows and a new sentence. Only the rows
of whole commands include start-up, and only the first of them compilation.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from benchmarks import footage, openvino_peer
from tlrr_jax import Localizer, compilation_cache, files
from tlrr_jax.video import container, finding

# The height, the seconds, the frames between keyframes, and the bits a second.
RESIZED = {
    "1080p, a keyframe a second": (1080, 20, 30, "15M"),
    "1080p, a keyframe in 8 s": (1080, 20, 240, "8M"),
    "4K, a keyframe a second": (2160, 8, 30, "45M"),
    "4K, a keyframe in 8 s": (2160, 8, 240, "30M"),
}
SENTENCES = (f"a person opens door number {number}" for number in itertools.count())
Paths = Mapping[str, Path]


def libraries(data: Path, keep: Path) -> Iterator[tuple[str, Paths]]:
    homes, clips = (finding.find_videos([data / f"{of}/videos"]) for of in ("charades", "msrvtt"))
    yield "5 Charades videos", dict(list(homes.items())[:5])
    yield "10 MSR-VTT clips", dict(list(clips.items())[:10])
    for name, (height, seconds, gap, bits) in RESIZED.items():
        if not (path := keep / f"{height}p-{gap}.mp4").exists():
            options = {"preset": "superfast", "g": str(gap), "b": bits}
            with files.atomic_path(path) as scratch:
                footage.write_resized(homes.values(), scratch, seconds, height, options)
        yield name, {path.stem: path}


def clocks() -> tuple[float, float]:
    """The wall's seconds, and those that this process and its children have spent on a CPU."""
    return time.perf_counter(), sum(os.times()[:4])


def compare(name: str, paths: Paths, repeats: int, *sides: Callable[[str], object]) -> None:
    """Prints a row for our side and the peer's, each of which is called with a sentence."""
    wall, cpu = ([], []), ([], [])
    for _, (side, answer) in itertools.product(range(repeats), enumerate(sides)):
        for kept in "videos", "indexes":
            shutil.rmtree(files.cache_folder(kept), ignore_errors=True)
        began = clocks()
        answer(next(SENTENCES))
        for spent, start, end in zip((wall, cpu), began, clocks(), strict=True):
            spent[side].append(end - start)
    seconds = sum(container.read_timeline(path).duration for path in paths.values())
    (ours, peers), (our_cpu, peers_cpu) = (map(statistics.median, spent) for spent in (wall, cpu))
    ratios = [peer / own for own, peer in zip(*wall, strict=True)]
    print(
        f"| {name} | {seconds:.0f} | {peers:.2f} | {ours:.2f} | {peers / ours:.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f}) | {peers_cpu / our_cpu:.2f} |",
        flush=True,
    )


def in_a_process(data: Path, keep: Path, repeats: int) -> None:
    localizer = Localizer.zero_shot()
    tower = openvino_peer.Tower(localizer.extractor.encoder, keep)
    tower(np.zeros((8, openvino_peer.SIDE, openvino_peer.SIDE, 3), np.uint8))
    for name, paths in libraries(data, keep):

        def ours(sentence: str, paths: Paths = paths) -> None:
            localizer.locate_all(localizer.index(*paths.values()), [sentence])

        def peer(sentence: str, paths: Paths = paths) -> None:
            localizer.locate_all(tower.videos(localizer, paths), [sentence])

        ours(next(SENTENCES))  # Loads, and compiles the search of both sides for these lengths.
        compare(name, paths, repeats, ours, peer)


def as_commands(videos: Path, keep: Path) -> None:
    def command(*words: object) -> Callable[[str], object]:
        start = [sys.executable, "-m", *map(str, words), str(videos)]
        return lambda sentence: subprocess.run(
            [*start, sentence], check=True, stdout=subprocess.PIPE
        )

    sides = command("tlrr_jax", "locate"), command("benchmarks.openvino_peer", keep)
    for compiled in [*keep.glob("*.blob"), *files.cache_folder("xla").iterdir()]:
        compiled.unlink()
    for name in "The first command ever", "A later command":
        compare(f"{name}, on the Charades videos", finding.find_videos([videos]), 1, *sides)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("--keep", type=Path, metavar="FOLDER", help="for the peer's model and the large videos")
    add("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TLRR_CACHE"] = scratch
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # `as_commands` empties it.
        compilation_cache.switch_on()
        (keep := args.keep or Path(scratch, "peer")).mkdir(parents=True, exist_ok=True)
        print("| Footage | Its seconds | OpenVINO, s | Ours, s | Speed-up | In CPU seconds |")
        in_a_process(args.data, keep, args.repeats)
        as_commands(args.data / "charades/videos", keep)


if __name__ == "__main__":
    main()
