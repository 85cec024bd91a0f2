"""Runs a model over a video's windows, and merges their answers into the video's."""

import dataclasses
import math
import weakref
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Float, PyTree

from tlrr_jax import spans
from tlrr_jax.data_prep.names import may_be_same, video_name
from tlrr_jax.evaluation.calibration import Scaling, logit
from tlrr_jax.inference import windows
from tlrr_jax.inference.records import Moment, ScoreMap, Support, Video
from tlrr_jax.models import inputs
from tlrr_jax.models.contract import Candidates, HostArrays
from tlrr_jax.predictor import Answers, Predictor
from tlrr_jax.run import Run

# The only two batch sizes ever compiled, for up to `_FEW` (window, sentence) pairs and for more.
_SMALL_BATCH, _LARGE_BATCH, _FEW = 2, 32, 8
_WINDOWS_PER_MOMENT = 4  # As many as can overlap at one place, and suppress each other's best.
_MOMENTS_PER_WINDOW = 10
_SUPPORTS_SHOWN = 5
_ROUNDING = 0.005  # Of an IoU between spans in whole milliseconds: a window's ties stay ties.
# Most windows do not hold the event. Ranking from even odds would level all the likely ones.
_WINDOW_ODDS = 0.1


@dataclasses.dataclass(frozen=True)
class Scored:
    """One sentence against each window of one video. Scores are comparable across windows."""

    video: Video
    windows: windows.Windows
    found: Candidates
    presence: Float[np.ndarray, " windows"] | None
    predictor: Predictor

    def score_map(self) -> ScoreMap:
        seconds = spans.to_seconds(np.asarray(self.found.spans), self.windows.durations)
        seconds += self.windows.seconds[:, :1, None]
        confidence = None
        if self.found.confidence is not None:
            logits = logit(np.asarray(self.found.confidence))
            confidence = self._confidence(logits, self.presence)
        scores = np.asarray(self.found.scores)
        return ScoreMap(self.windows.seconds, seconds, scores, self.presence, confidence)

    def moments(self, top: int, min_confidence: float) -> list[Moment]:
        """NMS within the windows that can matter, then across them."""
        peaks = np.asarray(self.found.scores).max(axis=1)
        best = np.argsort(-np.nan_to_num(peaks, nan=np.inf), kind="stable")
        best = best if min_confidence else best[: _WINDOWS_PER_MOMENT * top]
        each = max(_MOMENTS_PER_WINDOW, math.ceil(2 * top / len(best)))
        answers = self.predictor.rank(
            jax.tree.map(lambda array: array[best], self.found),
            self.windows.durations[best],
            min(each, max(top, _MOMENTS_PER_WINDOW), self.found.scores.shape[1]),
        )
        seconds = (answers.spans + self.windows.seconds[best, :1, None]).round(3)
        seconds = np.minimum(np.nan_to_num(seconds), self.video.duration)
        scores = np.where(seconds[..., 0] < seconds[..., 1], answers.scores, -np.inf)
        presence = None if self.presence is None else self.presence[best]
        confidence = self._confidence(answers.confidence_logits, presence)
        if confidence is not None:
            scores[~(confidence >= min_confidence)] = -np.inf
        threshold = self.predictor.run.model.settings.nms + _ROUNDING
        keep = min(top, scores.size)
        (kept,) = spans.nms(seconds.reshape(1, -1, 2), scores.reshape(1, -1), threshold, keep)
        return [
            Moment(
                self.video.id,
                start=float(seconds[row, rank, 0]),
                end=float(seconds[row, rank, 1]),
                score=float(scores[row, rank]),
                confidence=None if confidence is None else float(confidence[row, rank]),
                presence=None if presence is None else float(presence[row]),
                supports=self._supports(answers, row),
            )
            for row, rank in zip(*np.unravel_index(kept[kept >= 0], scores.shape), strict=True)
        ]

    def _confidence(self, logits: np.ndarray, presence: np.ndarray | None) -> np.ndarray | None:
        scaling = self.predictor.run.calibration.confidence
        if scaling is None and self.found.confidence is None:
            return None
        chances = (scaling or Scaling())(logits)
        return chances if presence is None else chances * presence[:, None]

    def _supports(self, answers: Answers, row: int) -> tuple[Support, ...]:
        if answers.supports is None or answers.support_weights is None:
            return ()
        bank = self.predictor.run.supports.queries
        used = [bank[index] for index in answers.supports[row, :_SUPPORTS_SHOWN]]
        return tuple(
            Support(query.sentence, query.video, *query.spans[0], query.seconds, weight)
            for query, weight in zip(used, answers.support_weights[row].tolist(), strict=False)
            if weight > 0
        )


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

    def __call__(self, video: Video, text: HostArrays, count: int) -> Iterator[Scored]:
        """Scores `count` prepared sentences."""
        if video not in self._prepared:
            planned = windows.plan(video.rows, video.duration, self.window_seconds)
            self._prepared[video] = _Prepared(planned, {})
        planned = self._prepared[video].windows
        predictor = self._predictor(_SMALL_BATCH if len(planned) * count <= _FEW else _LARGE_BATCH)
        size, name = predictor.batch_size, self._name(video)
        # Sentences share a batch when a video has too few windows to fill it.
        together = max(size // len(planned), 1)
        for first in range(0, count, together):
            sentences = np.arange(first, min(first + together, count))
            parts = []
            for number, encoded in enumerate(self._encoded(video, predictor)):
                durations = planned.durations[number * size :][:size]
                which, rows = np.divmod(np.arange(len(sentences) * len(durations)), len(durations))
                batch = {key: array[sentences[which]] for key, array in text.items()}
                names = [name] * len(rows)
                parts.append(predictor.candidates(encoded, rows, batch, durations[rows], names))
            found = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
            for own in np.arange(len(found.scores)).reshape(len(sentences), -1):
                own_found = jax.tree.map(lambda array, own=own: array[own], found)
                yield self._comparable(video, planned, own_found, predictor)

    def _name(self, video: Video) -> str:
        """The bank's name for it. Of two videos called `clip`, the file's path tells which."""
        path = video_name(str(video.path.absolute())) if video.path else video.id
        known = self.run.supports.name_of(path) if may_be_same(video.id, path) else path
        return video.id if known == path else known

    def _predictor(self, batch_size: int) -> Predictor:
        if batch_size not in self._predictors:
            self._predictors[batch_size] = Predictor(self.run, batch_size)
        return self._predictors[batch_size]

    def _encoded(self, video: Video, predictor: Predictor) -> list[PyTree]:
        prepared, size = self._prepared[video], predictor.batch_size

        def encode(first: int) -> PyTree:
            bounds = prepared.windows.rows[first : first + size].tolist()
            durations = prepared.windows.durations[first : first + size].tolist()
            arrays = [
                inputs.prepare_video(self.run.model, video.rows[start:end], duration)
                for (start, end), duration in zip(bounds, durations, strict=True)
            ]
            return predictor.encode(inputs.stack(arrays))

        if size not in prepared.encoded:
            prepared.encoded[size] = [encode(k) for k in range(0, len(prepared.windows), size)]
        return prepared.encoded[size]

    def _comparable(
        self, video: Video, planned: windows.Windows, found: Candidates, predictor: Predictor
    ) -> Scored:
        """A model ranks spans given that the event is there: weigh them by the chance of that."""
        scores, weights = np.asarray(found.scores), planned.trust(np.asarray(found.spans))
        presence = None
        if found.presence is not None:
            presence = self.run.calibration.presence_of(found.presence, found.presence_ceiling)
            evidence = _WINDOW_ODDS * np.maximum(presence, 1e-12)
            weights *= (evidence / (evidence + 1 - presence))[:, None]
        weighed = scores * np.where(scores < 0, 2 - weights, weights)
        return Scored(video, planned, found._replace(scores=weighed), presence, predictor)
