"""Reads a still picture as a viewer shows it."""

from pathlib import Path

from PIL import Image, ImageOps

from tlrr_jax.errors import InputError
from tlrr_jax.video import finding


def is_still(path: Path) -> bool:
    return path.suffix.lower() in Image.registered_extensions() and not finding.is_video(path)


def read(path: Path) -> Image.Image:
    """Upright, in 8-bit colour, and with white behind what is transparent."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16-bit grey, which converting would clip to white.
                image = image.convert("I").point(lambda value: value / 257)
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is no picture that we can read"
        raise InputError(f"Cannot read {path}: {reason}. JPEG and PNG files work.") from error
