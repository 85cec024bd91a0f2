"""2D-TAN without its sentence encoder: scores every candidate moment against one vector."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import proposal_map
from tlrr_jax.models.contract import Arrays, Candidates, HostArrays, Model, Recipe, Settings
from tlrr_jax.models.layers import l2_normalize, linear
from tlrr_jax.models.proposal_map import Decoding, HitTables
from tlrr_jax.models.tan2d.map_conv import Form, MapConv, TransformedKernels
from tlrr_jax.models.tan2d.map_plan import Geometry
from tlrr_jax.records import FeatureDescription, Query, Rows
from tlrr_jax.spans import Cells, coverage, iou, length_strides, valid_cells

_DENSE_LENGTHS = 16
# From this many fitted queries up, `init="auto"` is the published initialisation. The paper's
# smallest training set has 5,525 queries, of which validation takes 15%.
_PUBLISHED_QUERIES = 4000
# `init="scaled"` multiplies the weights of these names. Only an LSTM has an `input_kernel`.
_INIT_GAINS = {"bias": 0.01, "input_kernel": 4.0}
_PRIOR_LOGIT = -3.0  # About 5% of cells match a moment.
# A cell's score counts near misses, so the map is blurrier than the chance of each cell being the
# true span. Its logits are multiplied by this before the expected-hits decoder reads them.
_SHARPNESS = 4.0


@dataclasses.dataclass(frozen=True)
class TrunkSettings(Settings):
    width: Annotated[int, Range(1, 4096)] = 512
    # Every video is resampled to this many rows, a multiple of `clips`.
    samples: Annotated[int, Range(1, 4096)] = 256
    clips: Annotated[int, Range(1, 512)] = 16  # The side of the map.
    proposals: Literal["pool", "conv"] = "pool"
    kernel: Annotated[int, Range(1, 17)] = 5  # The side of the map convolution's kernel; odd.
    depth: Annotated[int, Range(1, 32)] = 8
    map_conv: Form = "auto"
    # Under the published initialisation, biases drown the inputs for thousands of steps. "auto"
    # uses it only for training sets about as large as the published ones.
    init: Literal["auto", "published", "scaled"] = "auto"
    # A candidate's target rises from 0 to 1 between these two IoUs.
    low_iou: float = 0.5
    high_iou: float = 1.0
    epochs: Annotated[int, Range(1)] = 30
    decoding: Decoding = "peak"  # The published form ranks cells by their own scores.

    def __post_init__(self) -> None:
        if self.kernel % 2 == 0:
            raise InputError(f"model.kernel must be odd, not {self.kernel}.")
        if self.samples % self.clips:
            raise InputError(
                f"model.samples ({self.samples}) must be a multiple of model.clips ({self.clips})."
            )
        if not 0 <= self.low_iou < self.high_iou <= 1:
            raise InputError("Expected 0 <= model.low_iou < model.high_iou <= 1.")


class Constants(NamedTuple):
    """What every prediction needs of the weights and the map, worked out once."""

    kernels: TransformedKernels | None
    hits: HitTables | None


class Trunk(Model):
    """A subclass gives each query its vector: from the sentence, or from a support."""

    settings: TrunkSettings
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "charades": {"nms": 0.45},
        "activitynet": {"clips": 64, "kernel": 9, "depth": 4, "epochs": 15},
        "tacos": {"clips": 128, "low_iou": 0.3, "high_iou": 0.7, "nms": 0.4, "epochs": 60},
    }

    def build_candidates(self, rngs: nnx.Rngs) -> None:
        """The layers of `encode_candidates`."""
        settings = self.settings
        width, dtype = settings.width, settings.dtype
        self.frames = linear(self.features.width, width, dtype=dtype, rngs=rngs)
        self.proposals = nnx.List(
            linear(taps * width, width, dtype=dtype, rngs=rngs)
            for taps, _ in (proposal_layers(settings.clips) if settings.proposals == "conv" else [])
        )
        self.moments = linear(width, width, dtype=dtype, rngs=rngs)

    def build_map(self, rngs: nnx.Rngs) -> None:
        """The layers of `score_map`."""
        settings = self.settings
        width, dtype = settings.width, settings.dtype
        geometry = Geometry(settings.clips, _DENSE_LENGTHS, settings.kernel, settings.depth)
        self.map = MapConv(geometry, width, form=settings.map_conv, dtype=dtype, rngs=rngs)
        self.head = linear(width, 1, dtype="float32", rngs=rngs)

    def rescale_init(self) -> None:
        """Applies `init="scaled"`, so that the inputs reach the scores from the first step.

        A subclass calls it once all its layers exist.
        """
        if self.settings.init != "scaled":
            return
        for path, param in nnx.to_flat_state(nnx.state(self, nnx.Param)):
            if path[-1] in _INIT_GAINS:
                param[...] *= _INIT_GAINS[path[-1]]
        self.map.add_identity()
        assert self.head.bias is not None
        self.head.bias[...] += _PRIOR_LOGIT

    @classmethod
    def fit_settings(
        cls, settings: Any, train: Sequence[Query], features: FeatureDescription
    ) -> Any:
        if settings.init != "auto":
            return settings
        init = "published" if len(train) >= _PUBLISHED_QUERIES else "scaled"
        return dataclasses.replace(settings, init=init)

    @property
    def cells(self) -> Cells:
        return valid_cells(self.settings.clips, _DENSE_LENGTHS)

    def recipe(self, examples: int) -> Recipe:
        steps = self.settings.epochs * math.ceil(examples / 32)
        return Recipe(steps, batch_size=32, learning_rate=1e-4)

    def optimizer(self, learning_rate: float, steps: int) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(10), optax.adam(learning_rate))

    def candidate_spans(self) -> Float[np.ndarray, "cells 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        return {"rows": sample_rows(rows, self.settings.samples)}

    def clip_means(
        self, rows: Float[Array, "batch samples width"]
    ) -> Float[Array, "batch clips width"]:
        return rows.reshape(len(rows), self.settings.clips, -1, rows.shape[-1]).mean(axis=2)

    def cell_means(
        self, clips: Float[Array, "batch clips width"]
    ) -> Float[Array, "cells batch width"]:
        inside = coverage(self.cells.spans, self.settings.clips).astype(np.float32)
        return jnp.einsum("kc,bcw->kbw", inside / inside.sum(axis=1, keepdims=True), clips)

    def encode_candidates(self, video: Arrays) -> Float[Array, "batch cells width"]:
        clips = self.clip_means(jax.nn.relu(self.frames(video["rows"])))
        pooled = self.settings.proposals == "pool"
        return self.moments(_max_pool(clips, self.cells) if pooled else self._convolve(clips))

    def score_map(
        self, fused: Float[Array, "cells batch width"], kernels: TransformedKernels | None
    ) -> Float[Array, "batch cells"]:
        return self.head(self.map(fused, kernels))[..., 0].T

    def targets(self, truth: Float[Array, "batch spans 2"]) -> Float[Array, "batch cells"]:
        """Each cell's best IoU with a true span, rescaled from [low_iou, high_iou] to [0, 1]."""
        ious = iou(truth[:, :, None], jnp.asarray(self.cells.spans)).max(axis=1)
        low, high = self.settings.low_iou, self.settings.high_iou
        return jnp.clip((ious - low) / (high - low), 0, 1)

    def constants(self, batch_size: int) -> Constants:
        hits = proposal_map.hit_tables(self.cells) if self.settings.decoding == "expected" else None
        return Constants(self.map.precompute(batch_size), hits)

    def candidates(self, logits: Float[Array, "batch cells"], hits: HitTables | None) -> Candidates:
        grid = jnp.broadcast_to(self.cells.spans, (*logits.shape, 2))
        own = jax.nn.sigmoid(logits)
        scores = own if hits is None else proposal_map.rescore(logits, self.cells, hits, _SHARPNESS)
        return Candidates(grid, scores, confidence=own)

    def _convolve(
        self, clips: Float[Array, "batch clips width"]
    ) -> Float[Array, "batch cells width"]:
        """Each layer turns the candidates of one length into those of the next."""
        lengths = []
        layers = zip(self.proposals, proposal_layers(self.settings.clips), strict=True)
        for layer, (taps, stride) in layers:
            starts = clips.shape[1] - taps + 1
            windows = [clips[:, tap : tap + starts : stride] for tap in range(taps)]
            clips = layer(jnp.concatenate(windows, axis=-1))
            lengths.append(clips)
        return jnp.concatenate(lengths, axis=1)


