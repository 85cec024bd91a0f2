"""Training on a few dozen marks, of which most reject one look-alike of the event."""

import dataclasses
import json

import numpy as np
import pytest

import tlrr_jax
from tests.inference.footage import SENTENCE, footage, overlap
from tlrr_jax import Localizer
from tlrr_jax.data_prep import generated
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.run.rejections import Rejections

EVENT, LOOK_ALIKE = (10, 16), (30, 36)


def rows_of(seed, *, event=None, look_alike=None, seconds=50):
    """The look-alike has all that the event has, matches the sentence better, and shows more."""
    rows, [meaning] = footage(seconds, seed=seed), generated.embed([SENTENCE])
    true_look, false_look = unit_length(np.random.default_rng(0).standard_normal((2, len(meaning))))
    true_look += 0.7 * meaning
    for span, look in (event, true_look), (look_alike, true_look + 0.8 * meaning + false_look):
        if span:
            rows[slice(*span)] += 0.8 * look
    return rows


def mark(video, span, correct, split="train"):
    row = {"video": video, "query": SENTENCE, "start": span[0], "end": span[1], "duration": 50}
    return row | {"correct": correct, "split": split}


RIGHT = [mark(f"true{k}", EVENT, "yes") for k in range(8)]
WRONG = [mark(f"false{k}", LOOK_ALIKE, "no") for k in range(12)]
WRONG += [mark(f"true{k}", LOOK_ALIKE, "no") for k in range(4)]


