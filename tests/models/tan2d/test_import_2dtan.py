import json

import numpy as np
import pytest

from tlrr_jax.errors import InputError
from tlrr_jax.inference.predictor import Predictor, Readings
from tlrr_jax.readers.torch_files import read_state_dict
from tlrr_jax.run.trained import Run
from tlrr_jax.spans import valid_cells

torch = pytest.importorskip("torch")


@pytest.fixture
def official(real_data):
    return np.load(real_data / "tan2d" / "charades_pool.npz")


@pytest.fixture
def checkpoint(real_data):
    return real_data / "tan2d" / "charades_pool.pkl"


@pytest.fixture
def import_2dtan(tlrr, tmp_path):
    def run(checkpoint, *flags, vectors=((0.0,) * 12,), config="charades"):
        lines = [f"w{n} {' '.join(map(str, vector))}\n" for n, vector in enumerate(vectors)]
        (tmp_path / "glove.txt").write_text("".join(lines))
        places = f"--workdir={tmp_path / 'run'}", f"--config.model.glove={tmp_path / 'glove.txt'}"
        result = tlrr("import-2dtan", checkpoint, f"--config={config}", *places, *flags)
        assert (tmp_path / "run").exists() == (result.code == 0), result.err
        (tmp_path / "glove.txt").unlink()  # The run must not need it.
        return result

    return run


def test_an_imported_run_gives_the_official_scores(import_2dtan, checkpoint, official, tmp_path):
    assert import_2dtan(checkpoint, vectors=official["words"].reshape(-1, 12)).code == 0

    run = Run.load(tmp_path / "run")
    sentences = [
        " ".join(f"W{7 * row + word}" for word in range(count))
        for row, count in enumerate(official["word_counts"])
    ]
    text, closed = run.model.prepare_text(sentences, run.embed), np.ones((3, 2), bool)
    readings = Readings(range(3), text, np.ones(3), ["video"] * 3, closed)
    [(_, found)] = Predictor(run, 3).read(readings, lambda _: {"rows": official["clips"]})

    logits = official["logits"][:, valid_cells(16).first, valid_cells(16).last]
    np.testing.assert_allclose(found.scores, 1 / (1 + np.exp(-logits)), atol=1e-4)


def test_features_of_another_width_are_refused(import_2dtan, checkpoint, tmp_path):
    (tmp_path / "features").mkdir()
    np.save(tmp_path / "features" / "a.npy", np.ones((10, 5), "f4"))
    row = {"video": "a", "start": 1, "end": 2, "query": "w0", "duration": 10, "split": "test"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    result = import_2dtan(
        checkpoint,
        f"--config.data.annotations={tmp_path / 'rows.jsonl'}",
        f"--config.data.features={tmp_path / 'features'}",
        config="custom",
    )
    assert "width 5" in result.err and "width 24" in result.err


def test_a_checkpoint_of_another_dataset_is_refused(import_2dtan, checkpoint):
    assert "the dataset that --config names" in import_2dtan(checkpoint, config="anet").err


def test_word_vectors_of_another_width_are_refused(import_2dtan, checkpoint):
    assert "reads 12 numbers a word" in import_2dtan(checkpoint, vectors=[[1, 2]]).err


def test_word_vectors_are_required(tlrr, tmp_path):
    result = tlrr("import-2dtan", "any.pkl", "--config=charades", f"--workdir={tmp_path}")
    assert result.code == 2 and "--config.model.glove" in result.err


@pytest.mark.parametrize("zipped", [True, False])
def test_both_of_pytorchs_formats_are_read(tmp_path, zipped):
    weight = torch.arange(6.0).reshape(2, 3).T
    state = torch.nn.BatchNorm1d(2).state_dict()
    state |= {"w": weight, "part": weight[1:], "half": torch.nn.Parameter(weight.bfloat16())}
    torch.save(state, tmp_path / "a.pkl", _use_new_zipfile_serialization=zipped)
    read = read_state_dict(tmp_path / "a.pkl")
    for name, tensor in state.items():
        np.testing.assert_array_equal(read[name], tensor.detach().float().numpy(), strict=True)
    (tmp_path / "a.pkl").write_bytes((tmp_path / "a.pkl").read_bytes()[:-4])
    with pytest.raises(InputError, match="not a readable PyTorch file"):
        read_state_dict(tmp_path / "a.pkl")


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_not_run(import_2dtan, tmp_path, zipped):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    torch.save({"a": Touches()}, tmp_path / "a.pkl", _use_new_zipfile_serialization=zipped)
    assert "could run code" in import_2dtan(tmp_path / "a.pkl").err
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"featpool.conv.weight": [1.0]}, "ChenJoya"),
        ({"encoder.weight": [1.0]}, "there is no frame_layer.vis_conv.weight"),
        (None, "not a readable PyTorch file"),
    ],
)
def test_other_files_are_named_for_what_they_are(import_2dtan, tmp_path, stored, message):
    (tmp_path / "a.pkl").touch()
    if stored:
        torch.save({key: torch.tensor(value) for key, value in stored.items()}, tmp_path / "a.pkl")
    assert message in import_2dtan(tmp_path / "a.pkl").err
