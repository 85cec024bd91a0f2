"""`zero_shot`: no training and no labels. Text-frame similarity, scored on the proposal map.

A span scores by how well its clips match the sentence and how much they move, by how sharply the
picture changes at its two ends, and by a broad prior on its length.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.errors import InputError
from tlrr_jax.fields import Range
from tlrr_jax.models import clip_cues, contract, proposal_map
from tlrr_jax.models.contract import Arrays, Bank, Candidates, Embed, HostArrays, Queries
from tlrr_jax.models.layers import standardize_over_time
from tlrr_jax.models.proposal_map import Decoding, HitTables, cell_sums
from tlrr_jax.models.sampling import CLIPS, sample_clips, stretch_means
from tlrr_jax.records import Rows
from tlrr_jax.spans import Cells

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
_GENERIC_SHARE = 0.5  # How much of that mean is taken away to find a span. Presence takes it all.

# The weights of the terms of a cell's logit. One set serves every dataset and encoder.
_MATCH, _MOTION, _BOUNDARY = 5.5, 3.5, 0.2
_VIDEO_EDGE = 1.8  # At either end of the video, an event may begin or end with no visible change.
_SIMILAR_SHARE = 0.2  # This share of a clip's match comes from the clips that resemble it.
_PEAK_SHARE = 0.25  # A clip that matches less than this share of the best one lowers the logit.
_LENGTH_EXPONENT = 0.4  # 0 would sum the clips' evidence, and 1 average it.
_LENGTH_SPREAD = 0.5  # The scale of the Cauchy prior on a span's log length.
# The video's length is this many times the reach of a boundary, and the blur of its best match.
_BOUNDARY_PARTS, _PEAK_PARTS = 24, 40
PRESENCE_BLUR = 1 / 20  # Presence reads the best match of a stretch about this share of the video.
# An event is as likely present as absent at a best match of `_EVEN_ODDS`.
_EVEN_ODDS, _PRESENCE_SLOPE = 2.3, 0.8
_VARIANCE_FLOOR, _RATIO_FLOOR = 1e-10, 1e-6  # They keep a still or instant video finite.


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

    def build_layers(self, text_width: contract.TextWidth, rngs: nnx.Rngs) -> None:
        if not self.features.has_text_side:
            raise InputError(
                "zero_shot compares sentences with frames, but these features have no text side. "
                "Set data.feature_space if they have one; otherwise train the tlrr model."
            )

    @property
    def cells(self) -> Cells:
        return proposal_map.map_cells(self.settings.clips)

    def recipe(self, examples: int) -> contract.Recipe:
        return contract.Recipe(steps=0, batch_size=32, learning_rate=0.0)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return self.cells.spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        """Each clip's mean row, and its motion: how far apart the neighbours of its rows are."""
        edges = np.linspace(0, 1, self.settings.clips + 1)
        padded = np.pad(unit_length(rows), ((1, 1), (0, 0)), "reflect", reflect_type="odd")
        motion = np.linalg.norm(padded[2:] - padded[:-2], axis=1, keepdims=True)
        means = sample_clips(rows, self.settings.clips)
        return {"means": means, "motion": stretch_means(motion, edges)[:, 0]}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        """Two vectors for each sentence: "sentence" finds the span, and "specific" the presence."""
        vectors = embed(self.features.space, sentences)
        generic = embed(self.features.space, _GENERIC_SENTENCES).mean(axis=0)
        sentence = unit_length(vectors - _GENERIC_SHARE * generic)
        return {"sentence": sentence, "specific": unit_length(vectors - generic)}

    def precompute(self, bank: Bank | None, batch_size: int) -> HitTables:
        return proposal_map.hit_tables(self.cells)

    def encode_video(self, video: Arrays) -> Arrays:
        centred = video["means"] - video["means"].mean(axis=1, keepdims=True)
        similarity = clip_cues.self_similarity(centred)
        strength = clip_cues.boundary_strength(similarity, self.settings.clips / _BOUNDARY_PARTS)
        return {
            "clips": video["means"],
            "spread": jnp.sqrt((centred**2).mean(axis=(1, 2)) + _VARIANCE_FLOOR),
            "similarity": similarity,
            "boundaries": jnp.pad(standardize_over_time(strength), ((0, 0), (1, 1))),
            "motion": standardize_over_time(video["motion"]),
        }

    def predict(self, encoded: Arrays, queries: Queries, precomputed: HitTables) -> Candidates:
        logits, presence = self.logits_and_presence(encoded, queries)
        candidates = proposal_map.decode(logits, self.cells, precomputed, self.settings.decoding)
        return candidates._replace(presence=presence)

    def logits_and_presence(
        self, encoded: Arrays, queries: Queries
    ) -> tuple[Float[Array, "batch cells"], Float[Array, " batch"]]:
        """The map's logits, and the logit that the event is in the video at all."""
        match, specific = (
            jnp.einsum("bcd,bd->bc", encoded["clips"], queries.text[name])
            for name in ("sentence", "specific")
        )
        # Both are measured against what a random direction would give, so that any encoder fits.
        match = (match - match.mean(axis=1, keepdims=True)) / encoded["spread"][:, None]
        best_match = clip_cues.smoothed_peak(specific, PRESENCE_BLUR) * np.sqrt(self.features.width)
        logits = self._evidence(match, encoded) + self._prior(queries.duration)
        return logits, _PRESENCE_SLOPE * (best_match - _EVEN_ODDS)

    def _evidence(
        self, match: Float[Array, "batch clips"], encoded: Arrays
    ) -> Float[Array, "batch cells"]:
        """The match and motion inside each cell, and the change of picture at its two ends."""
        cells = self.cells
        # Boundaries are scaled by the match's spread, so that neither term drowns the other.
        boundary_weight = _BOUNDARY * match.std(axis=1, keepdims=True)
        smoothed = clip_cues.average_over_similar(match, encoded["similarity"])
        match = (1 - _SIMILAR_SHARE) * match + _SIMILAR_SHARE * smoothed
        match -= _PEAK_SHARE * clip_cues.smoothed_peak(match, 1 / _PEAK_PARTS)[:, None]
        inside = cell_sums(_MATCH * match + _MOTION * encoded["motion"], cells) / cells.clips
        ends = encoded["boundaries"][:, cells.first] + encoded["boundaries"][:, cells.last + 1]
        return inside / np.diff(cells.spans)[:, 0] ** _LENGTH_EXPONENT + boundary_weight * ends

    def _prior(self, duration: Float[Array, " batch"]) -> Float[Array, "batch cells"]:
        """The log prior of each cell, from its length and whether it touches the video's ends."""
        cells = self.cells
        seconds = np.diff(cells.spans)[:, 0] * duration[:, None]
        log_ratio = jnp.log(seconds / self.settings.usual_seconds + _RATIO_FLOOR)
        at_edge = (cells.first == 0).astype(float) + (cells.last == cells.clips - 1)
        # The first term is there because long cells are sparse, so each stands for more spans.
        # The second has heavy tails, so that strong evidence can win at any length.
        return log_ratio - jnp.log1p((log_ratio / _LENGTH_SPREAD) ** 2) + _VIDEO_EDGE * at_edge


MODEL = ZeroShot
