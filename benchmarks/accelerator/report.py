"""Checks an accelerator against the CPU, and times it beside PyTorch.

    python -m benchmarks.accelerator [--out accelerator.json]
    python -m benchmarks.accelerator --small      tiny sizes, to try the command on a CPU

It checks every model's answers and a resumed training run, and then times 2D-TAN in both forms,
`tlrr` and frame encoding. Results go to one JSON file, and are printed as Markdown tables. The exit
status is 1 if a check fails or a part does not finish.

Weights and inputs are random, so it needs no data and no network. It runs from a checkout that is
not installed, and imports only JAX, Flax, Optax, Orbax, PyTorch, what those depend on, and three
small packages: jaxtyping, tqdm and safetensors.
"""

import argparse
import dataclasses
import functools
import importlib
import importlib.metadata
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tan2d import timing
from benchmarks.tan2d.cases import Case
from tlrr_jax import files
from tlrr_jax.models import registry

Row = dict[str, Any]

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "torch")
_FORMS = ("dense", "spectral")
# The title, task and precision of each timing of 2D-TAN.
_INFERENCE = ("inference", "inference", "float32")
_BFLOAT16 = ("inference, bfloat16", "inference", "bfloat16")
_TRAINING = ("training step", "training", "float32")


def _call(function: str, *arguments: Any) -> Any:
    """Imports and calls `module.function` in a worker, so that the parent never holds a device."""
    module, name = function.rsplit(".", 1)
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)


