import json
import shutil

import filelock
import numpy as np
import pytest

from tlrr_jax import config
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.run.trained import Run
from tlrr_jax.training.batches import indices_at
from tlrr_jax.training.plan import make_plan


def test_quickstart_beats_its_prior_and_says_that_it_is_generated(tlrr, stored, tmp_path):
    result = tlrr("train", "--config=quickstart", f"--workdir={tmp_path}")
    assert "Generated data" in result.out
    run = stored(tmp_path)
    assert run.results["data"]["generated"]
    for record in run.results["splits"].values():
        assert record["intervals"]["R1@0.5"][0] > record["controls"]["prior"]["R1@0.5"] + 10

    bank = {query.id for query in Run.load(tmp_path).supports.queries}
    for split in ("seen", "unseen", "val"):
        answers, details = (
            run.lines(f"predictions/{split}.jsonl"),
            run.lines(f"details/{split}.jsonl"),
        )
        scored = {row["id"] for row in answers}
        assert any(row["supports"] for row in details)  # A query with a new verb names none.
        for answer, row in zip(answers, details, strict=True):
            for support in row["supports"]:
                assert support["id"] in bank - scored
                assert support["video"] != answer["video"]


def test_predictions_follow_the_annotations_and_rescore_to_the_results(
    tlrr, world, trained, stored
):
    rows = [row for row in world.rows if row["split"] == "seen"]
    answers = stored(trained).lines("predictions/seen.jsonl")
    assert [(a["video"], a["query"]) for a in answers] == [(r["video"], r["query"]) for r in rows]
    for answer, row in zip(answers, rows, strict=True):
        assert all(0 <= start < end <= row["duration"] for start, end, _ in answer["spans"])
        scores = [score for *_, score in answer["spans"]]
        assert scores == sorted(scores, reverse=True)

    rescored = json.loads(
        tlrr("score", world.annotations, trained / "predictions/seen.jsonl", "--json").out
    )
    record = stored(trained).results["splits"]["seen"]
    for name in ("n", "R1@0.5", "R5@0.7", "mIoU", "mAP", "intervals"):
        assert rescored[name] == record[name]


def test_the_checkpoint_is_the_best_on_validation_and_the_refit_is_that_long(trained, stored):
    history = json.loads((trained / "curves/train/history.json").read_text())
    best = max((point for point in history if "val/score" in point), key=lambda p: p["val/score"])
    run = stored(trained)
    assert run.results["chosen_step"] == best["step"] == run.weights["batches_seen"]
    assert run.results["validation"]["mIoU"] == best["val/mIoU"]
    assert list((trained / "curves/train").glob("events.out.tfevents.*"))


def test_a_seed_decides_the_weights(tlrr, world, trained, stored, tmp_path):
    tlrr(*world.train(tmp_path / "again"))
    stored(tmp_path / "again").assert_same_weights(stored(trained))
    tlrr(*world.train(tmp_path / "other", seed=1))
    assert not np.array_equal(
        stored(tmp_path / "other").weights["match"], stored(trained).weights["match"]
    )


# `tlrr` fits statistics on the host, and `ctrl` fits settings: a leak could enter at either.
LEAK_MODELS = {
    "tlrr": {"model__name": "tlrr", "data__feature_space": "generated"},
    "ctrl": {"model__name": "ctrl", "model__width": 4, "model__hidden": 4},
}


@pytest.mark.parametrize("model", LEAK_MODELS)
def test_validation_and_test_rows_do_not_reach_the_model(tlrr, world, stored, tmp_path, model):
    keys = {"train__refit": False, "train__validations": 1, "train__steps": 4, **LEAK_MODELS[model]}
    tlrr(*world.train(tmp_path / "first", **keys))
    first = stored(tmp_path / "first")
    unfitted = {
        row["video"] for name in ("val", "seen") for row in first.lines(f"predictions/{name}.jsonl")
    }
    other = {"start": 0, "end": 0.5, "duration": 35, "query": "a zebra yawns"}
    rows = [row | other if row["video"] in unfitted else row for row in world.rows]
    videos = {name: -array if name in unfitted else array for name, array in world.videos.items()}
    keys["data__annotations"] = world.write_rows(tmp_path / "moments.jsonl", rows)
    keys["data__features"] = world.write_features(tmp_path / "features.h5", videos)
    tlrr(*world.train(tmp_path / "second", **keys))
    stored(tmp_path / "second").assert_same_weights(first)
    assert stored(tmp_path / "second").results["model"] == first.results["model"]


def test_words_that_only_validation_has_are_not_in_the_vocabulary(world, tmp_path):
    rows = [row | {"query": row["video"]} for row in world.rows]
    keys = {
        "data.annotations": world.write_rows(tmp_path / "rows.jsonl", rows),
        "data.features": world.features,
    }
    chosen = config.load("custom", keys | {"model.name": "lgi"})
    plan = make_plan(chosen, load_corpus(chosen.data, chosen.seed))
    assert plan.validation and set(plan.shapes.vocabulary) == {query.video for query in plan.fit}


