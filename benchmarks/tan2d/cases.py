"""What `benchmarks.tan2d` times, and the random inputs and weights that both sides share."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

WORD_WIDTH, VOCABULARY = 300, 1000


class Dataset(NamedTuple):
    """The sizes of a dataset, and of the 2D-TAN that was published for it."""

    features: int  # The width of a row.
    clips: int
    kernel: int
    depth: int
    words: tuple[int, int]  # The fewest and the most words in a sentence.
    seconds: float  # The duration of a typical video.
    shortest_share: float  # The least share of its video that a moment covers.
    supports: int  # The size of the training set.


DATASETS = {
    "charades": Dataset(4096, 16, 5, 8, (4, 10), 30.0, 0.15, 12_404),
    "activitynet": Dataset(500, 64, 9, 4, (5, 25), 120.0, 0.04, 37_417),
    "tacos": Dataset(4096, 128, 5, 8, (4, 16), 290.0, 0.01, 9_790),
    "tiny": Dataset(16, 8, 3, 2, (2, 4), 30.0, 0.15, 64),  # Only to test the benchmarks.
}


@dataclasses.dataclass(frozen=True)
class Case:
    model: str  # The name of one of our models, or "pytorch" for the peer.
    task: Literal["inference", "training"] = "inference"
    dtype: str = "float32"
    batch: int = 32
    dataset: str = "charades"
    width: int = 512
    map_conv: str = "auto"
    sentence_encoder: str = "minilm"  # With random weights. "generated" costs next to nothing.


class Program(NamedTuple):
    """A case, ready to time. A call waits for the device, and returns the scores or the loss."""

    calls: list[Callable[[], Any]]  # Forms of the same work, of which the fastest counts.
    peak_device_bytes: Callable[[], int | None]
    compiles: bool = True  # Whether the first call of `calls[0]` compiles.
    tune: Callable[[], Any] | None = None  # A first call that needs the device to itself.


def examples(case: Case) -> dict[str, np.ndarray]:
    """One batch. Examples are seeded one by one, so a smaller batch is a prefix of a larger."""
    dataset = DATASETS[case.dataset]

    def example(seed: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng(seed)
        rows = random.standard_normal((256, dataset.features), np.float32)
        share = dataset.shortest_share * 2 ** random.uniform(0, 2.5)
        return {
            "rows": rows / np.linalg.norm(rows, axis=1, keepdims=True),
            "words": random.integers(VOCABULARY, size=dataset.words[1]),
            "word_counts": random.integers(*dataset.words, endpoint=True),
            "spans": (random.uniform(0, 1 - share) + np.array([0, share])).astype(np.float32),
        }

    batch = [example(seed) for seed in range(case.batch)]
    return {name: np.stack([item[name] for item in batch]) for name in batch[0]}


def word_vectors() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((VOCABULARY, WORD_WIDTH), np.float32)


def official_weights(case: Case) -> dict[str, np.ndarray]:
    """Random weights in the layout of an official checkpoint.

    They keep activations near 1. With PyTorch's default scale, gradients shrink to subnormal
    numbers, which a CPU handles slowly.
    """
    dataset, width, random = DATASETS[case.dataset], case.width, np.random.default_rng(0)
    taps = (dataset.kernel,) * 2
    layers = {
        "frame_layer.vis_conv.{}": ((width, dataset.features, 1), dataset.features**0.5),
        "fusion_layer.tex_linear.{}": ((width, width), 1),
        "fusion_layer.vis_conv.{}": ((width, width, 1, 1), 1),
        "pred_layer.{}": ((1, width, 1, 1), width**0.5),
    }
    for layer in range(dataset.depth):
        layers[f"map_layer.convs.{layer}.{{}}"] = (width, width, *taps), 1.2 * dataset.kernel**2
    for layer, inputs in enumerate((WORD_WIDTH, width, width)):
        layers[f"fusion_layer.textual_encoder.{{}}_ih_l{layer}"] = (4 * width, inputs), 2
        layers[f"fusion_layer.textual_encoder.{{}}_hh_l{layer}"] = (4 * width, width), 1
    weights = {}
    for name, (shape, gain) in layers.items():
        deviation = float(gain / np.prod(shape[1:]) ** 0.5)
        weights[name.format("weight")] = random.standard_normal(shape, np.float32) * deviation
        weights[name.format("bias")] = random.standard_normal(shape[0], np.float32) * 0.01
    return weights
