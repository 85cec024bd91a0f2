"""`tlrr_nearest`'s relation network: how each clip of a video relates to one support's moment.

Rows mostly show the room, so moments are compared by their contrast: how they differ from their
own video's mean. One contrast is still noisy. The first layer therefore maps a support to the
contrast that its event usually has, and the clips are matched with that.

That layer is the product of two ridge regressions, solved before training: from a moment to its
sentence, and from a sentence to its contrast. A moment that they were fitted on matches far better
than a new one would, and the later layers would learn to trust matches too much. So the videos are
dealt into parts, and each part trains with a second regression that left its moments out
(cross-fitting: Chernozhukov et al., "Double/debiased machine learning", 2018).
"""

import zlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.models.contract import Arrays, Embed, HostArrays
from tlrr_jax.models.layers import l2_normalize, linear, standardize_over_time
from tlrr_jax.models.sampling import stretch_means
from tlrr_jax.models.tlrr.feature_basis import FeatureBasis
from tlrr_jax.records import Query, Rows, Span, VideoRows

_PARTS = 8
_SUPPORT_RIDGE, _EVENT_RIDGE = 0.2, 15.0  # The penalties of the two regressions.
_CUES = 4


class Relation(nnx.Module):
    def __init__(self, features: int, width: int, dtype: str, rngs: nnx.Rngs) -> None:
        self.basis = FeatureBasis(features)
        rank = self.basis.rank
        self.fits = nnx.Variable(jnp.zeros((_PARTS, 2 * rank + 1, rank)))
        self.channels = linear(_CUES, width, dtype=dtype, rngs=rngs)

    def fit(self, train: Sequence[Query], rows: VideoRows, embed: Embed, encoder: str) -> None:
        self.basis.fit(list(dict.fromkeys(query.video for query in train)), rows)
        supports, parts = [], []
        for query in train:
            video = rows(query.video)
            supports.append(self.describe(video, query.seconds, query.spans[0]))
            parts.append(_part(video))
        inputs = np.stack(supports)
        contrasts = inputs[:, : self.basis.rank]
        sentences = embed(encoder, [query.sentence for query in train])
        sentences = sentences - sentences.mean(axis=0)
        sentences /= np.sqrt(np.square(sentences).sum(axis=1).mean()) + 1e-6
        to_sentence = _ridge(inputs, sentences, _SUPPORT_RIDGE)
        fits = []
        for part in range(_PARTS):
            kept = np.not_equal(parts, part)
            usual = contrasts[kept].sum(axis=0) / max(kept.sum(), 1)
            fits.append(
                to_sentence @ _ridge(sentences[kept], contrasts[kept] - usual, _EVENT_RIDGE)
            )
            fits[-1][-1] += usual  # The last input is the bias's 1.
        self.fits[...] = jnp.asarray(np.stack(fits))

    def describe(self, rows: Rows, duration: float, span: Span) -> Float[np.ndarray, " inputs"]:
        """A support: its contrast, how it differs from all videos, and a 1 for the layer's bias."""
        rows = unit_length(rows)
        inside = stretch_means(rows, np.array(span) / duration)
        views = self.basis.project(inside - rows.mean(axis=0)), self.basis.clips(inside, 1)
        return np.append(unit_length(np.concatenate(views), floor=1e-6), np.float32(1))

    def prepare_video(self, rows: Rows, clips: int) -> HostArrays:
        """Each clip's contrast and motion, and the video's part as a one-hot vector."""
        means = self.basis.clips(rows, clips)
        padded = np.pad(unit_length(rows), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        steps = padded[2:] - padded[:-2]
        motion = np.linalg.norm(steps, axis=1, keepdims=True)
        return {
            "clips": means - means.mean(axis=0),
            "motion": stretch_means(motion, np.linspace(0, 1, clips + 1))[:, 0],
            "part": np.eye(_PARTS, dtype=np.float32)[_part(rows)],
        }

    def __call__(
        self, video: Arrays, support: Float[Array, "batch inputs"], *, training: bool
    ) -> Float[Array, "batch clips width"]:
        by_part = jnp.einsum("bi,pir->bpr", support, self.fits[...])
        event = (by_part * video["part"][..., None] if training else by_part).sum(axis=1)
        clips, damped = video["clips"], event * self.basis.damping[...] ** 2
        cues = (
            jnp.einsum("bcr,br->bc", clips, l2_normalize(event)),
            jnp.einsum("bcr,br->bc", clips, l2_normalize(damped)),
            jnp.linalg.norm(clips, axis=-1),
            video["motion"],
        )
        return jax.nn.relu(self.channels(standardize_over_time(jnp.stack(cues, axis=-1))))


def _part(rows: Rows) -> int:
    """It follows from the rows alone, since a model never learns a video's name."""
    return zlib.crc32(rows.tobytes()) % _PARTS


def _ridge(
    inputs: Float[np.ndarray, "moments inputs"],
    outputs: Float[np.ndarray, "moments outputs"],
    penalty: float,
) -> Float[np.ndarray, "inputs outputs"]:
    gram = inputs.T @ inputs + penalty * np.eye(inputs.shape[1], dtype=np.float32)
    return np.linalg.solve(gram, inputs.T @ outputs)
