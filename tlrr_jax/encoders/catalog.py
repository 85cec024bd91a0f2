"""The pretrained encoders by name, and where their files come from. Imports nothing heavy."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from tlrr_jax.encoders.digest import file_digest
from tlrr_jax.errors import InputError, unknown

WEIGHTS = "model.safetensors"
FOLDER_VARIABLE = "TLRR_ENCODERS"
_BY_CONTENT = "sha256:"

# {"model": a hub name or an absolute folder, "revision": a commit, or the weights' SHA-256}
Pin = Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Encoder:
    family: Literal["bert", "clip", "siglip"]
    width: int
    model: str  # On the Hugging Face hub.
    revision: str
    sha256: str = ""  # Of the weights: a folder that holds these very weights is this revision.


_SIGLIP2 = Encoder(
    "siglip",
    768,
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
)
_SIGLIP = Encoder(
    "siglip",
    768,
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
)
TEXT_ENCODERS: Mapping[str, Encoder] = {
    "minilm": Encoder(
        "bert",
        384,
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ),
    # X-CLIP kept CLIP's text tower frozen. Its frame tower is fine-tuned, and is not CLIP's.
    "clip-b32": Encoder(
        "clip",
        512,
        "microsoft/xclip-base-patch32",
        "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
        "abf286e8cdd0612761c3e42d3a55eca998382dfa67a04a0f3fdcdfa4f150cdbb",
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


@dataclasses.dataclass(frozen=True)
class Source:
    """One exact version of an encoder."""

    name: str
    encoder: Encoder
    model: str
    revision: str
    folder: Path | None = None  # Stands in for the hub.

    @property
    def pin(self) -> dict[str, str]:
        return {"model": self.model, "revision": self.revision}

    def file(self, name: str) -> Path:
        """Downloads the file unless it is here already; then the network is not touched."""
        if self.folder:
            if not (self.folder / name).is_file():
                raise InputError(
                    f"The {self.name} encoder needs {self.folder / name}, which does not exist. "
                    f"If the model has moved, put it in ${FOLDER_VARIABLE}/{self.name}."
                )
            return self.folder / name

        import huggingface_hub

        try:
            return Path(huggingface_hub.hf_hub_download(self.model, name, revision=self.revision))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {name} of {self.model} at revision {self.revision}: "
                f"{str(error).strip().splitlines()[0]}\nWithout the hub, put that model's files in "
                f"a folder named {self.name} and set {FOLDER_VARIABLE} to the folder above it."
            ) from error


def resolve(name: str, encoders: Mapping[str, Encoder], pin: Pin | None = None) -> Source:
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
        return Source(name, encoder, model, revision)

    source = Source(name, encoder, str(folder), revision, folder)
    digest = file_digest(source.file(WEIGHTS))
    if digest == encoder.sha256:
        source = dataclasses.replace(source, model=encoder.model, revision=encoder.revision)
    else:
        source = dataclasses.replace(source, revision=_BY_CONTENT + digest)
    # Only a revision whose weights are known can be told from another.
    known = revision.startswith(_BY_CONTENT) or (encoder.sha256 and revision == encoder.revision)
    if pin and known and source.revision != revision:
        raise InputError(
            f"{folder} holds other {name} weights ({source.revision}) than the run was trained "
            f"with ({model}, {revision})."
        )
    return source
