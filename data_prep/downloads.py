"""Published benchmarks: their files, where they come from, and fetching the annotations."""

import dataclasses
import hashlib
import http.client
import logging
import urllib.request
from pathlib import Path

from tlrr_jax import files, limits
from tlrr_jax.errors import InputError
from tlrr_jax.records import TEST, TRAIN, VAL

_log = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 20
_GITHUB = "https://raw.githubusercontent.com"
_TAN = f"{_GITHUB}/microsoft/VideoX/1744b2159c3d11694f94dab4fcde8660c685e79a/2D-TAN/data"
_DETR = f"{_GITHUB}/jayleicn/moment_detr/b7e553ac3b0c898ee6b85e03ee507c064eab89ca/data"
_TAN_FEATURES = "the Box or Dropbox link in https://github.com/microsoft/VideoX/tree/master/2D-TAN"
_LIGHTHOUSE = "CLIP, SlowFast or ResNet folders: https://github.com/line/lighthouse"
_SCDM = "https://github.com/yytzsy/SCDM"
_LGI = "https://github.com/JonghwanMun/LGI4temporalgrounding"
_CG = "https://github.com/YYJMJC/Compositional-Temporal-Grounding"


@dataclasses.dataclass(frozen=True)
class File:
    name: str
    split: str | None  # Of its queries, as published. None: it holds something else.
    origin: str  # Its address if it has a checksum, and otherwise the page that offers it.
    sha256: str | None = None
    other_name: str | None = None

    def within(self, folder: Path) -> Path | None:
        paths = (folder / name for name in (self.other_name, self.name) if name)
        return next(filter(Path.exists, paths), None)


@dataclasses.dataclass(frozen=True)
class Videos:
    """A collection of videos, and the features that others have published for it."""

    folder: str  # Under `data/`.
    usual_names: tuple[str, ...]
    origins: tuple[str, ...]


