"""The one results table, as `train`, `sweep`, `report` and `reproduce` show it."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tlrr_jax.evaluation.comparison import LEAD_METRIC, Comparison, Row
from tlrr_jax.evaluation.detection import METRIC as DETECTION
from tlrr_jax.records import VAL
from tlrr_jax.run.results import PRIOR, Results, Scores, test_sets

METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.3", "R5@0.5", "R5@0.7", "mIoU")
EVERY_METRIC = (*METRICS, "mAP", "mAP@0.5", "mAP@0.75")
MAIN_METRICS = ("R1@0.5", "R1@0.7")  # Shown with their intervals.
GENERATED = "Generated data: these scores show that the code works, and say nothing of real video."
BRACKETS = "Percent; in brackets, 95% intervals over source videos."
_RECALL = "Rk@t: one of the first k answers overlaps the truth by IoU t."
BEST = "Bold: the best."
BEYOND_NOISE = "Bold: beyond noise, as the interval leaves out 0."
EFFECT = (
    "An effect is the score under the stress, less that of the same queries without it. Rewording "
    "should have none, and the wrong sentence a large one."
)
_STRESS_CHANGE = (
    "A change is from the test's first row: in R1@0.5 under the stress, and in its effect."
)

# Characters that would be read as markup.
_MARKDOWN = re.compile(r"[\\`*_<>&~$!]|\](?=[(\[])")


@dataclasses.dataclass(frozen=True)
class Table:
    """Whatever the form, a cell stays plain text."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    bold: Collection[tuple[int, int]] = ()  # Cells, by row and column. Plain text has no bold,
    bold_note: str = ""  # and so leaves out this note on what it means.

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, self.bold_note] if self.bold else self.notes

    def __str__(self) -> str:
        return "\n".join([markdown(self.header, self.rows), *self.notes])

    def as_markdown(self, title: str) -> str:
        def plain(cell: str) -> str:
            return _MARKDOWN.sub(r"\\\g<0>", " ".join(cell.split()))

        rows = [
            [
                f"**{plain(cell)}**" if (r, c) in self.bold else plain(cell)
                for c, cell in enumerate(row)
            ]
            for r, row in enumerate(self.rows)
        ]
        body = markdown([*map(plain, self.header)], rows)
        return f"{body}\n\n{plain(' '.join([title, *self.all_notes]))}\n"


def of_comparison(
    comparison: Comparison, metrics: Sequence[str] = METRICS, *, wide: bool = False
) -> Table:
    """A line for each split and row, with each split's control below. Empty columns are left out.

    `wide` adds the change in R1@0.7, each seed's score and the training time.
    """
    metrics = [*metrics, DETECTION]  # Few runs measure it; the others' column is empty.
    compared = MAIN_METRICS if wide else MAIN_METRICS[:1]
    header = ["split", "n", "model", *metrics, *(f"{name} change" for name in compared)]
    header += ["R1@0.5 by seed", "training, s"] * wide

    def extras(row: Row) -> list[str]:
        changes = (
            figures(row.difference, compared, "+.1f") if row.difference else [""] * len(compared)
        )
        seeds = " ".join(f"{score:.1f}" for score in row.by_seed) if len(row.by_seed) > 1 else ""
        return [*changes, seeds, f"{row.training_seconds:.0f}"] if wide else changes

    lines, every_row = [], [row for rows in comparison.splits.values() for row in rows.values()]
    for split, rows in comparison.splits.items():
        for name, row in rows.items():
            lines.append([split, str(row.n), name, *figures(row, metrics), *extras(row)])
            if row.paper:
                lines.append([split, "", f"{name} (paper)", *figures(row.paper, metrics, ".2f")])
        if prior := control(rows):
            n = next(row.n for row in rows.values() if row.prior)
            lines.append([split, str(n), PRIOR, *figures(prior, metrics)])

    is_paired = any(row.difference for row in every_row)
    notes = score_notes(comparison, comparison.splits)
    notes += ["A change is from the split's first row, on the same queries."] * is_paired
    notes += verdicts(comparison)
    table = _without_empty_columns(header, lines, notes)
    return dataclasses.replace(table, bold=_best(table, metrics), bold_note=BEST)


def control(rows: Mapping[str, Row]) -> Scores | None:
    """The fixed window's scores, unless it is a row itself."""
    if any(row.model == PRIOR for row in rows.values()):
        return None
    return next((row.prior for row in rows.values() if row.prior), None)


def score_notes(comparison: Comparison, splits: Collection[str]) -> list[str]:
    """What a reader of these splits' scores must know."""
    rows = [row for split in splits for row in comparison.splits[split].values()]
    has_prior = any(row.prior for row in rows)
    notes = {
        GENERATED: comparison.generated,
        f"{_RECALL} {BRACKETS}": True,
        f"{PRIOR} is the best fixed window.": has_prior,
        f"There is no {PRIOR} control without training rows.": not has_prior,
        "Seeds and folds are averaged.": any(len(row.runs) > 1 for row in rows),
        f"{VAL} chose the checkpoint, so its scores are optimistic.": VAL in splits
        and any(row.training_seconds for row in comparison.splits[VAL].values()),
    }
    return [note for note, applies in notes.items() if applies] + sameness_warnings(comparison)


