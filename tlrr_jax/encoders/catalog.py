"""The pretrained encoders by name, and where their files come from. Imports nothing heavy."""

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from tlrr_jax import digests
from tlrr_jax.errors import InputError, unknown
from tlrr_jax.records import FeatureDescription

WEIGHTS = "model.safetensors"
FOLDER_VARIABLE = "TLRR_ENCODERS"
_BY_CONTENT = "content:"
_SILENCE_SECONDS = 60.0  # A mirror may fetch a large file before it answers.

# What a run records of an encoder, to use the same weights again:
# {"model": a hub name or an absolute folder, "revision": a commit, or the weights' digest}
Pin = Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Encoder:
    family: Literal["bert", "clip", "siglip"]
    width: int
    model: str  # Its name on the Hugging Face hub.
    revision: str
    digest: str = ""  # A folder whose weights have this digest counts as this revision.
    tokenizer: str = "tokenizer.json"


_SIGLIP2 = Encoder(
    "siglip",
    768,
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "addee3ed0d2654de5f77c8bb",
    "tokenizer.model",  # This loads in 0.07 s; tokenizer.json takes 1.5 s and 0.4 GiB.
)
_SIGLIP = Encoder(
    "siglip",
    768,
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "d4fa8873fb6cd222ffab1453",
)
TEXT_ENCODERS: Mapping[str, Encoder] = {
    "minilm": Encoder(
        "bert",
        384,
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "f917223c75c8222656ea58bb",
    ),
    # X-CLIP kept CLIP's text tower frozen. Its frame tower is fine-tuned, and is not CLIP's.
    "clip-b32": Encoder(
        "clip",
        512,
        "microsoft/xclip-base-patch32",
        "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
        "049656c60eb19441c816a883",
    ),
    "siglip2-base": _SIGLIP2,
    "siglip-base": _SIGLIP,
}
FRAME_ENCODERS: Mapping[str, Encoder] = {
    "siglip2-base": _SIGLIP2,
    "siglip-base": _SIGLIP,
    # The main branch has pickled weights only; this commit adds them as safetensors.
    "clip-b32": Encoder(
        "clip", 512, "openai/clip-vit-base-patch32", "c237dc49a33fc61debc9276459120b7eac67e7ef"
    ),
}
DEFAULT_FRAME_ENCODER = "siglip2-base"
DEFAULT_FPS = 1.0


@dataclasses.dataclass(frozen=True)
class EncoderVersion:
    """One exact version of an encoder."""

    name: str
    encoder: Encoder
    model: str
    revision: str
    folder: Path | None = None  # If set, the files are read from here instead of the hub.

    @property
    def pin(self) -> dict[str, str]:
        return {"model": self.model, "revision": self.revision}

    @property
    def width(self) -> int:
        return self.encoder.width

    def check_width(self, width: int) -> None:
        if width != self.encoder.width:
            raise InputError(
                f"{self.model} gives vectors of width {width}, "
                f"but {self.name} has {self.encoder.width}."
            )

    def json(self, name: str) -> dict[str, Any]:
        return self.read(name, lambda path: dict(json.loads(path.read_bytes())), "a JSON object")

    def read[Parsed](self, name: str, parse: Callable[[Path], Parsed], kind: str) -> Parsed:
        """What `parse` makes of a file. A download that has been damaged is fetched again."""
        path = self.file(name)
        if not self.folder:
            with contextlib.suppress(Exception):
                return parse(path)
            path = self.file(name, again=True)
        try:
            return parse(path)
        except Exception as error:  # The tokenizers' libraries raise no narrower type.
            raise InputError(f"{path} is damaged, or is not {kind}: {error}") from error

    def file(self, name: str, *, again: bool = False) -> Path:
        """Downloads the file unless it is here already; then the network is not touched."""
        if self.folder:
            if not (self.folder / name).is_file():
                raise InputError(
                    f"The {self.name} encoder needs {self.folder / name}, which does not exist. "
                    f"If the model has moved, put it in ${FOLDER_VARIABLE}/{self.name}."
                )
            return self.folder / name

        try:
            return _download(self.model, name, self.revision, again=again)
        except Exception as error:  # The hub's HTTP client, which varies, has errors of its own.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(
                f"Cannot download {name} of {self.model} at revision {self.revision}: "
                f"{cause}\nRun it again once the hub can be reached. Or put that model's files in "
                f"a folder named {self.name} and set {FOLDER_VARIABLE} to the folder above it."
            ) from error


def _download(model: str, name: str, revision: str, *, again: bool) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants

    # Mirrors advise a timeout of years, which is more than the system can wait for a connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    held = hub.try_to_load_from_cache(model, name, revision=revision)
    if again or held is None:
        # A hub that says nothing is given up here: the download would ask it for over 4 minutes.
        url, began = hub.hf_hub_url(model, name, revision=revision), time.monotonic()
        try:
            hub.get_hf_file_metadata(url, timeout=_SILENCE_SECONDS)
        except Exception:  # The download retries other faults, or explains them better.
            if time.monotonic() - began >= _SILENCE_SECONDS:
                raise
    return Path(hub.hf_hub_download(model, name, revision=revision, force_download=again))


def resolve(name: str, encoders: Mapping[str, Encoder], pin: Pin | None = None) -> EncoderVersion:
    """Chooses `$TLRR_ENCODERS/NAME` if it exists, else what `pin` says, else the catalog's."""
    if name not in encoders:
        raise unknown("encoder", name, encoders)
    encoder = encoders[name]
    model = pin["model"] if pin else encoder.model
    revision = pin.get("revision", "") if pin else encoder.revision
    root = os.environ.get(FOLDER_VARIABLE)
    if root and (stand_in := Path(root).expanduser() / name).is_dir():
        folder = stand_in.resolve()
    elif Path(model).is_absolute():
        folder = Path(model)
    else:
        return EncoderVersion(name, encoder, model, revision)

    version = EncoderVersion(name, encoder, str(folder), revision, folder)
    digest = digests.of_files([version.file(WEIGHTS)])
    if digest == encoder.digest:
        version = dataclasses.replace(version, model=encoder.model, revision=encoder.revision)
    else:
        version = dataclasses.replace(version, revision=_BY_CONTENT + digest)
    if pin and are_other_weights(encoder, version.revision, revision):
        raise InputError(
            f"{folder} holds other {name} weights ({version.revision}) than the run was trained "
            f"with ({model}, {revision})."
        )
    return version


def are_other_weights(encoder: Encoder | None, first: str | None, second: str | None) -> bool:
    """Whether two revisions are known to hold different weights.

    A folder's revision is a digest. It can be told from a hub commit only if the catalog has that
    commit's digest.
    """
    if not first or not second or first == second:
        return False
    of_hub = [revision for revision in (first, second) if not revision.startswith(_BY_CONTENT)]
    return len(of_hub) != 1 or bool(encoder and encoder.digest and encoder.revision in of_hub)


def check_features(given: FeatureDescription, trained: FeatureDescription, origin: str) -> None:
    """Refuses features of another width, space or encoder than a run was `trained` on."""
    if (given.width, given.space) != (trained.width, trained.space):
        raise InputError(
            f"{origin} has features of width {given.width} in space {given.space!r}, "
            f"but the run was trained on width {trained.width} in space {trained.space!r}."
        )
    if are_other_weights(FRAME_ENCODERS.get(trained.space), given.revision, trained.revision):
        raise InputError(
            f"{origin} was encoded by revision {given.revision} of {trained.space}, but the "
            f"run's features by {trained.revision}. Extract them with the same weights."
        )
