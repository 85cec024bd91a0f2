import dataclasses

import numpy as np
import pytest
from scipy.special import expit, softmax

from tlrr_jax.errors import InputError
from tlrr_jax.records import Query

SMALL = {"width": 6, "head_width": 3, "word_width": 4, "max_words": 4, "step_seconds": 1}


def word_states(case, words):
    vectors = case.embed(words)
    values = case.linear("word_values", vectors)
    forget, reset = np.split(expit(case.linear("word_gates", vectors)), 2, axis=1)
    states, order = np.zeros_like(values), range(len(words))
    for units, direction in ((slice(0, 3), order), (slice(3, 6), reversed(order))):
        cell = 0
        for word in direction:
            value, f, r = values[word, units], forget[word, units], reset[word, units]
            cell = np.tanh(f * cell + (1 - f) * value)
            states[word, units] = r * cell + (1 - r) * value
    return states


def block(case, depth, steps, states):
    name, modulated = f"blocks/{depth}", []
    for step in steps:
        guide = states.mean(axis=0)
        if depth >= case.model.settings.static_blocks:
            hidden = case.linear(f"{name}/key", states) + case.linear(f"{name}/query", step)
            guide = softmax(case.linear(f"{name}/score", np.tanh(hidden))[:, 0]) @ states
        scale, shift = np.split(np.tanh(case.linear(f"{name}/modulation", guide)), 2)
        modulated.append(scale * (step - steps.mean(0)) / np.sqrt(steps.var(0) + 1e-6) + shift)
    return case.conv(f"{name}/conv", np.maximum(modulated, 0), stride=2 if depth else 1)


def head(case, name, batch, training):
    for layer in range(2):
        normal = case.batch_norm(f"{name}/norms/{layer}", batch, 1e-3, training)
        batch = np.array([case.conv(f"{name}/convs/{layer}", np.maximum(x, 0)) for x in normal])
    return batch


def anchors_by_hand(case, examples, training):
    """For each level: (example, anchor, logit, centre, width), for a length of 16."""
    states = [word_states(case, sentence.split()[-4:]) for _, _, sentence, _ in examples]
    batch = []
    for (rows, *_), words in zip(examples, states, strict=True):
        padded = np.pad(case.standardize(rows), ((0, 16), (0, 0)))[:16]
        fused = case.linear("frames", padded) + case.linear("sentence", words.mean(axis=0))
        steps = block(case, 0, case.conv("stem", np.maximum(fused, 0)), words)
        batch.append(np.maximum(steps[::2], steps[1::2]))
    for level, positions in enumerate([4, 2]):
        batch = np.array(
            [block(case, level + 1, *pair) for pair in zip(batch, states, strict=True)]
        )
        logits = head(case, f"scores/{level}", batch, training)
        offsets = np.tanh(head(case, f"offsets/{level}", batch, training))
        found = []
        for example, position, ratio in np.ndindex(len(examples), positions, 4):
            centre, width = (position + 0.5) * 16 / positions, (ratio + 1) / 4 * 16 / positions
            shift, stretch = offsets[example, position, 2 * ratio : 2 * ratio + 2]
            moved = centre + 0.1 * width * shift, width * np.exp(0.1 * stretch)
            anchor = centre - width / 2, centre + width / 2
            found.append((example, anchor, logits[example, position, ratio], *moved))
        yield found


@pytest.mark.parametrize(
    ("preset", "narrowest", "shortest", "weights"),
    [("charades", 1, 1, (50, 20, 1e-3)), ("activitynet", 2, 0, (1, 1, 1e-4))],
)
def test_loss_and_decoding_follow_the_specification(case, preset, narrowest, shortest, weights):
    case = case("scdm", preset=preset, length=16, levels=2, dropout=0, **SMALL)
    case.weights["scores/0/convs/1/bias"] += [0, 3, 0, 3]  # Some negatives are hard.
    examples = [
        (case.rows(20), 20, "a person opens the red door", (1.2, 7.1)),
        (case.rows(6), 6, "person opens", (4.4, 5.8)),
        (case.rows(13), 13, "the door opens", (8.3, 12.0)),
    ]
    loss, found = case.loss_and_candidates(case.batch(examples))

    fitted = ("/centre", "/gain", "/mean", "/var")
    trained = [array for name, array in case.weights.items() if not name.endswith(fitted)]
    expected, seen = weights[2] / 2 * sum(np.sum(array**2) for array in trained), set()
    for level in anchors_by_hand(case, examples, training=True):
        terms = {}
        for example, anchor, logit, centre, width in level:
            start, end = examples[example][3]
            iou = case.iou(anchor, (start, end))
            entropy = -iou * np.log(expit(logit)) - (1 - iou) * np.log(expit(-logit))
            if anchor[1] - anchor[0] < narrowest:
                continue
            if iou > 0.5:
                moves = case.huber(centre - (start + end) / 2), case.huber(width - (end - start))
                terms.setdefault("positive", []).append(100 * entropy + np.dot(weights[:2], moves))
            elif iou < 0.3:
                terms.setdefault("hard" if logit > 2 else "easy", []).append(50 * entropy)
        expected += sum(map(np.mean, terms.values()))
        seen |= terms.keys()
    assert seen == {"positive", "hard", "easy"}
    assert loss == pytest.approx(expected, rel=1e-4)

    answers = [[] for _ in examples]
    for level in anchors_by_hand(case, examples, training=False):
        for example, anchor, logit, centre, width in level:
            duration = examples[example][1]
            start, end = max(centre - width / 2, 0), min(centre + width / 2, 16)
            used = anchor[1] - anchor[0] >= narrowest
            if used and shortest <= end - start <= duration and start < duration:
                answers[example].append((start / duration, end / duration, expit(logit)))
    for spans, scores, expected in zip(found.spans, found.scores, answers, strict=True):
        ours = np.column_stack([spans, scores])[scores > -np.inf]
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(("preset", "count"), [("charades", 124), ("activitynet", 1776)])
def test_has_the_published_anchors(case, preset, count):
    assert case("scdm", preset=preset, **SMALL).model.anchors.used.sum() == count


def test_the_decoder_reads_the_anchors_where_they_lie(case):
    anchors = case("scdm", **SMALL).model.anchors
    ends = anchors.centre[:, None] + anchors.width[:, None] * [-0.5, 0.5]
    np.testing.assert_allclose(anchors.cells.spans * 64, ends)


def test_a_step_is_a_second_at_any_feature_rate(case):
    model = case("scdm", length=8, levels=1, **SMALL).model

    def steps(rows, duration):
        return model.prepare_video(np.array(rows, float)[:, None], duration)["steps"][:, 0]

    np.testing.assert_allclose(steps([1, 3, 5, 7, 9], 2.5), [2, 6, 9, 0, 0, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(steps([2, 4], 3), [2, 3, 4, 0, 0, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(steps([1, 2, 3], 12), [1, 1, 1, 1, 2, 2, 2, 2], atol=1e-6)


def test_steps_lengthen_only_for_moments_beyond_the_last(case):
    model = case("scdm", **SMALL).model
    settings = dataclasses.replace(model.settings, step_seconds=None)
    for end, seconds in ((30, 1), (640, 10)):
        train = [Query("id", "video", "a door", ((0, end),), 700)]
        assert model.fit_settings(settings, train, model.features).step_seconds == seconds


def test_refuses_a_length_that_the_levels_cannot_halve(case):
    with pytest.raises(InputError, match="length must divide by 64"):
        case("scdm", length=96)
