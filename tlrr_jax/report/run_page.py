"""The page that compares runs: a section for each dataset, and the curves of unscored runs."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence

from tlrr_jax.configs.base import DataConfig
from tlrr_jax.errors import InputError
from tlrr_jax.evaluation import comparison, table
from tlrr_jax.records import SEEN, UNSEEN
from tlrr_jax.report import breakdowns, examples, figures, latex, other_systems, pages, runs
from tlrr_jax.report.runs import RunFolder, RunsByRow
from tlrr_jax.run import storage
from tlrr_jax.run.results import test_sets

_log = logging.getLogger(__name__)
_METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.5", "R5@0.7", "mIoU")
_CURVES = {"loss": "Training loss", "val/R1@0.5": "Validation R1@0.5 (%)"}

Plots = dict[str, str]  # SVG by title.


@dataclasses.dataclass(frozen=True)
class Section:
    """The runs on one dataset, or on the folds of one."""

    rows: RunsByRow
    others: other_systems.Answers = dataclasses.field(default_factory=dict)
    chosen_metrics: Sequence[str] = ()

    @functools.cached_property
    def summary(self) -> comparison.Comparison:
        return comparison.compare(
            {
                name: [[folder.path for folder in seeds] for seeds in folds]
                for name, folds in self.rows.items()
            },
            self.others,
        )

    @functools.cached_property
    def runs(self) -> dict[str, list[RunFolder]]:
        return {
            name: [folder for seeds in folds for folder in seeds]
            for name, folds in self.rows.items()
        }

    @property
    def first(self) -> RunFolder:
        return next(iter(self.runs.values()))[0]

    @property
    def fold_count(self) -> int:
        return len(next(iter(self.rows.values())))

    @property
    def tests(self) -> list[str]:
        return test_sets(self.summary.splits)

    @property
    def colours(self) -> dict[str, str]:
        return figures.colours(self.rows)

    @functools.cached_property
    def title(self) -> str:
        """The dataset, and what tells its variants apart."""
        name = self.first.results.data.dataset
        if self.fold_count > 1:
            return f"{name}, {self.fold_count} folds"
        if self.first.run == self.first.path:
            return runs.data_name(storage.read_config(self.first.path).data)
        if name != DataConfig.dataset:
            return name
        # An evaluation keeps no config, but a query's id starts with the name of its file.
        return ", ".join(dict.fromkeys(a.query.id.partition("/")[0] for a in self.first.answers))

    @functools.cached_property
    def results(self) -> table.Table:
        return table.of_comparison(self.summary, self.chosen_metrics or _METRICS)

    @functools.cached_property
    def differences(self) -> table.Table | None:
        return table.of_differences(self.summary, self.chosen_metrics or _METRICS)

    @functools.cached_property
    def stress(self) -> table.Table | None:
        return table.of_stress(self.summary)

    @functools.cached_property
    def forms(self) -> dict[str, dict[str, str]]:
        """Each table that there is, as Markdown and as LaTeX."""
        summary, metrics = self.summary, self.chosen_metrics or latex.METRICS
        title = f"{self.title}."
        forms = {
            "results": (self.results.as_markdown(title), latex.of_scores(summary, metrics, title))
        }
        if self.differences:
            title = f"{self.title}, paired differences."
            as_latex = latex.of_differences(summary, metrics, title)
            forms["differences"] = self.differences.as_markdown(title), as_latex
        if self.stress:
            title = f"{self.title}, stress tests."
            forms["stress"] = self.stress.as_markdown(title), latex.of_stress(summary, title)
        return {kind: {"Markdown": pair[0], "LaTeX": pair[1]} for kind, pair in forms.items()}

    @property
    def verdicts(self) -> list[str]:
        return table.verdicts(self.summary)

    @property
    def warnings(self) -> list[str]:
        """Those of the table's notes that stand above everything else."""
        return [table.GENERATED] * self.summary.generated + table.sameness_warnings(self.summary)

    def bars(self) -> Plots:
        return {
            metric: figures.svg(figures.seen_against_unseen({"": self.summary}, metric))
            for metric in table.MAIN_METRICS
        }

    def breakdowns(self) -> Plots:
        folds = [
            breakdowns.Fold.of({name: by_fold[fold] for name, by_fold in self.rows.items()})
            for fold in range(self.fold_count)
        ]
        plots = {}
        if all(fold.train for fold in folds):
            encoder = self.first.results.model["sentence_encoder"]
            distance = functools.partial(breakdowns.distance_to_training, encoder=encoder)
            try:
                groups = breakdowns.by(folds, distance)
            except InputError as error:
                _log.warning("Leaving out accuracy by distance, which needs %s: %s", encoder, error)
            else:
                figure = figures.breakdown(groups, self.colours, f"Cosine distance ({encoder})", 2)
                plots["By distance to the nearest training sentence"] = figure
        groups = breakdowns.by(folds, breakdowns.moment_seconds)
        digits = int(groups.ranges[-1][0] < 30)
        plots["By length of the moment"] = figures.breakdown(
            groups, self.colours, "Seconds", digits
        )
        return {title: figures.svg(figure) for title, figure in plots.items()}

    def calibration(self) -> Plots:
        plots = {}
        for split in self.tests:
            bins = {
                name: breakdowns.reliability(folders, split) for name, folders in self.runs.items()
            }
            if any(map(len, bins.values())):
                plots[split] = figures.svg(figures.calibration(bins, self.colours))
        return plots

    def curves(self) -> Plots:
        return _curves(self.runs)

    def examples(self, name: str) -> dict[str, dict[str, list[examples.Example]]]:
        """From the row's first run, with unseen events first."""
        splits = sorted(self.tests, key=lambda split: (split != UNSEEN, split == SEEN))
        return {split: examples.best_and_worst(self.runs[name][0], split) for split in splits}


def sections(
    folders: Sequence[RunFolder],
    *,
    folds: bool = False,
    predictions: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> list[Section]:
    """`predictions` are other systems' files, as `NAME=FILE`. `metrics` replace the usual ones."""
    by_data = runs.sections([folder for folder in folders if folder.is_scored], folds=folds)
    others = other_systems.answers(predictions, by_data)
    return [Section(*pair, metrics) for pair in zip(by_data, others, strict=True)]


def render(folders: Sequence[RunFolder], scored: Sequence[Section]) -> str:
    unscored = {str(run.path): [run] for run in folders if not run.is_scored}
    return pages.render(
        "runs",
        sections=scored,
        count=len(folders),
        unscored={name: figures.colours(unscored)[name] for name in unscored},
        unscored_curves=_curves(unscored),
    )


def _curves(rows: Mapping[str, Sequence[RunFolder]]) -> Plots:
    histories = {name: [folder.history for folder in folders] for name, folders in rows.items()}
    colours = figures.colours(rows)
    drawn = {title: figures.curves(histories, key, "", colours) for key, title in _CURVES.items()}
    return {title: figures.svg(figure) for title, figure in drawn.items() if figure}
