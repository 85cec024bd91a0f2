"""A zip download, which has lost its symbolic links, runs as it is and installs as a wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LINKED = ["configs", "data_prep"]


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for name in ["tlrr_jax", *LINKED]:
        shutil.copytree(
            ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", *LINKED)
        )
    for name in LINKED:
        (source / "tlrr_jax" / name).write_text(f"../{name}")  # What is left of a link.
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


def test_it_runs_in_its_own_folder(source):
    program = "from tlrr_jax.data_prep import datasets; print(datasets.__file__)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=source, text=True)
    assert output.strip() == str(source / "data_prep" / "datasets.py")


def test_a_wheel_holds_every_file_and_runs_beside_a_users_files_of_the_same_names(source, tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    expected = {
        Path("tlrr_jax", str(file.relative_to(source)).removeprefix("tlrr_jax/"))
        for file in source.glob("*/**/*.*")
    }
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, source], check=True)
    assert {
        file.relative_to(site) for file in site.glob("tlrr_jax/**/*") if file.is_file()
    } == expected
    assert not (site / "configs").exists() and not (site / "data_prep").exists()

    work.mkdir()
    for name in ("data_prep.py", "configs.py"):
        (work / name).write_text("raise SystemExit('shadowed')")
    program = "import tlrr_jax.cli as cli; print(cli.__file__); cli.main()"
    output = subprocess.check_output(
        [
            sys.executable,
            "-c",
            program,
            "train",
            "--config=quickstart",
            "--config.model.name=prior",
        ],
        cwd=work,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert str(site) in output and "| unseen" in output
