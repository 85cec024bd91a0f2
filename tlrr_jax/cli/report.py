"""Compare runs on one self-contained page, or write their tables as Markdown or LaTeX.

    tlrr report runs/tlrr runs/tan2d --out report.html

Runs on the same data are compared with the first, query by query. Runs that differ only in their
seed are averaged. A run still in training shows its curves, and is only read.
"""

import argparse

from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, or a folder of runs")
    parser.add_argument("--out", default="report.html", help="a .html, .md or .tex file")
    parser.add_argument(
        "--folds", action="store_true", help="average over the runs' datasets, as folds of one"
    )
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.run import storage

    out = storage.folder_at(args.out)
    if out.suffix not in (".html", ".md", ".tex") or out.is_dir():
        raise InputError(f"--out must name a .html, .md or .tex file, not {args.out!r}.")
    outputs = Outputs("report", force=args.force)
    outputs.check(out)

    from tlrr_jax.evaluation.table import Table
    from tlrr_jax.report import run_page, runs

    folders = runs.find(args.runs)
    if out.suffix == ".html":
        text = run_page.render(folders, folds=args.folds)
    elif sections := run_page.sections(folders, folds=args.folds):
        form = Table.as_markdown if out.suffix == ".md" else Table.as_latex
        text = "\n".join(form(*titled) for section in sections for titled in section.tables)
    else:
        raise InputError("None of these runs has been scored yet, so there is no table.")
    outputs.write_text(out, text)
    print(out)
