import numpy as np

from tlrr_jax.data_prep import splitting
from tlrr_jax.data_prep.recordings import KnownRecordings, content_digest, identify
from tlrr_jax.records import Query


def queries_of(videos, seconds=9.0):
    return [Query(video, video, "x", ((0, 1),), seconds) for video in videos]


def recordings_of(contents, known=None):
    return [query.recording for query in identify(queries_of(contents), contents, known)]


def test_copies_and_cuts_are_one_recording_and_namesakes_are_not():
    contents = {"b_0.0_9.0": "1", "b_9.0_18.0": "2", "a": "2", "clip": "3", "day2/clip": "4"}
    assert recordings_of(contents) == ["a", "a", "a", "clip", "day2/clip"]


def test_blank_videos_are_not_copies():
    blank = content_digest(np.ones((4, 2)))
    assert recordings_of({"a": blank, "b": blank}) == ["a", "b"]


def test_a_run_knows_a_video_by_its_exact_id_or_its_content():
    known = KnownRecordings(identify(queries_of("xy"), {"x": "1", "y": "2"}))
    assert recordings_of({"a": "1", "y": "3", "day2/x": "4"}, known) == ["x", "y", "day2/x"]


def test_a_run_without_digests_knows_a_namesake_only_if_it_is_as_long():
    known = KnownRecordings([*queries_of(["a"], 5.0), *queries_of(["b"])])
    assert recordings_of({"day2/a": "1", "videos/b": "2"}, known) == ["day2/a", "b"]


def test_validation_holds_out_whole_recordings():
    train = queries_of(f"clip{k % 10}_{k}.0_{k + 1}.0" for k in range(50))
    held_out = splitting.holdout_validation(train, 0.2, seed=3)
    assert len(held_out) == 10 and len({query.recording for query in held_out}) == 2
