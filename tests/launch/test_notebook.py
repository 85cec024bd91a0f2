"""Executes the notebook's cells, with stand-ins for Colab's dialogs and for installing."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import jax  # noqa: F401  Imported after the stand-in for google.colab, it would use that.
import pytest
from PIL import Image

NOTEBOOK = json.loads((Path(__file__).parents[2] / "launch" / "colab.ipynb").read_text())
CELLS = {
    cell["id"]: "".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"
}


@pytest.fixture
def colab(tmp_path, monkeypatch, tlrr):
    seen = SimpleNamespace(pages=[], pip=[], opened=[], uploads=[])

    def upload():
        Path(name := seen.uploads.pop(0)).touch()
        return {name: b""}

    services = SimpleNamespace(
        files=SimpleNamespace(upload=upload),
        drive=SimpleNamespace(mount=seen.opened.append),
        auth=SimpleNamespace(authenticate_user=lambda: seen.opened.append("buckets")),
    )
    screen = SimpleNamespace(display=lambda data, raw: seen.pages.append(data["text/html"]))
    monkeypatch.setitem(sys.modules, "google.colab", services)
    monkeypatch.setitem(sys.modules, "IPython.display", screen)
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.chdir(tmp_path)

    def python(module, *words):
        """In this process and for a few steps, to save the start-up and the training."""
        if module in ("pip", "uv"):
            return seen.pip.extend(words)
        result = tlrr(*words, *["--config.train.steps=4"] * ("--config=quickstart" in words))
        assert result.code == 0, result.err
        return None

    def execute(last, **settings):
        names = {}
        for name in list(CELLS)[: list(CELLS).index(last) + 1]:
            exec(CELLS[name], names)
            names |= settings if name == "settings" else {}
            names |= {"PYTHON": sys.executable} if name == "helpers" else {}
            names |= {"python": python} if name == "helpers" != last else {}
        return names

    seen.execute = execute
    return seen


def test_every_cell_runs_and_a_given_run_is_only_read(colab):
    with av.open("-my film.mp4", "w") as container:
        stream = container.add_stream("libx264", 2, width=64, height=48)
        for colour in ["red"] * 3 + ["blue"] * 3:
            container.mux(
                stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 48), colour)))
            )
        container.mux(stream.encode())
    colab.uploads += ["tlrr_jax.whl", "-my film.mp4"]
    colab.execute("ask")
    report, answer = colab.pages
    assert "Seen against unseen" in report and "Generated data" in report
    assert "a person opens a door" in answer and "&lt;video" in answer

    live = shutil.copytree(
        "runs/quickstart", Path("live"), ignore=shutil.ignore_patterns("results.*")
    )
    before = {path: path.stat().st_mtime_ns for path in [live, *live.rglob("*")]}
    colab.execute("plot", SOURCE=".", RUN="live")
    assert {path: path.stat().st_mtime_ns for path in [live, *live.rglob("*")]} == before
    assert "Seen against unseen" in colab.pages[-1] and "Training loss" in colab.pages[-1]

    colab.execute("evaluate", SOURCE=".", RUN="runs/quickstart")
    assert len(list(Path("evaluation").glob("*/results.json"))) == 2


def test_a_wheel_that_is_uploaded_again_keeps_a_name_that_pip_takes(colab):
    wheel = "tlrr_jax-1.0-py3-none-any"
    for name in f"{wheel}.whl", f"{wheel} (1).whl":
        colab.uploads.append(name)
        colab.execute("install")
    wanted = f"tlrr-jax[gcs] @ {Path('uploads', f'{wheel}.whl').resolve().as_uri()}"
    assert colab.pip.count(wanted) == 2


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("https://example.org/tlrr-jax.git@v1", "git+https://example.org/tlrr-jax.git@v1"),
        ("https://example.org/tlrr_jax.whl", "https://example.org/tlrr_jax.whl"),
        ("/content/drive/My code", "file:///content/drive/My%20code"),
    ],
)
def test_the_source_may_be_a_git_url_a_wheel_or_a_folder(colab, source, wanted):
    colab.execute("install", SOURCE=source, RUN="gs://bucket/run")
    assert f"tlrr-jax[gcs] @ {wanted}" in colab.pip
    assert colab.opened == ["/content/drive"] * ("drive" in source) + ["buckets"]


def test_a_failing_command_stops_the_notebook_with_its_message(colab, capsys):
    with pytest.raises(RuntimeError, match="tlrr_jax report failed"):
        colab.execute("helpers")["python"]("tlrr_jax", "report", "--out=page.pdf", "run")
    assert "--out must name" in capsys.readouterr().out
