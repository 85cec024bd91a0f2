"""The named datasets."""

from collections.abc import Sequence
from pathlib import Path

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import annotations, dealing
from tlrr_jax.data_prep.records import Query
from tlrr_jax.errors import InputError


def find_features(data: DataConfig) -> str:
    if not data.features:
        raise InputError("Set `data.features`.")
    return data.features


def read(data: DataConfig) -> list[Query]:
    if not data.annotations:
        raise InputError("Set `data.annotations`.")
    return annotations.read(Path(data.annotations))


def with_splits(queries: Sequence[Query], seed: int) -> list[Query]:
    return list(queries) if any(query.split for query in queries) else dealing.deal(queries, seed)
