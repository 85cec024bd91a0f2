from tlrr_jax.inference.answers import Moment
from tlrr_jax.inference.worth_showing import closest, worth_showing


def moment(start, end, score, confidence, *, video="a", found=True):
    return Moment(video, start, end, score, confidence=confidence, found=found)


def test_found_moments_best_first_without_poor_repeats():
    best = moment(10, 20, -1, 0.6)
    poor_repeat, rival = moment(17, 26, -2, 0.2), moment(0, 13, -3, 0.5)
    likely_part = moment(15, 20, -2.5, 0.9)
    next_door, other_video = moment(22, 30, -4, 0.2), moment(10, 20, -5, 0.1, video="b")
    long_shot = moment(60, 70, -6, 0.01)
    missed = moment(40, 50, -1.5, 0.1, found=False)
    ranked = [other_video, poor_repeat, likely_part, best, rival, missed, next_door, long_shot]
    assert worth_showing(ranked) == [best, rival, next_door, other_video]


def test_a_model_without_confidence_keeps_its_ranking():
    ranked = [moment(0, 9, 0.9, None), moment(7, 19, 0.1, None)]
    assert worth_showing(ranked) == ranked


def test_closest_is_the_best_of_any_video():
    missed = [moment(0, 1, -3, 0.1, found=False), moment(0, 1, -2, 0.1, video="b", found=False)]
    assert (worth_showing(missed), closest(missed), closest([])) == ([], missed[1], None)
