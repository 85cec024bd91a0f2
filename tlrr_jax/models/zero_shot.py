"""`zero_shot`: no training and no labels. Text-frame similarity, scored on the proposal map."""

import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, PyTree

from tlrr_jax.data_prep.records import NO_SPACE, FeatureDescription, Rows
from tlrr_jax.errors import InputError
from tlrr_jax.models.cells import valid_cells
from tlrr_jax.models.contract import (
    Candidates,
    Embed,
    HostArrays,
    Model,
    Queries,
    Recipe,
    Settings,
)
from tlrr_jax.models.proposal_map import Decoding, cell_sums, decode
from tlrr_jax.models.sampling import sample_clips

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


@dataclasses.dataclass(frozen=True)
class ZeroShotSettings(Settings):
    clips: int = 64
    decoding: Decoding = "expected"


class ZeroShot(Model):
    settings_type = ZeroShotSettings

    def __init__(
        self,
        settings: ZeroShotSettings,
        features: FeatureDescription,
        vocabulary: Sequence[str],
        *,
        text_width: Callable[[str], int],
        rngs: nnx.Rngs,
    ) -> None:
        if features.space == NO_SPACE:
            raise InputError(
                "zero_shot compares sentences with frames, but these features have no text side. "
                "Set data.feature_space if they have one; otherwise train the tlrr model."
            )
        super().__init__(settings, features, vocabulary, text_width=text_width, rngs=rngs)

    def recipe(self, examples: int) -> Recipe:
        return Recipe(steps=0, batch_size=32, learning_rate=0.0)

    def candidate_spans(self) -> Float[np.ndarray, "candidates 2"]:
        return valid_cells(self.settings.clips).spans

    def prepare_video(self, rows: Rows, duration: float) -> HostArrays:
        return {"clips": sample_clips(rows, self.settings.clips)}

    def prepare_text(self, sentences: Sequence[str], embed: Embed) -> HostArrays:
        vectors = embed(self.features.space, sentences)
        generic = embed(self.features.space, _GENERIC_SENTENCES).mean(axis=0)
        return {"sentence": vectors, "specific": vectors - generic}

    def predict(self, encoded: PyTree, queries: Queries, precomputed: PyTree) -> Candidates:
        cells = valid_cells(self.settings.clips)
        clips = encoded["clips"]
        similarity = jnp.einsum("bcd,bd->bc", clips, queries.text["sentence"])
        similarity -= similarity.mean(axis=1, keepdims=True)
        similarity /= similarity.std(axis=1, keepdims=True) + 1e-6
        share = cells.spans[:, 1] - cells.spans[:, 0]
        contrast = cell_sums(similarity, cells) / cells.clips / np.sqrt(share * (1 - share) + 1e-3)
        seconds = share * queries.duration[:, None]
        usual = 1.5 * jnp.sqrt(queries.duration[:, None])
        logits = 10 * contrast - 2 * jnp.log(seconds / usual) ** 2
        specific = jnp.einsum("bcd,bd->bc", clips, queries.text["specific"])
        presence = specific.max(axis=1) * np.sqrt(self.features.width)
        return decode(logits, cells, self.settings.decoding)._replace(presence=presence)


MODEL = ZeroShot
