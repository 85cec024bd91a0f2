"""The report's figures. Each is a Matplotlib `Figure`, made without touching pyplot's state."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tlrr_jax.evaluation.comparison import Comparison
from tlrr_jax.records import SEEN
from tlrr_jax.report.breakdowns import CONTROL, METRIC, Breakdown
from tlrr_jax.run.results import test_sets

_INK, _MUTED, _RULE, _SEEN = "#1b2430", "#5f6b7a", "#e4e7ec", "#c5cdd8"
# Told apart by the colour-blind too.
_PALETTE = ("#2457c5", "#d9730d", "#12876f", "#b8468c", "#56a9dd", "#8a6a1c", "#6b4fc8", "#1b2430")
_BARS = ("#5b8def", "#eda45b", "#5bb8a4", "#d68bba")  # Light enough for the whiskers to show.
_WIDTH, _HEIGHT = 4.6, 3.0  # Inches: a panel that a phone shows at nearly full size.
_CONTROL_MARK: dict[str, Any] = {
    "marker": "D",
    "markersize": 5,
    "linestyle": "",
    "markerfacecolor": "white",
    "markeredgecolor": _INK,
}

Colours = Mapping[str, str]


def colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(_PALETTE))) | {CONTROL: _MUTED}


def seen_against_unseen(panels: Mapping[str, Comparison], metric: str = METRIC) -> Figure:
    """The paper's Fig. 1: a panel for each title and its summary from `comparison.compare`.

    Each model has a bar for every test set, with its 95% interval and the fixed window's score.
    """
    figure = Figure(layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    limit = _limit(
        max(row.intervals[metric][1], (row.prior or row)[metric])
        for summary in panels.values()
        for rows in summary.splits.values()
        for row in rows.values()
    )
    lines = max(
        _draw_bars(axes, title, summary, metric, limit)
        for axes, (title, summary) in zip(all_axes, panels.items(), strict=True)
    )
    figure.set_size_inches(_WIDTH * len(panels), 1.0 + 0.24 * lines)
    return figure


def breakdown(groups: Breakdown, colour: Colours, label: str, digits: int) -> Figure:
    figure, axes = _panel(label, f"{METRIC} (%)")
    places = np.arange(len(groups.counts))
    models = [name for name in groups.scores if name != CONTROL]
    for number, name in enumerate(models):
        mean, low, high = groups.scores[name].T
        shifted = places + 0.3 * (number + 0.5 - len(models) / 2) / len(models)
        axes.vlines(shifted, low, high, color=colour[name], linewidth=1.2, alpha=0.45)
        axes.plot(shifted, mean, "o-", color=colour[name], markersize=4, clip_on=False)
    if CONTROL in groups.scores:
        axes.plot(places, groups.scores[CONTROL][:, 0], ".--", color=colour[CONTROL], linewidth=1)
    labels = [
        "\N{EN DASH}".join(dict.fromkeys(f"{end:.{digits}f}" for end in ends)) + f"\nn={count}"
        for ends, count in zip(groups.ranges, groups.counts, strict=True)
    ]
    axes.set_xticks(places, labels, fontsize=8)
    axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(0, _limit(map(np.max, groups.scores.values()))))
    return figure


def calibration(bins: Mapping[str, Float[np.ndarray, "bins 3"]], colour: Colours) -> Figure:
    figure, axes = _panel("Stated confidence (%)", "Answers at IoU 0.5 or more (%)")
    axes.plot([0, 100], [0, 100], color=_SEEN, linewidth=1)
    for name, rows in bins.items():
        stated, hit, share = rows.T
        axes.plot(stated, hit, color=colour[name], linewidth=1, alpha=0.45)
        axes.scatter(stated, hit, 8 + 160 * share, colour[name], linewidths=0, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    return figure


def curves(
    histories: Mapping[str, Sequence[Sequence[Mapping[str, float]]]],
    key: str,
    label: str,
    colour: Colours,
) -> Figure | None:
    """A line for each run that logged `key`, or None if none did."""
    figure, axes = _panel("Step", label)
    for name, runs in histories.items():
        for history in runs:
            if points := [(entry["step"], entry[key]) for entry in history if key in entry]:
                style = ".-" if len(points) <= 20 else "-"
                axes.plot(*np.transpose(points), style, color=colour[name], linewidth=1.2)
    axes.set_xlim(left=0)
    axes.locator_params("x", nbins=6, integer=True)
    return figure if axes.lines else None


def svg(figure: Figure) -> str:
    """An `<svg>` element whose text stays text, for the browser to set in its own fonts."""
    stream = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "tlrr"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(stream, format="svg", transparent=True, metadata=unsigned)
    text = stream.getvalue()
    return text[text.index("<svg") :]


def _draw_bars(axes: Axes, title: str, summary: Comparison, metric: str, limit: int) -> float:
    """Returns the panel's height, in lines."""
    splits = {split: summary.splits[split] for split in test_sets(summary.splits)}
    others = itertools.cycle(_BARS)
    colour = {split: _SEEN if split == SEEN else next(others) for split in splits}
    line, controlled = 0.0, False
    for name in dict.fromkeys(name for rows in splits.values() for name in rows):
        for part in textwrap.wrap(name, 52):
            axes.text(0, line, part, va="center", color=_INK, fontsize=9.5, parse_math=False)
            line += 0.85
        for split, row in ((split, rows[name]) for split, rows in splits.items() if name in rows):
            low, high = row.intervals[metric]
            axes.barh(line, row[metric], 0.8, color=colour[split])
            axes.plot([low, high], [line, line], "|-", color=_INK, linewidth=1, markersize=5)
            axes.text(1.11 * limit, line, f"{row[metric]:.1f}", ha="right", va="center", color=_INK)
            if row.prior:
                axes.plot(row.prior[metric], line, **_CONTROL_MARK)
                controlled = True
            line += 0.92
        line += 0.45

    _style(axes, f"{metric} (%)", "", grid="x")
    axes.set(xlim=(0, 1.11 * limit), ylim=(line - 0.7, -0.6), yticks=[])
    axes.set_xticks(range(0, limit + 1, 10 if limit <= 60 else 20))
    axes.spines["bottom"].set_bounds(0, limit)
    handles: list[Any] = [Patch(color=fill) for fill in colour.values()]
    labels = [textwrap.shorten(split, 30, placeholder="...") for split in splits]
    legend = axes.legend(
        [*handles, *[Line2D([], [], **_CONTROL_MARK)] * controlled],
        [*labels, *[CONTROL] * controlled],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
        borderpad=0.1,
        handlelength=1,
        fontsize=9,
        labelcolor=_MUTED,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    heading = ", ".join(filter(None, [title, "generated data" * summary.generated]))
    legend_lines = len(splits) // 3 + 1
    axes.set_title(heading, loc="left", pad=8 + 14 * legend_lines, fontsize=10.5, parse_math=False)
    return line + legend_lines - 1 + bool(heading)


def _limit(scores: Iterable[float]) -> int:
    """A round end for an axis of percentages."""
    return 20 * max(math.ceil(max(scores) / 20), 1)


def _panel(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, _HEIGHT))
    axes = figure.add_axes((0.13, 0.21, 0.84, 0.75))
    _style(axes, across, up, grid="y")
    return figure, axes


def _style(axes: Axes, across: str, up: str, grid: Any) -> None:
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.spines["bottom"].set_color(_SEEN)
    axes.grid(axis=grid, color=_RULE, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=_MUTED)
    axes.set_xlabel(across, color=_MUTED, fontsize=9.5)
    axes.set_ylabel(up, color=_MUTED, fontsize=9.5)
