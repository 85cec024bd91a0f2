import dataclasses
import json
import subprocess
import sys

import jax
import numpy as np
import pytest

from tests.inference.footage import OTHERS, SENTENCE, footage, overlap
from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated
from tlrr_jax.errors import InputError
from tlrr_jax.inference.answers import is_found
from tlrr_jax.inference.worth_showing import worth_showing
from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    """Trained on 30 s videos of two events each, and not told that the rows have a text side."""
    folder = tmp_path_factory.mktemp("world")
    random, lines = np.random.default_rng(0), ["video,start,end,duration,query,split"]
    for number in range(160):
        rows = footage(30, seed=number)
        for half, sentence in zip((0, 15), random.permutation([SENTENCE, *OTHERS]), strict=False):
            start = half + random.integers(7)
            end = start + random.integers(5, 10)
            rows[start:end] += generated.embed([sentence])
            lines.append(
                f"v{number},{start},{end},30,{sentence},{'test' if number < 3 else 'train'}"
            )
        np.save(folder / f"v{number}.npy", rows)
    (folder / "moments.csv").write_text("\n".join(lines))
    keys = {
        "data.annotations": folder / "moments.csv",
        "data.features": folder,
        "model.sentence_encoder": "generated",
        "train.steps": 150,
        "train.validations": 1,
        "train.refit": False,
    }
    command = [sys.executable, "-m", "tlrr_jax", "train", "--config=custom"]
    command += [f"--config.{key}={value}" for key, value in keys.items()]
    subprocess.run([*command, "--workdir", folder / "run"], check=True)
    return folder / "run"


@pytest.fixture(scope="module")
def trained(run_folder):
    return Localizer.load(run_folder)


@pytest.fixture(scope="module")
def zero_shot():
    return Localizer.zero_shot("generated")


def test_the_package_imports_no_jax():
    script = "import sys, tlrr_jax.cli.locate; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_short_video_gets_the_answers_of_evaluation(trained, run_folder):
    lines = (run_folder / "predictions" / "test.jsonl").read_text().splitlines()
    for row in map(json.loads, lines[:5]):
        video = trained.encode(np.load(run_folder.parent / f"{row['video']}.npy"), 30)
        moments = trained.locate(video, row["query"], top=3)
        found = [(moment.start, moment.end) for moment in moments]
        np.testing.assert_allclose(found, np.array(row["spans"])[:3, :2], atol=1e-3)
        assert moments == trained.locate(video, row["query"], top=3)


def test_an_event_near_the_end_of_twenty_minutes_of_others(trained):
    rows = footage(1200, (1171, 1178))
    for number, start in enumerate(range(0, 1160, 15)):
        rows[start : start + 7] += generated.embed([OTHERS[number % len(OTHERS)]])
    (best,) = trained.locate(trained.encode(rows, 1200), SENTENCE, top=1)
    assert overlap(best, (1171, 1178)) >= 0.5


@pytest.mark.parametrize("start", [0, 586, 592, 599, 1192])
def test_an_event_is_found_wherever_windows_fall(zero_shot, start):
    video = zero_shot.encode(footage(1200, (start, start + 8)), 1200)
    best, *others = zero_shot.locate(video, SENTENCE)
    assert overlap(best, (start, start + 8)) > 0.7
    assert all(overlap(other, (best.start, best.end)) <= 0.5 for other in others)


def test_each_repeat_of_an_event_is_returned(zero_shot):
    events = [(100, 108), (400, 407), (850, 859)]
    moments = zero_shot.locate(zero_shot.encode(footage(900, *events), 900), SENTENCE, top=3)
    moments.sort(key=lambda moment: moment.start)
    assert all(overlap(moment, event) > 0.7 for moment, event in zip(moments, events, strict=True))


@pytest.mark.parametrize(
    ("count", "duration"), [(120, 120), (30, 30), (1, 0.04), (2, 900), (61, 61.0004), (700, 99.9)]
)
def test_moments_lie_inside_any_video(trained, count, duration):
    for rows in footage(count), np.zeros((count, 64)):
        moments = trained.locate(trained.encode(rows, duration), SENTENCE, top=20)
        assert moments and all(0 <= m.start < m.end <= duration for m in moments)
        assert [m.score for m in moments] == sorted((m.score for m in moments), reverse=True)
        assert all(0 <= m.confidence <= 1 for m in moments)


def test_new_lengths_are_not_compiled(trained, caplog):
    for seconds in 30, 300:
        trained.locate(trained.encode(footage(seconds), seconds), SENTENCE)
    with jax.log_compiles():
        for seconds in 7, 45, 77, 1000:
            trained.locate(trained.encode(footage(seconds), seconds), SENTENCE)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


def test_many_videos_and_sentences_at_once(zero_shot):
    shown = {"empty": footage(30), "long": footage(700, seed=1), "it": footage(200, (50, 58))}
    videos = [zero_shot.encode(rows, len(rows), name=name) for name, rows in shown.items()]
    sentences = [f"a person {verb} the jar" for verb in ("lifts", "wipes", "paints")] + [SENTENCE]
    answers = zero_shot.locate_all(iter(videos), sentences, top=4)
    assert answers[-1][0].video == "it"
    for sentence, moments in zip(sentences, answers, strict=True):
        apart = [
            worth_showing(
                [dataclasses.replace(m, found=True) for m in zero_shot.locate(video, sentence, 4)]
            )
            for video in videos
        ]
        distinct = sorted((m.score for of_video in apart for m in of_video), reverse=True)[:4]
        assert [m.score for m in moments[: len(distinct)]] == pytest.approx(distinct, abs=1e-4)
    (each,) = zero_shot.locate_all(videos, [SENTENCE], top=1, per_video=True)
    assert [moment.video for moment in each] == list(shown)


