"""The plainest baselines: cosines of rows and sentences, and one window for every query."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from benchmarks.search.sets import Labelled
from tlrr_jax.encoders.text import Embedder
from tlrr_jax.models import fixed_window
from tlrr_jax.records import Query, Rows, Span

_BEST_ROWS = 8
embed = Embedder()


def cosines(rows: Rows, vectors: np.ndarray) -> Float[np.ndarray, "sentences rows"]:
    return vectors @ rows.T / np.maximum(np.linalg.norm(rows, axis=1), 1e-12)


def matches(labelled: Labelled, sentences: Sequence[str]) -> Float[np.ndarray, "sentences videos"]:
    vectors = embed(labelled.space, sentences)
    return np.stack([_match(labelled.rows[video], vectors) for video in labelled.durations], 1)


def own_matches(labelled: Labelled, queries: Sequence[Query]) -> Float[np.ndarray, " queries"]:
    vectors = embed(labelled.space, [query.sentence for query in queries])
    pairs = zip(queries, vectors, strict=True)
    return np.array([_match(labelled.rows[query.video], vector) for query, vector in pairs])


def cut_passing(present: np.ndarray, share: float) -> float:
    """Set on the very matches that it is scored on, which flatters the baseline."""
    return float(np.quantile(present, 1 - share))


def fixed_windows(fitted_on: Sequence[Query], queries: Sequence[Query]) -> list[Span]:
    return fixed_window.predict(fixed_window.fit(fitted_on), queries, 1)[:, 0].tolist()


def _match(rows: Rows, vectors: np.ndarray) -> np.ndarray:
    return np.sort(cosines(rows, vectors))[..., -_BEST_ROWS:].mean(axis=-1)
