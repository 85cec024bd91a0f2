"""Turns a model's scores into chances, by Platt scaling on validation answers."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

CONFIDENT_IOU = 0.5
# People mostly ask for what is there, so "not found" needs odds of three to one against.
LEAST_PRESENCE = 0.25
_FEWEST_OF_EACH_OUTCOME = 10


@dataclasses.dataclass(frozen=True)
class Scaling:
    """chance = sigmoid(slope * logit + offset). The default changes nothing."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, logits: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        return 0.5 + 0.5 * np.tanh(0.5 * (self.slope * logits + self.offset))


@dataclasses.dataclass(frozen=True)
class Calibration:
    """None: never calibrated, for want of validation data or of a signal from the model."""

    confidence: Scaling | None = None  # That an answer reaches IoU 0.5, if the event is there.
    presence: Scaling | None = None  # That the event is in the video, if half of all asked for are.

    def presence_of(self, logits: ArrayLike, ceiling: ArrayLike | None) -> Float[np.ndarray, " n"]:
        """The calibrated chance, capped by the ceiling. If uncalibrated, the ceiling alone."""
        own = (self.presence or Scaling())(np.asarray(logits, np.float64))
        if ceiling is None:
            return own
        most = Scaling()(np.asarray(ceiling, np.float64))
        return np.minimum(own, most) if self.presence else most


def logit(chances: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    chances = chances.astype(np.float64).clip(1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))


def fit(logits: Float[np.ndarray, " n"], outcomes: Bool[np.ndarray, " n"]) -> Scaling | None:
    """Logistic regression, or None if the outcomes are too few or do not rise with the logits."""
    import scipy.optimize

    positives, negatives = outcomes.sum(), (~outcomes).sum()
    if min(positives, negatives) < _FEWEST_OF_EACH_OUTCOME or logits.std() < 1e-9:
        return None
    # Platt's softened targets keep the slope finite when the outcomes separate perfectly.
    targets = np.where(outcomes, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.stack([logits, np.ones_like(logits)], axis=1)

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = inputs @ coefficients
        loss = np.mean(np.logaddexp(0, scaled) - targets * scaled)
        return loss, (Scaling()(scaled) - targets) @ inputs / len(inputs)

    fitted = scipy.optimize.minimize(loss_and_gradient, np.zeros(2), jac=True, tol=1e-9).x
    return Scaling(*fitted.tolist()) if fitted[0] > 0 else None
