"""The files of `benchmarks.commands`: python -m benchmarks.command_inputs FOLDER TIMES SEED"""

import importlib.util
import sys
from pathlib import Path

from benchmarks import made_up
from tlrr_jax import cli


def write(folder: Path, times: int, seed: int) -> None:
    scored = made_up.queries(made_up.durations(1000 * times, 30, seed), 4, seed)
    made_up.write_moments(folder / "truth.csv", scored)
    made_up.write_moments(folder / "truth.xlsx", scored)
    made_up.write_predictions(folder / "predictions.jsonl", scored, seed)

    for name, videos in ("moments", 500 * times), ("more", 25 * times):
        durations = made_up.durations(videos, 30, seed, prefix=name)
        made_up.write_moments(folder / f"{name}.csv", made_up.queries(durations, 4, seed + videos))
        made_up.write_features(folder / f"{name}.h5", durations, 512, seed=seed)
    made_up.write_features(folder / "long.h5", {"long": 1800 * times}, 512, seed=seed)
    (folder / "sentences.txt").write_text("\n".join(made_up.sentences(50 * times, seed + 1)))

    made_up.write_video(folder / "video.mp4", 30 * times, seed)
    videos = made_up.durations(5 * times, 8, seed)
    for number, (name, seconds) in enumerate(videos.items(), seed + 1):
        made_up.write_video(folder / "videos" / f"{name}.mp4", seconds, number)
    made_up.write_moments(folder / "labels.csv", made_up.queries(videos, 3, seed))

    if importlib.util.find_spec("torch"):
        places = folder / "2dtan.pkl", folder / "glove.txt"
        made_up.write_2dtan(
            *places, features=512, width=round(160 * times**0.5), words=4000 * times
        )

    data = {"annotations": folder / "moments.csv", "features": folder / "moments.h5"}
    keys = [f"--config.data.{key}={value}" for key, value in data.items()]
    keys += ["--config.data.feature_space=clip-b32", "--config.train.steps=50"]
    if cli.main(["train", "--config=custom", *keys, f"--workdir={folder / 'run'}"]):
        sys.exit("Could not train the run that the other cases use.")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
