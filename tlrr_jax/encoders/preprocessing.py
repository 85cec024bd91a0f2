"""Resizes a frame as its encoder's `preprocessor_config.json` says."""

import dataclasses

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from tlrr_jax.encoders.catalog import EncoderVersion
from tlrr_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    side: int
    resample: int  # The number of a Pillow resampling filter.
    crop: bool  # CLIP keeps the aspect ratio and crops the centre; SigLIP squeezes the frame.

    @classmethod
    def read(cls, version: EncoderVersion) -> "Preprocessing":
        config = version.json("preprocessor_config.json")
        try:
            size = config["size"]
            side = size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
            return cls(side, config["resample"], crop=config.get("do_center_crop", False))
        except KeyError as error:
            raise InputError(
                f"{version.model}: preprocessor_config.json has no {error}."
            ) from error

    def __call__(self, image: Image.Image) -> UInt8[np.ndarray, "side side 3"]:
        width = height = self.side
        if self.crop:
            width, height = (self.side * length // min(image.size) for length in image.size)
        pixels = np.asarray(image.resize((width, height), self.resample))
        top, left = (height - self.side) // 2, (width - self.side) // 2
        return pixels[top : top + self.side, left : left + self.side]
