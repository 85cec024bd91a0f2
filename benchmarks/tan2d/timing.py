"""Times our models beside a plain PyTorch 2D-TAN, and prints the tables of docs/speed.md.

    python -m benchmarks.tan2d [--datasets charades] [--rows inference training]

Both sides get the same random weights and inputs, and use a GPU if they see one. Each case runs
in a process of its own, without a compilation cache, and is timed while no other is running.
"""

import argparse
import contextlib
import dataclasses
import importlib
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tan2d.cases import DATASETS, Case, Program

# Each row's title, our case, and the case that it is compared with.
ROWS = {
    "inference": ("`tan2d` inference", Case("tan2d"), Case("pytorch")),
    "bfloat16": ("`tan2d` inference, bfloat16", Case("tan2d", dtype="bfloat16"), Case("pytorch")),
    "bfloat16-both": (
        "`tan2d` inference, bfloat16 on both sides",
        Case("tan2d", dtype="bfloat16"),
        Case("pytorch", dtype="bfloat16"),
    ),
    "training": ("`tan2d` training step", Case("tan2d", "training"), Case("pytorch", "training")),
    "training-bfloat16": (
        "`tan2d` training step, bfloat16 on both sides",
        Case("tan2d", "training", "bfloat16"),
        Case("pytorch", "training", "bfloat16"),
    ),
    "one": ("`tan2d`, one query", Case("tan2d", batch=1), Case("pytorch", batch=1)),
    "nearest": ("`tlrr_nearest` inference", Case("tlrr_nearest"), Case("pytorch")),
    "tlrr": ("`tlrr` inference", Case("tlrr"), Case("pytorch")),
}


class Result(NamedTuple):
    seconds: list[float]  # The time per query of each call.
    first_call: float | None  # Its extra seconds, for compilation and precomputation.
    peak_bytes: int
    output: np.ndarray  # What the first call returned.

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class _Worker:
    """The state of one case, in its own process. The methods are called in the order below."""

    case: Case
    program: Program
    output: Any = None
    first_call: float | None = None

    @classmethod
    def build(cls, case: Case) -> None:
        side = "peer" if case.model == "pytorch" else "ours"
        cls.case = case
        cls.program = importlib.import_module(f"benchmarks.tan2d.{side}").program(case)

    @classmethod
    def tune(cls) -> None:
        if cls.program.tune:
            cls.output = cls.program.tune()

    @classmethod
    def compile(cls) -> None:
        if cls.program.compiles:
            start = time.perf_counter()
            output = cls.program.calls[0]()
            cls.first_call = time.perf_counter() - start
            cls.output = output if cls.output is None else cls.output

    @classmethod
    def measure(cls, budget: float) -> Result:
        """Times each form of the program for `budget` seconds, and reports the fastest."""
        times = min((cls._repeat(call, budget) for call in cls.program.calls), key=np.median)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Result(
            [seconds / cls.case.batch for seconds in times],
            cls.first_call and cls.first_call - statistics.median(times),
            cls.program.peak_device_bytes() or resident * (1 if sys.platform == "darwin" else 1024),
            np.asarray(cls.output),
        )

    @classmethod
    def _repeat(cls, call: Any, budget: float) -> list[float]:
        times: list[float] = []
        while len(times) < 2 or (sum(times) < budget and len(times) < 50):
            start = time.perf_counter()
            output = call()
            times.append(time.perf_counter() - start)
            cls.output = output if cls.output is None else cls.output
        return times


def measure(cases: list[Case], budget: float) -> list[Result]:
    """The cases start and compile together, but tune and run one at a time."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        workers = {case: stack.enter_context(ProcessPoolExecutor(1, context)) for case in cases}
        for future in [worker.submit(_Worker.build, case) for case, worker in workers.items()]:
            future.result()
        for worker in workers.values():
            worker.submit(_Worker.tune).result()
        for future in [worker.submit(_Worker.compile) for worker in workers.values()]:
            future.result()
        results = []
        for case, worker in workers.items():
            results.append(worker.submit(_Worker.measure, budget).result())
            worker.shutdown()  # The next case gets its memory.
            print(f"{case}: {milliseconds(results[-1].seconds)} ms a query", file=sys.stderr)
    return results


def milliseconds(seconds: list[float]) -> str:
    """The median, followed by the 10th and 90th percentiles."""
    low, middle, high = (
        np.format_float_positional(1e3 * value, 3, fractional=False, trim="-")
        for value in np.quantile(seconds, [0.1, 0.5, 0.9])
    )
    return f"{middle} ({low} to {high})"


def score_difference(case: Case, ours: Result, peer: Result) -> float | None:
    """The largest difference between the two sides' scores, if they run the same model."""
    if case.model != "tan2d" or case.task != "inference":
        return None
    return float(np.abs(ours.output[: len(peer.output)] - peer.output).max())


def _table_row(title: str, case: Case, ours: Result, peer: Result) -> str:
    difference = score_difference(case, ours, peer)
    cells = [
        title,
        milliseconds(peer.seconds),
        milliseconds(ours.seconds),
        f"**{peer.median / ours.median:.1f}x**",
        " / ".join(f"{result.peak_bytes / 2**30:.1f}" for result in (peer, ours)),
        " / ".join(f"{result.first_call or 0:.0f}" for result in (peer, ours)),
        "" if difference is None else f"{difference:.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--datasets", nargs="+", choices=DATASETS, default=["charades", "activitynet"]
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--map-conv", choices=["auto", "dense", "spectral"], default="auto")
    parser.add_argument("--peer-batch", type=int, default=32, help="a smaller batch for PyTorch")
    parser.add_argument("--seconds", type=float, default=10, help="to spend repeating each case")
    parser.add_argument("--jobs", type=int, default=1, help="cases that compile at the same time")
    args = parser.parse_args()
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_ENABLE_COMPILATION_CACHE="false")

    def sized(case: Case, dataset: str) -> Case:
        batch = min(case.batch, args.peer_batch) if case.model == "pytorch" else case.batch
        return dataclasses.replace(
            case, dataset=dataset, batch=batch, width=args.width, map_conv=args.map_conv
        )

    pairs = {
        (dataset, row): [sized(case, dataset) for case in ROWS[row][1:]]
        for dataset in args.datasets
        for row in args.rows
    }
    cases = list(dict.fromkeys(case for pair in pairs.values() for case in pair))
    results: dict[Case, Result] = {}
    for start in range(0, len(cases), args.jobs):
        group = cases[start : start + args.jobs]
        results.update(zip(group, measure(group, args.seconds), strict=True))

    for dataset in args.datasets:
        print(
            f"\n| {dataset} | PyTorch, ms a query | Ours | Speed-up | Peak GiB | Compilation, s "
            "| Largest score difference |\n|---|---|---|---|---|---|---|"
        )
        for row in args.rows:
            ours, peer = pairs[dataset, row]
            print(_table_row(ROWS[row][0], ours, results[ours], results[peer]))
