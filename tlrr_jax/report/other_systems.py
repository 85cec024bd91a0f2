"""Other people's prediction files as rows, scored on the very queries of the runs."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from tlrr_jax.errors import InputError
from tlrr_jax.evaluation import pairing
from tlrr_jax.evaluation.pooling import Runs
from tlrr_jax.readers import predictions
from tlrr_jax.readers.predictions import Prediction
from tlrr_jax.report.runs import RunsByRow
from tlrr_jax.run.results import AnsweredQuery

_log = logging.getLogger(__name__)

Answers = Mapping[str, Mapping[str, Runs]]  # By row name, split and fold.


def answers(given: Sequence[str], sections: Sequence[RunsByRow]) -> list[Answers]:
    """For each section, the test sets that each system answered in full.

    `given` are `NAME=FILE` or `FILE`. Files of one name are joined, as those of its test sets.
    """
    by_section: list[dict[str, dict[str, Runs]]] = [{} for _ in sections]
    for name, predicted in _read(given).items():
        for rows, found in zip(sections, by_section, strict=True):
            if name in rows:
                raise InputError(f"A run's row is called {name} too. Use --predictions NAME=FILE.")
            if by_split := _of_section(name, predicted, rows):
                found[name] = by_split
        if not any(name in found for found in by_section):
            raise InputError(
                f"{name} answers none of the runs' test sets in full. Its rows need the ids that "
                f"`tlrr export` gives, or else the video and the sentence ({predicted[0].where})."
            )
    return list(by_section)


def _read(given: Sequence[str]) -> dict[str, list[Prediction]]:
    by_name = defaultdict[str, list[Prediction]](list)
    for text in given:
        name, _, file = text.partition("=")
        if Path(text).is_file() or not file:
            name, file = Path(text).stem, text
        by_name[name] += predictions.read(Path(file).expanduser())
    return by_name


def _of_section(name: str, predicted: Sequence[Prediction], rows: RunsByRow) -> dict[str, Runs]:
    folds, by_split = [seeds[0].tests for seeds in next(iter(rows.values()))], dict[str, Runs]()
    for split in (split for split in folds[0] if all(split in fold for fold in folds)):
        asked = [[answer.query for answer in fold[split]] for fold in folds]
        matched = [pairing.match_within(queries, predicted) for queries in asked]
        covered, count = sum(map(len, matched)), sum(map(len, asked))
        if covered == count:
            by_split[split] = [
                [AnsweredQuery(query, found[query.id].spans) for query in queries]
                for queries, found in zip(asked, matched, strict=True)
            ]
        elif covered:  # A score on some of the queries could not be compared.
            _log.warning(
                "Leaving %s out of %s: it answers %d of %d queries.", name, split, covered, count
            )
    return by_split
