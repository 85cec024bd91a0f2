"""The example of docs/add-a-model.md, taken from the page and run by the page's command."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated
from tlrr_jax.models import registry

PAGE = Path(__file__).parents[2] / "docs" / "add-a-model.md"
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))


def test_the_example_is_the_built_in_model():
    assert BLOCKS["python"] == registry.find("similarity").read_text(encoding="utf-8")


def test_the_example_trains_and_locates(tlrr, tmp_path, monkeypatch):
    variable, _, *arguments = shlex.split(BLOCKS["sh"].replace("\\\n", ""))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*variable.split("="))
    Path("my_models").mkdir()
    Path("my_models/mine.py").write_text(BLOCKS["python"])

    assert tlrr(*arguments).code == 0
    seen = json.loads(Path("runs/mine/results.json").read_text())["splits"]["seen"]
    assert seen["R1@0.5"] > seen["controls"]["prior"]["R1@0.5"] + 10

    row = json.loads(Path("runs/mine/predictions/seen.jsonl").read_text().splitlines()[0])
    rows, localizer = generated.world()[1][row["video"]], Localizer.load("runs/mine")
    (best,) = localizer.locate(localizer.encode(rows, len(rows)), row["query"], top=1)
    assert [best.start, best.end] == pytest.approx(row["spans"][0][:2], abs=0.01)