def test_streaming_trains_as_a_resident_set_does(tlrr, world, trained, stored, tmp_path):
    tlrr(*world.train(tmp_path, train__resident_gib=0))
    stored(tmp_path).assert_same_weights(stored(trained), tolerance=1e-5)


def test_accumulation_keeps_the_loss_curve(tlrr, world, stored, tmp_path):
    for parts in (1, 3):
        keys = {"train__accumulate": parts, "model__dropout": 0, "train__refit": False}
        tlrr(*world.train(tmp_path / str(parts), **keys))
    np.testing.assert_allclose(
        stored(tmp_path / "1").losses(), stored(tmp_path / "3").losses(), 1e-4
    )
    assert "does not divide" in tlrr(*world.train(tmp_path / "bad", train__accumulate=4)).err


@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_answers_do_not_depend_on_the_batch(tlrr, trained, stored, tmp_path, batch_size):
    flag = f"--config.eval.batch_size={batch_size}"
    assert tlrr("train", "--mode=eval", f"--workdir={trained}", f"--out={tmp_path}", flag).code == 0
    assert stored(tmp_path).spans() == stored(trained).spans()


def test_a_copied_run_predicts_without_its_checkpoints(tlrr, trained, stored, tmp_path):
    ignored = shutil.ignore_patterns("checkpoints", "predictions", "results.json")
    copy = shutil.copytree(trained, tmp_path / "copy", ignore=ignored)
    assert tlrr("train", "--config=custom", "--mode=eval", f"--workdir={copy}").code == 0
    assert stored(copy).spans() == stored(trained).spans()


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_another_model_or_data_leaves_a_run_untouched(tlrr, world, trained, stored, tmp_path, mode):
    before = stored(trained).contents()
    edited = world.write_rows(tmp_path / "moments.jsonl", world.rows[1:])
    narrow = {name: rows[:, :8] for name, rows in world.videos.items()}
    narrow = world.write_features(tmp_path / "narrow.h5", narrow)
    for keys, cause in [
        ({"model__name": "prior"}, "model.name is 'tiny' there and 'prior' here"),
        ({"model__dropout": 0.5}, "model.dropout"),
        ({"data__annotations": edited}, "data.annotations"),
        ({"data__features": narrow}, "width 8" if mode == "eval" else "data.features"),
    ]:
        result = tlrr(*world.train(trained, **keys), f"--mode={mode}")
        assert result.code == 2 and cause in result.err
    assert stored(trained).contents() == before


