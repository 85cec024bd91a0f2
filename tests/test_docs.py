"""The commands, keys and links in the docs are real."""

import re
import shlex
from pathlib import Path

import pytest

from tlrr_jax import cli, config
from tlrr_jax.models import building

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    # Lines with brackets are synopses.
    return [
        shlex.split(x, comments=True)[1:] for x in lines if x.startswith("tlrr ") and "[" not in x
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_their_keys_exist(page):
    for arguments in commands(page):
        _, args = cli._parse(arguments)
        if getattr(args, "config", None) and page.name != "add-a-model.md":
            building.settings_from(config.config_from(args).model)


def test_the_training_pages_commands_run(tlrr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runnable = [
        arguments
        for arguments in commands(ROOT / "docs/training.md")
        if {"--config=quickstart", "--workdir=runs/first"} & set(arguments)
    ]
    assert len(runnable) >= 3
    for arguments in runnable:
        result = tlrr(*arguments, "--config.train.steps=20")
        assert result.code == 0 and "| unseen" in result.out, result.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
