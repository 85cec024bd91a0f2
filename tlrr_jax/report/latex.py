"""A comparison as tables for a paper: a line for each row, and the test sets side by side."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tlrr_jax.evaluation import table
from tlrr_jax.evaluation.comparison import LEAD_METRIC, Comparison
from tlrr_jax.evaluation.detection import METRIC as DETECTION
from tlrr_jax.run.results import PRIOR, Scores, test_sets

METRICS = ("R1@0.5", "R1@0.7", "mIoU")
_MOST_COLUMNS = 8  # Of figures. Further test sets go on in another table,
_MOST_LINES = 20  # and so do further lines: LaTeX does not break a table across pages.
_LONGEST_UNBROKEN = 16  # Characters of a row's name.
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # At a line's start, LaTeX would take these for an argument of the line break above.
    | {"[": "{[}", "*": "{*}"}
)


class _Cell(NamedTuple):
    figure: str
    interval: str = ""
    is_bold: bool = False

    @classmethod
    def of(cls, scores: Scores, metric: str, *, is_difference: bool = False) -> "_Cell":
        form = "+.1f" if is_difference else ".1f"
        figure, _, interval = table.figures(scores, [metric], form, [metric])[0].partition(" ")
        return cls(figure, interval, is_difference and table.is_beyond_noise(scores, metric))


Cells = Mapping[tuple[str, ...], Mapping[tuple[str, str], _Cell]]  # By line, then split and column.


def of_scores(comparison: Comparison, metrics: Sequence[str], title: str) -> str:
    cells: dict[tuple[str, ...], dict[tuple[str, str], _Cell]] = defaultdict(dict)
    for split in test_sets(comparison.splits):
        rows = comparison.splits[split]
        lines: dict[str, Scores] = dict(rows)
        if prior := table.control(rows):
            lines[PRIOR] = prior
        for metric in (*metrics, DETECTION):
            column = {
                name: _Cell.of(of, metric) for name, of in lines.items() if metric in of.means
            }
            best = max((float(cell.figure) for cell in column.values()), default=None)
            for name, cell in column.items():
                is_best = len(column) > 1 and float(cell.figure) == best
                cells[name,][split, metric] = cell._replace(is_bold=is_best)
    cells = dict(sorted(cells.items(), key=lambda line: line[0] == (PRIOR,)))
    notes = [*table.score_notes(comparison, test_sets(comparison.splits)), table.BEST]
    return _tables(comparison, ["model"], cells, [title, *notes])


def of_differences(comparison: Comparison, metrics: Sequence[str], title: str) -> str:
    cells: dict[tuple[str, ...], dict[tuple[str, str], _Cell]] = defaultdict(dict)
    for split in test_sets(comparison.splits):
        for (name, row), metric in itertools.product(comparison.splits[split].items(), metrics):
            if row.difference:
                cells[name,][split, metric] = _Cell.of(row.difference, metric, is_difference=True)
    notes = [*table.difference_notes(comparison), table.BEYOND_NOISE]
    return _tables(comparison, ["model"], cells, [title, *notes])


def of_stress(comparison: Comparison, title: str) -> str:
    cells: dict[tuple[str, ...], dict[tuple[str, str], _Cell]] = defaultdict(dict)
    for split, rows in comparison.splits.items():
        for test in dict.fromkeys(test for row in rows.values() for test in row.stress):
            for name in (name for name, row in rows.items() if test in row.stress):
                line, stressed = cells[test.replace("_", " "), name], rows[name].stress[test]
                line[split, LEAD_METRIC] = _Cell.of(stressed, LEAD_METRIC)
                line[split, "effect"] = _Cell.of(stressed.effect, LEAD_METRIC, is_difference=True)
    notes = [table.GENERATED * comparison.generated, table.EFFECT, table.BRACKETS]
    return _tables(comparison, ["stress", "model"], cells, [title, *notes, table.BEYOND_NOISE])


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def _tables(
    comparison: Comparison, labels: Sequence[str], cells: Cells, caption: Sequence[str]
) -> str:
    used = dict.fromkeys(column for line in cells.values() for column in line)
    splits = [split for split in comparison.splits if any(split == of for of, _ in used)]
    names = list(dict.fromkeys(name for _, name in used))
    lines, across = list(cells), max(_MOST_COLUMNS // max(len(names), 1), 1)
    parts = (
        _tabular(
            labels, {line: cells[line] for line in lines[down:][:_MOST_LINES]}, headings, names
        )
        for first in range(0, len(splits), across)
        for headings in [{split: _heading(comparison, split) for split in splits[first:][:across]}]
        for down in range(0, len(lines), _MOST_LINES)
    )
    captions = itertools.chain([" ".join(caption)], itertools.repeat(f"{caption[0]} Continued."))
    return "\n".join(
        "% Needs \\usepackage{booktabs,graphicx}.\n"
        "\\begin{table}\n\\centering\n"
        f"\\caption{{{escaped(text)}}}\n"
        "\\medskip\n\\small\n\\setlength{\\tabcolsep}{3pt}\n"
        # Shrunk only if it is too wide, as in one column of two.
        "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
        f"{part}}}\n\\end{{table}}\n"
        for part, text in zip(parts, captions, strict=False)
    )


def _heading(comparison: Comparison, split: str) -> str:
    return f"{split} (n={next(iter(comparison.splits[split].values())).n:,})"


def _tabular(
    labels: Sequence[str], cells: Cells, headings: Mapping[str, str], names: Sequence[str]
) -> str:
    """Each line's intervals stand below its figures."""
    columns, width = list(itertools.product(headings, names)), len(names)
    wraps = any(len(line[-1]) > _LONGEST_UNBROKEN for line in cells)
    kinds = "l" * (len(labels) - 1) + ("p{2.6cm}" if wraps else "l") + "c" * len(columns)
    spanning = [rf"\multicolumn{{{width}}}{{c}}{{{escaped(text)}}}" for text in headings.values()]
    starts = range(len(labels) + 1, len(labels) + len(columns) + 1, width)
    lines = [
        rf"\begin{{tabular}}{{@{{}}{kinds}@{{}}}}",
        r"\toprule",
        _line([""] * len(labels) + spanning),
        " ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts),
        _line([*labels, *(escaped(name) for _, name in columns)]),
        r"\midrule",
    ]
    for line, own in cells.items():
        row = [own.get(column, _Cell("")) for column in columns]
        # Settings such as `train.steps=8` have no space at which to break.
        *outer, name = map(escaped, line)
        name = r"\raggedright " + re.sub("[=_/]", r"\g<0>\\allowbreak{}", name) if wraps else name
        lines.append(_line([*outer, name, *map(_figure, row)]))
        if any(cell.interval for cell in row):
            lines[-1] += "[-2pt]"
            lines.append(_line([""] * len(labels) + list(map(_interval, row))))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _figure(cell: _Cell) -> str:
    figure = cell.figure.replace("-", "$-$")
    return rf"\textbf{{{figure}}}" if cell.is_bold else figure


def _interval(cell: _Cell) -> str:
    text = cell.interval.replace("+", "").replace("-", "$-$").replace(" ", r"\,")
    return text and rf"{{\scriptsize {text}}}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
