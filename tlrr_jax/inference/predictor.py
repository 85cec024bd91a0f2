"""Runs any model in batches of one shape, and ranks its candidates into answers."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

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
LoadVideos = Callable[[Sequence[str]], HostArrays]


class RankedSpans(NamedTuple):
    """Ranked answers, best first. NaN pads a query that has fewer than others."""

    spans: Float[np.ndarray, "queries top 2"]  # In seconds.
    scores: Float[np.ndarray, "queries top"]
    confidence_logits: Float[np.ndarray, "queries top"]  # Before calibration.
    presence_logits: Float[np.ndarray, " queries"] | None
    supports: Int[np.ndarray, "queries used"] | None  # Into `run.supports.queries`.
    support_weights: Float[np.ndarray, "queries used"] | None
    presence_ceiling: Float[np.ndarray, " queries"] | None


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

    def candidates(
        self,
        encoded: PyTree,
        rows: Int[np.ndarray, " batch"],
        text: HostArrays,
        durations: Float[np.ndarray, " batch"],
        recordings: Sequence[str],
        *,
        novel: bool = False,
    ) -> Candidates:
        """Scores up to `batch_size` sentences, each against its row of `encoded`, onto the host.

        `recordings` names each row's video, so that its own labelled moments do not support it.
        """
        flags: Bool[np.ndarray, " batch"] = np.full(len(rows), novel)
        sources = self.run.supports.sources(recordings)
        queries = Queries._make((text, durations.astype(np.float32), sources, flags))
        placed = self._place((rows.astype(np.int32), queries))
        candidates = _predict(
            self._graph, self._mesh, self._state, self._precomputed, encoded, *placed
        )
        return jax.tree.map(lambda array: np.asarray(array)[: len(rows)], candidates)

    def rank(
        self, candidates: Candidates, durations: Float[np.ndarray, " batch"], top: int
    ) -> RankedSpans:
        """The best `top` candidates that overlap no better one, in seconds."""
        scores = np.asarray(candidates.scores, np.float64)
        if np.isnan(scores).any():
            raise FloatingPointError("The model gave scores that are not numbers.")
        # Suppression comes before rounding, which would decide its ties by the video's length.
        fractions = np.sort(np.nan_to_num(np.asarray(candidates.spans)), axis=-1)
        kept = spans.nms(fractions, scores, self.run.model.settings.nms, top)
        seconds = spans.to_seconds(fractions, durations)
        logits = scores
        if candidates.confidence is not None:
            logits = calibration.logit(np.asarray(candidates.confidence))

        def pick(values: np.ndarray) -> np.ndarray:
            picked = values[np.arange(len(kept))[:, None], kept]
            picked[kept < 0] = np.nan
            return picked

        extras = (
            candidates.presence,
            candidates.supports,
            candidates.support_weights,
            candidates.presence_ceiling,
        )
        return RankedSpans._make((pick(seconds), pick(scores), pick(logits), *extras))

    def answer(
        self, queries: Sequence[Query], load: LoadVideos, top: int, *, novel: bool = False
    ) -> RankedSpans:
        """Answers in the order given. Queries are batched by video, to share its encoding."""
        sentences = [query.sentence for query in queries]
        text = inputs.prepare_text(self.run.model, sentences, self.run.embed)
        durations = np.array([query.seconds for query in queries])
        names, video_of = np.unique([query.video for query in queries], return_inverse=True)
        order = np.argsort(video_of, kind="stable")

        parts, first, end = [], 0, 0
        for batch in np.split(order, range(self.batch_size, len(order), self.batch_size)):
            if video_of[batch[-1]] >= end:
                first = video_of[batch[0]]
                end = first + self.batch_size
                encoded = self.encode(load(names[first:end].tolist()))
            candidates = self.candidates(
                encoded,
                video_of[batch] - first,
                {name: array[batch] for name, array in text.items()},
                durations[batch],
                [queries[index].recording for index in batch],
                novel=novel,
            )
            parts.append(self.rank(candidates, durations[batch], top))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[np.argsort(order)], *parts)

    def _place(self, batch: PyTree) -> PyTree:
        """Fills a short batch with copies of its last row, and splits it over the devices."""

        def fill(array: np.ndarray) -> np.ndarray:
            missing = self.batch_size - len(array)
            return np.concatenate([array, array[-1:].repeat(missing, axis=0)]) if missing else array

        return devices.put(jax.tree.map(fill, batch), devices.by_example(self._mesh))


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
