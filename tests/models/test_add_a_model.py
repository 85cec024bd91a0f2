"""The example of docs/add-a-model.md, taken from the page and run by the page's command."""

import json
import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated
from tlrr_jax.models import proposal_map
from tlrr_jax.models.contract import Batch
from tlrr_jax.records import FeatureDescription

PAGE = Path(__file__).parents[2] / "docs" / "add-a-model.md"


def test_the_example_works_with_the_decoder_as_the_page_says():
    page = PAGE.read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    returns = dict(re.findall(r"\| `(\w+)` \| `(.*)` \|", page.split("## Use the")[1]))
    cells, bilinear = proposal_map.map_cells(4), names["Bilinear"]
    features = FeatureDescription(3, "none", 1.0)
    model = bilinear(names["Settings"](clips=4), features, (), text_width=len, rngs=nnx.Rngs(0))
    model.candidate_spans = lambda: eval(returns["candidate_spans"], {"cells": cells})

    @jax.jit
    def run(video, text, truth):
        given = {"proposal_map": proposal_map, "cells": cells, "logits": model.logits(video, text)}
        given |= {
            "batch": Batch(video, None, truth),
            "precomputed": eval(returns["precompute"], given),
        }
        return eval(returns["loss"], given), eval(returns["predict"], given)

    loss, answers = run(
        {"clips": np.ones((2, 4, 3))}, {"vector": np.ones((2, 6))}, np.ones((2, 1, 2))
    )
    assert loss > 0 and answers.confidence.shape == (2, 10)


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
