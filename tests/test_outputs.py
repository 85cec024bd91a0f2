"""A command replaces only a file that it wrote and that nobody has changed since."""

from pathlib import Path

import pytest

from tlrr_jax import cli
from tlrr_jax.errors import InputError
from tlrr_jax.outputs import Outputs

STORED = Path(__file__).parent / "stored"
LOCATE = [
    "locate",
    "clip",
    "a door",
    "--run",
    STORED / "run-2",
    "--features",
    STORED / "features-1.h5",
]
ROWS = "video,start,end,query,duration\n" + "".join(f"v{k},1,2,a door,9\n" for k in range(8))
EXPORT = ["export", "--config=custom", "--config.data.annotations=lab/rows.csv"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs") / "run"
    train = ["train", "--config=quickstart", "--config.model.name=prior", f"--workdir={folder}"]
    assert cli.main(train) == 0
    return folder


@pytest.fixture(autouse=True)
def _in_a_folder_with_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab").mkdir()
    Path("lab/rows.csv").write_text(ROWS)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ([*LOCATE, "--csv=found.csv"], "found.csv"),
        ([*LOCATE, "--html=notes.html"], "notes.html"),
        (["report", "RUN", "--out=paper.tex"], "paper.tex"),
        ([*EXPORT, "--out=d"], "d/test.jsonl"),
        (["split", "lab", "--folds=2", "--out=d"], "d/fold1.jsonl"),
        (["train", "--mode=eval", "--workdir", "RUN", "--out=d"], "d/predictions/seen.jsonl"),
    ],
)
def test_only_a_commands_own_unchanged_file_is_replaced(tlrr, run, command, file):
    command, file = [run if word == "RUN" else word for word in command], Path(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\nmy labels")
    for _ in ("the user's file", "our file, corrected by hand"):
        before = {path: path.read_bytes() for path in Path().rglob("*.*")}
        refused = tlrr(*command)
        assert refused.code == 2 and file.name in refused.err and "--force" in refused.err
        assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
        assert tlrr(*command, "--force").code == 0
        assert tlrr(*command).code == 0
        file.write_text(file.read_text() + "\n")


@pytest.mark.parametrize(
    "command", [["split", "lab", "--folds=2"], [*EXPORT[:2], "--config.data.annotations=lab"]]
)
def test_nothing_is_written_among_the_inputs(tlrr, command):
    assert "among the inputs" in tlrr(*command, "--out=lab", "--force").err
    assert [path.name for path in Path("lab").iterdir()] == ["rows.csv"]


def test_the_files_of_an_earlier_split_do_not_stay_beside_the_new(tlrr):
    for folds in (4, 3):
        assert tlrr("split", "lab", f"--folds={folds}", "--out=d").code == 0
    assert len(list(Path("d").iterdir())) == 3
    Path("d/fold2.jsonl").write_text("edited")
    assert "fold2.jsonl" in tlrr("split", "lab", "--folds=2", "--out=d").err

    tlrr("export", "--config=quickstart", "--out=e")
    Path("e/mine.jsonl").write_text("predictions")
    tlrr(*EXPORT, "--out=e")
    assert sorted(path.stem for path in Path("e").iterdir()) == ["mine", "test", "train"]


def test_a_file_saved_during_the_work_or_by_another_command_is_kept():
    outputs, file = Outputs("locate"), Path("clip.mp4")
    with pytest.raises(InputError, match="--force"), outputs.writing(file) as scratch:
        scratch.write_text("ours")
        Outputs("report").write_text(file, "theirs")
    assert file.read_text() == "theirs"
