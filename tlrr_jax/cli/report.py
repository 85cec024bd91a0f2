"""Compare runs on one self-contained page, or write their tables as Markdown or LaTeX.

    tlrr report runs/tlrr runs/tan2d --out report.html
    tlrr report runs/ --predictions "Their model=answers.jsonl" --out table.tex

Runs on the same data are compared with the first, query by query. Runs that differ only in their
seed are averaged. A run still in training shows its curves, and is only read.
"""

import argparse
import logging

from tlrr_jax.cli import flags
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.outputs import Outputs

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, or a folder of runs")
    parser.add_argument("--out", default="report.html", help="a .html, .md or .tex file")
    parser.add_argument(
        "--folds", action="store_true", help="average over the runs' datasets, as folds of one"
    )
    parser.add_argument(
        "--predictions",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="another system's answers to the runs' test queries, as a row; may be repeated",
    )
    parser.add_argument(
        "--metrics", default="", help="the tables' columns, as in R1@0.5,R5@0.5,mAP"
    )
    flags.add_force(parser)


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.run import storage

    out = storage.folder_at(args.out)
    if out.suffix not in (".html", ".md", ".tex") or out.is_dir():
        raise InputError(f"--out must name a .html, .md or .tex file, not {args.out!r}.")
    outputs = Outputs("report", force=args.force)
    outputs.check(out)

    from tlrr_jax.evaluation import table
    from tlrr_jax.report import run_page, runs

    metrics = args.metrics.replace(",", " ").split()
    for metric in set(metrics).difference(table.EVERY_METRIC):
        raise unknown("metric", metric, table.EVERY_METRIC)
    folders = runs.find(args.runs)
    sections = run_page.sections(
        folders, folds=args.folds, predictions=args.predictions, metrics=metrics
    )
    unscored = [str(folder.path) for folder in folders if not folder.is_scored]
    _log.info("Found %d run%s.", len(folders), "s" * (len(folders) > 1))
    if unscored:
        _log.info("Not scored yet, so in no table: %s.", ", ".join(unscored))
    if out.suffix == ".html":
        text = run_page.render(folders, sections)
    elif sections:
        form = "Markdown" if out.suffix == ".md" else "LaTeX"
        text = "\n".join(forms[form] for section in sections for forms in section.forms.values())
    else:
        raise InputError("None of these runs has been scored yet, so there is no table.")
    outputs.write_text(out, text)
    print(out)
