"""A run that is used again, with other code, data or names, gives no misleading score."""

import json
import shutil
from pathlib import Path
from urllib.parse import quote

import h5py
import numpy as np

import tlrr_jax
from tlrr_jax.data_prep.recordings import content_digest
from tlrr_jax.readers.feature_file import FeatureWriter, StoredVideo
from tlrr_jax.run.trained import Run


def without_split(rows):
    return [{key: value for key, value in row.items() if key != "split"} for row in rows]


def test_an_edited_model_does_not_pass_off_old_weights(tlrr, world, trained, tmp_path, monkeypatch):
    assert "already trained" in tlrr(*world.train(shutil.copytree(trained, tmp_path / "run"))).err
    models = shutil.copytree(Path(__file__).parent / "models", tmp_path / "models")
    (models / "tiny.py").write_text((models / "tiny.py").read_text() + "# Edited.\n")
    monkeypatch.setenv("TLRR_MODELS", str(models))
    result = tlrr(*world.train(tmp_path / "run"))
    assert result.code == 2 and "tiny.py has changed since" in result.err
    assert tlrr("train", "--mode=eval", f"--workdir={tmp_path / 'run'}").code == 0


def test_results_keep_the_versions_that_trained(tlrr, trained, stored, tmp_path, monkeypatch):
    monkeypatch.setattr("tlrr_jax.__version__", "99")
    tlrr("train", "--mode=eval", f"--workdir={trained}", f"--out={tmp_path}")
    results = stored(tmp_path).results
    assert results["versions"]["tlrr-jax"] == "99"
    assert results["trained_with"]["versions"] == stored(trained).results["versions"]


def test_one_known_video_does_not_shrink_a_new_test_set(tlrr, world, trained, stored, tmp_path):
    rows = without_split([world.rows[0], *world.rows[-53:]])
    flag = f"--config.data.annotations={world.write_rows(tmp_path / 'new.jsonl', rows)}"
    result = tlrr("train", "--mode=eval", f"--workdir={trained}", f"--out={tmp_path / 'out'}", flag)
    assert "1 rows are about videos that the run was trained on" in result.err
    assert stored(tmp_path / "out").spans("test") == stored(trained).spans("seen")


def test_a_renamed_copy_of_a_video_is_the_same_recording(tlrr, world, stored, tmp_path):
    rows = world.rows[:30]
    copied = [row | {"video": f"{row['video']} copy", "split": "test"} for row in rows[:6]]
    videos = world.videos | {f"{name} copy": array for name, array in world.videos.items()}
    keys = {
        "data__annotations": world.write_rows(tmp_path / "given.jsonl", rows + copied),
        "data__features": world.write_features(tmp_path / "features.h5", videos),
        "train__steps": 2,
    }
    assert "video000, the same as video000 copy" in tlrr(*world.train(tmp_path / "a", **keys)).err
    assert stored(tmp_path / "a").results["data"]["videos_in_train_and_test"] == 2
    used = {
        support["video"]
        for row in stored(tmp_path / "a").lines("details/test.jsonl")
        for support in row["supports"]
    }
    assert used and not used & {"video000", "video001"}

    both = without_split(rows + [row | {"video": f"{row['video']} copy"} for row in rows])
    keys["data__annotations"] = world.write_rows(tmp_path / "dealt.jsonl", both)
    for fold in (None, 0):
        tlrr(*world.train(tmp_path / str(fold), data__fold=fold, **keys))
        results = stored(tmp_path / str(fold)).results
        assert results["splits"]["test"]["n"] and not results["data"]["videos_in_train_and_test"]
        validated = stored(tmp_path / str(fold)).lines("predictions/val.jsonl")
        names = {row["video"] for row in validated}
        assert names == {name.split()[0] + ending for name in names for ending in ("", " copy")}


def test_a_run_on_fewer_labels_keeps_its_test_set(tlrr, world, stored, tmp_path):
    rows = world.write_rows(tmp_path / "rows.jsonl", without_split(world.rows))
    tlrr(*world.train(tmp_path / "run", data__annotations=rows, data__labels=30, train__steps=2))
    tlrr("train", "--mode=eval", f"--workdir={tmp_path / 'run'}", f"--out={tmp_path / 'out'}")
    assert stored(tmp_path / "out").spans("test") == stored(tmp_path / "run").spans("test")


def test_namesakes_of_a_trained_video_are_other_videos(tlrr, world, trained, stored, tmp_path):
    row, rows = world.rows[0], world.videos["video000"]
    videos = {"mon/video000": -rows, "tue/video000": rows[::-1], "renamed": rows}
    features = world.write_features(
        tmp_path / "f.h5", {quote(k, safe=""): v for k, v in videos.items()}
    )
    with h5py.File(features, "a") as file:
        file.attrs["format_version"] = 1  # In which `%2F` stands for a slash.
    added = world.write_rows(
        tmp_path / "new.jsonl", without_split([row | {"video": name} for name in videos])
    )
    result = tlrr(
        "add-supports", trained, added, "--features", features, "--workdir", tmp_path / "more"
    )
    assert "Added 2 supports" in result.out
    supports = Run.load(tmp_path / "more").supports.queries[-2:]
    assert [(q.video, q.content) for q in supports] == [
        (name, content_digest(videos[name])) for name in list(videos)[:2]
    ]

    keys = {"data.annotations": added, "data.features": features}
    results = tlrr_jax.evaluate(trained, out=tmp_path / "out", overrides=keys)
    scored = [row["video"] for row in stored(tmp_path / "out").lines("predictions/test.jsonl")]
    assert scored == list(videos)[:2] and not results.data.counts["videos_in_train_and_test"]


