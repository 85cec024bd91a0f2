import json
import time

from etils import epath

from tlrr_jax.training.curves import Curves

# What tensorboardX 2.6.5 writes at time 1.5 for `val/R1@0.5` = 0.25 at step 300.
SCALAR_RECORD = bytes.fromhex(
    "2100000000000000017becf609000000000000f83f10ac022a13"
    "0a110a0a76616c2f52315f302e35150000803e412dee05"
)


def test_points_are_written_as_tensorboard_events_and_as_json(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1.5)
    with Curves(epath.Path(tmp_path), "train", [], step=0) as curves:
        curves.add(300, {"val/R1@0.5": 0.25})
        curves.flush()
    [events] = tmp_path.glob("curves/train/events.out.tfevents.*")
    assert events.read_bytes().endswith(SCALAR_RECORD)
    history = json.loads((events.parent / "history.json").read_text())
    assert history == [{"step": 300, "val/R1@0.5": 0.25}]
