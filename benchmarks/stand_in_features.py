"""Writes random features for a set of annotations, in the layout of the published files.

    python benchmarks/stand_in_features.py data/activitynet --layout c3d --out stand_in.hdf5

They exercise the readers and measure time and memory. Scores on them mean nothing, and are
labelled as generated.
"""

import argparse
import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np
import tqdm

from tlrr_jax import files
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import datasets
from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations


@dataclasses.dataclass(frozen=True)
class Layout:
    key: str
    width: int
    rows_per_second: float


LAYOUTS = {
    "c3d": Layout("{}/c3d_features", 500, 30 / 8),  # ActivityNet: every 8 frames, at about 30 fps.
    "vgg": Layout("{}", 4096, 6),  # Charades
    "tacos": Layout("{}.avi", 4096, 29.4 / 12),
}


def write(path: Path, durations: Mapping[str, float], layout: Layout, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    with files.atomic_path(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs["generated"] = True  # Results then say so.
        for video, duration in tqdm.tqdm(durations.items(), unit="video", disable=None):
            shape = max(round(duration * layout.rows_per_second), 1), layout.width
            file[layout.key.format(video)] = random.random(shape, np.float32) - 0.5


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("annotations", type=Path, help="a file or folder")
    parser.add_argument("--layout", choices=LAYOUTS, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--dataset", help="only the videos of this dataset, such as anet_unseen")
    parser.add_argument("--width", type=int, help="default: the published file's")
    parser.add_argument("--rows-per-second", type=float, help="default: the published file's")
    args = parser.parse_args()
    if args.out.exists():
        raise InputError(f"{args.out} exists, and may hold real features. Remove it first.")
    if args.dataset:
        queries = datasets.read(DataConfig(args.dataset, str(args.annotations)))
    else:
        queries = annotations.read(args.annotations)
    durations = {query.video: query.duration for query in queries if query.duration}
    if not durations:
        raise InputError(f"{args.annotations} gives no video's duration.")
    usual = LAYOUTS[args.layout]
    layout = Layout(
        usual.key, args.width or usual.width, args.rows_per_second or usual.rows_per_second
    )
    write(args.out, durations, layout)
    print(f"{args.out}: {len(durations)} videos, {args.out.stat().st_size / 2**20:.0f} MiB")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
