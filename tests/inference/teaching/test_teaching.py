import numpy as np
import pytest

from tests.inference.footage import SENTENCE, footage, overlap
from tlrr_jax import Example, Localizer, Mark
from tlrr_jax.errors import InputError
from tlrr_jax.inference.teaching.marked import Marked

COCO, TOY = np.random.default_rng(1).standard_normal((2, 64)) / 8
PETS = {"v0": (10, 18), "v1": (50, 58), "v2": (70, 78)}


@pytest.fixture(scope="module")
def localizer():
    return Localizer.zero_shot("generated")


@pytest.fixture(scope="module")
def videos(localizer):
    """Three show a pet. Three show the sentence, and three more show it with a toy."""
    videos = {}
    for k in range(20):
        rows = footage(100, *[(30, 40)] * (3 <= k < 9), seed=k + 10)
        rows[slice(*PETS.get(f"v{k}", (0, 0)))] += 1.5 * COCO
        if 6 <= k < 9:
            rows[30:40] += TOY + footage(1, (0, 1))[0] - footage(1)[0]
        videos[f"v{k}"] = localizer.encode(rows, 100, name=f"v{k}")
    return videos


def pets_in(moments):
    return {m.video for m in moments if m.found and overlap(m, PETS.get(m.video, (0, 0))) > 0.6}


@pytest.mark.parametrize("sentence", ["", "Coco"])
def test_an_example_finds_its_like_with_or_without_a_name(localizer, videos, sentence):
    assert not pets_in(localizer.find_all(videos.values(), "Coco"))
    still = Example(localizer.encode(COCO[None], 1), 0, 1)
    for example in still, Example(videos["v0"], *PETS["v0"]):
        events = localizer.find_all(videos.values(), sentence, like=[example])
        assert pets_in(events) == set(PETS) == {event.video for event in events}
        [moments] = localizer.locate_all(videos.values(), [sentence], like=[example])
        assert pets_in(moments[:1])


def test_supports_need_no_run_and_are_saved(videos, tmp_path):
    localizer = Localizer.zero_shot("generated")
    before = localizer.locate_all(videos.values(), [SENTENCE])
    localizer.add_supports([(videos["v0"], "Coco", *PETS["v0"])])
    events = localizer.find_all(videos.values(), "coco.")
    assert pets_in(events) == {"v1", "v2"}  # Never in the support's own video.
    assert localizer.locate_all(videos.values(), [SENTENCE]) == before
    localizer.save(tmp_path / "run")
    assert Localizer.load(tmp_path / "run").find_all(videos.values(), "coco.") == events


def test_a_confirmed_moment_comes_back_as_given_and_leaves_room(localizer, videos):
    marks = [Mark(videos["v0"], "Coco", 10.25, 17.5), Mark(videos["v15"], "a cat", 1, 2)]
    [moments] = localizer.locate_all(videos.values(), ["Coco"], 2, marks=marks)
    assert (moments[0].video, moments[0].start, moments[0].end) == ("v0", 10.25, 17.5)
    assert [m.confirmed for m in moments] == [True, False, False]
    assert moments[0].score > moments[1].score and pets_in(moments[1:2]) in ({"v1"}, {"v2"})
    events = localizer.find_all(videos.values(), "Coco", marks=marks, join=100)
    assert [event.video for event in events] == list(PETS)
    assert (events[0].start, events[0].end) == (10.25, 17.5)


def test_a_rejected_moment_never_comes_back_and_its_like_sink(localizer, videos):
    def ranked(marks):
        events = localizer.find_all(videos.values(), SENTENCE, marks=marks, min_confidence=0)
        return sorted(events, key=lambda event: -event.score)

    assert {event.video for event in ranked([])[:3]} == {"v6", "v7", "v8"}
    marks = [Mark(videos["v6"], SENTENCE, 30, 40, False), Mark(videos["v3"], SENTENCE, 30, 40)]
    after = ranked(marks)
    assert {event.video for event in after[:3]} == {"v3", "v4", "v5"}
    after += localizer.locate(videos["v6"], SENTENCE, 50, marks=marks)
    assert not any(m.video == "v6" and overlap(m, (30, 40)) > 0 for m in after)


def test_the_last_mark_of_a_moment_counts(localizer, videos):
    right, wrong = (Mark(videos["v3"], SENTENCE, 30, 40, correct) for correct in (True, False))
    assert localizer.locate(videos["v3"], SENTENCE, marks=[wrong, right])[0].confirmed
    assert not localizer.locate(videos["v3"], SENTENCE, marks=[right, wrong])[0].confirmed
    assert localizer.locate(videos["v3"], SENTENCE, marks=[wrong._replace(start=0, end=100)]) == []


def test_faulty_examples_are_refused(localizer, videos):
    with pytest.raises(InputError, match="200 to 210 is no span of v0"):
        localizer.locate(videos["v1"], "", like=[Example(videos["v0"], 200, 210)])
    with pytest.raises(InputError, match="empty"):
        localizer.locate(videos["v1"], "")


def test_no_videos_give_no_moments(localizer, videos):
    like, marks = [Example(videos["v0"], 10, 18)], [Mark(videos["v3"], SENTENCE, 30, 40, False)]
    assert localizer.locate_all([], [SENTENCE], like=like, marks=marks) == [[]]
    assert localizer.find_all([], "", like=like) == []


def test_a_mark_is_not_taken_for_one_of_a_namesake(localizer, videos):
    namesake = localizer.encode(videos["v4"].rows, 100, name="v3")
    with pytest.raises(InputError, match="Two videos are named 'v3'"):
        localizer.locate(namesake, SENTENCE, marks=[Mark(videos["v3"], SENTENCE, 30, 40)])


def test_a_mark_holds_whatever_the_case_articles_or_tense(videos):
    def holds(sentence):
        return bool(Marked(sentence, [Mark(videos["v0"], "a dog jumps", 1, 2)], videos).videos)

    assert all(map(holds, ["The dog jumps.", "dog jumps", "a dog jumped", "the dog is jumping"]))
    assert not any(map(holds, ["a dog sits", "a cat jumps", "dogs jump"]))
