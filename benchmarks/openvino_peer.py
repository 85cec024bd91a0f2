"""SigLIP 2's frame tower on OpenVINO in bfloat16, the fastest peer on a CPU.

  pip install --no-deps openvino    This leaves out its telemetry package.
  python -m benchmarks.openvino_peer FOLDER VIDEOS SENTENCE    As `tlrr locate`, with its rows.

FOLDER keeps the converted model and what OpenVINO compiles.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

os.environ["CI"] = "true"  # OpenVINO then sends no statistics.

import numpy as np
import openvino

from benchmarks import footage
from tlrr_jax import Localizer, compilation_cache
from tlrr_jax.encoders import catalog
from tlrr_jax.encoders.preprocessing import Preprocessing
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.inference.answers import Video
from tlrr_jax.video import container, finding

SIDE = 224


class Tower:
    """A frame at a time on each core."""

    def __init__(self, source: catalog.EncoderVersion, folder: Path) -> None:
        converted = folder / f"{source.revision.replace(':', '-')}.xml"
        if not converted.exists():
            openvino.save_model(_convert(source), converted, compress_to_fp16=False)
        settings = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "INFERENCE_PRECISION_HINT": "bf16",
            "CACHE_DIR": str(folder),
        }
        self.source = source
        self._queue = openvino.AsyncInferQueue(
            openvino.Core().compile_model(converted, "CPU", settings)
        )

    def __call__(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        vectors = dict[int, np.ndarray]()
        self._queue.set_callback(
            lambda request, place: vectors.update({place: request.results[0][0].copy()})
        )
        for place, pixels in enumerate(frames):
            self._queue.start_async(pixels[None], place)
        self._queue.wait_all()
        return unit_length(np.stack([vectors[place] for place in sorted(vectors)]))

    def videos(self, localizer: Localizer, paths: Mapping[str, Path]) -> Iterable[Video]:
        """A frame a second, from our decoder, which shrinks large pictures as it does for us."""
        resize = Preprocessing.read(self.source)
        for name, path in paths.items():
            timeline = container.read_timeline(path)
            rows = self(map(resize, footage.each_second(path, timeline, 2 * SIDE)))
            yield localizer.encode(rows, timeline.duration, name=name)


def _convert(source: catalog.EncoderVersion) -> openvino.Model:
    import torch
    import transformers

    class FromBytes(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            folder = source.file(catalog.WEIGHTS).parent
            self.model = transformers.SiglipVisionModel.from_pretrained(folder)

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            return self.model(pixels.permute(0, 3, 1, 2) / 127.5 - 1).pooler_output

    example = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8)
    return openvino.convert_model(FromBytes().eval(), example_input=example, input=[example.shape])


def main(folder: str, videos: str, sentence: str) -> None:
    compilation_cache.switch_on()
    localizer = Localizer.zero_shot()
    tower = Tower(localizer.extractor.encoder, Path(folder))
    paths = finding.find_videos([Path(videos)])
    print(localizer.locate_all(tower.videos(localizer, paths), [sentence])[0][0])


if __name__ == "__main__":
    main(*sys.argv[1:])
