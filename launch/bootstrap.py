"""Installs the project into `.venv` with the pinned versions, then runs something there.

    python3 launch/bootstrap.py quickstart       train and evaluate on generated data
    python3 launch/bootstrap.py test [ARGS...]   run the tests; ARGS go to pytest
    python3 launch/bootstrap.py install          only install

It needs nothing but Python 3.11 to 3.13, and installs again only when the requirements change.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / "bin" / "python")
TASKS = {
    "quickstart": ["-m", "tlrr_jax", "train", "--config=quickstart"],
    "test": ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"],
    "install": ["-c", ""],
}


def install() -> None:
    stamp = ENVIRONMENT / "installed-from.txt"
    sources = (ROOT / name for name in ("requirements.txt", "pyproject.toml"))
    wanted = f"{ROOT}\n" + "".join(source.read_text(encoding="utf-8") for source in sources)
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-deps"]
    if subprocess.call([*pip, "-r", "requirements.txt", "-e", "."], cwd=ROOT):
        sys.exit("The installation failed; pip says why above.")
    stamp.write_text(wanted, encoding="utf-8")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"tlrr-jax needs Python 3.11 to 3.13, not {sys.version.split()[0]}.")
    install()
    os.chdir(ROOT)
    os.execv(PYTHON, [PYTHON, *TASKS[sys.argv[1]], *sys.argv[2:]])


if __name__ == "__main__":
    main()
