"""`zero_shot`: no training and no labels. Text-frame similarity, scored on the proposal map.

A span scores by how well its clips match the sentence and how much they move, by how it stands
apart from the rest of what is read, and by a broad prior on its length.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.encoders.text import as_prompts, prompt_opening
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues, contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import standardize_over_time
from tlrr_jax.models.proposal_map import Decoding, HitTables, cell_sums
from tlrr_jax.models.sampling import CLIPS, stretch_means
from tlrr_jax.records import Rows, Span
from tlrr_jax.spans import Cells, coverage

# The mean vector of these is taken from a query's, since what they all share names no event.
_GENERIC_SENTENCES = (
    "a person is doing something.",
    "someone stands in a room.",
    "people are talking outdoors.",
    "a view of a street.",
    "an animal moves around.",
    "a close-up of an object.",
    "a person holds something in their hands.",
    "text on a screen.",
)
_GENERIC_SHARE = 0.4  # How much of that mean is taken away to tell clips apart.

# The weights of a cell's logit: one maximum-likelihood fit for all data and encoders.
_MATCH, _MOTION = 1.6, 2.7  # Of the means inside the cell.
_MISMATCH_SHARE = 0.45  # A clip that matches less than the average one counts only this much.
_GOES_ON = 0.95  # Against a cell whose neighbouring clips match too.
_BOUNDARY = 0.27  # For a change of picture at either end.
_ONE_LOOK = 10.0  # For a cell whose clips resemble each other, and not those outside.
_EDGE = 2.4  # At the video's edge or a cut, an event may begin or end with no visible change.
# A gamma prior on the cell's share of what is read: about a third, and more if the match is clear.
_GROWTH, _CLEAR_GROWTH, _SHRINK = 4.0, 0.28, 12.6
_USUAL = 1.3  # Of the Cauchy prior on the log of its seconds. The heavy tails let evidence win.
_FILL_LEVEL, _FILL = 3.0, 1.2  # Where all clips match above this level, longer cells are likelier.
_WHOLE, _DRIFT = 16.0, 8.8  # The cell of everything is likely if the picture never really changes.

_SCENERY = 0.5  # Directions that hold this share of the clips' variance are halved in the match.
_TEMPERATURE = 0.15  # Of the average over similar clips.
# What is read is this many times the reach of a boundary, and the blur of its best match.
_BOUNDARY_PARTS, _PEAK_PARTS = 24, 40
_MOST_DRIFT = 2.0
_MOST_MOTION = 3.0  # In medians of the video's own.
_AROUND_SECONDS = 60.0  # On either side of an example.
_FLOOR = 1e-6  # Keeps a still or instant video finite.


@dataclasses.dataclass(frozen=True)
class ZeroShotSettings(contract.Settings):
    clips: Annotated[int, CLIPS] = 64  # How many equal clips a video is cut into.
    # Where the evidence is weak, spans of about this length are preferred.
    usual_seconds: Annotated[float, Range(1e-6)] = 8.0
    decoding: Decoding = "expected"


class ZeroShot(contract.Model):
    settings: ZeroShotSettings
    settings_type = ZeroShotSettings
    needs_labels = False
    takes_examples = True
    scans = True

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        if not self.features.has_text_side:
            raise InputError(
                "zero_shot compares sentences with frames, but these features have no text side. "
                "Set data.feature_space if they have one; otherwise train the tlrr model."
            )

    @property
    def cells(self) -> Cells:
        return proposal_map.map_cells(self.settings.clips)

    @property
    def text_space(self) -> str:
        return self.features.space

    def recipe(self, examples: int) -> contract.Recipe:
        return contract.Recipe(steps=0, batch_size=32, learning_rate=0.0)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """Each clip's mean row and motion, and the drift: 1 if rows only flicker, more if not."""
        rows, edges = unit_length(rows), np.linspace(0, 1, self.settings.clips + 1)
        padded = np.pad(rows, ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        steps = padded[2:] - padded[:-2]
        motion = np.linalg.norm(steps, axis=1, keepdims=True)
        # A cut is no motion. Between slides it would be all there is, and draw every answer to it.
        motion = np.minimum(motion, _MOST_MOTION * np.median(motion))
        flicker = np.square(np.diff(rows, axis=0)).sum() / (2 * max(len(rows) - 1, 1))
        drift = np.sqrt((rows.var(axis=0).sum() + _FLOOR) / (flicker + _FLOOR))
        return {
            "means": stretch_means(rows, edges),
            "motion": stretch_means(motion, edges)[:, 0],
            "drift": np.array(min(drift, _MOST_DRIFT), np.float32),
        }

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        return text_directions(self.features.space, sentences, embed)

    def prepare_support(self, rows: Rows, duration: float, span: Span) -> HostArrays:
        return describe_moment(rows, duration, span)

    def precompute(self, bank: Bank | None, batch_size: int) -> HitTables:
        return proposal_map.hit_tables(self.cells)

    def encode_video(self, video: Arrays) -> Arrays:
        cells, clips = self.cells, self.settings.clips
        centred = video["means"] - video["means"].mean(axis=1, keepdims=True)
        variance = (centred**2).sum(axis=2).mean(axis=1)[:, None, None] + _FLOOR
        # A ridge solve turns down the few directions along which the whole scenery changes.
        ridge = jnp.eye(clips) + centred @ centred.mT / (_SCENERY * clips * variance)
        whitened = _inverse(ridge) @ centred * jnp.sqrt(self.features.width / variance)

        similarity = clip_cues.self_similarity(centred)
        strength = clip_cues.boundary_strength(similarity, clips / _BOUNDARY_PARTS)
        boundaries = jnp.pad(standardize_over_time(strength), ((0, 0), (1, 1)))
        first, stop = cells.first, cells.last + 1
        one_look = clip_cues.one_look(similarity, cells)
        usual_motion = video["motion"].mean(axis=1, keepdims=True)
        motion = cell_sums((video["motion"] - usual_motion) / (usual_motion + 1e-3), cells)
        whole = (stop - first == clips) * (_WHOLE - _DRIFT * video["drift"][:, None])
        return {
            "scene": video["means"].mean(axis=1),
            "whitened": whitened,
            "similarity": similarity,
            "boundaries": boundaries[:, first] + boundaries[:, stop],
            "logits": _MOTION * motion / (stop - first) + _ONE_LOOK * one_look + whole,
        }

    def predict(self, encoded: Arrays, queries: Queries, precomputed: HitTables) -> Candidates:
        logits = self.logits(encoded, queries)
        return proposal_map.decode(logits, self.cells, precomputed, self.settings.decoding)

    def logits(self, encoded: Arrays, queries: Queries) -> Float[Array, "batch cells"]:
        """Matches are in units of what a random direction would give, so that any encoder fits."""
        cells = self.cells
        length = cells.last + 1 - cells.first
        match = jnp.einsum("bcd,bd->bc", encoded["whitened"], queries.text["sentence"])
        match = clip_cues.average_over_similar(match, encoded["similarity"], _TEMPERATURE)
        peak = jnp.maximum(clip_cues.smoothed_peak(match, 1 / _PEAK_PARTS), 1e-3)[:, None]
        inside = cell_sums(jnp.maximum(match, _MISMATCH_SHARE * match), cells) / length
        beside = jnp.tanh(3 * match / peak - 1) @ _flanks(cells)
        # Boundaries are scaled by the match's spread, so that neither term drowns the other.
        boundaries = match.std(axis=1, keepdims=True) * encoded["boundaries"]
        evidence = _MATCH * inside - _GOES_ON * beside + _BOUNDARY * boundaries

        share = length / cells.clips
        level = (encoded["scene"] * queries.text["specific"]).sum(axis=1, keepdims=True)
        fill = _FILL * jnp.maximum(level * self.features.width**0.5 - _FILL_LEVEL, 0)
        prior = (_GROWTH + _CLEAR_GROWTH * peak) * np.log(share) + (fill - _SHRINK) * share
        ratio = share * queries.duration[:, None] / self.settings.usual_seconds
        prior -= _USUAL * jnp.log1p((2 * jnp.log(ratio + _FLOOR)) ** 2)
        at_edge = np.stack([cells.first == 0, cells.last == cells.clips - 1]).astype(np.float32)
        closed = jnp.ones(2) if queries.closed is None else queries.closed.astype(jnp.float32)
        return encoded["logits"] + evidence + prior + _EDGE * closed @ at_edge


def text_directions(space: str, sentences: Sequence[str], embed: Embed) -> HostArrays:
    """Two unit vectors for each sentence.

    "sentence" tells clips apart. "specific" has nothing generic left, so the level of its match
    means the same for any encoder.
    """
    vectors = embed(space, as_prompts(space, sentences))
    generic = embed(space, [prompt_opening(space) + s for s in _GENERIC_SENTENCES]).mean(axis=0)
    sentence = unit_length(vectors - _GENERIC_SHARE * generic)
    return {"sentence": sentence, "specific": unit_length(vectors - generic)}


def describe_moment(rows: Rows, duration: float, span: Span) -> HostArrays:
    """The mean unit row "inside" it, and that of the footage "around" it (zero if none)."""
    rate = len(rows) / duration
    first = min(math.floor(span[0] * rate + 0.25), len(rows) - 1)
    stop, reach = (
        max(math.ceil(span[1] * rate - 0.25), first + 1),
        math.ceil(_AROUND_SECONDS * rate),
    )
    around = np.concatenate([rows[max(first - reach, 0) : first], rows[stop : stop + reach]])
    return {
        name: unit_length(part.astype(np.float32)).sum(axis=0) / max(len(part), 1)
        for name, part in (("inside", rows[first:stop]), ("around", around))
    }


def _inverse(ridge: Float[Array, "batch clips clips"]) -> Float[Array, "batch clips clips"]:
    """Newton-Schulz iteration, for eigenvalues from 1 to 1 + 1 / `_SCENERY`.

    LAPACK's threads would spin beside JAX's, and slow a search severalfold.
    """
    identity = jnp.eye(ridge.shape[-1])
    inverse = identity / (1 + 0.5 / _SCENERY)
    for _ in range(5):  # Each round squares an error that starts at one half.
        inverse = inverse @ (2 * identity - ridge @ inverse)
    return inverse


def _flanks(cells: Cells) -> Float[np.ndarray, "clips cells"]:
    """Weights that average the clips on both sides of each cell, over a quarter of its length."""
    width = np.maximum((cells.last + 1 - cells.first) / 4, 1)
    wider = cells.spans + width[:, None] * [-1, 1] / cells.clips
    return (coverage(wider, cells.clips) - coverage(cells.spans, cells.clips)).T / (2 * width)


MODEL = ZeroShot
