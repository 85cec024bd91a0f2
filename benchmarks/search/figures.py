"""A row of the benchmark's table, and the halves that it is measured on."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tlrr_jax.evaluation import table
from tlrr_jax.records import Query

Keep = Callable[[str], bool]  # Whether a recording is in the half being measured.


class Values(NamedTuple):
    whole: Sequence[float] = ()
    half_b: Sequence[float] = ()


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    count: int  # Of the questions behind it.
    target: str
    ours: Values
    baseline_name: str = ""
    baseline: Values = dataclasses.field(default_factory=Values)


def in_half_b(recording: str) -> bool:
    return zlib.crc32(recording.encode()) % 2 == 1


def half_b_mask(queries: Sequence[Query]) -> np.ndarray:
    return np.array([in_half_b(query.recording) for query in queries], bool)


def by_half(measure: Callable[[Keep], Sequence[float]]) -> Values:
    return Values(measure(lambda _: True), measure(in_half_b))


def percentages(*outcomes: tuple[Sequence[Query], Sequence[bool]]) -> Values:
    """For each set of queries, how often its outcome is true."""
    return Values(
        [percent(np.asarray(values)) for _, values in outcomes],
        [percent(np.asarray(values)[half_b_mask(queries)]) for queries, values in outcomes],
    )


def percent(values: np.ndarray) -> float:
    return 100 * float(values.mean()) if len(values) else np.nan


def as_table(figures: Sequence[Figure]) -> str:
    def cells(values: Values) -> list[str]:
        return [" / ".join(f"{number:.1f}" for number in numbers) for numbers in values]

    header = ["Measure", "n", "Target", "Whole", "Half B", "Baseline", "Its whole", "Its half B"]
    rows = [
        [row.name, row.count, row.target, *cells(row.ours), row.baseline_name, *cells(row.baseline)]
        for row in figures
    ]
    return table.markdown(header, rows)
