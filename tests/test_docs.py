"""The docs' commands and Python run, and their links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.docs_files import BRIEFLY, make
from tlrr_jax import cli, config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_HERE = [page for page in PAGES if page.name != "add-a-model.md"]  # It has its own test.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page, start="tlrr "):
    """Without what a synopsis puts in brackets."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    lines = [line for line in lines if not line.startswith("tlrr serve")]  # It never returns.
    bare = (re.sub(r" \[.*\]", "", line) for line in lines if line.startswith(start))
    return [shlex.split(line, comments=True) for line in bare]


def is_published(words):
    return bool(
        re.search("reproduce|--config=(charades|anet|qvh)|exported/|IMPORTED", " ".join(words))
    )


def shrunk(words):
    """The same command with less to do. Of a flag that is given twice, the last counts."""
    words = [re.sub(r"^(train.steps|model.epochs)=\d+", r"\1=2", word) for word in words[1:]]
    if words[0] in ("train", "sweep", "reproduce") and "--mode=eval" not in words:
        words += BRIEFLY
    if any(word in ("model.name=lgi", "model.name=tan2d") for word in words):
        words += ["--jobs=1", "--folds=data.annotations=fold0.jsonl"]
    elif is_published(words) and any(re.search("name=(lgi|tan2d)", word) for word in words):
        words += ["--config.model.width=8", "--config.train.batch_size=4"]
    if words[0] == "reproduce":
        words += ["--jobs=1", "--models=tlrr,prior" if words[1] == "unseen" else "--models=tan2d"]
    if "--config.eval.stress=True" in words:
        words += ["--jobs=1", "--config.eval.stress_tests=rotated"]
    if "--config=charades_verbs" in words:
        words += ["--folds=data.fold=0"]
    if any(word.startswith("data.fold=") for word in words):
        words += ["--folds=data.fold=0", "--config.eval.stress=False"]
    if "--config.model.use_video=False" in words and is_published(words):
        make("c3d.h5")  # Only the few videos that have features are then used.
        words += ["--config.data.features=c3d.h5"]
    if "--seeds" in words:
        words += ["--seeds=0"]
    if is_published(words) and words[0] != "score" and "--mode=eval" not in words:
        words += ["--config.data.skip_missing=True"]
    return words


def run_all(tlrr, lines):
    for words in lines:
        make(*re.split("[ =,]", re.sub(r"--workdir=\S+", "", " ".join(words))))
        result = tlrr(*shrunk(words))
        if "--usual-features" in words:
            assert "does not hold 2D-TAN's VGG features" in result.err
        else:
            assert result.code == 0 and (result.out or "--csv" in words), (words, result.err)


def pages_with(select):
    found = {page.name: select(page) for page in RUN_HERE}
    return [pytest.param(value, id=name) for name, value in found.items() if value]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "lines", pages_with(lambda page: [words for words in commands(page) if not is_published(words)])
)
def test_commands_run(tlrr, lines):
    run_all(tlrr, lines)


@pytest.mark.parametrize(
    "lines",
    pages_with(lambda page: [*filter(is_published, commands(page))]),
)
def test_commands_on_published_annotations_run(tlrr, real_data, lines):
    Path("data").mkdir()
    for name in ("charades", "activitynet", "qvhighlights"):
        Path("data", name).symlink_to(real_data / name)
    run_all(tlrr, lines)


@pytest.mark.parametrize("programs", pages_with(lambda page: blocks(page, "python")))
def test_python_runs(programs, request):
    for program in programs:
        make(*re.findall(r'"([^"]+)"', program))
        Path("program.py").write_text(program)
        if "def get_config" in program:
            assert config.load("program.py").model["name"] == "tan2d"
        elif "tfds." in program:
            Path("data").symlink_to(request.getfixturevalue("real_data"))
            exec(program, names := {})
            assert len(names["unseen"]) == 2679
        else:
            exec(program, names := {})
            made = Path("NEW_RUN/weights.safetensors").exists() or Path("bars.pdf").exists()
            assert (
                made
                or "moment" in names
                or names["state"]["params"]["network"]["stem"]["kernel"].ndim == 2
            )


@pytest.mark.parametrize("lines", pages_with(lambda page: commands(page, "launch/")))
def test_launch_scripts_take_their_options_and_pass_on_a_valid_command(lines):
    Path("data").mkdir()
    for script, *words in lines:
        split = words.index("--")
        dry = [ROOT / script, *words[:split], "--dry-run", *words[split:]]
        assert words[-1] in subprocess.check_output(dry, text=True)
        _, args = cli._parse(words[split + 1 :])
        config.load(args.config, args.overrides)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
