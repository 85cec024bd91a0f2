"""Processes that work side by side, each on its own GPU, TPU chip or cores, and end together."""

import collections
import contextlib
import importlib.util
import logging
import multiprocessing
import os
import shutil
import signal
import subprocess
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from tlrr_jax import compilation_cache
from tlrr_jax.training import sigterm

_log = logging.getLogger(__name__)
_DEVICE_FILES = Path("/dev")
_POLL_SECONDS = 0.2


def accelerator_count() -> int:
    """This host's TPU chips or GPUs. JAX is not asked, as it would take hold of them all."""
    return _tpu_chips() or len(_gpus())


def run_all[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    jobs: int,
    done: Callable[[Result], None],
) -> list[Result]:
    """The results in the tasks' order. `done` is told of each as it comes.

    After SIGTERM, Ctrl-C or a failure, no task begins. Every worker gets SIGTERM and is waited for.
    """
    if 0 < (chips := _tpu_chips()) < jobs:
        _log.warning("A TPU chip serves one process, so --jobs is lowered to %d.", chips)
        jobs = chips
    jobs, gpus = min(jobs, len(tasks)), _gpus()
    waiting, results = collections.deque(enumerate(tasks)), dict[int, Result]()
    busy: dict[connection.Connection, tuple[BaseProcess, int]] = {}

    def assign(pipe: connection.Connection, process: BaseProcess) -> None:
        if waiting:
            index, task = waiting.popleft()
            busy[pipe] = process, index
            pipe.send(task)
        else:
            pipe.close()  # The worker exits, which frees its device.

    started: list[BaseProcess] = []
    with sigterm.deferred() as stop:
        try:
            for slot in range(jobs):
                pipe, process = _start(work, slot, jobs, gpus)
                started.append(process)
                assign(pipe, process)
            while busy and not stop.is_set():
                for ready in connection.wait(list(busy), _POLL_SECONDS):
                    assert isinstance(ready, connection.Connection)
                    process, index = busy[ready]
                    results[index] = _receive(ready, process)
                    done(results[index])
                    del busy[ready]
                    if stop.is_set():
                        waiting.clear()
                    assign(ready, process)
        finally:
            for pipe, (process, _) in busy.items():
                process.terminate()
                pipe.close()
            for process in started:
                process.join()
    return [results[index] for index in range(len(tasks))]


def _start(
    work: Callable[[Any], Any], slot: int, jobs: int, gpus: Sequence[str]
) -> tuple[connection.Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")  # JAX does not survive a fork.
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, work, slot, jobs, gpus))
    with theirs:
        process.start()
    return ours, process


def _receive(pipe: connection.Connection, process: BaseProcess) -> Any:
    try:
        outcome = pipe.recv()
    except (EOFError, ConnectionError):
        process.join()
        if process.exitcode in (sigterm.EXIT_STATUS, -signal.SIGTERM):
            raise SystemExit(sigterm.EXIT_STATUS) from None
        raise ChildProcessError(
            "A worker was killed, most often for want of memory. Lower --jobs: the same command "
            "resumes."
        ) from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(
    pipe: connection.Connection,
    work: Callable[[Any], Any],
    slot: int,
    jobs: int,
    gpus: Sequence[str],
) -> None:
    """A worker's whole life: it answers tasks until the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent turns Ctrl-C into SIGTERM.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    compilation_cache.switch_on()
    _claim(slot, jobs, gpus)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                outcome = work(task)
            except Exception as error:
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
                outcome = error
            pipe.send(outcome)


def _stop_with_parent() -> None:
    """A parent that was killed cannot stop its workers, which would go on holding the devices."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _claim(slot: int, jobs: int, gpus: Sequence[str]) -> None:
    """Gives this worker its share of the machine, before JAX looks for devices."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[slot % len(cores) :: jobs])
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
    os.environ |= {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Several workers may share a GPU.
        "TPU_VISIBLE_CHIPS": str(slot),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
    }


def _gpus() -> list[str]:
    """Names for `CUDA_VISIBLE_DEVICES`. The driver is asked, since WSL2 has no `/dev/nvidia0`."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    return [str(index) for index in range(count)]


def _tpu_chips() -> int:
    """Older chips appear as `/dev/accel0` and newer ones as `/dev/vfio/0`, as other devices can."""
    if not importlib.util.find_spec("libtpu"):
        return 0
    return len([*_DEVICE_FILES.glob("accel[0-9]*")] or [*_DEVICE_FILES.glob("vfio/[0-9]*")])