def of_differences(comparison: Comparison, metrics: Sequence[str] = METRICS) -> Table | None:
    """Each row less its split's first, in every metric, if any two rows have the same queries."""
    lines, bold = list[list[str]](), set[tuple[int, int]]()
    for split, rows in comparison.splits.items():
        for name, row in rows.items():
            if paired := row.difference:
                sure = [c for c, metric in enumerate(metrics, 2) if is_beyond_noise(paired, metric)]
                bold |= {(len(lines), c) for c in sure}
                lines.append([split, name, *figures(paired, metrics, "+.1f", bracketed=metrics)])
    header = ["split", "model", *metrics]
    return Table(header, lines, difference_notes(comparison), bold, BEYOND_NOISE) if lines else None


def difference_notes(comparison: Comparison) -> list[str]:
    firsts = {next(iter(rows)) for rows in comparison.splits.values()}
    first = firsts.pop() if len(firsts) == 1 else "its split's first"
    return [GENERATED] * comparison.generated + [
        f"Each row less {first}, query by query.",
        BRACKETS,
    ]


def is_beyond_noise(difference: Scores, metric: str) -> bool:
    low, high = difference.intervals[metric]
    return not low <= 0 <= high


def verdicts(comparison: Comparison) -> list[str]:
    """For each test set, which row is best, and whether its lead is more than chance."""
    sentences = []
    for split in filter(comparison.leads.__contains__, test_sets(comparison.splits)):
        lead = comparison.leads[split]
        (margin,) = figures(lead.difference, [LEAD_METRIC], "+.1f")
        noise = "beyond" if is_beyond_noise(lead.difference, LEAD_METRIC) else "within"
        verdict = f"{lead.best} leads {lead.second} in {LEAD_METRIC} by {margin}: {noise} noise"
        if not lead.difference[LEAD_METRIC]:
            verdict = f"{lead.best} and {lead.second} tie for the best {LEAD_METRIC}"
        sentences.append(f"On {split}, {verdict}.")
    return sentences


def _best(table: Table, metrics: Sequence[str]) -> set[tuple[int, int]]:
    """The highest cells of each split and metric. A paper's figure, which has no n, is no rival."""
    rivals: dict[tuple[str, int], dict[tuple[int, int], float]] = defaultdict(dict)
    for r, line in enumerate(table.rows):
        for c, cell in enumerate(line):
            if table.header[c] in metrics and cell and line[1]:
                rivals[line[0], c][r, c] = float(cell.split()[0])
    return {
        place
        for scores in rivals.values()
        for place, score in scores.items()
        if len(scores) > 1 and score == max(scores.values())
    }


def of_stress(comparison: Comparison) -> Table | None:
    """A line for each split, stress test and row, if any run took such tests."""
    header = ["split", "stress", "n", "changed", "model", *MAIN_METRICS]
    header += [f"{name} effect" for name in MAIN_METRICS] + ["R1@0.5 change", "effect change"]
    lines, is_paired = [], False
    for split, rows in comparison.splits.items():
        for test in dict.fromkeys(test for row in rows.values() for test in row.stress):
            for name, row in (
                (n, row.stress[test]) for n, row in rows.items() if test in row.stress
            ):
                line = [split, test, str(row.n), str(row.changed), name]
                line += figures(row, MAIN_METRICS) + figures(row.effect, MAIN_METRICS, "+.1f")
                for paired in filter(None, (row.difference, row.effect_difference)):
                    line += figures(paired, MAIN_METRICS[:1], "+.1f")
                    is_paired = True
                lines.append(line)
    notes = [EFFECT, _STRESS_CHANGE] if is_paired else [EFFECT]
    return _without_empty_columns(header, lines, notes) if lines else None


def sameness_warnings(comparison: Comparison) -> list[str]:
    return [
        f"The answers of {name} on {split} hardly vary: {answer.share:.0f}% of them"
        f"{' in one run' * (len(row.runs) > 1)} are the span from {answer.span[0]:.0%} to "
        f"{answer.span[1]:.0%} of the video."
        for split, rows in comparison.splits.items()
        for name, row in rows.items()
        if (answer := row.commonest_answer) and answer.hardly_varies
    ]


def as_text(comparison: Comparison, *, wide: bool = False) -> str:
    """The results, and below them the stress tests if there are any."""
    tables = of_comparison(comparison, wide=wide), of_stress(comparison)
    return "\n\n".join(str(table) for table in tables if table)


def describe(results: Results) -> str:
    """One run's table, and how much of its data was left out or leaked."""
    table = as_text(Comparison.of_run(results)) if results.splits else "Nothing to score on."
    counts = [f"{key.replace('_', ' ')}: {n}" for key, n in results.data.counts.items() if n]
    return f"{table}\n{'; '.join(counts).capitalize()}." if counts else table


def figures(
    scores: Scores,
    metrics: Sequence[str],
    form: str = ".1f",
    bracketed: Sequence[str] = MAIN_METRICS,
) -> list[str]:
    """A cell for each metric, the `bracketed` with their intervals. `"+.1f"` suits differences."""
    cells = []
    for name in metrics:
        cell = f"{scores[name]:{form}}" if name in scores.means else ""
        if name in bracketed and name in scores.intervals:
            low, high = scores.intervals[name]
            cell += f" [{low:{form}}, {high:{form}}]"
        cells.append(cell)
    return cells


def _without_empty_columns(header: list[str], lines: list[list[str]], notes: list[str]) -> Table:
    lines = [line + [""] * (len(header) - len(line)) for line in lines]
    filled = [k for k in range(len(header)) if any(line[k] for line in lines)]
    return Table([header[k] for k in filled], [[line[k] for k in filled] for line in lines], notes)


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned text, which is also a Markdown table."""
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(f"| {line} |" for line in lines)