def fuse(
    candidates: Float[Array, "batch cells width"], vector: Float[Array, "batch width"]
) -> Float[Array, "cells batch width"]:
    return l2_normalize(candidates.swapaxes(0, 1) * vector, epsilon=1e-24)


def sample_rows(rows: Rows, samples: int) -> Float[np.ndarray, "samples width"]:
    """2D-TAN's resampling: the mean unit row of equal stretches. An empty one repeats a row.

    As in the official code, the video's last row never enters a mean.
    """
    edges = np.minimum(np.round(np.arange(samples + 1) * len(rows) / samples), len(rows) - 1)
    # Where two edges are equal, `reduceat` gives the row at that edge.
    sums = np.add.reduceat(unit_length(rows.astype(np.float32)), edges.astype(int), axis=0)[:-1]
    return sums / np.maximum(np.diff(edges), 1)[:, None].astype(np.float32)


def proposal_layers(clips: int) -> list[tuple[int, int]]:
    """The taps and stride of the layer that makes each candidate length."""
    strides = list(length_strides(clips, _DENSE_LENGTHS).values())
    return [(1, 1), *((2, 1) if step == 0 else (3, 2) for step in np.diff(strides))]


def _max_pool(
    clips: Float[Array, "batch clips width"], cells: Cells
) -> Float[Array, "batch cells width"]:
    """The maximum over each cell's clips, from a sparse table.

    Any stretch is the union of two overlapping ones whose length is a power of two.
    """
    levels = np.log2(cells.last - cells.first + 1).astype(int)
    tables = [clips]
    for level in range(levels.max()):
        tables.append(jnp.maximum(tables[-1], jnp.roll(tables[-1], -(2**level), axis=1)))
    table, row = jnp.concatenate(tables, axis=1), levels * cells.clips
    return jnp.maximum(table[:, row + cells.first], table[:, row + cells.last + 1 - 2**levels])
