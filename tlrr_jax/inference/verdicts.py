"""From located spans to `Moment`s: how they rank across videos, and how sure we are of each."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tlrr_jax import spans
from tlrr_jax.inference import presence
from tlrr_jax.inference.answers import Moment, ScoreMap, Support
from tlrr_jax.inference.merging import Located
from tlrr_jax.inference.search import Question, Reading
from tlrr_jax.run.calibration import Scaling, logit, sigmoid
from tlrr_jax.run.trained import Run

# Where no labels have set the bar: people mostly ask for what is there, so "not found" needs odds
# of three to one against.
_LEAST_MODEL_LOGIT = float(logit(0.25))
# A map's own chance of a hit is too high by this factor, on data that it was not fitted to.
_TRUST = 0.86
# Spreads that a span's rank loses for each e-fold less that it is expected to hit.
_GAIN_WEIGHT = 0.15
# Presence is judged for minutes at a time. A span with this share of the confidence of its video's
# best is only near the event.
_LONG_SHOT = 0.02
_CLEAR_HIT_LOGIT = float(logit(0.6))
_LEAST_GAIN = 1e-12
_SUPPORTS_SHOWN = 5
_ALIKE = 0.5  # The cosine from which a support's sentence is worth naming.


class Verdict(NamedTuple):
    """A scored moment, not yet marked as found, with the logits that calibration is fitted to."""

    moment: Moment  # Its `found` and `supports` are not set yet.
    local_logit: float | None  # That the event is at this place.
    hit_logit: float
    text_logit: float | None
    model_logit: float | None
    supports: list[tuple[int, float]]  # Rows of the bank, with their weights.


def presence_weights(run: Run, has_text: bool) -> tuple[float, Scaling]:
    """The weight of the sentence's own evidence, and the scaling of the model's."""
    fitted = run.calibration
    if has_text and fitted.text_weight is None:
        return 1.0, Scaling(0, 0)
    return fitted.text_weight or 0.0, fitted.presence or Scaling()


def best_score(run: Run, question: Question) -> float:
    """No moment of this question scores higher. Infinite if only the model can tell."""
    if question.evidence is None:
        return math.inf
    text_weight, scaling = presence_weights(run, has_text=True)
    return math.inf if scaling.slope else 100 * text_weight * question.evidence.rank


def weigh(
    run: Run, question: Question, reading: Reading | None, located: Sequence[Located]
) -> list[Verdict]:
    """Applies presence and calibration. Without a `reading`, only the text counts."""
    evidence, scans = question.evidence, run.model.scans
    text_weight, scaling = presence_weights(run, has_text=evidence is not None)
    text_logit = None if evidence is None else evidence.logit
    model_logit = reading.model_logit if reading else None
    verdicts = []
    for span in located:
        if reading and not scans and reading.candidates.presence is not None:
            model_logit = float(reading.candidates.presence[span.stretch])
        overall = local = None if model_logit is None else scaling(model_logit)
        score = span.gain
        if scans:
            score = _GAIN_WEIGHT * math.log(max(span.gain, _LEAST_GAIN))
            score += (overall or 0) / presence.SLOPE
        if evidence is not None:
            score = 100 * (text_weight * evidence.rank + evidence.spread * score)
            local = (local or 0) + text_weight * evidence.logit_at(span.start, span.end)
            overall = min((overall or 0) + text_weight * evidence.logit, local)
        chance = None if overall is None else float(sigmoid(overall))
        hit = _hit_chance(run, reading, span.hit_logit)
        confidence = None if hit is None else float(hit) * (1 if chance is None else chance)
        moment = Moment(question.video.id, span.start, span.end, score, confidence, chance)
        supports = _supports(reading, span.stretch)
        verdicts.append(Verdict(moment, local, span.hit_logit, text_logit, model_logit, supports))
    return verdicts


def conclude(
    run: Run,
    sentence: str,
    verdicts: Sequence[Verdict],
    *,
    seconds: float,
    videos: int,
    unusualness: float,
    has_examples: bool = False,
    name_supports: bool = True,
) -> list[Moment]:
    """Says which of a sentence's moments are found, in a search of so many videos and seconds."""
    logits = [verdict.local_logit for verdict in verdicts if verdict.local_logit is not None]
    fitted, least, rivalled, best_video = run.calibration, _LEAST_MODEL_LOGIT, -math.inf, None
    if logits and run.model.scans:
        calibrated = None
        if fitted.least_presence is not None or verdicts[0].text_logit is None:
            bar = _LEAST_MODEL_LOGIT if fitted.least_presence is None else fitted.least_presence
            calibrated = bar, run.data.video_seconds or presence.PART_SECONDS
        unusualness *= min(presence_weights(run, has_text=True)[0], 1)
        least = presence.least_logit(seconds, videos, unusualness, calibrated)
    # An example's own footage matches it far better than any other showing of the event can.
    if logits and run.model.scans and not has_examples:
        best = max(verdicts, key=lambda verdict: verdict.local_logit or 0)
        rivalled, best_video = presence.look_alike_logit(max(logits)), best.moment.video

    def is_there(verdict: Verdict) -> bool:
        # Presence grows with an event's length, so a long one must not hide a clear short one.
        is_clear = verdict.moment.video == best_video and verdict.hit_logit >= _CLEAR_HIT_LOGIT
        bar = least if is_clear else max(least, rivalled)
        return verdict.local_logit is None or bool(verdict.local_logit >= bar)

    rows = {row for verdict in verdicts for row, _ in verdict.supports}
    alike = _alike(run, sentence, rows) if name_supports else set()
    surest = defaultdict[str, float](float)
    for moment in (verdict.moment for verdict in verdicts if is_there(verdict)):
        surest[moment.video] = max(surest[moment.video], moment.confidence or 0)
    return [
        dataclasses.replace(
            verdict.moment,
            found=is_there(verdict)
            and (verdict.moment.confidence or 0) >= _LONG_SHOT * surest[verdict.moment.video],
            supports=tuple(
                _support(run, row, weight) for row, weight in verdict.supports if row in alike
            ),
        )
        for verdict in verdicts
    ]


