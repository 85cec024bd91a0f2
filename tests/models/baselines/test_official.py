"""SCDM and CTRL against what their official TensorFlow graphs gave on the same weights and inputs.

docs/baselines.md says how the expected figures were made.
"""

import json
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest

from tlrr_jax.models.weights import weights_of

EXPECTED = Path(__file__).with_name("official.json")


def fixed(name, shape):
    """Numbers that depend on no random generator, so that the stored figures stay valid."""
    count = np.arange(np.prod(shape, dtype=int)) + zlib.crc32(name.encode()) % 1000
    return (0.6 * np.sin(count**2 % 997)).reshape(shape).astype(np.float32)


def with_fixed_weights(case):
    case.weights = {
        name: fixed(name, array.shape) + 2 * name.endswith("/var")
        for name, array in weights_of(case.model).items()
    }
    return case


def scdm_case(case):
    case = with_fixed_weights(
        case("scdm", width=6, head_width=3, word_width=4, step_seconds=1, dropout=0)
    )
    case.weights |= {"standardizer/centre": np.zeros(5, "f4"), "standardizer/gain": np.float32(1)}
    case.weights["scores/1/convs/1/bias"] += np.float32([0, 3, 0, 3])  # Some negatives are hard.
    examples = [
        (fixed("first", (70, 5)), 70, "a person opens the door", (11.2, 57.1)),
        (fixed("second", (20, 5)), 20, "person opens", (4.4, 7.8)),
        (fixed("third", (33, 5)), 33, "the door opens", (17.3, 30.0)),
    ]
    return case, case.batch(examples)


def ctrl_case(case):
    keys = {"width": 6, "hidden": 7, "fps": 10, "long_video": 64, "clips": 640}
    case = with_fixed_weights(case("ctrl", train_windows=(100, 400), **keys))
    examples = [  # Each moment has one aligned window.
        (fixed("first", (640, 5)), 64, "person opens a door", (19.8, 30.1)),
        (fixed("second", (640, 5)), 64, "person sits", (7.0, 49.0)),
        (fixed("third", (320, 5)), 32, "person leaves", (22.0, 32.0)),
    ]
    return case, case.batch(examples)


def scdm_outputs(model, batch):
    logits, centres, widths = model(model.encode_video(batch.video), batch.queries.text)
    return jax.numpy.stack([logits, centres, widths], axis=-1)[:, ::10]


def ctrl_outputs(model, batch):
    windows = np.float32([[[200, 300]], [[80, 480]], [[220, 320]]])
    return model(model.embed_windows(batch.video, windows), batch.queries.text)


@pytest.mark.parametrize(
    ("name", "build", "outputs"),
    [("scdm", scdm_case, scdm_outputs), ("ctrl", ctrl_case, ctrl_outputs)],
)
def test_outputs_and_loss_match_the_official_graph(case, name, build, outputs):
    expected = json.loads(EXPECTED.read_text())[name]
    case, batch = build(case)
    found, loss = case.jit(
        lambda model, batch: (outputs(model, batch), model.loss(batch, None, jax.random.key(0))),
        batch,
    )

    assert loss == pytest.approx(expected["loss"], rel=1e-4)
    np.testing.assert_allclose(np.ravel(found), expected["outputs"], rtol=1e-4, atol=1e-4)
