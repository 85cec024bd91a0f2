import jax
import numpy as np
import pytest
from flax import nnx

from tlrr_jax.errors import InputError
from tlrr_jax.models import building
from tlrr_jax.models.contract import Batch, Queries
from tlrr_jax.models.lstm import LSTM
from tlrr_jax.models.tan2d.model import Tan2D, Tan2DSettings
from tlrr_jax.models.tan2d.official import with_official_weights
from tlrr_jax.models.tan2d.trunk import sample_rows
from tlrr_jax.models.weights import weights_of, with_weights
from tlrr_jax.records import FeatureDescription, Query
from tlrr_jax.spans import valid_cells

FEATURES = FeatureDescription(24, "none", 1.0)


def build(settings, vocabulary):
    return Tan2D(settings, FEATURES, vocabulary, text_width=len, rngs=nnx.Rngs(0))


def read_official(folder, name):
    official = dict(np.load(folder / "tan2d" / f"{name}.npz"))
    parts = (
        {key.removeprefix(part): official[key] for key in official if key.startswith(part)}
        for part in ("weights/", "gradients/")
    )
    return official, *parts


def assert_close(ours, theirs):
    assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize("proposals", ["pool", "conv"])
@pytest.mark.parametrize("preset", ["charades", "activitynet"])
def test_the_fast_form_matches_the_official_code(real_data, preset, proposals):
    official, state, gradients = read_official(real_data, f"{preset}_{proposals}")
    keys = {"width": 16, "word_width": 12, "proposals": proposals, "map_conv": "spectral"}
    vectors = official["words"].reshape(-1, 12)
    settings = Tan2DSettings(**Tan2D.presets[preset], **keys)
    model = nnx.eval_shape(lambda: build(settings, ["word"] * len(vectors)))
    text = {"words": np.arange(len(vectors)).reshape(3, -1), "word_counts": official["word_counts"]}
    queries = Queries(text, None, None, None)
    batch = Batch({"rows": official["clips"]}, queries, official["spans"][:, None])

    @jax.jit
    def outputs(weights, batch):
        def loss(weights):
            current = with_weights(model, weights)
            logits = current.logits(current.encode_video(batch.video), batch.queries.text)
            return current.loss(batch, None, None), logits

        (value, logits), found = jax.value_and_grad(loss, has_aux=True)(weights)
        return value, logits, {name: found[name] for name in checked}

    checked = [f"{layer}/{part}" for layer in ("frames", "head") for part in ("kernel", "bias")]
    checked += ["map/kernels/0", "map/biases/0"]
    with jax.default_matmul_precision("highest"):
        weights = weights_of(with_official_weights(model, state, vectors))
        loss, logits, found = outputs(weights, batch)
        # One ReLU input of the reference lies within float32 rounding of zero, where the gradient
        # jumps. Rounding picks its side, so inputs a millionth apart are tried too.
        nudged = [{"rows": official["clips"] * (1 + nudge)} for nudge in (-1e-6, 1e-6)]
        sides = [found, *(outputs(weights, batch._replace(video=video))[2] for video in nudged)]

    np.testing.assert_array_equal(model.cells.mask, official["mask"])
    assert_close(logits, official["logits"][:, model.cells.first, model.cells.last])
    assert_close(loss, official["loss"])
    expected = weights_of(with_official_weights(model, state | gradients, vectors))
    assert len(gradients) == len(checked)
    found = min(sides, key=lambda side: np.abs(side[checked[0]] - expected[checked[0]]).max())
    for name in checked:
        assert_close(found[name], expected[name])


@pytest.mark.parametrize(
    ("preset", "clips", "kernel", "depth"), [("charades", 16, 5, 8), ("activitynet", 64, 9, 4)]
)
def test_the_benchmark_peer_matches_the_official_code(
    real_data, monkeypatch, pytestconfig, preset, clips, kernel, depth
):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    from benchmarks.tan2d.peer import Peer

    official, state, _ = read_official(real_data, f"{preset}_pool")
    peer = Peer(features=24, word_width=12, width=16, clips=clips, kernel=kernel, depth=depth)
    peer.load_state_dict({key: torch.tensor(array) for key, array in state.items()})
    rows, words, counts, truth = (
        torch.tensor(official[name]) for name in ("clips", "words", "word_counts", "spans")
    )
    with torch.no_grad():
        logits = peer.score(rows, peer.read(words, counts))

    cells = valid_cells(clips)
    assert_close(logits.numpy(), official["logits"][:, cells.first, cells.last])
    assert_close(peer.loss(logits, truth.float()).numpy(), official["loss"])


@pytest.mark.parametrize(("clips", "count"), [(1, 1), (16, 136), (64, 1104), (128, 2548)])
def test_published_candidate_counts(clips, count):
    assert valid_cells(clips).mask.sum() == len(valid_cells(clips).first) == count


