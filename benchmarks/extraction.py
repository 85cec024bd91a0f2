"""Frames a second of SigLIP 2's frame tower, against `transformers` on PyTorch.

  python benchmarks/extraction.py --videos FOLDER   real weights; decoding and resizing included
  python benchmarks/extraction.py                   random weights, frames in memory; no network

Both sides get the same decoder, weights and frames, and take turns. The peer's default is float32.
"""

import argparse
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs its share.

import jax
import numpy as np
import safetensors.torch
import torch
import transformers

from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.frame_tower import FrameTower

NAME = catalog.DEFAULT_FRAME_ENCODER
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER_BATCH = 128 if DEVICE == "cuda" else 8
Frames = Callable[[], Iterable[Any]]


def random_model(folder: str) -> catalog.EncoderVersion:
    model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
    tensors = {
        f"vision_model.{name.removeprefix('vision_model.')}": tensor
        for name, tensor in model.state_dict().items()
    }
    safetensors.torch.save_file(tensors, Path(folder, catalog.WEIGHTS))
    Path(folder, "config.json").write_text(json.dumps({"model_type": "siglip"}))
    normalisation = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(normalisation))
    return catalog.resolve(NAME, catalog.FRAME_ENCODERS, {"model": folder})


def decoded(folder: Path, count: int) -> Iterable[Any]:
    from tlrr_jax.video import container, decoding, finding

    def frames(path: Path) -> Iterable[Any]:
        timeline = container.read_timeline(path)
        packets, _ = decoding.frames_for(timeline, np.arange(0.5, timeline.duration))
        return decoding.decode(path, timeline, packets)

    paths = finding.find_videos([folder]).values()
    return itertools.islice(itertools.chain.from_iterable(map(frames, paths)), count)


def ours(
    source: catalog.EncoderVersion, dtype: str, frames: Frames, resize: bool
) -> Callable[[], Any]:
    tower = FrameTower(source, np.dtype(dtype))
    if not resize:
        return lambda: np.concatenate(list(tower(frames())))
    from tlrr_jax.encoders.preprocessing import Preprocessing

    preprocessing = Preprocessing.read(source)
    return lambda: np.concatenate(list(tower(map(preprocessing, frames()))))


def peer(
    source: catalog.EncoderVersion, dtype: str, frames: Frames, resize: bool
) -> Callable[[], Any]:
    folder = source.file(catalog.WEIGHTS).parent
    model = transformers.SiglipVisionModel.from_pretrained(folder, dtype=dtype).to(DEVICE)
    processor = transformers.SiglipImageProcessorPil.from_pretrained(folder)

    @torch.inference_mode()
    def encode() -> np.ndarray:
        stream, rows = iter(frames()), []
        while batch := list(itertools.islice(stream, PEER_BATCH)):
            if resize:
                pixels = processor(batch, return_tensors="pt").pixel_values.to(DEVICE)
            else:
                pixels = (
                    torch.from_numpy(np.stack(batch)).to(DEVICE).permute(0, 3, 1, 2) / 127.5 - 1
                )
            rows.append(model(pixels.to(model.dtype)).pooler_output)
        return torch.nn.functional.normalize(torch.cat(rows).float()).cpu().numpy()

    return encode


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--frames", type=int, default=1024 if DEVICE == "cuda" else 24)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if (DEVICE == "cpu") != (jax.default_backend() == "cpu"):
        parser.error(f"PyTorch runs on {DEVICE}, but JAX on {jax.default_backend()}.")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TLRR_CACHE"] = scratch  # So that the first pass includes compilation.
        if args.videos:
            source = catalog.resolve(NAME, catalog.FRAME_ENCODERS)
            frames: Frames = lambda: decoded(args.videos, args.frames)  # noqa: E731
        else:
            source = random_model(scratch)
            pixels = np.random.default_rng(0).integers(0, 256, (args.frames, 224, 224, 3), np.uint8)
            frames = pixels.__iter__
        sides = {"ours": ours, "transformers": peer}
        encoders = {
            (side, dtype): sides[side](source, dtype, frames, bool(args.videos))
            for side, dtype in itertools.product(sides, ("float32", "bfloat16"))
        }
        rows, seconds = {}, {key: list[float]() for key in encoders}
        for _, (key, encode) in itertools.product(range(1 + args.repeats), encoders.items()):
            start = time.perf_counter()
            rows[key] = encode()
            seconds[key].append(time.perf_counter() - start)

    default = "transformers", "float32"
    count = len(rows[default])
    rates = {key: [count / each for each in times[1:]] for key, times in seconds.items()}
    median = {key: statistics.median(each) for key, each in rates.items()}
    print(f"{count} frames on {jax.devices()[0].device_kind}, median of {args.repeats} passes")
    print("| | frames/s | range | x default | x same dtype | least cosine | first pass, s |")
    for key, rate in median.items():
        print(
            f"| {', '.join(key)} | {rate:.1f} | {min(rates[key]):.1f} to {max(rates[key]):.1f} "
            f"| {rate / median[default]:.2f} | {rate / median['transformers', key[1]]:.2f} "
            f"| {(rows[key] * rows[default]).sum(axis=1).min():.5f} | {seconds[key][0]:.1f} |"
        )


if __name__ == "__main__":
    main()
