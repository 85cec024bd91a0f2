import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from tlrr_jax.records import Query
from tlrr_jax.report import breakdowns, examples, figures, run_page, runs
from tlrr_jax.run.results import ConfidenceBin, ConfidenceResult


@pytest.fixture
def variant(small_run, tmp_path):
    """A copy of the run that claims other settings or data, and may answer perfectly."""

    def copy(name, *, seed=0, model=(), data=(), perfect=False, **other):
        folder = shutil.copytree(small_run, tmp_path / "runs" / name)
        results = json.loads((folder / "results.json").read_text()) | {"seed": seed} | other
        results["model"] |= dict(model)
        results["data"] |= dict(data)
        (folder / "results.json").write_text(json.dumps(results))
        for file in (folder / "predictions").iterdir() if perfect else ():
            details = (folder / "details" / file.name).read_text().splitlines()
            rows = [
                json.loads(row) | {"spans": json.loads(more)["truth"]}
                for row, more in zip(file.read_text().splitlines(), details, strict=True)
            ]
            file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(folder)

    return copy


def test_the_page_shows_the_stored_scores_and_users_text_as_text(
    tlrr, small_run, variant, visit, hostile, tmp_path
):
    other = variant("<script>", model={"name": hostile}, perfect=True)
    assert tlrr("report", small_run, other, "--out", tmp_path / "page.html").code == 0
    page = visit(tmp_path / "page.html")
    stored = json.loads((small_run / "results.json").read_text())["splits"]["unseen"]
    own, perfect, prior = (
        row.locator("td").all_inner_texts()
        for row in page.locator(".results tbody", has_text="unseen").locator("tr").all()
    )
    assert own[4] == "{:.1f} [{:.1f}, {:.1f}]".format(
        stored["R1@0.5"], *stored["intervals"]["R1@0.5"]
    )
    assert perfect[2] == hostile and perfect[-1].startswith(f"{100 - stored['R1@0.5']:+.1f}")
    assert prior[4].strip() == f"{stored['controls']['prior']['R1@0.5']:.1f}"
    titles = page.locator("figcaption").all_inner_texts()
    assert {"By distance to the nearest training sentence", "Training loss"} <= set(titles)
    assert hostile in page.locator(".example q").first.inner_text()
    assert page.locator(".example .track.support").first.is_visible()
    assert page.locator("svg text", has_text="</style></script>").count() == 2
    assert not page.locator(".warning").count()

    verdict = page.locator(".verdict").last.inner_text()
    assert verdict.startswith(f"On unseen, {hostile} leads tlrr in R1@0.5 by {perfect[-1]}")
    assert verdict.endswith(
        "within noise." if "[+0" in verdict or "[-" in verdict else "beyond noise."
    )
    assert all(
        text.startswith("100.0") for text in page.locator(".results .bold").all_inner_texts()
    )
    paired = page.locator(".differences tbody").last.locator("td").last
    assert paired.inner_text().startswith(f"{100 - stored['mIoU']:+.1f}")
    assert paired.get_attribute("class") == "bold"
    page.get_by_text("As LaTeX").first.click()
    (button := page.locator(".copy:visible")).press("Enter")
    expect(button).to_have_text("Copied")
    expect(button).to_have_text("Copy")


def test_a_report_imports_no_jax(small_run, tmp_path):
    words = ["report", str(small_run), f"--out={tmp_path / 'page.html'}"]
    code = f"import sys, tlrr_jax.cli as c; sys.exit(c.main({words}) or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_generated_data_is_labelled_and_kept_apart(tlrr, small_run, variant, tmp_path):
    made_up = variant("a", data={"generated": True, "fingerprint": "other"})
    real, generated = run_page.sections(runs.find([made_up, str(small_run)]))
    for form, text in generated.forms["results"].items():
        assert "Generated" in text and "Generated" not in real.forms["results"][form]
    figure = figures.seen_against_unseen({"A": real.summary, "B": generated.summary})
    assert [axes.get_title("left") for axes in figure.axes] == ["A", "B, generated data"]
    refused = tlrr("report", made_up, small_run, "--folds", "--out", tmp_path / "t.md")
    assert refused.code == 2 and "generated data with real" in refused.err


