"""Training batches. Their order depends only on seed and step, so resuming needs only the step.

Sentences and spans stay on the devices, and so do the videos if they fit: a step is then sent only
indices. Videos that do not fit stream from disk, each host reading its own share of a batch.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from tlrr_jax import devices, threads
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Arrays, Bank, Batch, Queries
from tlrr_jax.records import Query
from tlrr_jax.run.supports import true_fractions
from tlrr_jax.run.trained import Run
from tlrr_jax.training.videos import PreparedVideos


class Tables(NamedTuple):
    """The whole training set, copied to every device."""

    queries: Queries
    spans: Float[Array, "queries spans 2"]
    video_rows: Int[Array, " queries"]  # Each query's row in `videos`.
    videos: Arrays | None  # None if the videos stream.
    bank: Bank | None
    consulted: Arrays  # From `Model.consult`, for only the queries that are drawn.
    consulted_rows: Int[Array, " queries"]  # Each query's row in it.


class Selection(NamedTuple):
    """What the host sends for one step: the batch's rows of the tables."""

    indices: Int[np.ndarray, " batch"]
    videos: Arrays | None = None  # Streamed videos, padded to a multiple of the device count.


def gather(tables: Tables, selection: Selection) -> Batch:
    """Assembles the batch on the devices. It runs inside the jitted step."""
    queries, spans, video_rows, consulted_rows = jax.tree.map(
        lambda array: array[selection.indices],
        (tables.queries, tables.spans, tables.video_rows, tables.consulted_rows),
    )
    consulted = {name: array[consulted_rows] for name, array in tables.consulted.items()}
    queries = queries._replace(text=queries.text | consulted)
    if tables.videos is None:
        video = jax.tree.map(lambda array: array[: len(spans)], selection.videos)
    else:
        video = jax.tree.map(lambda array: array[video_rows], tables.videos)
    return Batch(video, queries, spans)


def indices_at(seed: int, step: int, batch_size: int, examples: int) -> Int[np.ndarray, " batch"]:
    """The examples of one step. Shuffled epochs follow each other, and a batch may span two."""
    epochs, positions = np.divmod(step * batch_size + np.arange(batch_size), examples)
    parts = [
        _shuffled(seed, epoch, examples)[positions[epochs == epoch]]
        for epoch in range(epochs[0], epochs[-1] + 1)
    ]
    return np.concatenate(parts)


@functools.lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, epoch]).permutation(examples)


class Batches:
    """The first `steps` batches, drawn from those of `queries` that are not in `held_out`.

    The tables also keep the held-out queries. Training and refitting then have tables of the same
    shapes, and share one compiled step.
    """

    def __init__(
        self,
        run: Run,
        queries: Sequence[Query],
        videos: PreparedVideos,
        mesh: Mesh,
        steps: int,
        held_out: Sequence[Query] = (),
    ) -> None:
        assert run.config.train.batch_size is not None
        self._seed, self._batch_size = run.config.seed, run.config.train.batch_size
        self._video_names = [query.video for query in queries]
        self._videos, self._mesh = videos, mesh
        held_out_ids = {query.id for query in held_out}
        is_trained_on = [query.id not in held_out_ids for query in queries]
        self._training_rows = np.flatnonzero(is_trained_on).astype(np.int32)
        columns = (
            inputs.prepare_text(run.model, [query.sentence for query in queries], run.embed),
            np.array([query.seconds for query in queries], np.float32),
            run.supports.sources([query.recording for query in queries]),
            np.zeros(len(queries), bool),
        )
        query_table, bank = Queries._make((*columns, None)), run.supports.bank()
        consulted, consulted_rows = {}, np.zeros(len(queries), np.int32)
        if bank is not None:
            # A short run on a large set never draws most queries, so those skip this work.
            steps_per_epoch = math.ceil(len(self._training_rows) / self._batch_size)
            rows = np.unique([self._indices(step) for step in range(min(steps, steps_per_epoch))])
            consulted_rows[rows] = np.arange(len(rows))
            rows = np.resize(rows, min(len(queries), steps * self._batch_size))  # As in a refit.
            consulted = run.model.consult(jax.tree.map(lambda a: a[rows], query_table), bank)
        tables = (
            query_table,
            true_fractions(queries),
            videos.positions(self._video_names),
            videos.resident,
            bank,
            consulted,
            consulted_rows,
        )
        self.tables: Tables = devices.put(Tables._make(tables), devices.replicated(mesh))

    def between(self, start: int, stop: int) -> Iterator[Selection]:
        """The selections of steps `start` to `stop - 1`."""
        if self._videos.resident is not None:
            return (Selection(self._indices(step)) for step in range(start, stop))
        return threads.map_in_order(self._read, range(start, stop))

    def _indices(self, step: int) -> Int[np.ndarray, " batch"]:
        rows = self._training_rows
        return rows[indices_at(self._seed, step, self._batch_size, len(rows))]

    def _read(self, step: int) -> Selection:
        """Reads the videos that this host's devices need for one step."""
        indices = self._indices(step)
        padded = np.resize(indices, devices.round_up(len(indices), self._mesh))
        local_indices = padded.reshape(self._mesh.size, -1)[devices.is_local(self._mesh)].ravel()
        local_videos = self._videos([self._video_names[index] for index in local_indices])
        sharding = devices.by_example(self._mesh)
        return Selection(indices, jax.make_array_from_process_local_data(sharding, local_videos))