@pytest.mark.parametrize("count", [1, 2, 5, 8, 9, 100])
def test_sampling_averages_unit_rows_as_the_official_loop_does(count):
    rows = np.random.default_rng(0).normal(size=(count, 3))
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    edges = [min(round(index * count / 8), count - 1) for index in range(9)]
    expected = [unit[edges[i] : max(edges[i + 1], edges[i] + 1)].mean(axis=0) for i in range(8)]
    np.testing.assert_allclose(sample_rows(rows, 8), expected, atol=1e-6)


def test_a_two_way_lstm_matches_pytorch_on_padded_sentences():
    torch = pytest.importorskip("torch")
    theirs = torch.nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True).requires_grad_(False)
    ours = nnx.eval_shape(
        lambda: LSTM(3, 4, 2, bidirectional=True, dtype="float32", rngs=nnx.Rngs(0))
    )
    directions = [direction for layer in ours.layers for direction in layer]
    for direction, (inputs, states, *biases) in zip(directions, theirs.all_weights, strict=True):
        direction.input_kernel.set_value(inputs.numpy().T)
        direction.state_kernel.set_value(states.numpy().T)
        direction.bias.set_value(sum(biases).numpy())
    vectors, counts = np.random.default_rng(0).normal(size=(3, 5, 3)).astype("f4"), [5, 3, 1]

    rnn = torch.nn.utils.rnn
    states, (finals, _) = theirs(rnn.pack_padded_sequence(torch.tensor(vectors), counts, True))
    with jax.default_matmul_precision("highest"):
        encoded = jax.jit(LSTM.__call__)(ours, vectors, np.array(counts))

    np.testing.assert_allclose(encoded.words, rnn.pad_packed_sequence(states, True)[0], atol=1e-5)
    np.testing.assert_allclose(encoded.sentence, torch.cat([*finals[-2:]], dim=1), atol=1e-5)


def test_words_are_split_on_spaces_and_unknown_ones_are_marked(caplog):
    settings = Tan2DSettings(max_words=3)
    vocabulary = Tan2D.build_vocabulary(settings, ["A person opens", "a door."])
    model = nnx.eval_shape(lambda: build(settings, vocabulary))
    text = model.prepare_text(["A door", "opens a door. twice"], None)

    assert vocabulary == ["a", "door.", "opens", "person"]
    assert text["words"].tolist() == [[0, -1, -1], [2, 0, 1]]
    assert text["word_counts"].tolist() == [2, 3]
    assert "cut to their first 3 words" in caplog.text


def test_no_training_sentence_is_cut():
    train = [Query("q", "v", "word " * 40, ((0, 1),))]
    assert Tan2D.fit_settings(Tan2DSettings(), train, FEATURES).max_words == 40


@pytest.mark.parametrize(("fitted", "init"), [(500, "scaled"), (round(0.85 * 5525), "published")])
def test_the_papers_smallest_training_set_keeps_the_published_init(fitted, init):
    train = [Query("q", "v", "word", ((0, 1),))] * fitted
    assert Tan2D.fit_settings(Tan2DSettings(), train, FEATURES).init == init


def glove_model(file):
    settings = Tan2D.fit_settings(Tan2DSettings(glove=str(file)), [], FEATURES)
    model = nnx.eval_shape(lambda: build(settings, Tan2D.build_vocabulary(settings, ["the"])))
    model.words.table.set_value(np.zeros(model.words.table.shape, "f4"))
    model.initialize([], None, None)
    return model


def test_glove_vectors_are_frozen_and_reach_words_never_trained_on(tmp_path):
    (tmp_path / "glove.txt").write_text("the 1 2\ncafé -3 0.5\n", encoding="utf-8")
    model = glove_model(tmp_path / "glove.txt")
    vectors = model.words(model.prepare_text(["The CAFÉ closes"], None)["words"])

    assert vectors[0, :3].tolist() == [[1, 2], [-3, 0.5], [0, 0]]
    assert "words/table" not in weights_of(model, nnx.Param)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no word vectors"),
        (b"the 1 2\ndoor 1\n", r"glove.txt:2: expected a word and 2"),
        (b"the 1 2\ndoor 1 x\n", "glove.txt:2"),
        (b"the 1 nan\n", "finite"),
        (b"PK\x03\x04\xff\xfe", "unpack it"),
    ],
)
def test_a_faulty_glove_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "glove.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        glove_model(tmp_path / "glove.txt")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel": 4}, "must be odd"),
        ({"clips": 24}, "multiple of model.clips"),
        ({"width": 0}, "model.width must be between"),
        ({"low_iou": 1.0}, "low_iou < model.high_iou"),
    ],
)
def test_impossible_settings_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        building.settings_from({"name": "tan2d", **keys})