def test_seeds_share_a_row_and_settings_name_it(variant):
    paths = [
        variant("a"),
        variant("b", seed=1, perfect=True),
        variant("c", model={"supports": 0}),
        variant("d", model={"name": "lgi", "use_text": False}),
        variant("e", model={"supports": 0}),
    ]
    (section,) = run_page.sections(runs.find(paths))
    supports = section.first.results.model["supports"]
    assert {name: len(folders) for name, folders in section.runs.items()} == {
        f"tlrr, supports={supports}": 2,
        "tlrr, supports=0": 1,
        "lgi, use_text=False": 1,
        "tlrr, supports=0 (e)": 1,
    }
    both, one, *_ = (row["R1@0.5"] for row in section.summary.splits["seen"].values())
    assert both == pytest.approx((one + 100) / 2, abs=1e-3)
    bars = figures.seen_against_unseen({"": section.summary}).axes[0].patches
    assert both in [bar.get_width() for bar in bars]


def test_rows_with_unequal_numbers_of_seeds_are_paired(variant):
    paths = [variant("a"), variant("b", seed=1, perfect=True), variant("c", model={"name": "lgi"})]
    paths += [
        variant(f"d{seed}", seed=seed, model={"name": "same"}, perfect=seed % 2)
        for seed in range(4)
    ]
    (section,) = run_page.sections(runs.find(paths))
    two, one, four = section.summary.splits["unseen"].values()
    assert one.difference["mIoU"] == pytest.approx(one["mIoU"] - two["mIoU"], abs=1e-3)
    assert four.difference.intervals["mIoU"] == [0, 0]
    assert section.verdicts[-1] == "On unseen, tlrr and same tie for the best R1@0.5."


@pytest.mark.parametrize(
    ("part", "change", "names"),
    [
        ("train", {"validations": 3}, ["tlrr, train.validations=2", "tlrr, train.validations=3"]),
        (
            "data",
            {"annotations": "b.csv"},
            ["tlrr, trained on=moments.jsonl", "tlrr, trained on=b.csv"],
        ),
        ("train", {"checkpoint_seconds": 5}, ["tlrr"]),
    ],
)
def test_only_runs_that_learn_alike_count_as_seeds(variant, part, change, names):
    paths = [variant("a"), variant("b", seed=1)]
    stored = json.loads((file := Path(paths[1], "config.json")).read_text())
    stored.get("config", stored)[part] |= change
    file.write_text(json.dumps(stored))
    assert list(run_page.sections(runs.find(paths))[0].rows) == names


def test_runs_are_found_at_any_depth_and_counted(tlrr, variant, tmp_path):
    for seed, name in enumerate(["alone", "sweep/a", "sweep/b", "old/sweep/c"]):
        variant(name, seed=seed)
    (tmp_path / "runs" / "old" / "again").symlink_to(tmp_path / "runs")
    assert tlrr("report", tmp_path / "runs", "--out", tmp_path / "t.md").err == "Found 4 runs.\n"


def test_an_evaluation_is_named_after_its_annotations(variant, small_run):
    folder = Path(variant("evaluation", run=str(small_run)))
    (folder / "config.json").unlink()
    assert run_page.sections(runs.find([str(folder)]))[0].title.startswith("moments")


def test_other_systems_files_are_rows_on_the_runs_own_queries(tlrr, small_run, variant, tmp_path):
    perfect = Path(variant("perfect", perfect=True), "predictions")
    rows = [json.loads(row) for row in (perfect / "unseen.jsonl").read_text().splitlines()]
    rows.append({"video": "elsewhere", "query": "not asked", "spans": [[0, 1]]})
    theirs = [
        {
            "qid": k,
            "vid": row["video"],
            "query": row["query"],
            "pred_relevant_windows": row["spans"],
        }
        for k, row in enumerate(reversed(rows))
    ]
    (file := tmp_path / "detr.jsonl").write_text("\n".join(map(json.dumps, theirs)))
    given = [str(file), *(f"Oracle={perfect / name}.jsonl" for name in ("seen", "unseen"))]
    (section,) = run_page.sections(runs.find([str(small_run)]), predictions=given)
    seen, unseen = (section.summary.splits[split] for split in ("seen", "unseen"))
    assert list(seen) == ["tlrr", "Oracle"] and list(unseen) == ["tlrr", "detr", "Oracle"]
    gain = unseen["detr"].difference["mIoU"]
    assert gain == pytest.approx(100 - unseen["tlrr"]["mIoU"], abs=1e-3)

    words = ["report", small_run, "--predictions", file, "--out", tmp_path / "page.html"]
    assert tlrr(*words, "--metrics", "mAP").code == 0
    assert "<th>mAP</th>" in (tmp_path / "page.html").read_text()
    assert "R1@0.5" in tlrr(*words, "--metrics", "R1@.5").err
    file.write_text("\n".join(map(json.dumps, theirs[:-1])))
    refused = tlrr(*words)
    assert (
        refused.code == 2 and f"answers {len(rows) - 2} of {len(rows) - 1} queries" in refused.err
    )


