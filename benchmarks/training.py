"""Times the real training loop for each model, on generated features of Charades' shape.

    python -m benchmarks.training [MODEL...] [--seconds S] [--config.KEY=VALUE ...]

"Input" is the share of a step spent waiting for the next batch. "Host" is the share that the loop
adds to the compiled step run back to back on one batch. On a GPU, "busy" is nvidia-smi's reading.
"""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

import jax
import numpy as np

from tlrr_jax import compilation_cache, config, devices, threads
from tlrr_jax.data_prep import generated
from tlrr_jax.evaluation import table
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.records import TRAIN, Corpus, FeatureDescription
from tlrr_jax.run import storage
from tlrr_jax.run.trained import Run
from tlrr_jax.training import loop, plan, step
from tlrr_jax.training.batches import Batches, Selection
from tlrr_jax.training.videos import PreparedVideos, resident_limit

MODELS = ("tlrr", "tlrr_nearest", "tan2d", "scdm", "lgi", "ctrl")
FEATURES = FeatureDescription(width=512, space="none", rows_per_second=1.0)
_WARM_UP = 2
_ENDLESS = 10**6


class _Enough(Exception):
    """Leaves the loop before it saves a checkpoint."""


class TimedBatches(Batches):
    """Notes how long the loop takes once it is warm, and how much of that it waits for input."""

    seconds, steps, waited, elapsed, compiling = 0.0, 0, 0.0, 0.0, 0.0
    busy: list[float]
    preparing: list[float]  # Seconds to make the bank, to prepare the videos, and to retrieve.

    def between(self, start: int, stop: int) -> Iterator[Selection]:
        began, selections = time.perf_counter(), super().between(start, stop)
        for _ in range(_WARM_UP):
            yield next(selections)
        self.compiling = time.perf_counter() - began
        with _gpu_readings() as self.busy:
            began = time.perf_counter()
            while self.elapsed < self.seconds:
                asked = time.perf_counter()
                selection = next(selections)
                self.waited += time.perf_counter() - asked
                yield selection
                self.steps, self.elapsed = self.steps + 1, time.perf_counter() - began
        raise _Enough


@contextlib.contextmanager
def _gpu_readings() -> Iterator[list[float]]:
    readings: list[float] = []
    if jax.default_backend() != "gpu":
        yield readings
        return
    query = [
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--id=0",
        "-lms",
        "200",
    ]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as watcher:
        yield readings
        watcher.terminate()
        readings += map(float, watcher.communicate()[0].split())


def _corpus() -> Corpus:
    queries, videos = generated.world()
    widen = np.random.default_rng(0).normal(size=(generated.WIDTH, FEATURES.width))
    splits = {TRAIN: tuple(query for query in queries if query.split == TRAIN)}
    return Corpus(splits, lambda video: videos[video] @ widen, FEATURES, "", {}, generated=True)


def _bare_step_seconds(run: Run, batches: Batches, count: int) -> float:
    mesh, settings = devices.make_mesh(), run.config.train
    assert settings.learning_rate and settings.steps
    optimizer = run.model.optimizer(settings.learning_rate, settings.steps)
    averaging = run.model.recipe(len(run.supports.queries)).averaging
    advance = step.make_step(run.model, optimizer, averaging, settings.accumulate, mesh)
    state = step.initial_state(run.model, optimizer, averaging, 0, mesh)
    signals = devices.put(np.zeros(mesh.size, np.int32), devices.by_example(mesh))
    inputs = (batches.tables, next(Batches.between(batches, 0, 1)), signals)
    state, _ = jax.block_until_ready(advance(state, *inputs))
    began = time.perf_counter()
    for _ in range(count):
        state, _ = advance(state, *inputs)
    jax.block_until_ready(state)
    return (time.perf_counter() - began) / count


def time_loop(chosen: config.Config, corpus: Corpus, seconds: float) -> tuple[Run, TimedBatches]:
    """Prepares a run as training does, and lets the loop run for `seconds` once it is warm."""
    endless = {"train.steps": _ENDLESS, "train.checkpoint_seconds": _ENDLESS}
    times = [time.perf_counter()]
    planned = plan.make_plan(config.override(chosen, endless), corpus)
    run, mesh = plan.new_run(planned), devices.make_mesh()
    times.append(time.perf_counter())
    limit = resident_limit(run.config.train.resident_gib)
    with threads.one_for_blas():
        videos = PreparedVideos(run.model, planned.train, corpus.rows, limit)
    times.append(time.perf_counter())
    # As much is prepared as for a real run. Later steps take as long, though they learn nothing.
    batches = TimedBatches(
        run, planned.train, videos, mesh, run.model.recipe(len(planned.train)).steps
    )
    batches.seconds, batches.preparing = seconds, np.diff([*times, time.perf_counter()]).tolist()
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_Enough):
        loop.train(run, batches, _ENDLESS, None, storage.folder_at(folder), "train", mesh)
    return run, batches


def measure(name: str, overrides: dict[str, str], seconds: float) -> list[str]:
    corpus = _corpus()
    run, batches = time_loop(
        config.load("quickstart", {"model.name": name} | overrides), corpus, seconds
    )
    each = batches.elapsed / batches.steps
    bare = _bare_step_seconds(run, batches, batches.steps // 2 + 1)

    predictor = Predictor(run, run.config.eval.batch_size)
    asked = corpus.splits[TRAIN][: predictor.batch_size * batches.steps]
    videos = PreparedVideos(run.model, asked, corpus.rows, np.inf)
    predictor.answer(asked[:1], videos, top=5)
    began = time.perf_counter()
    predictor.answer(asked, videos, top=5)
    answered = len(asked) / (time.perf_counter() - began)
    return [
        f"`{name}`",
        str(run.config.train.batch_size),
        f"{1 / each:.3g}",
        f"{batches.waited / batches.elapsed:.1%}",
        f"{max(1 - bare / each, 0):.0%}",
        f"{statistics.median(batches.busy):.0f}%" if batches.busy else "",
        f"{answered:.0f}",
        f"{batches.compiling:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--seconds", type=float, default=5, help="of training, for each model")
    args, flags = parser.parse_known_args()
    overrides = dict(flag.removeprefix("--config.").split("=", 1) for flag in flags)
    compilation_cache.switch_on()
    rows = [measure(name, overrides, args.seconds) for name in args.models]
    header = ["Model", "Batch", "Steps/s", "Input", "Host", "Busy", "Answers/s", "First steps, s"]
    print(jax.devices()[0].device_kind, table.markdown(header, rows), sep="\n")


if __name__ == "__main__":
    main()
