"""Times SCDM, LGI and CTRL at their published sizes, on random inputs.

python benchmarks/baselines.py convolutions   # Each shape against PyTorch's; needs torch.
python benchmarks/baselines.py steps          # A training step, the host's part, and inference.
"""

import argparse
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np

from tlrr_jax import compilation_cache, config, devices
from tlrr_jax.evaluation.table import markdown
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.models.baselines.convolution import convolve
from tlrr_jax.records import TRAIN, Corpus, FeatureDescription, Query
from tlrr_jax.training import loop, plan, step
from tlrr_jax.training.batches import Batches
from tlrr_jax.training.videos import PreparedVideos

# Batch, time, inputs, outputs, taps and stride.
SHAPES = {
    "LGI": (100, 128, 512, 512, 15, 1),
    "SCDM stem, Charades": (16, 64, 512, 512, 3, 1),
    "SCDM first level, Charades": (16, 32, 512, 512, 3, 2),
    "SCDM last level, Charades": (16, 2, 512, 512, 3, 2),
    "SCDM head, Charades": (16, 16, 512, 64, 3, 1),
    "SCDM coarse head, Charades": (16, 4, 512, 64, 3, 1),
    "SCDM head's output, Charades": (16, 16, 64, 8, 3, 1),
    "SCDM stem, ActivityNet": (16, 1024, 512, 512, 5, 1),
    "SCDM first level, ActivityNet": (16, 512, 512, 512, 3, 2),
    "SCDM head, ActivityNet": (16, 256, 512, 64, 3, 1),
    "SCDM head's output, ActivityNet": (16, 256, 64, 8, 3, 1),
}
# The features and a typical video's seconds.
DATA = {
    "charades": (FeatureDescription(512, "none", 1.0), 30.0),
    "anet": (FeatureDescription(500, "none", 3.75), 120.0),
}
_QUERIES, _ASKED = 128, 32


def milliseconds(functions: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each one's fastest call. They take turns, so that other load hits all alike."""

    def once(function: Callable[[], object]) -> float:
        function()  # This compiles, or brings its arrays back into the processor's cache.
        started = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - started)

    return np.min([list(map(once, functions)) for _ in range(repeats)], axis=0).tolist()


def our_layer(inputs: np.ndarray, kernel: np.ndarray, stride: int) -> Callable[[], object]:
    def loss(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
        return (convolve(inputs, kernel, stride, "float32") ** 2).sum()

    gradient, arrays = jax.jit(jax.grad(loss, (0, 1))), jax.device_put((inputs, kernel))
    return lambda: jax.block_until_ready(gradient(*arrays))


def pytorch_layers(inputs: np.ndarray, kernel: np.ndarray, stride: int) -> list[Callable[[], None]]:
    """In each of its two memory layouts."""
    import torch

    def gradient(image: torch.Tensor, weight: torch.Tensor) -> None:
        outputs = torch.conv2d(image, weight, stride=(1, stride), padding=(0, len(kernel) // 2))
        torch.autograd.grad(outputs.square().sum(), (image, weight))

    layers = []
    for layout in (torch.contiguous_format, torch.channels_last):
        tensors = [
            torch.from_numpy(array)[:, :, None].contiguous(memory_format=layout).requires_grad_()
            for array in (inputs.transpose(0, 2, 1), kernel.T)
        ]
        layers.append(functools.partial(gradient, *tensors))
    return layers


def convolutions(args: argparse.Namespace) -> str:
    random, rows = np.random.default_rng(0), []
    for name, (batch, length, inputs, outputs, taps, stride) in SHAPES.items():
        values = random.standard_normal((batch, length, inputs), np.float32)
        kernel = random.standard_normal((taps, inputs, outputs), np.float32)
        # Short calls vary more, so they are repeated more.
        repeats = args.repeats * int(np.clip(2**30 / (values.size * outputs), 1, 30))
        layers = [our_layer(values, kernel, stride), *pytorch_layers(values, kernel, stride)]
        ours, *layouts = milliseconds(layers, repeats)
        theirs = min(layouts)
        shape = f"{batch} x {length}, {inputs} to {outputs}, {taps} taps, stride {stride}"
        rows.append([name, shape, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"])
    return markdown(["forward and backward", "shape", "ours, ms", "PyTorch, ms", "speed"], rows)


def time_step(name: str, preset: str, repeats: int) -> list[object]:
    features, seconds = DATA[preset]
    random = np.random.default_rng(0)
    rows = random.standard_normal((round(seconds * features.rows_per_second), features.width), "f4")
    queries = tuple(
        Query(
            str(k), str(k), f"a person opens door {k}", ((0.2 * seconds, 0.5 * seconds),), seconds
        )
        for k in range(_QUERIES)
    )
    chosen = config.load(preset, {"model.name": name, "model.sentence_encoder": "generated"})
    planned = plan.make_plan(chosen, Corpus({TRAIN: queries}, lambda video: rows, features, "", {}))
    run, mesh = plan.new_run(planned), devices.make_mesh()
    videos = PreparedVideos(run.model, queries, planned.corpus.rows, math.inf)
    batches = Batches(run, queries, videos, mesh, 1 + repeats)
    optimizer = run.model.optimizer(1e-4, repeats)
    advance = step.make_step(run.model, optimizer, 0, 1, mesh)
    state = step.initial_state(run.model, optimizer, 0, 0, mesh)
    signals = devices.put(np.full(mesh.size, loop.Signal.CONTINUE, "i4"), devices.by_example(mesh))
    host, whole = [], []
    started = time.perf_counter(), time.thread_time()
    for selection in batches.between(0, 1 + repeats):
        state, _ = advance(state, batches.tables, selection, signals)
        host.append(1000 * (time.thread_time() - started[1]))
        jax.block_until_ready(state)
        whole.append(1000 * (time.perf_counter() - started[0]))
        started = time.perf_counter(), time.thread_time()
    millions = sum(array.size for array in state.params.values()) / 1e6
    times = (f"{statistics.median(each[1:]):.1f}" for each in (whole, host))
    predictor = Predictor(run, _ASKED)
    [answering] = milliseconds([lambda: predictor.answer(queries[:_ASKED], videos, 10)], repeats)
    size = planned.config.train.batch_size
    return [name, preset, f"{millions:.1f}", size, *times, f"{answering / _ASKED:.1f}"]


def steps(args: argparse.Namespace) -> str:
    compilation_cache.switch_on()
    rows = [time_step(name, each, args.repeats) for each in args.presets for name in args.models]
    header = ["model", "preset", "weights, M", "batch", "step, ms", "of it Python and input"]
    return markdown([*header, "answering, ms a query"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["convolutions", "steps"])
    parser.add_argument("--models", nargs="+", default=["scdm", "lgi", "ctrl"])
    parser.add_argument("--presets", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(convolutions(args) if args.part == "convolutions" else steps(args))


if __name__ == "__main__":
    main()