def test_folds_are_averaged_only_when_asked_and_complete(tlrr, variant, tmp_path):
    variant("a")
    variant("b", data={"fingerprint": "second"}, perfect=True)
    folders = runs.find([str(tmp_path / "runs")])
    apart = [each.summary.splits["seen"]["tlrr"] for each in run_page.sections(folders)]
    (section,) = run_page.sections(folders, folds=True)
    row = section.summary.splits["seen"]["tlrr"]
    assert row.n == 2 * apart[0].n
    assert row["R1@0.5"] == pytest.approx(np.mean([each["R1@0.5"] for each in apart]), abs=1e-3)
    assert "2 folds" in run_page.render(folders, [section])
    variant("c", seed=1)
    assert "as many seeds" in tlrr("report", tmp_path / "runs", "--folds").err


def test_runs_scored_on_other_queries_are_not_paired(variant, tmp_path):
    paths = [variant("a"), variant("b", seed=1)]
    for file in (tmp_path / "runs" / "b").glob("*/seen.jsonl"):
        file.write_text(file.read_text().partition("\n")[2])
    assert len(run_page.sections(runs.find(paths))) == 2


def test_a_run_in_training_shows_its_curves(tlrr, variant, tmp_path):
    variant("live")
    (tmp_path / "runs" / "live" / "results.json").unlink()
    assert tlrr("report", tmp_path / "runs", "--out", tmp_path / "page.html").code == 0
    text = (tmp_path / "page.html").read_text()
    assert "Not scored yet" in text and "Training loss" in text
    assert "no table" in tlrr("report", tmp_path / "runs", "--out", tmp_path / "t.tex").err


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("results.json", "{", "results.json is damaged"),
        ("results.json", "[]", "not written by tlrr"),
        ("results.json", '{"format_version": 99}', "Upgrade"),
        ("predictions/seen.jsonl", "{", "damaged"),
        ("details/seen.jsonl", "", "damaged"),
    ],
)
def test_a_bad_run_is_named_and_the_old_page_kept(tlrr, variant, tmp_path, file, content, message):
    variant("bad")
    (tmp_path / "runs" / "bad" / file).write_text(content)
    (tmp_path / "page.html").write_text("old")
    result = tlrr("report", tmp_path / "runs", "--out", tmp_path / "page.html", "--force")
    assert result.code == 2 and message in result.err and "bad" in result.err
    assert (tmp_path / "page.html").read_text() == "old"


def test_what_is_no_run_or_no_page_is_refused(tlrr, small_run, tmp_path):
    assert "neither a run nor" in tlrr("report", tmp_path).err
    assert "not a folder" in tlrr("report", tmp_path / "missing").err
    assert "--out must name" in tlrr("report", small_run, "--out", small_run / "results.json").err


def test_groups_keep_equal_values_together_and_count_every_query_once():
    sentences = ["a person opens the door"] * 6 + ["a person hoists the pouch"] * 4
    queries = [Query(str(n), f"v{n}", text, ((0, 1),), 9) for n, text in enumerate(sentences)]
    fold = breakdowns.Fold(queries, (queries[0],), {"m": np.array([100.0] * 7 + [0] * 3)})
    groups = breakdowns.by([fold], lambda fold: breakdowns.distance_to_training(fold, "generated"))
    assert groups.counts == [6, 4] and groups.scores["m"][:, 0].tolist() == [100, 25]
    assert groups.ranges[0] == (0, 0) and groups.ranges[1][0] > 0.5


def test_calibration_joins_runs_by_their_number_of_answers():
    def folder(n, hit):
        seen = SimpleNamespace(confidence=ConfidenceResult([ConfidenceBin([0.8, 1.0], n, 90, hit)]))
        return SimpleNamespace(results=SimpleNamespace(splits={"seen": seen}))

    bins = breakdowns.reliability([folder(1, 0), folder(3, 100)], "seen")
    assert bins.tolist() == [[90, 75, 1]]
    assert "<svg" in figures.svg(figures.calibration({"m": bins}, figures.colours("m")))


def test_examples_are_the_extremes_of_iou(small_run):
    shown = examples.best_and_worst(runs.find([str(small_run)])[0], "seen")
    best, worst = ([example.iou for example in each] for each in shown.values())
    assert worst + best[::-1] == sorted(worst + best) and best[0] > worst[0]
