"""Merges the answers of a video's windows into the video's."""

import dataclasses
import math

import jax
import numpy as np
from jaxtyping import Float

from tlrr_jax import spans
from tlrr_jax.inference import windows
from tlrr_jax.inference.answers import Moment, ScoreMap, Support, Video
from tlrr_jax.inference.predictor import Predictor, RankedSpans
from tlrr_jax.models.contract import Candidates
from tlrr_jax.run.calibration import Scaling, logit

_WINDOWS_PER_MOMENT = 4  # As many as can overlap at one place, and suppress each other's best.
_MOMENTS_PER_WINDOW = 10
_SUPPORTS_SHOWN = 5
# Rounding spans to milliseconds can lift an IoU this far over the NMS threshold that it equalled.
_ROUNDING = 0.005


@dataclasses.dataclass(frozen=True)
class WindowScores:
    """One sentence against each window of one video. Scores are comparable across windows."""

    video: Video
    windows: windows.Windows
    candidates: Candidates
    presence: Float[np.ndarray, " windows"] | None
    predictor: Predictor

    @property
    def peak(self) -> float:
        """No moment scores higher."""
        return float(np.max(self.candidates.scores))

    def score_map(self) -> ScoreMap:
        seconds = spans.to_seconds(np.asarray(self.candidates.spans), self.windows.durations)
        seconds += self.windows.seconds[:, :1, None]
        confidence = None
        if self.candidates.confidence is not None:
            logits = logit(np.asarray(self.candidates.confidence))
            confidence = self._confidence(logits, self.presence)
        scores = np.asarray(self.candidates.scores)
        return ScoreMap(self.windows.seconds, seconds, scores, self.presence, confidence)

    def moments(self, top: int, min_confidence: float) -> list[Moment]:
        """NMS within the windows that can matter, then across them."""
        peaks = np.asarray(self.candidates.scores).max(axis=1)
        best = np.argsort(-np.nan_to_num(peaks, nan=np.inf), kind="stable")
        best = best if min_confidence else best[: _WINDOWS_PER_MOMENT * top]
        per_window = max(_MOMENTS_PER_WINDOW, math.ceil(2 * top / len(best)))
        answers = self.predictor.rank(
            jax.tree.map(lambda array: array[best], self.candidates),
            self.windows.durations[best],
            min(per_window, max(top, _MOMENTS_PER_WINDOW), self.candidates.scores.shape[1]),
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
        if scaling is None and self.candidates.confidence is None:
            return None
        chances = (scaling or Scaling())(logits)
        return chances if presence is None else chances * presence[:, None]

    def _supports(self, answers: RankedSpans, row: int) -> tuple[Support, ...]:
        if answers.supports is None or answers.support_weights is None:
            return ()
        bank = self.predictor.run.supports.queries
        used = [bank[index] for index in answers.supports[row, :_SUPPORTS_SHOWN]]
        return tuple(
            Support(query.sentence, query.video, *query.spans[0], query.seconds, weight)
            for query, weight in zip(used, answers.support_weights[row].tolist(), strict=False)
            if weight > 0
        )
