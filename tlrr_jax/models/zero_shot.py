"""`zero_shot`: no training and no labels. Text-frame similarity, scored on the proposal map.

A span scores by how well its clips match the sentence and how much they move, by how sharply the
picture changes at its two ends, and by a broad prior on its length.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues
from tlrr_jax.models.cells import Cells
from tlrr_jax.models.contract import (
    Arrays,
    Bank,
    Candidates,
    Embed,
    HostArrays,
    Model,
    Queries,
    Recipe,
    Settings,
)
from tlrr_jax.models.proposal_map import Decoding, Hits, cell_sums, decode, hit_tables, map_cells
from tlrr_jax.models.sampling import CLIPS, sample_clips, stretch_means, unit_rows
from tlrr_jax.records import FeatureDescription, Rows

# What any sentence shares with these says nothing about its event.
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

# The weights of a span's terms: one set for every dataset and encoder.
_MATCH = 5.5
_PEAK_SHARE = 0.25  # A clip that matches less than this share of the best one counts against.
_MOTION = 3.5
_BOUNDARY = 0.2
_VIDEO_EDGE = 1.8  # Where the video is cut, an event may begin or end with no visible change.
_LENGTH_EXPONENT = 0.4  # 0 would sum the clips' evidence, and 1 average it.
# The match with a sentence's specific part at which an event is as likely there as not.
_EVEN_ODDS, _PRESENCE_SLOPE = 2.3, 0.8


@dataclasses.dataclass(frozen=True)
class ZeroShotSettings(Settings):
    clips: Annotated[int, CLIPS] = 64  # The grid.
    # The length preferred where the evidence is weak.
    usual_seconds: Annotated[float, Range(1e-6)] = 8.0
    decoding: Decoding = "expected"


class ZeroShot(Model):
    settings_type = ZeroShotSettings
    needs_labels = False

    def __init__(
        self,
        settings: ZeroShotSettings,
        features: FeatureDescription,
        vocabulary: Sequence[str],
        *,
        text_width: Callable[[str], int],
        rngs: nnx.Rngs,
    ) -> None:
        if not features.has_text_side:
            raise InputError(
                "zero_shot compares sentences with frames, but these features have no text side. "
                "Set data.feature_space if they have one; otherwise train the tlrr model."
            )
        super().__init__(settings, features, vocabulary, text_width=text_width, rngs=rngs)

    @property
    def cells(self) -> Cells:
        return map_cells(self.settings.clips)

    def recipe(self, examples: int) -> Recipe:
        return Recipe(steps=0, batch_size=32, learning_rate=0.0)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        edges = np.linspace(0, 1, self.settings.clips + 1)
        padded = np.pad(unit_rows(rows), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        motion = np.linalg.norm(padded[2:] - padded[:-2], axis=1, keepdims=True)
        return {
            "means": sample_clips(rows, self.settings.clips),
            "motion": stretch_means(motion, edges)[:, 0],
        }

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        vectors = embed(self.features.space, sentences)
        generic = embed(self.features.space, _GENERIC_SENTENCES).mean(axis=0)
        return {
            "sentence": unit_rows(vectors - generic / 2),
            "specific": unit_rows(vectors - generic),
        }

    def precompute(self, bank: Bank | None, batch_size: int) -> Hits:
        return hit_tables(self.cells)

    def encode_video(self, video: Arrays) -> Arrays:
        mean = video["means"].mean(axis=1)
        centred = video["means"] - mean[:, None]
        alike = clip_cues.likeness(centred)
        strength = clip_cues.boundary_strength(alike, self.settings.clips / 24)
        return {
            "clips": video["means"],
            "spread": jnp.sqrt((centred**2).mean(axis=(1, 2)) + 1e-10),
            "alike": alike,
            "boundaries": jnp.pad(clip_cues.standardize(strength), ((0, 0), (1, 1))),
            "motion": clip_cues.standardize(video["motion"]),
        }

    def predict(self, encoded: Arrays, queries: Queries, precomputed: Hits) -> Candidates:
        logits, presence = self.judge(encoded, queries)
        found = decode(logits, self.cells, precomputed, self.settings.decoding)
        return found._replace(presence=presence)

    def judge(
        self, encoded: Arrays, queries: Queries
    ) -> tuple[Float[Array, "batch cells"], Float[Array, " batch"]]:
        """The map's logits, and the logit that the event is in the video at all."""
        similarity, specific = (
            jnp.einsum("bcd,bd->bc", encoded["clips"], queries.text[name])
            for name in ("sentence", "specific")
        )
        # In units of what a random direction would give, so that any encoder fits.
        match = (similarity - similarity.mean(axis=1, keepdims=True)) / encoded["spread"][:, None]
        best_match = clip_cues.smoothed_peak(specific, 1 / 20) * np.sqrt(self.features.width)
        logits = self._evidence(match, encoded) + self._prior(queries.duration)
        return logits, _PRESENCE_SLOPE * (best_match - _EVEN_ODDS)

    def _evidence(
        self, match: Float[Array, "batch clips"], encoded: Arrays
    ) -> Float[Array, "batch cells"]:
        cells = self.cells
        clarity = match.std(axis=1, keepdims=True)  # Cuts count as much as the match stands out.
        match = 0.8 * match + 0.2 * clip_cues.over_look_alikes(match, encoded["alike"])
        match -= _PEAK_SHARE * clip_cues.smoothed_peak(match, 1 / 40)[:, None]
        inside = cell_sums(_MATCH * match + _MOTION * encoded["motion"], cells) / cells.clips
        ends = encoded["boundaries"][:, cells.first] + encoded["boundaries"][:, cells.last + 1]
        return inside / np.diff(cells.spans)[:, 0] ** _LENGTH_EXPONENT + _BOUNDARY * clarity * ends

    def _prior(self, duration: Float[Array, " batch"]) -> Float[Array, "batch cells"]:
        cells = self.cells
        seconds = np.diff(cells.spans)[:, 0] * duration[:, None]
        excess = jnp.log(seconds / self.settings.usual_seconds + 1e-6)
        at_edge = (cells.first == 0).astype(float) + (cells.last == cells.clips - 1)
        # Long cells are sparse, so each stands for more spans; the heavy tails let evidence win.
        return excess - jnp.log1p((2 * excess) ** 2) + _VIDEO_EDGE * at_edge


MODEL = ZeroShot
