"""Random files in the shapes that users bring. They cost real time, and scores mean nothing."""

import csv
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import av
import numpy as np
import openpyxl

from benchmarks import stand_in_features
from tlrr_jax.records import Query

_PHRASES = (
    "a man,a woman,someone,the child,a cook,two people,the driver,an old man",
    "slowly,quickly,carefully,then,again,finally,happily,first",
    "opens,lifts,cleans,drops,paints,throws,folds,carries,washes,fixes,hides,kicks,weighs,cuts",
    "a door,the box,a towel,some bread,the ladder,a red cup,the guitar,a wet coat,the lamp,a tyre",
    "in the hall,by the sink,outside,on the stairs,near a window,at the table,in the dark,upstairs",
)
_FRAME_RATE, _FRAME_SHAPE = 25, (360, 640)


def sentences(count: int, seed: int) -> list[str]:
    """All different, up to 71,680 of them."""
    every = list(itertools.product(*(phrases.split(",") for phrases in _PHRASES)))
    order = np.resize(np.random.default_rng(seed).permutation(len(every)), count)
    return [" ".join(every[k]) for k in order]


def durations(videos: int, seconds: float, seed: int, prefix: str = "video") -> dict[str, float]:
    lengths = np.random.default_rng(seed).uniform(0.7, 1.3, videos) * seconds
    return {f"{prefix}{k}": length for k, length in enumerate(lengths.round(1).tolist())}


def queries(videos: Mapping[str, float], each: int, seed: int) -> list[Query]:
    random, texts = np.random.default_rng(seed), iter(sentences(each * len(videos), seed))
    made = []
    for (video, seconds), k in itertools.product(videos.items(), range(each)):
        length = random.uniform(0.15, 0.4) * seconds
        start = random.uniform(0, 0.99 * seconds - length)
        span = round(start, 1), round(start + length, 1)
        made.append(Query(f"{video}/{k}", video, next(texts), (span,), seconds))
    return made


def write_moments(path: Path, moments: Iterable[Query]) -> None:
    """As CSV, or as a workbook if the name ends in .xlsx."""
    rows = [["video", "start", "end", "query", "duration"]]
    rows += [[query.video, *query.spans[0], query.sentence, query.duration] for query in moments]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def write_predictions(path: Path, moments: Sequence[Query], seed: int) -> None:
    """Ten scored spans a query, to be matched row by row."""
    shares = np.sort(np.random.default_rng(seed).random((len(moments), 10, 2)))
    spans = (
        (own * query.seconds).round(2).tolist() for own, query in zip(shares, moments, strict=True)
    )
    ranked = ([[*span, 1 - rank / 10] for rank, span in enumerate(own)] for own in spans)
    path.write_text("".join(json.dumps({"spans": own}) + "\n" for own in ranked))


def write_features(path: Path, videos: Mapping[str, float], width: int, seed: int = 0) -> None:
    stand_in_features.write(path, videos, stand_in_features.Layout("{}", width, 1.0), seed)


def write_video(path: Path, seconds: float, seed: int) -> None:
    """H.264 of a drifting pattern, with a key frame every two seconds."""
    blocks = np.random.default_rng(seed).integers(0, 256, (9, 16, 3), np.uint8)
    pattern = blocks.repeat(_FRAME_SHAPE[0] // 9, axis=0).repeat(_FRAME_SHAPE[1] // 16, axis=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"preset": "ultrafast", "g": str(2 * _FRAME_RATE)}
        stream = container.add_stream("libx264", _FRAME_RATE, options)
        stream.codec_context.height, stream.codec_context.width = _FRAME_SHAPE
        for frame in range(round(seconds * _FRAME_RATE)):
            picture = av.VideoFrame.from_ndarray(np.roll(pattern, frame, axis=1), "rgb24")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def write_2dtan(checkpoint: Path, glove: Path, *, features: int, width: int, words: int) -> None:
    """An official checkpoint for Charades, and word vectors to go with it. Needs PyTorch."""
    import torch

    from benchmarks.tan2d.peer import Peer

    peer = Peer(features=features, word_width=300, width=width, clips=16, kernel=5, depth=8)
    torch.save(peer.state_dict(), checkpoint)
    vectors = np.random.default_rng(0).normal(size=(words, 300)).round(4)
    with glove.open("w") as file:
        for number, vector in enumerate(vectors):
            print(f"word{number}", *vector.tolist(), file=file)
