"""Rerun a table or figure of the paper, training or resuming what it needs.

    tlrr reproduce table1
    tlrr reproduce table5 --charades-features vgg_rgb_features.hdf5 --usual-features

table1, table2, table3  the sizes of the Unseen splits; needs no features
table4                  inference time on ActivityNet Captions Unseen; trains nothing
table5                  the original Charades-STA
table6                  ActivityNet Captions with 400 verbs and 500 nouns
table7                  LGI on its own training set
figure1                 seen against unseen events
unseen                  every model, seen and unseen, on both Unseen splits

--config.KEY=VALUE changes every run; a model.* key changes the models that have it.
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

from tlrr_jax.cli import flags
from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs
from tlrr_jax.reproduce import paper

_NOT_COMPARED = (
    "The paper's figures are left out: they hold for the usual VGG and C3D features only "
    "(--usual-features)."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", **flags.one_of("target", paper.TARGETS), metavar="TARGET")
    for name in ("charades", "activitynet"):
        for place, kind in (("annotations", "FOLDER"), ("features", "PATH")):
            parser.add_argument(f"--{name}-{place}", metavar=kind, help=f"default: in data/{name}")
    parser.add_argument(
        "--usual-features",
        action="store_true",
        help="state that the features are 2D-TAN's VGG and C3D files: checks that they can be, "
        "and shows the paper's figures",
    )
    parser.add_argument("--models", metavar="A,B", help="in place of the table's own")
    parser.add_argument("--seeds", metavar="0,1,2", default="", help="to average over")
    parser.add_argument("--workdir", default="runs/paper", help="holds the runs of all tables")
    flags.add_jobs(parser)
    parser.add_argument(
        "--out", type=Path, default="figure1.png", help="where figure1 goes: .png, .pdf or .svg"
    )
    parser.add_argument("--json", action="store_true", help="print the table as JSON")
    flags.add_force(parser)
    parser.set_defaults(overrides={})


def run(args: argparse.Namespace) -> None:
    from tlrr_jax.reproduce import configs

    if args.out.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out must end in .png, .pdf or .svg, not {args.out}.")
    target = paper.TARGETS[args.target]
    outputs = Outputs("reproduce", force=args.force)
    if target.kind == "figure":
        outputs.check(args.out)
    bases = configs.by_preset(target, vars(args), args.overrides)

    from tlrr_jax.reproduce import tables

    notes = _notes(args, target)
    if target.kind == "counts":
        records = tables.count(bases)
        text = tables.describe_counts(records)
    else:
        _find_features(bases)
        models = dict.fromkeys(bases, args.models.split(",")) if args.models else target.models
        grid = configs.by_model(bases, models, args.overrides, usual_features=args.usual_features)
        _prepare_data(bases, usual=args.usual_features)
        if target.kind == "timing":
            records = tables.time(grid, with_paper=args.usual_features)
            text = tables.describe_times(records)
        else:
            seeds = args.seeds.replace(",", " ").split()
            published = target.scores if args.usual_features else {}
            compared = tables.score(grid, seeds, args.workdir, args.jobs, published)
            records = {preset: comparison.to_json() for preset, comparison in compared.items()}
            text = tables.describe_scores(compared)
            if target.kind == "figure":
                from tlrr_jax.report import figures

                with outputs.writing(args.out) as scratch:
                    figures.seen_against_unseen(compared).savefig(
                        scratch, format=args.out.suffix[1:], dpi=200
                    )
                notes.append(f"Figure: {args.out}")

    if args.json:
        print(json.dumps({"title": target.title, "datasets": records, "notes": notes}, indent=2))
    else:
        print(target.title, "", text, *notes, sep="\n")


def _find_features(bases: Mapping[str, Config]) -> None:
    """Says what is missing, in this command's flags."""
    from tlrr_jax.data_prep import datasets

    for base in bases.values():
        try:
            datasets.find_features(base.data)
        except InputError as error:
            flag = f"--{datasets.DATASETS[base.data.dataset].folder}-"
            raise InputError(str(error).replace("--config.data.", flag)) from None


def _prepare_data(bases: Mapping[str, Config], *, usual: bool) -> None:
    """Reads every dataset before any training, so that no fault is found hours in."""
    from tlrr_jax.data_prep import ingest
    from tlrr_jax.reproduce import usual_features

    for base in bases.values():
        corpus = ingest.load_corpus(base.data, base.seed)
        if usual:
            usual_features.check(base.data, corpus)


def _notes(args: argparse.Namespace, target: paper.Target) -> list[str]:
    changes = [f"{key}={value}" for key, value in args.overrides.items()]
    notes = [f"Changed from the presets: {', '.join(changes)}."] if changes else []
    if not args.usual_features and (target.scores or target.kind == "timing"):
        notes.append(_NOT_COMPARED)
    elif target.scores and "model.glove" not in args.overrides and args.target != "table7":
        notes.append("The paper's 2D-TAN reads GloVe: add --config.model.glove=FILE.")
    return notes