def test_a_trained_video_does_not_support_itself_under_another_name(world, trained):
    localizer, row = tlrr_jax.Localizer.load(trained), world.rows[0]
    localizer.add_supports(
        [(localizer.encode(world.videos["video001"], 30, name="b"), "unheard of", 1, 2)]
    )
    assert localizer.run.supports.queries[-1].recording == "video001"
    for rows, supports_itself in (
        (world.videos["video001"], False),
        (-world.videos["video001"], True),
    ):
        video = localizer.encode(rows, row["duration"], name="elsewhere/video001")
        supports = localizer.locate(video, "unheard of")[0].supports
        assert [support.video for support in supports] == ["b"] * supports_itself


def test_features_that_cover_part_of_their_video_are_named(tlrr, world, trained, tmp_path):
    def evaluate(name, cut, *more):
        videos = world.videos | {video: world.videos[video][:9] for video in cut}
        flag = f"--config.data.features={world.write_features(tmp_path / f'{name}.h5', videos)}"
        places = f"--workdir={trained}", f"--out={tmp_path}"
        result = tlrr("train", "--mode=eval", *places, flag, *more)
        assert result.code == (0 if more else 2)
        return result.err

    assert "far from the other videos' 1 rows a second (1 such: 'video003')" in evaluate(
        "one", ["video003"]
    )
    assert "0.3 rows a second, and the run's had 1" in evaluate("all", world.videos)
    evaluate("stated", world.videos, "--config.data.rows_per_second=0.3")


def test_another_backbone_of_the_same_width_stops_every_command(tlrr, world, tmp_path):
    def features(name, seed):
        mark = np.random.default_rng(seed).normal(size=world.videos["video000"].shape[1]) / 10
        videos = {video: rows + mark for video, rows in world.videos.items()}
        return world.write_features(tmp_path / f"{name}.h5", videos)

    run, own, other = tmp_path / "run", features("own", 0), features("other", 1)
    keys = {"data__features": own, "data__feature_space": "c3d", "train__steps": 4}
    assert tlrr(*world.train(run, **keys)).code == 0
    for file, code in (other, 2), (own, 0):
        for command in (
            [
                "train",
                "--mode=eval",
                f"--workdir={run}",
                f"--out={tmp_path / 'out'}",
                f"--config.data.features={file}",
            ],
            [
                "add-supports",
                run,
                world.annotations,
                f"--features={file}",
                f"--workdir={tmp_path / 'more'}",
            ],
            ["locate", "video000", "a person opens the door", f"--features={file}", f"--run={run}"],
        ):
            result = tlrr(*command)
            assert (result.code, "another backbone" in result.err) == (code, code == 2), result.err


def test_features_of_another_encoder_revision_are_refused(tlrr, world, tmp_path):
    for revision in ("old", "new"):
        keys = {"feature_space": "generated", "encoder_revision": revision, "fps": 1}
        FeatureWriter(tmp_path / f"{revision}.h5", **keys).add(
            (video, rows, len(rows), StoredVideo()) for video, rows in world.videos.items()
        )
    run, new = tmp_path / "run", tmp_path / "new.h5"
    tlrr(*world.train(run, data__features=tmp_path / "old.h5", train__steps=2))
    for command in (
        [
            "train",
            "--mode=eval",
            "--workdir",
            run,
            "--out",
            tmp_path,
            f"--config.data.features={new}",
        ],
        ["locate", "video000", "a door", "--features", new, "--run", run],
        ["add-supports", run, world.annotations, "--features", new, "--workdir", tmp_path / "more"],
    ):
        assert "encoded by revision new" in tlrr(*command).err


def test_test_rows_alone_say_why_they_have_no_control(tlrr, world, tmp_path):
    keys = {
        "data__annotations": world.write_rows(tmp_path / "test.jsonl", world.rows[-6:]),
        "data__feature_space": "generated",
        "model__name": "zero_shot",
    }
    assert (
        "no prior control without training rows" in tlrr(*world.train(tmp_path / "a", **keys)).out
    )


def test_someone_elses_run_does_not_send_data_to_their_bucket(tlrr, trained, tmp_path, monkeypatch):
    run = shutil.copytree(trained, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["data"]["cache"] = "nowhere://theirs"
    (run / "config.json").write_text(json.dumps(config))
    monkeypatch.delattr("tlrr_jax.data_prep.store._copy")
    assert tlrr("train", "--mode=eval", f"--workdir={run}").code == 0
