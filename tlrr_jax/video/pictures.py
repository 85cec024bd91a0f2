"""A decoded frame as a player shows it: in the right colours, of the right shape, upright."""

import functools

import av
import numpy as np
from av.video.reformatter import Colorspace, ColorTrc, Interpolation, VideoReformatter
from jaxtyping import Float
from PIL import Image, ImageFilter

_TURN = Image.Transpose
_MOST_STRETCH = 4
# Frames name their colour matrix by its number in ITU-T H.273.
_CONVERTIBLE = frozenset((1, 4, 5, 6, 7, 9))
_LIKE_BT2020 = frozenset((10, 14))  # Constant luminance and ICtCp, which FFmpeg's scaler refuses.

_HDR_CURVES = frozenset((ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67))  # PQ and HLG.
_GRID = 65
_WHITE_NITS = 203  # Of white paper, by ITU-R BT.2408.
_KNEE = 0.6  # Light above this share of white is compressed, so that highlights keep detail.
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])

Colours = Float[np.ndarray, "colours 3"]


class Display:
    """Turns one track's frames into images, shrunk until their shorter side is `side` if given."""

    def __init__(self, first: av.VideoFrame, stream: av.VideoStream, side: int | None) -> None:
        self._side = side
        # The container may not know the pixels' shape, if the first keyframe comes late.
        stretch = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1
        self._stretch = min(float(stretch), _MOST_STRETCH)
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        )
        sideways = abs(b) > abs(a)
        steps = {
            _TURN.TRANSPOSE: sideways,
            _TURN.FLIP_LEFT_RIGHT: (c if sideways else a) < 0,
            _TURN.FLIP_TOP_BOTTOM: (b if sideways else d) < 0,
        }
        self._steps = [step for step, applies in steps.items() if applies]

    def __call__(self, frame: av.VideoFrame) -> Image.Image:
        width, height, method = max(round(frame.width * self._stretch), 1), frame.height, None
        if self._side and (shorter := min(width, height)) > self._side:
            width, height = width * self._side // shorter, height * self._side // shorter
            method = Interpolation.AREA
        matrix = _colour_matrix(frame)
        rgb = self._reformatter.reformat(frame, width, height, "rgb24", matrix, matrix, method)
        image = Image.fromarray(rgb.to_ndarray())
        if frame.color_trc in _HDR_CURVES:
            image = image.filter(_tone_mapping(frame.color_trc))
        for step in self._steps:
            image = image.transpose(step)
        return image


def _colour_matrix(frame: av.VideoFrame) -> Colorspace | None:
    """None leaves it to the frame's tag. Without a usable one, players go by the size."""
    if frame.colorspace in _CONVERTIBLE:
        return None
    if frame.colorspace in _LIKE_BT2020:
        return Colorspace.BT2020
    is_hd = frame.width >= 1280 or frame.height > 576
    return Colorspace.ITU709 if is_hd else Colorspace.ITU601


@functools.cache
def _tone_mapping(curve: int) -> ImageFilter.Color3DLUT:
    """Shows high dynamic range as an ordinary screen does, which the encoders learnt from.

    FFmpeg's own filter takes seconds to set up.
    """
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
