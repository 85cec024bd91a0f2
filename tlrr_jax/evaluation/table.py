"""Results as aligned text, which is also a Markdown table."""

from collections.abc import Mapping, Sequence
from typing import Any

SHOWN = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.3", "R5@0.5", "R5@0.7", "mIoU")
WITH_INTERVAL = ("R1@0.5", "R1@0.7")
GENERATED = "Generated data: these scores show that the code works, and say nothing of real video."
BRACKETS = "Percent; in brackets, 95% intervals over source videos."
_METRICS = "Rk@t: one of the first k answers overlaps the truth by IoU t."
_CONTROLS = {"prior": "the best fixed window"}
_COUNTS = (
    "rows_clipped",
    "rows_dropped",
    "videos_skipped",
    "videos_in_train_and_test",
    "videos_in_val_and_test",
)


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(f"| {line} |" for line in lines)


def figures(
    record: Mapping[str, Any], names: Sequence[str] = SHOWN, form: str = ".1f"
) -> list[str]:
    """A record's metrics, the main ones with their intervals. `form="+.1f"` suits differences."""
    texts = []
    for name in names:
        text = f"{record[name]:{form}}"
        if name in WITH_INTERVAL and "intervals" in record:
            low, high = record["intervals"][name]
            text += f" [{low:{form}}, {high:{form}}]"
        texts.append(text)
    return texts


def describe(results: Mapping[str, Any]) -> str:
    """A run's `results.json`: each test set beside its controls."""
    rows = [
        [split, record["n"], name, *figures(scores)]
        for split, record in results["splits"].items()
        for name, scores in [(results["model"]["name"], record), *record["controls"].items()]
    ]
    data = results["data"]
    controls = {name for record in results["splits"].values() for name in record["controls"]}
    left_out = [f"{name.replace('_', ' ')}: {data[name]}" for name in _COUNTS if data.get(name)]
    lines = [
        GENERATED if data["generated"] else "",
        markdown(["split", "n", "model", *SHOWN], rows) if rows else "Nothing to score on.",
        f"{_METRICS} {BRACKETS}" if rows else "",
        *(f"`{name}` is {_CONTROLS[name]}." for name in _CONTROLS if name in controls),
        "There is no `prior` control without training rows." if rows and not controls else "",
        "`val` chose the checkpoint, so its scores are optimistic."
        if "val" in results["splits"] and results["chosen_step"]
        else "",
        "; ".join(left_out).capitalize() + "." if left_out else "",
    ]
    return "\n".join(filter(None, lines))
