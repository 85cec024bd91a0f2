"""Runs any model in batches of one shape, and ranks its candidates into answers."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PyTree

from tlrr_jax import devices, spans
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Arrays, Bank, Candidates, HostArrays, Queries
from tlrr_jax.records import Query
from tlrr_jax.run import calibration
from tlrr_jax.run.trained import Run

# A batch of `prepare_video`'s arrays for these videos.
LoadVideos = Callable[[Sequence[Any]], HostArrays]


class RankedSpans(NamedTuple):
    """Ranked answers, best first. NaN pads a query that has fewer than others."""

    spans: Float[np.ndarray, "queries top 2"]  # In seconds.
    scores: Float[np.ndarray, "queries top"]
    confidence_logits: Float[np.ndarray, "queries top"]  # Before calibration.


class Readings(NamedTuple):
    """Sentences, each with the video or stretch of one that it is asked of."""

    videos: Sequence[Any]  # Keys for `load`. Equal ones share their encoding.
    text: HostArrays
    durations: Float[np.ndarray, " readings"]
    recordings: Sequence[str]  # A recording's own labelled moments do not support it.
    closed: Bool[np.ndarray, "readings 2"]  # As in `Queries`.
    novel: bool = False


class Predictor:
    """A run on the devices. Predictors of equal shapes share their compiled programs."""

    def __init__(self, run: Run, batch_size: int, mesh: Mesh | None = None) -> None:
        self.run = run
        self._mesh = mesh or devices.make_mesh(devices=jax.local_devices()[:1])
        self.batch_size = devices.round_up(batch_size, self._mesh)
        self._graph, state = nnx.split(run.model)
        self._state, bank = devices.put(
            (state, run.supports.bank()), devices.replicated(self._mesh)
        )
        self._precomputed = _precompute(self._graph, self.batch_size, self._state, bank)

    def encode(self, videos: HostArrays) -> PyTree:
        """The sentence-free work for up to `batch_size` prepared videos, kept on the devices."""
        return _encode(self._graph, self._state, self._place(videos))

    def read(self, readings: Readings, load: LoadVideos) -> Iterator[tuple[np.ndarray, Candidates]]:
        """Batches of the readings' indices, with their candidates on the host."""
        numbers: dict[Any, int] = {}
        video_of = np.array([numbers.setdefault(key, len(numbers)) for key in readings.videos])
        keys, order = list(numbers), np.argsort(video_of, kind="stable")

        def started() -> Iterator[tuple[np.ndarray, Candidates]]:
            first, end = 0, 0
            for batch in self._batches(order):
                if video_of[batch[-1]] >= end:
                    first = video_of[batch[0]]
                    end = first + self.batch_size
                    encoded = self.encode(load(keys[first:end]))
                placed = self._place(
                    ((video_of[batch] - first).astype(np.int32), self._queries(readings, batch))
                )
                state = self._graph, self._mesh, self._state, self._precomputed
                yield batch, _predict(*state, encoded, *placed)

        def fetched(batch: np.ndarray, on_devices: Candidates) -> tuple[np.ndarray, Candidates]:
            unpadded = operator.itemgetter(slice(len(batch)))
            return batch, jax.tree.map(unpadded, jax.device_get(on_devices))

        # A batch is fetched once the next has been started, so the host loads while devices work.
        batches = started()
        waiting = next(batches)
        for following in batches:
            yield fetched(*waiting)
            waiting = following
        yield fetched(*waiting)

    def leads(self, readings: Readings) -> Float[np.ndarray, "readings width"] | None:
        """The model's `lead` for each reading, if it has one. No video is read."""
        parts = []
        for batch in self._batches(np.arange(len(readings.videos))):
            queries = self._place(self._queries(readings, batch))
            leads = _lead(self._graph, self._mesh, self._state, self._precomputed, queries)
            if leads is None:
                return None
            parts.append(np.asarray(leads)[: len(batch)])
        return np.concatenate(parts)

    def answer(
        self, queries: Sequence[Query], load: LoadVideos, top: int, *, novel: bool = False
    ) -> RankedSpans:
        """Reads each query's video in one piece, as training does. Answers keep the order."""
        readings = Readings(
            [query.video for query in queries],
            inputs.prepare_text(
                self.run.model, [query.sentence for query in queries], self.run.embed
            ),
            np.array([query.seconds for query in queries]),
            [query.recording for query in queries],
            np.ones((len(queries), 2), bool),
            novel,
        )
        ranked = [
            (batch, rank(part, readings.durations[batch], self.run.model.settings.nms, top))
            for batch, part in self.read(readings, load)
        ]
        order = np.argsort(np.concatenate([batch for batch, _ in ranked]))
        return jax.tree.map(
            lambda *arrays: np.concatenate(arrays)[order], *(part for _, part in ranked)
        )

    def _batches(self, indices: np.ndarray) -> list[np.ndarray]:
        return np.split(indices, range(self.batch_size, len(indices), self.batch_size))

    def _queries(self, readings: Readings, batch: np.ndarray) -> Queries:
        columns = (
            {name: array[batch] for name, array in readings.text.items()},
            readings.durations[batch].astype(np.float32),
            self.run.supports.sources([readings.recordings[index] for index in batch]),
            np.full(len(batch), readings.novel),
            readings.closed[batch],
        )
        return Queries._make(columns)

    def _place(self, batch: PyTree) -> PyTree:
        """Fills a short batch with copies of its last row, and splits it over the devices."""

        def fill(array: np.ndarray) -> np.ndarray:
            missing = self.batch_size - len(array)
            return np.concatenate([array, array[-1:].repeat(missing, axis=0)]) if missing else array

        return devices.put(jax.tree.map(fill, batch), devices.by_example(self._mesh))


