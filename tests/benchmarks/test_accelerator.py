"""The small form of `benchmarks.accelerator`, with only the packages that it says it needs."""

import importlib.metadata
import json
import os
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlrr_jax.models import registry

NEEDED = ["jax", "flax", "optax", "orbax-checkpoint", "torch", "jaxtyping", "tqdm", "safetensors"]


def with_dependencies(names):
    """These installed distributions and all that they require."""
    pending, visited = [(name, "") for name in names], set()
    while pending:
        name, extra = item = pending.pop()
        if item in visited:
            continue
        visited.add(item)
        for requirement in map(Requirement, importlib.metadata.requires(name) or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                pending += [(requirement.name, extra) for extra in ("", *requirement.extras)]
    return {canonicalize_name(name) for name, _ in visited}


@pytest.fixture(scope="module")
def python(tmp_path_factory, pytestconfig):
    """Runs Python so that neither it nor its workers can import any other installed package."""
    pytest.importorskip("torch")
    allowed = with_dependencies(NEEDED) | {"tlrr-jax"}
    blocked = [
        module
        for module, owners in importlib.metadata.packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, owners))
    ]
    assert {"tensorflow_datasets", "ml_collections", "av", "h5py", "tokenizers"} <= set(blocked)
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(
        f"import sys\nfor name in {blocked}: sys.modules.setdefault(name, None)"
    )
    environment = os.environ | {"PYTHONPATH": str(folder), "JAX_PLATFORMS": "cpu"}

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": 600}
        return subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, **options)

    return run


def test_the_small_form_checks_times_and_reports(python, tmp_path):
    out = tmp_path / "report.json"
    result = python("-m", "benchmarks.accelerator", "--small", "--models=tlrr", "--out", out)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(out.read_text())
    [check] = report["checks"]
    assert check["passed"] and check["restored_exactly"] and check["same_spans"] == 1

    dense, spectral, tlrr, frames, rounded_frames = report["timings"]
    assert "dense" in dense["title"] and "spectral" in spectral["title"] and "tlrr" in tlrr["title"]
    # Both sides of a timing must compute the same thing.
    assert max(row["difference"] for row in (dense, spectral, frames)) < 1e-4
    assert rounded_frames["difference"] < 0.01
    assert all(f"| {row['title']} |" in result.stdout for row in report["timings"])

    again = python("-m", "benchmarks.accelerator", "--small", "--out", out)
    assert "exists" in again.stderr and json.loads(out.read_text()) == report


def test_every_model_imports_without_other_packages(python):
    code = "from tlrr_jax.models.registry import *; print(len([*map(model_class, BUILT_IN)]))"
    result = python("-c", code)
    assert result.stdout.split() == [str(len(registry.BUILT_IN))], result.stderr


def test_running_out_of_time_is_reported(python, tmp_path):
    out = tmp_path / "report.json"
    result = python("-m", "benchmarks.accelerator", "--small", "--minutes=0", "--out", out)
    report = json.loads(out.read_text())
    assert result.returncode == 1 and not any(check["passed"] for check in report["checks"])
    assert "Not measured: frames. The time ran out." in result.stdout
