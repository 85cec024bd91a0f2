"""The one results table, as `train`, `sweep`, `report` and `reproduce` show it."""

import dataclasses
import re
from collections.abc import Sequence

from tlrr_jax.evaluation.comparison import Comparison, Row
from tlrr_jax.evaluation.detection import METRIC as DETECTION
from tlrr_jax.records import VAL
from tlrr_jax.run.results import PRIOR, Results, Scores

METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.3", "R5@0.5", "R5@0.7", "mIoU")
MAIN_METRICS = ("R1@0.5", "R1@0.7")  # Shown with their intervals.
GENERATED = "Generated data: these scores show that the code works, and say nothing of real video."
BRACKETS = "Percent; in brackets, 95% intervals over source videos."
_RECALL = "Rk@t: one of the first k answers overlaps the truth by IoU t."
_EFFECT = (
    "An effect is the score under the stress, less that of the same queries without it. Rewording "
    "should have none, and the wrong sentence a large one."
)
_STRESS_CHANGE = (
    "A change is from the test's first row: in R1@0.5 under the stress, and in its effect."
)

# Characters that would be read as markup.
_MARKDOWN = re.compile(r"[\\`*_<>&~$!]|\](?=[(\[])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclasses.dataclass(frozen=True)
class Table:
    """Whatever the form, a cell stays plain text."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([markdown(self.header, self.rows), *self.notes])

    def as_markdown(self, title: str) -> str:
        def plain(cell: str) -> str:
            return _MARKDOWN.sub(r"\\\g<0>", " ".join(cell.split()))

        body = markdown([*map(plain, self.header)], [[*map(plain, row)] for row in self.rows])
        return f"{body}\n\n{plain(' '.join([title, *self.notes]))}\n"

    def as_latex(self, title: str) -> str:
        """A `table` that needs `\\usepackage{booktabs}`."""

        def plain(cell: str) -> str:
            return " ".join(cell.split()).translate(_LATEX)

        def line(row: Sequence[str]) -> str:
            text = " & ".join(map(plain, row))
            # LaTeX would take a leading bracket or star for an argument of the line break above.
            return "{}" * text.startswith(("[", "*")) + text + r" \\"

        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{plain(' '.join([title, *self.notes]))}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            *(r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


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
        controlled = next((row for row in rows.values() if row.prior), None)
        if controlled and controlled.prior and all(row.model != PRIOR for row in rows.values()):
            lines.append([split, str(controlled.n), PRIOR, *figures(controlled.prior, metrics)])

    notes = {
        GENERATED: comparison.generated,
        f"{_RECALL} {BRACKETS}": True,
        f"{PRIOR} is the best fixed window.": any(row.prior for row in every_row),
        f"There is no {PRIOR} control without training rows.": not any(
            row.prior for row in every_row
        ),
        "A change is from the split's first row, on the same queries.": any(
            row.difference for row in every_row
        ),
        "Seeds and folds are averaged.": any(len(row.runs) > 1 for row in every_row),
        f"{VAL} chose the checkpoint, so its scores are optimistic.": any(
            row.training_seconds for row in comparison.splits.get(VAL, {}).values()
        ),
    }
    applying = [note for note, applies in notes.items() if applies]
    return _without_empty_columns(header, lines, applying + sameness_warnings(comparison))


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
    notes = [_EFFECT, _STRESS_CHANGE] if is_paired else [_EFFECT]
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


def figures(scores: Scores, metrics: Sequence[str], form: str = ".1f") -> list[str]:
    """A cell for each metric, the main ones with their intervals. `"+.1f"` suits differences."""
    cells = []
    for name in metrics:
        cell = f"{scores[name]:{form}}" if name in scores.means else ""
        if name in MAIN_METRICS and scores.intervals:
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