def score_map(run: Run, question: Question, reading: Reading) -> ScoreMap:
    """Every candidate, weighed as `weigh` would but for the other stretches' votes."""
    footage, candidates = question.video.footage, reading.candidates
    windows = (
        np.array([stretch[:2] for stretch in reading.stretches]) / len(footage) * footage.duration
    )
    seconds = (
        spans.to_seconds(np.asarray(candidates.spans), np.diff(windows)[:, 0])
        + windows[:, :1, None]
    )
    weights = np.array([stretch.weight for stretch in reading.stretches])[:, None]
    # A whole window that is sure to hit shows what presence makes of any span in it.
    wholes = [Located(start, end, 1, 0, k) for k, (start, end) in enumerate(windows)]
    sure = weigh(run, question, reading, wholes)
    scores, chances, confidence = weights * np.asarray(candidates.scores), None, None
    if run.model.scans:
        per_spread = 100 * question.evidence.spread if question.evidence else 1
        scores = per_spread * _GAIN_WEIGHT * np.log(np.maximum(scores, _LEAST_GAIN))
        scores += np.array([verdict.moment.score for verdict in sure])[:, None]
    if sure[0].moment.presence is not None:
        chances = np.array([verdict.moment.presence for verdict in sure])
    if candidates.confidence is not None:
        confidence = _hit_chance(run, reading, logit(weights * np.asarray(candidates.confidence)))
        confidence = confidence * (1 if chances is None else chances[:, None])
    order = np.argsort(windows[:, 0], kind="stable")
    columns = windows, seconds, scores, chances, confidence
    return ScoreMap(*jax.tree.map(lambda column: column[order], columns))


def _hit_chance(run: Run, reading: Reading | None, hit_logit: Any) -> Any:
    if reading and run.calibration.confidence:
        return sigmoid(run.calibration.confidence(hit_logit))
    if reading and reading.candidates.confidence is None:
        return None
    is_from_map = reading and run.model.scans and not reading.plain
    return sigmoid(hit_logit) * (_TRUST if is_from_map else 1)


def _supports(reading: Reading | None, stretch: int) -> list[tuple[int, float]]:
    if (
        reading is None
        or reading.candidates.supports is None
        or reading.candidates.support_weights is None
    ):
        return []
    rows, weights = (
        reading.candidates.supports[stretch],
        reading.candidates.support_weights[stretch],
    )
    pairs = zip(rows.tolist(), weights.tolist(), strict=True)
    return [(row, weight) for row, weight in pairs if weight > 0][:_SUPPORTS_SHOWN]


def _alike(run: Run, sentence: str, rows: set[int]) -> set[int]:
    """The rows of the bank whose sentences mean much the same as this one."""
    if not rows:
        return set()
    sentences = [sentence, *(run.supports.queries[row].sentence for row in rows)]
    asked, *others = run.model.meanings(sentences, run.embed)
    return {row for row, vector in zip(rows, others, strict=True) if asked @ vector >= _ALIKE}


def _support(run: Run, row: int, weight: float) -> Support:
    query = run.supports.queries[row]
    return Support(query.sentence, query.video, *query.spans[0], query.seconds, weight)
