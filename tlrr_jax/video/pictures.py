"""A decoded frame as a player shows it: in the right colours, of the right shape, upright."""

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image

from tlrr_jax.video import tone_mapping

_TURN = Image.Transpose
_MOST_STRETCH = 4
# Frames name their colour matrix by its number in ITU-T H.273.
_CONVERTIBLE = frozenset((1, 4, 5, 6, 7, 9))
_LIKE_BT2020 = frozenset((10, 14))  # Constant luminance and ICtCp, which FFmpeg's scaler refuses.


class Display:
    """Turns one track's frames into images."""

    def __init__(self, first: av.VideoFrame, stream: av.VideoStream) -> None:
        # The container may not know the pixels' shape, if the first keyframe comes late.
        stretch = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1
        self._stretch = min(float(stretch), _MOST_STRETCH)
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        sideways = abs(b) > abs(a)
        steps = {
            _TURN.TRANSPOSE: sideways,
            _TURN.FLIP_LEFT_RIGHT: (c if sideways else a) < 0,
            _TURN.FLIP_TOP_BOTTOM: (b if sideways else d) < 0,
        }
        self._steps = [step for step, applies in steps.items() if applies]

    def __call__(self, frame: av.VideoFrame) -> Image.Image:
        width = max(round(frame.width * self._stretch), 1)
        matrix = _colour_matrix(frame)
        rgb = self._reformatter.reformat(frame, width, frame.height, "rgb24", matrix, matrix)
        image = Image.fromarray(rgb.to_ndarray())
        if frame.color_trc in tone_mapping.CURVES:
            image = image.filter(tone_mapping.table(frame.color_trc))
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
