"""Compares finished runs, query by query: means over folds and seeds, and paired differences."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from tlrr_jax.evaluation import metrics, table
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.records import Query, source_video
from tlrr_jax.run import storage

_SHOWN = ("R1@0.5", "R1@0.7", "R5@0.5", "R5@0.7", "mIoU")
_COMPARED = ("R1@0.5", "R1@0.7")


@dataclasses.dataclass(frozen=True)
class Scored:
    """A split of a finished run."""

    queries: list[Query]
    ranked: metrics.Ranked
    details: list[dict[str, Any]]  # The rows of `details/SPLIT.jsonl`.


@dataclasses.dataclass(frozen=True)
class _Pooled:
    """The queries of several runs, weighted so that every run counts the same."""

    ids: list[str]
    sources: list[str]
    weights: np.ndarray
    values: metrics.PerQuery

    def record(self, *, paired: bool = False) -> dict[str, Any]:
        means = {
            name: round(float(np.average(value, weights=self.weights)), 4)
            for name, value in self.values.items()
        }
        return means | {
            "intervals": bootstrap(self.values, self.sources, self.weights, paired=paired)
        }


def read_split(folder: epath.Path, split: str) -> Scored:
    answers, details = (
        [
            json.loads(line)
            for line in storage.split_file(folder, kind, split).read_bytes().splitlines()
        ]
        for kind in (storage.PREDICTIONS, storage.DETAILS)
    )
    queries = [
        Query(
            row["id"],
            row["video"],
            row["query"],
            tuple(map(tuple, more["truth"])),
            more["duration"],
        )
        for row, more in zip(answers, details, strict=True)
    ]
    return Scored(queries, metrics.pad([row["spans"] for row in answers]), details)


def compare(runs: Mapping[str, Sequence[Sequence[epath.Path]]]) -> dict[str, Any]:
    """Summarises run folders given by row name, fold and seed. Rows are paired with the first.

    Intervals resample source videos, each with all its folds and seeds.
    """
    summary: dict[str, Any] = {"generated": False, "splits": {}}
    first: dict[str, _Pooled] = {}
    for name, folds in runs.items():
        folders = [folder for seeds in folds for folder in seeds]
        results = [storage.read_json(folder / storage.RESULTS) for folder in folders]
        summary["generated"] |= any(each["data"]["generated"] for each in results)
        for split in results[0]["splits"]:
            records = [each["splits"].get(split) for each in results]
            if not all(records):
                continue
            pooled = _pool([read_split(folder, split) for folder in folders])
            by_seed = np.reshape([each["R1@0.5"] for each in records], (len(folds), -1)).mean(
                axis=0
            )
            row = pooled.record() | {
                "n": len(pooled.ids) // len(by_seed),
                "R1@0.5 by seed": by_seed.round(4).tolist(),
                "training_seconds": _mean([each["training_seconds"] for each in results]),
                "seconds_per_query": _mean([each["seconds"] / each["n"] for each in records], 6),
                "runs": [str(folder) for folder in folders],
            }
            if priors := [each["controls"]["prior"] for each in records if each["controls"]]:
                row["prior"] = {key: _mean([prior[key] for prior in priors]) for key in priors[0]}
            base = first.setdefault(split, pooled)
            if base is not pooled and base.ids == pooled.ids:
                changes = {key: pooled.values[key] - base.values[key] for key in base.values}
                row["difference"] = dataclasses.replace(pooled, values=changes).record(paired=True)
            summary["splits"].setdefault(split, {})[name] = row
    return summary


def describe(summary: Mapping[str, Any]) -> str:
    lines = []
    for split, rows in summary["splits"].items():
        for name, row in rows.items():
            changes = ["", ""]
            if "difference" in row:
                changes = table.figures(row["difference"], _COMPARED, "+.1f")
            seeds = " ".join(f"{value:.1f}" for value in row["R1@0.5 by seed"])
            lines.append([split, row["n"], name, *table.figures(row, _SHOWN), *changes, seeds])
        if "prior" in (top := next(iter(rows.values()))):
            lines.append(
                [split, top["n"], "prior", *table.figures(top["prior"], _SHOWN), "", "", ""]
            )
    changed = [f"{name} less the first row's" for name in _COMPARED]
    header = ["split", "n", "setting", *_SHOWN, *changed, "R1@0.5 by seed"]
    notes = [table.GENERATED] if summary["generated"] else []
    return "\n".join([*notes, table.markdown(header, lines), table.BRACKETS])


def _pool(runs: Sequence[Scored]) -> _Pooled:
    values = [metrics.per_query(run.queries, run.ranked) for run in runs]
    queries = [query for run in runs for query in run.queries]
    return _Pooled(
        [query.id for query in queries],
        [source_video(query.video) for query in queries],
        np.concatenate([np.full(len(run.queries), 1 / len(run.queries)) for run in runs]),
        {name: np.concatenate([each[name] for each in values]) for name in values[0]},
    )


def _mean(values: Sequence[float], digits: int = 4) -> float:
    return round(float(np.mean(values)), digits)
