import jax
import numpy as np
import pytest

from tlrr_jax.data_prep import generated
from tlrr_jax.errors import InputError

# At 10 frames a second, every edge of a window falls between two of 640 rows in 64 seconds.
SMALL = {"width": 6, "hidden": 7, "fps": 10, "long_video": 64, "clips": 640}


def sliding(frames, lengths):
    return [
        (start, start + length)
        for length in lengths
        for start in range(0, frames - length + 1, length // 5)
    ]


def outputs_by_hand(case, rows, window, sentence):
    """`rows` has a row per frame."""
    start, end = window
    parts = [(start - 128, start), window, (end, end + 128)]
    parts = [(a, b) if a >= 0 and b <= len(rows) else window for a, b in parts]
    video = case.linear("video", np.hstack([rows[a:b].mean(axis=0) for a, b in parts]))
    text = case.linear("text", generated.embed([sentence])[0])
    v, t = video / np.linalg.norm(video), text / np.linalg.norm(text)
    return case.linear("head", np.maximum(case.linear("joint", np.hstack([v * t, v + t, v, t])), 0))


def test_loss_and_decoding_follow_the_specification(case):
    case = case("ctrl", train_windows=(100, 400), test_windows=(50, 200), **SMALL)
    long, short = case.rows(640), case.rows(320)
    examples = [
        (long, 64, "person opens a door", (19.8, 30.1)),
        (long, 64, "the door is opened", (19.8, 30.1)),  # The same moment: not a negative.
        (long, 64, "person sits", (7.0, 49.0)),
        (short, 32, "person leaves", (22.0, 32.0)),
    ]
    windows = [(200, 300), (200, 300), (80, 480), (220, 320)]  # The only aligned ones.
    loss, found = case.loss_and_candidates(case.batch(examples, sources=[0, 0, 0, 1]))

    alignment, errors = 0, []
    for i, j in np.ndindex(4, 4):
        score, *offsets = outputs_by_hand(case, examples[i][0], windows[i], examples[j][2])
        if i == j:
            alignment += (1 + 1 / 4) * np.logaddexp(0, -score)
            errors.append(offsets - (np.multiply(examples[i][3], 10) - windows[i]))
        elif {i, j} != {0, 1}:
            alignment += np.logaddexp(0, score) / 4
    assert loss == pytest.approx(alignment / 16 + 0.01 * np.abs(errors).mean(), rel=1e-4)

    for (rows, _, sentence, _), spans, scores in zip(examples, *found[:2], strict=True):
        windows = sliding(len(rows), (50, 200))
        expected = np.array([outputs_by_hand(case, rows, each, sentence) for each in windows])
        kept = scores > -np.inf
        np.testing.assert_allclose(scores[kept], expected[:, 0], atol=1e-3)
        np.testing.assert_allclose(spans[kept] * len(rows), windows + expected[:, 1:], atol=1e-3)


def test_draws_every_aligned_window_or_else_the_nearest(case):
    case = case("ctrl", train_windows=(100, 200), **SMALL)
    truths = np.repeat([[105.0, 289.0], [401.0, 421.0]], 200, axis=0)
    drawn = case.jit(
        lambda model: model.draw_windows(np.full(400, 640.0), truths, jax.random.key(0))
    ).round()
    aligned = {
        (start, end)
        for start, end in sliding(640, (100, 200))
        if case.iou((start, end), truths[0]) > 0.5
        and max(105 - start, 0) + max(end - 289, 0) < 0.15 * (end - start)
    }
    assert len(aligned) > 2
    assert set(map(tuple, drawn[:200])) == aligned
    assert {case.iou(window, truths[-1]) for window in drawn[200:].astype(float)} == {0.2}


def test_windows_cover_videos_of_any_length(case):
    frames = np.array([3.0, 64_000.0])
    windows, inside = case("ctrl", **SMALL).jit(lambda model: model.windows(frames, (128,)))
    np.testing.assert_allclose(windows[0][inside[0]], [[0, 3]])
    np.testing.assert_allclose(windows[1][inside[1]][[0, -1]], [[0, 128], [63_872, 64_000]])


def test_refuses_empty_windows(case):
    with pytest.raises(InputError, match="test_windows must be between"):
        case("ctrl", test_windows=(128, 0))
