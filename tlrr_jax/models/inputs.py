"""Hands sentences and videos to a model's host methods, blanked if its settings say so.

`use_text=False` and `use_video=False` act here, so that they work for every model.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tlrr_jax.models.contract import Embed, HostArrays, Model, Settings
from tlrr_jax.records import Query, Rows, Span, VideoRows

_ANY_SENTENCE = "something happens"


def shown_sentences(settings: Settings, sentences: Sequence[str]) -> Sequence[str]:
    return sentences if settings.use_text else [_ANY_SENTENCE] * len(sentences)


def shown_rows(settings: Settings, rows: Rows) -> Rows:
    return np.asarray(rows, np.float32) if settings.use_video else np.zeros(rows.shape, np.float32)


def initialize(model: Model, train: Sequence[Query], rows: VideoRows, embed: Embed) -> None:
    sentences = shown_sentences(model.settings, [query.sentence for query in train])
    shown = [
        dataclasses.replace(query, sentence=sentence)
        for query, sentence in zip(train, sentences, strict=True)
    ]
    model.initialize(shown, lambda video: shown_rows(model.settings, rows(video)), embed)


def prepare_text(model: Model, sentences: Sequence[str], embed: Embed) -> HostArrays:
    return model.prepare_text(shown_sentences(model.settings, sentences), embed)


def prepare_video(model: Model, rows: Rows, duration: float) -> HostArrays:
    return model.prepare_video(shown_rows(model.settings, rows), duration)


def prepare_supports(
    model: Model, rows: Rows, duration: float, spans: Sequence[Span]
) -> list[HostArrays]:
    return model.prepare_supports(shown_rows(model.settings, rows), duration, spans)


def stack(items: Sequence[HostArrays]) -> HostArrays:
    """Makes one batch of the arrays of several videos or supports."""
    return {name: np.stack([item[name] for item in items]) for name in items[0]}
