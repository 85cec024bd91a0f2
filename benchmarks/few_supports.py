"""What a few labelled examples of a held-out verb buy when they are added without retraining.

    python -m benchmarks.few_supports RUN... [--tagger FOLDER]

Each run must have an `unseen` test set. Half of its videos donate examples; the queries of the
other half are scored. A verb with fewer donors than asked for gives all it has.
"""

import argparse
import collections
from collections.abc import Iterator

import numpy as np

from tlrr_jax.data_prep import tagging
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.evaluation import metrics, table
from tlrr_jax.evaluation.intervals import bootstrap
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.records import TRAIN, Query
from tlrr_jax.run.results import Scores
from tlrr_jax.run.trained import Run
from tlrr_jax.training import videos

COUNTS = (0, 1, 5, 20)
SHOWN = ("R1@0.5", "R1@0.7")


def halves(folder: str, tagger: str) -> Iterator[tuple[list[Query], list[metrics.PerQuery]]]:
    """For each half of the videos: its queries, and their metrics at each count."""
    run = Run.load(folder)
    corpus = load_corpus(run.config.data, run.config.seed)
    train, unseen = corpus.splits[TRAIN], corpus.splits["unseen"]
    words = tagging.tag((query.sentence for query in (*train, *unseen)), tagger)

    def verbs(query: Query) -> set[str]:
        return {lemma for lemma, tag in words[query.sentence] if tag == "VERB"}

    known = set().union(*map(verbs, train))
    rng = np.random.default_rng(0)
    shuffled = [unseen[index] for index in rng.permutation(len(unseen))]
    half_of = {query.video: index % 2 for index, query in enumerate(shuffled)}
    for half in (0, 1):
        scored = [query for query in unseen if half_of[query.video] == half]
        donors = collections.defaultdict(list)
        for query in shuffled:
            for verb in sorted(verbs(query) - known) if half_of[query.video] != half else ():
                donors[verb].append(query)
        load, values = videos.loader(run.model, scored, corpus.rows), []
        for count in COUNTS:
            added = dict.fromkeys(query for own in donors.values() for query in own[:count])
            predictor = Predictor(run.with_supports(list(added), corpus.rows), batch_size=64)
            values.append(metrics.per_query(scored, predictor.answer(scored, load, top=1).spans))
        yield scored, values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--tagger", default=tagging.DEFAULT_TAGGER)
    args = parser.parse_args()
    parts = [part for folder in args.runs for part in halves(folder, args.tagger)]
    sources = [query.video for queries, _ in parts for query in queries]
    pooled = [
        {name: np.concatenate([values[index][name] for _, values in parts]) for name in SHOWN}
        for index in range(len(COUNTS))
    ]
    rows = []
    for count, values in zip(COUNTS, pooled, strict=True):
        gains = {name: values[name] - pooled[0][name] for name in SHOWN}
        record = Scores(metrics.means(gains), bootstrap(gains, sources, paired=True))
        shown = table.figures(record, SHOWN, "+.1f") if count else ["", ""]
        rows.append([count, *table.figures(Scores(metrics.means(values)), SHOWN), *shown])
    header = ["Examples a verb", *SHOWN, *(f"{name} gained" for name in SHOWN)]
    print(table.markdown(header, rows), f"{len(sources)} queries. {table.BRACKETS}", sep="\n")


if __name__ == "__main__":
    main()
