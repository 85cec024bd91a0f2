"""`eval.stress`, from the command line to the stored results, the tables and the page."""

import json

import pytest
from etils import epath

import tlrr_jax
from tlrr_jax.evaluation import comparison, stress, table
from tlrr_jax.run.results import Results, read_answers


@pytest.fixture(scope="module")
def stressed(small_run, tmp_path_factory):
    out = epath.Path(tmp_path_factory.mktemp("stressed"))
    return out, tlrr_jax.evaluate(small_run, out=out, overrides={"eval.stress": True})


def test_a_stored_run_takes_the_tests_and_keeps_its_scores(small_run, stressed):
    (out, results), plain = stressed, Results.read(epath.Path(small_run))
    assert not plain.splits["unseen"].stress and "stress" not in table.describe(plain)
    unseen = results.splits["unseen"]
    assert tuple(unseen.stress) == stress.REPORTED and unseen.means == plain.splits["unseen"].means
    assert Results.read(out).splits == results.splits
    wrong = unseen.stress["wrong_sentence"]
    assert wrong.effect["mIoU"] == pytest.approx(wrong["mIoU"] - unseen["mIoU"], abs=1e-3)
    assert wrong.effect["mIoU"] < -10 < unseen.stress["articles"].effect["mIoU"]
    assert table.figures(wrong.effect, ["R1@0.5"], "+.1f")[0] in table.describe(results)
    assert not unseen.commonest_answer.hardly_varies


def test_models_and_seeds_meet_the_same_tests_and_are_paired(
    tlrr, small_run, stressed, visit, tmp_path
):
    swept = tlrr(
        *("sweep", "--config=custom", f"--workdir={tmp_path}", "--seeds=1,2", "--jobs=1", "--json"),
        f"--config.data.annotations={small_run.parent / 'moments.jsonl'}",
        f"--config.data.features={small_run.parent / 'features.h5'}",
        *("--config.model.name=prior", "--config.model.sentence_encoder=generated"),
        *("--config.eval.stress=True", "--config.eval.stress_tests=rotated,wrong_sentence"),
    )
    blind = json.loads(swept.out)["splits"]["unseen"]["prior"]
    assert list(blind["stress"]) == ["rotated", "wrong_sentence"]
    assert blind["stress"]["rotated"]["n"] == blind["n"]
    assert blind["stress"]["wrong_sentence"]["effect"]["intervals"]["mIoU"] == [0, 0]

    folders = [*map(epath.Path, blind["runs"]), stressed[0]]
    for test in blind["stress"]:
        met = {tuple(a.stress[test].query for a in read_answers(f, "unseen")) for f in folders}
        assert len(met) == 1
    rows = comparison.compare({"prior": [folders[:1]], "tlrr": [folders[2:]]}).splits["unseen"]
    first, second = (row.stress["rotated"] for row in rows.values())
    assert second.effect == stressed[1].splits["unseen"].stress["rotated"].effect
    assert second.difference["mIoU"] == pytest.approx(second["mIoU"] - first["mIoU"], abs=1e-3)
    gap = second.effect["mIoU"] - first.effect["mIoU"]
    assert second.effect_difference["mIoU"] == pytest.approx(gap, abs=1e-3)

    assert tlrr("report", folders[0], folders[2], "--out", tmp_path / "page.html").code == 0
    page = visit(tmp_path / "page.html")
    assert "prior on unseen hardly vary: 100%" in page.locator(".warning").last.inner_text()
    assert "rotated & tlrr & " in page.locator("pre", has_text="stress tests").last.text_content()
    row = page.locator(".stress tbody", has_text="rotated").last.locator("tr").last
    shown = row.locator("td").last.text_content()
    assert shown == table.figures(second.effect_difference, ["R1@0.5"], "+.1f")[0]
