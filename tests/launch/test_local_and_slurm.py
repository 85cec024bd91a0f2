import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_scripts_pass_shellcheck():
    subprocess.run(["shellcheck", "--external-sources", *LAUNCH.glob("*.sh")], check=True)


@pytest.mark.parametrize("script", ["local.sh", "slurm.sh", "tpu.sh"])
def test_help_shows_the_options_and_no_code(world, script):
    text = world.run(script, "--help")
    assert "--dry-run" in text and "set -e" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["local.sh", "--processes=0", "--", "train"], "whole number from 1"),
        (["local.sh", "--processes=a[$(touch ran)]", "--", "train"], "whole number"),
        (["local.sh", "--config=quickstart"], "tlrr's follow --"),
        (["local.sh", "--", "sweep"], "--jobs"),
        (["slurm.sh", "--gpus-per-task=1", "--", "train"], "hides GPUs"),
        (["slurm.sh", "--nodes", "2", "--", "train"], "--name=value"),
        (["slurm.sh", "--gpus=2", "--gres=gpu:h100:4", "--", "train"], "both 2 and 4 GPUs"),
        (["slurm.sh", "-N2", "--", "train"], "leave out -N2"),
        (["slurm.sh"], "'train' or 'sweep'"),
    ],
)
def test_bad_options_start_nothing(world, words, message):
    assert message in world.run(*words, status=2)
    assert not world.log("tlrr") + world.log("slurm")


def test_local_processes_get_the_same_words_and_their_own_number(world):
    world.run("local.sh", "--processes=3", "--devices=2", "--", "train", *world.awkward)
    joining = ["--coordinator=127.0.0.1:12345", "--processes=3"]
    assert sorted(call["words"] for call in world.log("tlrr")) == [
        ["train", *world.awkward, *joining, f"--process={number}"] for number in range(3)
    ]
    assert {call["settings"]["JAX_NUM_CPU_DEVICES"] for call in world.log("tlrr")} == {"2"}


def test_local_processes_take_a_gpu_each(world):
    world.run("local.sh", "--gpus", "--", "train")
    assert {call["settings"]["JAX_LOCAL_DEVICE_IDS"] for call in world.log("tlrr")} == {"0", "1"}


@pytest.mark.parametrize("script", ["local.sh", "slurm.sh"])
def test_a_dry_run_starts_nothing_and_prints_commands_that_work(world, script):
    printed = world.run(script, "--dry-run", "--", "train", *world.awkward)
    assert not world.log("tlrr") + world.log("slurm")
    subprocess.run(["sh", "-c", printed], env=world.environment, cwd=world.folder, check=True)
    assert world.log("tlrr")[0]["words"][1:7] == list(world.awkward)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_every_local_process(world, sent):
    launcher = world.start("local.sh", "--", "train", "--wait")
    world.started(2)
    launcher.send_signal(sent)
    world.finish(launcher, 143)


def test_one_failure_ends_even_a_process_that_ignores_sigterm(world):
    words = ["train", "--wait", "--deaf", "--fail=--process=1"]
    assert "Process 1 ended with status 3" in world.run("local.sh", "--", *words, status=3)
    for call in world.log("tlrr"):
        with pytest.raises(ProcessLookupError):
            os.kill(call["pid"], 0)


def test_slurm_trains_with_a_task_for_each_gpu(world):
    world.run("slurm.sh", "--nodes=2", "--gpus=2", "--time=60", "--", "train", *world.awkward)
    (submitted,) = world.log("slurm")
    wanted = {"nodes": "2", "ntasks-per-node": "2", "gres": "gpu:2", "time": "60", "requeue": ""}
    assert wanted.items() <= submitted["flags"].items()
    words = ["train", *world.awkward, "--distributed"]
    assert [call["words"] for call in world.log("tlrr")] == [words] * 4


@pytest.mark.parametrize(
    ("options", "command", "gres", "tasks", "cores"),
    [
        ("--gres=gpu:h100:4", "train", "gpu:h100:4", 8, 4),
        ("--gres=gpu:h100:4", "sweep", "gpu:h100:4", 2, 16),
        ("--gpus-per-node=a100:2 --cpus-per-task=6", "train", "gpu:a100:2", 4, 6),
        ("--gres=tmp:9G --gpus=2 --cpus-per-gpu=3", "sweep", "gpu:2,tmp:9G", 2, 6),
        ("--gres=gpu:v100", "train", "gpu:v100:1", 2, 4),
    ],
)
def test_slurm_uses_every_gpu_and_gives_each_its_cores(world, options, command, gres, tasks, cores):
    world.run("slurm.sh", "--nodes=2", *options.split(), "--", command)
    assert world.log("slurm")[0]["flags"]["gres"] == gres
    assert world.log("srun")[0] == {"tasks": tasks, "cores": cores}


def test_slurm_shares_a_sweep_between_nodes_then_summarises(world):
    world.run("slurm.sh", "--nodes=2", "--gpus=4", "--", "sweep", *world.awkward)
    *shares, summary = [call["words"] for call in world.log("tlrr")]
    assert summary == ["sweep", "--jobs=4", *world.awkward]
    assert sorted(shares) == [[*summary, "--share=0/2"], [*summary, "--share=1/2"]]


@pytest.mark.parametrize(("restarts", "requeued"), [(0, True), (50, False)])
def test_before_the_time_limit_tasks_save_and_the_job_is_queued_again(world, restarts, requeued):
    world.environment["SLURM_RESTART_COUNT"] = str(restarts)
    job = world.start("slurm.sh", "--gpus=2", "--", "train", "--wait")
    world.started(2)
    os.kill(int((world.folder / "batch.pid").read_text()), signal.SIGUSR1)
    world.finish(job, 143)
    assert (world.log("slurm")[-1]["call"] == "requeue") == requeued


def test_a_failed_job_is_not_queued_again(world):
    world.run("slurm.sh", "--gpus=0", "--", "train", "--fail", status=3)
    (submitted,) = world.log("slurm")
    assert "gres" not in submitted["flags"]
    assert world.log("tlrr")[0]["words"] == ["train", "--fail"]
