import re
import shutil
import subprocess

import pytest

from tlrr_jax.evaluation.comparison import Comparison, Row
from tlrr_jax.report import latex
from tlrr_jax.run.results import Scores

ODD = r"[a] \input{x} 5% a_b, train.validation_share=0.25"


def scores(mean, margin=2):
    interval = [mean - margin, mean + margin]
    return Scores(dict.fromkeys(latex.METRICS, mean), dict.fromkeys(latex.METRICS, interval))


def comparison(means, splits=("seen", "unseen", "val")):
    def row(mean, first):
        about = {"n": 1234, "by_seed": [], "training_seconds": 1, "seconds_per_query": 0}
        paired = {"difference": None if mean is first else scores(mean - first)}
        control = Scores(scores(20).means)
        return Row(**vars(scores(mean)), **about, **paired, model="m", runs=["r"], prior=control)

    rows = {name: row(mean, next(iter(means.values()))) for name, mean in means.items()}
    return Comparison(False, dict.fromkeys(splits, rows))


def test_test_sets_stand_side_by_side_with_the_best_and_the_sure_in_bold():
    compared = comparison({"tlrr": 40.0, "near": 41.0, "far": 25.0})
    text = latex.of_scores(compared, ["R1@0.5"], "#1.")
    assert r"\multicolumn{1}{c}{seen (n=1,234)} & \multicolumn{1}{c}{unseen (n=1,234)} \\" in text
    assert r"near & \textbf{41.0} & \textbf{41.0} \\" in text and r"\caption{\#1." in text
    assert r"prior & 20.0 & 20.0 \\" in text and "optimistic" not in text
    text = latex.of_differences(compared, ["mIoU"], "")
    assert "near & +1.0 & +1.0" in text and r"far & \textbf{$-$15.0}" in text


def test_users_text_stays_text():
    assert latex.escaped(ODD).startswith(r"{[}a] \textbackslash{}input\{x\} 5\% a\_b")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_tables_fit_an_article(tmp_path, layout):
    means = {ODD: 50.0} | {f"m{k}": 10.0 + k for k in range(24)}
    compared = comparison(means, ["seen", "novel_words", "novel_composition"])
    tables = [
        form(compared, latex.METRICS, ODD) for form in (latex.of_scores, latex.of_differences)
    ]
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx}}"
        + "\n".join([r"\begin{document}", *tables, r"\end{document}"])
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert not re.findall("Overfull.*|Float too large.*", log)
