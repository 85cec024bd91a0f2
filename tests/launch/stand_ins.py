"""Stand-ins for gcloud, OpenSSH, Slurm, uv and tlrr, chosen by the name they are called by.

They accept only flags from those programs' reference pages, and keep their state in $WORLD.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

WORLD = Path(os.environ["WORLD"])
HOSTS = 2
FINGERPRINT = "SHA256:gcloud"
CREATE = "accelerator-type= labels= spot reserved service-account= network= async"
GCLOUD = {
    "tpu-vm create": f"{CREATE} version= preemptible",
    "tpu-vm describe": "",
    "tpu-vm delete": "async",
    "tpu-vm ssh": "worker= command= internal-ip",
    "tpu-vm scp": "worker= recurse internal-ip",
    "queued-resources create": f"{CREATE} runtime-version= node-id= guaranteed",
    "queued-resources describe": "",
    "queued-resources delete": "async force",
}
SBATCH = (
    "nodes= ntasks= ntasks-per-node= cpus-per-task= gres= job-name= output= open-mode= requeue "
    "signal= time= partition="
)


def parse(words, allowed, *, until_command=False):
    flags, rest = {}, []
    for word in words:
        if not word.startswith("-") or (until_command and rest):
            rest.append(word)
            continue
        name, equals, value = word.removeprefix("--").partition("=")
        if name + equals not in allowed.split():
            sys.exit(f"unrecognized arguments: {word}")
        flags[name] = value
    return flags, rest


def record(log, **entry):
    with (WORLD / f"{log}.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")


def take(name):
    """Whether the test has asked for this event, which happens once."""
    try:
        (WORLD / name).unlink()
    except FileNotFoundError:
        return False
    return True


def gcloud(words):
    if words[:2] == ["storage", "cp"]:
        _, (source, target) = parse(words[2:], "recursive")
        Path(target, source.rpartition("/")[2]).write_text(source)
        return 0
    assert words[:2] == ["compute", "tpus"]
    group, verb = words[2:4]
    flags, rest = parse(words[4:], GCLOUD[f"{group} {verb}"] + " zone= project= format= quiet")
    assert flags["zone"]
    record("gcloud", call=f"{group} {verb}", flags=flags)
    file = WORLD / "tpu.json"
    if verb == "create":
        if file.exists():
            sys.exit("ALREADY_EXISTS")
        assert flags["version" if group == "tpu-vm" else "runtime-version"]
        labels = dict([flags["labels"].split("=")])
        state = "READY" if group == "tpu-vm" else "WAITING_FOR_RESOURCES"
        file.write_text(json.dumps({"group": group, "state": state, "labels": labels}))
        return 0
    if verb == "describe" and take("outage"):
        sys.exit("ERROR: UNAVAILABLE")
    if not file.exists():
        sys.exit("ERROR: NOT_FOUND")
    tpu = json.loads(file.read_text())
    if verb == "describe":
        print(describe(group, tpu, flags["format"].removeprefix("value(")[:-1]))
        if tpu["state"] == "WAITING_FOR_RESOURCES":
            file.write_text(json.dumps(tpu | {"state": "READY"}))
    elif verb == "delete":
        assert "quiet" in flags and group == tpu["group"]
        assert group == "tpu-vm" or "force" in flags
        file.unlink()
        shutil.rmtree(WORLD / "hosts", ignore_errors=True)
    else:
        assert tpu["state"] == "READY"
        if flags.get("worker") == "all" and FINGERPRINT not in keys_in_agent():
            sys.exit("SSH Key is not present in the SSH agent.")
        return max(visit(home, flags, rest) for home in homes(flags.get("worker", "0")))
    return 0


def describe(group, tpu, key):
    mark = tpu["labels"].get("tlrr_owner", "")
    if group == "tpu-vm":
        fields = {"state": tpu["state"], "labels.tlrr_owner": mark, "networkEndpoints.len()": HOSTS}
    else:
        state = {"READY": "ACTIVE", "PREEMPTED": "SUSPENDED"}.get(tpu["state"], tpu["state"])
        fields = {"state.state": state, "tpu.nodeSpec[0].node.labels.tlrr_owner": mark}
    return fields[key]


def homes(worker):
    folders = [WORLD / "hosts" / str(n) for n in (range(HOSTS) if worker == "all" else [worker])]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return folders


def visit(home, flags, paths):
    if "command" in flags:
        environment = os.environ | {"HOME": str(home)}
        return subprocess.call(["sh", "-c", flags["command"]], cwd=home, env=environment)
    target = home / paths[-1].partition(":")[2]
    return subprocess.call(["cp", *["-R"] * ("recurse" in flags), *paths[:-1], target])


def keys_in_agent():
    """An agent is a file of fingerprints."""
    return Path(os.environ["SSH_AUTH_SOCK"]).read_text() if "SSH_AUTH_SOCK" in os.environ else ""


def ssh_keygen(words):
    key = Path(words[words.index("-f") + 1])
    if "-l" in words:
        print(f"3072 {key.read_text()} user (RSA)")
    else:
        key.write_text(FINGERPRINT)


def ssh_agent(words):
    if words == ["-k"]:
        Path(os.environ["SSH_AUTH_SOCK"]).unlink()
    else:
        (agent := WORLD / f"agent-{os.getpid()}").touch()
        print(f"SSH_AUTH_SOCK={agent}; export SSH_AUTH_SOCK; echo Agent pid 1;")


def ssh_add(words):
    if words == ["-l"]:
        print(keys_in_agent())
    elif take("wrong passphrase"):
        sys.exit("Bad passphrase")
    else:
        Path(os.environ["SSH_AUTH_SOCK"]).write_text(Path(words[-1]).read_text())


def sbatch(words):
    """Runs the job at once, from a copy. As in 23.02.3, only --ntasks sets SLURM_NTASKS."""
    flags, (script, *arguments) = parse(words, SBATCH, until_command=True)
    record("slurm", call="sbatch", flags=flags)
    os.environ["SLURM_JOB_ID"] = "7"
    for flag in {"ntasks", "cpus-per-task"} & flags.keys():
        os.environ[f"SLURM_{flag.upper().replace('-', '_')}"] = flags[flag]
    (WORLD / "batch.pid").write_text(str(os.getpid()))
    spooled = shutil.copy(script, WORLD / "slurm_script")
    os.execv(spooled, [spooled, *arguments])


def srun(words):
    flags, command = parse(words, "nodes= ntasks= kill-on-bad-exit=", until_command=True)
    count = int(flags.get("ntasks", os.environ["SLURM_NTASKS"]))
    record("srun", tasks=count, cores=int(os.environ.get("SRUN_CPUS_PER_TASK", 1)))
    tasks = [
        subprocess.Popen(command, env=os.environ | {"SLURM_PROCID": str(n)}) for n in range(count)
    ]
    return max(task.wait() for task in tasks)


def scancel(words):
    flags, job = parse(words, "signal=")
    assert job == ["7"]
    for line in (WORLD / "tlrr.jsonl").read_text().splitlines():
        os.kill(json.loads(line)["pid"], signal.Signals[f"SIG{flags['signal']}"])


def scontrol(words):
    assert words == ["requeue", "7"]
    record("slurm", call="requeue")


def install(name, path):
    path.parent.mkdir(parents=True)
    path.symlink_to(WORLD / "bin" / name)


def uv(words):
    if words[0] == "venv":
        install("python", Path(words[-1], "bin", "python"))
    else:
        assert Path(words[words.index("--constraint") + 1]).exists()
        assert Path("source/tlrr_jax/configs/base.py").exists()


def python(words):
    if words[:2] == ["-m", "pip"]:
        return install("uv", Path(words[words.index("--target") + 1], "bin", "uv"))
    if words[0] == "-c":
        return print(12345)
    assert words[:2] == ["-m", "tlrr_jax"]
    return tlrr(words[2:])


def tlrr(words):
    """Does what its flags say: `--wait` for SIGTERM, `--fail`, or `--fail=FLAG` if it has FLAG."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN if "--deaf" in words else lambda *_: sys.exit(143))
    settings = {name: value for name, value in os.environ.items() if name[:4] in ("JAX_", "TPU_")}
    record("tlrr", words=words, pid=os.getpid(), folder=str(Path.cwd()), settings=settings)
    print("step 1", flush=True)
    if take("preemption"):
        file = WORLD / "tpu.json"
        while len((WORLD / "tlrr.jsonl").read_text().splitlines()) < HOSTS:
            time.sleep(0.02)
        preempted = file.with_suffix(".new")
        preempted.write_text(json.dumps(json.loads(file.read_text()) | {"state": "PREEMPTED"}))
        preempted.replace(file)
        return 1
    if "--fail" in words or any(f"--fail={word}" in words for word in words):
        return 3
    if "--wait" in words:
        time.sleep(100)
    return 0


if __name__ == "__main__":
    name = Path(sys.argv[0]).name.removesuffix("3").replace("-", "_")
    sys.exit(globals()[name](sys.argv[1:]))
