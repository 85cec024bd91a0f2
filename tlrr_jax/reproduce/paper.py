"""What each table of the paper's supplement runs, and the figures printed there."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

METRICS = ("R1@0.5", "R1@0.7", "R5@0.5", "R5@0.7", "mIoU")
EVERY_MODEL = ("tan2d", "scdm", "lgi", "ctrl", "tlrr_nearest", "tlrr")


@dataclasses.dataclass(frozen=True)
class Target:
    title: str
    kind: Literal["counts", "timing", "scores", "figure"]
    models: Mapping[str, tuple[str, ...]]  # By preset. The others are compared with the first.
    keys: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # By preset, split and model, in the order of METRICS. The paper's TLRR is `tlrr_nearest`.
    scores: Mapping[tuple[str, str, str], tuple[float | None, ...]] = dataclasses.field(
        default_factory=dict
    )


# Tables 1 to 3: (queries, videos) by preset and split.
SPLIT_SIZES = {
    "charades_unseen": {"train": (5525, 3366), "seen": (867, 486), "unseen": (1665, 1271)},
    "anet_unseen": {"train": (5669, 3939), "seen": (710, 513), "unseen": (2553, 1993)},
}
SECONDS_PER_BATCH = {"scdm": 1.23, "tan2d": 1.30, "tlrr_nearest": 1.76}

_ALL_OF_TRAIN = {"train.refit": True}  # The paper trains on all of train, with none held out.
_COUNTS = Target(
    "Tables 1 to 3: the Unseen splits", "counts", {"charades_unseen": (), "anet_unseen": ()}
)
TARGETS = {
    "table1": _COUNTS,
    "table2": _COUNTS,
    "table3": _COUNTS,
    "table4": Target(
        "Table 4: inference time on ActivityNet Captions Unseen",
        "timing",
        {"anet_unseen": ("tan2d", "scdm", "tlrr_nearest", "tlrr")},
    ),
    "table5": Target(
        "Table 5: the original Charades-STA",
        "scores",
        {"charades": ("tan2d", "ctrl", "tlrr_nearest", "tlrr")},
        _ALL_OF_TRAIN,
        {
            ("charades", "test", "ctrl"): (23.63, 8.89, 58.92, 29.52, None),
            ("charades", "test", "tan2d"): (39.70, 23.31, 80.32, 51.26, None),
            ("charades", "test", "tlrr_nearest"): (37.63, 21.48, 82.61, 49.27, None),
        },
    ),
    "table6": Target(
        "Table 6: ActivityNet Captions with 400 verbs and 500 nouns",
        "scores",
        {"anet_400_500": ("tan2d",)},
        _ALL_OF_TRAIN,
        {
            ("anet_400_500", "seen", "tan2d"): (33.33, 21.75, 60.00, 44.91, None),
            ("anet_400_500", "unseen", "tan2d"): (26.90, 16.86, 54.21, 40.96, None),
        },
    ),
    "table7": Target(
        "Table 7: scores on the training set",
        "scores",
        {"anet": ("lgi",), "anet_unseen": ("lgi",)},
        # It asks how well a model can fit, so the last weights count, not the best on validation.
        {"eval.on_train": True, "train.validation_share": 0, "train.validations": 1},
        {
            ("anet", "train", "lgi"): (90.49, 83.38, None, None, 81.60),
            ("anet_unseen", "train", "lgi"): (89.30, 80.87, None, None, 80.40),
        },
    ),
    "figure1": Target(
        "Fig. 1: seen against unseen events",
        "figure",
        {"charades_unseen": ("scdm",), "anet_unseen": ("tan2d",)},
        _ALL_OF_TRAIN,
    ),
    "unseen": Target(
        "Every model on both Unseen splits",
        "scores",
        {"charades_unseen": EVERY_MODEL, "anet_unseen": EVERY_MODEL},
        _ALL_OF_TRAIN,
    ),
}
