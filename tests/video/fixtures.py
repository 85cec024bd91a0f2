import json
from fractions import Fraction

import av
import numpy as np
import pytest
import safetensors.numpy

from tests.video.frames import grey


def _write_video(path, times, picture=grey, *, codec="libx264", offset=0, setup=None, **options):
    muxer_options = options.pop("muxer", {})
    with av.open(str(path), "w", options=muxer_options) as container:
        stream = container.add_stream(codec, rate=10, options=options)
        stream.codec_context.height, stream.codec_context.width = picture(0).shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        tick = Fraction(1, 10 if path.suffix in (".avi", ".h264") else 1000)
        stream.codec_context.time_base = tick
        if setup:
            setup(stream)
        for time in times:
            frame = av.VideoFrame.from_ndarray(picture(time), "rgb24")
            frame.pts, frame.time_base = round((time + offset) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="session")
def write_video():
    return _write_video


@pytest.fixture(scope="session")
def tiny_encoders(tmp_path_factory):
    """A `TLRR_ENCODERS` folder whose `clip-b32` has a small random frame tower."""
    folder = tmp_path_factory.mktemp("encoders") / "clip-b32"
    folder.mkdir()
    layer = "encoder.layers.0"
    parts = [f"{layer}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
    parts += [f"{layer}.mlp.fc1", f"{layer}.mlp.fc2"]
    norms = ["pre_layrnorm", "post_layernorm", f"{layer}.layer_norm1", f"{layer}.layer_norm2"]
    shapes = {
        "embeddings.class_embedding": (16,),
        "embeddings.patch_embedding.weight": (16, 3, 8, 8),
        "embeddings.position_embedding.weight": (5, 16),
        **{f"{name}.weight": (16, 16) for name in parts},
        **{f"{name}.weight": (16,) for name in norms},
        **{f"{name}.bias": (16,) for name in parts + norms},
    }
    shapes = {f"vision_model.{name}": shape for name, shape in shapes.items()}
    random = np.random.default_rng(0)
    tensors = {
        name: random.standard_normal(shape, np.float32)
        for name, shape in (shapes | {"visual_projection.weight": (512, 16)}).items()
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = {"vision_config": {"num_hidden_layers": 1, "num_attention_heads": 2}}
    (folder / "config.json").write_text(json.dumps(config))
    preprocessing = {"size": 16, "resample": 3, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder.parent