def test_a_folder_of_other_files_is_not_overwritten(tlrr, world, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert "not a run" in tlrr(*world.train(tmp_path)).err
    assert (tmp_path / "config.json").read_text() == "{}"


def test_a_second_trainer_is_refused(tlrr, world, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        assert "Another process is training" in tlrr(*world.train(tmp_path)).err


def test_a_newer_or_damaged_run_is_named(tlrr, trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes((copy / "weights.safetensors").read_bytes()[:-9])
    assert (
        "weights.safetensors is missing or damaged"
        in tlrr("train", "--mode=eval", "--workdir", copy).err
    )
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    assert "run format 99" in tlrr("train", "--mode=eval", "--workdir", copy).err


def test_with_only_training_rows_all_are_used_and_validation_is_reported(
    tlrr, world, stored, tmp_path
):
    rows = [row for row in world.rows if row["split"] == "train"]
    annotations = world.write_rows(tmp_path / "moments.jsonl", rows)
    tlrr(*world.train(tmp_path / "run", data__annotations=annotations))
    results = stored(tmp_path / "run").results
    assert list(results["splits"]) == ["val"] and results["supports"] == len(rows)


def test_the_prior_model_is_the_control(tlrr, world, stored, tmp_path):
    tlrr(*world.train(tmp_path, model__name="prior"))
    record = stored(tmp_path).results["splits"]["seen"]
    assert record["controls"]["prior"] == {
        name: record[name] for name in record["controls"]["prior"]
    }


@pytest.mark.parametrize("hidden", ["text", "video"])
def test_a_blind_model_ignores_what_is_hidden(tlrr, world, stored, tmp_path, hidden):
    rows, videos = world.rows, world.videos
    if hidden == "text":
        rows = [row | {"query": f"{row['query']} {index}"} for index, row in enumerate(rows)]
    else:
        videos = {name: -array for name, array in videos.items()}
    blind = {f"model__use_{hidden}": False}
    changed = {
        "data__annotations": world.write_rows(tmp_path / "moments.jsonl", rows),
        "data__features": world.write_features(tmp_path / "features.h5", videos),
    }
    tlrr(*world.train(tmp_path / "first", **blind))
    tlrr(*world.train(tmp_path / "second", **blind, **changed))
    stored(tmp_path / "first").assert_same_weights(stored(tmp_path / "second"))


def test_a_grid_that_cannot_reach_the_moments_is_announced(tlrr, world, tmp_path):
    brief = [row | {"end": row["start"] + 0.3} for row in world.rows]
    annotations = world.write_rows(tmp_path / "moments.jsonl", brief)
    assert "too coarse" in tlrr(*world.train(tmp_path / "run", data__annotations=annotations)).err


def test_added_supports_are_used_but_never_for_their_own_set(
    tlrr, world, trained, stored, tmp_path
):
    tests = [row for row in world.rows if row["split"] == "seen"]
    helpful = tests[0] | {"video": "new"}
    features = world.write_features(
        tmp_path / "f.h5", world.videos | {"new": world.videos[tests[0]["video"]]}
    )
    added = world.write_rows(tmp_path / "added.jsonl", [helpful, *tests[1:], world.rows[0]])
    result = tlrr(
        "add-supports", trained, added, "--features", features, "--workdir", tmp_path / "new"
    )
    assert f"Added {len(tests)} supports" in result.out
    stored(tmp_path / "new").assert_same_weights(stored(trained))

    tlrr("train", "--mode=eval", "--workdir", tmp_path / "new")
    used = {
        row["supports"][0]["video"] for row in stored(tmp_path / "new").lines("details/seen.jsonl")
    }
    assert not used & {row["video"] for row in tests}
    assert "new" in {query.video for query in Run.load(tmp_path / "new").supports.queries}
    again = tlrr(
        "add-supports", trained, added, "--features", features, "--workdir", tmp_path / "new"
    )
    assert "not empty" in again.err


def test_a_sweep_averages_seeds_and_pairs_settings(tlrr, world, stored, tmp_path):
    flags = ["--seeds", "0,1", "--vary", "model.name=tiny,prior", "--workdir", tmp_path, "--json"]
    rows = json.loads(tlrr("sweep", *world.flags(), *flags).out)["splits"]["seen"]
    tiny, prior = rows["model.name=tiny"], rows["model.name=prior"]
    each = [stored(folder).results["splits"]["seen"]["R1@0.5"] for folder in tiny["runs"]]
    assert len(each) == 2 and tiny["R1@0.5"] == pytest.approx(np.mean(each), abs=1e-3)
    change = prior["difference"]
    assert change["R1@0.5"] == pytest.approx(prior["R1@0.5"] - tiny["R1@0.5"], abs=1e-3)
    assert change["intervals"]["R1@0.5"][0] < change["R1@0.5"] < change["intervals"]["R1@0.5"][1]


def test_every_epoch_holds_every_example_once():
    stream = np.concatenate([indices_at(0, step, 7, 5) for step in range(5)]).reshape(7, 5)
    assert (np.sort(stream, axis=1) == np.arange(5)).all()
    assert len({tuple(epoch) for epoch in stream}) > 1


def test_new_rows_are_all_scored_and_known_videos_are_counted(
    tlrr, world, trained, stored, tmp_path
):
    def evaluate(name, rows):
        annotations = world.write_rows(tmp_path / f"{name}.jsonl", rows)
        flags = [f"--out={tmp_path / name}", f"--config.data.annotations={annotations}"]
        assert tlrr("train", "--mode=eval", f"--workdir={trained}", *flags).code == 0
        return stored(tmp_path / name).results

    new = [{k: v for k, v in row.items() if k != "split"} for row in world.rows[-6:]]
    record = evaluate("new", new)["splits"]["test"]
    assert record["n"] == 6 and record["intervals"]["R1@0.5"] == [0, 100]  # Under five videos.
    known = [row | {"split": "test"} for row in world.rows[:9]]
    count = evaluate("known", known)["data"]["videos_in_train_and_test"]
    assert count == len({row["video"] for row in known})


def test_other_settings_or_runs_do_not_replace_results(tlrr, trained, tmp_path):
    evaluate = ["train", "--mode=eval", f"--workdir={trained}"]
    assert "add --out" in tlrr(*evaluate, "--config.model.nms=0.1").err
    (tmp_path / "results.json").write_text('{"run": "another"}')
    assert "other results" in tlrr(*evaluate, f"--out={tmp_path}").err


def test_rescoring_clips_to_the_durations_that_the_run_used(tlrr, world, stored, tmp_path):
    rows = [
        {k: v for k, v in row.items() if k != "duration"} | {"end": 1.2 * row["duration"]}
        for row in world.rows
    ]
    annotations = world.write_rows(tmp_path / "moments.jsonl", rows)
    keys = {"data__annotations": annotations, "data__rows_per_second": 1, "model__name": "prior"}
    assert tlrr(*world.train(tmp_path / "run", **keys)).code == 0
    rescored = tlrr("score", annotations, tmp_path / "run/predictions/seen.jsonl", "--json")
    expected = stored(tmp_path / "run").results["splits"]["seen"]["mIoU"]
    assert json.loads(rescored.out)["mIoU"] == expected
