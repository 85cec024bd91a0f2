"""Runs a model over the windows of videos, in full batches."""

import dataclasses
import itertools
import math
import operator
import weakref
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from tlrr_jax.inference import windows
from tlrr_jax.inference.answers import Video
from tlrr_jax.inference.predictor import Predictor
from tlrr_jax.inference.scored import WindowScores
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Candidates, HostArrays
from tlrr_jax.run.trained import Run

# The only two batch sizes ever compiled, for up to `_FEW` (window, sentence) pairs and for more.
_SMALL_BATCH, _LARGE_BATCH, _FEW = 2, 32, 8
_PAIRS_HELD = 1024  # Of window and sentence, whose candidates are in memory together.
# The prior odds that a window holds the event. At 1, all likely windows would get a weight near 1.
_WINDOW_ODDS = 0.1


@dataclasses.dataclass
class _Prepared:
    windows: windows.Windows
    encoded: dict[int, list[PyTree]]  # By batch size, a batch of windows after another.


class Search:
    """Keeps a video's sentence-free work for as long as its caller keeps the video."""

    def __init__(self, run: Run, window_seconds: float) -> None:
        self.run = run
        self.window_seconds = window_seconds
        self._predictors: dict[int, Predictor] = {}
        self._prepared: weakref.WeakKeyDictionary[Video, _Prepared] = weakref.WeakKeyDictionary()

    def __call__(
        self, videos: Iterable[Video], text: HostArrays, count: int
    ) -> Iterator[tuple[int, WindowScores]]:
        """Scores each of `count` prepared sentences, by its number, against each video."""
        group: list[Video] = []
        for video in videos:
            # Short videos share a batch.
            if group and sum(len(self._windows(each)) for each in (*group, video)) > _LARGE_BATCH:
                yield from self._score(group, text, count)
                group = []
            group.append(video)
        if group:
            yield from self._score(group, text, count)

    def _score(
        self, videos: Sequence[Video], text: HostArrays, count: int
    ) -> Iterator[tuple[int, WindowScores]]:
        planned = list(map(self._windows, videos))
        edges = np.cumsum([0, *map(len, planned)])
        durations = np.concatenate([each.durations for each in planned])
        names = np.repeat(np.array(list(map(self._recording, videos)), object), np.diff(edges))
        predictor = self._predictor(_SMALL_BATCH if edges[-1] * count <= _FEW else _LARGE_BATCH)
        size, batches = predictor.batch_size, self._encoded(videos, predictor)

        def ask(sentences: np.ndarray, first: int, encoded: PyTree) -> Candidates:
            """A batch of windows against the sentences: `(windows, sentences, ...)`."""
            shape = min(size, edges[-1] - first), len(sentences)
            parts = []
            for start in range(0, math.prod(shape), size):
                rows, which = np.divmod(
                    np.arange(start, min(start + size, math.prod(shape))), shape[1]
                )
                batch = {key: array[sentences[which]] for key, array in text.items()}
                about = durations[first + rows], names[first + rows].tolist()
                parts.append(predictor.candidates(encoded, rows, batch, *about))
            return jax.tree.map(lambda array: array.reshape(*shape, *array.shape[1:]), _join(parts))

        together = max(_PAIRS_HELD // edges[-1], 1)
        for sentences in np.split(np.arange(count), range(together, count, together)):
            candidates = _join([ask(sentences, k * size, each) for k, each in enumerate(batches)])
            for video, of_video, rows in zip(
                videos, planned, itertools.pairwise(edges), strict=True
            ):
                for column, sentence in enumerate(sentences.tolist()):
                    part = jax.tree.map(operator.itemgetter((slice(*rows), column)), candidates)
                    yield sentence, self._comparable(video, of_video, part, predictor)

    def _windows(self, video: Video) -> windows.Windows:
        if video not in self._prepared:
            planned = windows.plan(video.rows, video.duration, self.window_seconds)
            self._prepared[video] = _Prepared(planned, {})
        return self._prepared[video].windows

    def _recording(self, video: Video) -> str:
        """Empty unless the run holds labels of this video, which must then not support it."""
        return self.run.supports.recordings.find(video.id, video.content, video.duration) or ""

    def _predictor(self, batch_size: int) -> Predictor:
        if batch_size not in self._predictors:
            self._predictors[batch_size] = Predictor(self.run, batch_size)
        return self._predictors[batch_size]

    def _encoded(self, videos: Sequence[Video], predictor: Predictor) -> list[PyTree]:
        """The windows of all the videos, in batches. Those of a video searched alone are kept."""
        size = predictor.batch_size
        kept = self._prepared[videos[0]].encoded if len(videos) == 1 else {}
        if size not in kept:
            arrays = (
                inputs.prepare_video(self.run.model, video.rows[start:end], duration)
                for video, of_video in zip(videos, map(self._windows, videos), strict=True)
                for (start, end), duration in zip(
                    of_video.rows, of_video.durations.tolist(), strict=True
                )
            )
            batches = iter(lambda: list(itertools.islice(arrays, size)), [])
            kept[size] = [predictor.encode(inputs.stack(batch)) for batch in batches]
        return kept[size]

    def _comparable(
        self, video: Video, planned: windows.Windows, candidates: Candidates, predictor: Predictor
    ) -> WindowScores:
        """A model ranks spans given that the event is there: weigh them by the chance of that."""
        scores, weights = np.asarray(candidates.scores), planned.trust(np.asarray(candidates.spans))
        presence = None
        if candidates.presence is not None:
            presence = self.run.calibration.presence_of(
                candidates.presence, candidates.presence_ceiling
            )
            evidence = _WINDOW_ODDS * np.maximum(presence, 1e-12)
            weights *= (evidence / (evidence + 1 - presence))[:, None]
        weighed = scores * np.where(scores < 0, 2 - weights, weights)
        return WindowScores(
            video, planned, candidates._replace(scores=weighed), presence, predictor
        )


def _join(parts: Sequence[Candidates]) -> Candidates:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
