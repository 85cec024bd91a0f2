"""High dynamic range as an ordinary screen shows it, which is what the encoders learnt from."""

import functools

import numpy as np
from av.video.reformatter import ColorTrc
from jaxtyping import Float
from PIL import ImageFilter

CURVES = frozenset((ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67))  # PQ and HLG.
_GRID = 65
_WHITE_NITS = 203  # Of white paper, by ITU-R BT.2408.
_KNEE = 0.6  # Light above this share of white is compressed, so that highlights keep detail.
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])

Colours = Float[np.ndarray, "colours 3"]


@functools.cache
def table(curve: int) -> ImageFilter.Color3DLUT:
    """A filter from BT.2020 colours on one of `CURVES`. FFmpeg's own takes seconds to set up."""
    levels = np.linspace(0, 1, _GRID)
    signal = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], -1).reshape(-1, 3)
    nits = _pq_nits(signal) if curve == ColorTrc.SMPTE2084 else _hlg_nits(signal)
    light = np.maximum(nits / _WHITE_NITS @ _BT2020_TO_BT709.T, 0)
    brightest = np.maximum(light.max(axis=1, keepdims=True), _KNEE)
    compressed = _KNEE + (1 - _KNEE) * np.tanh((brightest - _KNEE) / (1 - _KNEE))
    shown = (light * compressed / brightest) ** (1 / 2.4)
    return ImageFilter.Color3DLUT(_GRID, shown.astype(np.float32).ravel())


def _pq_nits(signal: Colours) -> Colours:
    """ITU-R BT.2100, table 4."""
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_nits(signal: Colours) -> Colours:
    """ITU-R BT.2100, table 5, on a screen of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    return 1_000 * scene * (scene @ _BT2020_LUMINANCE)[:, None] ** 0.2