def rank(
    candidates: Candidates, durations: Float[np.ndarray, " batch"], nms: float, top: int
) -> RankedSpans:
    """The best `top` candidates that overlap no better one, in seconds."""
    scores = np.asarray(candidates.scores, np.float64)
    if np.isnan(scores).any():
        raise FloatingPointError("The model gave scores that are not numbers.")
    # Suppression comes before rounding, which would decide its ties by the video's length.
    fractions = np.sort(np.nan_to_num(np.asarray(candidates.spans)), axis=-1)
    kept = spans.nms(fractions, scores, nms, top)
    at = np.arange(len(kept))[:, None], kept
    logits = scores[at]
    if candidates.confidence is not None:
        logits = calibration.logit(np.asarray(candidates.confidence)[at])
    ranked = RankedSpans(spans.to_seconds(fractions[at], durations), scores[at], logits)
    for values in ranked:
        values[kept < 0] = np.nan
    return ranked


# Accelerators otherwise round float32 products, and answers would differ between platforms.
_PRECISION = "highest"


@functools.partial(jax.jit, static_argnums=(0, 1))
def _precompute(
    graph: nnx.GraphDef, batch_size: int, state: nnx.State, bank: Bank | None
) -> PyTree:
    with jax.default_matmul_precision(_PRECISION):
        return nnx.merge(graph, state).precompute(bank, batch_size)


@functools.partial(jax.jit, static_argnums=0)
def _encode(graph: nnx.GraphDef, state: nnx.State, videos: Arrays) -> PyTree:
    with jax.default_matmul_precision(_PRECISION):
        return nnx.merge(graph, state).encode_video(videos)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _predict(
    graph: nnx.GraphDef,
    mesh: Mesh,
    state: nnx.State,
    precomputed: PyTree,
    encoded: PyTree,
    rows: Int[jax.Array, " batch"],
    queries: Queries,
) -> Candidates:
    gathered = jax.tree.map(lambda array: array[rows], encoded)
    gathered = jax.lax.with_sharding_constraint(gathered, devices.by_example(mesh))
    with jax.default_matmul_precision(_PRECISION):
        candidates = nnx.merge(graph, state).predict(gathered, queries, precomputed)
    return jax.lax.with_sharding_constraint(candidates, devices.replicated(mesh))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _lead(
    graph: nnx.GraphDef, mesh: Mesh, state: nnx.State, precomputed: PyTree, queries: Queries
) -> jax.Array | None:
    with jax.default_matmul_precision(_PRECISION):
        leads = nnx.merge(graph, state).lead(queries, precomputed)
    return jax.lax.with_sharding_constraint(leads, devices.replicated(mesh))
