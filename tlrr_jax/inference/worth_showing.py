"""Which of a ranking's moments a person should be shown as answers."""

from collections.abc import Sequence

from tlrr_jax.inference.answers import Moment

# A moment that overlaps a better one is shown only with this share of that one's confidence.
_RIVAL_SHARE = 0.75
_SAME_PLACE_SHARE = 0.5
# `found` is judged coarsely, so spans near an event can have it with next to no confidence.
_LONG_SHOT_SHARE = 0.1


def worth_showing(moments: Sequence[Moment]) -> list[Moment]:
    """The confirmed ones, then the best found, without each kind's long shots and repeats."""
    shown: list[Moment] = []
    for moment in sorted(moments, key=lambda moment: -moment.score):
        if moment.confirmed:
            continue
        rivals = [other for other in shown if (other.line is None) == (moment.line is None)]
        if not moment.found or (rivals and _is_less_likely(moment, rivals[0], _LONG_SHOT_SHARE)):
            continue
        if not any(_is_poor_repeat(moment, better) for better in rivals):
            shown.append(moment)
    return [moment for moment in moments if moment.confirmed] + shown


def closest(moments: Sequence[Moment]) -> Moment | None:
    """What to offer where nothing was found."""
    return max(moments, key=lambda moment: moment.score, default=None)


def _is_poor_repeat(moment: Moment, better: Moment) -> bool:
    shared = min(moment.end, better.end) - max(moment.start, better.start)
    if moment.video != better.video or shared <= 0:
        return False
    # However likely it is, a part of the better answer shows nothing new.
    if shared >= _SAME_PLACE_SHARE * (moment.end - moment.start):
        return True
    return _is_less_likely(moment, better, _RIVAL_SHARE)


def _is_less_likely(moment: Moment, better: Moment, share: float) -> bool:
    return (moment.confidence or 0) < share * (better.confidence or 0)
