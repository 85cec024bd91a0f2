"""SigLIP 2's frame tower on OpenVINO in bfloat16, the fastest peer on a CPU.

  pip install --no-deps openvino    This leaves out its telemetry package.
  python -m benchmarks.openvino_peer FOLDER VIDEOS SENTENCE    As `tlrr locate`, with its rows.

FOLDER keeps the converted model and what OpenVINO compiles.
"""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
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
BATCH = 4  # It is 8% faster than single frames.


class Tower:
    """A batch at a time on each core."""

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
        stream, places, vectors = iter(frames), itertools.count(), dict[int, np.ndarray]()

        def collect(request: openvino.InferRequest, place_and_count: tuple[int, int]) -> None:
            place, count = place_and_count
            vectors[place] = request.get_output_tensor().data[:count].copy()

        self._queue.set_callback(collect)
        while batch := list(itertools.islice(stream, BATCH)):
            padded = np.stack(batch + batch[-1:] * (BATCH - len(batch)))
            self._queue.start_async(padded, (next(places), len(batch)))
        self._queue.wait_all()
        return unit_length(np.concatenate([vectors[place] for place in sorted(vectors)]))

    def videos(self, localizer: Localizer, paths: Mapping[str, Path]) -> list[Video]:
        """A frame a second, from our decoder, which shrinks large pictures as it does for us.

        Batches run on from one video into the next, so that only the last is padded.
        """
        resize, names, durations = Preprocessing.read(self.source), list[str](), dict[str, float]()

        def frames() -> Iterator[np.ndarray]:
            for name, path in paths.items():
                timeline = container.read_timeline(path)
                durations[name] = timeline.duration
                for image in footage.each_second(path, timeline, 2 * SIDE):
                    names.append(name)
                    yield resize(image)

        rows, owners = self(frames()), np.array(names)
        return [localizer.encode(rows[owners == n], durations[n], name=n) for n in paths]


def _convert(source: catalog.EncoderVersion) -> openvino.Model:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()

    class FromBytes(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            folder = source.file(catalog.WEIGHTS).parent
            self.model = transformers.SiglipVisionModel.from_pretrained(folder)

        def forward(self, pixels: torch.Tensor) -> torch.Tensor:
            return self.model(pixels.permute(0, 3, 1, 2) / 127.5 - 1).pooler_output

    example = torch.zeros(BATCH, SIDE, SIDE, 3, dtype=torch.uint8)
    return openvino.convert_model(FromBytes().eval(), example_input=example, input=[example.shape])


def main(folder: str, videos: str, sentence: str) -> None:
    compilation_cache.switch_on()
    localizer = Localizer.zero_shot()
    tower = Tower(localizer.extractor.encoder, Path(folder))
    paths = finding.find_videos([Path(videos)])
    print(localizer.locate_all(tower.videos(localizer, paths), [sentence])[0][0])


if __name__ == "__main__":
    main(*sys.argv[1:])
