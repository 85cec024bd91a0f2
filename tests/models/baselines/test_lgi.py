import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from tlrr_jax.errors import InputError

SMALL = {"width": 8, "word_width": 4, "max_words": 4, "samples": 8, "dropout": 0}


def relu(values):
    return np.maximum(values, 0)


def read(case, name, vectors):
    cell, output, outputs = np.zeros(4), np.zeros(4), []
    for vector in vectors:
        gates = vector @ case.weights[f"{name}/input_kernel"] + case.weights[f"{name}/bias"]
        i, f, g, o = np.split(gates + output @ case.weights[f"{name}/state_kernel"], 4)
        cell = expit(f) * cell + expit(i) * np.tanh(g)
        output = expit(o) * np.tanh(cell)
        outputs.append(output)
    return np.array(outputs)


def phrases_of(case, sentence):
    states = case.embed(sentence.split()[:4])
    for layer in range(2):
        forward = read(case, f"lstm/layers/{layer}/0", states)
        backward = read(case, f"lstm/layers/{layer}/1", states[::-1])[::-1]
        states = np.hstack([forward, backward])
    phrases, attention = [np.zeros(8)], []
    for view in case.linear("phrases/views", np.hstack([forward[-1], backward[0]])).reshape(-1, 8):
        guide = relu(case.linear("phrases/guide", np.hstack([view, phrases[-1]])))
        hidden = np.tanh(case.linear("phrases/query", guide) + case.linear("phrases/key", states))
        attention.append(softmax(case.linear("phrases/score", hidden)[:, 0]))
        phrases.append(attention[-1] @ states)
    return np.array(phrases[1:]), np.array(attention)


def pooling(case, name, items):
    return softmax(case.linear(f"{name}/score", np.tanh(case.linear(f"{name}/key", items)))[:, 0])


def local(case, name, videos, phrases, training):
    mixed = relu(case.linear(f"{name}/video", videos))
    mixed *= relu(case.linear(f"{name}/phrase", phrases))[:, None]
    fused = inner = relu(case.linear(f"{name}/fused", mixed))
    for layer in range(2):
        inner = np.array([case.conv(f"{name}/convs/{layer}", relu(steps)) for steps in inner])
        inner = case.batch_norm(f"{name}/norms/{layer}", inner, 1e-5, training)
    return relu(fused + inner)


def by_hand(case, examples, training):
    """For each example: the span, the attention over real rows, and that over real words."""
    settings, videos = case.model.settings, np.zeros((len(examples), 8, 8))
    for video, (rows, *_) in zip(videos, examples, strict=True):
        for time in range(min(len(rows), 8)):
            row = case.standardize(rows[round(time * max(len(rows) / 8, 1))])
            video[time] = relu(case.linear("frames", row)) + relu(case.weights["positions"][time])
    phrases, over_words = zip(*(phrases_of(case, each[2]) for each in examples), strict=True)
    fused = [
        local(case, f"local/{n}", videos, np.array(phrases)[:, n], training)
        for n in range(settings.phrases)
    ]
    for index, (rows, *_) in enumerate(examples):
        shares = pooling(case, "over_phrases", phrases[index])
        steps = sum(
            share * each[index, : len(rows)] for share, each in zip(shares, fused, strict=True)
        )
        for block in range(settings.blocks):
            query, key, value = np.split(case.linear(f"blocks/{block}", steps), 3, axis=1)
            for head in np.split(np.arange(8), settings.heads):
                logits = query[:, head] @ key[:, head].T / np.sqrt(len(head))
                steps[:, head] += softmax(logits, axis=1) @ value[:, head]
        over_time = pooling(case, "over_time", steps)
        hidden = relu(case.linear("hidden", case.linear("summary", over_time @ steps)))
        activation = {"relu": relu, "sigmoid": expit}[settings.output]
        yield activation(case.linear("head", hidden)), over_time, over_words[index]


@pytest.mark.parametrize(("preset", "focus"), [("charades", 0.3), ("activitynet", 0.2)])
def test_loss_and_decoding_follow_the_specification(case, preset, focus):
    case = case("lgi", preset=preset, phrases=2, **SMALL)
    case.weights["head/bias"] += 2
    examples = [
        (case.rows(11), 22, "a red person opens the door", (3.0, 22.0)),
        (case.rows(5), 10, "person opens", (9.5, 10.0)),  # Its guide covers padding.
        (case.rows(8), 4, "the door opens", (1.0, 1.1)),
    ]
    guided = [range(1, 8), [4, 5], [2, 3]]
    loss, found = case.loss_and_candidates(case.batch(examples))

    losses = []
    for (span, over_time, over_words), (_, duration, _, truth), rows in zip(
        by_hand(case, examples, training=True), examples, guided, strict=True
    ):
        regression = sum(map(case.huber, span - np.divide(truth, duration)))
        guidance = -np.log(np.pad(over_time, (0, 8))[list(rows)] + 1e-8).mean()
        distinct = np.sum((over_words @ over_words.T - focus * np.eye(2)) ** 2)
        losses.append(regression + guidance + distinct)
    assert loss == pytest.approx(np.mean(losses), rel=1e-4)

    spans = [[span] for span, _, _ in by_hand(case, examples, training=False)]
    assert np.min(spans) > 0
    np.testing.assert_allclose(found.spans, spans, rtol=1e-3)


def test_training_draws_every_offset_and_prediction_the_first(case):
    case = case("lgi", offsets=4, **SMALL)
    numbered = np.arange(26.0)[:, None].repeat(5, axis=1)
    batch = case.batch([(numbered, 26, "a door", (0, 1))] * 64)
    kept = np.array([0, 3, 6, 10, 13, 16, 20, 23]), np.array([1, 4, 8, 11, 14, 17, 20, 24])
    np.testing.assert_array_equal(batch.video["rows"][0, :2, :, 0], kept)

    case.weights |= {"standardizer/centre": 0.0, "standardizer/gain": 1.0}
    case.weights |= {"frames/kernel": np.eye(5, 8), "frames/bias": np.zeros(8)}
    case.weights["positions"] *= 0
    for key, starts in ((jax.random.key(0), {0, 1, 2}), (None, {0})):
        encoded = case.jit(lambda model, *given: model.encode_video(*given), batch.video, key)
        assert set(encoded["steps"][:, 0, 0]) == starts


def test_refuses_heads_that_do_not_divide_the_width(case):
    with pytest.raises(InputError, match="multiple of 2 and of heads"):
        case("lgi", width=30)
