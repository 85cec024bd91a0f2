import json

import pytest

from tlrr_jax.evaluation.detection import Detection, mean_average_precision
from tlrr_jax.records import Query

TRUTH = [("a", "jump", 0, 10), ("a", "jump", 20, 30), ("b", "jump", 0, 10), ("b", "throw", 0, 10)]
FOUND = [
    ("a", "jump", 0, 10, 0.9),
    ("c", "jump", 0, 10, 0.8),  # In a video without the event.
    ("a", "jump", 0, 9, 0.7),  # Its moment is taken.
    ("a", "jump", 20, 25.5, 0.6),  # A hit up to IoU 0.5.
]


def test_by_hand():
    truth = [
        Query(str(k), video, text, (tuple(span),)) for k, (video, text, *span) in enumerate(TRUTH)
    ]
    scores = mean_average_precision(truth, [Detection(*row) for row in FOUND[::-1]])
    loose, tight = 100 * (1 + 2 / 4) / 3 / 2, 100 * 1 / 3 / 2  # "throw" is never found.
    assert scores["detection mAP@0.5"] == pytest.approx(loose, abs=1e-3)
    assert scores["detection mAP@0.6"] == pytest.approx(tight, abs=1e-3)
    assert scores["detection mAP"] == pytest.approx((3 * loose + 2 * tight) / 5, abs=1e-3)


def test_score_counts_what_a_search_missed(tlrr, tmp_path):
    def write(name, header, rows):
        (tmp_path / name).write_text(
            "\n".join([header, *(",".join(map(str, row)) for row in rows)])
        )
        return tmp_path / name

    truth = write("truth.csv", "video,query,start,end", TRUTH)
    found = write("found.csv", "video,query,start,end,score", FOUND)
    assert json.loads(tlrr("score", truth, found, "--json").out)["detection mAP"] == pytest.approx(
        21.67, abs=0.01
    )
    one = write("one.csv", "video,query,start,end,score", FOUND[:1])
    assert "--detections" in tlrr("score", truth, one).err
    assert "16.67" in tlrr("score", truth, one, "--detections").out
