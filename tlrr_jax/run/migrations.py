"""What run folders of older formats lack, and how they keep their meaning.

Format 1 lacks `model.zero_shot_share`. Formats 1 and 2 lack their supports' recordings, drew their
validation videos by another rule, and fitted settings and vocabulary on those videos too.
Their `tlrr` read wording and position, their baselines had only the published forms, and
`tlrr_nearest` had another relation network.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tlrr_jax.data_prep import splitting
from tlrr_jax.records import Query, recording_by_name

# By model: the settings that formats 1 and 2 lack, at the values that give their behaviour.
_ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "tlrr": {
        "any_moment": False,
        "one_look": False,
        "verb_gate": False,
        "wording": True,
        "position": True,
        "subject_weight": 1.0,
    },
    "tan2d": {"text": "words", "decoding": "peak"},
    "tlrr_nearest": {"relation": "product", "decoding": "peak"}
    | {"related": 5, "unrelated_share": 0.25},  # These two had other defaults.
    "scdm": {"text": "words", "decoding": "peak"},
    "lgi": {"text": "words"},
    "ctrl": {"text": "sentence"},
}


def added_settings(version: int, model: str) -> dict[str, Any]:
    added = _ADDED_SETTINGS.get(model, {}) if version <= 2 else {}
    return added | ({"zero_shot_share": 0.0} if (version, model) == (1, "tlrr") else {})


def first_validation(train: Sequence[Query], share: float, seed: int) -> tuple[Query, ...]:
    """The queries that formats 1 and 2 held out, and that their runs must resume on."""
    names = sorted({recording_by_name(query.video) for query in train})
    order = np.random.default_rng(seed).permutation(len(names))
    held_out = {names[index] for index in order[: splitting.validation_size(len(names), share)]}
    return tuple(query for query in train if recording_by_name(query.video) in held_out)


def with_recordings(supports: Sequence[Query], train: Sequence[Query]) -> tuple[Query, ...]:
    """Gives stored supports the recordings that the ingest finds in the run's own data today."""
    by_video = {query.video: query for query in train}
    return tuple(
        dataclasses.replace(support, recording=today.recording, content=today.content)
        if support.content is None and (today := by_video.get(support.video))
        else support
        for support in supports
    )
