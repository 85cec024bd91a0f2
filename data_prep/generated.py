"""The quickstart's small world: generated videos of verb-noun events.

Words come in families of three near-synonyms, and the last word of a family is never used in
training. A video's rows show each event partly as its sentence's vector and partly through a
fixed rotation of it, which only training can find. Other events, some with the same verb or the
same noun, and noise fill the rest of the video.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from tlrr_jax import digests, files
from tlrr_jax.encoders.generated import NAME, NOUNS, VERBS, WIDTH, embed
from tlrr_jax.records import SEEN, TRAIN, UNSEEN, Query, Rows

_TRAIN_VIDEOS, _TEST_VIDEOS = 200, 80
_EVENTS = 4  # In each video. In a training video, one of them has no query.
_DIRECT, _ROTATED, _SCENE, _NOISE = 0.15, 1.0, 1.0, 4.2  # Lengths of the parts of a row.


@functools.cache
def world() -> tuple[list[Query], dict[str, Rows]]:
    """The queries, and each video's rows at one a second. Always the same."""
    random = np.random.RandomState(0)  # NumPy keeps this generator's stream fixed.
    queries, videos = [], {}
    for index in range(_TRAIN_VIDEOS + _TEST_VIDEOS):
        video = f"video{index:03}"
        seconds = random.randint(26, 35)
        splits = [TRAIN] * _EVENTS if index < _TRAIN_VIDEOS else [SEEN, UNSEEN] * (_EVENTS // 2)
        sentences = _sentences(random, splits)
        spans = _spans(random, seconds)
        videos[video] = _rows(random, seconds, sentences, spans)
        labelled = _EVENTS - 1 if index < _TRAIN_VIDEOS else _EVENTS
        for k in range(labelled):
            span = float(spans[k, 0]), float(spans[k, 1])
            id_ = f"{NAME}/{video}/{k}"
            queries.append(Query(id_, video, sentences[k], (span,), float(seconds), splits[k]))
    return queries, videos


def feature_file() -> Path:
    """The world's rows in the cache, from where they are read like any user's features."""
    import h5py  # `benchmarks.accelerator` uses this world without it.

    videos = world()[1]
    digest = digests.of_bytes(b"".join(videos.values()))[:24]  # type: ignore[arg-type]
    path = files.cache_folder("features") / f"{NAME}-{digest}.h5"

    def write() -> str:
        with files.atomic_path(path) as scratch, h5py.File(scratch, "w") as file:
            file.attrs.update(feature_space=NAME, fps=1.0)
            file.update(videos)
        return digests.of_file(path)

    intact = digests.remembered([path.name, h5py.version.hdf5_version], write)
    if not path.exists() or digests.of_file(path) != intact:
        write()
    return path


@functools.cache
def _rotation() -> Float[np.ndarray, "width width"]:
    """Only swaps axes and flips signs. A QR factorisation would differ between machines."""
    random = np.random.RandomState(1)
    return np.eye(WIDTH)[random.permutation(WIDTH)] * random.choice([-1, 1], WIDTH)


def _sentences(random: np.random.RandomState, splits: Sequence[str]) -> list[str]:
    """Events of different families, from three verb and three noun families, so they overlap."""
    verbs, nouns = (random.permutation(len(words))[:3] for words in (VERBS, NOUNS))
    sentences = []
    for pair, split in zip(random.permutation(9), splits, strict=False):
        verb, noun = (2, 2) if split == UNSEEN else random.randint(2, size=2)
        sentences.append(
            f"a person {VERBS[verbs[pair // 3]][verb]} the {NOUNS[nouns[pair % 3]][noun]}"
        )
    return sentences


def _spans(random: np.random.RandomState, seconds: int) -> Float[np.ndarray, "events 2"]:
    """Events that do not overlap, with pauses between, in random order."""
    lengths = np.empty(2 * _EVENTS + 1)
    lengths[0::2] = random.uniform(0, 2, _EVENTS + 1)
    lengths[1::2] = random.uniform(3, 10, _EVENTS)
    edges = lengths.cumsum()[:-1] / lengths.sum() * seconds
    return random.permutation(edges.reshape(_EVENTS, 2).round(1))


def _rows(
    random: np.random.RandomState,
    seconds: int,
    sentences: Sequence[str],
    spans: Float[np.ndarray, "events 2"],
) -> Rows:
    clock = np.arange(seconds)[:, None]
    starts, ends = spans.T
    shown = (np.minimum(ends, clock + 1) - np.maximum(starts, clock)).clip(0)
    meanings = embed(sentences)
    looks = _DIRECT * meanings + _ROTATED * meanings @ _rotation()
    scene, noise = random.standard_normal(WIDTH), random.standard_normal((seconds, WIDTH))
    rows = shown @ looks + (_SCENE * scene + _NOISE * noise) / np.sqrt(WIDTH)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
