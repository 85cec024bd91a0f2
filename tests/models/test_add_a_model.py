"""The example of docs/add-a-model.md, taken from the page and run by the page's command."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated

PAGE = Path(__file__).parents[2] / "docs" / "add-a-model.md"


def test_the_example_trains_and_locates(tlrr, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    variable, _, *arguments = shlex.split(blocks["sh"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*variable.split("="))
    Path("my_models").mkdir()
    Path("my_models/bilinear.py").write_text(blocks["python"])

    assert tlrr(*arguments).code == 0
    seen = json.loads(Path("runs/bilinear/results.json").read_text())["splits"]["seen"]
    assert seen["R1@0.5"] > seen["controls"]["prior"]["R1@0.5"] + 10

    row = json.loads(Path("runs/bilinear/predictions/seen.jsonl").read_text().splitlines()[0])
    rows, localizer = generated.world()[1][row["video"]], Localizer.load("runs/bilinear")
    (best,) = localizer.locate(localizer.encode(rows, len(rows)), row["query"], top=1)
    assert [best.start, best.end] == pytest.approx(row["spans"][0][:2], abs=0.01)
