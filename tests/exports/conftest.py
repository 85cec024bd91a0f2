from fractions import Fraction

import av
import numpy as np
import pytest

NTSC = Fraction(30000, 1001)
# Frame rate, start timecode and channels of sound. Each lasts 10 s.
CAMERAS = {
    "pal": (25, "10:00:00:00", 2),
    "drop": (NTSC, "00:00:58;00", 1),
    "non drop é": (NTSC, "00:00:58:00", 0),
    "007": (15, None, 0),
}


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("cameras"), {}
    for name, (rate, timecode, channels) in CAMERAS.items():
        paths[name] = folder / f"{name}.mov"
        with av.open(str(paths[name]), "w") as container:
            container.metadata.update({"timecode": timecode} if timecode else {})
            stream = container.add_stream("libx264", rate, width=32, height=16)
            if channels:
                layout = "stereo" if channels == 2 else "mono"
                sound = container.add_stream("pcm_s16le", 8000, layout=layout)
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", layout)
                silence.sample_rate = 8000
                container.mux(sound.encode(silence))
            for _ in range(round(10 * rate)):
                container.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 32), "u1"), "gray"))
                )
            container.mux(stream.encode())
    return paths
