import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ("gcloud", "sbatch", "srun", "scancel", "scontrol", "uv", "python", "python3")
PROGRAMS += ("ssh-add", "ssh-agent", "ssh-keygen")


class World:
    """A folder in which the launchers find only stand-ins of the programs that they call."""

    # Words that a shell would split, expand or run.
    awkward = ("--x=it's a b", "$(touch ran)", "`touch ran`;*", 'a"b\\c &\nd', "", "é~!#")

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        source = Path(__file__).with_name("stand_ins.py").read_text()
        for name in PROGRAMS:
            (folder / "bin" / name).write_text(f"#!{sys.executable} -IS\n{source}")
            (folder / "bin" / name).chmod(0o755)
        self.environment = {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "WORLD": str(folder),
            "PYTHON": str(folder / "bin" / "python"),
            "TLRR_POLL_SECONDS": "0.05",
            "TLRR_GRACE_SECONDS": "0",
        }

    def start(self, script, *words):
        return subprocess.Popen(
            [ROOT / "launch" / script, *words],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, script, *words, status=0):
        """What the script printed, on both streams."""
        return self.finish(self.start(script, *words), status)

    def finish(self, process, status):
        output, errors = process.communicate(timeout=120)
        assert process.returncode == status, output + errors
        assert not list(self.folder.rglob("ran"))
        return output + errors

    def log(self, name):
        file = self.folder / f"{name}.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def started(self, count):
        """The stand-ins for tlrr, once this many are running."""
        deadline = time.monotonic() + 60
        while len(self.log("tlrr")) < count and time.monotonic() < deadline:
            time.sleep(0.02)
        assert len(self.log("tlrr")) == count
        return self.log("tlrr")


@pytest.fixture
def world(tmp_path):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    return World(tmp_path)
