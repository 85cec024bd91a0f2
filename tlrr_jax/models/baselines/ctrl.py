"""CTRL (Gao et al., ICCV 2017): scores sliding windows against the sentence, and shifts their ends.

docs/baselines.md lists where it departs from the official code.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from tlrr_jax import spans
from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import contract
from tlrr_jax.models.baselines.sequence_layers import redraw
from tlrr_jax.models.contract import Arrays, Bank, Batch, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import l2_normalize, linear, matmul
from tlrr_jax.models.pretrained_text import SentenceAsWord, contrasts
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.records import FeatureDescription, Query, Rows, VideoRows

_BATCH = 56
_CONTEXT = 128  # Frames on each side of a window.
_STRIDE = 0.2  # A window slides by this share of its length.
_MOST_CLIPS = 1024
_MOST_WINDOWS = 4096  # A video has at most this many windows of each length.
_EPSILON = 1e-12  # The official code's floor on a squared length: TensorFlow's default.
_ROUNDING = 1e-5  # A window that ends this little after its video is inside it.


@dataclasses.dataclass(frozen=True)
class CTRLSettings(contract.Settings):
    nms: float = 0.45
    width: Annotated[int, Range(1, 8192)] = 1024
    hidden: Annotated[int, Range(1, 8192)] = 1000
    # The published form already reads one frozen vector. See pretrained_text.py for "tower".
    text: Literal["sentence", "tower"] = "sentence"
    # Windows and offsets count frames, this many a second, whatever the video's own rate.
    # Unset: such that the median training moment lies midway between 128 and 256 frames.
    fps: Annotated[float | None, Range(1e-6, 1e9)] = None
    train_windows: Annotated[tuple[int, ...], Range(1, 10**6)] = (64, 128, 256, 512)
    test_windows: Annotated[tuple[int, ...], Range(1, 10**6)] = (128, 256)
    # In longer videos the windows spread out. Unset: the training videos' 99th percentile.
    long_video: Annotated[float | None, Range(1e-6, 1e9)] = None
    # Windows are pooled from this many equal parts. Unset: two per shortest window in a long video.
    clips: Annotated[int | None, Range(1, 8192)] = None
    epochs: Annotated[int, Range(1)] = 115  # The official 20,000 steps, on TACoS.

    def __post_init__(self) -> None:
        if max(len(self.train_windows), len(self.test_windows)) > 16:
            raise InputError("model.train_windows and test_windows hold at most 16 lengths.")


class CTRL(contract.Model):
    settings: CTRLSettings
    settings_type = CTRLSettings
    # The official code covers TACoS alone. ActivityNet's moments vary far more in length.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "activitynet": dict.fromkeys(["train_windows", "test_windows"], (64, 128, 256, 512, 1024)),
        "tacos": {"fps": 29.4},
    }
    couples_examples = True  # A sentence's negatives are the batch's other windows.

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        settings, width, dtype = self.settings, self.settings.width, self.settings.dtype
        self.tower = SentenceAsWord("tower", self, text_width) if settings.text == "tower" else None
        self.encoder = self.tower.encoder if self.tower else settings.sentence_encoder
        self.video = linear(3 * self.features.width, width, dtype=dtype, rngs=rngs)
        self.text = linear(text_width(self.encoder), width, dtype=dtype, rngs=rngs)
        self.joint = linear(4 * width, settings.hidden, dtype=dtype, rngs=rngs)
        self.head = linear(settings.hidden, 3, dtype="float32", rngs=rngs)
        for layer, spread in (self.video, 1), (self.text, 1), (self.joint, 0.01), (self.head, 0.01):
            redraw(layer, nnx.initializers.normal(spread), rngs)
        # From the sentence's match before, in and after a window, to the joint layer's units.
        self.match = (
            linear(3, settings.hidden, bias=False, dtype=dtype, rngs=rngs) if self.tower else None
        )

    @classmethod
    def fit_settings(
        cls, settings: CTRLSettings, train: Sequence[Query], features: FeatureDescription
    ) -> CTRLSettings:
        moment = float(np.median([query.spans[0][1] - query.spans[0][0] for query in train]))
        fps = settings.fps or math.sqrt(128 * 256) / moment
        long = settings.long_video or float(np.quantile([query.seconds for query in train], 0.99))
        rate = min(2 * fps / min(settings.train_windows), features.rows_per_second)
        clips = settings.clips or min(math.ceil(long * rate), _MOST_CLIPS)
        return dataclasses.replace(settings, fps=fps, long_video=long, clips=clips)

    def initialize(self, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
        if self.tower:
            self.tower.fit(train, embed)

    def recipe(self, examples: int) -> contract.Recipe:
        steps = math.ceil(self.settings.epochs * examples / _BATCH)
        return contract.Recipe(steps, _BATCH, learning_rate=5e-3)

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """Running sums of the clips, from which any window's mean is a difference."""
        clips = stretch_means(rows, np.linspace(0, 1, contract.fitted(self.settings.clips) + 1))
        sums = np.cumulative_sum(clips, axis=0, dtype=np.float64, include_initial=True)
        frames = duration * contract.fitted(self.settings.fps)
        return {"sums": sums.astype("f4"), "frames": np.array(frames, "f4")}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return {"sentence": embed(self.encoder, sentences)}

    def windows(
        self, frames: Float[Array, " batch"], lengths: Sequence[int]
    ) -> tuple[Float[Array, "batch windows 2"], Bool[Array, "batch windows"]]:
        """Sliding windows in frames, and which of them lie inside each video.

        A window longer than its video is cut to it.
        """
        long = contract.fitted(self.settings.long_video) * contract.fitted(self.settings.fps)
        frames, parts, inside = frames[:, None], [], []
        for length in lengths:
            moves = min(max(math.ceil((long - length) / (_STRIDE * length)), 1), _MOST_WINDOWS)
            starts = jnp.arange(moves + 1) * jnp.maximum(
                _STRIDE * length, (frames - length) / moves
            )
            ends = starts + jnp.minimum(length, frames)
            parts.append(jnp.stack([starts, ends], axis=-1))
            inside.append(ends <= frames * (1 + _ROUNDING))
        return jnp.concatenate(parts, axis=1), jnp.concatenate(inside, axis=1)

    def embed_windows(self, video: Arrays, windows: Float[Array, "batch windows 2"]) -> Arrays:
        means = self._window_means(video, windows).reshape(*windows.shape[:2], -1)
        embedded = {"vectors": l2_normalize(self.video(means), _EPSILON)}
        if self.tower:
            clips = contrasts(jnp.diff(video["sums"], axis=1))
            sums = jnp.cumulative_sum(clips, axis=1, include_initial=True)
            embedded["contrasts"] = self._window_means(video | {"sums": sums}, windows)
        return embedded

    def _window_means(
        self, video: Arrays, windows: Float[Array, "batch windows 2"]
    ) -> Float[Array, "batch windows 3 width"]:
        """The mean rows before, in and after each window.

        Where that context would leave the video, the window's own mean stands in for it.
        """
        clips, frames = contract.fitted(self.settings.clips), video["frames"][:, None, None]
        start, end = jnp.split(windows, 2, axis=-1)
        edges = jnp.concatenate([start - _CONTEXT, start, end, end + _CONTEXT], axis=-1) / frames
        clip = jnp.clip(jnp.floor(edges * clips), 0, clips - 1).astype(int)
        below, above = (jax.vmap(lambda s, i: s[i])(video["sums"], clip + k) for k in (0, 1))
        sums = below + (edges * clips - clip)[..., None] * (above - below)
        means = jnp.diff(sums, axis=2) / jnp.diff(edges * clips)[..., None]
        whole = (edges[..., :-1] >= -_ROUNDING) & (edges[..., 1:] <= 1 + _ROUNDING)
        return jnp.where(whole[..., None], means, means[:, :, 1:2])

    def encode_video(self, video: Arrays) -> Arrays:
        windows, inside = self.windows(video["frames"], self.settings.test_windows)
        return self.embed_windows(video, windows) | {"windows": windows, "inside": inside}

    def __call__(self, embedded: Arrays, text: Arrays) -> Float[Array, "batch windows 3"]:
        """Each window's score and two offsets for each sentence. Sentences may share windows."""
        said = self.tower(text["sentence"]) if self.tower else text["sentence"]
        sentence = l2_normalize(self.text(said), _EPSILON)[:, None]
        vectors, dtype = embedded["vectors"], self.settings.dtype
        # The joint layer reads [v * t; v + t; v; t] for window v and sentence t. Split like this,
        # only the first of its four parts is computed for every pair.
        product, both, window_only, sentence_only = jnp.split(self.joint.kernel[...], 4)
        assert self.joint.bias is not None
        hidden = matmul(vectors * sentence, product, dtype) + self.joint.bias[...]
        hidden += matmul(vectors, both + window_only, dtype)
        hidden += matmul(sentence, both + sentence_only, dtype)
        if self.match:
            hidden += self.match(jnp.einsum("...wpd,...d->...wp", embedded["contrasts"], said))
        return self.head(jax.nn.relu(hidden))

    def draw_windows(
        self, frames: Float[Array, " batch"], truth: Float[Array, "batch 2"], key: PRNGKeyArray
    ) -> Float[Array, "batch 2"]:
        """Draws a window that is aligned with each moment, or failing any, takes the nearest.

        An aligned window has an IoU over 0.5, and under 15% of it lies outside the moment.
        """
        windows, inside = self.windows(frames, self.settings.train_windows)
        iou = spans.iou(windows, truth[:, None])
        covered = jnp.diff(jnp.clip(windows, truth[:, None, :1], truth[:, None, 1:]))
        aligned = (iou > 0.5) & (1 - covered / jnp.diff(windows) < 0.15)[..., 0]
        ranks = jnp.where(aligned, 2 + jax.random.uniform(key, iou.shape), iou)
        chosen = jnp.where(inside, ranks, -1).argmax(axis=1)
        return jnp.take_along_axis(windows, chosen[:, None, None], axis=1)[:, 0]

    def loss(self, batch: Batch, bank: Bank | None, key: PRNGKeyArray) -> Float[Array, ""]:
        frames, source, size = batch.video["frames"], batch.queries.source, len(batch.spans)
        truth = batch.spans[:, 0] * frames[:, None]
        windows = self.draw_windows(frames, truth, key)
        embedded = self.embed_windows(batch.video, windows[:, None])
        outputs = self(jax.tree.map(lambda a: a.swapaxes(0, 1), embedded), batch.queries.text)
        paired = (outputs * jnp.eye(size)[..., None]).sum(axis=1)
        # Two sentences about one moment are not each other's negatives.
        negatives = (source[:, None] != source) | (truth[:, None] != truth).any(axis=-1)
        alignment = (1 + 1 / size) * jax.nn.softplus(-paired[:, 0]).sum()
        alignment += (jax.nn.softplus(outputs[..., 0]) * negatives).sum() / size
        return alignment / size**2 + 0.01 * jnp.abs(paired[:, 1:] - (truth - windows)).mean()

    def predict(self, encoded: Arrays, queries: Queries, precomputed: None) -> Candidates:
        outputs = self(encoded, queries.text)
        frames = queries.duration[:, None, None] * contract.fitted(self.settings.fps)
        scores = jnp.where(encoded["inside"], outputs[..., 0], -jnp.inf)
        return Candidates((encoded["windows"] + outputs[..., 1:]) / frames, scores)


MODEL = CTRL
