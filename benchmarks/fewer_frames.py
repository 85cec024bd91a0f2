"""What a search loses by encoding fewer frames, through `locate` and `find_all`.

  python -m benchmarks.fewer_frames DATA [--only thumos real]

DATA is that of `benchmarks.search`. Its sets are rows without pictures, so rows are dropped twice:

  blind   every second row, as if thumbnails told nothing
  guided  by the product's rule, on stand-in thumbnails: a few random directions of each row,
          scaled until about as many rows are kept as of real videos

`agreement` is the rank correlation between how unlike its neighbours a thumbnail is, and how wrong
its row would be if filled in. `real` gives it for true thumbnails, and encodes MSR-VTT's videos.
"""

import argparse
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.stats

from benchmarks import footage
from benchmarks.search import asking, occurrences, ranking
from benchmarks.search.sets import Bench, Labelled
from tlrr_jax import compilation_cache
from tlrr_jax.encoders.preprocessing import Preprocessing
from tlrr_jax.encoders.vectors import unit_length
from tlrr_jax.records import Rows
from tlrr_jax.video import finding, thinning

KEPT_SHARE = 0.66  # A little below that of MSR-VTT's videos, which `real` prints.
DIRECTIONS = 5  # With these, stand-ins agree about as well as true thumbnails.
Thumbnails = Mapping[str, np.ndarray]  # By video, one for each row.


def recalls(labelled: Labelled) -> str:
    answers = asking.of_own_videos(asking.zero_shot(labelled.space), labelled, labelled.queries)
    spans = asking.first_spans(answers)
    hits = (100 * asking.hits(labelled.queries, spans, iou).mean() for iou in (0.5, 0.7))
    return "R1@0.5 {:.1f}, R1@0.7 {:.1f}".format(*hits)


def precision(labelled: Labelled) -> str:
    localizer = asking.zero_shot(labelled.space)
    names = sorted({query.sentence for query in labelled.queries})
    events = localizer.find_all_of(asking.videos(localizer, labelled), names, min_confidence=0)
    (value,) = occurrences._precision(labelled, occurrences.detections(names, events)).whole
    return f"mAP {value:.2f}"


def right_clip(labelled: Labelled) -> str:
    is_right, _ = ranking._search(labelled, labelled.queries)
    return f"right clip first {100 * is_right.mean():.1f} of {len(is_right)}"


SCORES: Mapping[str, Callable[[Labelled], str]] = {
    "charades": recalls,
    "qvhighlights": recalls,
    "thumos": precision,
    "msrvtt": right_clip,
}


def stand_ins(rows: Mapping[str, Rows], scale: float) -> Thumbnails:
    """Each has a clock in it, so that equal rows do not pass for frames that have not changed."""
    width = next(iter(rows.values())).shape[1]
    directions = scale * np.random.default_rng(0).standard_normal((width, DIRECTIONS))
    return {
        video: np.c_[each @ directions, 5 * np.arange(len(each))] for video, each in rows.items()
    }


def thin(thumbnails: np.ndarray) -> tuple[list[int], list[float]]:
    places = list[float]()
    return list(thinning.thinned(range(len(thumbnails)), thumbnails.__getitem__, places)), places


def kept_share(videos: Iterable[np.ndarray]) -> float:
    kept, count = np.sum([(len(thin(each)[0]), len(each)) for each in videos], axis=0)
    return float(kept / count)


def agreement(rows: Mapping[str, Rows], thumbnails: Thumbnails) -> float:
    unlikeness, errors = [], []
    for video, each in thumbnails.items():
        steps = abs(np.diff(each.reshape(len(each), -1), axis=0)).mean(axis=1) + 1e-6
        before, after, true = steps[:-1], steps[1:], rows[video]
        guessed = unit_length(after[:, None] * true[:-2] + before[:, None] * true[2:])
        unlikeness += list(np.minimum(before, after))
        errors += list(1 - (guessed * true[1:-1]).sum(axis=1))
    return float(scipy.stats.spearmanr(unlikeness, errors).statistic)


def by_dropping_rows(labelled: Labelled, score: Callable[[Labelled], str]) -> None:
    rows = {video: unit_length(np.float32(labelled.rows[video])) for video in labelled.durations}
    some = dict(list(rows.items())[:200])
    scale = scipy.optimize.brentq(
        lambda scale: kept_share(stand_ins(some, scale).values()) - KEPT_SHARE, 1, 1000, xtol=1
    )
    print(f"| {labelled.name} | every row | 1 | | {score(labelled)} |", flush=True)
    for name, thumbnails in ("blind", stand_ins(rows, 0)), ("guided", stand_ins(rows, scale)):
        plans = {video: thin(each) for video, each in thumbnails.items()}
        filled = {v: thinning.filled(rows[v][kept], places) for v, (kept, places) in plans.items()}
        print(
            f"| {labelled.name} | {name} | {kept_share(thumbnails.values()):.2f} "
            f"| {f'{agreement(rows, thumbnails):.2f}' if name == 'guided' else ''} "
            f"| {score(dataclasses.replace(labelled, rows=filled))} |",
            flush=True,
        )


def by_encoding_videos(bench: Bench) -> None:
    """The clips that have a video are encoded as a search does, and asked for among themselves."""
    paths = finding.find_videos([bench.data / "msrvtt/videos"])
    labelled = bench.msrvtt.only(paths)
    extractor = asking.zero_shot(labelled.space).extractor
    resize = Preprocessing.read(extractor.encoder)
    exact = {video: np.float32(labelled.rows[video]) for video in labelled.durations}
    quick = {video: extractor(paths[video]).rows for video in exact}
    thumbnails = {
        video: np.stack([thinning.thumbnail(resize(x)) for x in footage.each_second(paths[video])])
        for video in exact
    }
    cosine = np.concatenate([(quick[video] * exact[video]).sum(axis=1) for video in exact]).mean()
    print(f"| MSR-VTT's videos | every frame | 1 | | {right_clip(labelled)} |")
    print(
        f"| MSR-VTT's videos | as a search does | {kept_share(thumbnails.values()):.2f} "
        f"| {agreement(exact, thumbnails):.2f} "
        f"| {right_clip(dataclasses.replace(labelled, rows=quick))}, mean cosine {cosine:.3f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = [*SCORES, "real"]
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    compilation_cache.switch_on()
    bench = Bench(args.data.resolve(), every=1, runs=Path(), steps=None)
    print("| Set | Rows | Share kept | Agreement | Result |")
    for name in args.only:
        if name == "real":
            by_encoding_videos(bench)
        else:
            by_dropping_rows(getattr(bench, name), SCORES[name])


if __name__ == "__main__":
    main()