def _workers(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def _devices() -> dict[str, Any]:
    """What each library runs on. It is called in a worker."""
    import jax
    import torch

    return {
        "device": jax.devices()[0].device_kind,
        "jax_platform": jax.default_backend(),
        "torch_platform": "gpu" if torch.cuda.is_available() else "cpu",
    }


def check_models(models: Sequence[str], small: bool, platform: str) -> list[Row]:
    """Runs each model in a process that sees only the CPU, and then on the accelerator."""
    # A compiling worker keeps about two cores busy.
    jobs = max(min(len(models), (os.cpu_count() or 1) // 2), 1)
    on_cpu = _workers(jobs)
    on_device = _workers(1 if platform == "tpu" else jobs)  # A TPU serves one process.
    with on_cpu, on_device, ThreadPoolExecutor(jobs) as threads:

        def check(model: str) -> Row:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    arguments = (model, small, folder)
                    reference = on_cpu.submit(_call, "accelerator.checks.on_cpu", *arguments)
                    comparison = on_device.submit(
                        _call, "accelerator.checks.compare", *arguments, reference.result()
                    )
                    return {"model": model} | comparison.result()
            except Exception as error:  # One model's failure should not hide the others' results.
                return {"model": model, "passed": False, "error": repr(error)}

        return list(threads.map(check, models))


def time_models(sizes: Case, tasks: Sequence[tuple[str, Any, str]], seconds: float) -> list[Row]:
    """Times both forms of 2D-TAN at each task, and `tlrr`'s inference, against PyTorch's 2D-TAN."""
    pairs = {}
    for title, task, dtype in tasks:
        peer = dataclasses.replace(sizes, task=task, dtype=dtype)
        for form in _FORMS:
            ours = dataclasses.replace(peer, model="tan2d", map_conv=form)
            pairs[f"`tan2d` {title}, {form}"] = ours, peer
    ours = dataclasses.replace(sizes, model="tlrr", sentence_encoder="generated")
    pairs["`tlrr` inference, without its sentence encoder"] = ours, sizes

    cases = list(dict.fromkeys(case for pair in pairs.values() for case in pair))
    results = dict(zip(cases, timing.measure(cases, seconds), strict=True))
    return [
        _timing(f"{title} ({sizes.dataset})", results[ours].seconds, results[peer].seconds)
        | {
            "difference": timing.score_difference(ours, results[ours], results[peer]),
            "compile_seconds": results[ours].first_call,
            "peak_bytes": results[ours].peak_bytes,
        }
        for title, (ours, peer) in pairs.items()
    ]


def time_frames(small: bool) -> list[Row]:
    """Times SigLIP's frame tower in each precision, against PyTorch's fastest form in the same."""
    with _workers(1) as worker:
        results = worker.submit(_call, "extraction.time_random_frames", small).result()
    rows = []
    for dtype in ("float32", "bfloat16"):
        ours = results["ours", dtype]
        peers = [results[key] for key in results if key[0] != "ours" and key[1] == dtype]
        peer = min(peers, key=lambda result: statistics.median(result["seconds"]))
        rows.append(
            _timing(f"Frame encoding, {dtype}", ours["seconds"], peer["seconds"])
            | {
                "difference": float(np.abs(ours["vectors"] - peer["vectors"]).max()),
                "compile_seconds": ours["first_pass"],
            }
        )
    return rows


def _timing(title: str, ours: list[float], peer: list[float]) -> Row:
    speed_up = statistics.median(peer) / statistics.median(ours)
    return {"title": title, "seconds": ours, "pytorch_seconds": peer, "speed_up": speed_up}


def markdown(report: dict[str, Any]) -> str:
    """The tables for the docs."""

    def number(value: float | None, form: str = ".0e") -> str:
        return "" if value is None else format(value, form)

    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    lines = [
        f"{report['device']}; {versions}. {report['seconds']:.0f} s in all.",
        "",
        "| Model | Best spans as on the CPU | Largest score difference | Weights restored exactly "
        "| Loss difference after resuming | Outcome |",
        "|---|---|---|---|---|---|",
    ]
    for row in report["checks"]:
        cells = [
            f"`{row['model']}`",
            number(row.get("same_spans"), ".0%"),
            number(row.get("score_difference")),
            {True: "yes", False: "no", None: ""}[row.get("restored_exactly")],
            number(row.get("loss_difference")),
            "passed" if row["passed"] else f"**failed** {row.get('error', '')[:200]}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines += [
        "",
        "| | PyTorch, ms a query or frame | Ours | Speed-up | Largest output difference |",
        "|---|---|---|---|---|",
    ]
    for row in report["timings"]:
        cells = [
            row["title"],
            timing.milliseconds(row["pytorch_seconds"]),
            timing.milliseconds(row["seconds"]),
            f"**{row['speed_up']:.1f}x**",
            number(row["difference"]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines += [f"\nNot measured: {part}. {why}" for part, why in report["unfinished"].items()]
    return "\n".join(lines)


def _timed_parts(small: bool) -> dict[str, Callable[[], list[Row]]]:
    """The timings, most important first, because time may run out."""
    frames = functools.partial(time_frames, small)
    if small:
        tiny = Case("pytorch", dataset="tiny", batch=2, width=8)
        return {"tiny": functools.partial(time_models, tiny, [_INFERENCE], 0), "frames": frames}
    charades, activitynet = (Case("pytorch", dataset=name) for name in ("charades", "activitynet"))
    return {
        "charades": functools.partial(time_models, charades, [_INFERENCE, _BFLOAT16, _TRAINING], 2),
        "frames": frames,
        "activitynet": functools.partial(time_models, activitynet, [_INFERENCE], 2),
    }


def _kill_workers(*_: object) -> None:
    for worker in multiprocessing.active_children():
        worker.kill()


def run(models: Sequence[str], small: bool, time_limit: float, out: Path) -> dict[str, Any]:
    """Saves the report after every part, so that a failure or the time limit loses only a part."""
    start = time.monotonic()
    with _workers(1) as worker:
        report = worker.submit(_devices).result()
    if report["jax_platform"] == "cpu" and not small:
        sys.exit("JAX finds no accelerator. To try this command on a CPU, add --small.")
    parts = _timed_parts(small)
    report |= {
        "small": small,
        "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "checks": [],
        "timings": [],
        "unfinished": dict.fromkeys(parts, "The time ran out."),
    }

    def seconds_left() -> float:
        return time_limit - (time.monotonic() - start)

    def save() -> None:
        report["seconds"] = time.monotonic() - start
        files.write_json(out, report)

    # From the time limit on, workers are killed every second. That fails the part in progress.
    signal.signal(signal.SIGALRM, _kill_workers)
    signal.setitimer(signal.ITIMER_REAL, max(seconds_left(), 0.01), 1)
    report["checks"] = check_models(models, small, report["jax_platform"])
    save()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # Compilation is timed too.
    for name, part in parts.items():
        if report["jax_platform"] != report["torch_platform"]:
            report["unfinished"][name] = "PyTorch and JAX do not run on the same device."
        elif seconds_left() > 0:
            try:
                report["timings"] += part()
                del report["unfinished"][name]
            except Exception as error:
                if seconds_left() > 0:
                    report["unfinished"][name] = repr(error)
        save()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("accelerator.json"))
    parser.add_argument("--small", action="store_true", help="tiny sizes, whose times mean nothing")
    parser.add_argument(
        "--models", nargs="+", choices=registry.BUILT_IN, default=list(registry.BUILT_IN)
    )
    parser.add_argument("--minutes", type=float, default=9.5, help="after which it stops")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Name another file with --out.")
    files.check_writable(args.out)

    with tempfile.TemporaryDirectory() as cache:
        # Several processes share the device, so none may claim most of its memory at the start.
        os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TLRR_CACHE=cache)
        report = run(args.models, args.small, 60 * args.minutes, args.out)
    print(markdown(report))
    return int(bool(report["unfinished"]) or not all(row["passed"] for row in report["checks"]))