def download(file: File, folder: Path) -> Path:
    _log.info("Downloading %s", file.origin)
    path = folder / file.name
    try:
        with urllib.request.urlopen(file.origin, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read(limits.FILE_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {file.origin} ({error}). Save it as {path}.") from None
    if (found := hashlib.sha256(data).hexdigest()) != file.sha256:
        raise InputError(
            f"{file.origin} has the SHA-256 {found}, not {file.sha256}, and was not kept. "
            f"Try again, or save a copy that you trust as {path}."
        )
    with files.atomic_path(path) as scratch:
        scratch.write_bytes(data)
    return path


def _at(address: str, name: str, split: str | None, sha256: str, other: str | None = None) -> File:
    return File(name, split, f"{address}/{name}", sha256, other)


def _compositional(page: str) -> tuple[File, ...]:
    names = (TRAIN, "test_trivial", "novel_composition", "novel_word")
    return tuple(File(f"{name}.json", name, page) for name in names)


CHARADES_VIDEOS = Videos(
    "charades",
    ("vgg_rgb_features.hdf5", "charades_vgg_rgb.hdf5", "charades_i3d_rgb.hdf5", "i3d_finetuned"),
    (
        f"vgg_rgb_features.hdf5 (VGG, the usual ones): {_TAN_FEATURES}",
        f"charades_i3d_rgb.hdf5 (I3D): {_SCDM}",
        f"i3d_finetuned/ (I3D): {_LGI}",
        _LIGHTHOUSE,
    ),
)
ACTIVITYNET_VIDEOS = Videos(
    "activitynet",
    (
        "sub_activitynet_v1-3.c3d.hdf5",
        "activitynet_v1-3_c3d.hdf5",
        "activitynet_c3d_fc6_stride_1s.hdf5",
    ),
    (
        "sub_activitynet_v1-3.c3d.hdf5 (C3D, the usual ones): the 2016 challenge page of "
        "activity-net.org, whose download is reported gone",
        f"the same file, as a zip in six parts (activitynet_v1-3.part-*): {_TAN_FEATURES}",
        f"activitynet_c3d_fc6_stride_1s.hdf5 (C3D): {_SCDM}",
        "I3D or C3D folders: https://github.com/26hzhang/VSLNet",
        _LIGHTHOUSE,
    ),
)
TACOS_VIDEOS = Videos(
    "tacos",
    ("tall_c3d_features.hdf5", "tall_c3d_64_features.hdf5", "tacos_c3d_fc6_nonoverlap.hdf5"),
    (
        f"tall_c3d_features.hdf5 (C3D, the usual ones): {_TAN_FEATURES}",
        f"tacos_c3d_fc6_nonoverlap.hdf5 (C3D): {_SCDM}",
        _LIGHTHOUSE,
    ),
)
QVHIGHLIGHTS_VIDEOS = Videos(
    "qvhighlights",
    ("clip_features",),
    ("CLIP and SlowFast folders: https://github.com/jayleicn/moment_detr", _LIGHTHOUSE),
)

THUMOS_VIDEOS = Videos("thumos", (), ())

THUMOS_VALIDATION = File(
    "validation.jsonl",
    TRAIN,
    "a row a moment; or in its place the folder `annotation`, from the validation set's temporal "
    "annotations at http://crcv.ucf.edu/THUMOS14/",
    other_name="annotation",
)
CHARADES_STA = (
    _at(
        f"{_TAN}/Charades-STA",
        "charades_sta_train.txt",
        TRAIN,
        "47ec9b6b488fca753373d9cc29b07a959f7237a922cb29463cd088cd6198e805",
    ),
    _at(
        f"{_TAN}/Charades-STA",
        "charades_sta_test.txt",
        TEST,
        "fab341679c20b0917173dcffffde367a71113fe63f3a645558cef2ebfbfefb55",
    ),
    _at(
        f"{_TAN}/Charades-STA",
        "Charades_v1_train.csv",
        None,
        "59273c6dc2139ec7eb95b980fd26bc8529774b1ede0602f6ca90b546ed12f0fc",
    ),
    _at(
        f"{_TAN}/Charades-STA",
        "Charades_v1_test.csv",
        None,
        "8b8b207b55fb95b949018027f69d83bd46cd844d15834f8f592ee8e7446173eb",
    ),
)
# val_1 validates and val_2 tests, under 2D-TAN's names or the authors'.
ACTIVITYNET_CAPTIONS = (
    _at(
        f"{_TAN}/ActivityNet",
        "train.json",
        TRAIN,
        "704536b2779011c1a729c927ae30e39ea9c90c38557836bbe969499917243d69",
    ),
    _at(
        f"{_TAN}/ActivityNet",
        "val.json",
        VAL,
        "466aaccb9ebe45c6db4c98488a4ddbeb5b22faffe62e1bbce81222c14fc29e1c",
        "val_1.json",
    ),
    _at(
        f"{_TAN}/ActivityNet",
        "test.json",
        TEST,
        "08fe56568bc92dd02a6150fe1094457a5f2ac72975b8778a922bc9a65aa7f0e9",
        "val_2.json",
    ),
)
TACOS = (
    _at(
        f"{_TAN}/TACoS",
        "train.json",
        TRAIN,
        "ee5e1527885122f0d3cf1dbfcf0efb0de0c54f8290937fe3ff8b5844742112e9",
    ),
    _at(
        f"{_TAN}/TACoS",
        "val.json",
        VAL,
        "f8f350e5727e8c0ab3ca2a5d4df93027dcd0546aebe8e2087ae220c850db59fe",
    ),
    _at(
        f"{_TAN}/TACoS",
        "test.json",
        TEST,
        "1c64c8a5ada2b812ee7e230d1577139c5ee8e1e5d9ae2141479c980a0c3fb847",
    ),
)
QVHIGHLIGHTS_TRAIN = _at(
    _DETR,
    "highlight_train_release.jsonl",
    TRAIN,
    "fd28404187468f57cf99242be2963127dc9b4aef26c7de3cb9469569801f2625",
)
QVHIGHLIGHTS_VAL = _at(
    _DETR,
    "highlight_val_release.jsonl",
    TEST,
    "f668a1eaea156ec5315e14718999cea043a8cf948d3cafbd8e8d655318c3cd02",
)
ACTIVITYNET_LABELS = File(
    "anet_anno_action.json",
    None,
    "https://github.com/wzmsltw/BSN-boundary-sensitive-network, data/activitynet_annotations",
)
CHARADES_CG = _compositional(f"{_CG}, the folder for Charades")
ACTIVITYNET_CG = _compositional(f"{_CG}, the folder ActivityNet_CG")
CHARADES_CD = tuple(
    File(f"charades_{name}.json", name, "https://github.com/yytzsy/grounding_changing_distribution")
    for name in (TRAIN, VAL, "test_iid", "test_ood")
)
