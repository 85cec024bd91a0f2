"""Runs what a table needs and gives its record, by preset; and writes such records as Markdown."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tlrr_jax import config
from tlrr_jax.configs.base import Config
from tlrr_jax.data_prep import datasets, ingest, manifests, splitting
from tlrr_jax.evaluation import comparison, table
from tlrr_jax.evaluation.comparison import Comparison
from tlrr_jax.records import TRAIN
from tlrr_jax.reproduce import paper
from tlrr_jax.run.results import Scores
from tlrr_jax.training import sweep

Records = dict[str, dict[str, Any]]
Grid = Mapping[str, Mapping[str, Config]]  # By preset and model.


def count(bases: Mapping[str, Config]) -> Records:
    """From the annotations alone, before faulty rows are dropped, as the paper counts."""
    return {
        preset: {
            split: dataclasses.asdict(counts) | {"paper": paper.SPLIT_SIZES[preset][split]}
            for split, counts in splitting.sizes(ingest.read_annotated(base.data)).items()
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
            name: timing.time_batch(chosen, ingest.load_corpus(chosen.data, chosen.seed))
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
) -> dict[str, Comparison]:
    """Trains what is missing, and compares each preset's models, with `published` in its rows."""
    runs = {
        (preset, name): [config.override(chosen, {"seed": seed}) for seed in seeds] or [chosen]
        for preset, models in grid.items()
        for name, chosen in models.items()
    }
    folders = iter(
        sweep.train_all([run for seeds in runs.values() for run in seeds], workdir, jobs)
    )
    records = {
        preset: comparison.compare(
            {name: [[next(folders) for _ in runs[preset, name]]] for name in models}
        )
        for preset, models in grid.items()
    }
    for (preset, split, name), scores in published.items():
        if name in (rows := records[preset].splits.get(split, {})):
            given = {k: v for k, v in zip(paper.METRICS, scores, strict=True) if v is not None}
            rows[name] = dataclasses.replace(rows[name], paper=Scores(given))
    return records


def describe_scores(comparisons: Mapping[str, Comparison]) -> str:
    return "\n\n".join(
        f"{preset}\n{table.of_comparison(compared, paper.METRICS, wide=True)}"
        for preset, compared in comparisons.items()
    )


def _listed(preset: str, kind: str) -> str:
    file = manifests.FOLDER / f"{datasets.DATASETS[preset].folder}_{kind}.txt"
    return f"{len(file.read_bytes().split())} {kind}"