@pytest.fixture(scope="module")
def train(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    videos = {f"false{k}": rows_of(k, look_alike=LOOK_ALIKE) for k in range(12)}
    for k in range(8):
        videos[f"true{k}"] = rows_of(20 + k, event=EVENT, look_alike=LOOK_ALIKE if k < 4 else None)
    features = world.write_features(folder / "features.h5", videos)

    def run(name, rows, model="tlrr", **keys):
        overrides = {
            "data.annotations": str(world.write_rows(folder / "marks.jsonl", rows)),
            "data.features": str(features),
            "data.feature_space": "generated",
            "model.name": model,
            "model.sentence_encoder": "generated",
            "train.steps": 20,
            "train.validations": 1,
        }
        return tlrr_jax.train("custom", workdir=folder / name, overrides=overrides | keys)

    return run


@pytest.fixture(scope="module")
def runs(train):
    return train("right", RIGHT), train("both", RIGHT + WRONG)


@pytest.fixture(scope="module")
def localizers(runs):
    return [Localizer.load(run) for run in runs]


@pytest.mark.parametrize(
    ("seconds", "event", "look_alike"), [(50, (35, 41), (5, 11)), (1800, (1200, 1206), (400, 406))]
)
def test_a_look_alike_sinks_below_the_event_in_a_new_video(localizers, seconds, event, look_alike):
    rows = rows_of(99, event=event, look_alike=look_alike, seconds=seconds)
    confidences = []
    for localizer, expected in zip(localizers, (look_alike, event), strict=True):
        video = localizer.encode(rows, seconds)
        assert overlap(localizer.locate(video, SENTENCE)[0], expected) > 0.5
        events = localizer.find_all(video, SENTENCE, min_confidence=0)
        confidences.append(sum(m.confidence for m in events if overlap(m, look_alike) > 0.5))
    assert confidences[1] < confidences[0] / 2
    assert overlap(max(events, key=lambda moment: moment.score), event) > 0.5


def test_presence_falls_only_where_the_event_is_missing(localizers):
    def fall(rows):
        before, after = (each.locate(each.encode(rows, 50), SENTENCE)[0] for each in localizers)
        return np.log(
            before.presence / (1 - before.presence) / after.presence * (1 - after.presence)
        )

    assert fall(rows_of(98, look_alike=LOOK_ALIKE)) > 1 > 0.5 > fall(rows_of(98, event=EVENT))


def test_features_without_a_text_side_learn_too(train):
    marked = Localizer.load(train("no text", RIGHT + WRONG, **{"data.feature_space": "none"}))
    unmarked = Localizer(dataclasses.replace(marked.run, rejections=Rejections()))
    false, true = rows_of(95, look_alike=LOOK_ALIKE), rows_of(95, event=EVENT)

    def confidence_ratio(rows):
        after, before = (e.locate(e.encode(rows, 50), SENTENCE)[0] for e in (marked, unmarked))
        return after.confidence / before.confidence

    assert confidence_ratio(false) < 0.3 < 0.8 < confidence_ratio(true)


def test_other_sentences_the_weights_and_the_supports_stay_as_they_were(runs, localizers, stored):
    stored(runs[0]).assert_same_weights(stored(runs[1]))
    assert not (runs[0].folder / "rejections.safetensors").exists()
    rows = rows_of(97, event=EVENT, look_alike=LOOK_ALIKE)
    before, after = (
        each.locate(each.encode(rows, 50), "a person lifts the jar") for each in localizers
    )
    assert before == after
    assert runs[1].results.supports == len(RIGHT)
    counts = runs[1].results.data.counts
    assert counts["rows_marked_wrong"] == counts["wrong_rows_learnt"] == len(WRONG)


def test_a_run_resumes_and_is_copied_with_its_rejections(train, runs, localizers, tmp_path):
    assert train("both", RIGHT + WRONG).results.data == runs[1].results.data
    with pytest.raises(tlrr_jax.InputError, match="other data"):
        train("both", RIGHT + WRONG[1:])
    localizers[1].save(tmp_path / "copy")
    copied, original = (
        each.run.rejections for each in (Localizer.load(tmp_path / "copy"), localizers[1])
    )
    np.testing.assert_array_equal(copied.arrays["detector"], original.arrays["detector"])


def test_mended_ends_unreviewed_rows_and_scored_videos_teach_nothing(train):
    rows = [*RIGHT[:6], *(row | {"split": "test"} for row in RIGHT[6:])]
    rows.append(mark("true0", (12, 30), "no"))
    rows.append(mark("false0", LOOK_ALIKE, None) | {"found": False})
    rows.append(mark("true7", LOOK_ALIKE, "no", split="train"))
    results = train("nothing", rows, "zero_shot").results
    assert results.splits["test"].n == 2
    assert results.data.counts["rows_marked_wrong"] == 2
    assert "wrong_rows_learnt" not in results.data.counts


def test_a_video_with_only_wrong_marks_is_not_scored_later(runs, world, tmp_path):
    rows = [mark(video, EVENT, "yes", None) for video in ("false0", "new")]
    videos = {"false0": rows_of(0, look_alike=LOOK_ALIKE), "new": rows_of(96, event=EVENT)}
    overrides = {
        "data.annotations": str(world.write_rows(tmp_path / "more.jsonl", rows)),
        "data.features": str(world.write_features(tmp_path / "more.h5", videos)),
    }
    tlrr_jax.evaluate(runs[1], out=tmp_path / "out", overrides=overrides)
    lines = (tmp_path / "out/predictions/test.jsonl").read_text().splitlines()
    assert [json.loads(line)["video"] for line in lines] == ["new"]


def test_commands_say_what_they_leave_out(tlrr, runs, world, tmp_path):
    marks = world.write_rows(tmp_path / "marks.jsonl", [*RIGHT, *WRONG[:3]])
    features = runs[0].folder.parent / "features.h5"
    keys = {"data__annotations": marks, "data__features": features, "model__name": "prior"}
    printed = tlrr(*world.train(tmp_path / "prior", **keys))
    assert "cannot learn from the 3 rows" in printed.err and "Rows marked wrong: 3" in printed.out

    printed = tlrr(
        "add-supports", runs[0].folder, marks, "--features", features, "--workdir", tmp_path / "new"
    )
    assert "Added 0 supports" in printed.out and "Left out 3 rows" in printed.out

    tlrr("export", *world.flags(**keys), "--out", tmp_path / "exported")
    assert len((tmp_path / "exported/train.jsonl").read_text().splitlines()) == len(RIGHT)
