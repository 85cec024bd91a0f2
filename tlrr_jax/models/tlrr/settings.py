"""The settings of `tlrr`, and how they and its training follow from the labels."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from tlrr_jax.fields import Range
from tlrr_jax.models import contract
from tlrr_jax.models.proposal_map import Decoding
from tlrr_jax.models.sampling import CLIPS, choose_clips
from tlrr_jax.records import FeatureDescription, Query
from tlrr_jax.rewording import subjects

# `zero_shot` counts as much as the network at this many labels, and never less than this share.
_EVEN_LABELS, _LEAST_ZERO_SHOT = 150, 0.2
# Labels tell people apart if this share of them has another subject than "a person".
_NAMED_SHARE, _UNTOLD_SUBJECT_WEIGHT = 0.2, 0.33
_STEPS_PER_LABEL, _FEWEST_STEPS, _MOST_STEPS = 0.8, 400, 2000
_OVERFITTED_LABELS = 400  # With fewer, the network overfits, and an early step may well be best.


@dataclasses.dataclass(frozen=True)
class TlrrSettings(contract.Settings):
    # How many equal clips a video is cut into. Unset: chosen from the training moments' lengths.
    clips: Annotated[int | None, CLIPS] = None
    # How many of the closest supports a query draws on. Unset: all.
    supports: Annotated[int | None, Range(0)] = None
    # Match the sentence with clips directly, if a text encoder shares the features' space.
    text_frame_similarity: bool = True
    # How far answers follow `zero_shot` instead. Unset: the more, the fewer labels there are.
    zero_shot_share: Annotated[float | None, Range(0, 1)] = None
    any_moment: bool = True  # Also match clips with what sets any labelled moment apart.
    one_look: bool = True  # Also weigh how far a span's clips resemble each other.
    # With a text side, ignore the closest supports if none has the query's verb. They would share
    # only its nouns, and "closes a door" is found better without those of "opens a door".
    verb_gate: bool = True
    # The share of a sentence's vector that is its own, the rest being that of "a person" doing the
    # same. Unset: all of it if the labels tell people apart, and else a third.
    subject_weight: Annotated[float | None, Range(0, 1)] = None
    # The next two are shortcuts, which fit a dataset's annotators rather than its videos.
    # Unset: on only without the video, so that this control gets all that words can give away.
    wording: bool | None = None  # Read sentences as written, and weigh their first and last words.
    position: bool | None = None  # Learn where in videos moments lie, overall and by supports.
    decoding: Decoding = "expected"
    width: Annotated[int, Range(1)] = 24  # The network's channels.


def fit_settings(
    settings: TlrrSettings, train: Sequence[Query], features: FeatureDescription
) -> TlrrSettings:
    clips = settings.clips or choose_clips(train, features.rows_per_second)
    share = settings.zero_shot_share
    if share is None:
        share = max(round(1 / (1 + len(train) / _EVEN_LABELS), 2), _LEAST_ZERO_SHOT)
        share *= features.has_text_side and settings.use_video
    unset = (name for name in ("wording", "position") if getattr(settings, name) is None)
    shortcuts: dict[str, Any] = dict.fromkeys(unset, not settings.use_video)
    if (weight := settings.subject_weight) is None:
        named = np.mean([subjects.replaced(query.sentence) is not None for query in train])
        weight = 1.0 if named >= _NAMED_SHARE else _UNTOLD_SUBJECT_WEIGHT
    return dataclasses.replace(
        settings, clips=clips, zero_shot_share=share, subject_weight=weight, **shortcuts
    )


def recipe(examples: int) -> contract.Recipe:
    steps = int(np.clip(_STEPS_PER_LABEL * examples, _FEWEST_STEPS, _MOST_STEPS))
    late_bias = 2 if examples >= _OVERFITTED_LABELS else 0
    return contract.Recipe(
        steps,
        batch_size=32,
        learning_rate=5e-3,
        refit=True,
        averaging=0.25,
        late_bias=late_bias,
    )
