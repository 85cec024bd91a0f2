"""Times every command and Python call, on a small input and on one ten times as large.

    python -m benchmarks.commands [--only score locate] [--seed N] [--data FOLDER]

Inputs are random, and new with each seed. Every case is a process of its own. Cold starts from an
empty cache, with the encoders downloaded. Warm is the same command again, writing elsewhere; for a
Python call, it is the second call in the process.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tlrr_jax.evaluation import table

_TIMES = (1, 10)
_OWN = "--config=custom --config.data.annotations"
_FEATURES = f"{_OWN}=moments.csv --config.data.features=moments.h5"
_TRAINING = f"{_FEATURES} --config.data.feature_space=clip-b32"
_SENTENCE = "'someone opens a door'"


class Case(NamedTuple):
    name: str
    small: str  # What the small input is.
    command: str = ""  # Of `tlrr`. Without one, the name is that of a Python call.
    needs: str = ""  # "tagger", "data" or "torch".


CASES = [
    Case("--help", "", "--help"),
    Case("score", "4,000 queries", "score truth.csv predictions.jsonl"),
    Case("score, .xlsx", "4,000 queries", "score truth.xlsx predictions.jsonl"),
    Case("split, by video", "4,000 queries", "split truth.csv --folds 4 --out {out}"),
    Case(
        "split, by verb",
        "2,000 queries",
        "split moments.csv --folds 4 --hold-out verbs --tagger {tagger} --out {out}",
        "tagger",
    ),
    Case("export", "2,000 queries", f"export {_FEATURES} --out {{out}}"),
    Case("train", "2,000 queries", f"train {_TRAINING} --workdir={{out}}"),
    Case(
        "train, from videos",
        "5 videos of 8 s",
        f"train {_OWN}=labels.csv --config.data.features=videos --workdir={{out}}",
    ),
    Case("train --mode=eval", "400 queries", "train --mode=eval --workdir=run --out={out}"),
    Case(
        "sweep, 2 x 2 runs",
        "2,000 queries",
        f"sweep {_FEATURES} --seeds 0 1 --vary model.name=tlrr,prior --workdir={{out}}",
    ),
    Case(
        "add-supports",
        "100 moments",
        "add-supports run more.csv --features more.h5 --workdir={out}",
    ),
    Case("report", "400 queries", "report run --out {out}.html"),
    Case("extract", "5 videos of 8 s", "extract videos --out {out}.h5"),
    Case("locate", "30 s", f"locate video.mp4 {_SENTENCE}"),
    Case("locate, a new sentence", "30 s", "locate video.mp4 'someone looks {out.name}'"),
    Case("locate --html", "30 s", f"locate video.mp4 {_SENTENCE} --html {{out}}.html"),
    Case("locate --clips", "30 s", f"locate video.mp4 {_SENTENCE} --clips {{out}}"),
    Case(
        "locate, a folder",
        "5 videos, 15 sentences",
        "locate videos --queries labels.csv --csv {out}.csv",
    ),
    Case("locate --features", "30 min", f"locate long {_SENTENCE} --features long.h5 --run run"),
    Case(
        "locate --queries",
        "50 sentences",
        "locate more0 --queries sentences.txt --features more.h5 --run run --json",
    ),
    Case(
        "import-2dtan",
        "6 M weights",
        "import-2dtan 2dtan.pkl --config=charades --config.model.glove=glove.txt --workdir={out}",
        "torch",
    ),
    Case(
        "reproduce table1",
        "always the real annotations",
        "reproduce table1 --charades-annotations {data}/charades "
        "--activitynet-annotations {data}/activitynet",
        "data",
    ),
    Case("Localizer.load", "1,600 supports"),
    Case("Localizer.zero_shot", ""),
    Case("Localizer.encode", "30 s"),
    Case("Localizer.locate", "30 min"),
    Case("Localizer.score_map", "30 min"),
    Case("Localizer.locate_all", "25 videos, 5 sentences"),
    Case("Localizer.add_supports", "25 moments"),
    Case("Localizer.save", "1,600 supports"),
]


class Timing(NamedTuple):
    cold: float
    warm: float
    peak_gib: float


def python(arguments: list[str], folder: Path, cache: Path) -> tuple[float, float, str]:
    """The seconds, peak GiB and output of `python -m ARGUMENTS`."""
    environment = {"TLRR_CACHE": str(cache), "PYTHONPATH": str(Path(__file__).parent.parent)}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdout=out,
            stderr=err,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = status
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{shlex.join(arguments)} failed:\n{err.read()}")
        return seconds, usage.ru_maxrss / 2**20, out.read()


def measure(case: Case, folder: Path, places: dict[str, object]) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        if not case.command:
            call = ["benchmarks.python_calls", case.name.removeprefix("Localizer."), scratch]
            _, peak, printed = python(call, folder, cache)
            return Timing(*map(float, printed.split()), peak)

        def run(name: str) -> tuple[float, float, str]:
            out = Path(scratch, name)
            words = [word.format(out=out, **places) for word in shlex.split(case.command)]
            return python(["tlrr_jax", *words], folder, cache)

        cold, warm = run("cold"), run("warm")
        return Timing(cold[0], warm[0], max(cold[1], warm[1]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose name starts so")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, help="holds charades/ and activitynet/")
    parser.add_argument("--tagger", help="a spaCy pipeline's name or folder")
    parser.add_argument("--inputs", type=Path, help="keeps the inputs here, for another time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(args.inputs or Path(scratch)).absolute() / f"{args.seed}-{n}" for n in _TIMES]
        for folder, times in zip(folders, _TIMES, strict=True):
            if not (folder / "run" / "results.json").exists():
                folder.mkdir(parents=True, exist_ok=True)
                writing = ["benchmarks.command_inputs", *map(str, (folder, times, args.seed))]
                python(writing, folder, Path(scratch, "cache"))
        places = {"data": args.data and args.data.absolute(), "tagger": args.tagger}
        present = places | {"": True, "torch": (folders[0] / "2dtan.pkl").exists()}
        rows = []
        for case in (case for case in CASES if case.name.startswith(tuple(args.only))):
            if not present[case.needs]:
                print(f"{case.name} is left out: it needs {case.needs}.", file=sys.stderr)
                continue
            small, large = (measure(case, folder, places) for folder in folders)
            cells = [f"{value:#.3g}".rstrip(".") for value in (*small[:2], *large)]
            rows.append([f"`{case.name}`", case.small, *cells])
            print(*rows[-1], sep="  |  ", file=sys.stderr)
    times = ["Cold, s", "Warm, s", "10x the input: cold, s", "Warm, s"]
    print(table.markdown(["", "Input", *times, "Peak GiB"], rows))


if __name__ == "__main__":
    main()
