"""Training batches. Their order is a function of seed and step, so the step is the read position.

Sentences and spans stay on the devices, and so do videos that fit: a step is then sent nothing
but indices. Larger sets stream their videos through Grain, each host reading its own rows.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh
from jaxtyping import Array, Int

from tlrr_jax import devices
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Arrays, Bank, Batch, Model, Queries
from tlrr_jax.records import Query
from tlrr_jax.run.supports import true_fractions
from tlrr_jax.run.trained import Run
from tlrr_jax.training.videos import PreparedVideos

_PREFETCH = 4
# Queries consult the bank together, as many as make this many pairs with its supports.
_PAIRS, _FEWEST_TOGETHER, _MOST_TOGETHER = 2**22, 32, 256


class Tables(NamedTuple):
    """The whole training set, on every device."""

    queries: Queries
    spans: Array
    video_rows: Int[Array, " queries"]
    videos: Arrays | None  # None if they stream.
    bank: Bank | None


class Selection(NamedTuple):
    """What one step is sent."""

    indices: Int[np.ndarray, " batch"]
    videos: Arrays | None = None  # If they stream; padded to a multiple of the device count.


def gather(tables: Tables, selection: Selection) -> Batch:
    """The batch, under `jax.jit`."""
    queries, spans, video_rows = jax.tree.map(
        lambda array: array[selection.indices], (tables.queries, tables.spans, tables.video_rows)
    )
    if tables.videos is None:
        video = jax.tree.map(lambda array: array[: len(spans)], selection.videos)
    else:
        video = jax.tree.map(lambda array: array[video_rows], tables.videos)
    return Batch(video, queries, spans)


def indices_at(seed: int, step: int, batch_size: int, examples: int) -> Int[np.ndarray, " batch"]:
    """The step's slice of an endless row of shuffled epochs."""
    epochs, places = np.divmod(step * batch_size + np.arange(batch_size), examples)
    parts = [
        _shuffled(seed, epoch, examples)[places[epochs == epoch]]
        for epoch in range(epochs[0], epochs[-1] + 1)
    ]
    return np.concatenate(parts)


@functools.lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, examples: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(examples)


def _consulted(
    model: Model, queries: Queries, bank: Bank, rows: Int[np.ndarray, " used"]
) -> dict[str, Any]:
    """`Model.consult` for these rows, and zeros for the others."""
    graph, state = nnx.split(model)
    state, bank = jax.device_put((state, bank))
    size = min(max(_PAIRS // len(bank.spans), _FEWEST_TOGETHER), _MOST_TOGETHER)
    found: dict[str, np.ndarray] = {}
    for start in range(0, len(rows), size):
        chunk = np.resize(rows[start : start + size], size)
        part = _consult(graph, state, jax.tree.map(operator.itemgetter(chunk), queries), bank)
        for name, array in part.items():
            if name not in found:
                found[name] = np.zeros((len(queries.novel), *array.shape[1:]), array.dtype)
            found[name][chunk] = array
    return found


@functools.partial(jax.jit, static_argnums=0)
def _consult(graph: nnx.GraphDef, state: nnx.State, queries: Queries, bank: Bank) -> Arrays:
    return nnx.merge(graph, state).consult(queries, bank)


class Batches:
    """The first `steps` batches of `queries` less `held_out`.

    The tables keep all the queries, so that both stages compile once.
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
        self._names = [query.video for query in queries]
        self._videos, self._mesh = videos, mesh
        held = {query.id for query in held_out}
        self._drawn = np.flatnonzero([query.id not in held for query in queries]).astype(np.int32)
        described = (
            inputs.prepare_text(run.model, [query.sentence for query in queries], run.embed),
            np.array([query.seconds for query in queries], np.float32),
            run.supports.sources([query.recording for query in queries]),
            np.zeros(len(queries), bool),
        )
        asked, bank = Queries._make(described), run.supports.bank()
        if bank is not None:
            # In a large set, most queries are never drawn.
            first_steps = range(min(steps, math.ceil(len(self._drawn) / self._batch_size)))
            used = np.unique([self._indices(step) for step in first_steps])
            asked = asked._replace(text={**asked.text, **_consulted(run.model, asked, bank, used)})
        tables = (
            asked,
            true_fractions(queries),
            videos.positions(self._names),
            videos.resident,
            bank,
        )
        self.tables: Tables = devices.put(Tables._make(tables), devices.replicated(mesh))

    def between(self, start: int, stop: int) -> Iterator[Selection]:
        if self._videos.resident is not None:
            return (Selection(self._indices(step)) for step in range(start, stop))
        import grain

        steps = grain.MapDataset.range(start, stop).map(self._read)
        options = grain.ReadOptions(num_threads=2, prefetch_buffer_size=_PREFETCH)
        return iter(steps.to_iter_dataset(options))

    def _indices(self, step: int) -> np.ndarray:
        return self._drawn[indices_at(self._seed, step, self._batch_size, len(self._drawn))]

    def _read(self, step: int) -> Selection:
        indices = self._indices(step)
        padded = np.resize(indices, devices.round_up(len(indices), self._mesh))
        sharding = devices.by_example(self._mesh)
        shares = sharding.addressable_devices_indices_map(padded.shape)
        parts: list[Arrays] = [
            jax.device_put(self._videos([self._names[index] for index in padded[share]]), device)
            for device, share in shares.items()
        ]
        videos: Arrays = {
            name: jax.make_array_from_single_device_arrays(
                (len(padded), *array.shape[1:]), sharding, [part[name] for part in parts]
            )
            for name, array in parts[0].items()
        }
        return Selection(indices, videos)
