import numpy as np

from tlrr_jax import Localizer, spans
from tlrr_jax.readers import annotations
from tlrr_jax.readers.features import Features


def test_a_video_keeps_its_answer_inside_an_hour_of_others(real_data):
    queries = annotations.read(real_data / "charades" / "charades_sta_test.txt")
    sentences = dict(sorted((query.video, query.sentence) for query in queries))
    with Features(real_data / "charades" / "clip_b32_test_videos.h5") as features:
        parts = {video: features.rows(video) for video in list(sentences)[600:720]}
    localizer = Localizer.zero_shot("clip-b32")
    edges = np.cumsum([0, *map(len, parts.values())])
    hour = localizer.encode(np.concatenate(list(parts.values())), edges[-1])

    kept = []
    for (video, rows), start in list(zip(parts.items(), edges, strict=False))[::4]:
        (own,) = localizer.locate(localizer.encode(rows, len(rows)), sentences[video], top=1)
        moments = localizer.locate(hour, sentences[video], top=1000)
        found = np.array([(moment.start, moment.end) for moment in moments]) - start
        inside = found[(found.mean(axis=1) >= 0) & (found.mean(axis=1) < len(rows))]
        kept.append((spans.iou(inside[:5], np.array([own.start, own.end])) >= 0.5).any())
    assert np.mean(kept) >= 0.75  # The scan reads other stretches than the videos themselves.
