"""Tells another backbone's features from those that a run was trained on, by their values.

An encoder leaves its mark on every video: the same dimensions are high. That profile
correlates between any footage from one encoder, and not between encoders.
"""

import dataclasses
import math
from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float

from tlrr_jax import digests
from tlrr_jax.errors import InputError
from tlrr_jax.readers.features import Features
from tlrr_jax.records import FeatureStatistics

_SAMPLED_VIDEOS = 64
# Fewer videos than this say more about their scenes than about their encoder,
_ENOUGH_VIDEOS = 8
# unless the encoder's mark is this share of a row, as CLIP's and SigLIP's is, and rows are many.
_STRONG_SHARE, _ENOUGH_ROWS = 0.5, 60
_WEAK_SHARE = 0.05  # Below this, features are centred, as after PCA, and their mean is noise.
_LEAST_CORRELATION = 0.15
_OTHER_LENGTH = 5.0  # Rows this many times longer or shorter.


def measure(features: Features, videos: Collection[str]) -> FeatureStatistics:
    """Of an even sample of the videos. The result is cached until the files change."""
    sample = sorted(videos)[:: math.ceil(len(videos) / _SAMPLED_VIDEOS)]
    key = ["statistics", features.digest(sample)]
    stored = digests.remembered(key, lambda: dataclasses.asdict(_measure(features, sample)))
    return FeatureStatistics(**stored | {name: tuple(stored[name]) for name in ("mean", "spread")})


def check_file(place: str, video: str, trained: FeatureStatistics | None) -> None:
    """For one video of a feature file. The file's other videos are evidence too."""
    if not trained:
        return
    with Features(place) as features:
        if not features.recorded_space:
            others = features.ids[:: math.ceil(len(features.ids) / (4 * _ENOUGH_VIDEOS))]
            videos = {features.find(name): name for name in (video, *others)}
            check(_measure(features, list(videos.values())), trained, place)


def check(given: FeatureStatistics, trained: FeatureStatistics, place: str) -> None:
    """Stops only where other footage from the same encoder cannot be the reason."""
    if cause := _difference(given, trained):
        raise InputError(
            f"{place} seems to come from another backbone than the run's features: {cause}. Give "
            "features that were made in the same way, or train a run on these."
        )


def _measure(features: Features, videos: Sequence[str]) -> FeatureStatistics:
    """Every video counts the same. Blank rows tell nothing, and nor do faulty videos."""
    width, count = features.rows(videos[0]).shape[1], 0
    means, squares, lengths, negatives = [], [], [], []
    for video in videos:
        try:
            rows = features.rows(video).astype(np.float64)
        except InputError:
            continue
        norms = np.linalg.norm(rows, axis=1)
        if rows.shape[1] == width and norms.any():
            units = rows[norms > 0] / norms[norms > 0, None]
            means.append(units.mean(axis=0))
            squares.append(np.square(units).mean(axis=0))
            lengths.append(np.median(norms[norms > 0]))
            negatives.append(np.mean(units < 0))
            count += len(units)
    if not means:
        return FeatureStatistics(0, 0, 0.0, 0.0, 0.0, (), ())
    mean = np.mean(means, axis=0)
    spread = np.sqrt(np.maximum(np.mean(squares, axis=0) - mean**2, 0))
    return FeatureStatistics(
        videos=len(means),
        rows=count,
        length=float(np.median(lengths)),
        negative_share=float(np.mean(negatives)),
        common_share=_common_share(np.array(means)),
        mean=tuple(mean.round(5).tolist()),
        spread=tuple(spread.round(5).tolist()),
    )


def _common_share(means: Float[np.ndarray, "videos width"]) -> float:
    """The mean product of two different videos' profiles, less what chance could give so few."""
    (count, width), profiles = means.shape, means - means.mean(axis=1, keepdims=True)
    products = (profiles @ profiles.T)[np.triu_indices(count, 1)]
    return max(float(products.mean()) - 4 / (count * math.sqrt(width)), 0.0) if count > 1 else 0.0


def _difference(given: FeatureStatistics, trained: FeatureStatistics) -> str | None:
    if any(each.videos < _ENOUGH_VIDEOS and each.rows < _ENOUGH_ROWS for each in (given, trained)):
        return None
    has_mark = trained.common_share > _WEAK_SHARE
    # Narrow profiles correlate more by chance.
    least = float(np.clip(2.5 / math.sqrt(len(trained.mean)), _LEAST_CORRELATION, 0.5))
    correlation = _correlation(given.mean, trained.mean)
    if has_mark and correlation > least:
        return None  # Also at another scale: some files hold the same rows at unit length.
    shares = sorted((given.negative_share, trained.negative_share))
    if shares[0] < 0.01 and shares[1] > 0.25:
        return (
            f"{given.negative_share:.0%} of its values are negative, and "
            f"{trained.negative_share:.0%} of the run's"
        )
    if not 1 / _OTHER_LENGTH < given.length / trained.length < _OTHER_LENGTH:
        return f"its rows have length {given.length:.3g}, and the run's {trained.length:.3g}"
    # After PCA, a mean only tells the place, but the first dimensions vary most in any footage.
    is_graded = np.std(trained.spread) > 0.5 * np.mean(trained.spread)
    if is_graded and _correlation(given.spread, trained.spread) > 0.5:
        return None
    is_strong = trained.common_share > _STRONG_SHARE and trained.videos >= 2 * _ENOUGH_VIDEOS
    fewest = min(given.videos, trained.videos)
    if not is_strong and fewest <= 2 * _ENOUGH_VIDEOS:
        least *= 2 / 3  # A few videos' scenes can outweigh a weak mark.
    if has_mark and (is_strong or fewest >= _ENOUGH_VIDEOS) and correlation <= least:
        return f"its mean row is unrelated to theirs (correlation {correlation:.2f})"
    return None


def _correlation(first: Sequence[float], second: Sequence[float]) -> float:
    a, b = (np.subtract(values, np.mean(values)) for values in (first, second))
    return float(a @ b / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-12))
