"""Runs what a table needs and gives its record, by preset; and writes such records as Markdown."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tlrr_jax import config
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import datasets, manifests, summary
from tlrr_jax.data_prep.corpus import load_corpus
from tlrr_jax.evaluation import comparison, table
from tlrr_jax.records import TRAIN
from tlrr_jax.reproduce import paper
from tlrr_jax.training import sweep

Records = dict[str, dict[str, Any]]
Grid = Mapping[str, Mapping[str, Config]]  # By preset and model.


def count(bases: Mapping[str, Config]) -> Records:
    return {
        preset: {
            split: dataclasses.asdict(counts) | {"paper": summary.PAPER[preset][split]}
            for split, counts in summary.of_dataset(base.data).items()
        }
        for preset, base in bases.items()
    }


def describe_counts(records: Records) -> str:
    header = ["dataset", "split", "queries", "paper", "videos", "paper", "sentences also in train"]
    rows = [
        [
            *(preset, split, row["queries"], row["paper"][0], row["videos"], row["paper"][1]),
            "" if split == TRAIN else row["sentences_in_train"],
        ]
        for preset, splits in records.items()
        for split, row in splits.items()
    ]
    words = [
        f"{preset} trains on {_listed(preset, 'verbs')} and {_listed(preset, 'nouns')}."
        for preset in records
    ]
    return "\n".join([table.markdown(header, rows), " ".join(words)])


def time(grid: Grid, *, with_paper: bool) -> Records:
    from tlrr_jax.reproduce import timing

    published = paper.SECONDS_PER_BATCH if with_paper else {}
    return {
        preset: {
            name: timing.time_batch(chosen, load_corpus(chosen))
            | ({"paper": published[name]} if name in published else {})
            for name, chosen in models.items()
        }
        for preset, models in grid.items()
    }


def describe_times(records: Records) -> str:
    (models,) = records.values()
    first = next(iter(models.values()))
    header = ["model", "seconds per batch", "against the first row"]
    rows = []
    for name, row in models.items():
        rows.append([name, f"{row['seconds']:.4f}", f"{row['seconds'] / first['seconds']:.2f}x"])
        if "paper" in row:
            rows.append([f"{name} (paper, on other hardware)", f"{row['paper']:.2f}", ""])
    note = f"Batches of {first['batch_size']} queries on one {first['device']}, once compiled."
    return "\n".join([table.markdown(header, rows), note])


def score(
    grid: Grid,
    seeds: Sequence[str],
    workdir: str,
    jobs: int,
    published: Mapping[tuple[str, str, str], Sequence[float | None]],
) -> Records:
    """A summary from `comparison.compare` for each preset, with `published` in its rows."""
    runs = {
        (preset, name): [config.override(chosen, {"seed": seed}) for seed in seeds] or [chosen]
        for preset, models in grid.items()
        for name, chosen in models.items()
    }
    folders = iter(sweep.train_all([each for key in runs for each in runs[key]], workdir, jobs))
    records = {
        preset: comparison.compare(
            {name: [[next(folders) for _ in runs[preset, name]]] for name in models}
        )
        for preset, models in grid.items()
    }
    for (preset, split, name), scores in published.items():
        if row := records[preset]["splits"].get(split, {}).get(name):
            row["paper"] = dict(zip(paper.METRICS, scores, strict=True))
    return records


def describe_scores(records: Records) -> str:
    lines = []
    for preset, record in records.items():
        for split, rows in record["splits"].items():
            first = next(iter(rows.values()))
            own = [line for name, row in rows.items() for line in _score_lines(name, row)]
            if "prior" in first and "prior" not in rows:
                own.append(["prior", *table.figures(first["prior"], paper.METRICS), "", ""])
            lines += [[preset, split, first["n"], *line] for line in own]
    header = ["dataset", "split", "n", "model", *paper.METRICS]
    header += ["R1@0.5 less the first row's", "training, s"]
    note = f"{table.BRACKETS} `prior` is the best fixed window."
    return "\n".join([table.markdown(header, lines), note])


def _score_lines(name: str, row: Mapping[str, Any]) -> list[list[str]]:
    change = table.figures(row["difference"], ["R1@0.5"], "+.1f") if "difference" in row else [""]
    lines = [[name, *table.figures(row, paper.METRICS), *change, f"{row['training_seconds']:.0f}"]]
    if "paper" in row:
        scores = ["" if value is None else f"{value:.2f}" for value in row["paper"].values()]
        lines.append([f"{name} (paper)", *scores, "", ""])
    return lines


def _listed(preset: str, kind: str) -> str:
    file = manifests.FOLDER / f"{datasets.DATASETS[preset].folder}_{kind}.txt"
    return f"{len(file.read_bytes().split())} {kind}"
