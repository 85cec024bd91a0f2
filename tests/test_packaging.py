"""The installed package works from another folder, beside a user's files of the same names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGED = ["tlrr_jax", "configs", "data_prep"]


def test_a_wheel_holds_every_file_and_runs_the_quickstart(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for name in PACKAGED:
        shutil.copytree(ROOT / name, source / name, True, shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        Path(folder, name).relative_to(source)
        for folder, _, names in os.walk(source / "tlrr_jax", followlinks=True)
        for name in names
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
