"""Frames a second of SigLIP 2's frame tower, against OpenVINO or `transformers` on PyTorch.

  python -m benchmarks.extraction --videos FOLDER   real weights; decoding and resizing included
  python -m benchmarks.extraction                   random weights, frames in memory; no network

Both sides get the same decoder, weights and frames, and take turns. `benchmarks.openvino_peer` says
how to install OpenVINO, which is the default peer on a CPU.
`benchmarks.accelerator` calls `time_random_frames`, whose peer is plain PyTorch.
"""

import argparse
import collections
import functools
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs its share.

import jax
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from tlrr_jax import devices
from tlrr_jax.encoders import catalog, int8
from tlrr_jax.encoders.frame_tower import FrameTower

NAME = catalog.DEFAULT_FRAME_ENCODER
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER_BATCH = 128 if DEVICE == "cuda" else 8
DEFAULT_FRAMES = 1024 if DEVICE == "cuda" else 24
DEFAULT_PEER = "transformers" if DEVICE == "cuda" else "openvino"
DTYPES = ("float32", "bfloat16")
# SigLIP's base model. Sizes are in pixels, and WIDTH is that of a token.
WIDTH, HEADS, LAYERS, PATCH, SIDE = 768, 12, 12, 16, 224

Frames = Callable[[], Iterable[Any]]
Encode = Callable[[], np.ndarray]  # Encodes all the frames to unit vectors.