def test_not_found(zero_shot):
    there = zero_shot.encode(footage(30, (5, 12)), 30)
    opposite = zero_shot.encode(footage(30) - generated.embed([SENTENCE]), 30)
    assert is_found(zero_shot.locate(there, SENTENCE, min_confidence=0.3))
    assert not is_found(zero_shot.locate(opposite, SENTENCE))
    assert zero_shot.locate(opposite, SENTENCE, min_confidence=0.3) == []
    assert not zero_shot.calibrated


def test_the_score_map_holds_the_answer(trained):
    video = trained.encode(footage(300, (200, 208)), 300)
    (best,) = trained.locate(video, SENTENCE, top=1)
    candidates = trained.score_map(video, SENTENCE)
    assert candidates.scores.max() == pytest.approx(best.score, abs=1e-3)
    at_peak = candidates.confidence.flat[candidates.scores.argmax()]
    assert at_peak == pytest.approx(best.confidence, abs=1e-3)
    peak = candidates.spans.reshape(-1, 2)[candidates.scores.argmax()]
    np.testing.assert_allclose(peak, [best.start, best.end], atol=1e-3)


def test_added_supports_are_used_elsewhere_and_saved(run_folder, tmp_path):
    localizer = Localizer.load(run_folder)
    novel = "a person varnishes the flask"
    example = localizer.encode(footage(30, seed=1), 30, name="example")
    other = localizer.encode(footage(30, seed=2), 30)

    def supporters(localizer, video):
        return [support.video for support in localizer.locate(video, novel)[0].supports]

    assert "example" not in supporters(localizer, other)
    localizer.add_supports([(example, novel, 3, 9)])
    localizer.save(tmp_path / "new")
    assert "example" not in supporters(localizer, example)
    assert supporters(localizer, other)[0] == "example"
    assert supporters(Localizer.load(tmp_path / "new"), other)[0] == "example"
    with pytest.raises(InputError, match="no span of example"):
        localizer.add_supports([(example, novel, 31, 39)])


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ((np.ones((9, 32)), 9), {}, "width 32.*width 64"),
        ((np.ones((9, 64)), 9), {"space": "minilm"}, "'minilm'.*'none'"),
        (("kitchen.mp4",), {}, "'none'.*'siglip2-base'"),
        ((np.ones((9, 64)),), {}, "duration"),
        ((np.ones((9, 64)), float("nan")), {}, "duration"),
        ((np.full((9, 64), np.nan), 9), {"name": "kitchen"}, "kitchen"),
    ],
)
def test_wrong_videos_are_refused(trained, arguments, keywords, cause):
    with pytest.raises(InputError, match=cause):
        trained.encode(*arguments, **keywords)


def test_the_command_answers_from_a_feature_file(tlrr, trained, run_folder, tmp_path):
    def write(name, space):
        writer = FeatureWriter(tmp_path / name, feature_space=space, encoder_revision="", fps=1)
        writer.add([("007", footage(30, (5, 12)), 30, StoredVideo())])
        return tmp_path / name

    own, shared = write("own.h5", "none"), write("shared.h5", "generated")
    result = tlrr("locate", "007", SENTENCE, "--features", own, "--run", run_folder, "--json")
    (answer,) = json.loads(result.out)
    assert answer["calibrated"] and "never calibrated" not in result.err
    assert len(answer["moments"]) == 5 and answer["moments"][0]["supports"][0]["sentence"]
    (answer,) = json.loads(tlrr("locate", "007", SENTENCE, "--features", shared, "--json").out)
    assert answer["moments"][0]["start"] == pytest.approx(5, abs=1) and not answer["calibrated"]

    other = write("other.h5", "minilm")
    result = tlrr("locate", "007", SENTENCE, "--features", other, "--run", run_folder)
    assert result.code == 2 and "'minilm'" in result.err and "'none'" in result.err

    np.save(tmp_path / "bare.npy", footage(60))
    bare = ["locate", "bare", SENTENCE, "--features", tmp_path, "--json"]
    assert "--encoder" in tlrr(*bare).err
    assert "records no duration" in tlrr(*bare, "--run", run_folder).err
    (answer,) = json.loads(tlrr(*bare, "--run", run_folder, "--duration", 6).out)
    assert max(moment["end"] for moment in answer["moments"]) <= 6


def test_a_training_video_is_told_from_its_namesake_by_its_content(run_folder):
    localizer = Localizer.load(run_folder)
    rows = {name: footage(30, (5, 12), seed=k) for k, name in enumerate(["clip", "day 2/clip"])}
    labelled = [localizer.encode(rows[name], 30, name=name) for name in rows]
    localizer.add_supports((video, "someone grinds coffee", 5, 12) for video in labelled)
    for name in rows:
        video = localizer.encode(rows[name], 30, name="clip")
        (moment,) = localizer.locate(video, "someone grinds coffee", top=1)
        assert {support.video for support in moment.supports} & rows.keys() == rows.keys() - {name}


@pytest.mark.parametrize("per_video", [False, True])
def test_searching_together_gives_what_searching_one_by_one_does(trained, per_video):
    lengths = [30] * 34 + [700, 100, 9]
    videos = [trained.encode(footage(n, (2, 8), seed=k), n) for k, n in enumerate(lengths)]
    sentences = [SENTENCE, *OTHERS]
    together = trained.locate_all(iter(videos), sentences, top=2, per_video=per_video)
    for sentence, found in zip(sentences, together, strict=True):
        apart = [moment for video in videos for moment in trained.locate(video, sentence, top=2)]
        apart = apart if per_video else sorted(apart, key=lambda moment: -moment.score)[:2]
        assert [(m.video, m.start, m.end) for m in found] == [
            (m.video, m.start, m.end) for m in apart
        ]
