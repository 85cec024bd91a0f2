"""Turns a model's scores into chances, by Platt scaling on validation answers."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

CONFIDENT_IOU = 0.5
_FEWEST_OF_EACH_OUTCOME = 10
_LOGIT_DEVIATION = 2.4  # One outcome's is 2 or more, and the queries of one video are alike.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """A calibrated logit is `slope * logit + offset`. The default changes nothing."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, logits: Any) -> Any:
        return self.slope * logits + self.offset

    def beyond_chance(self, queries: int) -> "Scaling":
        """For logits that are about right already: drops a change within its standard error.

        A few hundred validation queries may well be 5 points easier or harder than all the others.
        A much larger change stays almost whole (the non-negative garrote; Breiman, 1995).
        """
        change, variance = np.array([self.slope - 1, self.offset]), _LOGIT_DEVIATION**2 / queries
        slope, offset = (change * (1 - variance / np.maximum(change**2, variance))).tolist()
        return Scaling(1 + slope, offset)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """None: never calibrated, for want of validation data or of a signal from the model."""

    confidence: Scaling | None = None  # That an answer reaches IoU 0.5, if the event is there.
    presence: Scaling | None = None  # That the event is there, if half of all asked for are.
    # In that presence, the weight of the logit that the sentence's own match gives.
    text_weight: float | None = None
    least_presence: float | None = None  # The logit that most true events of validation reached.


def logit(chances: Any) -> Any:
    chances = np.clip(np.float64(chances), 1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))


def sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def fit(
    logits: Float[np.ndarray, "answers kinds"], outcomes: Bool[np.ndarray, " answers"]
) -> list[float] | None:
    """Logistic regression: a slope of 0 or more for each kind of logit, then the offset.

    None if either outcome is too rare, or every slope comes out 0.
    """
    import scipy.optimize

    positives, negatives = outcomes.sum(), (~outcomes).sum()
    if min(positives, negatives) < _FEWEST_OF_EACH_OUTCOME:
        return None
    # Platt's softened targets keep the slope finite when the outcomes separate perfectly.
    targets = np.where(outcomes, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    means = logits.mean(axis=0)
    inputs = np.column_stack([logits - means, np.ones(len(logits))])

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = inputs @ weights
        loss = np.mean(np.logaddexp(0, scaled) - targets * scaled)
        return loss, (sigmoid(scaled) - targets) @ inputs / len(inputs)

    bounds = [(0, None)] * logits.shape[1] + [(None, None)]
    start = np.zeros(len(bounds))
    *slopes, offset = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return [*map(float, slopes), float(offset - means @ slopes)] if max(slopes) > 1e-6 else None
