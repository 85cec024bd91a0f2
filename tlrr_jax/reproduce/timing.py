"""Times inference on one batch. The time does not depend on the weights, so nothing is trained."""

import math
import statistics
import time
from typing import Any

import jax

from tlrr_jax.configs.base import Config
from tlrr_jax.errors import InputError
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.records import UNSEEN, Corpus
from tlrr_jax.training.plan import make_plan, new_run
from tlrr_jax.training.videos import PreparedVideos

REPEATS = 5


def time_batch(config: Config, corpus: Corpus) -> dict[str, Any]:
    """From sentences and sampled features on the host to ranked spans, on one device."""
    if UNSEEN not in corpus.splits:
        raise InputError(f"No {UNSEEN} query of {config.data.dataset} has features.")
    run, size = new_run(make_plan(config, corpus)), config.eval.batch_size
    queries = corpus.splits[UNSEEN][:size]
    videos = PreparedVideos(run.model, queries, corpus.rows, math.inf)
    predictor, seconds = Predictor(run, size), []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        predictor.answer(queries, videos, config.eval.top)
        seconds.append(time.perf_counter() - started)
    return {
        "seconds": round(statistics.median(seconds[1:]), 6),  # The first includes compilation.
        "batch_size": size,
        "device": jax.local_devices()[0].device_kind,
    }
