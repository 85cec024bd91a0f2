import json

import numpy as np
import pytest

import tlrr_jax
from tlrr_jax.data_prep import generated
from tlrr_jax.inference.answers import is_found
from tlrr_jax.run import storage
from tlrr_jax.run.results import Results, read_answers


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"train.steps": 60, "train.validations": 1}
    return tlrr_jax.train("quickstart", workdir=tmp_path_factory.mktemp("api"), overrides=keys)


def test_results_are_typed_and_read_back_as_they_were_written(run, tmp_path):
    assert Results.read(run.folder) == run.results
    unseen = tlrr_jax.evaluate(run, out=tmp_path).splits["unseen"]
    stored = json.loads((run.folder / "results.json").read_text())["splits"]["unseen"]
    assert (unseen.n, unseen["R1@0.5"]) == (stored["n"], stored["R1@0.5"])
    assert unseen.controls["prior"]["mIoU"] == stored["controls"]["prior"]["mIoU"]
    assert tlrr_jax.Localizer.load(run).calibrated


def test_mistakes_are_input_errors(run):
    with pytest.raises(tlrr_jax.InputError, match=r"Did you mean 'train\.steps'"):
        tlrr_jax.train("quickstart", overrides={"train.step": 1})
    with pytest.raises(tlrr_jax.InputError, match="holds another run"):
        tlrr_jax.train("quickstart", workdir=run)


def test_the_reliability_bins_count_the_stored_answers(run):
    result, answers = run.results.splits["seen"], read_answers(storage.folder_at(run), "seen")
    bins = result.confidence.reliability
    assert sum(part.n for part in bins) == 2 * result.n  # As many are asked that are absent.
    assert np.average([b.hit for b in bins], weights=[b.n for b in bins]) == pytest.approx(
        result["R1@0.5"] / 2, abs=0.01
    )
    for part in bins:
        low, high = part.confidence
        assert part.n >= sum(low <= answer.confidence < high for answer in answers)
        assert low <= part.stated / 100 <= high


def test_found_if_present_is_what_the_localizer_reports(run):
    localizer, videos = tlrr_jax.Localizer.load(run), generated.world()[1]
    found = [
        is_found(localizer.locate(localizer.encode(videos[q.video], q.duration), q.sentence, 1))
        for q in (answer.query for answer in read_answers(run.folder, "seen"))
    ]
    confidence = run.results.splits["seen"].confidence
    assert confidence.found_if_present == pytest.approx(100 * np.mean(found), abs=1)
