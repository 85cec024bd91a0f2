"""Installs the project into `.venv` with the pinned versions, then runs something there.

    python3 launch/bootstrap.py quickstart       train and evaluate on generated data
    python3 launch/bootstrap.py test [ARGS...]   run the tests; ARGS go to pytest
    python3 launch/bootstrap.py install          only install

It needs nothing but the Python that `.python-version` names, which it looks for if another one
started it. It installs again only when the requirements change.
"""

import os
import shutil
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
    sources = (ROOT / name for name in (".python-version", "requirements.txt", "pyproject.toml"))
    wanted = f"{ROOT}\n" + "".join(source.read_text(encoding="utf-8") for source in sources)
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    # Packages that were built for another Python cannot be kept.
    is_stale = not any(ENVIRONMENT.glob(f"lib/python3.{sys.version_info.minor}"))
    venv.create(ENVIRONMENT, clear=is_stale, with_pip=True, symlinks=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-deps"]
    if subprocess.call([*pip, "-r", "requirements.txt", "-e", "."], cwd=ROOT):
        sys.exit("The installation failed; pip says why above.")
    stamp.write_text(wanted, encoding="utf-8")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    version = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
    if not sys.version.startswith(f"{version}."):
        if not (wanted := shutil.which(f"python{version}")):
            sys.exit(f"tlrr-jax needs Python {version}, not {sys.version.split()[0]}.")
        os.execv(wanted, [wanted, *sys.argv])
    install()
    os.chdir(ROOT)
    os.execv(PYTHON, [PYTHON, *TASKS[sys.argv[1]], *sys.argv[2:]])


if __name__ == "__main__":
    main()
