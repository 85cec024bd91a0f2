import subprocess
import sys

import pytest

from tlrr_jax import config

HEAVY = {"jax", "tensorflow_datasets", "spacy", "av", "matplotlib", "torch"}


def imported_by(code):
    listing = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True).stdout
    modules = set(output.splitlines()[-1].split())
    assert "tlrr_jax" in modules
    return modules


def test_help_imports_nothing_heavy():
    assert not HEAVY & imported_by("from tlrr_jax import cli, spans; cli.main(['--help'])")


def test_an_interrupt_during_garbage_collection_still_stops_the_command():
    program = """
import gc, signal, time
from tlrr_jax import cli
from tlrr_jax.cli import report

def interrupted(*_):
    gc.callbacks.clear()
    raise KeyboardInterrupt

def run(args):
    gc.callbacks.append(interrupted)
    gc.collect()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
report.run = run
raise SystemExit(cli.main(["report", "run"]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def test_data_preparation_imports_no_jax():
    assert "jax" not in imported_by("import tlrr_jax.data_prep.ingest")


def test_models_and_the_step_import_only_jax():
    code = (
        "from tlrr_jax.models import registry; import tlrr_jax.training.step;"
        "[registry.model_class(name) for name in registry.model_files()]"
    )
    assert HEAVY & imported_by(code) == {"jax"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "'train'"),
        ("train --config=quickstart --wrokdir=x", "'--workdir'"),
        ("train --config=quikstart", "'quickstart'"),
        ("train --config=quickstart --config.train.step=1", "'train.steps'"),
        ("train --config=quickstart --config.model.name=tlr", "'tlrr'"),
        ("train --config=quickstart --config.model.use_txt=False", "'model.use_text'"),
        ("train --config=quickstart --config.train.steps=many", "train.steps must be"),
        ("train --config=quickstart --config.train.batch_size=0", "at least 1"),
        ("train --config=quickstart --config.seed", "needs a value"),
        ("train --config=elsewhere/custom.py", "no such config file"),
        ("train --mode=eval", "--workdir"),
        ("sweep --config=quickstart --vary seed=0,1", "--seeds"),
    ],
)
def test_mistakes_are_named(tlrr, arguments, message):
    result = tlrr(*arguments.split())
    assert result.code == 2 and message in result.err


def test_a_mistyped_choice_gets_the_nearest(tlrr, capsys):
    with pytest.raises(SystemExit):
        tlrr("reproduce", "tabel5")
    assert "Did you mean 'table5'?" in capsys.readouterr().err


@pytest.mark.parametrize("preset", config.presets())
def test_a_preset_loads_by_name_and_by_path(preset):
    assert config.load(preset) == config.load(f"configs/{preset}.py")


def test_flags_take_their_keys_types():
    flags = {"data.skip_missing": "true", "train.steps": "7", "data.features": "007", "seed": "3"}
    loaded = config.load("custom", flags)
    assert (loaded.data.skip_missing, loaded.train.steps, loaded.data.features) == (True, 7, "007")