def random_model(folder: str, layers: int = LAYERS, side: int = SIDE) -> catalog.EncoderVersion:
    """Writes a SigLIP frame tower with random weights, in the files that the hub would serve."""
    square, norm = (WIDTH, WIDTH), (WIDTH,)
    mlp = {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    block = {f"self_attn.{name}_proj": square for name in ("q", "k", "v", "out")}
    block |= mlp | {"layer_norm1": norm, "layer_norm2": norm}
    head = mlp | {"attention.out_proj": square, "layernorm": norm}
    modules = {"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH), "post_layernorm": norm}
    modules |= {f"head.{name}": shape for name, shape in head.items()}
    for layer in range(layers):
        modules |= {f"encoder.layers.{layer}.{name}": shape for name, shape in block.items()}
    shapes = {
        "embeddings.position_embedding.weight": ((side // PATCH) ** 2, WIDTH),
        "head.probe": (1, 1, WIDTH),
        "head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "head.attention.in_proj_bias": (3 * WIDTH,),
    }
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    random, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        is_norm_scale = name.endswith("weight") and len(shape) == 1
        noise = 0.02 * random.standard_normal(shape, np.float32)
        tensors[f"vision_model.{name}"] = noise + is_norm_scale
    safetensors.numpy.save_file(tensors, Path(folder, catalog.WEIGHTS))
    config = {"model_type": "siglip", "vision_config": {"num_hidden_layers": layers}}
    Path(folder, "config.json").write_text(json.dumps(config))
    normalisation = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(normalisation))
    return catalog.resolve(NAME, catalog.FRAME_ENCODERS, {"model": folder})


def random_frames(count: int, side: int = SIDE) -> Frames:
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8).__iter__


def decoded(folder: Path, count: int) -> Iterable[Any]:
    from benchmarks import footage
    from tlrr_jax.video import finding

    paths = finding.find_videos([folder]).values()
    return itertools.islice(itertools.chain.from_iterable(map(footage.each_second, paths)), count)


def resized(source: catalog.EncoderVersion, frames: Frames) -> Frames:
    from tlrr_jax.encoders.preprocessing import Preprocessing

    preprocessing = Preprocessing.read(source)
    return lambda: map(preprocessing, frames())


def ours(source: catalog.EncoderVersion, dtype: str, frames: Frames) -> Encode:
    tower = FrameTower(source, np.dtype(dtype))
    return lambda: np.concatenate(list(tower(frames())))


def openvino_peer(source: catalog.EncoderVersion, keep: Path, frames: Frames) -> Encode:
    from benchmarks.openvino_peer import Tower

    tower = Tower(source, keep)
    return lambda: tower(frames())


def transformers_peer(source: catalog.EncoderVersion, dtype: str, frames: Frames) -> Encode:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = source.file(catalog.WEIGHTS).parent
    model = transformers.SiglipVisionModel.from_pretrained(folder, dtype=dtype).to(DEVICE)

    def encode_batch(batch: list[np.ndarray]) -> Tensor:
        pixels = _normalised(torch.from_numpy(np.stack(batch)).to(DEVICE))
        return model(pixels.to(model.dtype)).pooler_output

    return functools.partial(_in_batches, encode_batch, frames)


def plain_peer(
    source: catalog.EncoderVersion, dtype: str, frames: Frames, *, compiled: bool
) -> Encode:
    """SigLIP's frame tower in PyTorch alone, with fused attention and pinned host memory."""
    stored = safetensors.torch.load_file(source.file(catalog.WEIGHTS), DEVICE)
    weights = {
        name.removeprefix("vision_model."): tensor.to(getattr(torch, dtype))
        for name, tensor in stored.items()
    }
    layers = sum(name.endswith("layer_norm1.weight") for name in weights)

    def parameters(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(x: Tensor, name: str) -> Tensor:
        return functional.linear(x, *parameters(name))

    def norm(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, (WIDTH,), *parameters(name), eps=1e-6)

    def mlp(x: Tensor, name: str) -> Tensor:
        return linear(functional.gelu(linear(x, f"{name}.fc1"), approximate="tanh"), f"{name}.fc2")

    def attention(projections: list[Tensor], name: str) -> Tensor:
        query, key, value = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in projections)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return linear(mixed.transpose(1, 2).flatten(2), f"{name}.out_proj")

    def tower(images: Tensor) -> Tensor:
        kernel, bias = parameters("embeddings.patch_embedding")
        x = functional.conv2d(_normalised(images).to(kernel.dtype), kernel, bias, stride=PATCH)
        x = x.flatten(2).transpose(1, 2) + weights["embeddings.position_embedding.weight"]
        for layer in range(layers):
            block = f"encoder.layers.{layer}"
            tokens = norm(x, f"{block}.layer_norm1")
            projections = [linear(tokens, f"{block}.self_attn.{name}_proj") for name in "qkv"]
            x = x + attention(projections, f"{block}.self_attn")
            x = x + mlp(norm(x, f"{block}.layer_norm2"), f"{block}.mlp")
        x = norm(x, "post_layernorm")
        # The tokens are pooled by one learned query, the probe, which attends to them.
        sources = (weights["head.probe"].expand(len(x), -1, -1), x, x)
        kernels = weights["head.attention.in_proj_weight"].chunk(3)
        biases = weights["head.attention.in_proj_bias"].chunk(3)
        projections = [functional.linear(sources[i], kernels[i], biases[i]) for i in range(3)]
        x = attention(projections, "head.attention")
        return (x + mlp(norm(x, "head.layernorm"), "head.mlp"))[:, 0]

    model = torch.compile(tower, dynamic=False) if compiled else tower

    def encode_batch(batch: list[np.ndarray]) -> Tensor:
        # From pinned memory, the copy does not make the host wait for the previous batch.
        shape = (len(batch), *batch[0].shape)
        images = torch.empty(shape, dtype=torch.uint8, pin_memory=DEVICE == "cuda")
        np.stack(batch, out=images.numpy())
        return model(images.to(DEVICE, non_blocking=True))

    return functools.partial(_in_batches, encode_batch, frames)


def _normalised(images: Tensor) -> Tensor:
    """From bytes of shape (batch, side, side, 3) to -1..1 of shape (batch, 3, side, side)."""
    return images.permute(0, 3, 1, 2) / 127.5 - 1


@torch.inference_mode()
def _in_batches(encode_batch: Callable[[list[Any]], Tensor], frames: Frames) -> np.ndarray:
    stream, vectors = iter(frames()), []
    while batch := list(itertools.islice(stream, PEER_BATCH)):
        vectors.append(encode_batch(batch))
    return functional.normalize(torch.cat(vectors).float()).cpu().numpy()


def take_turns(encoders: Mapping[Any, Encode], repeats: int) -> dict[Any, dict[str, Any]]:
    """Each encoder's `vectors`, `first_pass` in seconds, and later passes' `seconds` a frame.

    `cpu_seconds` is the median of those passes, which other jobs disturb less.
    """
    vectors, seconds, cpu = {}, collections.defaultdict(list), collections.defaultdict(list)
    for _, (key, encode) in itertools.product(range(1 + repeats), encoders.items()):
        start, cpu_start = time.perf_counter(), time.process_time()
        vectors[key] = encode()
        seconds[key].append(time.perf_counter() - start)
        cpu[key].append(time.process_time() - cpu_start)
    return {
        key: {
            "vectors": vectors[key],
            "first_pass": first_pass,
            "seconds": [duration / len(vectors[key]) for duration in later_passes],
            "cpu_seconds": statistics.median(cpu[key][1:]),
        }
        for key, (first_pass, *later_passes) in seconds.items()
    }


def time_random_frames(small: bool) -> dict[tuple[str, str], dict[str, Any]]:
    """Times ours and plain PyTorch, by (side, dtype). On a GPU, PyTorch is also compiled."""
    layers, side, count = (1, 2 * PATCH, 4) if small else (LAYERS, SIDE, DEFAULT_FRAMES)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # Float32 is true float32 on our side too.
    with tempfile.TemporaryDirectory() as folder:
        source, frames = random_model(folder, layers, side), random_frames(count, side)
        encoders = {}
        for dtype in DTYPES:
            encoders["ours", dtype] = ours(source, dtype, frames)
            encoders["eager", dtype] = plain_peer(source, dtype, frames, compiled=False)
            if DEVICE == "cuda":
                encoders["compiled", dtype] = plain_peer(source, dtype, frames, compiled=True)
        return take_turns(encoders, repeats=5)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--videos", type=Path)
    add("--frames", type=int, default=DEFAULT_FRAMES)
    add("--repeats", type=int, default=3)
    add("--peer", choices=("openvino", "transformers"), default=DEFAULT_PEER)
    add("--keep", type=Path, metavar="FOLDER", help="for OpenVINO's converted model")
    args = parser.parse_args()
    if (DEVICE == "cpu") != (jax.default_backend() == "cpu"):
        parser.error(f"PyTorch runs on {DEVICE}, but JAX on {jax.default_backend()}.")

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TLRR_CACHE"] = scratch
        if args.videos:
            source = catalog.resolve(NAME, catalog.FRAME_ENCODERS)
            frames = resized(source, lambda: decoded(args.videos, args.frames))
        else:
            source, frames = random_model(scratch), random_frames(args.frames)
        if args.peer == "openvino":
            encoders = {
                (args.peer, "bfloat16"): openvino_peer(source, args.keep or Path(scratch), frames)
            }
        else:
            encoders = {(args.peer, of): transformers_peer(source, of, frames) for of in DTYPES}
        for dtype in [devices.fastest_float()] + ["int8"] * int8.is_fast_here():
            encoders["ours", dtype] = ours(source, dtype, frames)
        results = take_turns(encoders, args.repeats)
        expected = ours(source, "float32", frames)()

    rates = {key: [1 / seconds for seconds in results[key]["seconds"]] for key in results}
    median = {key: statistics.median(rates[key]) for key in rates}
    peer, device = (args.peer, "bfloat16"), jax.devices()[0].device_kind
    print(f"{len(expected)} frames on {device}, median of {args.repeats} passes")
    print(
        "| | frames/s | x peer | in CPU seconds | mean, least cosine to float32 | first pass, s |"
    )
    for key, result in results.items():
        cosines = (result["vectors"] * expected).sum(axis=1)
        print(
            f"| {', '.join(key)} | {median[key]:.1f} ({min(rates[key]):.1f} to "
            f"{max(rates[key]):.1f}) | {median[key] / median[peer]:.2f} "
            f"| {results[peer]['cpu_seconds'] / result['cpu_seconds']:.2f} "
            f"| {cosines.mean():.5f}, {cosines.min():.5f} | {result['first_pass']:.1f} |"
        )


if __name__ == "__main__":
    main()
