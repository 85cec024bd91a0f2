"""The results table, and tables as Markdown and LaTeX in which every cell stays plain text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tlrr_jax.evaluation import table

Cells = Sequence[Sequence[object]]

_SHOWN = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.5", "R5@0.7", "mIoU")
_COMPARED = "R1@0.5"
_MARKDOWN = re.compile(r"[\\`*_<>&~$!]|\](?=[(\[])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def results(summary: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and cells for `comparison.compare`'s summary, each split above its control."""
    cells = []
    for split, rows in summary["splits"].items():
        for name, row in rows.items():
            change = row.get("difference")
            changes = table.figures(change, [_COMPARED], "+.1f") if change else [""]
            cells.append([split, str(row["n"]), name, *table.figures(row, _SHOWN), *changes])
        for row in [row for row in rows.values() if "prior" in row][:1]:
            prior = table.figures(row["prior"], _SHOWN)
            cells.append([split, str(row["n"]), "fixed window", *prior, ""])
    header = ["split", "n", "model", *_SHOWN, f"{_COMPARED} change"]
    width = len(header) - (not any(row[-1] for row in cells))
    return header[:width], [row[:width] for row in cells]


def markdown(header: Sequence[str], rows: Cells, caption: str = "") -> str:
    def plain(cell: object) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(cell))

    body = table.markdown([*map(plain, header)], [[*map(plain, row)] for row in rows])
    return f"{body}\n\n{plain(caption)}".rstrip() + "\n"


def latex(header: Sequence[str], rows: Cells, caption: str = "") -> str:
    """A `table` that needs `\\usepackage{booktabs}`."""

    def line(row: Sequence[object]) -> str:
        text = " & ".join(_one_line(cell).translate(_LATEX) for cell in row)
        # After the line above, a leading bracket or star would be read as an argument.
        return "{}" * text.startswith(("[", "*")) + text + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_one_line(caption).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{{'l' * len(header)}}}",
        r"\toprule",
        line(header),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _one_line(cell: object) -> str:
    return " ".join(str(cell).split())
