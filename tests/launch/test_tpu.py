import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="the hosts run Linux")

TPU = ("pod", "--zone=europe-west4-b", "--type=v5litepod-8")
TRAIN = ("--", "train", "--workdir=gs://bucket/run")


def changes(world):
    verbs = [call["call"].split()[1] for call in world.log("gcloud")]
    return [verb for verb in verbs if verb in ("create", "delete")]


def test_each_step_by_hand(world):
    (world.folder / "my data").mkdir()
    (world.folder / "my data" / "rows.csv").touch()
    world.run("tpu.sh", "create", *TPU, "--spot", "--create=--network=private")
    wanted = {"version": "v2-alpha-tpuv5-lite", "spot": "", "network": "private"}
    assert wanted.items() <= world.log("gcloud")[0]["flags"].items()

    world.run("tpu.sh", "setup", *TPU, "--copy=my data/", "--copy=gs://bucket/a b.h5")
    world.run("tpu.sh", "run", *TPU, *TRAIN, "--wait", *world.awkward)
    for call in world.started(2):
        assert call["words"] == [*TRAIN[1:], "--wait", *world.awkward, "--distributed"]
        assert Path(call["folder"], "my data", "rows.csv").exists()
        assert Path(call["folder"], "a b.h5").exists()
    assert world.run("tpu.sh", "status", *TPU).split() == ["running"] * 2
    assert "A job is running" in world.run("tpu.sh", "run", *TPU, *TRAIN, status=1)

    following = world.start("tpu.sh", "logs", *TPU, "--worker=1")
    world.run("tpu.sh", "stop", *TPU)
    assert "step 1" in world.finish(following, 0)
    assert world.run("tpu.sh", "status", *TPU).split() == ["stopped"] * 2
    world.run("tpu.sh", "delete", *TPU)
    assert not (world.folder / "tpu.json").exists()


@pytest.mark.parametrize("options", [[], ["--queued"]])
def test_a_preempted_tpu_is_made_again_and_deleted_at_the_end(world, options):
    (world.folder / "preemption").touch()
    (world.folder / "outage").touch()
    assert "Outcome: finished" in world.run("tpu.sh", "supervise", *TPU, *options, *TRAIN)
    assert changes(world) == ["create", "delete", "create", "delete"]
    assert len(world.log("tlrr")) == 4


def test_a_failing_command_is_shown_and_not_retried(world):
    printed = world.run("tpu.sh", "supervise", *TPU, *TRAIN, "--fail", status=1)
    assert "step 1" in printed and "Outcome: failed" in printed
    assert changes(world) == ["create", "delete"]


def test_a_sweep_gives_each_host_its_share(world):
    world.run("tpu.sh", "supervise", *TPU, "--keep", "--", "sweep", "--workdir", "gs://b/sweep")
    assert sorted(call["words"][-1] for call in world.log("tlrr")) == ["--share=0/2", "--share=1/2"]
    assert world.log("tlrr")[0]["settings"]["TPU_PROCESS_BOUNDS"] == "1,1,1"
    assert all(call["words"][:2] == ["sweep", "--jobs=auto"] for call in world.log("tlrr"))
    assert changes(world) == ["create"]


@pytest.mark.parametrize("keys", ["SHA256:other", "SHA256:gcloud"])
def test_the_users_agent_is_left_as_it_is_and_none_is_left_behind(world, keys):
    (agent := world.folder / "agent-of-the-user").write_text(keys)
    world.environment["SSH_AUTH_SOCK"] = str(agent)
    assert "Outcome: finished" in world.run("tpu.sh", "supervise", *TPU, *TRAIN)
    assert list(world.folder.glob("agent-*")) == [agent] and agent.read_text() == keys


def test_a_key_that_cannot_be_loaded_stops_it_before_the_queue(world):
    (world.folder / "wrong passphrase").touch()
    assert "ssh-add" in world.run("tpu.sh", "supervise", *TPU, "--queued", *TRAIN, status=2)
    assert not world.log("gcloud") and not list(world.folder.glob("agent-*"))


@pytest.mark.parametrize("labels", [{}, {"tlrr_owner": "a colleague"}])
def test_a_tpu_made_by_others_is_never_deleted(world, labels):
    tpu = {"group": "tpu-vm", "state": "PREEMPTED", "labels": labels}
    (world.folder / "tpu.json").write_text(json.dumps(tpu))
    assert "Nothing was deleted" in world.run("tpu.sh", "delete", *TPU, status=2)
    assert "Nothing was deleted" in world.run("tpu.sh", "supervise", *TPU, *TRAIN, status=2)
    (world.folder / "tpu.json").write_text(json.dumps(tpu | {"state": "READY"}))
    assert "left as it is" in world.run("tpu.sh", "supervise", *TPU, *TRAIN)
    assert not changes(world)


def test_a_dry_run_calls_nothing(world):
    printed = world.run("tpu.sh", "supervise", *TPU, "--queued", "--dry-run", *TRAIN)
    calls = [line.split()[4] for line in printed.splitlines() if line.startswith("gcloud")]
    assert calls == ["create", "scp", "ssh", "ssh", "ssh", "delete"]
    assert not world.log("gcloud") and not (world.folder / "home").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["create", "pod", "--type=v4-8"], "--zone"),
        (["create", "pod", "--zone=z"], "--type"),
        (["create", "pod", "--zone=z", "--type=v9-8"], "--runtime"),
        (["delete", "--zone=z"], "Name the TPU"),
        (["setup", *TPU, "--copy=missing"], "nothing at 'missing'"),
        (["supervise", *TPU, "--", "train", "--workdir=runs/a"], "--workdir=gs://"),
        (["launch", *TPU], "Unknown action"),
    ],
)
def test_bad_options_call_nothing(world, words, message):
    assert message in world.run("tpu.sh", *words, status=2)
    assert not world.log("gcloud")
