"""A run and a feature file of each released format, made from generated data, still answer.

Never regenerate `stored/`: a change that breaks these needs a migration and a new version.
"""

import json
from pathlib import Path

import pytest

from tlrr_jax import run_files

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, run_files.FORMAT_VERSION + 1))
def test_a_stored_run_gives_its_stored_answer(tlrr, version):
    [expected] = json.loads((STORED / f"answer-{version}.json").read_text())
    files = ["--run", STORED / f"run-{version}", "--features", STORED / "features-1.h5"]
    result = tlrr("locate", "clip", expected["query"], *files, "--top", 1, "--json")
    [found], [stored] = json.loads(result.out)[0]["moments"], expected["moments"]
    for name in ("start", "end", "score", "confidence"):
        assert found[name] == pytest.approx(stored[name], abs=1e-3)
    assert found["supports"][0]["sentence"] == stored["supports"][0]["sentence"]
